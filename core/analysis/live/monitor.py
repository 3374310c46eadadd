"""Keeps every active session on the machine open, so that a change costs only what was appended."""

import time
from collections import Counter
from contextlib import suppress

from msgspec import Struct

from ctxtop.core.agents.active_sessions import ActiveSession, ActiveSessions
from ctxtop.core.analysis.live.activity import SessionActivity, State, activity_of
from ctxtop.core.base.errors import CtxtopError, describe_os_error
from ctxtop.core.model.listing import Location
from ctxtop.core.session.session import Session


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
