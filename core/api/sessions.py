"""Listing sessions, and following which of them are in use."""

import contextlib
import os
from pathlib import Path

from msgspec.structs import replace

from ctxtop.core.agents.discovery import finding
from ctxtop.core.agents.discovery.active import ActiveSessions
from ctxtop.core.agents.discovery.caching import SessionCache, derive
from ctxtop.core.agents.discovery.finding import Project, StoreProblem, nothing_found, short_ids
from ctxtop.core.agents.registry import agent_named
from ctxtop.core.api.visibility import calling_agent
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project
from ctxtop.core.model.listing import Listing, Location
from ctxtop.core.views.top import SessionList, session_list

__all__ = ["ActiveSessions", "belongs", "list_sessions", "nothing_found", "sessions"]


def sessions(project: str | os.PathLike[str] | None = None, *, all_projects: bool = False) -> SessionList:
    """List a project's sessions, or everyone's, newest first.

    The project is by default the current git repository or folder. A session is the project's if it has
    worked there, or in one of the repository's worktrees.
    """
    problems: list[StoreProblem] = []
    listings = list_sessions(None if all_projects else find_project(project), problems=problems)
    if caller := calling_agent():  # A title is a session's first prompt.
        listings = [
            listing if listing.id == caller.session else replace(listing, title="") for listing in listings
        ]
    return session_list(listings, short_ids(listings), [problem.message for problem in problems])


def list_sessions(project: Path | None = None, problems: list[StoreProblem] | None = None) -> list[Listing]:
    """The listings of a project's sessions, or everyone's, each with the size that its report gives."""
    listings = finding.list_sessions(project, problems=problems)
    if unmeasured := [listing for listing in listings if listing.lacks_usage]:
        _estimate_sizes(unmeasured)
    return listings


def _estimate_sizes(listings: list[Listing]) -> None:
    """An estimate needs the whole session, so it is cached."""
    with SessionCache[int]("estimated sizes", int) as cache:
        cached = cache.get_many(listing.location for listing in listings)
        for listing in listings:
            if listing.location in cached:
                listing.prompt_tokens = cached[listing.location]
                continue
            with contextlib.suppress(OSError, CtxtopError):  # It may have been deleted since it was listed.
                derived = derive(_last_prompt_tokens, listing.location)
                cache.add(listing.location, derived)
                listing.prompt_tokens = derived.result


def _last_prompt_tokens(location: Location) -> int:
    from ctxtop.core.session.session import load_session  # Most lists need none of it.

    entries = load_session(location).ledger.entries
    return entries[-1].prompt_tokens if entries else 0


def belongs(listing: Listing, project: Path) -> bool:
    """Whether a listed session has worked in a project or in one of its worktrees."""
    return Project(project).owns(agent_named(listing.agent), listing)
