"""What every searchable store offers, so that the index pane, `probe` and `why` are written once.

Times are aware UTC datetimes, byte positions count from 0 with the end left out, and lines count
from 1. What a store does not record is None. Every method may be called from any thread.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from msgspec import Struct

from ctxtop.core.base.jobs import OnProgress

if TYPE_CHECKING:  # A search does not wait for what only `why` needs.
    from ctxtop.core.search.findings import FalseHit, Finding, InFile, Question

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


@dataclass(frozen=True, slots=True)
class Place:
    """Where a term is stored, and what one route did with that chunk."""

    source: str
    chunk: int
    chunk_size: int
    byte_in_chunk: int
    byte: int | None = None  # In the source.
    line: int | None = None
    rank: int | None = None  # From 1, among the chunks that matched the query. None if it did not match.
    returned: bool = False
    cut: tuple[tuple[int, int], ...] = ()  # The byte ranges of the chunk that the reply shows.
    superseded: bool = False


@dataclass(frozen=True, slots=True)
class TermTrace:
    term: str
    tokens: tuple[str, ...]  # What the full-text index was asked for. Empty if it was not asked.
    index_hits: int  # From matchinfo: occurrences in the whole store,
    index_chunks: int  # and the chunks that have one.
    stored_chunks: int  # Chunks whose text holds the term, whatever the tokenizer made of it.
    place: Place | None  # The occurrence that came nearest to being shown. None if it is stored nowhere.
    in_reply: bool


@dataclass(frozen=True, slots=True)
class Trace:
    """The evidence for one query by one route."""

    reply: Reply
    terms: tuple[TermTrace, ...]
    limit: int


class Evidence(NamedTuple):
    """What one route did with the query."""

    title: str
    trace: Trace
    false_hits: "tuple[FalseHit, ...]" = ()
    notes: tuple[str, ...] = ()

    def term(self, word: str) -> TermTrace:
        return next(term for term in self.trace.terms if term.term.lower() == word.lower())


class Examiner(Protocol):
    """An engine's evidence about one question, with the causes and fixes that only it knows."""

    @property
    def path(self) -> Path: ...

    @property
    def project(self) -> Path | None:
        """The folder that the store is for, if that is known."""

    @property
    def evidence(self) -> Sequence[Evidence]: ...

    @property
    def files(self) -> Mapping[str, bool]:
        """The path of each stored file, and whether the store surely has all that the file now has."""

    def file_of(self, label: str) -> Path | None: ...

    def explain_stored(self, evidence: Evidence, word: str) -> "Finding": ...

    def explain_unstored(self, word: str, in_file: "InFile | None") -> "Finding": ...

    def explain_outdated(self, word: str, file: Path) -> "Finding":
        """The reply has the word, and the file that it came from no longer does."""


class Purge(NamedTuple):
    """A deletion that has been planned. The plan and the receipt are the engine's own records."""

    sources: Sequence[Source]
    plan: object
    carry_out: Callable[[OnProgress | None], object]


class Searchable(Protocol):
    """A store that can be searched."""

    @property
    def name(self) -> str: ...

    @property
    def routes(self) -> Sequence[str]:
        """The ways to search it, which can give different replies. The first is the default."""

    def search(self, query: str, *, route: str | None = None, limit: int | None = None) -> Reply: ...

    def trace(self, query: str, *, route: str | None = None, limit: int | None = None) -> Trace: ...


class Engine(Searchable, Protocol):
    """A project's store of either kind."""

    @property
    def path(self) -> Path: ...

    @property
    def agent(self) -> str:
        """The one agent that uses it. Empty if any can."""

    def sources(self) -> Sequence[Source]: ...

    def frequencies(self, words: Sequence[str]) -> dict[str, int]:
        """How often it has each of the words that it has at all."""

    def explain(self, question: "Question", words: Sequence[str]) -> Examiner:
        """Follows each word through the question's search. Changes nothing."""

    def purge(self, project: Path, labels: Sequence[str] = ()) -> Purge:
        """Plans the deletion of some sources, or with no labels of all. Changes nothing yet."""


class Scratch(Protocol):
    """Indexes a file or a folder into a throwaway store, which is deleted when the `with` block ends."""

    def __call__(self, path: Path, /) -> AbstractContextManager[Searchable]: ...
