"""Sharing the movement of a plan's meters among the requests that were made while they moved.

Nothing is forecast and nobody is asked: there are only the readings, and the list prices of local requests.
"""

import bisect
import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.analysis.usage.bills import Counted, Request
from ctxtop.core.model.quota import QuotaReading

# One window's end is given a few seconds earlier or later from call to call.
_SAME_RESET_SECONDS = 120
# Meters show whole points, and a plan need not weigh tokens as list prices do.
_ROUNDING_POINTS = 1
_PRICE_TOLERANCE = 3
_PAUSE_SECONDS = 30 * 60
# A meter can take this long to catch up with the calls that were made.
_LAG_SECONDS = 120
_TIME = attrgetter("time")


class Meter(NamedTuple):
    agent: str
    limit: str
    window_minutes: int


class Seen(NamedTuple):
    reading: QuotaReading
    session: Counted | None
    """The one whose transcript has it. None for a reading that ctxtop kept."""


class Made(NamedTuple):
    time: float
    request: Request
    session: Counted


class Rise(Struct):
    """A meter went up, after these requests."""

    time: float
    points: float
    made: list[Made]
    usd: float
    still_usd: float
    """What had been spent when the meter was last seen at its old level."""
    follows_pause: bool
    """The meter had not been seen for a long while."""
    local_points: float = 0.0
    """As much of the rise as the requests can explain."""


class Cycle(NamedTuple):
    """One of a meter's windows, from one reset to the next."""

    seen: list[Seen]
    rises: list[Rise]


def cycles_of(sessions: list[Counted], kept: dict[str, list[QuotaReading]]) -> dict[Meter, list[Cycle]]:
    """Each meter's windows. Those of two accounts may overlap."""
    series = defaultdict[Meter, list[Seen]](list)
    for session in sessions:
        for reading in session.bill.readings:
            meter = Meter(session.bill.agent, reading.limit, reading.window_minutes)
            series[meter].append(Seen(reading, session))
    for agent, readings in kept.items():
        for reading in readings:
            series[Meter(agent, reading.limit, reading.window_minutes)].append(Seen(reading, None))
    found = {}
    for meter, seen in sorted(series.items(), key=lambda item: item[0]):
        of_agent = [session for session in sessions if session.bill.agent == meter.agent]
        found[meter] = [Cycle(window, _rises(window, of_agent)) for window in _windows(seen)]
    return found


def current_readings(readings: Iterable[QuotaReading], now: float | None = None) -> list[QuotaReading]:
    """What each meter shows, shortest window first. One whose window has ended since is left out."""
    now = time.time() if now is None else now
    series = defaultdict[tuple[int, str], list[Seen]](list)
    for reading in readings:
        if end_of(reading) > now:
            series[reading.window_minutes, reading.limit].append(Seen(reading, None))
    return [latest_reading(_windows(series[key])) for key in sorted(series)]


def latest_reading(windows: Iterable[list[Seen]]) -> QuotaReading:
    """The highest of the window that was seen last, since an idle session repeats an old figure."""
    window = max(windows, key=lambda window: window[-1].reading.time)
    return max((seen.reading for seen in window), key=lambda reading: (reading.used_percent, reading.time))


def end_of(reading: QuotaReading) -> float:
    """When its window ends, at the latest."""
    return reading.resets_at or reading.time + reading.window_minutes * 60


def _windows(series: list[Seen]) -> list[list[Seen]]:
    """The readings of each window, oldest first. A window is known by its end, or else by a fall."""
    dated = sorted((seen for seen in series if seen.reading.resets_at), key=lambda seen: end_of(seen.reading))
    undated = sorted((seen for seen in series if not seen.reading.resets_at), key=_time_seen)
    windows: list[list[Seen]] = []
    for readings in (dated, undated):
        for place, seen in enumerate(readings):
            if not place or _starts_window(readings[place - 1].reading, seen.reading):
                windows.append([])
            windows[-1].append(seen)
    return [sorted(window, key=_time_seen) for window in windows]


def _starts_window(before: QuotaReading, reading: QuotaReading) -> bool:
    if reading.resets_at:
        return end_of(reading) - end_of(before) > _SAME_RESET_SECONDS
    return reading.used_percent < before.used_percent - _ROUNDING_POINTS or reading.time > end_of(before)


def _time_seen(seen: Seen) -> float:
    return seen.reading.time


def _rises(window: list[Seen], of_agent: list[Counted]) -> list[Rise]:
    """The first reading is where we start from: what came before it was not seen to move."""
    first = window[0].reading
    if all(seen.reading.used_percent <= first.used_percent for seen in window):
        return []
    # A transcript that records the meter says which account it was. Kept readings do not.
    holders = dict.fromkeys(seen.session for seen in window if seen.session) or of_agent
    made = sorted(_made_between(holders, first.time, window[-1].reading.time), key=_TIME)
    spent = [0.0, *itertools.accumulate(item.request.usd or 0 for item in made)]
    rises: list[Rise] = []
    level = first.used_percent
    start = 0
    still = 0
    for (previous, _), (reading, _) in itertools.pairwise(window):
        end = bisect.bisect_right(made, reading.time, key=_TIME)
        if reading.used_percent <= level:
            still = end
            continue
        if rises and end == start and reading.time - rises[-1].time < _LAG_SECONDS:
            rises[-1].points += reading.used_percent - level
        else:
            rise = Rise(
                time=reading.time,
                points=reading.used_percent - level,
                made=made[start:end],
                usd=spent[end] - spent[start],
                still_usd=spent[still] - spent[start],
                follows_pause=reading.time - previous.time > _PAUSE_SECONDS,
            )
            rises.append(rise)
        level = reading.used_percent
        start = end
        still = end
    _explain(rises)
    return rises


def _made_between(sessions: Iterable[Counted], start: float, end: float) -> Iterator[Made]:
    for session in sessions:
        if session.bill.first_time <= end and session.bill.last_time >= start:
            for request in session.requests:
                if start <= request.time <= end:
                    yield Made(request.time, request, session)


def _explain(rises: list[Rise]) -> None:
    """A rise far beyond what its requests cost, at the window's usual rate, was mostly someone else's."""
    rate = _usual_rate(rises)
    for rise in rises:
        if rise.usd:
            is_local = rise.points <= _ROUNDING_POINTS + _PRICE_TOLERANCE * rate * rise.usd
            rise.local_points = rise.points if is_local else rate * rise.usd
        elif rise.made:  # With no prices there is nothing to doubt it by.
            rise.local_points = rise.points


def _usual_rate(rises: list[Rise]) -> float:
    """Points for a dollar: the median over the rises."""
    rates = []
    for rise in rises:
        # Some releases refresh the meter only between turns, so standing still counts only before a pause.
        if rise.follows_pause and rise.still_usd > 0:
            rates.append(_ROUNDING_POINTS / rise.still_usd)
        elif rise.usd:
            rates.append(rise.points / rise.usd)
    return sorted(rates)[(len(rates) - 1) // 2] if rates else 0.0
