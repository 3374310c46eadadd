"""What tokens cost: genai-prices at each call's date and tier, under the user's overrides."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ctxtop.core.model.catalogue import listing_of
from ctxtop.core.model.records import Call, Usage, parse_time
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, override_for

_SAME_SHARE = 0.002


class Rates(NamedTuple):
    """Dollars for one token."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float

    def prompt_cost(self, usage: Usage) -> float:
        hour = min(usage.cache_write_1h, usage.cache_write)
        return (
            max(0, usage.prompt - usage.cache_read - usage.cache_write) * self.input
            + usage.cache_read * self.cache_read
            + (usage.cache_write - hour) * self.cache_write
            + hour * self.cache_write_1h
        )

    def cost(self, usage: Usage) -> float:
        return self.prompt_cost(usage) + usage.output * self.output

    def fresh(self, usage: Usage) -> float:
        """What a call paid for each token that it did not find in the cache."""
        tokens = usage.prompt - usage.cache_read
        if tokens <= 0:
            return self.input
        return (self.prompt_cost(usage) - usage.cache_read * self.cache_read) / tokens

    def first(self, tokens: int, usage: Usage) -> float:
        """What a call paid for the start of its prompt, which is the part that a cache serves."""
        cached = min(tokens, usage.cache_read)
        return cached * self.cache_read + (tokens - cached) * self.fresh(usage)


def has_flat_cache(usages: Sequence[Usage]) -> bool:
    """Whether the same share of every prompt is reported as cached, however the prompt grows.

    Such figures do not follow the start of the prompt as a real cache's do, so every token has that share.
    """
    shares = [usage.cache_read / usage.prompt for usage in usages if usage.prompt]
    return len({usage.prompt for usage in usages}) > 1 and max(shares) - min(shares) < _SAME_SHARE


class PriceList:
    """Remembers its look-ups, so make one for each job. An unknown model has no price."""

    def __init__(self, given: Override = NO_OVERRIDE) -> None:
        self._given = given
        self._tiers: dict[tuple[str, str], list[tuple[int, Rates]]] = {}

    def rates(self, call: Call, prompt_tokens: int | None = None) -> Rates | None:
        """At the call's own size, or as if its prompt had been `prompt_tokens`."""
        if not call.usage.reported:  # How much of it a cache served is unknown.
            return None
        key = call.model, call.timestamp[:13]
        if key not in self._tiers:
            self._tiers[key] = self._look_up(call.model, call.timestamp)
        size = call.usage.prompt if prompt_tokens is None else prompt_tokens
        return next((rates for start, rates in self._tiers[key] if size > start), None)

    def cost(self, call: Call) -> float | None:
        rates = self.rates(call)
        return rates and rates.cost(call.usage)

    def _look_up(self, model: str, timestamp: str) -> list[tuple[int, Rates]]:
        """Each tier's start and rates, highest first."""
        user = override_for(model, self._given)
        listing = listing_of(model)
        listed = listing.get_prices(parse_time(timestamp) or datetime.now(UTC)) if listing else None
        prices = [
            getattr(listed, f"{name}_mtok", None) if getattr(user, name) is None else getattr(user, name)
            for name in Rates._fields
        ]
        if prices[0] is None or prices[1] is None:
            return []
        # Where there is no price for it, a cache changes nothing.
        for place, fallback in ((2, 0), (3, 0), (4, 3)):
            prices[place] = prices[fallback] if prices[place] is None else prices[place]
        starts = {-1, *(tier.start for price in prices for tier in getattr(price, "tiers", ()))}
        return [(start, Rates(*(_above(start, p) for p in prices))) for start in sorted(starts, reverse=True)]


def _above(start: int, price: Any) -> float:
    if hasattr(price, "tiers"):
        price = next((tier.price for tier in reversed(price.tiers) if tier.start <= start), price.base)
    return float(price) / 1e6
