"""Finding sessions: all of them, a project's, or the one that a person named."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from ctxtop.core.agents.agent import Agent
from ctxtop.core.agents.listing_cache import ListingCache
from ctxtop.core.agents.newest_cache import NewestSearch
from ctxtop.core.agents.projects import Project
from ctxtop.core.agents.registry import agent_for, agents
from ctxtop.core.base.errors import CtxtopError, NothingFound, describe_os_error
from ctxtop.core.model.listing import Listing, Location

# The newest sessions are searched whole for a visit to the project, as far as that goes unnoticed.
_LISTING_SEARCH_BYTES, _NEWEST_SEARCH_BYTES = 256 << 20, 16 << 20
_SESSIONS_WORTH_CACHING = 200
_SCRIPT_HANDICAP_SECONDS = 24 * 3600


class StoreProblem(Struct, frozen=True):
    """Sessions of an agent that cannot be listed, and why."""

    agent: str
    message: str


class _File(Struct, gc=False):
    agent: Agent
    location: Location
    status: os.stat_result

    @property
    def modified(self) -> float:
        """A database's own time lags behind its log, so its sessions count as just written."""
        return math.inf if self.location.thread else self.status.st_mtime


def list_sessions(
    project: Path | None = None,
    since: float = 0.0,
    *,
    subagents: bool = False,
    problems: list[StoreProblem] | None = None,
) -> list[Listing]:
    """The sessions written to after the Unix time `since`, newest first. With no project, everyone's.

    Stores that cannot be read are added to `problems`.
    """
    owner = Project(project, _LISTING_SEARCH_BYTES) if project else None
    found = []
    for agent, listing in _listings(_files(project, problems), since, problems):
        if listing.modified < since or (listing.is_subagent and not subagents):
            continue
        if owner is None or owner.owns(agent, listing):
            found.append(listing)
            if subagents:
                own = (glance(agent, each) for each in agent.subagent_locations(listing.location, since))
                found.extend(filter(None, own))
    return one_of_each(found)


def recent_locations(project: Path | None, since: float) -> list[Location]:
    """The sessions and sub-agents written to after a Unix time. With no project, opens no transcript."""
    if project:
        return [listing.location for listing in list_sessions(project, since, subagents=True)]
    found = []
    for file in _files(None, None):
        agent, location, modified = file.agent, file.location, file.modified
        if location.thread:
            modified = listing.modified if (listing := glance(agent, location)) else -math.inf
        if modified >= since:
            found += [location, *agent.subagent_locations(location, since)]
    return found


def unreadable_stores() -> list[StoreProblem]:
    """The places where an agent keeps sessions that cannot be listed."""
    problems: list[StoreProblem] = []
    for agent in agents():
        locations_of(agent, problems)
    return problems


def find_session(name: str | None, project: Path) -> Location:
    """`name` is a path or an id prefix. Without one, the project's newest session."""
    if not name:
        return _newest(project)
    for path, thread in ((name, ""), name.rpartition("#")[::2]):
        if path and os.path.exists(os.path.expanduser(path)):
            return Location(Path(path).expanduser().absolute(), thread)
    if "/" in name or os.sep in name or name.endswith((".json", ".jsonl", ".zst", ".db")):
        raise CtxtopError(f"{name} does not exist.")
    named = _named(name.lower(), project)
    matches = one_of_each(listing for listing in named if listing.id.lower().startswith(name.lower()))
    ids = sorted({listing.id for listing in matches})
    if len(ids) > 1 and name not in ids:
        raise CtxtopError(
            f"{len(ids)} sessions start with {name}: {', '.join(ids[:3])}. Give more of the id."
        )
    if not matches:
        raise CtxtopError(
            f"{name} is no command, file or session id. Try `ctxtop sessions --all` or `--help`."
        )
    return max(matches, key=lambda listing: listing.id == name).location


def short_ids(sessions: Iterable[Listing]) -> dict[str, str]:
    """For each id, a start that no other shares. Ids that begin with a time need more than usual."""
    ids = sorted({listing.id for listing in sessions})
    shared = [0, *(len(os.path.commonprefix(pair)) for pair in itertools.pairwise(ids)), 0]  # noqa: RUF071
    return {id: id[: max(8, shared[place] + 1, shared[place + 1] + 1)] for place, id in enumerate(ids)}


def nothing_found(project: Path | None, problems: Iterable[StoreProblem] | None = None) -> NothingFound:
    """The error for finding no session, which says where ctxtop looked and what it could not read."""
    places = "".join(f"\n  {agent.title}: {folder}" for agent in agents() for folder in agent.folders())
    unread = "".join(f"{each.message}\n" for each in (unreadable_stores() if problems is None else problems))
    wider = "`ctxtop sessions --all` lists other projects' sessions, and " if project else ""
    scope = f" for {project}" if project else ""
    return NothingFound(
        f"No sessions{scope}. Looked in:{places}\n{unread}{wider}`ctxtop demo` shows an invented one."
    )


