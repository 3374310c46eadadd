"""What tokens cost: genai-prices at each call's date and tier, under the user's overrides."""

import functools
import itertools
import math
import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from ctxtop.core.analysis.costs.money import total
from ctxtop.core.model.catalogue import ListedModel, Steps, listed_model
from ctxtop.core.model.records import Call, Charge, Usage, parse_time
from ctxtop.core.model.tokens.families import GPT, claude_version, family_of
from ctxtop.core.session.overrides import NO_OVERRIDES, Overrides

if TYPE_CHECKING:
    from ctxtop.core.session.session import Session

# Where there is no price for it, a cache changes nothing.
_FALLBACKS = {"cache_read": "input", "cache_write": "input", "cache_write_1h": "cache_write"}
# For models whose entry in genai-prices has no price for the service.
_USUAL_SERVICE_FACTORS = {"priority": 2, "fast": 2, "flex": 0.5, "batch": 0.5}
_US_ONLY_FACTOR = 1.1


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


class _Schedule(NamedTuple):
    """A model's prices at one time, for one kind of service."""

    tiers: list[tuple[int, Rates]]
    """The rates for a prompt larger than each size, largest first. Empty if the model has no price."""
    web_search_usd: float = 0.0

    def rates(self, prompt_tokens: int) -> Rates | None:
        for start, rates in self.tiers:
            if prompt_tokens > start:
                return rates
        return None


class PriceList:
    """Remembers its look-ups, so make one for each job. An unknown model has no price."""

    def __init__(self, overrides: Overrides = NO_OVERRIDES) -> None:
        self._overrides = overrides
        self._schedules: dict[tuple[str, ...], _Schedule] = {}

    def rates(self, call: Call, prompt_tokens: int | None = None) -> Rates | None:
        """What the call's own prompt and reply were charged at, or would be if it had `prompt_tokens`."""
        if not call.usage.reported:  # How much of it a cache served is unknown.
            return None
        provider = call.setup.provider
        if call.billed:
            work = [charge for charge in call.billed if charge.purpose == "work"]
            own = (work or call.billed)[-1]
            schedule = self._schedule(call.model, provider, call.timestamp, _service(own), own.region)
        else:
            schedule = self._schedule(call.model, provider, call.timestamp)
        return schedule.rates(call.usage.prompt if prompt_tokens is None else prompt_tokens)

    def cost(self, call: Call) -> float | None:
        """All that a call was billed, which can be several requests and web searches."""
        if call.billed:
            return total(map(self.charge_cost, call.charges))
        rates = self.rates(call)
        return rates.cost(call.usage) if rates else None

    def charge_cost(self, charge: Charge) -> float | None:
        """One request at list prices; without them, what the agent itself worked out, if anything."""
        schedule = self._schedule(
            charge.model, charge.provider, charge.timestamp, _service(charge), charge.region
        )
        rates = schedule.rates(charge.usage.prompt // charge.requests) if charge.usage.reported else None
        if rates is None:
            return charge.recorded_usd or None
        return rates.cost(charge.usage) + charge.web_searches * schedule.web_search_usd

    def session_cost(self, session: "Session", through: int | None = None, *, after: int = 0) -> float | None:
        """A session's bill up to a call, with the requests that are no calls, such as cache warming.

        A stray call with no usage counts for nothing. With `after`, it is what has been added
        since `session_cost(session, after)`.
        """
        entries = session.ledger.entries
        has_totals = any(charge.purpose == "total" for charge in session.reader.side_charges)
        has_usage = has_totals or session.ledger.unreported < len(entries)
        chosen = (entry.call for entry in entries[after:through])
        calls = (self.cost(call) for call in chosen if call.usage.reported or call.billed or not has_usage)
        first = after + 1 if after else 0
        last = math.inf if through is None else through
        others = (charge for charge in session.reader.side_charges if first <= charge.after_call <= last)
        return total(itertools.chain(calls, map(self.charge_cost, others)))

    def _schedule(
        self, model: str, provider: str, timestamp: str, service: str = "", region: str = ""
    ) -> _Schedule:
        hour = timestamp[: len("2026-01-01T00")]
        key = (model, provider, hour, service, region)
        if key not in self._schedules:
            self._schedules[key] = self._look_up(model, provider, timestamp, service, region)
        return self._schedules[key]

    def _look_up(self, model: str, provider: str, timestamp: str, service: str, region: str) -> _Schedule:
        override = self._overrides.for_model(model)
        listed = listed_model(model, provider)
        period = listed.prices_at(parse_time(timestamp) or datetime.now(UTC)) if listed else None
        prices = dict(period.tokens) if period else {}
        for name in Rates._fields:
            if (price := getattr(override, name)) is not None:
                prices[name] = [(-1, price)]  # One step, for a prompt of any size.
        if "input" not in prices or "output" not in prices:
            return _Schedule([])
        for name, fallback in _FALLBACKS.items():
            prices.setdefault(name, prices[fallback])
        factor = _service_factor(model, listed, service) * (_US_ONLY_FACTOR if region == "us" else 1)
        starts = sorted({start for steps in prices.values() for start, _ in steps}, reverse=True)
        tiers = []
        for start in starts:
            per_token = {name: _price_above(start, steps) * factor / 1e6 for name, steps in prices.items()}
            tiers.append((start, Rates(**per_token)))
        return _Schedule(tiers, period.web_search_usd if period else 0.0)


def _service(charge: Charge) -> str:
    return "fast" if charge.fast else charge.tier


def _service_factor(model: str, listed: ListedModel | None, service: str) -> float:
    """What a kind of service costs as a multiple of the standard one."""
    if listed and service in listed.service_factors:
        return listed.service_factors[service]
    if claude := claude_version(model):  # Anthropic's priority tier is a commitment, at the standard rates.
        line, generation = claude
        has_fast_mode = line == "opus" and generation >= (4, 6)
        if service != "fast" or not has_fast_mode:
            return 1
        return 6 if generation < (4, 8) else 2
    return _USUAL_SERVICE_FACTORS.get(service, 1)


def _price_above(start: int, steps: Steps) -> float:
    """The price for a prompt just larger than `start` tokens."""
    return next(price for step, price in reversed(steps) if step <= start)


# How long each provider keeps a prompt in its cache, by its own documentation.

_MINUTE = 60
_HOUR = 3600
_GPT_GENERATION = re.compile(r"gpt-(\d+)(?:\.(\d+))?")


def cache_lifetime_seconds(call: Call) -> int | None:
    """How long the cache that a call wrote or read lasts unused. None where the provider does not say.

    For Claude, give the last call that wrote to the cache, since only a write shows which kind is in use.
    """
    return _HOUR if call.usage.cache_write_1h else _usual_lifetime(call.model)


@functools.lru_cache(256)
def _usual_lifetime(model: str) -> int | None:
    if claude_version(model):
        return 5 * _MINUTE
    if family_of(model) is not GPT or "gpt-oss" in model:
        return None
    found = _GPT_GENERATION.search(model.lower())
    generation = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    if generation >= (5, 6):
        return 30 * _MINUTE
    # GPT-5.5 has only extended retention. Earlier models' caches were seen to lapse like the in-memory kind.
    return 24 * _HOUR if generation == (5, 5) else 10 * _MINUTE
