"""An audit of a session's searches, as a table."""

from ctxtop.core.analysis.why.model import AuditReport, CheckedSearch
from ctxtop.core.base.text import byte_size, one_line, plural
from ctxtop.core.views.layout import Section, table

_OUTCOMES = {
    "empty": "no results",
    "refused": "refused",
    "failed": "the tool failed",
    "unanswered": "no reply yet",
}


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
