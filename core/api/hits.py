"""Search results for a front end that draws them itself: each hit with what the model saw of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.api.search import search_sessions
from ctxtop.core.api.visibility import visible_stores
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.search.engine import Hit, merge_hits
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.transcripts.search import locate, search_transcript
from ctxtop.core.session.session import Session

__all__ = ["SearchResults", "hits_in_history", "hits_in_index", "with_hits_in_transcript"]

_NAMED_PROBLEMS = 3


class SearchResults(NamedTuple):
    hits: Sequence[Hit] = ()
    notes: Sequence[str] = ()
    """What was not searched, or not as it now is."""


def hits_in_index(
    query: str,
    project: Path,
    session: Session | None,
    *,
    sources: Sequence[str] = (),
    limit: int,
    cancelled: IsCancelled | None = None,
) -> SearchResults:
    """Returns hits in stored sources, with their places in the session's window. Logs no retrieval."""
    index = Index(visible_stores(project))
    reply = index.search(query, sources=sources, limit=limit, log=False, cancelled=cancelled)
    return SearchResults(locate(reply.hits, session), reply.notes)


def with_hits_in_transcript(
    stored: SearchResults, query: str, session: Session, *, limit: int, cancelled: IsCancelled | None = None
) -> SearchResults:
    """Adds up to `limit` hits in a session's own transcript to those of `hits_in_index`."""
    from_transcript = search_transcript(session, query, limit, cancelled)
    return SearchResults(merge_hits(stored.hits, from_transcript), stored.notes)


def hits_in_history(
    query: str,
    project: Path | None,
    *,
    limit: int,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> SearchResults:
    """Returns the hits in every session of a project, or with no project of the machine."""
    history = search_sessions(query, project, limit=limit, progress=progress, cancelled=cancelled)
    notes = [f"Not searched: {problem}" for problem in history.problems[:_NAMED_PROBLEMS]]
    if rest := len(history.problems[_NAMED_PROBLEMS:]):
        notes.append(f"And {rest:,} more could not be searched.")
    return SearchResults(history.hits, notes)
