"""What is asked of `why`, and what it answers."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal

from ctxtop.core.search.engine import Hit, Place, TermTrace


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

    @property
    def needs_confirmation(self) -> bool:
        """It changes another program's store."""
        return self.kind == "index_context_mode"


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
class StageResult:
    name: Literal["file", "stored", "tokenised", "matched", "ranked", "slice", "sent", "window"]
    passed: bool
    evidence: str


@dataclass(frozen=True)
class FalseHit:
    """A hit that is not what it seems."""

    reason: Literal["any_word", "no_operators", "respelled", "stemmed", "symbols_dropped", "deleted_file"]
    source: str
    cause: str


@dataclass(frozen=True)
class Trail:
    """The word's way by one route, up to the step that lost it."""

    route: str
    title: str
    store: Path | None
    stage: Stage
    reason: str
    cause: str
    fix: str
    action: Fix | None
    unknown: str
    steps: tuple[StageResult, ...]
    place: Place | None = None
    terms: tuple[TermTrace, ...] = ()
    hits: tuple[Hit, ...] = ()
    false_hits: tuple[FalseHit, ...] = ()
    notes: tuple[str, ...] = ()
    call: int | None = None
    """In a session, the call that the deciding step belongs to."""


@dataclass(frozen=True)
class Explanation:
    """The verdict is that of the worst route among those that had the word to lose."""

    query: str
    word: str
    stage: Stage
    reason: str
    cause: str
    fix: str
    action: Fix | None
    unknown: str
    routes: tuple[Trail, ...]
    notes: tuple[str, ...] = ()
