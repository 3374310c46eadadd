"""The stores that whoever runs a command may use. It is apart so that a search need not import much."""

import os

from ctxtop.core.agents.registry import agents
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project
from ctxtop.core.search.store.sessions import owner_stores
from ctxtop.core.search.store.store import Store

__all__: list[str] = []


def visible_stores(project: str | os.PathLike[str] | None, store: str | None = None) -> list[Store]:
    """The project's store and then its sessions', or those of the project whose store is called `store`.

    From an agent's shell, they show only what that agent's session may see.
    """
    if store is not None:
        from ctxtop.core.search.store.projects import find_data

        refuse_agent("other projects' stores")
        return list(find_data(store).stores)
    if not _may_be_agent():
        return owner_stores(find_project(project))
    from ctxtop.core.integrations import access

    return access.visible_stores(find_project(project))


def refuse_agent(what: str) -> None:
    """Raises `CtxtopError` if an agent's shell started this command."""
    if _may_be_agent():
        from ctxtop.core.integrations.access import calling_agent

        if calling_agent():
            raise CtxtopError(f"An agent cannot reach {what}. Run this in a terminal of your own.")


def _may_be_agent() -> bool:
    """A first test, which spares a person's command the import of every agent's permission rules."""
    return any(agent.session_variable and os.environ.get(agent.session_variable) for agent in agents())
