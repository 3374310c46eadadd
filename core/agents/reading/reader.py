"""What a reader of one agent's format provides, and the parts that all readers share."""

import bisect
import itertools
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from ctxtop.core.agents.prompt_text import NOT_TYPED, split_prompt
from ctxtop.core.agents.reading.content import describe_tool_use, image_pixels, text_of, tool_named
from ctxtop.core.agents.settings.setup import Origin
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import one_line
from ctxtop.core.model.listing import Listing, Location, SubAgent
from ctxtop.core.model.quota import QuotaReading
from ctxtop.core.model.records import (
    USER,
    Activity,
    Address,
    Block,
    Call,
    CallSetup,
    Category,
    Charge,
    Compaction,
    Pointer,
    Prefix,
    Prompt,
    Step,
    Usage,
    parse_time,
)
from ctxtop.core.model.tokens.families import Shape, shape_of
from ctxtop.core.model.tools import Outcome, OutputCut, ToolKind, ToolUse

DAMAGED = "damaged"

_NAME_CHARACTERS = 160
_LONG_PATH = "\\\\?\\"
# Stored thinking may be a summary. Of 2,129 real ones, 99% were under 6 times their text: 1.5 tokens a byte.
_MOST_THINKING_PER_BYTE = 2
SUMMARY = "Summary of the earlier conversation"

# How far from a result's ends an agent says why it failed or where it is saved.
_MARKED_CHARACTERS = 600


