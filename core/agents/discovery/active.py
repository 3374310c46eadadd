"""Following which sessions are in use, at a cost that hardly grows with the number of old ones."""

import itertools
import os
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctxtop.core.agents.agent import Agent, OpenSession, entries_of, folders_holding
from ctxtop.core.agents.discovery.finding import StoreProblem, listing_of, locations_of, one_of_each
from ctxtop.core.agents.registry import agents
from ctxtop.core.base.paths import NO_FILE, FileStamp, file_stamp
from ctxtop.core.model.listing import Listing, Location

# Each poll checks the newest files and folders. The rest take turns.
_NEWEST = 30
_OLD_CHECKS_PER_SECOND = 200
# How many folders may lie between an agent's root and a session, while it has none to go by.
_USUAL_DEPTH = 3


class ActiveSession(NamedTuple):
    """A session or sub-agent that is open in a running agent, or was lately written to."""

    listing: Listing
    parent: Location | None = None
    """For a sub-agent, the session that it is under, however deeply."""
    process: OpenSession | None = None
    """The running agent that has it open. The same process with another session has moved there."""
    is_closed: bool = False
    """The agent lists its open sessions, and this one or its parent is not among them."""

    @property
    def is_scripted(self) -> bool:
        """A script's run of the agent, and not the person. A running process has the last word."""
        return not self.process.is_interactive if self.process else self.listing.is_scripted


class ActiveSessions:
    """Watches every agent's sessions. Call `poll` about once a second, from one thread."""

    def __init__(self, within_seconds: float = 1800) -> None:
        self._within_seconds = within_seconds
        self._watches = [_AgentWatch(agent) for agent in agents() if agent.folders()]

    def poll(self) -> list[ActiveSession]:
        """The sessions that are open or were written to within `within_seconds`, newest first.

        Each is followed by its sub-agents that were written to in that time.
        """
        since = time.time() - self._within_seconds
        families = [family for watch in self._watches for family in watch.poll(since)]
        families.sort(key=lambda family: family[0].listing.modified, reverse=True)
        return [session for family in families for session in family]

    @property
    def problems(self) -> list[StoreProblem]:
        """The stores that could not be read when they were last listed."""
        return [problem for watch in self._watches for problem in watch.problems]


class _WatchedPaths:
    """Paths with their last known stamps."""

    def __init__(self, stamps: dict[str, FileStamp]) -> None:
        self.stamps = stamps
        by_age = sorted(stamps, key=stamps.__getitem__, reverse=True)
        self.always_checked = set(by_age[:_NEWEST])
        self._old = deque(by_age[_NEWEST:])
        self._checked_at = time.monotonic()

    def written_since(self, since: float) -> list[str]:
        return [path for path, stamp in self.stamps.items() if stamp.modified >= since]

    def check(self) -> list[str]:
        """Stamps the newest again, and the old ones whose turn it is. Returns those that have changed."""
        now = time.monotonic()
        due = 1 + int((now - self._checked_at) * _OLD_CHECKS_PER_SECOND)
        turn = list(itertools.islice(self._old, due))
        self._old.rotate(-len(turn))
        self._checked_at = now
        changed = []
        for path in (*self.always_checked, *turn):
            if (stamp := file_stamp(path)) != self.stamps.get(path):
                self.stamps[path] = stamp
                changed.append(path)
        self.always_checked.update(changed)
        return changed


