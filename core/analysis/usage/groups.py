"""Grouping a bill, or a meter's movement. Whichever way it is grouped, the groups add up to the whole."""

import bisect
import functools
import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from enum import StrEnum
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct, field

from ctxtop.core.agents.settings.setup import local_folder, repository_root
from ctxtop.core.analysis.usage.bills import Bill, Counted, Part, Request, Slice, weighted_slices
from ctxtop.core.analysis.usage.gathering import revealed
from ctxtop.core.analysis.usage.names import is_hidden
from ctxtop.core.model.causes import Cause, CauseKind
from ctxtop.core.model.listing import Location

# No agent is older, and a period before this one is still a date on every system.
EARLIEST_DAY = date(2020, 1, 1)
# A smaller file, command, server or reason for a miss is counted with the rest of its kind.
_LEAST_NAMED_SHARE = 0.01
_POOLED_KINDS = (CauseKind.FILES, CauseKind.RESULTS, CauseKind.PREFIX, CauseKind.CACHE_MISS)
_LISTED_KINDS = (CauseKind.FILES, CauseKind.RESULTS, CauseKind.POLLING)
_LISTED_NAMES = 3
_UNPRICED = Part(CauseKind.OTHER, "")


class By(StrEnum):
    CAUSE = "cause"
    DAY = "day"
    PROJECT = "project"
    MODEL = "model"
    SESSION = "session"
    PROMPT = "prompt"


class Period(NamedTuple):
    """Local days, both included."""

    first: date
    last: date

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    @property
    def before(self) -> "Period":
        """It is as long as the part of this one that has come, so that a month so far compares fairly."""
        passed = (date.today() - self.first).days + 1
        days = passed if 0 < passed < self.days else self.days
        return Period(self.first - timedelta(days), self.first - timedelta(1))

    @property
    def start_time(self) -> float:
        return datetime.combine(self.first, datetime.min.time()).timestamp()

    @property
    def end_time(self) -> float:
        return datetime.combine(self.last, datetime.max.time()).timestamp()

    def holds(self, day: date) -> bool:
        return self.first <= day <= self.last


def last_days(days: int, last: date) -> Period:
    length = min(days, (last - EARLIEST_DAY).days + 1)
    return Period(last - timedelta(length - 1), last)


class Row(Struct, gc=False):
    """A slice of one transcript's bill, or the part of it that one prompt led to."""

    session: Counted
    slice: Slice
    prompt: int = 0

    @property
    def parts(self) -> list[Part]:
        """To its session a sub-agent is one cause. Only its polling is set apart, as waste."""
        parts = self.slice.parts
        if self.session.parent is None or not parts:
            return parts
        polls = [part for part in parts if part.kind is CauseKind.POLLING]
        rest = self.slice.usd - sum(part.usd for part in polls)
        last_call = max(part.call for part in parts)
        return [*polls, Part(CauseKind.SUBAGENTS, "", rest, 0, last_call)]


class Group(Struct):
    by: By
    key: Any
    """What `Spending.groups` takes to narrow to this group."""
    cost_usd: float = 0.0
    """In a meter's groups, points."""
    previous_usd: float | None = None
    estimated_usd: float = 0.0
    count: int = 0
    """How often a cause happened. For any other group, its calls."""
    sessions: int = 0
    kind: CauseKind | None = None
    """The cause's kind. For any other group, the kind that cost most."""
    name: str = ""
    """A cause's file, command, server or reason."""
    is_rest: bool = False
    """Others of its kind have groups of their own."""
    largest: list[str] = []
    """The dearest of the files, commands or tools that it holds together."""
    by_kind: dict[CauseKind, float] = field(default_factory=dict)
    title: str = ""
    """A session's, or a prompt's text. The API fills it in."""
    # The rest describe the transcript in which the group cost most.
    agent: str = ""
    project: str = ""
    session_id: str = ""
    location: Location | None = None
    call: int = 0


Charged = tuple[Row, Part]
"""What one cause cost in one row."""


def _group(by: By, key: Any, charged: list[Charged]) -> Group:
    group = Group(by, key)
    by_kind = defaultdict[CauseKind, float](float)
    for row, part in charged:
        by_kind[part.kind] += part.usd
        group.count += part.count
        if row.slice.estimated_usd and part.kind is CauseKind.COMPACTION:
            group.estimated_usd += min(part.usd, row.slice.estimated_usd)
    group.by_kind = dict(by_kind)
    group.cost_usd = sum(by_kind.values())
    group.kind = max(by_kind, key=by_kind.__getitem__) if group.cost_usd else None
    group.sessions = len({session.root for session in {row.session for row, _ in charged}})
    row, part = max(charged, key=lambda item: item[1].usd)
    root = _root_of(row)
    group.agent = root.agent
    group.project = project_of(root.cwd)
    group.session_id = root.id
    group.location = row.session.bill.location
    group.call = part.call
    return group


def _by_own_cause(rows: Iterable[Row]) -> dict[Cause, list[Charged]]:
    """Before the small causes are pooled."""
    found = defaultdict[Cause, list[Charged]](list)
    for row in rows:
        for part in row.parts:
            found[part.kind, part.name].append((row, part))
    return found


