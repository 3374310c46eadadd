"""The neutral records that every reader produces. Nothing past here knows an agent's field names."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.base.text import one_line
from ctxtop.core.model.tokens.families import Shape
from ctxtop.core.model.tools import ToolUse


class Category(StrEnum):
    SYSTEM = "system"
    TOOL_DEFINITIONS = "tool_definitions"
    UNRECORDED_PREFIX = "unrecorded_prefix"
    INSTRUCTIONS = "instructions"
    SUMMARY = "summary"
    USER = "user"
    ASSISTANT = "assistant"
    THINKING = "thinking"
    TOOL_CALLS = "tool_calls"
    TOOL_RESULTS = "tool_results"
    IMAGES = "images"
    UNEXPLAINED = "unexplained"

    @property
    def label(self) -> str:
        return self.replace("_", " ").capitalize()


PREFIX_CATEGORIES = (Category.SYSTEM, Category.TOOL_DEFINITIONS, Category.UNRECORDED_PREFIX)
# For code that runs once a block: on Python 3.11, looking a member up on its class is slow.
USER = Category.USER
ASSISTANT = Category.ASSISTANT
THINKING = Category.THINKING
TOOL_CALLS = Category.TOOL_CALLS
TOOL_RESULTS = Category.TOOL_RESULTS


class Address(Struct, frozen=True, gc=False):
    """The bytes of one record. `piece` tells apart records that ran together on one line."""

    path: Path
    offset: int
    length: int
    piece: int = 0


Pointer = tuple[str | int, ...]
"""The keys and indexes that lead from a record to a value inside it."""


class Provenance(Struct, frozen=True, gc=False):
    """Where instructions came from."""

    kind: Literal["memory", "skills", "server"]
    names: tuple[str, ...] = ()
    """The memory files' paths, the listed skills, or the MCP servers."""
    sizes: tuple[int, ...] = ()
    """The characters that each of them takes, where that is known."""


class Block(Struct, eq=False, gc=False):
    """One piece of the window. Its text stays on disk until `Reader.text` is asked for it."""

    category: Category
    name: str
    """What it is, or how its text starts. Empty where `tool` says it all."""
    shape: Shape = Shape()
    address: Address | None = None
    pointer: Pointer = ()
    tool: ToolUse | None = None
    counted: int | None = None
    """Tokens by the model's own tokenizer. Only a request log's reader counts them."""
    opaque: bool = False
    """The model sees more than the transcript shows, so only usage can size it."""
    pixels: tuple[int, int] | None = None
    failed: bool = False
    counted_for: str = "GPT"
    """The name of the family whose tokenizer gave `counted`."""
    usual_tokens: int = 0
    """A rough size for text that the provider adds and does not publish."""
    provenance: Provenance | None = None
    most_tokens: int = 0
    """The most that an opaque block can be. 0 where nothing bounds it."""
    is_presumed: bool = False
    """The agent usually sends this here without recording it. It exists only if usage shows it."""

    @property
    def size(self) -> int:
        return self.shape.size

    @property
    def label(self) -> str:
        """The name a person would give it. Safe to show."""
        tool = self.tool
        return one_line(f"{tool.short_name} {tool.subject} {self.name}" if tool else self.name)


class Step(Struct, eq=False):  # Tracked by the collector, which frees a long chain without recursing.
    """A change to the window that `parent` left: blocks appended and blocks dropped.

    Steps form a tree. A rewind or a branch is a step whose parent is an old one, and a compaction is
    a step with no parent that lists again whatever was kept. Once a call has seen a step, it is final.
    """

    parent: "Step | None"
    blocks: list[Block]
    depth: int = 0
    drops: tuple[Block, ...] = ()
    seen: bool = False

    def next(self, drops: tuple[Block, ...] = ()) -> "Step":
        return Step(self, [], self.depth + 1, drops)

    def window(self) -> list[Block]:
        """Everything from the root to here that was not dropped, oldest first."""
        steps: list[Step] = []
        step: Step | None = self
        while step:
            steps.append(step)
            step = step.parent
        dropped = {block for step in steps for block in step.drops}
        return [block for step in reversed(steps) for block in step.blocks if block not in dropped]


NO_STEP = Step(None, [], seen=True)
"""What a call saw, once only its figures are kept."""


class Usage(Struct, gc=False):
    """The provider's figures for one call, the same way for every provider."""

    prompt: int
    """The whole prompt, cached or not."""
    output: int = 0
    """Thinking included."""
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour."""
    discarded: int = 0
    """The part of `output` that is known never to be sent back."""
    reported: bool = True
    """False where the provider's figures are not on record, and `prompt` is ctxtop's own count."""


class Charge(Struct, gc=False):
    """One request as the provider bills it, which is not always the prompt that the window held."""

    model: str
    timestamp: str
    usage: Usage
    fast: bool = False
    region: str = ""
    """Where the request had to run, such as `us`. Empty for anywhere."""
    tier: str = ""
    """A service tier other than the standard one, such as `priority`, `flex` or `batch`."""
    web_searches: int = 0
    recorded_usd: float | None = None
    """What the agent itself worked out."""
    purpose: str = "work"
    """Or `advisor`, `summary`, `cache_warm`, `failed`, `tool`, `subagent`, or the agent's own word.

    A `total` is what calls with no usage of their own were billed together, sub-agents' calls included.
    """
    after_call: int = 0
    """For a request that is no call: how many calls came before it."""
    requests: int = 1
    """How many requests `usage` is the sum of."""
    provider: str = ""
    """The agent's name for who sold it, where the transcript gives one."""

    @property
    def identity(self) -> int:
        """For a request that is no call: a number that is the same in every file that holds a copy of it."""
        usage = self.usage
        return _digest(self.model, self.timestamp, self.purpose, usage.prompt, usage.output, usage.cache_read)


