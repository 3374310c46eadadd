"""Finding sessions: all of them, a project's, or the one that a person named."""

import functools
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from ctxtop.core.agents.agent import Agent
from ctxtop.core.agents.discovery.caching import ListingCache
from ctxtop.core.agents.discovery.shortlist import Shortlist
from ctxtop.core.agents.registry import agent_for, agent_named, agents
from ctxtop.core.agents.settings.setup import local_folder
from ctxtop.core.base.errors import CtxtopError, NothingFound, describe_os_error
from ctxtop.core.base.paths import NO_FILE, FileStamp, file_stamp, find_project, main_worktree
from ctxtop.core.base.text import one_line
from ctxtop.core.model.listing import Listing, Location

# Whether a session is a project's.


class Project:
    """A folder, with the worktrees of the repository that it is. Remembers look-ups, so make one a job."""

    def __init__(self, root: Path, search_bytes: int = 0) -> None:
        """Up to `search_bytes` of sessions are searched for a visit that neither end of the file shows."""
        self.root = root
        self._search_bytes = search_bytes
        self._holds: dict[str, bool] = {}

    def owns(self, agent: Agent, listing: Listing) -> bool:
        """Whether the session has worked in the project."""
        if any(map(self.holds, (listing.cwd, *listing.other_cwds))):
            return True
        # Folder names drop punctuation, so two projects can share one. Trust it only if the project moved.
        if agent.is_filed_under(listing.location, self.root) and not os.path.isdir(listing.cwd):
            return True
        return self._search_bytes > 0 and self._was_visited(agent, listing)

    def holds(self, cwd: str) -> bool:
        """Whether a folder is in the project or one of its worktrees, and not in another repository."""
        if cwd not in self._holds:
            self._holds[cwd] = local_folder(cwd) is not None and self._contains(cwd)
        return self._holds[cwd]

    def _contains(self, cwd: str) -> bool:
        folder = Path(os.path.realpath(cwd))
        repository = find_project(start=folder)
        if main_worktree(repository) == self.root:
            return True
        is_nested = not self.root.is_relative_to(repository) and os.path.exists(repository / ".git")
        return folder.is_relative_to(self.root) and not is_nested

    def _was_visited(self, agent: Agent, listing: Listing) -> bool:
        try:
            self._search_bytes -= listing.location.path.stat().st_size
        except OSError:
            return False
        folders = agent.folders_visited(listing.location, str(self.root)) if self._search_bytes > 0 else ()
        return any(map(self.holds, folders))


# Listing and choosing.

# The newest sessions are searched whole for a visit to the project, as far as that goes unnoticed.
_LISTING_SEARCH_BYTES = 256 << 20
_NEWEST_SEARCH_BYTES = 16 << 20
_LISTINGS_PER_FETCH = 200
_SHORTEST_ID = 8
_SCRIPT_HANDICAP_SECONDS = 24 * 3600


class StoreProblem(Struct, frozen=True):
    """Sessions of an agent that cannot be listed, and why."""

    agent: str
    message: str


class _File(Struct, gc=False):
    agent: Agent
    location: Location
    stamp: FileStamp

    @property
    def modified(self) -> float:
        """A database's own time lags behind its log, so its sessions count as just written."""
        return math.inf if self.location.thread else self.stamp.modified


def list_sessions(
    project: Path | None = None,
    since: float = 0.0,
    *,
    subagents: bool = False,
    titles: bool = True,
    problems: list[StoreProblem] | None = None,
) -> list[Listing]:
    """The sessions written to after the Unix time `since`, newest first. With no project, everyone's.

    Without `titles`, a listing may lack its title, which saves opening its file. Stores that cannot be read
    are added to `problems`.
    """

    def needs_title(listing: Listing) -> bool:
        return titles and (subagents or not listing.is_subagent)

    owner = Project(project, _LISTING_SEARCH_BYTES) if project else None
    found = []
    subagent_files = []
    files = [file for file in _files(project, problems) if file.modified >= since]
    for file, listing in _listings(files, problems, needs_title):
        agent = file.agent
        if listing.modified < since or (listing.is_subagent and not subagents):
            continue
        if owner is None or owner.owns(agent, listing):
            found.append(listing)
            if subagents:
                children = [(agent, child) for child in agent.subagent_locations(listing.location, since)]
                subagent_files += _newest_first(children)
    found += [listing for _, listing in _listings(subagent_files, None, needs_title)]
    return one_of_each(found)


def recent_locations(project: Path | None, since: float) -> list[Location]:
    """The sessions and sub-agents written to after a Unix time. With no project, opens no transcript."""
    if project:
        return [listing.location for listing in list_sessions(project, since, subagents=True, titles=False)]
    found = []
    for file in _files(None, None):
        modified = file.modified
        if file.location.thread:
            listing = listing_of(file.agent, file.location)
            modified = listing.modified if listing else -math.inf
        if modified >= since:
            found += [file.location, *file.agent.subagent_locations(file.location, since)]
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
    before_hash, _, after_hash = name.rpartition("#")
    for path, thread in ((name, ""), (before_hash, after_hash)):
        if path and os.path.exists(os.path.expanduser(path)):
            return Location(Path(path).expanduser().absolute(), thread)
    if "/" in name or os.sep in name or name.endswith((".json", ".jsonl", ".zst", ".db")):
        raise CtxtopError(f"{name} does not exist.")
    matches = _named(name.lower(), project)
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
    lengths = dict.fromkeys(ids, _SHORTEST_ID)
    for neighbours in itertools.pairwise(ids):
        shared = len(os.path.commonprefix(neighbours))  # noqa: RUF071
        for session_id in neighbours:
            lengths[session_id] = max(lengths[session_id], shared + 1)
    return {session_id: session_id[:length] for session_id, length in lengths.items()}


