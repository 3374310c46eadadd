"""What an engine is asked about a miss, and what it answers."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal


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


@dataclass(frozen=True)
class Question:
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


@dataclass(frozen=True)
class Fix:
    """A fix that `fixes.apply` can carry out."""

    kind: Literal["index", "index_session", "index_context_mode", "search"]
    title: str
    path: Path | None = None
    query: str = ""
    session: str = ""
    store: Path | None = None


@dataclass(frozen=True)
class Applied:
    message: str
    question: Question
    """Explain this to see whether the fix worked."""


@dataclass(frozen=True)
class Finding:
    stage: Stage
    reason: str
    """A stable name for the cause, listed in docs/why.md."""
    cause: str
    fix: str
    action: Fix | None = None
    unknown: str = ""
    """What the evidence cannot settle."""


@dataclass(frozen=True)
class FalseHit:
    """A hit that is not what it seems."""

    reason: Literal["any_word", "no_operators", "respelled", "stemmed", "symbols_dropped", "deleted_file"]
    source: str
    cause: str


@dataclass(frozen=True)
class InFile:
    """Where a file has a word."""

    path: Path
    line: int
    byte: int
    encoding: str = "utf-8"
    compressed: bool = False

    @property
    def plain(self) -> bool:
        return self.encoding == "utf-8" and not self.compressed
