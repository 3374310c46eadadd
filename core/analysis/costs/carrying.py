"""What it cost to carry a token through each call, and so what each block cost while it stayed."""

import itertools

from msgspec import Struct

from ctxtop.core.analysis.costs.prices import PriceList, Rates
from ctxtop.core.model.records import Block, Category
from ctxtop.core.session.ledger import Ledger
from ctxtop.core.session.reconciler import Entry

_CARRIED = frozenset((Category.TOOL_DEFINITIONS, Category.TOOL_CALLS, Category.TOOL_RESULTS, Category.IMAGES))
# A cache ends a few tokens short of the prompt that wrote it.
_UNCACHED_TAIL_TOKENS = 16


class TokenPrices(Struct, frozen=True, gc=False):
    """What one call paid for a token in each part of its prompt. A cache serves the start first."""

    prefix: float = 0.0
    history: float = 0.0
    new: float = 0.0


class Carried(Struct, gc=False):
    entered: int
    tokens: int
    """When it entered."""
    left: int | None = None
    """The first call that no longer held it."""
    calls: int = 0
    token_calls: int = 0
    dollars: float = 0

    def is_held_at(self, call: int) -> bool:
        return self.entered <= call and (self.left is None or call < self.left)


class Carrying:
    """What it cost to keep blocks in the window, up to a call.

    It covers tools' definitions, calls and results, and instructions of known origin.
    """

    def __init__(self, ledger: Ledger, number: int, prices: PriceList) -> None:
        entries = ledger.entries[:number]
        self.rates = [prices.rates(entry.call) for entry in entries]
        self.number = number
        self.priced = any(self.rates)
        """Some call has a price. Those that have none add nothing to a figure in dollars."""
        self.token_prices = [
            _token_prices(entry, rate) if rate else TokenPrices()
            for entry, rate in zip(entries, self.rates, strict=True)
        ]
        """Call N's are at N - 1."""
        # Running totals: what one token cost over the first N calls is at N.
        self._in_prefix = [0.0, *itertools.accumulate(paid.prefix for paid in self.token_prices)]
        self._in_history = [0.0, *itertools.accumulate(paid.history for paid in self.token_prices)]
        self.blocks = dict(sorted(self._carry(ledger).items(), key=lambda item: item[1].entered))
        """In order of arrival."""

    def prefix_cost(self, tokens: int) -> float:
        """The cost of so many tokens near the start of every call."""
        return tokens * self._in_prefix[-1]

    def _carry(self, ledger: Ledger) -> dict[Block, Carried]:
        blocks: dict[Block, Carried] = {}
        for block, tokens, calls, arrives, leaves in ledger.spans(self.number):
            is_covered = block.provenance or (block.tool and block.category in _CARRIED)
            if not is_covered:
                continue
            if (carried := blocks.get(block)) is None:
                carried = blocks[block] = Carried(calls.start, tokens)
            carried.left = calls.stop if leaves else None
            carried.calls += len(calls)
            carried.token_calls += tokens * len(calls)
            is_prefix = block.category is Category.TOOL_DEFINITIONS
            running = self._in_prefix if is_prefix else self._in_history
            carried.dollars += tokens * (running[calls.stop - 1] - running[calls.start - 1])
            if arrives and not is_prefix:  # Its first call paid the price of new tokens.
                first = self.token_prices[calls.start - 1]
                carried.dollars += tokens * (first.new - first.history)
        return blocks


def _token_prices(entry: Entry, rates: Rates) -> TokenPrices:
    usage = entry.call.usage
    read_price = rates.cache_read
    fresh_price = rates.fresh(usage)
    cached = usage.cache_read
    old = usage.prompt - sum(entry.entered.values())
    if old > 0 and abs(old - cached) <= _UNCACHED_TAIL_TOKENS:  # The usual hit.
        return TokenPrices(prefix=read_price, history=read_price, new=fresh_price)
    prefix = entry.prefix_tokens
    old = max(prefix, old)

    def price_between(start: int, end: int) -> float:
        """The mean price of the tokens between two places in the prompt."""
        if end <= start:
            return read_price if cached >= start > 0 else fresh_price
        served = min(max(cached, start), end) - start
        return fresh_price + (read_price - fresh_price) * served / (end - start)

    return TokenPrices(price_between(0, prefix), price_between(prefix, old), price_between(old, usage.prompt))