class _AgentWatch:
    """One agent's sessions. They are listed anew only when one of their folders or databases changes."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._roots = agent.folders()
        self.problems: list[StoreProblem] = []
        self._folders = _WatchedPaths({})
        self._files = _WatchedPaths({})
        self._in_file: dict[str, Location] = {}
        self._in_databases: dict[str, list[Location]] = {}
        self._listings: dict[tuple[Location, FileStamp], Listing | None] = {}
        """What this poll has looked at."""
        self._earlier_listings = self._listings
        self._database_listings: list[Listing] = []
        self._is_listed = False

    def poll(self, since: float) -> Iterator[list[ActiveSession]]:
        """Each active session together with its sub-agents."""
        changed_folders = self._folders.check()
        if changed_folders or not self._is_listed:
            self._list_sessions(changed_folders, since)
        processes = self._agent.open_sessions()
        listings = self._active_listings(processes or [], since)
        process_of = {process.id: process for process in processes or ()}
        for listing in listings:
            if listing.is_subagent:
                continue
            is_closed = processes is not None and listing.id not in process_of
            family = [ActiveSession(listing, process=process_of.get(listing.id), is_closed=is_closed)]
            for subagent in self._subagents(listing, listings, since):
                family.append(ActiveSession(subagent, parent=listing.location, is_closed=is_closed))
            yield family

    def _active_listings(self, processes: Sequence[OpenSession], since: float) -> list[Listing]:
        """The listings of the sessions that are open, or were written to after a Unix time."""
        open_paths = {str(process.path) for process in processes}
        open_ids = {process.id for process in processes}
        self._files.always_checked.update(open_paths & self._in_file.keys())
        self._files.check()
        self._earlier_listings = self._listings
        self._listings = {}
        listings = [listing for listing in self._database_listings if listing.modified >= since]
        for path in self._files.always_checked:
            stamp = self._files.stamps[path]
            location = self._in_file[path]
            is_active = stamp.modified >= since or location.path.stem in open_ids
            if is_active and (listing := self._listing(location, stamp)):
                listings.append(listing)
        return one_of_each(listings)

    def _listing(self, location: Location, stamp: FileStamp) -> Listing | None:
        """The session's listing if it can be read, made anew only if its file has changed."""
        key = (location, stamp)
        if key in self._earlier_listings:
            self._listings[key] = self._earlier_listings[key]
        else:
            self._listings[key] = listing_of(self._agent, location)
        return self._listings[key]

    def _subagents(self, parent: Listing, listings: list[Listing], since: float) -> list[Listing]:
        """A session's sub-agents and theirs, whether they are listed beside it or kept under it."""
        found = []
        seen = {parent.id}
        queue = deque([parent.id])
        while queue:
            parent_id = queue.popleft()
            for child in listings:
                if child.parent_id == parent_id and child.id not in seen:
                    seen.add(child.id)
                    queue.append(child.id)
                    found.append(child)
        for location in self._agent.subagent_locations(parent.location, since):
            if listing := self._listing(location, file_stamp(location.path)):
                found.append(listing)
        return one_of_each(found)

    def _list_sessions(self, changed_folders: list[str], since: float) -> None:
        started_ns = time.time_ns()
        self._is_listed = True
        self.problems = []
        self._in_file = {}
        self._in_databases = defaultdict(list)
        for location in locations_of(self._agent, self.problems):
            if location.thread:
                self._in_databases[str(location.path)].append(location)
            else:
                self._in_file[str(location.path)] = location
        known = self._files.stamps
        self._files = _WatchedPaths({path: known.get(path) or file_stamp(path) for path in self._in_file})
        self._files.always_checked.update(self._files.written_since(since))
        self._database_listings = list(self._recent_in_databases(since))
        self._watch_folders(changed_folders, since, started_ns)

    def _watch_folders(self, changed_folders: list[str], since: float, listed_at_ns: int) -> None:
        """Stamps every folder and database in which a new session could show."""
        folders = folders_holding([*self._in_file, *self._in_databases], self._roots)
        folders.update(self._new_folders(changed_folders or list(map(str, self._roots)), since))
        folders.update(f"{path}{suffix}" for path in self._in_databases for suffix in ("", "-wal"))
        stamps = {folder: file_stamp(folder) for folder in folders}
        for folder, stamp in stamps.items():
            if listed_at_ns <= stamp.modified_ns <= time.time_ns():
                # It changed while it was being listed. No size is -1, so the next poll lists it again.
                stamps[folder] = stamp._replace(size=-1)
        self._folders = _WatchedPaths(stamps)
        self._folders.always_checked.update(folder for folder, stamp in stamps.items() if stamp == NO_FILE)

    def _recent_in_databases(self, since: float) -> Iterator[Listing]:
        for locations in self._in_databases.values():
            listings = filter(None, (listing_of(self._agent, location) for location in locations))
            yield from itertools.takewhile(lambda listing: listing.modified >= since, listings)

    def _new_folders(self, changed: list[str], since: float) -> set[str]:
        """Recent folders as deep as sessions lie, since an agent makes the folder before the file."""
        usual_depth = max(str(root).count(os.sep) for root in self._roots) + _USUAL_DEPTH
        deepest = max((path.count(os.sep) - 1 for path in self._in_file), default=usual_depth)
        found = {*changed, *self._folders.written_since(since)}
        queue = deque(found)
        while queue:
            folder = queue.popleft()
            if folder.count(os.sep) >= deepest:
                continue
            for entry in entries_of(folder):
                if entry.path not in found and os.path.isdir(entry) and file_stamp(entry).modified >= since:
                    found.add(entry.path)
                    queue.append(entry.path)
        return found
