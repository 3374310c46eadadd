"""What a store of either kind holds, and what a search of it returns.

Times are aware UTC datetimes, byte positions count from 0 with the end left out, and lines count
from 1. What a store does not record is None.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.base.jobs import OnProgress

if TYPE_CHECKING:  # A search of the index does not wait for these imports.
    from ctxtop.core.model.listing import Location
    from ctxtop.core.model.records import Block

T = TypeVar("T")

# `words`: every term, whole. `part`: every term, one of them inside a longer word.
# `approximate`: a term matched in another spelling. `partial`: some terms are missing.
# `name`: the terms are in the label, the file's name or the headings alone.
Match = Literal["words", "part", "approximate", "partial", "name"]

# How the original file compares with what was stored. `no_file` is for piped text and the like.
FileState = Literal["unchanged", "changed", "gone", "no_file"]

Role = Literal["user", "assistant", "thinking", "tool_call", "tool_result", "instructions", "summary"]

# Whether the model saw a transcript's text.
# `seen`: the session's model had it. `dropped`: a compaction took it out of the window.
# `cut`: the agent shortened the result, and this part was not sent.
# `kept_out`: ctxtop's hook sent a record in place of the result.
# `subagent`: a sub-agent had it, and its parent did not. `unsent`: no call has carried it.
Fate = Literal["seen", "cut", "kept_out", "subagent", "dropped", "unsent"]


class Source(Struct, frozen=True):
    label: str
    size: int
    chunks: int
    largest_chunk: int
    indexed_at: datetime
    expires_at: datetime | None = None
    file_path: str | None = None
    sha256: str | None = None
    lines: int | None = None
    origin: str | None = None  # Where text with no file of its own came from: a transcript, a command.
    superseded: bool = False  # Newer content has taken its label.


class Hit(Struct, frozen=True):
    """A slice that matches a query, from a stored source or from a transcript."""

    source: str
    address: str
    sha256: str | None  # Of the whole source.
    text: str
    match: Match = "words"
    missing: tuple[str, ...] = ()  # The query's terms that this hit's chunk lacks.
    title: str = ""
    chunk: int | None = None
    line: int | None = None  # Of the match itself; `start` and `end` bound the slice.
    start: int | None = None
    end: int | None = None
    indexed_at: datetime | None = None
    file_state: FileState = "no_file"
    origin: str | None = None
    superseded: bool = False
    cut_before: bool = False  # The slice starts in the middle of a line.
    cut_after: bool = False

    # These are set once the hit has been looked for in a session.
    tokens: int | None = None  # What the slice would cost, estimated.
    block: "Block | None" = None  # The block that has the text, if one does.
    entered_at_call: int | None = None  # None if the text was never in the window.
    left_at_call: int | None = None

    # These are set only for a hit from a transcript.
    transcript: "Location | None" = None
    session: str = ""  # The full id. For a sub-agent, that of the session that it worked for, if known.
    session_title: str = ""
    agent: str = ""
    subagent: str | None = None  # Its id, if the transcript is a sub-agent's.
    project: str = ""
    call: int = 0  # The first call that carried the text, or else the last before it. 0 if there was none.
    time: datetime | None = None
    role: Role | None = None
    fate: Fate | None = None
    resume: str = ""  # In a search of past sessions: the shell command that takes the session up again.

    @property
    def in_window(self) -> bool:
        return self.entered_at_call is not None and self.left_at_call is None

    @property
    def marked(self) -> str:
        """The text, with a mark where a line was cut short."""
        return f"{'…' if self.cut_before else ''}{self.text}{'…' if self.cut_after else ''}"


class MatchedLines(Struct, frozen=True):
    """The lines of one source that have every keyword."""

    source: str
    lines: int
    phrase_lines: int
    """Those with the query's words side by side. If there are any, `first` and `last` are theirs."""
    first: str
    last: str


class Reply(Struct, frozen=True):
    query: str
    route: str
    hits: tuple[Hit, ...]
    text: str  # All that a model would be sent. It may echo the query, so look for words in `hits`.
    matched_chunks: int | None = None
    notes: tuple[str, ...] = ()
    stale: tuple[str, ...] = ()  # Those of the notes that name files which could not be brought up to date.
    more: bool = False  # A higher limit would give more hits.
    matched_lines: int | None = None
    counted_all: bool = True  # False if `matched_lines` and `counts` are lower bounds.
    counts: tuple[MatchedLines, ...] = ()


class Purge(NamedTuple):
    """A deletion that has been planned. The plan and the receipt are the engine's own records."""

    sources: Sequence[Source]
    plan: object
    carry_out: Callable[[OnProgress | None], object]


def take_turns(groups: Iterable[Iterable[T]]) -> list[T]:
    """Returns the first item of every group, then the second of every group, and so on."""
    return [item for turn in zip_longest(*groups) for item in turn if item is not None]


def merge_hits(stored: Sequence[Hit], from_transcript: Sequence[Hit]) -> list[Hit]:
    """Returns the hits of the index and of a transcript in turn, so that neither crowds the other out.

    Earlier versions come last, and partial matches before them. A tool result that is in both is one hit.
    """
    if not from_transcript:
        return list(stored)
    from_index = []
    for hit in stored:
        original = next((other for other in from_transcript if _is_stored_copy(hit, other)), None)
        if original and original.origin == hit.origin and not hit.in_window:
            hit = replace(
                hit,
                block=original.block,
                entered_at_call=original.entered_at_call,
                left_at_call=original.left_at_call,
            )
        from_index.append(hit)
    not_stored = [
        other for other in from_transcript if not any(_is_stored_copy(hit, other) for hit in stored)
    ]
    return sorted(take_turns([from_index, not_stored]), key=lambda hit: (hit.superseded, len(hit.missing)))


def _is_stored_copy(stored: Hit, original: Hit) -> bool:
    """Whether a stored source is a transcript's result, which was indexed or which the hook kept out."""
    if stored.sha256 != original.sha256:
        return False
    was_indexed = stored.origin is not None and stored.origin == original.origin
    return was_indexed or original.fate == "kept_out"
