"""An explanation, and an audit of a session's searches, in words."""

from ctxtop.core.analysis.why.audit import Audit, AuditedSearch
from ctxtop.core.analysis.why.model import Explanation, Stage, Trail
from ctxtop.core.base.text import byte_size, one_line, plural
from ctxtop.core.views.layout import Section, table, tick

_OUTCOMES = {
    "empty": "no results",
    "refused": "refused",
    "failed": "the tool failed",
    "unanswered": "no reply yet",
}


def explanation_sections(explanation: Explanation, how_to_apply: str) -> list[Section]:
    lines = [explanation.cause]
    if explanation.reason != "found":
        lines.append(f"Fix: {explanation.fix}" + (f" {how_to_apply}" if explanation.action else ""))
    if explanation.unknown:
        lines.append(f"Not known: {explanation.unknown}")
    title = f"{tick(explanation.stage is Stage.FOUND)} {explanation.stage}"
    sections = [Section(title, tuple(lines), notes=explanation.notes)]
    alike: dict[object, list[Trail]] = {}
    for trail in explanation.routes:
        alike.setdefault((trail.store, trail.cause, trail.steps, trail.false_hits), []).append(trail)
    for trails in alike.values():
        trail = trails[0]
        steps = tuple(f"{tick(step.passed)} {step.name}: {step.evidence}" for step in trail.steps)
        notes = [trail.cause] if trail.cause != explanation.cause else []
        notes += [f"False hit: {false.cause}" for false in trail.false_hits if false.cause not in trail.cause]
        title = f"{', '.join(each.title for each in trails)}: {trail.stage}"
        sections.append(Section(title, steps, notes=tuple(dict.fromkeys((*notes, *trail.notes)))))
    return sections


def audit_sections(audit: Audit, how_to_explain: str) -> list[Section]:
    lines = []
    if audit.runs:
        size = byte_size(sum(run.reply_bytes for run in audit.runs if not run.shrank))
        rest = f" The others sent all their output, {size}." * (audit.runs_that_shrank < len(audit.runs))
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
            notes=(*[how_to_explain] * bool(audit.flagged), *audit.notes),
            subjects=audit.searches,
        )
    ]


def _row(search: AuditedSearch) -> tuple[str, ...]:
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
