"""Every search that an agent made, and why the empty or cut ones were so."""

import os
import re
import time
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ctxtop.core.analysis.searches.explaining import SearchLog
from ctxtop.core.analysis.searches.model import AuditedSubAgent, AuditReport, CheckedRun, CheckedSearch
from ctxtop.core.analysis.searches.project import USUAL_SECONDS, Reach, project_of
from ctxtop.core.api.visibility import agent_access, check_sessions
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.base.paths import PathName, find_project
from ctxtop.core.model.tools import ToolUse
from ctxtop.core.session.session import Session, load_session
from ctxtop.core.views.audit import audit_sections, search_section
from ctxtop.core.views.layout import Page

if TYPE_CHECKING:
    from ctxtop.core.search.stores import Engine

__all__ = ["USUAL_SECONDS", "AuditReport", "CheckedSearch", "SearchLog", "audit", "audit_page", "search_log"]


def audit(
    session: Session,
    project: PathName | None = None,
    *,
    store: PathName | None = None,
    rerun: bool = True,
    seconds: float = USUAL_SECONDS,
) -> AuditReport:
    """Every search that an agent made, with the reason for each that was empty or cut.

    With `rerun`, those are tried again with ripgrep, for at most `seconds` in all. `project` may be another
    checkout than the one that the session worked in.
    """
    log = search_log(session, project, rerun=rerun, seconds=seconds)
    return audit_page(log, project, store=store, with_subagents=True).document


def search_log(
    session: Session, project: PathName | None = None, *, rerun: bool = True, seconds: float = USUAL_SECONDS
) -> SearchLog:
    """Follows a session's searches of files: its `catch_up` explains those that are new."""
    if not seconds > 0:
        raise CtxtopError("--seconds must be more than 0.")
    check_sessions([session.location], project)
    reach = replace(reach_of(session, project), seconds=min(seconds, 86_400)) if rerun else Reach()
    return SearchLog(session, reach)


def audit_page(
    log: SearchLog,
    project: PathName | None = None,
    *,
    store: PathName | None = None,
    lists_all: bool = False,
    call: int | None = None,
    with_subagents: bool = False,
    cancelled: IsCancelled | None = None,
) -> Page[AuditReport]:
    """`audit`, in words too. `lists_all` gives the searches that had hits a row as well.

    With `call`, it has only that call's searches, each in full.
    """
    session = log.session
    job = Job(None, cancelled)
    deadline = time.monotonic() + log.reach.seconds
    searches = log.catch_up(job)
    notes = list(log.notes)
    subagents = _subagents(log, deadline, job, notes) if with_subagents and call is None else []
    runs: list[CheckedRun] = []
    # Most sessions search no index, and the stores take longer to import than the rest takes to run.
    if store is not None or any(_names_an_index(run.tool) for run in session.tool_runs()):
        from ctxtop.core.analysis.index_searches import check_index_searches

        indexed = check_index_searches(session, _stores(session, project, store), job)
        searches = sorted(searches + indexed.searches, key=lambda search: search.call)
        runs = indexed.runs
        notes += indexed.notes
    if call is not None:
        searches = [search for search in searches if search.call == call]
    report = AuditReport(
        searches=searches,
        runs=runs,
        flagged=sum(search.flagged for search in chain(searches, *(agent.searches for agent in subagents))),
        runs_that_shrank=sum(run.shrank for run in runs),
        notes=[*notes, *session.caveats()],
        subagents=subagents,
    )
    if call is None:
        return Page(report, audit_sections(report, lists_all=lists_all))
    if not searches:
        raise NothingFound(f"Call {call} made no search.")
    return Page(report, list(map(search_section, searches)))


def _subagents(log: SearchLog, deadline: float, job: Job, notes: list[str]) -> list[AuditedSubAgent]:
    """The searches of a session's sub-agents, within what is left of its time. Adds to `notes`."""
    audited = []
    for subagent in log.session.reader.subagents():
        seconds = deadline - time.monotonic()
        reach = replace(log.reach, seconds=max(seconds, 0))
        try:
            check_sessions([subagent.location])
            searches = SearchLog(load_session(subagent.location), reach).catch_up(job)
        except (OSError, CtxtopError):
            job.check()
            notes.append(f"A sub-agent's session could not be read: {subagent.location}")
            continue
        if searches:
            audited.append(AuditedSubAgent(subagent.title, str(subagent.location), searches))
    if audited and log.reach.folder and time.monotonic() > deadline:
        notes.append("The time ran out before all of the sub-agents' searches were tried again.")
    return audited


def reach_of(session: Session, project: PathName | None) -> Reach:
    """Where a session's searches may be tried again. From an agent's shell, only where it may read."""
    reach = project_of(session, None if project is None else find_project(project))
    access = agent_access()
    if access is None or reach.folder is None:
        return reach
    if reach.folder != access.project:
        return Reach(note="An agent's searches are tried again only in the project that its shell is in.")
    return replace(
        reach, may_read=lambda path: access.may_read(os.path.realpath(path)) and not access.ban(path)
    )


def _names_an_index(tool: ToolUse) -> bool:
    is_tool = re.search(r"ctxtop|ctx_|context[-_]mode", f"{tool.server} {tool.name}")
    return bool(is_tool) or "ctxtop" in tool.command or "context-mode" in tool.command


def _stores(session: Session, project: PathName | None, store: PathName | None) -> "Sequence[Engine]":
    from ctxtop.core.api.search import stores_for
    from ctxtop.core.search.stores import open_engine, project_engines

    own = stores_for(project, session)
    if store is None:
        return project_engines(own)
    engine = open_engine(Path(store), own[0])
    engine.frequencies(["ctxtop"])  # A store that was asked for by name must be readable.
    return [engine]
