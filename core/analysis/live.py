"""The sessions in use on this machine: what each is doing, and which one the person is at."""

import threading
import time
from collections import Counter
from contextlib import suppress
from enum import StrEnum
from math import inf
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.agents.discovery.active import ActiveSession, ActiveSessions
from ctxtop.core.agents.discovery.finding import Project, listing_of
from ctxtop.core.agents.registry import agent_named
from ctxtop.core.base.errors import CtxtopError, describe_os_error
from ctxtop.core.model.listing import Listing, Location
from ctxtop.core.model.records import parse_time
from ctxtop.core.session.session import Session

# Whether an agent is working, waiting for the person or idle, and since when.

# Shell tools time out within ten minutes, so an agent that is silent for longer has most likely gone.
_LONGEST_SILENT_WORK = 11 * 60
_LONGEST_WAIT = 30 * 60
# An agent can start work before it lists the session as open, and one in a container never lists it here.
_LISTING_DELAY = 30


class State(StrEnum):
    WORKING = "working"
    WAITING = "waiting"
    IDLE = "idle"


class SessionActivity(NamedTuple):
    """The facts that, with the clock, give a session's state. Times are Unix times."""

    is_working: bool
    since: float | None
    last_record: float | None
    is_open: bool | None
    """Whether a running process has the session open. None where the agent does not tell."""
    busy_subagents: int = 0
    needs_permission: bool = False

    def state_at(self, now: float) -> tuple[State, float | None]:
        """The state and when it began. A file's own time is no guide, since copying it changes that."""
        if self.needs_permission:
            return State.WAITING, self.last_record
        silence = now - (self.last_record or 0)
        if self.is_open is False and (not self.is_working or silence > _LISTING_DELAY):
            return State.IDLE, self.last_record
        if self.is_working and (self.is_open or self.busy_subagents or silence < _LONGEST_SILENT_WORK):
            return State.WORKING, self.since
        if silence < _LONGEST_WAIT and not self.is_working:
            return State.WAITING, self.since
        return State.IDLE, self.last_record


def activity_of(
    session: Session, found: ActiveSession | None = None, busy_subagents: int = 0
) -> SessionActivity:
    """The process has the last word: a permission prompt, for one, leaves no trace in the transcript."""
    recorded = session.reader.activity
    last_record = unix_time(session.reader.last_record)
    is_working = recorded.state == "working"
    since = recorded.since.timestamp() if recorded.since else None
    process = found.process if found else None
    if process and process.is_busy is not None and process.is_busy != is_working:
        is_working = process.is_busy
        since = last_record
    is_open = None
    if process:
        is_open = True
    elif found and (found.is_closed or (found.is_scripted and not is_working)):
        # A script that has its answer has ended, even where the agent does not list what is open.
        is_open = False
    return SessionActivity(
        is_working=is_working,
        since=since or last_record,
        last_record=last_record,
        is_open=is_open,
        busy_subagents=busy_subagents,
        needs_permission=process is not None and process.needs_permission,
    )


def unix_time(timestamp: str) -> float | None:
    moment = parse_time(timestamp)
    return moment.timestamp() if moment else None


# Keeps every active session on the machine open, so that a change costs only what was appended.


class Tracked(Struct, eq=False):
    found: ActiveSession
    session: Session | None = None
    activity: SessionActivity | None = None
    """None until the session has been read to its end."""
    revision: int = 0
    """Raised whenever the session has grown."""
    problem: str = ""
    _read_at: float | None = None

    @property
    def is_behind(self) -> bool:
        return self._read_at != self.found.listing.modified

    def is_working(self, now: float) -> bool:
        return self.activity is not None and self.activity.state_at(now)[0] is State.WORKING

    def catch_up(self, deadline: float) -> None:
        """Reads what is new. At the deadline it stops, and `is_behind` stays true."""
        try:
            self.session = self.session or Session(self.found.listing.location)
            while self.session.advance():
                if time.monotonic() > deadline:
                    return
            self.problem = ""
        except (OSError, CtxtopError) as error:
            self.problem = describe_os_error(error) if isinstance(error, OSError) else str(error)
        self._read_at = self.found.listing.modified
        self.revision += 1

    def observe(self, busy_subagents: int = 0) -> None:
        if self.session and self.revision:
            self.activity = activity_of(self.session, self.found, busy_subagents)