class CallSetup(Struct, frozen=True, gc=False):
    """The agent's settings at a call. A change in any of them can cost the cache."""

    version: str = ""
    provider: str = ""
    effort: str = ""
    mode: str = ""
    """The permission or plan mode."""
    fast: bool = False


class Prefix(Struct, frozen=True, gc=False):
    """What goes before the messages on every call: the system prompt and tool definitions."""

    blocks: tuple[Block, ...] = ()
    complete: bool = False
    """False when the agent sends more than it records."""


class Call(Struct, eq=False, gc=False):
    model: str
    timestamp: str
    usage: Usage
    prefix: Prefix
    saw: Step
    """The last step in the prompt."""
    reply: list[Block]
    """What the model wrote. It counts from the next call on."""
    after_gap: bool = False
    """Some of the history before it is missing from the transcript."""
    purpose: Literal["work", "summary"] = "work"
    inherited: bool = False
    """Made by the session that this one was forked from."""
    window_tokens: int = 0
    """The window's size, where the transcript has given it by now."""
    own_count: int | None = None
    """The prompt as counted before reconciling, where the whole request is on record."""
    after_prompt: bool = False
    """It is the first call since the person wrote, so there was a break before it."""
    resumed: bool = False
    """It is the first call since the agent was started again, where the transcript shows that."""
    setup: CallSetup = CallSetup()
    model_window_tokens: int = 0
    """The model's own limit, where the transcript has given it. The agent may compact well below it."""
    retried: bool = False
    """An attempt at it failed first."""
    miss_reason: str = ""
    """Why the provider says that the cache missed: `system`, `tools`, `messages` or `model` changed."""
    billed: tuple[Charge, ...] = ()
    """What was billed, where that is more than `usage` says."""
    offset: int = 0
    """Where the record that made it known starts."""
    settled: bool = False
    """A ledger has taken it in."""
    id: str = ""
    """An id that its copies keep, where the agent may give them another time."""

    @property
    def identity(self) -> int:
        """A number that is the same in every file that holds a copy of this call, however it is marked.

        Ids alone will not do, since gateways repeat them. Nor will sizes, since a script's runs repeat those.
        """
        usage = self.usage
        counts = (usage.prompt, usage.cache_read) if usage.reported else ()
        # A copy that was made in mid-reply has only the first blocks, and less output.
        written = next((block for block in self.reply if block.size), None)
        if self.id:
            return _digest(self.id, self.model, counts, _outline(written))
        answered = self.saw.blocks[-1] if self.saw.blocks else None
        return _digest(self.timestamp, self.model, counts, _outline(written), _outline(answered))

    @property
    def charges(self) -> tuple[Charge, ...]:
        """The requests that this call was billed as."""
        provider = self.setup.provider
        if not self.billed:
            return (Charge(self.model, self.timestamp, self.usage, provider=provider),)
        return (
            tuple(replace(charge, provider=provider) for charge in self.billed) if provider else self.billed
        )

    @property
    def ends_turn(self) -> bool:
        """Its reply asks for no tool, so the agent waited for the person after it."""
        return (
            self.purpose == "work"
            and bool(self.reply)
            and self.reply[-1].category is ASSISTANT
            and not self.asks
        )

    @property
    def asks(self) -> list[ToolUse]:
        """The tools that its reply asks for, less those that the provider ran in mid-reply."""
        ran = [block.tool for block in self.reply if block.category is TOOL_RESULTS]
        asked = [block.tool for block in self.reply if block.category is TOOL_CALLS]
        return [tool for tool in asked if tool and tool not in ran]

    @property
    def time(self) -> datetime | None:
        return parse_time(self.timestamp)


class Prompt(Struct, eq=False, gc=False):
    """Something that the person typed for the model. In a sub-agent, what its parent wrote."""

    block: Block
    timestamp: str
    first_call: int
    """The number of the first call after it, which may not have been made yet."""
    command: str = ""
    """For a slash command, the command and its arguments as typed. The block has the agent's markup."""
    inherited: bool = False

    @property
    def time(self) -> datetime | None:
        return parse_time(self.timestamp)


class Activity(Struct, frozen=True):
    """What the agent is doing, as far as the transcript shows."""

    state: Literal["working", "waiting"]
    since: datetime | None


class Compaction(Struct, eq=False):
    before_call: int
    """The number of the first call after it, which may not have been made yet."""
    automatic: bool | None = None
    """None where the transcript does not say."""
    tokens_before: int = 0
    summary: Block | None = None
    replaced: Step | None = None
    """The last step before it. It may hold results that no call ever saw."""


def _outline(block: Block | None) -> tuple[str | int, ...]:
    return (block.name, block.size, block.tool.id if block.tool else "") if block else ()


def _digest(*facts: object) -> int:
    """63 bits that are the same in every process."""
    import hashlib

    return int.from_bytes(hashlib.blake2b(ascii(facts).encode(), digest_size=8).digest()) >> 1


def parse_time(timestamp: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(timestamp)
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


# What a compaction keeps, as an agent's setup tells it to the advice.


class Retention(Struct, frozen=True):
    """What an agent's compaction leaves besides the prefix and the instructions."""

    summary_tokens: int = 5000
    """With whatever else the agent writes anew."""
    recent_tokens: int = 0
    """The newest messages, kept as they were."""
    user_tokens: int = 0
    """The most that is kept of the person's own messages."""
    recent_files: int = 0
    """How many of the files that were last used are attached again."""
    file_tokens: int = 0
    """A larger file is only named."""
