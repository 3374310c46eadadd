"""The status line."""

import os
import time
from pathlib import Path

from ctxtop.core.base.paths import find_project
from ctxtop.core.integrations.status.figures import read_status_input, resumed_session, status_figures
from ctxtop.core.model.records import Location
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.session import Session
from ctxtop.core.views.status import DEFAULT_FORMAT, Status, StatusLine

__all__ = ["status"]


def status(
    session: Session | str | os.PathLike[str] | None = None,
    project: str | os.PathLike[str] | None = None,
    *,
    format: str = DEFAULT_FORMAT,
    given: Override = NO_OVERRIDE,
    agent_input: bytes = b"",
) -> Status:
    """Sum a session up in one line: how full it is, with what, and whether to compact.

    `session` is an open session, a path or the start of an id. With none, it is the one that `agent_input`
    names, which is the JSON that an agent gives its status-line command; or else the project's newest.
    Between calls ctxtop keeps its place in the transcript, so that only what is new is read.
    """
    told = read_status_input(agent_input)
    if isinstance(session, Session):
        opened: Session | None = session
    elif session or not told.transcript:
        opened = resumed_session(_locate(os.fspath(session or ""), project))
    else:  # The agent writes the file only once there is a message.
        is_written = os.path.isfile(told.transcript) and os.path.getsize(told.transcript) > 0
        opened = resumed_session(_locate(told.transcript, project)) if is_written else None
    figures = status_figures(opened, told, given) if opened else None
    return StatusLine(opened, figures, told, time.time()).document(format)


def _locate(name: str, project: str | os.PathLike[str] | None) -> Location:
    if os.path.isfile(name):
        return Location(Path(name))
    from ctxtop.core.agents.discovery import find_session  # An agent's status line names its file.

    return find_session(name, find_project(project))
