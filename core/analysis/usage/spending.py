"""What a period cost, what it took of each plan's limits, and what followed the changes that were made."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ctxtop.core.analysis.usage.bills import Counted, Request
from ctxtop.core.analysis.usage.groups import (
    Breakdown,
    By,
    Group,
    Period,
    Row,
    breakdown_of_requests,
    project_of,
    rows_by_prompt,
)
from ctxtop.core.analysis.usage.quota import Cycle, Meter, Rise, cycles_of, latest_reading
from ctxtop.core.model.causes import CauseKind
from ctxtop.core.model.quota import QuotaReading

if TYPE_CHECKING:
    from ctxtop.core.analysis.whatif.applied import AppliedChange

# A status line is given a call's figures a moment after the transcript is.
_READING_DELAY_SECONDS = 120
_COMPARED_SECONDS = 14 * 86_400
_COMPARABLE = (By.CAUSE, By.PROJECT, By.MODEL)


class QuotaUse(NamedTuple):
    """How far one meter moved, in points of its window. Over several windows that can be more than 100."""

    meter: Meter
    latest: QuotaReading
    windows: int
    moved_points: float
    own: Breakdown
    """The points of the sessions that were asked about."""
    other_sessions_points: float
    unpriced_points: float
    outside_points: float
    """What no local request explains."""


Measure = Literal["prompt_tokens", "standing_tokens", "output_usd", "cold_cache_usd"]


class Average(NamedTuple):
    calls: int
    value: float
    """Of the measure, for one call."""
    usd: float
    """All that a call cost."""


class ChangeEffect(NamedTuple):
    """What a change should move, in the calls before and after it. Much else will have changed as well."""

    change: "AppliedChange"
    measure: Measure
    before: Average | None
    after: Average | None

    @property
    def day(self) -> date:
        return date.fromtimestamp(self.change.time)

    @property
    def title(self) -> str:
        return self.change.title


class Spending:
    """The requests of a period. It holds figures, and no session."""

    def __init__(self, sessions: list[Counted], period: Period | None, skipped: list[str]) -> None:
        """With no period, the sessions count whole and there is no period before."""
        every_row = [Row(session, piece) for session in sessions for piece in session.slices]
        days = [row.slice.day for row in every_row] or [date.today()]
        self.sessions = sessions
        self.skipped = skipped
        self.is_whole = period is None
        self.period = period or Period(min(days), max(days))
        self.rows = [row for row in every_row if self.period.holds(row.slice.day)]
        self.quota: list[QuotaUse] = []
        self.changes: list[ChangeEffect] = []
        self.changes_error = ""
        self.add_titles: Callable[[list[Group]], None] = lambda _: None
        before = self.period.before
        self._previous_rows = [row for row in every_row if before.holds(row.slice.day)]
        self._breakdown = Breakdown(self.rows, self._rows_by_prompt)

    @property
    def cost_usd(self) -> float:
        return self._breakdown.total

    @property
    def previous_usd(self) -> float | None:
        return None if self.is_whole else sum(row.slice.usd for row in self._previous_rows)

    @property
    def estimated_usd(self) -> float:
        """The part of the bill that is for compactions' own requests, where those are not on record."""
        return sum(row.slice.estimated_usd for row in self.rows)

    @property
    def calls(self) -> int:
        return sum(row.slice.calls for row in self.rows)

    @property
    def session_count(self) -> int:
        return len({row.session.root for row in self.rows})

    @property
    def unpriced_calls(self) -> dict[str, int]:
        """By model. They add nothing to the bill."""
        counts = defaultdict[str, int](int)
        for row in self.rows:
            if row.slice.unpriced_calls and not _has_total(row.session.root):
                counts[row.slice.model] += row.slice.unpriced_calls
        return dict(counts)

    def groups(self, by: By | str, **filters: Any) -> list[Group]:
        """As `Breakdown.groups`, with titles, and with the period before where that can be compared."""
        groups = self._breakdown.groups(by, **filters)
        is_narrowed = any(key is not None for key in filters.values())
        if by in _COMPARABLE and self._previous_rows and not is_narrowed:
            before = self._breakdown.totals(By(by), self._previous_rows)
            for group in groups:
                group.previous_usd = before.get(group.key, 0.0)
        self.add_titles(groups)
        return groups

    def by_day(self) -> dict[date, dict[CauseKind, float]]:
        """Every day of the period, with what each kind of cause cost on it."""
        days = (self.period.first + timedelta(place) for place in range(self.period.days))
        found: dict[date, dict[CauseKind, float]] = {day: {} for day in days}
        for row in self.rows:
            kinds = found[row.slice.day]
            for part in row.parts:
                kinds[part.kind] = kinds.get(part.kind, 0.0) + part.usd
        return found

    def _rows_by_prompt(self) -> list[Row]:
        rows = []
        for session in dict.fromkeys(row.session for row in self.rows):
            rows += rows_by_prompt(session, ((request, 1.0) for request in session.requests))
        return [row for row in rows if self.period.holds(row.slice.day)]