class Monitor:
    def __init__(self) -> None:
        self._active = ActiveSessions()
        self._tracked: dict[Location, Tracked] = {}

    @property
    def unreadable(self) -> list[str]:
        return [problem.message for problem in self._active.problems]

    def poll(self, seconds: float) -> list[Tracked]:
        """Every active session, after reading for about that long at most. Small files are read first."""
        deadline = time.monotonic() + seconds
        known = self._tracked
        self._tracked = {}
        for found in self._active.poll():
            location = found.listing.location
            tracked = self._tracked[location] = known.get(location) or Tracked(found)
            tracked.found = found
        everyone = list(self._tracked.values())
        behind = [tracked for tracked in everyone if tracked.is_behind]
        for tracked in sorted(behind, key=_unread_bytes):
            tracked.catch_up(deadline)
            if time.monotonic() > deadline:
                break
        now = time.time()
        busy = Counter[Location]()
        # Sub-agents come first, since a session is at work while any of its own is.
        for tracked in sorted(everyone, key=lambda tracked: tracked.found.parent is None):
            tracked.observe(busy[tracked.found.listing.location])
            if tracked.found.parent:
                busy[tracked.found.parent] += tracked.is_working(now)
        return everyone


def _unread_bytes(tracked: Tracked) -> int:
    """Nothing for a session that has been read before, since little is new in it."""
    with suppress(OSError):
        return 0 if tracked.revision else tracked.found.listing.location.path.stat().st_size
    return 0


# Telling when the person has gone from one session of a project to another.

# Someone who comes back this soon is working in both sessions.
_SOONEST_RETURN_SECONDS = 30


class MoveKind(StrEnum):
    FILE_MOVED = "file_moved"
    """It is the same session, as when the agent enters a worktree."""
    REPLACED = "replaced"
    """The same process has another session open: it was cleared, or another was resumed."""
    WENT = "went"
    """The person has opened another session or typed in one, and this one is not at work."""
    ALSO = "also"
    """The same, but this one is at work too."""


class Move(NamedTuple):
    kind: MoveKind
    listing: Listing


class Observation(NamedTuple):
    activity: SessionActivity | None
    """That of the session in view."""
    move: Move | None
    subagents: frozenset[Location]
    """Its sub-agents that have been active lately."""


