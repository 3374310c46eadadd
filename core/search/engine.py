"""What a store of either kind holds, and what a search of it returns.

Times are aware UTC datetimes, byte positions count from 0 with the end left out, and lines count
from 1. What a store does not record is None.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from ctxtop.core.base.jobs import OnProgress

# `words`: every term, whole. `part`: every term, one of them inside a longer word.
# `approximate`: a term matched in another spelling. `partial`: some terms are missing.
# `name`: the terms are in the label, the file's name or the headings alone.
Match = Literal["words", "part", "approximate", "partial", "name"]

# How the original file compares with what was stored. `no_file` is for piped text and the like.
FileState = Literal["unchanged", "changed", "gone", "no_file"]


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
