"""What `why` answers: a verdict, and the word's way by each route."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ctxtop.core.search.diagnosis.findings import FalseHit, Finding, Fix
from ctxtop.core.search.diagnosis.findings import Question as Question
from ctxtop.core.search.engine import Hit, Place, TermTrace


@dataclass(frozen=True)
class StageResult:
    name: Literal["file", "stored", "tokenised", "matched", "ranked", "slice", "sent", "window"]
    passed: bool
    evidence: str


@dataclass(frozen=True, kw_only=True)
class Trail(Finding):
    """The word's way by one route, up to the step that lost it."""

    route: str
    title: str
    store: Path | None = None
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
    verdict: Trail
    routes: tuple[Trail, ...]
    notes: tuple[str, ...] = ()

    @property
    def action(self) -> Fix | None:
        return self.verdict.action
