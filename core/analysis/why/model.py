"""What `why` finds."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from ctxtop.core.analysis.searches.model import CheckedSearch
from ctxtop.core.search.findings import Evidence, Finding, InFile, Question

# `whole`: a run's output was short enough to come back as it was, so nothing was searched.
SearchOutcome = Literal["answered", "empty", "refused", "failed", "whole", "unanswered"]


ANSWER_UNKNOWN = "answer_unknown"
"""The reason of a verdict that is only about the rarest of several words."""


class WhyStep(Struct, frozen=True):
    name: Literal["file", "stored", "tokenised", "matched", "ranked", "slice", "sent", "window"]
    passed: bool
    evidence: str


class StoreTrail(Struct, frozen=True):
    """The word's way through one route of one store."""

    finding: Finding
    store: Path | None = None
    evidence: Evidence | None = None
    """None if the project has no store."""
    call: int | None = None
    """The call at which the agent made this search."""


class SessionTrail(Struct, frozen=True):
    """What a transcript shows of the word's way to the model."""

    finding: Finding
    title: str
    steps: list[WhyStep]
    call: int | None
    """The call that the deciding step belongs to."""
    route: Literal["session", "sessions"] = "session"


Trail = StoreTrail | SessionTrail


class Explanation(Struct):
    question: Question
    word: str
    file: Path | None
    """Where the word was looked for."""
    in_file: InFile | None
    """Where it was seen."""
    trails: list[Trail]
    verdict: Finding
    """That of the worst trail among those that had the word to lose."""
    notes: list[str]
    searches: list[CheckedSearch] = []
    """The agent's own searches of files for the word, newest first."""