def locations_of(agent: Agent, problems: list[StoreProblem] | None = None) -> list[Location]:
    """As many of an agent's sessions as can be listed."""
    found: list[Location] = []
    try:
        if any(map(os.path.exists, agent.folders())):
            found.extend(agent.locations())
    except (OSError, CtxtopError) as error:
        _note(problems, agent, error)
    return found


def glance(agent: Agent, location: Location, problems: list[StoreProblem] | None = None) -> Listing | None:
    """A session's listing. None if it cannot be read, or was deleted since it was found."""
    try:
        listing = agent.glance(location)
        if not (listing.cwd or listing.title or listing.model or location.thread):
            if not location.path.stat().st_size:
                return None
            agent_for(location.path)  # Refuses what is no transcript, which would hide the real sessions.
        return listing
    except (FileNotFoundError, IsADirectoryError):
        return None
    except (OSError, CtxtopError) as error:
        _note(problems, agent, error)
        return None


def one_of_each(listings: Iterable[Listing]) -> list[Listing]:
    """Newest first. Of two files with one id, as a move between folders leaves, the one with calls."""
    ranked = sorted(listings, key=lambda each: (each.prompt_tokens > 0, bool(each.model), each.modified))
    best = {(listing.agent, listing.id): listing for listing in ranked}
    return sorted(best.values(), key=lambda listing: listing.modified, reverse=True)


def _note(problems: list[StoreProblem] | None, agent: Agent, error: Exception) -> None:
    message = describe_os_error(error) if isinstance(error, OSError) else str(error)
    if problems is not None and StoreProblem(agent.name, message) not in problems:
        problems.append(StoreProblem(agent.name, message))


def _locations(project: Path | None, problems: list[StoreProblem] | None) -> Iterator[tuple[Agent, Location]]:
    for agent in agents():
        local = agent.project_locations(project) if project else ()
        for location in (*locations_of(agent, problems), *local):
            yield agent, location


def _files(project: Path | None, problems: list[StoreProblem] | None) -> list[_File]:
    return _dated(_locations(project, problems))


def _dated(locations: Iterable[tuple[Agent, Location]]) -> list[_File]:
    """Newest first."""
    files = []
    for agent, location in locations:
        try:
            files.append(_File(agent, location, os.stat(location.path)))
        except OSError:
            continue
    return sorted(files, key=lambda file: file.modified, reverse=True)


def _listings(
    files: list[_File], since: float, problems: list[StoreProblem] | None
) -> Iterator[tuple[Agent, Listing]]:
    """Of those files that can be read and were written to after a Unix time."""
    cache = ListingCache() if len(files) >= _SESSIONS_WORTH_CACHING and not since else None
    for file in files:
        if cache and (listing := cache.recall(file.agent.name, file.location, file.status)):
            yield file.agent, listing
        elif file.modified >= since and (listing := glance(file.agent, file.location, problems)):
            if cache:
                cache.note(listing, file.status)
            yield file.agent, listing
    if cache:
        cache.save()


def _named(prefix: str, project: Path) -> list[Listing]:
    """The sessions whose id may start so. Most agents put it in the path, which saves opening every file."""
    everything = list(_locations(project, None))
    likely = [pair for pair in everything if prefix in f"{pair[1].path.name}{pair[1].thread}".lower()]
    found = [
        listing for pair in likely if (listing := glance(*pair)) and listing.id.lower().startswith(prefix)
    ]
    return found or [listing for pair in everything if (listing := glance(*pair))]


def _newest(project: Path) -> Location:
    """Opens files newest first, and only until the rest are too old to matter."""
    problems: list[StoreProblem] = []
    search = NewestSearch(project)
    shortlist = search.shortlist()
    files = _files(project, problems) if shortlist is None else _dated(shortlist)
    owner, best = Project(project, _NEWEST_SEARCH_BYTES), None
    for file in files:
        if best and _recency(best) >= file.modified:
            break
        listing = None if search.rules_out(file.location) else glance(file.agent, file.location, problems)
        if listing and not listing.is_subagent and owner.owns(file.agent, listing):
            best = listing if best is None or _recency(listing) > _recency(best) else best
    if best and best.is_scripted:
        best = max(_open_to_a_person(owner), key=lambda each: each.modified, default=best)
    if best and not best.prompt_tokens:
        name = best.location.path.name
        twins = (glance(file.agent, file.location) for file in files if file.location.path.name == name)
        best = one_of_each([best, *(twin for twin in twins if twin and twin.id == best.id)])[0]
    if shortlist is None:
        search.remember([(file.agent, file.location) for file in files], best.location if best else None)
    if best is None:
        raise nothing_found(project, problems)
    return best.location


def _recency(listing: Listing) -> float:
    """A script's run, such as a git hook's, does not displace the session that the person is working in."""
    return listing.modified - (_SCRIPT_HANDICAP_SECONDS if listing.is_scripted else 0)


def _open_to_a_person(owner: Project) -> Iterator[Listing]:
    for agent in agents():
        for each in agent.open_sessions() or ():
            listing = glance(agent, Location(each.path)) if each.path and each.is_interactive else None
            if listing and owner.owns(agent, listing):
                yield listing