class Whereabouts:
    """Notices what the person does from now on. One thread may take over from another."""

    def __init__(self, project: Path) -> None:
        self._project = Project(project)
        self._since = time.time()
        self._active = ActiveSessions()
        self._processes: dict[int, str] | None = None
        """The id of the session that each process had open at the last look."""
        self._others: dict[Location, Tracked] = {}
        self._last_inputs: dict[Location, float] = {}
        self._last_in_view: dict[Location, float] = {}
        self._shown: Location | None = None
        self._shows_a_script = False
        self._lock = threading.Lock()

    def poll(self, current: Session | None) -> Observation:
        with self._lock:
            active = self._active.poll()
            now = time.time()
            self._note_who_runs(current, active)
            children = [found for found in active if current and found.parent == current.location]
            others = [found for found in active if self._may_follow(found, current)]
            wanted = {found.listing.location for found in (*children, *others)}
            self._others = {place: tracked for place, tracked in self._others.items() if place in wanted}
            activity = self._activity(current, active, children, now) if current else None
            move = self._move(current, activity, active, others, now)
            # A process is remembered while its next session has no file yet.
            self._processes = (self._processes or {}) | {
                found.process.pid: found.listing.id for found in active if found.process
            }
            if current:
                self._last_in_view[current.location] = self._last_inputs[current.location] = now
            return Observation(activity, move, frozenset(child.listing.location for child in children))

    def _note_who_runs(self, current: Session | None, active: list[ActiveSession]) -> None:
        if current is None:
            return
        if found := _among(active, current):
            # A script that continues the person's session does not make it a script's.
            self._shows_a_script = found.is_scripted and found.listing.is_scripted
        elif current.location != self._shown:
            listing = listing_of(current.agent, current.location)
            self._shows_a_script = listing is not None and listing.is_scripted
        self._shown = current.location

    def _may_follow(self, found: ActiveSession, current: Session | None) -> bool:
        """A script's run of the agent never takes the app away from a person's session."""
        listing = found.listing
        if listing.is_subagent or (current and listing.location == current.location):
            return False
        if not self._project.owns(agent_named(listing.agent), listing):
            return False
        return not found.is_scripted or current is None or self._shows_a_script

    def _activity(
        self, current: Session, active: list[ActiveSession], children: list[ActiveSession], now: float
    ) -> SessionActivity:
        working = sum(self._read(child).is_working(now) for child in children)
        found = _among(active, current)
        return activity_of(current, found, working)

    def _move(
        self,
        current: Session | None,
        activity: SessionActivity | None,
        active: list[ActiveSession],
        others: list[ActiveSession],
        now: float,
    ) -> Move | None:
        if current and (move := self._successor(current, active)):
            return move
        visited = [other.listing for other in others if self._was_visited(other, current is None)]
        if self._processes is None and activity and activity.is_open is False:
            # Clearing a session writes to it, so the newest file is not always the one in use.
            visited += [other.listing for other in others if other.process and not other.is_scripted]
        if not visited:
            return None
        listing = max(visited, key=lambda listing: listing.modified)
        at_work = activity is not None and (
            activity.needs_permission or activity.state_at(now)[0] is State.WORKING
        )
        just_left = now - self._last_in_view.get(listing.location, -inf) < _SOONEST_RETURN_SECONDS
        still_open = activity is not None and activity.is_open is not False
        return Move(MoveKind.ALSO if at_work or (just_left and still_open) else MoveKind.WENT, listing)

    def _successor(self, current: Session, active: list[ActiveSession]) -> Move | None:
        """Where the session's file has gone, or the session that its process has open now."""
        for listing, _, process, _ in active:
            if listing.location == current.location or listing.is_subagent:
                continue
            if listing.id == current.reader.id:
                if not current.location.path.exists():
                    return Move(MoveKind.FILE_MOVED, listing)
            elif process and self._processes and self._processes.get(process.pid) == current.reader.id:
                return Move(MoveKind.REPLACED, listing)
        return None

    def _was_visited(self, found: ActiveSession, any_sign_will_do: bool) -> bool:
        """Whether the person has opened the session, or typed in it, since the last look."""
        listing = found.listing
        process = found.process
        if process and self._processes is not None and self._processes.get(process.pid) != listing.id:
            self._last_inputs[listing.location] = time.time()
            return True
        if listing.modified < self._since:
            return False
        session = self._read(found).session
        typed_at = (session and unix_time(session.reader.last_input)) or 0
        if typed_at <= self._last_inputs.get(listing.location, self._since):
            return any_sign_will_do
        self._last_inputs[listing.location] = typed_at
        return True

    def _read(self, found: ActiveSession) -> Tracked:
        tracked = self._others.setdefault(found.listing.location, Tracked(found))
        tracked.found = found
        if tracked.is_behind:
            tracked.catch_up(inf)
        tracked.observe()
        return tracked


def _among(active: list[ActiveSession], session: Session) -> ActiveSession | None:
    return next((found for found in active if found.listing.location == session.location), None)
