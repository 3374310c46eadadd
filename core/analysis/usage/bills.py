"""A session's bill in the form in which it is cached, and counting each request once over many bills."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from pathlib import Path

import msgspec
from msgspec import Struct

from ctxtop.core.model.causes import CauseKind
from ctxtop.core.model.listing import Location
from ctxtop.core.model.quota import QuotaReading


class Part(Struct, array_like=True, gc=False):
    """What one cause cost in one slice."""

    kind: CauseKind
    name: str
    """A file's or a command's is hidden: see `names`."""
    usd: float = 0.0
    count: int = 0
    """How often it happened: misses, polls, compactions, uses of a tool."""
    call: int = 0
    """The call that is most to blame: where the most was paid at once, or the largest block came in."""


class Slice(Struct, array_like=True, gc=False):
    """A session's requests to one model on one day."""

    day: date
    """In local time."""
    model: str
    parts: list[Part]
    usd: float = 0.0
    estimated_usd: float = 0.0
    """The part that is for requests which are not on record."""
    calls: int = 0
    unpriced_calls: int = 0


class Request(Struct, array_like=True, gc=False):
    """A call, or another request that was billed."""

    identity: int
    time: float
    slice: int
    """Its place in the bill's slices."""
    call: int
    """Its number, or that of the call before it."""
    prompt: int
    """The number of the person's prompt that led to it, or 0."""
    usd: float | None
    by_kind: dict[CauseKind, float]
    prompt_tokens: int = 0
    """0 for a request that is no call."""
    standing_tokens: int = 0
    """The prefix and the instructions."""
    is_estimate: bool = False


NamePlace = list[tuple[int, int]]
"""The offset and length in the transcript of each piece of a name."""


class Details(Struct, array_like=True, gc=False):
    requests: list[Request]
    prompt_times: list[float]
    name_places: dict[str, NamePlace]


class Bill(Struct, array_like=True, eq=False, dict=True):
    """One transcript's own requests. Its sub-agents have their own bills."""

    path: str
    thread: str
    agent: str
    id: str
    parent_id: str
    cwd: str
    first_time: float
    last_time: float
    slices: list[Slice]
    identities: list[int]
    """Of its requests."""
    readings: list[QuotaReading]
    subagents: list[Location]
    packed_details: bytes
    """Most runs need the details of few sessions, so they are decoded on demand."""

    @functools.cached_property
    def location(self) -> Location:
        return Location(Path(self.path), self.thread)

    @functools.cached_property
    def details(self) -> Details:
        return msgspec.msgpack.decode(self.packed_details, type=Details)


class Counted(Struct, eq=False):
    """A bill among others: whose sub-agent it is, and which of its requests another file has too."""

    bill: Bill
    parent: "Counted | None" = None
    copies: frozenset[int] = frozenset()

    @property
    def root(self) -> "Counted":
        """The session that a person started."""
        return self.parent.root if self.parent else self

    @property
    def requests(self) -> list[Request]:
        return [request for request in self.bill.details.requests if request.identity not in self.copies]

    @property
    def slices(self) -> list[Slice]:
        if not self.copies:
            return self.bill.slices
        return weighted_slices(self.bill, ((request, 1.0) for request in self.requests))


def count_once(bills: Iterable[Bill]) -> list[Counted]:
    """Ties sub-agents to their sessions, and leaves each request to the oldest file that holds it.

    A copy starts when its original does, and goes on for longer.
    """
    ordered = sorted(
        bills, key=lambda bill: (bool(bill.parent_id), bill.first_time, bill.last_time, bill.path)
    )
    counted = []
    seen: set[int] = set()
    for bill in ordered:
        counted.append(Counted(bill, copies=frozenset(seen.intersection(bill.identities))))
        seen.update(bill.identities)
    by_id = {(entry.bill.agent, entry.bill.id): entry for entry in reversed(counted)}
    starters = {location: entry for entry in counted for location in entry.bill.subagents}
    for entry in counted:
        bill = entry.bill
        parent = by_id.get((bill.agent, bill.parent_id)) if bill.parent_id else None
        if parent is None and starters:
            parent = starters.get(bill.location)
        if parent and parent.root is not entry:  # Damaged files may name each other.
            entry.parent = parent
    return counted


def weighted_slices(bill: Bill, weighted: Iterable[tuple[Request, float]]) -> list[Slice]:
    """The slices of some of a bill's requests, with each request's cost multiplied by its weight.

    Each kind of cause is exact. Within a kind, files and commands keep the shares that they had that day.
    """
    members = defaultdict(list)
    for request, weight in weighted:
        members[request.slice].append((request, weight))
    return [_weighted_slice(bill.slices[place], chosen) for place, chosen in members.items()]


def _weighted_slice(whole: Slice, chosen: list[tuple[Request, float]]) -> Slice:
    result = Slice(whole.day, whole.model, [])
    wanted = defaultdict[CauseKind, float](float)
    for request, weight in chosen:
        usd = (request.usd or 0) * weight
        result.usd += usd
        result.estimated_usd += usd if request.is_estimate else 0
        result.calls += request.prompt_tokens > 0
        result.unpriced_calls += request.usd is None
        for kind, share in request.by_kind.items():
            wanted[kind] += share * weight
    held = defaultdict[CauseKind, float](float)
    for part in whole.parts:
        held[part.kind] += part.usd
    first_call = min(request.call for request, _ in chosen)
    last_call = max(request.call for request, _ in chosen)
    for part in whole.parts:
        if wanted[part.kind] and held[part.kind]:
            scale = wanted[part.kind] / held[part.kind]
            call = min(max(part.call, first_call), last_call)
            result.parts.append(Part(part.kind, part.name, part.usd * scale, round(part.count * scale), call))
    return result
