"""What fills a session's window, call by call and cause by cause."""

from typing import Literal, get_args, overload

from ctxtop.core.api.session import SessionOrName, opened
from ctxtop.core.base.errors import check_choices
from ctxtop.core.views.report import GroupedReport, Report, session_report

__all__ = ["GroupingName", "report"]

GroupingName = Literal["category", "prompt", "command", "file"]


@overload
def report(session: SessionOrName, call: int | None = None) -> Report: ...
@overload
def report(session: SessionOrName, call: int | None = None, *, by: GroupingName) -> GroupedReport: ...
def report(
    session: SessionOrName, call: int | None = None, *, by: GroupingName | None = None
) -> Report | GroupedReport:
    """The composition of every call, or the blocks of one.

    With `by`, the window of that call, or of the last, in groups by what caused them.
    """
    if by is None:
        return session_report(opened(session), call)
    check_choices("grouping", [by], get_args(GroupingName))
    from ctxtop.core.api.causes import grouped_page  # Plain `--json` waits for no prices or tables.

    return grouped_page(opened(session), call, by=by).document
