"""Every live session on the machine, and keeping up with where the person is."""

import math
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from ctxtop.core.analysis.advice.situation import forecast_at, situation_at
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.live import Monitor, Move, MoveKind, SessionActivity, State, Tracked, Whereabouts
from ctxtop.core.api.causes import Turns, priced_turns
from ctxtop.core.api.visibility import refuse_agent
from ctxtop.core.model.listing import Location
from ctxtop.core.model.quota import QuotaReading
from ctxtop.core.session.overrides import load_overrides
from ctxtop.core.session.session import Session
from ctxtop.core.views.top import LiveSession, Meter, Outlook, Top, live_session, most_urgent_first

__all__ = [
    "LiveTable",
    "Move",
    "MoveKind",
    "Outlook",
    "SessionActivity",
    "State",
    "Whereabouts",
    "outlook",
    "top",
]


# The verdict alone, for a header or a row of a table. It is quick to import and to work out.


def outlook(session: Session, call: int | None = None) -> Outlook:
    """The verdict and the room left, at a cost that does not grow with the session."""
    overrides = load_overrides()
    forecast = forecast_at(session, call, overrides)
    situation = situation_at(session, call, forecast, PriceList(overrides))
    return Outlook(forecast, situation, is_live=call is None)


# The live sessions.


def top() -> Top:
    """Every session that is open or was written to in the last half hour, most urgent first."""
    refuse_agent("other sessions")
    return LiveTable().poll()


_METER_SECONDS = 5


class _Figures(NamedTuple):
    revision: int
    """Of the session and its sub-agents together."""
    outlook: Outlook | None
    turns: Turns | None


class LiveTable:
    """`top` again and again. Each time it reads only what has been appended."""

    def __init__(self) -> None:
        self._monitor = Monitor()
        self._figures: dict[Tracked, _Figures] = {}
        self._meters: list[Meter] = []
        self._metered_at = -math.inf
        self.is_behind = False
        """The last poll ran out of time."""

    def poll(self, seconds: float = math.inf) -> Top:
        """The table now. Sessions that could not be read in `seconds` are marked as loading."""
        everyone = self._monitor.poll(seconds)
        revisions = Counter[Location | None]()
        for tracked in everyone:
            revisions[tracked.found.listing.location] += tracked.revision
            revisions[tracked.found.parent] += tracked.revision
        self._figures = {
            tracked: self._figures_of(tracked, revisions[tracked.found.listing.location])
            for tracked in everyone
        }
        self.is_behind = any(tracked.is_behind for tracked in everyone)
        now = time.time()
        rows = {}
        for tracked, figures in self._figures.items():
            rows[tracked.found.listing.location] = live_session(tracked, figures.outlook, figures.turns, now)
        roots: list[LiveSession] = []
        for tracked in everyone:
            parent = rows.get(tracked.found.parent) if tracked.found.parent else None
            (parent.subagents if parent else roots).append(rows[tracked.found.listing.location])
        for row in rows.values():
            row.subagents = most_urgent_first(row.subagents)
        if self.is_behind or time.monotonic() - self._metered_at > _METER_SECONDS:
            self._meters = _meters([tracked.session for tracked in everyone if tracked.session])
            self._metered_at = -math.inf if self.is_behind else time.monotonic()
        return Top(
            sessions=most_urgent_first(roots), unreadable=self._monitor.unreadable, meters=self._meters
        )

    def _figures_of(self, tracked: Tracked, revision: int) -> _Figures:
        known = self._figures.get(tracked, _Figures(0, None, None))
        session = tracked.session
        if known.revision == revision or not (session and tracked.revision and session.ledger.entries):
            return known
        return _Figures(revision, outlook(session), priced_turns(session, known.turns))


def _meters(sessions: list[Session]) -> list[Meter]:
    """An agent's sessions share its meters, so the latest reading of any of them holds."""
    from ctxtop.core.analysis.usage.quota import current_readings
    from ctxtop.core.api.usage import meters

    readings = defaultdict[str, list[QuotaReading]](list)
    for session in sessions:
        agent = session.agent.name
        found = session.reader.quota_readings if agent in readings else meters(session)
        readings[agent] += found
    return [
        Meter(agent, reading.window_minutes, reading.used_percent, reading.resets_at, reading.limit)
        for agent in sorted(readings)
        for reading in current_readings(readings[agent])
    ]
