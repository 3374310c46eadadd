"""Following which sessions are in use, at a cost that hardly grows with the number of old ones."""

import itertools
import os
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from ctxtop.core.agents.agent import Agent, OpenSession
from ctxtop.core.agents.discovery import StoreProblem, glance, locations_of, one_of_each
from ctxtop.core.agents.registry import agents
from ctxtop.core.agents.session_files import entries_of, folders_holding
from ctxtop.core.base.paths import MISSING, Stamp, stamp_of
from ctxtop.core.model.listing import Listing, Location

# Each poll checks the newest files and folders. The rest take turns.
_NEWEST = 30
_OLD_CHECKS_PER_SECOND = 200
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


class _Paths:
    """Paths with their last known stamps."""

    def __init__(self, stamps: dict[str, Stamp]) -> None:
        self.stamps = stamps
        by_age = sorted(stamps, key=stamps.__getitem__, reverse=True)
        self.newest = set(by_age[:_NEWEST])
        self._old = deque(by_age[_NEWEST:])
        self._checked_at = time.monotonic()

    def written_since(self, since: float) -> list[str]:
        return [path for path, stamp in self.stamps.items() if stamp[0] >= since * 1e9]

    def changed(self) -> list[str]:
        """Those of the newest, and of the old ones whose turn it is, that have changed since last asked."""
        now = time.monotonic()
        turn = list(itertools.islice(self._old, 1 + int((now - self._checked_at) * _OLD_CHECKS_PER_SECOND)))
        self._old.rotate(-len(turn))
        self._checked_at = now
        changed = []
        for path in (*self.newest, *turn):
            if (stamp := stamp_of(path)) != self.stamps.get(path):
                self.stamps[path] = stamp
                changed.append(path)
        self.newest.update(changed)
        return changed


class _AgentWatch:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._roots = agent.folders()
        self.problems: list[StoreProblem] = []
        self._folders = _Paths({})
        self._files = _Paths({})
        self._in_file: dict[str, Location] = {}
        self._in_databases: dict[str, list[Location]] = {}
        self._listings: dict[tuple[Location, Stamp], Listing | None] = {}
        """What this poll has looked at."""
        self._earlier_listings = self._listings
        self._database_listings: list[Listing] = []
        self._is_listed = False

    def poll(self, since: float) -> Iterator[list[ActiveSession]]:
        """Each active session together with its sub-agents."""
        changed = self._folders.changed()
        if changed or not self._is_listed:
            self._list(changed, since)
        opened = self._agent.open_sessions()
        self._files.newest.update(str(each.path) for each in opened or () if str(each.path) in self._in_file)
        self._files.changed()
        open_by_id = {each.id: each for each in opened or ()}
        self._earlier_listings, self._listings = self._listings, {}
        listings = [each for each in self._database_listings if each.modified >= since]
        for path in self._files.newest:
            stamp, location = self._files.stamps[path], self._in_file[path]
            if stamp[0] >= since * 1e9 or (open_by_id and location.path.stem in open_by_id):
                listings += self._glance(location, stamp)
        listings = one_of_each(listings)
        for listing in listings:
            if not listing.is_subagent:
                is_closed = opened is not None and listing.id not in open_by_id
                family = [ActiveSession(listing, process=open_by_id.get(listing.id), is_closed=is_closed)]
                for subagent in self._subagents(listing, listings, since):
                    family.append(ActiveSession(subagent, parent=listing.location, is_closed=is_closed))
                yield family

    def _glance(self, location: Location, stamp: Stamp) -> list[Listing]:
        """The session's listing if it can be read, made anew only if its file has changed."""
        key, earlier = (location, stamp), self._earlier_listings
        listing = self._listings[key] = earlier[key] if key in earlier else glance(self._agent, location)
        return [listing] if listing else []

    def _subagents(self, parent: Listing, listings: list[Listing], since: float) -> list[Listing]:
        found, parents = [], [parent.id]
        for parent_id in parents:  # A sub-agent may have its own.
            children = [each for each in listings if each.parent_id == parent_id and each.id not in parents]
            parents += [each.id for each in children]
            found += children
        for location in self._agent.subagent_locations(parent.location, since):
            found += self._glance(location, stamp_of(location.path))
        return one_of_each(found)

    def _list(self, changed_folders: list[str], since: float) -> None:
        """Find the agent's sessions anew."""
        started, self._is_listed, self.problems = time.time_ns(), True, []
        self._in_file, self._in_databases = {}, defaultdict(list)
        for location in locations_of(self._agent, self.problems):
            if location.thread:
                self._in_databases[str(location.path)].append(location)
            else:
                self._in_file[str(location.path)] = location
        known = self._files.stamps
        self._files = _Paths({path: known.get(path) or stamp_of(path) for path in self._in_file})
        self._files.newest.update(self._files.written_since(since))
        self._database_listings = list(self._recent_in_databases(since))

        folders = folders_holding([*self._in_file, *self._in_databases], self._roots)
        folders.update(self._new_folders(changed_folders or list(map(str, self._roots)), since))
        folders.update(f"{path}{suffix}" for path in self._in_databases for suffix in ("", "-wal"))
        stamps = {folder: stamp_of(folder) for folder in folders}
        # What changed while it was being listed is listed again at the next poll.
        late = {
            name: (stamp[0], -1) for name, stamp in stamps.items() if started <= stamp[0] <= time.time_ns()
        }
        self._folders = _Paths(stamps | late)
        self._folders.newest.update(name for name, stamp in stamps.items() if stamp == MISSING)

    def _recent_in_databases(self, since: float) -> Iterator[Listing]:
        for locations in self._in_databases.values():
            listings = filter(None, (glance(self._agent, location) for location in locations))
            yield from itertools.takewhile(lambda listing: listing.modified >= since, listings)

    def _new_folders(self, changed: list[str], since: float) -> list[str]:
        """Recent folders as deep as sessions lie, since an agent makes the folder before the file."""
        usual = max(str(root).count(os.sep) for root in self._roots) + _USUAL_DEPTH + 1
        deepest = max((path.count(os.sep) for path in self._in_file), default=usual) - 1
        found = list(dict.fromkeys([*changed, *self._folders.written_since(since)]))
        for folder in found:
            inner = filter(os.path.isdir, entries_of(folder)) if folder.count(os.sep) < deepest else ()
            found += {each.path for each in inner if stamp_of(each)[0] >= since * 1e9}.difference(found)
        return found
