"""Searching what is stored, and what sessions have said."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict, Unpack

from ctxtop.core.api.store import visible_stores
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.search.engine import Hit, Reply
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.index.hits import DEFAULT_LIMIT, Order
from ctxtop.core.search.index.replies import cautions
from ctxtop.core.search.matcher import Query

if TYPE_CHECKING:  # A search that prints text waits for none of these.
    from ctxtop.core.search.context_mode.engine import ContextMode
    from ctxtop.core.session.session import Session
    from ctxtop.core.views.search import SearchReport

__all__ = ["Hit", "Reply", "SearchPage", "cautions", "highlights", "search", "search_index", "search_page"]

PathName = str | os.PathLike[str]


class IndexScope(TypedDict, total=False):
    limit: int | None
    """The most hits to return. By default 3."""
    sources: Sequence[str]
    """Labels, files, folders or patterns. By default all."""
    context: int
    """Lines to add before and after each slice."""
    order: Order
    regex: bool
    log: bool
    """Turn it off for results that nobody has asked for yet, as in search-as-you-type."""
    cancelled: IsCancelled | None


class SearchPage(NamedTuple):
    found: bool
    text: str
    report: Callable[[], "SearchReport"]
    predicts: bool = False
    """The text shows what another program would return, which is worth reading even after a miss."""


def search(
    query: str,
    project: PathName | None = None,
    *,
    session: "Session | None" = None,
    store: PathName | None = None,
    progress: OnProgress | None = None,
    **scope: Unpack[IndexScope],
) -> "SearchReport":
    """The slices that answer a query. Files that have changed are stored again first.

    With `session`, its transcript is searched too. `store` is one database, ctxtop's or context-mode's.
    """
    return search_page(query, project, session=session, store=store, progress=progress, **scope).report()


def search_page(
    query: str,
    project: PathName | None = None,
    *,
    session: "Session | None" = None,
    store: PathName | None = None,
    progress: OnProgress | None = None,
    **scope: Unpack[IndexScope],
) -> SearchPage:
    """`search`, with the text that the command prints."""
    by_line = bool(scope.get("regex") or scope.get("context") or scope.get("order") == "file")
    index = Index(visible_stores(project))
    if store is not None:
        from ctxtop.core.search.stores import open_engine

        engine = open_engine(Path(store), index.stores[0])
        if not isinstance(engine, Index):
            if session or by_line:
                raise CtxtopError("A store of context-mode's takes only --limit and --source.")
            return _in_context_mode(engine, query, scope)
        index = engine
    if session and by_line:
        raise CtxtopError("--regex, --order and --context go with the index, not with a transcript.")
    reply = index.search(query, **scope)
    if session:
        return _with_transcript(reply, session, scope)
    return SearchPage(bool(reply.hits), reply.text, lambda: _report(reply))


def search_index(query: str, project: PathName | None = None, **scope: Unpack[IndexScope]) -> Reply:
    """The index's own reply, for a front end that draws the hits itself."""
    return Index(visible_stores(project)).search(query, **scope)


def highlights(query: str, text: str) -> list[str]:
    """The query's keywords as a text spells them, in lower case."""
    return Query(query).spellings(text)


def _report(reply: Reply, **changes: object) -> "SearchReport":
    from ctxtop.core.views.search import SearchReport, shaped

    return shaped(SearchReport, reply, **changes)


def _with_transcript(reply: Reply, session: "Session", scope: IndexScope) -> SearchPage:
    from ctxtop.core.search.transcripts.search import locate, merged, search_transcript, session_record
    from ctxtop.core.views.search import plain

    limit = scope.get("limit") or DEFAULT_LIMIT
    said = [] if scope.get("sources") else search_transcript(session, reply.query, limit)
    hits = merged(locate(reply.hits, session), said, session, limit)
    rows = [
        plain(each.hit)
        | {
            "whereabouts": each.whereabouts,
            "left_at_call": each.stay and each.stay.left,
            "tokens": each.tokens,
        }
        for each in hits
    ]
    return SearchPage(bool(hits), session_record(reply.query, hits), lambda: _report(reply, hits=rows))


def _in_context_mode(engine: "ContextMode", query: str, scope: IndexScope) -> SearchPage:
    """`hits` is what the store holds. `routes` is what the program itself would return."""
    from ctxtop.core.views.context_mode import comparison_text
    from ctxtop.core.views.search import plain

    source, *others = scope.get("sources") or [""]
    if others:
        raise CtxtopError("context-mode takes one --source.")
    found = engine.compare(query, limit=scope.get("limit"), source=source)
    routes = [plain(each.reply) | {"lacks": each.lacks} for each in found.routes]
    return SearchPage(
        bool(found.stored.hits),
        comparison_text(found),
        lambda: _report(found.stored, routes=routes),
        predicts=True,
    )
