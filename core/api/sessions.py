"""Listing sessions, and following which of them are in use."""

import os
from pathlib import Path

from msgspec.structs import replace

from ctxtop.core.agents.active_sessions import ActiveSessions
from ctxtop.core.agents.discovery import StoreProblem, list_sessions, nothing_found, short_ids
from ctxtop.core.agents.projects import Project
from ctxtop.core.agents.registry import agent_named
from ctxtop.core.api.visibility import calling_agent
from ctxtop.core.base.paths import find_project
from ctxtop.core.model.listing import Listing
from ctxtop.core.views.sessions import SessionList, session_list

__all__ = ["ActiveSessions", "belongs", "list_sessions", "nothing_found", "sessions"]


def sessions(project: str | os.PathLike[str] | None = None, *, all_projects: bool = False) -> SessionList:
    """List a project's sessions, or everyone's, newest first.

    The project is by default the current git repository or folder. A session is the project's if it has
    worked there, or in one of the repository's worktrees.
    """
    problems: list[StoreProblem] = []
    listings = list_sessions(None if all_projects else find_project(project), problems=problems)
    if caller := calling_agent():  # A title is a session's first prompt.
        listings = [each if each.id == caller.session else replace(each, title="") for each in listings]
    return session_list(listings, short_ids(listings), [problem.message for problem in problems])


def belongs(listing: Listing, project: Path) -> bool:
    """Whether a listed session has worked in a project or in one of its worktrees."""
    return Project(project).owns(agent_named(listing.agent), listing)
