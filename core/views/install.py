"""What `install`, `uninstall`, `doctor` and `savings` print."""

from ctxtop.core.base.document import Document
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.integrations.doctor import Check
from ctxtop.core.integrations.install.change import InstallReport
from ctxtop.core.integrations.savings import SavingsReport
from ctxtop.core.views.layout import Section, table

# What `install` and `uninstall` changed, or would change.

_STATES = {"changed": "", "new": " (new)", "removed": " (removed)"}


def preview_lines(report: InstallReport) -> list[str]:
    files = [
        "\n  ".join([f"{change.path}{_STATES[change.state]}", *change.lines]) for change in report.changes
    ]
    return [*files, *report.notes] if files else [*report.notes, "Nothing to change."]


# What `doctor` prints.

_MARKS = {"ok": "✓", "absent": "·", "warning": "!", "failed": "✗"}
_NAME_WIDTH = 22


class DoctorReport(Document):
    ok: bool
    """No check failed."""
    checks: list[Check]


def check_lines(check: Check) -> str:
    line = f"{_MARKS[check.status]} {check.name:<{_NAME_WIDTH}} {check.detail}"
    return f"{line}\n  {'':<{_NAME_WIDTH}} {check.remedy}" if check.remedy else line


def closing_line(report: DoctorReport) -> str:
    statuses = [check.status for check in report.checks]
    failed = statuses.count("failed")
    warned = statuses.count("warning")
    return (
        f"{plural(failed, 'check')} failed, {plural(warned, 'warning')}."
        if failed or warned
        else "All is well."
    )


# What `savings` prints.


def savings_sections(report: SavingsReport) -> list[Section]:
    title = "What ctxtop saved"
    if not (report.sources or report.net.tokens):
        return [Section(title, ("This session did not use ctxtop. `ctxtop install` adds it to your agent.",))]
    amounts = [
        ("Kept out", report.kept_out),
        *(
            (f"  {one_line(source.label, 50)}{_times(source.times_indexed)}", source.amount)
            for source in report.sources
        ),
        ("Less records and slices returned", report.returned),
        ("Less tool definitions", report.definitions),
        ("Less briefs for compactions", report.briefs),
        ("Less notes after compactions", report.compaction_notes),
        ("Net saving", report.net),
    ]
    notes = []
    if report.lookup_calls:
        notes.append(
            f"Not subtracted: {plural(report.lookup_calls, 'call')} that only used ctxtop, "
            f"with {report.lookup_prompt_tokens:,} prompt tokens."
        )
    rows = [(name, f"~{amount.tokens:,}", f"~{amount.carried:,}") for name, amount in amounts]
    return [table(title, ("", ">Tokens", f">Over {plural(report.calls, 'call')}"), rows, notes=notes)]


def _times(count: int) -> str:
    return f" (indexed {count} times)" if count > 1 else ""
