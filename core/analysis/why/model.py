"""What `why` and `audit` find. The structs are part of their JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ctxtop.core.search.engine import Hit, Place, TermTrace
from ctxtop.core.search.findings import FalseHit, Finding

# `whole`: a run's output was short enough to come back as it was, so nothing was searched.
SearchOutcome = Literal["answered", "empty", "refused", "failed", "whole", "unanswered"]


class WhyStep(Struct, frozen=True):
    name: Literal["file", "stored", "tokenised", "matched", "ranked", "slice", "sent", "window"]
    passed: bool
    evidence: str


@dataclass(frozen=True, kw_only=True)
class Trail(Finding):
    """The word's way by one route, up to the step that lost it."""

    route: str
    title: str
    store: Path | None = None
    steps: tuple[WhyStep, ...]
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


class CheckedSearch(Struct, frozen=True):
    call: int
    tool: str
    engine: str
    route: str
    query: str
    reply: str
    outcome: SearchOutcome
    word: str
    """The rarest of the query's words that is known to exist, else its longest."""
    has_word: bool
    held_by: str
    """Where else the word is, when the reply lacks it."""
    flagged: bool


class CheckedRun(Struct):
    """One of context-mode's runs of code. It shrank if output was stored or cut, and not sent whole."""

    call: int
    tool: str
    intent: str
    reply_bytes: int
    shrank: bool
