"""What ctxtop saved a session."""

import os
from pathlib import Path

from ctxtop.core.api.session import SessionOrName, opened
from ctxtop.core.base.paths import find_project
from ctxtop.core.integrations.savings import SavingsReport, session_savings

__all__ = ["SavingsReport", "savings"]


def savings(session: SessionOrName, project: str | os.PathLike[str] | None = None) -> SavingsReport:
    """The tokens that ctxtop kept out of a session, less all that it added.

    By default, `project` is the session's own.
    """
    session = opened(session)
    return session_savings(session, find_project(project, Path(session.reader.cwd)))
