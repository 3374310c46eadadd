"""What an engine is asked about a miss, and what it answers."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from ctxtop.core.search.traces import Trace


class Stage(StrEnum):
    """The first step at which a word was lost, in the order of the steps. Earlier is worse."""

    ABSENT = "absent"
    NOT_INDEXED = "not_indexed"
    STALE = "stale"
    WRONG_SCOPE = "wrong_scope"
    NO_MATCH = "no_match"
    NOT_RETURNED = "not_returned"
    NOT_IN_SLICE = "not_in_slice"
    NOT_SENT = "not_sent"
    DROPPED = "dropped"
    FOUND = "found"

    @property
    def position(self) -> int:
        return list(Stage).index(self)


class Question(Struct, frozen=True):
    query: str
    project: Path
    word: str = ""
    """The word to follow. By default it is the query's rarest."""
    file: Path | None = None
    """Where the word should have come from."""
    store: Path | None = None
    """One database to look in. By default all of the project's are."""
    engine: Literal["", "ctxtop", "context-mode"] = ""
    route: str = ""
    limit: int | None = None
    source: str = ""
    kind: str = ""
    """`route`, `source` and `kind` repeat what a search of context-mode was given."""


class FixAction(Struct, frozen=True):
    """A fix that `why --fix` can carry out."""

    kind: Literal["index", "index_session", "index_context_mode", "search"]
    title: str
    path: str | None
    query: str
    session: str
    store: str | None

    @property
    def needs_confirmation(self) -> bool:
        """It changes another program's store."""
        return self.kind == "index_context_mode"


class Applied(Struct, frozen=True):
    message: str
    question: Question
    """Explain this to see whether the fix worked."""


class Finding(Struct, frozen=True):
    stage: Stage
    reason: str
    """A stable name for the cause, listed in docs/why.md."""
    cause: str
    fix: str
    action: FixAction | None = None
    unknown: str = ""
    """What the evidence cannot settle."""


class FalseHit(Struct, frozen=True):
    """A hit that is not what it seems."""

    reason: Literal["any_word", "no_operators", "respelled", "stemmed", "symbols_dropped", "deleted_file"]
    source: str
    cause: str
    words: tuple[str, ...] = ()
    """Those of the query that it is false about."""


class InFile(Struct, frozen=True):
    """Where a file has a word."""

    path: Path
    line: int
    byte: int
    encoding: str = "utf-8"
    compressed: bool = False

    @property
    def plain(self) -> bool:
        return self.encoding == "utf-8" and not self.compressed


class Evidence(Struct, frozen=True):
    """What one route did with the query."""

    title: str
    trace: Trace
    false_hits: tuple[FalseHit, ...] = ()
    notes: tuple[str, ...] = ()


class Examiner(Protocol):
    """An engine's evidence about one question, with the causes and fixes that only it knows."""

    path: Path
    project: Path | None
    """The folder that the store is for, if that is known."""
    evidence: list[Evidence]

    @property
    def files(self) -> Mapping[str, bool]:
        """The path of each stored file, and whether the store surely has all that the file now has."""

    def file_of(self, label: str) -> Path | None: ...

    def explain_stored(self, evidence: Evidence, word: str) -> Finding: ...

    def explain_unstored(self, word: str, in_file: InFile | None) -> Finding: ...

    def explain_outdated(self, word: str, file: Path) -> Finding:
        """The reply has the word, and the file that it came from no longer does."""
