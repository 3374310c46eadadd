"""The figures behind the status line, as `status --json` prints them."""

from ctxtop.core.analysis.advice.decision import Verdict
from ctxtop.core.base.document import Document
from ctxtop.core.model.records import Category
from ctxtop.core.views.status_line import StatusLine


class Status(Document):
    line: str
    prompt_tokens: int
    """Of the last call. After a compaction or a fork, an estimate for the next one."""
    window_tokens: int | None
    """The window that the agent itself shows."""
    other_window_tokens: int | None
    """Another size that the window may yet turn out to have."""
    compacts_at_tokens: int | None
    calls_left: int | None
    calls_left_range: tuple[int, int] | None
    composition: dict[Category, int]
    largest_category: Category | None
    largest_category_tokens: int
    just_compacted: bool
    compactions: int
    verdict: Verdict | None
    reason: str
    cache_expires_at: float | None
    """A Unix time."""


def status_document(line: StatusLine) -> Status:
    figures = line.figures
    decision = line.decision
    left = line.figures.calls_left
    composition = {Category(name): tokens for name, tokens in figures.composition.items()}
    largest = max(composition, key=composition.__getitem__, default=None)
    return Status(
        line=line.text(),
        prompt_tokens=line.tokens,
        window_tokens=figures.window_tokens,
        other_window_tokens=figures.other_window_tokens,
        compacts_at_tokens=figures.compacts_at_tokens,
        calls_left=left.likely if left else None,
        calls_left_range=(left.low, left.high) if left else None,
        composition=composition,
        largest_category=largest,
        largest_category_tokens=composition[largest] if largest else 0,
        just_compacted=figures.just_compacted,
        compactions=figures.compactions,
        verdict=decision.verdict if decision else None,
        reason=line.field("reason"),
        cache_expires_at=decision.situation.cache_expires_at if decision else None,
    )
