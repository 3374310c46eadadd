"""What each of the person's prompts led to: its calls, the growth of the window, and the cost."""

from msgspec import Struct

from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.model.records import Prompt
from ctxtop.core.session.breakdown import answers_earlier_call
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session


class Turn(Struct, eq=False):
    """A prompt, and the calls from it to the next."""

    number: int
    prompt: Prompt
    calls: int = 0
    added_tokens: int = 0
    """What the window grew by. A compaction on the way takes nothing off."""
    cost_usd: float | None = None
    compactions: int = 0


class Turns:
    """Keeps a growing session's turns and cost, at a price that depends only on what is new."""

    def __init__(self, session: Session, prices: PriceList) -> None:
        self.turns: list[Turn] = []
        self.cost_usd: float | None = None
        """Of all that has a price, requests that are no calls included."""
        self._reader = session.reader
        self._ledger = session.ledger
        self._prices = prices
        self._calls = self._prompts = self._started = self._side_charges = 0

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
        self._calls += len(entries)
        for charge in self._reader.side_charges[self._side_charges :]:
            self._side_charges += 1
            if (cost := self._prices.charge_cost(charge)) is not None:
                self.cost_usd = (self.cost_usd or 0) + cost

    def _add(self, entry: Entry, after_compaction: bool) -> None:
        turns = self.turns
        cost = self._prices.cost(entry.call)
        if cost is not None:
            self.cost_usd = (self.cost_usd or 0) + cost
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