def _has_total(session: Counted) -> bool:
    """Whether its calls with no usage of their own, and its sub-agents', were billed together."""
    parts = (part for piece in session.bill.slices for part in piece.parts)
    return any((part.kind, part.name) == (CauseKind.OTHER, "total") for part in parts)


# The meters.


def quota_use(
    spending: Spending, others: Sequence[Counted], kept: dict[str, list[QuotaReading]]
) -> list[QuotaUse]:
    """Each meter's movement in the period, or while the named sessions ran. `others` move it too."""
    own = set(spending.sessions)
    found = []
    for meter, cycles in cycles_of([*spending.sessions, *others], kept).items():
        windows = []
        rises = []
        for cycle in cycles:
            start, end = _time_span(spending, cycle, meter, own)
            if seen := [seen for seen in cycle.seen if start <= seen.reading.time <= end]:
                windows.append(seen)
                # A rise that a session's first reading shows came before that session.
                rises += [rise for rise in cycle.rises if start < rise.time <= end]
        if windows:
            found.append(_shared(meter, latest_reading(windows), len(windows), rises, own))
    return found


def _time_span(spending: Spending, cycle: Cycle, meter: Meter, own: set[Counted]) -> tuple[float, float]:
    """When a window's movement is of concern. Never, if it is only that of another account's sessions."""
    is_kept = cycle.seen[0].session is None
    times = [seen.reading.time for seen in cycle.seen if seen.session in own]
    if not spending.is_whole and (times or is_kept):
        return spending.period.start_time, spending.period.end_time
    if not is_kept:
        return min(times, default=math.inf), max(times, default=-math.inf)
    bills = [session.bill for session in own if session.bill.agent == meter.agent and session.bill.slices]
    start = min((bill.first_time for bill in bills), default=math.inf)
    return start, max((bill.last_time for bill in bills), default=-math.inf) + _READING_DELAY_SECONDS


def _shared(
    meter: Meter, latest: QuotaReading, windows: int, rises: list[Rise], own: set[Counted]
) -> QuotaUse:
    weighted = defaultdict[Counted, list[tuple[Request, float]]](list)
    others = 0.0
    for rise in rises:
        for _, request, session in rise.made if rise.usd else ():
            points_per_usd = rise.local_points / rise.usd
            if session in own:
                weighted[session].append((request, points_per_usd))
            else:
                others += points_per_usd * (request.usd or 0)
    return QuotaUse(
        meter=meter,
        latest=latest,
        windows=windows,
        moved_points=sum(rise.points for rise in rises),
        own=breakdown_of_requests(weighted),
        other_sessions_points=others,
        unpriced_points=sum(rise.local_points for rise in rises if not rise.usd),
        outside_points=sum(rise.points - rise.local_points for rise in rises),
    )


# Before and after a change.

_MEASURES: dict[str, Measure] = {
    "output_cap": "output_usd",
    "long_cache": "cold_cache_usd",
    "long_subagent_cache": "cold_cache_usd",
    "drop_server": "standing_tokens",
    "drop_tools": "standing_tokens",
    "drop_skills": "standing_tokens",
    "drop_memory": "standing_tokens",
}
_VALUES: dict[Measure, Callable[[Request], float]] = {
    "prompt_tokens": lambda request: request.prompt_tokens,
    "standing_tokens": lambda request: request.standing_tokens,
    "output_usd": lambda request: sum(
        request.by_kind.get(kind, 0) for kind in (CauseKind.RESULTS, CauseKind.FILES)
    ),
    "cold_cache_usd": lambda request: request.by_kind.get(CauseKind.COLD_CACHE, 0),
}


def effect_of(change: "AppliedChange", sessions: Iterable[Counted]) -> ChangeEffect:
    """Compares up to two weeks on each side. An agent reads its settings when it starts, so a session that
    began before the change is left out of what came after.
    """
    measure = _MEASURES.get(change.kind, "prompt_tokens")
    is_for_subagents = change.kind == "long_subagent_cache"
    before: list[Request] = []
    after: list[Request] = []
    for session in sessions:
        root = session.root.bill
        if root.agent != change.agent or bool(session.parent) != is_for_subagents:
            continue
        if change.project and project_of(root.cwd) != project_of(change.project):
            continue
        for request in session.requests:
            if 0 < change.time - request.time <= _COMPARED_SECONDS:
                before.append(request)
            elif root.first_time >= change.time and request.time - change.time <= _COMPARED_SECONDS:
                after.append(request)
    return ChangeEffect(change, measure, _average(before, measure), _average(after, measure))


def _average(requests: list[Request], measure: Measure) -> Average | None:
    calls = sum(request.prompt_tokens > 0 for request in requests)
    if not calls:
        return None
    value = sum(map(_VALUES[measure], requests))
    return Average(calls, value / calls, sum(request.usd or 0 for request in requests) / calls)
