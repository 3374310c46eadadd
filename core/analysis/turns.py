"""What each of the person's prompts led to: its calls, the growth of the window, and the cost."""

import bisect
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.analysis.call_patterns import delegates
from ctxtop.core.analysis.costs.compactions import unrecorded_summaries
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.usage.bills import count_once
from ctxtop.core.analysis.usage.gathering import gather_bills
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Prompt, parse_time
from ctxtop.core.session.breakdown import answers_earlier_call
from ctxtop.core.session.overrides import Overrides
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session

_FIRST_CALL = attrgetter("prompt.first_call")


class Turn(Struct, eq=False):
    """A prompt, and the calls from it to the next."""

    number: int
    prompt: Prompt
    calls: int = 0
    added_tokens: int = 0
    """What the window grew by. A compaction on the way takes nothing off."""
    cost_usd: float | None = None
    """With the sub-agents and compactions that it led to."""
    compactions: int = 0


class _Extra(NamedTuple):
    """A request that is not one of the session's own calls."""

    time: float
    usd: float
    turn: Turn | None


class Turns:
    """Keeps a growing session's turns and its whole cost, without going over its old calls again."""

    def __init__(self, session: Session, overrides: Overrides) -> None:
        self.turns: list[Turn] = []
        self.own_usd: float | None = None
        """Of the session's own thread: all that has a price, and its compactions' own requests."""
        self.subagents_usd = 0.0
        self._session = session
        self._reader = session.reader
        self._ledger = session.ledger
        self._overrides = overrides
        self._prices = PriceList(overrides)
        self._calls = self._prompts = self._started = 0
        self._calls_usd: float | None = None
        self._extras: list[_Extra] = []
        self._subagents: list[Location] | None = None
        self._delegates = False
        self._identities: list[int] = []

    @property
    def cost_usd(self) -> float | None:
        """The session's bill, with its sub-agents. None if nothing has a price."""
        return (self.own_usd or 0) + self.subagents_usd if self.subagents_usd else self.own_usd

    def usd_since(self, moment: float) -> float:
        """What the session and its sub-agents have spent since a Unix time."""
        usd = sum(extra.usd for extra in self._extras if extra.time >= moment)
        for entry in reversed(self._ledger.entries):
            if _unix_time(entry.call.timestamp) < moment:
                break
            usd += self._prices.cost(entry.call) or 0
        return usd

    def is_of(self, session: Session) -> bool:
        """False once the session has started over."""
        return session.reader is self._reader and session.ledger is self._ledger

    def catch_up(self) -> None:
        for prompt in self._reader.prompts[self._prompts :]:
            self._prompts += 1
            if not prompt.inherited:
                self.turns.append(Turn(len(self.turns) + 1, prompt))
        entries = self._ledger.entries[self._calls :]
        openings = {compaction.before_call for compaction in self._reader.compactions} if entries else set()
        for entry in entries:
            self._add(entry, entry.number in openings)
            self._delegates = self._delegates or delegates(entry.call)
        self._calls += len(entries)
        own = list(self._own_extras())
        delegated = list(self._subagents_requests())
        self.own_usd = (self._calls_usd or 0) + sum(extra.usd for extra in own) if own else self._calls_usd
        self.subagents_usd = sum(extra.usd for extra in delegated)
        self._replace_extras(own + delegated)

    def _own_extras(self) -> Iterator[_Extra]:
        for charge in (*self._reader.side_charges, *unrecorded_summaries(self._session)):
            if (usd := self._prices.charge_cost(charge)) is not None:
                place = bisect.bisect_right(self.turns, charge.after_call, key=_FIRST_CALL)
                yield _Extra(_unix_time(charge.timestamp), usd, self.turns[place - 1] if place else None)

    def _subagents_requests(self) -> Iterator[_Extra]:
        """From the bills that `usage` caches, so only a sub-agent that has grown is read."""
        if self._subagents is None or self._delegates:
            self._subagents = [subagent.location for subagent in self._reader.subagents()]
        if not self._subagents:
            return
        self._identities += [entry.call.identity for entry in self._ledger.entries[len(self._identities) :]]
        own_calls = set(self._identities)
        starts = [_unix_time(turn.prompt.timestamp) for turn in self.turns]
        for subagent in count_once(gather_bills(self._subagents, self._overrides, Job()).bills):
            for request in subagent.requests:
                if request.usd and request.identity not in own_calls:
                    place = bisect.bisect_right(starts, request.time)
                    yield _Extra(request.time, request.usd, self.turns[place - 1] if place else None)

    def _replace_extras(self, extras: list[_Extra]) -> None:
        for sign, charged in ((-1, self._extras), (1, extras)):
            for extra in charged:
                if extra.turn:
                    extra.turn.cost_usd = (extra.turn.cost_usd or 0) + sign * extra.usd
        self._extras = extras

    def _add(self, entry: Entry, after_compaction: bool) -> None:
        turns = self.turns
        cost = self._prices.cost(entry.call)
        if cost is not None:
            self._calls_usd = (self._calls_usd or 0) + cost
        growth = 0 if after_compaction or entry.number == 1 else max(0, entry.growth)
        earlier = self._started
        while self._started < len(turns) and turns[self._started].prompt.first_call <= entry.number:
            self._started += 1
        if not self._started:
            return
        if self._started > earlier:
            # This step also holds the last answer to the prompt before.
            answer = min(growth, sum(size for b, size in entry.entered.items() if answers_earlier_call(b)))
            if earlier:
                turns[earlier - 1].added_tokens += answer
            growth -= answer
            for turn in turns[earlier : self._started]:
                typed = entry.entered.get(turn.prompt.block, 0)
                turn.added_tokens += typed
                growth = max(0, growth - typed)
        turn = turns[self._started - 1]
        turn.calls += 1
        turn.added_tokens += growth
        turn.compactions += after_compaction
        if cost is not None:
            turn.cost_usd = (turn.cost_usd or 0) + cost


def whole_cost(session: Session, overrides: Overrides) -> float | None:
    """A session's bill, with its sub-agents and its compactions' own requests."""
    turns = Turns(session, overrides)
    turns.catch_up()
    return turns.cost_usd


def _unix_time(timestamp: str) -> float:
    moment = parse_time(timestamp)
    return moment.timestamp() if moment else 0.0