class Reader(ABC):
    """Turns one session into neutral records, a batch at a time. Loading and following are one job."""

    agent: ClassVar[str]
    title: ClassVar[str]
    tool_kinds: ClassVar[dict[str, ToolKind]] = {}
    """The agent's own tools, where their names are not the common ones."""
    refusal_mark: ClassVar[str] = ""
    """A pattern for the start of a failed result that says that the tool was not allowed to run."""
    hook_mark: ClassVar[str] = ""
    """The same for a result that a hook wrote in the tool's place."""
    running_mark: ClassVar[str] = ""
    """A pattern for the start of a line by which a result says that its command has not ended."""
    cut_mark: ClassVar[str] = (
        r"(?i)^[^\w\n]*+(?:output|content|results?)? ?(?:is |was |are )?truncated|truncated[^\w\n]*+$"
    )
    """A pattern for a line that the agent adds to output that it cut."""
    saved_mark: ClassVar[str] = r"(?i)full output(?: saved to| is in| see)?: ([^\n\]]+)"
    """A pattern whose first group is the file that holds the whole of such output."""
    is_listed_by_last_folder: ClassVar[bool] = False
    """A session that moves to another folder is listed under that one."""
    flush_seconds: ClassVar[float] = 0
    """How long the agent may hold a record back before it writes it."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.id = location.thread or location.path.stem
        self.cwd = ""
        self.folders_used: dict[str, None] = {}
        """The working folders that the transcript names, the present one last. `cwd` is the first."""
        self.name = ""
        """The title that the person or the agent gave the session."""
        self.is_subagent = False
        self.parent_id = ""
        """The id of the session that started this one as its sub-agent."""
        self.is_scripted = False
        """A script ran the agent, and no person has taken the session up since."""
        self.setup = CallSetup()
        self.unsent: dict[Call, list[Block]] = {}
        """What a call wrote that is on record but never sent back, such as summaries of its thinking."""
        self.prompts: list[Prompt] = []
        self.side_charges: list[Charge] = []
        """Billed requests that are no calls: cache warming, summaries made apart, failed replies."""
        self.quota_readings: list[QuotaReading] = []
        """In file order, without those copied from another session. A resumed reader has only the latest."""
        self.recorded_usd: float | None = None
        """The agent's own total for the session, where it records one."""
        self.last_input = ""
        """When the person last typed anything: a prompt or a command."""
        self.last_record = ""
        """When the agent last wrote a message, a result or an event."""
        self.model = ""
        self.window_tokens = 0
        self.model_window_tokens = 0
        self.calls: list[Call] = []
        self.compactions: list[Compaction] = []
        self.prefix = Prefix()
        self.tip = Step(None, [])
        """The newest step of the live branch: what the next call will see."""
        self.deferred_tools: dict[str, ToolUse] = {}
        """Tools that were offered by name alone."""
        self.skipped: Counter[str] = Counter()
        """Records that were passed over: `DAMAGED`, or the name of an unknown type."""
        self.gaps = 0
        """Places where the transcript refers to history that it does not hold."""
        self.amendments = 0
        """Raised whenever the prompt of a call already in `calls` is corrected."""
        self._is_peeking = False
        """Only a `Listing` is wanted, so no other file need be read to complete the window."""
        self._address: Address | None = None
        self._folder = ""
        self._own_calls = 0
        self._after_prompt = False
        self._resumed = False
        self._retried = False
        self._turn_began = ""
        self._stated_activity: tuple[bool, str] | None = None
        self._prefix_blocks: dict[str, Block] = {}
        self._tool_uses: dict[str, ToolUse] = {}
        """By the id with which a result names its call."""

    @abstractmethod
    def advance(self) -> bool:
        """Take in the next batch. False when there was nothing new. May raise `Replaced`."""

    @property
    @abstractmethod
    def progress(self) -> float:
        """The share of the session that has been read."""

    @abstractmethod
    def load(self, address: Address) -> Any:
        """The record at an address, as plain JSON values."""

    @property
    def unplaced_records(self) -> int:
        """How many records wait for the one that they follow on from."""
        return 0

    def subagents(self) -> list[SubAgent]:
        return []

    def inline_subagents(self) -> list[SubAgent]:
        """Those that no listing of files finds, since they are in the session's own file."""
        return [subagent for subagent in self.subagents() if subagent.location.path == self.location.path]

    @property
    def first_prompt(self) -> Prompt | None:
        """The first that was typed in this session, and not in one that it was forked from."""
        return next((prompt for prompt in self.prompts if not prompt.inherited), None)

    @property
    def session_title(self) -> str:
        """The name that the session was given, or else its first prompt. Safe to show."""
        prompt = self.first_prompt
        return one_line(self.name or (prompt.block.name if prompt else ""))

    def peek(self) -> Listing:
        """Describe the session. Call it on a new reader, which is of no use afterwards.

        This reads everything. Readers that can pass over the middle of a session override it.
        """
        self._is_peeking = True
        while self.advance():
            pass
        return self._listing()

    def _listing(self) -> Listing:
        """The session as far as it has been read."""
        listing = Listing(
            self.id,
            self.agent,
            self.location,
            modified=self.location.path.stat().st_mtime,
            cwd=self.cwd,
            title=self.session_title,
            is_subagent=self.is_subagent,
            parent_id=self.parent_id,
            is_scripted=self.is_scripted,
        )
        if own_calls := [call for call in self.calls if not call.inherited]:
            measured = [call for call in own_calls if call.usage.reported]
            listing.model = own_calls[-1].model
            listing.prompt_tokens = measured[-1].usage.prompt if measured else 0
            listing.lacks_usage = not own_calls[-1].usage.reported
        if self.is_listed_by_last_folder:
            listing.move_to(self._folder)
        return listing

    def disown(self, identities: set[int]) -> None:
        """Take the first calls for inherited, as far as they are among those that another session made."""
        own_calls = (call for call in self.calls if not call.inherited)
        copies = list(itertools.takewhile(lambda call: call.identity in identities, own_calls))
        count = len(copies)
        for call in copies:
            call.inherited = True
        self._own_calls -= count
        for prompt in self.prompts:
            prompt.inherited |= prompt.first_call <= count
            prompt.first_call = max(1, prompt.first_call - count)
        self.compactions = [compaction for compaction in self.compactions if compaction.before_call > count]
        for compaction in self.compactions:
            compaction.before_call -= count
        self.side_charges = [charge for charge in self.side_charges if charge.after_call >= count]
        for charge in self.side_charges:
            charge.after_call -= count

    def text(self, block: Block) -> str:
        if block.address is None or not block.size:
            return ""
        try:
            value = self.load(block.address)
            for key in block.pointer:
                value = value[key]
        except (LookupError, TypeError, ValueError, OSError):
            raise CtxtopError(f"{block.address.path} has changed since it was read.") from None
        return text_of(value)

    def origin(self, model: str) -> Origin:
        """What the transcript says of the program that called this model."""
        return Origin(self.location, self.cwd, model, self.setup.version, self.setup.provider)

    def stored_text(self, block: Block) -> str:
        """All that the transcript holds of a block. More than `text` where the agent sent only a part."""
        return self.text(block)

    def outcome(self, result: Block) -> Outcome:
        """How a tool call ended. Reads the text of a failed result only."""
        if not result.failed:
            return Outcome.OK
        start = self.text(result)[:_MARKED_CHARACTERS]
        if self.hook_mark and re.match(self.hook_mark, start):
            return Outcome.HOOK
        return Outcome.REFUSED if self.refusal_mark and re.match(self.refusal_mark, start) else Outcome.FAILED

    def is_unfinished(self, result: Block) -> bool:
        """Whether the agent answered while the command was still running."""
        return bool(self.running_mark and re.search(f"(?m)^(?:{self.running_mark})", self.text(result)))

    def cut(self, result: Block) -> OutputCut | None:
        """Whether the agent shortened a tool's output before sending it, by the marks in its text."""
        text = self.text(result)
        ends = f"{text[:_MARKED_CHARACTERS]}\n{text[-_MARKED_CHARACTERS:]}"
        if self.saved_mark and (saved := re.search(self.saved_mark, ends)):
            return OutputCut(self._saved_output(saved[1].strip()))
        return OutputCut() if re.search(self.cut_mark, text, re.MULTILINE) else None

    @property
    def activity(self) -> Activity:
        """Whether the agent is at work or waits for the person, and since when."""
        last = self.calls[-1] if self.calls else None
        if self._stated_activity:
            waiting, since = self._stated_activity
        elif last is None or last.ends_turn or self._awaits_answer(last):
            waiting = True
            since = self.last_record
        else:
            waiting = False
            since = self._turn_began or last.timestamp
        return Activity("waiting" if waiting else "working", parse_time(since))

    def _awaits_answer(self, call: Call) -> bool:
        asked = [tool for tool in call.asks if tool.kind is ToolKind.QUESTION]
        newest = self.tip.blocks[-1:]
        return bool(asked) and any(block in call.reply for block in newest)

    def _saved_output(self, named: str) -> Path:
        return Path(named)

    # Building blocks for subclasses. `value` must be what `pointer` leads to in the current record.

    def _block(
        self,
        category: Category,
        value: Any,
        pointer: Pointer,
        name: str = "",
        tool: ToolUse | None = None,
    ) -> Block:
        text = value if type(value) is str else text_of(value)
        if category is USER and text and not name:
            name = split_prompt(text).label[:_NAME_CHARACTERS]
        name = name or ("" if tool else text[:_NAME_CHARACTERS])
        shape = Shape(len(text)) if self._is_peeking else shape_of(text)
        return Block(category, name, shape, self._address, pointer, tool)

    def _tool_use(self, name: str, arguments: Any, call_id: str = "", server: str = "") -> ToolUse:
        folder = self._folder or self.cwd
        return describe_tool_use(
            name, arguments, call_id, folder, server=server, kind=self.tool_kinds.get(name)
        )

    def _tool_call(self, name: str, arguments: Any, call_id: str, at: Pointer, server: str = "") -> Block:
        """The block for a call's arguments. Its result finds the tool in `_tool_uses`."""
        tool = self._tool_uses[call_id] = self._tool_use(name, arguments, call_id, server)
        return self._block(Category.TOOL_CALLS, arguments, at, "", tool)

    def _thinking(self, value: Any, pointer: Pointer) -> Block:
        """Stored thinking is empty, summarised or encrypted more often than not."""
        if not value:
            return Block(Category.THINKING, "Hidden thinking", opaque=True)
        block = self._block(Category.THINKING, value, pointer)
        block.opaque = True
        block.most_tokens = _MOST_THINKING_PER_BYTE * block.size
        return block

    def _summary(self, value: Any, pointer: Pointer) -> Block:
        """With no text, the summary is one that only the provider can read."""
        if not value:
            return Block(Category.SUMMARY, f"{SUMMARY} (encrypted)", opaque=True)
        return self._block(Category.SUMMARY, value, pointer, SUMMARY)

    def _image(self, data: Any, tool: ToolUse | None = None) -> Block:
        pixels = image_pixels(data) if isinstance(data, str) and not self._is_peeking else None
        name = f"image {pixels[0]}×{pixels[1]}" if pixels else "image"
        return Block(Category.IMAGES, name, tool=tool, pixels=pixels, opaque=pixels is None)

    def _system_text(self, value: Any, pointer: Pointer, name: str = "") -> Block:
        """Prefix blocks are recorded again and again; the same text stays the same block."""
        text = text_of(value)
        if text not in self._prefix_blocks:
            self._prefix_blocks[text] = self._block(Category.SYSTEM, text, pointer, name)
        return self._prefix_blocks[text]

    def _definition(self, value: Any, pointer: Pointer, name: str) -> Block:
        text = text_of(value)
        if text not in self._prefix_blocks:
            tool = tool_named(name)
            self._prefix_blocks[text] = self._block(Category.TOOL_DEFINITIONS, text, pointer, tool=tool)
        return self._prefix_blocks[text]

    def _set_prefix(self, blocks: Iterable[Block], complete: bool) -> None:
        prefix = Prefix(tuple(blocks), complete)
        if prefix != self.prefix:
            self.prefix = prefix

    def _open_step(self) -> Step:
        """The tip, moved on first if a call has already seen it."""
        if self.tip.seen:
            self.tip = self.tip.next()
        return self.tip

    def _skip(self, kind: str | None, noun: str = "") -> None:
        """Count something of an unknown type, such as a `part` or a `message`."""
        self.skipped[f"{kind or 'untyped'} {noun}".rstrip()] += 1

    def _call(
        self, usage: Usage, timestamp: str, saw: Step, reply: list[Block], inherited: bool = False
    ) -> Call:
        step: Step | None = saw
        while step and not step.seen:
            step.seen = True
            step = step.parent
        call = Call(self.model, timestamp, usage, self.prefix, saw, reply)
        call.after_gap = self.gaps > 0
        call.inherited = inherited
        call.setup = self.setup
        call.window_tokens = self.window_tokens
        call.model_window_tokens = self.model_window_tokens
        call.after_prompt = self._after_prompt
        call.resumed = self._resumed
        call.retried = self._retried
        call.offset = self._address.offset if self._address else 0
        self._after_prompt = self._resumed = self._retried = False
        self._stated_activity = None
        self.last_record = timestamp
        self.calls.append(call)
        self._own_calls += not inherited
        return call

    def _note_cost(self, call: Call, usd: float | None) -> None:
        """Keep what the agent itself worked out that a call cost."""
        if usd:
            call.billed = (Charge(call.model, call.timestamp, call.usage, recorded_usd=usd),)

    def _amend(self, call: Call, usage: Usage) -> None:
        """Take a later record's word for a call's usage."""
        self.amendments += call.settled and (usage.prompt != call.usage.prompt or not call.usage.reported)
        call.usage = usage

    def _prompt(
        self,
        block: Block,
        timestamp: str,
        *,
        inherited: bool = False,
        command: str = "",
        queued: bool = False,
    ) -> None:
        """Note that the person typed this block. It is `queued` if the agent was at work, with no break."""
        if block.name == NOT_TYPED:  # It sets the agent to work, but follows no break.
            self._turn_starts_at(timestamp)
            return
        self.prompts.append(Prompt(block, timestamp, self._own_calls + 1, command, inherited))
        self.last_input = timestamp
        if not queued:
            self._after_prompt = True
            self._turn_starts_at(timestamp)

    def _turn_starts_at(self, timestamp: str) -> None:
        self._turn_began = self.last_record = timestamp
        self._stated_activity = False, timestamp

    def _turn_ends_at(self, timestamp: str) -> None:
        """For an end that the last reply does not show: an interruption, an error, a local command."""
        self.last_record = timestamp
        self._stated_activity = True, timestamp

    def _works_in(self, folder: str) -> None:
        if folder.startswith(_LONG_PATH):  # Codex on Windows gives a folder both with this and without.
            folder = folder.replace(f"{_LONG_PATH}UNC\\", "\\\\", 1).removeprefix(_LONG_PATH)
        self.cwd = self.cwd or folder
        self._folder = folder
        self.folders_used.pop(folder, None)
        self.folders_used[folder] = None

    def _change_setup(self, **changes: Any) -> None:
        self.setup = msgspec.structs.replace(self.setup, **changes)

    def _side_charge(self, charge: Charge) -> None:
        charge.after_call = self._own_calls
        charge.provider = self.setup.provider
        self.side_charges.append(charge)

    def _side_charge_by_time(self, charge: Charge) -> None:
        """For a request from another file, which only its time places among the calls."""
        self._side_charge(charge)
        earlier = bisect.bisect_right(self.calls, charge.timestamp, key=lambda call: call.timestamp)
        later = len(self.calls) - earlier
        charge.after_call = max(0, charge.after_call - later)  # Inherited calls come first, and do not count.

    def _compacted(
        self, *, inherited: bool = False, automatic: bool | None = None, tokens_before: int | None = None
    ) -> Compaction:
        """Call before replacing the tip. By default the size before is that of the last prompt."""
        if tokens_before is None:
            tokens_before = self.calls[-1].usage.prompt if self.calls and self.calls[-1].usage.reported else 0
        compaction = Compaction(self._own_calls + 1, automatic, tokens_before, replaced=self.tip)
        if not inherited:
            self.compactions.append(compaction)
        return compaction