class Breakdown:
    """Rows of dollars, or of a meter's points, that can be grouped and narrowed in any way."""

    def __init__(self, rows: list[Row], prompt_rows: Callable[[], list[Row]]) -> None:
        self.rows = rows
        self.total = sum(row.slice.usd for row in rows)
        self._prompt_rows = functools.cache(prompt_rows)
        self._names: dict[Cause, str] = {}

    def groups(
        self,
        by: By | str,
        *,
        cause: Cause | None = None,
        day: date | None = None,
        project: str | None = None,
        model: str | None = None,
        session: Location | None = None,
    ) -> list[Group]:
        """Days in order, and anything else dearest first. Each filter takes the `key` of a group."""
        by = By(by)
        rows = self._prompt_rows() if by is By.PROMPT else self.rows
        for narrowed, key in ((By.DAY, day), (By.PROJECT, project), (By.MODEL, model), (By.SESSION, session)):
            if key is not None:
                rows = [row for row in rows if _KEYS[narrowed](row) == key]
        groups = self._by_cause(rows, cause) if by is By.CAUSE else self._by_row(rows, by, cause)
        if by is By.DAY:
            return sorted(groups, key=attrgetter("key"))
        return sorted(groups, key=attrgetter("cost_usd"), reverse=True)

    def totals(self, by: By, rows: Iterable[Row]) -> dict[Any, float]:
        """What other rows come to under the keys of this breakdown's groups."""
        found = defaultdict[Any, float](float)
        for row in rows:
            if by is By.CAUSE:
                for part in row.parts:
                    found[self._key_of((part.kind, part.name))] += part.usd
            else:
                found[_KEYS[by](row)] += row.slice.usd
        return found

    def _by_row(self, rows: list[Row], by: By, cause: Cause | None) -> list[Group]:
        members = defaultdict[Any, list[Charged]](list)
        calls = defaultdict[Any, int](int)
        for row in rows:
            if cause is None:
                parts = row.parts or [_UNPRICED]
            else:
                parts = [part for part in row.parts if self._key_of((part.kind, part.name)) == cause]
            if parts:
                key = _KEYS[by](row)
                members[key] += [(row, part) for part in parts]
                calls[key] += row.slice.calls
        groups = [_group(by, key, charged) for key, charged in members.items()]
        for group in groups if cause is None else ():
            group.count = calls[group.key]
        return groups

    def _by_cause(self, rows: list[Row], only: Cause | None) -> list[Group]:
        charged = self._charged if rows is self.rows else _by_own_cause(rows)
        members = defaultdict[Cause, list[Cause]](list)
        for cause in charged:
            members[self._key_of(cause)].append(cause)
        kinds_with_names = {kind for kind, name in self._named if kind in _POOLED_KINDS and name}
        groups = []
        for key, causes in members.items():
            if only not in (None, key):
                continue
            kind, name = key
            group = _group(By.CAUSE, key, [item for cause in causes for item in charged[cause]])
            group.kind = kind
            group.name = self._name_of(key)
            group.is_rest = not name and kind in kinds_with_names
            if kind in _LISTED_KINDS and not name:
                costs = {cause: _cost_of(charged[cause]) for cause in causes if cause[1]}
                group.largest = list(
                    map(self._name_of, heapq.nlargest(_LISTED_NAMES, costs, costs.__getitem__))
                )
            groups.append(group)
        return groups

    def _key_of(self, cause: Cause) -> Cause:
        return cause if cause in self._named else (cause[0], "")

    @functools.cached_property
    def _charged(self) -> dict[Cause, list[Charged]]:
        return _by_own_cause(self.rows)

    @functools.cached_property
    def _named(self) -> set[Cause]:
        """The causes that have groups of their own."""
        least = _LEAST_NAMED_SHARE * self.total
        return {
            (kind, name)
            for (kind, name), charged in self._charged.items()
            if kind is not CauseKind.POLLING and (kind not in _POOLED_KINDS or _cost_of(charged) >= least)
        }

    def _name_of(self, cause: Cause) -> str:
        if not is_hidden(cause[1]):
            return cause[1]
        if cause not in self._names:
            dearest_first = sorted(self._charged[cause], key=lambda item: item[1].usd, reverse=True)
            self._names[cause] = revealed(cause, [row.session.bill for row, _ in dearest_first])
        return self._names[cause]


def _cost_of(charged: list[Charged]) -> float:
    return sum([part.usd for _, part in charged])


def breakdown_of_requests(weighted: dict[Counted, list[tuple[Request, float]]]) -> Breakdown:
    """Some requests of each session, with the factor that each one's cost is multiplied by."""
    rows = [
        Row(session, piece)
        for session, requests in weighted.items()
        for piece in weighted_slices(session.bill, requests)
    ]
    return Breakdown(rows, lambda: [row for item in weighted.items() for row in rows_by_prompt(*item)])


def rows_by_prompt(session: Counted, weighted: Iterable[tuple[Request, float]]) -> list[Row]:
    """A sub-agent's requests go to the prompt that its session was answering at the time."""
    members = defaultdict[int, list[tuple[Request, float]]](list)
    for request, weight in weighted:
        if session.parent:
            prompt = bisect.bisect_right(session.root.bill.details.prompt_times, request.time)
        else:
            prompt = request.prompt
        members[prompt].append((request, weight))
    return [
        Row(session, piece, prompt)
        for prompt, requests in members.items()
        for piece in weighted_slices(session.bill, requests)
    ]


@functools.lru_cache(4096)
def project_of(cwd: str) -> str:
    """The folder of the repository that a session worked in. Its worktrees count as the same project."""
    folder = local_folder(cwd)
    return str(repository_root(folder)) if folder else cwd


def _root_of(row: Row) -> Bill:
    return row.session.root.bill


_KEYS: dict[By, Callable[[Row], Any]] = {
    By.DAY: lambda row: row.slice.day,
    By.PROJECT: lambda row: project_of(_root_of(row).cwd),
    By.MODEL: lambda row: row.slice.model,
    By.SESSION: lambda row: _root_of(row).location,
    By.PROMPT: lambda row: (_root_of(row).location, row.prompt),
}