def nothing_found(project: Path | None, problems: Iterable[StoreProblem] | None = None) -> NothingFound:
    """The error for finding no session, which says where ctxtop looked and what it could not read."""
    places = "".join(f"\n  {agent.title}: {folder}" for agent in agents() for folder in agent.folders())
    if problems is None:
        problems = unreadable_stores()
    unread = "".join(f"{problem.message}\n" for problem in problems)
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


def listing_of(
    agent: Agent, location: Location, problems: list[StoreProblem] | None = None
) -> Listing | None:
    """A session's listing. None if it cannot be read, or was deleted since it was found."""
    try:
        listing = agent.peek(location)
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
    ranked = sorted(listings, key=lambda found: (found.prompt_tokens > 0, bool(found.model), found.modified))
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
    return _newest_first(_locations(project, problems))


def _newest_first(locations: Iterable[tuple[Agent, Location]]) -> list[_File]:
    """The files of those sessions that still exist."""
    files = (_File(agent, location, file_stamp(location.path)) for agent, location in locations)
    existing = (file for file in files if file.stamp != NO_FILE)
    return sorted(existing, key=lambda file: file.modified, reverse=True)


def _listings(
    files: list[_File],
    problems: list[StoreProblem] | None,
    needs_title: Callable[[Listing], bool] = lambda _: False,
) -> Iterator[tuple[_File, Listing]]:
    """The listing of each file that can be read. A caller that stops early spares the rest of the work."""
    with ListingCache() as cache:
        for start in range(0, len(files), _LISTINGS_PER_FETCH):
            batch = files[start : start + _LISTINGS_PER_FETCH]
            cached = cache.listings((file.location for file in batch), needs_title)
            for file in batch:
                read = functools.partial(listing_of, file.agent, problems=problems)
                if file.location.thread:  # A database lists its sessions as quickly as the cache would.
                    listing = read(file.location)
                else:
                    listing = cached.get(file.location) or cache.read(file.location, read)
                if listing:
                    if needs_title(listing):
                        listing.title = one_line(file.agent.name_given_to(listing)) or listing.title
                    yield file, listing


def _named(prefix: str, project: Path) -> list[Listing]:
    """The sessions whose id starts so. Most agents put the id in the path, which saves opening every file."""
    everything = list(_locations(project, None))
    likely = [
        (agent, location)
        for agent, location in everything
        if prefix in f"{location.path.name}{location.thread}".lower()
    ]
    for candidates in (likely, everything):
        listings = _listings(_newest_first(candidates), None)
        if matches := [listing for _, listing in listings if listing.id.lower().startswith(prefix)]:
            return one_of_each(matches)
    return []


def _newest(project: Path) -> Location:
    problems: list[StoreProblem] = []
    shortlist = Shortlist(project)
    if best := _newest_of(_newest_first(shortlist.candidates()), project, problems):
        return best.location
    files = _files(project, problems)
    if not (best := _newest_of(files, project, problems)):
        raise nothing_found(project, problems)
    shortlist.remember(
        [(file.agent, file.location) for file in files], (agent_named(best.agent), best.location)
    )
    return best.location


def _newest_of(files: list[_File], project: Path, problems: list[StoreProblem]) -> Listing | None:
    """Looks at files newest first, and only until the rest are too old to matter."""
    owner = Project(project, _NEWEST_SEARCH_BYTES)
    best = None
    for file, listing in _listings(files, problems):
        if best and _recency(best) >= file.modified:
            break
        is_newer = best is None or _recency(listing) > _recency(best)
        if is_newer and not listing.is_subagent and owner.owns(file.agent, listing):
            best = listing
    if best is None:
        return None
    if best.is_scripted:
        best = max(_open_to_a_person(owner), key=lambda listing: listing.modified, default=best)
    if not best.prompt_tokens:  # It may be the stub that a move to another folder left behind.
        namesakes = [file for file in files if file.location.path.name == best.location.path.name]
        twins = [twin for _, twin in _listings(namesakes, None) if twin.id == best.id]
        best = one_of_each([best, *twins])[0]
    return best


def _recency(listing: Listing) -> float:
    """A script's run, such as a git hook's, does not displace the session that the person is working in."""
    return listing.modified - (_SCRIPT_HANDICAP_SECONDS if listing.is_scripted else 0)


def _open_to_a_person(owner: Project) -> Iterator[Listing]:
    for agent in agents():
        for opened in agent.open_sessions() or ():
            listing = (
                listing_of(agent, Location(opened.path)) if opened.path and opened.is_interactive else None
            )
            if listing and owner.owns(agent, listing):
                yield listing
