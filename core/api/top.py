"""Every live session on the machine, and keeping up with where the person is."""

import math
import time
from typing import NamedTuple

from ctxtop.core.analysis.advice.situation import forecast_at, situation_at
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.live import Monitor, Move, MoveKind, SessionActivity, State, Tracked, Whereabouts
from ctxtop.core.api.causes import Turns, priced_turns
from ctxtop.core.api.visibility import refuse_agent
from ctxtop.core.session.overrides import load_overrides
from ctxtop.core.session.session import Session
from ctxtop.core.views.top import LiveSession, Outlook, Top, live_session, most_urgent_first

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


# Every live session on the machine, and keeping up with where the person is.


def top() -> Top:
    """Every session that is open or was written to in the last half hour, most urgent first."""
    refuse_agent("other sessions")
    return LiveTable().poll()


class _Figures(NamedTuple):
    revision: int
    outlook: Outlook | None
    turns: Turns | None


class LiveTable:
    """`top` again and again. Each time it reads only what has been appended."""

    def __init__(self) -> None:
        self._monitor = Monitor()
        self._figures: dict[Tracked, _Figures] = {}
        self.is_behind = False
        """The last poll ran out of time."""

    def poll(self, seconds: float = math.inf) -> Top:
        """The table now. Sessions that could not be read in `seconds` are marked as loading."""
        everyone = self._monitor.poll(seconds)
        self._figures = {tracked: self._figures_of(tracked) for tracked in everyone}
        self.is_behind = any(tracked.is_behind for tracked in everyone)
        now = time.time()
        rows = {}
        for tracked, figures in self._figures.items():
            cost_usd = figures.turns.cost_usd if figures.turns else None
            rows[tracked.found.listing.location] = live_session(tracked, figures.outlook, cost_usd, now)
        roots: list[LiveSession] = []
        for tracked in everyone:
            parent = rows.get(tracked.found.parent) if tracked.found.parent else None
            (parent.subagents if parent else roots).append(rows[tracked.found.listing.location])
        for row in rows.values():
            row.subagents = most_urgent_first(row.subagents)
        return Top(sessions=most_urgent_first(roots), unreadable=self._monitor.unreadable)

    def _figures_of(self, tracked: Tracked) -> _Figures:
        known = self._figures.get(tracked, _Figures(0, None, None))
        session = tracked.session
        if known.revision == tracked.revision or not session or not session.ledger.entries:
            return known
        return _Figures(tracked.revision, outlook(session), priced_turns(session, known.turns))
