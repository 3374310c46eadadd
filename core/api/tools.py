"""What tools and MCP servers cost."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import convert

from ctxtop.core.agents.discovery.finding import nothing_found
from ctxtop.core.agents.registry import agent_for
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.many_sessions import sessions_named
from ctxtop.core.analysis.tools.rent import SessionTools, SurveyTools, survey_tools, tool_rent
from ctxtop.core.analysis.tools.servers import ServerTools, measure, read_saved
from ctxtop.core.analysis.turns import whole_cost
from ctxtop.core.analysis.usage.gathering import period_locations
from ctxtop.core.api.session import SessionOrName, opened
from ctxtop.core.api.visibility import check_files, check_sessions
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.paths import find_project
from ctxtop.core.session.limits import setup_of
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, load_overrides
from ctxtop.core.session.session import Session
from ctxtop.core.views.layout import Page
from ctxtop.core.views.tools import offer_sections, rent_sections, survey_sections

__all__ = [
    "ServerTools",
    "SessionTools",
    "SurveyTools",
    "is_tool_list",
    "server_tools",
    "tools",
    "tools_across",
    "tools_page",
]


def tools(session: SessionOrName, call: int | None = None, *, given: Override = NO_OVERRIDE) -> SessionTools:
    """What each tool cost up to a call, by default the last."""
    return tools_page(opened(session), call, given=given).document


def tools_page(
    session: Session,
    call: int | None = None,
    *,
    given: Override = NO_OVERRIDE,
    cancelled: IsCancelled | None = None,
) -> Page[SessionTools]:
    """`tools`, with its sentences and tables."""
    Job(cancelled=cancelled).check()
    overrides = load_overrides(given)
    rent = tool_rent(session, call, PriceList(overrides))
    if call is None or call == len(session.ledger.entries):
        rent.cost_usd = whole_cost(session, overrides)
    return Page(convert(rent, SessionTools, from_attributes=True), rent_sections(rent, setup_of(session)))


def tools_across(
    sessions: Sequence[str] = (),
    *,
    project: str | None = None,
    whole_project: bool = False,
    all_projects: bool = False,
    given: Override = NO_OVERRIDE,
    progress: OnProgress | None = None,
    most: int | None = None,
) -> Page[SurveyTools]:
    """What each tool cost over many sessions and their sub-agents. `sessions` are paths, ids or folders.

    `most` limits the rows of each table. The document has them all.
    """
    root = find_project(project)
    locations = []
    if whole_project or all_projects:
        scope = None if all_projects else root
        locations = period_locations(scope, 0)
        if not locations:
            raise nothing_found(scope)
    for name in sessions:
        locations += sessions_named(name, root)
    check_sessions(locations, root)
    survey = survey_tools(locations, load_overrides(given), Job(progress), finds_subagents=bool(sessions))
    return Page(survey, survey_sections(survey, most))


def server_tools(
    server: Path | str, session: Session | None = None, *, model: str = "", given: Override = NO_OVERRIDE
) -> Page[ServerTools]:
    """What a server would cost. A `Path` is its saved `tools/list` reply; a string is a command to start."""
    try:
        if isinstance(server, Path):
            check_files([server])
            listed = read_saved(server)
        else:
            from ctxtop.core.analysis.tools.servers import ask_server

            listed = ask_server(shlex.split(server))
    except ValueError as error:
        raise CtxtopError(f"{server}: {error}.") from None
    offer = measure(listed, model, session, PriceList(load_overrides(given)))
    return Page(offer, offer_sections(offer))


def is_tool_list(path: Path) -> bool:
    """Whether a file is a saved `tools/list` reply, and not a transcript."""
    with suppress(CtxtopError, OSError):
        agent_for(path)
        return False
    with suppress(CtxtopError, OSError):
        read_saved(path)
        return True
    return False
