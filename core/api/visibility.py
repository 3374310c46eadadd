"""What whoever runs a command may reach: a person everything, and an agent's shell only what its session may.

Every operation that takes a store, a transcript or a file to read asks here first. A person needs no agent's
rules, and a search of transcripts no store, so each is imported on demand.
"""

import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.core.agents.registry import agent_named, agents, integration_of
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.paths import PathName, find_project

if TYPE_CHECKING:
    from ctxtop.core.agents.install.integration import Caller
    from ctxtop.core.integrations.access import Access
    from ctxtop.core.model.listing import Location
    from ctxtop.core.search.store.store import Store

__all__: list[str] = []


def visible_stores(
    project: PathName | None, store: str | None = None, *, to_read: bool = True
) -> "list[Store]":
    """The project's store and then its sessions', or those of the project whose store is called `store`.

    From an agent's shell, they show only what that agent's session may see. Turn `to_read` off if they
    will only be written to, which spares an agent's check for changed files.
    """
    if store is not None:
        from ctxtop.core.search.store.projects import find_data

        refuse_agent("other projects' stores")
        return list(find_data(store).stores)
    if caller := calling_agent():
        return _access(find_project(project), caller).stores(refresh=to_read)
    from ctxtop.core.search.store.sessions import owner_stores

    return owner_stores(find_project(project))


def agent_access() -> "Access | None":
    """The rules of the agent whose shell started this command, in the project that the shell is in."""
    caller = calling_agent()
    return _access(find_project(), caller) if caller else None


def refuse_agent(what: str) -> None:
    """Raises `CtxtopError` if an agent's shell started this command."""
    if calling_agent():
        raise CtxtopError(f"An agent cannot reach {what}. Run this in a terminal of your own.")


def refuse_agent_sharing() -> None:
    """Raises `CtxtopError` if an agent's shell would change who may see a source."""
    if calling_agent():
        raise CtxtopError("Only you can share or unshare a source. Run this in a terminal of your own.")


def check_files(paths: Iterable[PathName | None], project: PathName | None = None) -> None:
    """Raises `CtxtopError` if an agent asks for a file that its rules forbid, or for a folder with one."""
    if not (caller := calling_agent()):
        return
    access = _access(find_project(project), caller)
    for path in (Path(name).expanduser() for name in paths if name is not None):
        for file in (path, *path.rglob("*")):
            if access.is_of_a_session(os.path.realpath(file)):
                refuse_agent("other sessions")
            if reason := access.refusal(file):
                raise CtxtopError(f"The agent may not read {file}: {reason}.")


def check_sessions(locations: "Iterable[Location]", project: PathName | None = None) -> None:
    """Raises `CtxtopError` if an agent asks for another session than its own and its sub-agents'.

    A transcript outside the agents' folders, such as an evaluation's, is a file like any other.
    """
    if caller := calling_agent():
        family = {own.path.resolve() for own in _own_sessions(caller)}
        if others := [place.path for place in locations if place.path.resolve() not in family]:
            check_files(others, project)


def check_command(command: Sequence[str], project: PathName | None) -> None:
    """Raises `CtxtopError` if an agent would run a command that names a file which it may not be shown."""
    if (caller := calling_agent()) and not _access(find_project(project), caller).may_recall(
        shlex.join(command)
    ):
        raise CtxtopError(
            "The command names a file that ctxtop may not show to an agent, so it was not run. "
            "Run it without `ctxtop run`, where the agent's own rules decide."
        )


def calling_agent() -> "Caller | None":
    """The agent session from whose shell this command was started. None if a person started it."""
    for agent in agents():
        variable = agent.session_variable or agent.shell_variable
        if variable and os.environ.get(variable):
            from ctxtop.core.agents.hooks.processes import has_left_home, launcher_id
            from ctxtop.core.agents.install.integration import Caller

            if agent.session_variable:
                session = os.environ[variable]
                transcript = integration_of(agent.name).transcript_of(session)
            else:
                session = f"{agent.name}-{launcher_id(variable)}"
                transcript = None
            # A session may be unrecorded. But a scratch home, as for tests, holds nothing of the person's.
            if transcript or not has_left_home(variable):
                return Caller(
                    agent=agent.name, session=session, transcript=str(transcript or ""), cwd=os.getcwd()
                )
    return None


def own_transcript() -> str:
    """The transcript of the agent whose shell started this command. Empty if a person started it."""
    caller = calling_agent()
    if caller and not caller.transcript:
        raise NothingFound("This agent's session is not recorded, and an agent cannot reach other sessions.")
    return caller.transcript if caller else ""


def _access(project: Path, caller: "Caller") -> "Access":
    from ctxtop.core.integrations.access import Access

    worked_in = []
    if own := _location_of(caller):
        listing = agent_named(caller.agent).peek(own)
        worked_in = [Path(folder) for folder in (*listing.other_cwds, listing.cwd) if folder]
    return Access(project, caller, worked_in)


def _own_sessions(caller: "Caller") -> "list[Location]":
    """The caller's transcript and its sub-agents', if it is recorded."""
    own = _location_of(caller)
    return [own, *agent_named(caller.agent).subagent_locations(own, 0)] if own else []


def _location_of(caller: "Caller") -> "Location | None":
    from ctxtop.core.model.listing import Location

    return Location(Path(caller.transcript)) if caller.transcript else None
