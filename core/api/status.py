"""The status line."""

import os
import time
from pathlib import Path

from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.paths import find_project
from ctxtop.core.integrations.status.figures import StatusFigures, read_status_input, status_figures
from ctxtop.core.integrations.status.saved_status import current_figures
from ctxtop.core.model.records import Location
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.session import Session
from ctxtop.core.views.status import DEFAULT_FORMAT, Status, StatusLine, shows_cost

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
    with_cost = shows_cost(format) and told.cost_usd is None
    if isinstance(session, Session):
        figures = status_figures(session, told, given)
        figures.cost_usd = PriceList(given).session_cost(session) if with_cost else None
    elif session or not told.transcript or _is_written(told.transcript):
        location = _locate(os.fspath(session or told.transcript), project)
        figures = current_figures(location, told, given, with_cost=with_cost)
    else:
        figures = StatusFigures()
    return StatusLine(figures, told, time.time()).document(format)


def _is_written(transcript: str) -> bool:
    """An agent names its transcript from the start, but writes it only once there is a message."""
    return os.path.isfile(transcript) and os.path.getsize(transcript) > 0


def _locate(name: str, project: str | os.PathLike[str] | None) -> Location:
    if os.path.isfile(name):
        return Location(Path(name))
    from ctxtop.core.agents.discovery import find_session  # An agent's status line names its file.

    return find_session(name, find_project(project))
