"""What `doctor` prints."""

from typing import Literal

from msgspec import Struct

from ctxtop.core.base.text import plural
from ctxtop.core.views.document import Document

_MARKS = {"ok": "✓", "absent": "·", "warning": "!", "failed": "✗"}
_NAME_WIDTH = 22


class DoctorCheck(Struct):
    name: str
    status: Literal["ok", "absent", "warning", "failed"]
    detail: str
    remedy: str


class DoctorReport(Document):
    ok: bool
    """No check failed."""
    checks: list[DoctorCheck]


def check_lines(check: DoctorCheck) -> str:
    line = f"{_MARKS[check.status]} {check.name:<{_NAME_WIDTH}} {check.detail}"
    return f"{line}\n  {'':<{_NAME_WIDTH}} {check.remedy}" if check.remedy else line


def closing_line(report: DoctorReport) -> str:
    statuses = [check.status for check in report.checks]
    failed, warned = statuses.count("failed"), statuses.count("warning")
    return (
        f"{plural(failed, 'check')} failed, {plural(warned, 'warning')}."
        if failed or warned
        else "All is well."
    )
