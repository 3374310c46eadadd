"""The neutral records that every reader produces. Nothing past here knows an agent's field names."""

import os
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ctxtop.core.base.text import one_line
from ctxtop.core.model.tokens.estimate import Shape

Tokens = Annotated[int, Meta(ge=0, le=1 << 40)] | None
"""A count as a transcript may give it. Anything else makes the record a damaged one."""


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


# For code that runs once a block: on Python 3.11, looking a member up on its class is slow.
USER, ASSISTANT, THINKING = Category.USER, Category.ASSISTANT, Category.THINKING
TOOL_CALLS, TOOL_RESULTS = Category.TOOL_CALLS, Category.TOOL_RESULTS


class Location(Struct, frozen=True):
    """A session on disk. `thread` picks one out of a file that holds several."""

    path: Path
    thread: str = ""

    def __str__(self) -> str:
        return f"{self.path}#{self.thread}" if self.thread else str(self.path)


class Address(Struct, frozen=True, gc=False):
    """The bytes of one record. `piece` tells apart records that ran together on one line."""

    path: Path
    offset: int
    length: int
    piece: int = 0


Pointer = tuple[str | int, ...]
"""The keys and indexes that lead from a record to a value inside it."""


class ToolUse(Struct, frozen=True, gc=False):
    """What a tool call, its result and its definition have in common."""

    name: str
    server: str = ""
    """The MCP server, if the tool has one."""
    subject: str = ""
    """The file, command or query that a person would name the call by."""
    file: str = ""
    reads: bool = False
    writes: bool = False
    part: str = ""
    """Which part of `file` was asked for, when not all of it."""
    id: str = ""

    @property
    def short_name(self) -> str:
        return self.name.rpartition("__")[2] if self.server else self.name


UNKNOWN_TOOL = ToolUse("Unknown tool")


class Block(Struct, eq=False, gc=False):
    """One piece of the window. Its text stays on disk until `Reader.text` is asked for it."""

    category: Category
    name: str
    """What it is, or how its text starts. Empty where `tool` says it all."""
    shape: Shape = (0, 0, 0, 0)
    address: Address | None = None
    pointer: Pointer = ()
    tool: ToolUse | None = None
    counted: int | None = None
    """Tokens by the model's own tokenizer, when the text was worth counting exactly."""
    opaque: bool = False
    """The model sees more than the transcript shows, so only usage can size it."""
    pixels: tuple[int, int] | None = None
    failed: bool = False
    counted_for: str = "GPT"
    """The name of the family whose tokenizer gave `counted`."""
    usual_tokens: int = 0
    """A rough size for text that the provider adds and does not publish."""

    @property
    def size(self) -> int:
        return self.shape[0]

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

    @property
    def time(self) -> datetime | None:
        return parse_time(self.timestamp)


class Compaction(Struct, eq=False):
    before_call: int
    """The number of the first call after it, which may not have been made yet."""
    automatic: bool | None = None
    """None where the transcript does not say."""
    tokens_before: int = 0
    summary: Block | None = None
    replaced: Step | None = None
    """The last step before it. It may hold results that no call ever saw."""


class Retention(Struct, frozen=True):
    """What an agent's compaction leaves besides the prefix and the instructions."""

    summary_tokens: int = 5000
    """With whatever else the agent writes anew."""
    recent_tokens: int = 0
    """The newest messages, kept as they were."""
    user_tokens: int = 0
    """The most that is kept of the person's own messages."""


class Listing(Struct):
    """What a session list shows, read from the two ends of a file."""

    id: str
    agent: str
    location: Location
    modified: float
    cwd: str = ""
    title: str = ""
    model: str = ""
    prompt_tokens: int = 0
    is_subagent: bool = False

    @property
    def project_name(self) -> str:
        return folder_name(self.cwd)


class SubAgent(Struct, frozen=True):
    location: Location
    title: str
    tool_use_id: str = ""
    """The parent's tool call that started it, where that is known."""


def folder_name(cwd: str) -> str:
    """The last part of a path from any system. Safe to show."""
    return one_line(os.path.basename(cwd.replace("\\", "/").rstrip("/")))


def parse_time(timestamp: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(timestamp)
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
