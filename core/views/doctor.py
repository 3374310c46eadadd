"""What `doctor` prints."""

from ctxtop.core.base.document import Document
from ctxtop.core.base.text import plural
from ctxtop.core.integrations.doctor.check import Check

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
