"""What ctxtop saved a session."""

import os
from pathlib import Path

from ctxtop.core.base.paths import find_project
from ctxtop.core.integrations.savings import session_savings
from ctxtop.core.session.session import Session
from ctxtop.core.views.savings import SavingsReport, savings_report

__all__ = ["SavingsReport", "savings"]


def savings(session: Session, project: str | os.PathLike[str] | None = None) -> SavingsReport:
    """The tokens that ctxtop kept out of a session, less all that it added.

    By default, `project` is the session's own.
    """
    found = session_savings(session, find_project(project, Path(session.reader.cwd)))
    return savings_report(found, len(session.ledger.entries))
