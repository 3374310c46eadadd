"""An explanation, and an audit of a session's searches, in words."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from ctxtop.core.analysis.why.model import CheckedRun, CheckedSearch, WhyStep
from ctxtop.core.base.text import byte_size, one_line, plural
from ctxtop.core.search.findings import Stage
from ctxtop.core.views.document import Document
from ctxtop.core.views.history import fate_words, speaker, when
from ctxtop.core.views.layout import Section, table, tick
from ctxtop.core.views.search import SearchHit

if TYPE_CHECKING:
    from ctxtop.core.search.transcripts.fates import Occasion


class FixAction(Struct):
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


class WordPlace(Struct):
    """Where a word is stored, and what the search did with that chunk."""

    source: str
    chunk: int
    chunk_size: int
    byte_in_chunk: int
    byte: int | None
    line: int | None
    rank: int | None
    returned: bool
    cut: list[tuple[int, int]]
    """The byte ranges of the chunk that the reply shows."""


class WordEvidence(Struct):
    term: str
    tokens: list[str]
    index_hits: int
    index_chunks: int
    stored_chunks: int
    place: WordPlace | None
    in_reply: bool


class MisleadingHit(Struct, frozen=True):
    reason: str
    source: str
    cause: str


class WhyRoute(Struct):
    """The word's way by one route, up to the step that lost it."""

    route: str
    title: str
    store: str | None
    stage: Stage
    reason: str
    cause: str
    fix: str
    action: FixAction | None
    unknown: str
    steps: list[WhyStep]
    place: WordPlace | None
    terms: list[WordEvidence]
    hits: list[SearchHit]
    false_hits: list[MisleadingHit]
    notes: list[str]
    call: int | None


class WhyReport(Document, kw_only=True):
    query: str
    word: str
    stage: Stage
    """The first step at which the word was lost."""
    reason: str
    """A stable name for the cause."""
    cause: str
    fix: str
    action: FixAction | None
    unknown: str
    """What the evidence cannot settle."""
    routes: list[WhyRoute]
    notes: list[str]


class AuditReport(Document, kw_only=True):
    searches: list[CheckedSearch]
    runs: list[CheckedRun]
    flagged: int
    runs_that_shrank: int
    notes: list[str]


_OUTCOMES = {
    "empty": "no results",
    "refused": "refused",
    "failed": "the tool failed",
    "unanswered": "no reply yet",
}


def why_sections(report: WhyReport, how_to_apply: str) -> list[Section]:
    lines = [report.cause]
    if report.reason != "found":
        lines.append(f"Fix: {report.fix} {how_to_apply if report.action else ''}".rstrip())
    if report.unknown:
        lines.append(f"Not known: {report.unknown}")
    title = f"{tick(report.stage is Stage.FOUND)} {report.stage}"
    sections = [Section(title, tuple(lines), notes=tuple(report.notes))]
    alike: dict[object, list[WhyRoute]] = {}
    for trail in report.routes:
        alike.setdefault((trail.store, trail.cause, *trail.steps, *trail.false_hits), []).append(trail)
    for trails in alike.values():
        trail = trails[0]
        steps = tuple(f"{tick(step.passed)} {step.name}: {step.evidence}" for step in trail.steps)
        notes = [trail.cause] if trail.cause != report.cause else []
        notes += [f"False hit: {false.cause}" for false in trail.false_hits if false.cause not in trail.cause]
        title = f"{', '.join(each.title for each in trails)}: {trail.stage}"
        sections.append(Section(title, steps, notes=tuple(dict.fromkeys((*notes, *trail.notes)))))
    return sections


def past_mention(occasion: "Occasion") -> str:
    """Ends the sentence "It is in ..."."""
    session = f"session {one_line(occasion.session, 40)} of {when(occasion)}, at call {occasion.call}"
    return f"{session} (from {speaker(occasion)}; {fate_words(occasion)})"


def audit_sections(audit: AuditReport, how_to_explain: str) -> list[Section]:
    lines = []
    if audit.runs:
        size = byte_size(sum(run.reply_bytes for run in audit.runs if not run.shrank))
        rest = (
            "" if audit.runs_that_shrank == len(audit.runs) else f" The others sent all their output, {size}."
        )
        lines.append(
            f"{audit.runs_that_shrank:,} of {plural(len(audit.runs), 'context-mode run')} "
            f"shrank anything.{rest}"
        )
    return [
        table(
            f"{plural(len(audit.searches), 'search', 'searches')}, {audit.flagged:,} flagged",
            (">Call", "Query", "Outcome", "By", "Reply"),
            map(_row, audit.searches),
            *lines,
            notes=[how_to_explain, *audit.notes] if audit.flagged and how_to_explain else audit.notes,
            subjects=audit.searches,
        )
    ]


def _row(search: CheckedSearch) -> tuple[str, ...]:
    mark = "✓" if search.has_word else "✗" if search.flagged else "·"
    verdict = _OUTCOMES.get(search.outcome) or (
        f"holds “{search.word}”" if search.has_word else "no sign of the word"
    )
    if search.flagged:
        verdict += f", though “{search.word}” is in {search.held_by}"
    engine = f"{search.engine} {search.route}"
    return (
        str(search.call),
        one_line(search.query, 60),
        one_line(f"{mark} {verdict}", 160),
        engine,
        one_line(search.reply, 100),
    )
