"""Searching what is stored, and what sessions have said."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict, Unpack

from msgspec.structs import replace

from ctxtop.core.api.visibility import refuse_agent, visible_stores
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.base.paths import PathName, find_project
from ctxtop.core.search.engine import Hit, Reply, merge_hits
from ctxtop.core.search.index.options import DEFAULT_LIMIT, Order, SearchOptions
from ctxtop.core.search.index.replies import cautions
from ctxtop.core.search.matcher import Query
from ctxtop.core.views.search import SearchReport, predicted_reply, search_report

if TYPE_CHECKING:  # Each kind of search imports only what it needs, which is most of its time.
    from ctxtop.core.search.context_mode.store import ContextModeStore
    from ctxtop.core.search.history.search import History, HistoryFilter, Speaker
    from ctxtop.core.search.store.store import Store
    from ctxtop.core.session.session import Session

__all__ = [
    "Hit",
    "Reply",
    "SearchPage",
    "cautions",
    "highlights",
    "search",
    "search_page",
    "search_sessions",
]

# A person reads these hits, and they cost no tokens.
SESSIONS_LIMIT = 10


class IndexScope(TypedDict, total=False):
    limit: int | None
    """The most hits to return. By default 3, or 10 of past sessions."""
    sources: Sequence[str]
    """Labels, files, folders or patterns. By default all."""
    context: int
    """Lines to add before and after each slice."""
    order: Order
    regex: bool
    cancelled: IsCancelled | None


class SearchScope(IndexScope, total=False):
    session: "Session | None"
    """Search this session's transcript too."""
    sessions: bool
    """Search the project's past sessions instead, or with `all_projects` everyone's."""
    all_projects: bool
    speaker: "Speaker"
    """Of past sessions, only what `user`, `assistant` or `tool` wrote."""
    since: date | None
    until: date | None
    """Of past sessions, only what was written on these local dates or between them."""
    agent: str
    """Only one agent's past sessions, such as `codex`."""
    store: PathName | None
    """Search this one database, ctxtop's or context-mode's."""
    progress: OnProgress | None


class SearchPage(NamedTuple):
    report: SearchReport
    text: str
    predicts: bool = False
    """The text shows what another program would return, which is worth reading even after a miss."""


def search(query: str, project: PathName | None = None, **scope: Unpack[SearchScope]) -> SearchReport:
    """Returns the slices that answer a query. Files that have changed are stored again first."""
    return search_page(query, project, **scope).report


def search_page(
    query: str,
    project: PathName | None = None,
    *,
    session: "Session | None" = None,
    sessions: bool = False,
    all_projects: bool = False,
    speaker: "Speaker" = "",
    since: date | None = None,
    until: date | None = None,
    agent: str = "",
    store: PathName | None = None,
    progress: OnProgress | None = None,
    **scope: Unpack[IndexScope],
) -> SearchPage:
    """`search`, with the text that the command prints."""
    if isinstance(name := scope.get("sources"), str):
        scope["sources"] = [name]
    by_line = scope.get("regex") or scope.get("order") == "file"
    if by_line and (session or sessions or all_projects):
        raise CtxtopError("--regex and --order go with the index, not with transcripts.")
    if sessions or all_projects:
        if session or store or scope.get("sources"):
            raise CtxtopError(
                "--sessions searches transcripts alone, and takes no --session, --source or --store."
            )
        from ctxtop.core.search.history.search import HistoryFilter

        only = HistoryFilter(speaker=speaker, since=since, until=until, agent=agent)
        return _in_sessions(query, None if all_projects else find_project(project), only, scope, progress)
    if speaker or since or until or agent:
        raise CtxtopError("--speaker, --since, --until and --agent go with --sessions or --all.")
    from ctxtop.core.search.index.engine import Index

    index = Index(stores_for(project, session))
    if store is not None:
        from ctxtop.core.search.stores import open_engine

        engine = open_engine(Path(store), index.stores[0])
        if not isinstance(engine, Index):
            if session or by_line or scope.get("context"):
                raise CtxtopError("A store of context-mode's takes only --limit and --source.")
            return _in_context_mode(engine, query, scope)
        index = engine
    reply = index.search(query, **scope)
    if session:
        return _with_transcript(reply, session, scope)
    return SearchPage(search_report(reply), reply.text)


def search_sessions(
    query: str,
    project: Path | None,
    *,
    only: "HistoryFilter | None" = None,
    limit: int | None = None,
    context: int = 0,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> "History":
    """Returns the best of a project's past sessions, or with no project of everyone's."""
    from ctxtop.core.search.history.search import search_history

    refuse_agent("other sessions")
    options = SearchOptions(SESSIONS_LIMIT if limit is None else limit, context)
    return search_history(
        Query(query),
        project,
        options.limit,
        only=only,
        context=context,
        progress=progress,
        cancelled=cancelled,
    )


def stores_for(project: PathName | None, session: "Session | None") -> "list[Store]":
    """Returns the stores that the caller may see. An agent is refused if `session` is not its own."""
    stores = visible_stores(project)
    if session and (agent := stores[0].agent) and agent.session != session.reader.id:
        refuse_agent("other sessions")
    return stores


def highlights(query: str, text: str) -> list[str]:
    """Returns the query's keywords as a text spells them, in lower case."""
    return Query(query).spellings(text)


def _with_transcript(reply: Reply, session: "Session", scope: IndexScope) -> SearchPage:
    from ctxtop.core.search.transcripts.search import locate, search_transcript
    from ctxtop.core.views.history import session_record, whereabouts

    limit = scope.get("limit") or DEFAULT_LIMIT
    from_transcript = []
    if not scope.get("sources"):
        from_transcript = search_transcript(
            session, reply.query, limit, scope.get("cancelled"), context=scope.get("context", 0)
        )
    hits = merge_hits(locate(reply.hits, session), from_transcript)[:limit]
    # Once the transcript has the words, what the index lacks is no news.
    notes = reply.stale if from_transcript else reply.notes
    report = search_report(replace(reply, hits=tuple(hits), notes=notes))
    for printed, hit in zip(report.hits, hits, strict=True):
        printed.whereabouts = whereabouts(hit)
    return SearchPage(report, session_record(reply.query, hits, notes))


def _in_sessions(
    query: str, project: Path | None, only: "HistoryFilter", scope: IndexScope, progress: OnProgress | None
) -> SearchPage:
    from ctxtop.core.views.history import history_notes, history_record

    found = search_sessions(
        query,
        project,
        only=only,
        limit=scope.get("limit"),
        context=scope.get("context", 0),
        progress=progress,
        cancelled=scope.get("cancelled"),
    )
    text = history_record(found)
    reply = Reply(
        found.query, "sessions", found.hits, text, notes=tuple(history_notes(found)), more=found.more
    )
    report = search_report(reply)
    report.sessions = found.searched
    return SearchPage(report, text)


def _in_context_mode(engine: "ContextModeStore", query: str, scope: IndexScope) -> SearchPage:
    """`hits` is what the store holds. `routes` is what the program itself would return."""
    from ctxtop.core.views.context_mode import comparison_text

    source, *others = scope.get("sources") or [""]
    if others:
        raise CtxtopError("context-mode takes one --source.")
    found = engine.compare(query, limit=scope.get("limit"), source=source)
    report = search_report(found.stored)
    report.routes = [predicted_reply(route.reply, route.lacks) for route in found.routes]
    return SearchPage(report, comparison_text(found), predicts=True)
