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

# A smaller file, command, server or reason for a miss is counted with the rest of its kind.
_LEAST_NAMED_SHARE = 0.01
_POOLED_KINDS = (CauseKind.FILES, CauseKind.RESULTS, CauseKind.PREFIX, CauseKind.CACHE_MISS)
_LISTED_KINDS = (CauseKind.FILES, CauseKind.RESULTS, CauseKind.POLLING)
_LISTED_NAMES = 3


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
        return Period(self.first - timedelta(self.days), self.first - timedelta(1))

    @property
    def start_time(self) -> float:
        return datetime.combine(self.first, datetime.min.time()).timestamp()

    @property
    def end_time(self) -> float:
        return datetime.combine(self.last, datetime.max.time()).timestamp()

    def holds(self, day: date) -> bool:
        return self.first <= day <= self.last


class Row(Struct, gc=False):
    """A slice of one transcript's bill, or the part of it that one prompt led to."""

    session: Counted
    slice: Slice
    prompt: int = 0

    @property
    def parts(self) -> list[Part]:
        """To its session a sub-agent is one cause. Only its polling is set apart, as waste."""
        parts = self.slice.parts
        if self.session.parent is None:
            return parts
        polls = [part for part in parts if part.kind is CauseKind.POLLING]
        rest = self.slice.usd - sum(part.usd for part in polls)
        last_call = max((part.call for part in parts), default=0)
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


class _Tally:
    """Adds up one group."""

    def __init__(self, by: By, key: Any) -> None:
        self.group = Group(by, key)
        self.sessions: set[Counted] = set()
        self._dearest: tuple[Row, Part] | None = None

    def add(self, row: Row, parts: list[Part]) -> None:
        group = self.group
        self.sessions.add(row.session)
        for part in parts:
            group.cost_usd += part.usd
            group.by_kind[part.kind] = group.by_kind.get(part.kind, 0.0) + part.usd
            if self._dearest is None or part.usd > self._dearest[1].usd:
                self._dearest = row, part
            if part.kind is CauseKind.COMPACTION:
                group.estimated_usd += min(part.usd, row.slice.estimated_usd)
        if not parts and self._dearest is None:
            self._dearest = row, Part(CauseKind.OTHER, "")

    def finished(self) -> Group:
        group = self.group
        group.sessions = len({session.root for session in self.sessions})
        group.kind = max(group.by_kind, key=group.by_kind.__getitem__, default=None)
        if self._dearest:
            row, part = self._dearest
            root = row.session.root.bill
            group.agent = root.agent
            group.project = project_of(root.cwd)
            group.session_id = root.id
            group.location = row.session.bill.location
            group.call = part.call
        return group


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
                    found[self._key_of(part)] += part.usd
            else:
                found[_KEYS[by](row)] += row.slice.usd
        return found

    def _by_row(self, rows: list[Row], by: By, cause: Cause | None) -> list[Group]:
        tallies: dict[Any, _Tally] = {}
        for row in rows:
            parts = row.parts
            if cause is not None:
                parts = [part for part in parts if self._key_of(part) == cause]
            if parts or cause is None:
                key = _KEYS[by](row)
                tally = tallies.get(key) or tallies.setdefault(key, _Tally(by, key))
                tally.add(row, parts)
                tally.group.count += row.slice.calls if cause is None else sum(part.count for part in parts)
        return [tally.finished() for tally in tallies.values()]

    def _by_cause(self, rows: list[Row], cause: Cause | None) -> list[Group]:
        tallies: dict[Cause, _Tally] = {}
        costs = defaultdict[Cause, float](float)
        holders = defaultdict[Cause, list[Bill]](list)
        for row in rows:
            members = defaultdict[Cause, list[Part]](list)
            for part in row.parts:
                members[self._key_of(part)].append(part)
                if part.name:
                    costs[part.kind, part.name] += part.usd
                    holders[part.kind, part.name].append(row.session.bill)
            for key, parts in members.items():
                tally = tallies.get(key) or tallies.setdefault(key, _Tally(By.CAUSE, key))
                tally.add(row, parts)
                tally.group.count += sum(part.count for part in parts)
        groups = [tally.finished() for key, tally in tallies.items() if cause in (None, key)]
        kinds_with_names = {kind for kind, name in self._named if kind in _POOLED_KINDS and name}
        for group in groups:
            kind, name = group.key
            group.is_rest = not name and kind in kinds_with_names
            group.name = self._name_of(group.key, holders[group.key])
            if kind in _LISTED_KINDS and not name:
                pooled = (cause for cause in costs if cause[0] is kind and cause not in self._named)
                largest = heapq.nlargest(_LISTED_NAMES, pooled, key=costs.__getitem__)
                group.largest = [self._name_of(cause, holders[cause]) for cause in largest]
        return groups

    def _key_of(self, part: Part) -> Cause:
        cause = part.kind, part.name
        return cause if cause in self._named else (part.kind, "")

    @functools.cached_property
    def _named(self) -> set[Cause]:
        """The causes that have groups of their own."""
        costs = defaultdict[Cause, float](float)
        for row in self.rows:
            for part in row.parts:
                costs[part.kind, part.name] += part.usd
        least = _LEAST_NAMED_SHARE * self.total
        return {
            (kind, name)
            for (kind, name), usd in costs.items()
            if kind is not CauseKind.POLLING and (kind not in _POOLED_KINDS or usd >= least)
        }

    def _name_of(self, cause: Cause, bills: list[Bill]) -> str:
        if not is_hidden(cause[1]):
            return cause[1]
        if cause not in self._names:
            self._names[cause] = revealed(cause, bills)
        return self._names[cause]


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
