"""The stores that whoever runs a command may use.

A person's search needs no agent's rules, and a search of transcripts no store, so each is imported on demand.
"""

import os
from typing import TYPE_CHECKING

from ctxtop.core.agents.registry import agents, integration_of
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project

if TYPE_CHECKING:
    from ctxtop.core.agents.integration import Caller
    from ctxtop.core.search.store.store import Store

__all__: list[str] = []


def visible_stores(project: str | os.PathLike[str] | None, store: str | None = None) -> "list[Store]":
    """The project's store and then its sessions', or those of the project whose store is called `store`.

    From an agent's shell, they show only what that agent's session may see.
    """
    if store is not None:
        from ctxtop.core.search.store.projects import find_data

        refuse_agent("other projects' stores")
        return list(find_data(store).stores)
    if caller := _calling_agent():
        from ctxtop.core.integrations.access import Access

        # The command has passed the agent's own checks on its shell, and runs in the agent's sandbox.
        return Access(find_project(project), caller, lambda path: os.access(path, os.R_OK)).stores()
    from ctxtop.core.search.store.sessions import owner_stores

    return owner_stores(find_project(project))


def refuse_agent(what: str) -> None:
    """Raises `CtxtopError` if an agent's shell started this command."""
    if _calling_agent():
        raise CtxtopError(f"An agent cannot reach {what}. Run this in a terminal of your own.")


def _calling_agent() -> "Caller | None":
    """The agent session from whose shell this command was started. None if a person started it."""
    for agent in agents():
        session = os.environ.get(agent.session_variable) if agent.session_variable else None
        if session and (transcript := integration_of(agent.name).transcript_of(session)):
            from ctxtop.core.agents.integration import Caller

            return Caller(agent=agent.name, session=session, transcript=str(transcript), cwd=os.getcwd())
    return None
