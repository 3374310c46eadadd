"""The status line. It runs after every message, so what only some runs need is imported when they do."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from ctxtop.core.agents.hooks.status_input import StatusInput
from ctxtop.core.analysis.usage.readings import keep_reading
from ctxtop.core.base.paths import find_project
from ctxtop.core.integrations.status.figures import StatusFigures, read_status_input
from ctxtop.core.integrations.status.saved_status import current_figures
from ctxtop.core.views.status_line import DEFAULT_FORMAT, StatusLine, shows_cost

if TYPE_CHECKING:
    from ctxtop.core.session.overrides import Override
    from ctxtop.core.session.session import Session
    from ctxtop.core.views.status import Status

__all__ = ["status", "status_line"]


def status(
    session: Session | str | os.PathLike[str] | None = None,
    project: str | os.PathLike[str] | None = None,
    *,
    format: str = DEFAULT_FORMAT,
    given: Override | None = None,
    agent_input: bytes = b"",
) -> Status:
    """Sum a session up in one line: how full it is, with what, and whether to compact.

    `session` is an open session, a path or the start of an id. With none, it is the one that `agent_input`
    names, which is the JSON that an agent gives its status-line command; or else the project's newest.
    Between calls ctxtop keeps its place in the transcript, so that only what is new is read.
    """
    from ctxtop.core.views.status import status_document

    return status_document(status_line(session, project, format=format, given=given, agent_input=agent_input))


def status_line(
    session: Session | str | os.PathLike[str] | None = None,
    project: str | os.PathLike[str] | None = None,
    *,
    format: str = DEFAULT_FORMAT,
    given: Override | None = None,
    agent_input: bytes = b"",
) -> StatusLine:
    """The line of `status`, without the document."""
    from_agent = read_status_input(agent_input)
    _keep_quotas(from_agent)
    with_cost = shows_cost(format) and from_agent.cost_usd is None
    if not isinstance(session, str | os.PathLike | None):
        from ctxtop.core.integrations.status.measuring import figures_of

        figures = figures_of(session, from_agent, given, with_cost)
    elif session or not from_agent.transcript or _is_written(from_agent.transcript):
        path, thread = _locate(os.fspath(session or from_agent.transcript), project)
        figures = current_figures(path, thread, from_agent, given, with_cost)
    else:
        figures = StatusFigures({})
    return StatusLine(figures, from_agent, format, time.time())


def _keep_quotas(from_agent: StatusInput) -> None:
    """No transcript has these figures, and `usage` needs them to say where a plan's limit went."""
    for quota in from_agent.quotas:
        if quota.window_minutes:
            keep_reading(from_agent.agent, quota.window_minutes, quota.used_percent, quota.resets_at)


def _is_written(transcript: str) -> bool:
    """An agent names its transcript from the start, but writes it only once there is a message."""
    return os.path.isfile(transcript) and os.path.getsize(transcript) > 0


def _locate(name: str, project: str | os.PathLike[str] | None) -> tuple[str, str]:
    """The session's file, and its thread in a file that holds several."""
    if os.path.isfile(name):
        return name, ""
    from ctxtop.core.agents.discovery.finding import find_session
    from ctxtop.core.api.visibility import own_transcript

    location = find_session(name or own_transcript(), find_project(project))
    return str(location.path), location.thread
