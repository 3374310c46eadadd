"""For each block, how many calls carried it and what that cost."""

from dataclasses import dataclass

from ctxtop.core.analysis.advice.forecast import prefix_tokens
from ctxtop.core.analysis.prices.prices import PriceList, has_flat_cache
from ctxtop.core.base.errors import Cancelled
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.model.records import Block, Category
from ctxtop.core.session.ledger import Ledger

_CARRIED = (Category.TOOL_DEFINITIONS, Category.TOOL_RESULTS, Category.IMAGES)


@dataclass(slots=True)
class Carried:
    entered: int
    tokens: int
    """When it entered."""
    left: int | None = None
    """The first call that no longer held it."""
    calls: int = 0
    token_calls: int = 0
    dollars: float = 0


class Carrying:
    """Tools' definitions and results up to a call, in one pass: time grows with blocks plus calls."""

    def __init__(
        self, ledger: Ledger, number: int, prices: PriceList, cancelled: IsCancelled | None = None
    ) -> None:
        self.number = number
        self.blocks: dict[Block, Carried] = {}
        """In order of arrival."""
        self.priced = True
        """False if any call's model has no price. No dollar figure means anything then."""
        # The cost of carrying one token through every call so far, in the prefix and after it.
        self._front, self._middle = [0.0], [0.0]
        self._held: dict[Block, tuple[int, int]] = {}
        entries = ledger.entries[:number]
        flat = has_flat_cache([entry.call.usage for entry in entries])
        for entry in entries:
            if cancelled and cancelled():
                raise Cancelled
            now, usage = entry.number, entry.call.usage
            entered = ledger.window(1) if now == 1 else entry.entered
            front = middle = fresh = 0.0
            rates = prices.rates(entry.call)
            if rates and flat:
                front = middle = fresh = rates.prompt_cost(usage) / max(1, usage.prompt)
            elif rates:
                prefix, old = max(1, prefix_tokens(entry)), usage.prompt - sum(entered.values())
                front = middle = rates.first(prefix, usage) / prefix
                if old > prefix:
                    middle = (rates.first(old, usage) - front * prefix) / (old - prefix)
                fresh = (rates.prompt_cost(usage) - rates.first(old, usage)) / max(1, usage.prompt - old)
            self.priced &= rates is not None
            self._front.append(self._front[-1] + front)
            self._middle.append(self._middle[-1] + middle)
            for block in entry.left:
                if self._settle(block, now):
                    self.blocks[block].left = now
            for block, tokens in entry.resized.items():
                if self._settle(block, now):
                    self._held[block] = now, tokens
            for block, tokens in entered.items():
                if block.tool and block.category in _CARRIED:
                    carried = self.blocks.setdefault(block, Carried(now, tokens))
                    carried.left, self._held[block] = None, (now, tokens)
                    if block.category is not Category.TOOL_DEFINITIONS:
                        carried.dollars += tokens * (fresh - middle)
        for block in list(self._held):
            self._settle(block, number + 1)

    def prefix_cost(self, tokens: int) -> float:
        """Of so many tokens near the start of every call."""
        return tokens * self._front[-1]

    def cost_since(self, carried: Carried, call: int) -> float:
        end = carried.left or self.number + 1
        return carried.tokens * (self._middle[end - 1] - self._middle[call - 1])

    def _settle(self, block: Block, now: int) -> bool:
        if block not in self._held:
            return False
        (since, tokens), carried = self._held.pop(block), self.blocks[block]
        running = self._front if block.category is Category.TOOL_DEFINITIONS else self._middle
        carried.calls += now - since
        carried.token_calls += tokens * (now - since)
        carried.dollars += tokens * (running[now - 1] - running[since - 1])
        return True
