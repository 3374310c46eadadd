"""What genai-prices lists for a model: its window and its prices.

Importing that library takes longer than most commands do, so what it says of a model is cached.
"""

import functools
import os
import re
from datetime import UTC, datetime, time
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from ctxtop.core.base.cache import Cache
from ctxtop.core.base.paths import NO_FILE, FileStamp, file_stamp

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

Steps = list[tuple[int, float]]
"""Dollars for a million tokens in a prompt larger than each size, smallest first. The first size is -1."""

_TOKEN_PRICES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_SERVICE_KEYS = ("speed", "service_tier", "processing")


class PricePeriod(Struct):
    """Prices from a date on, or for some hours of each day."""

    tokens: dict[str, Steps]
    web_search_usd: float
    start_date: str = ""
    hours: tuple[str, str] | None = None

    def holds_at(self, moment: datetime) -> bool:
        day, _, clock = moment.astimezone(UTC).isoformat().partition("T")
        if self.hours is None:
            return day >= self.start_date
        start, end = self.hours
        return start <= clock < end if start <= end else clock >= start or clock < end


class ListedModel(Struct):
    window_tokens: int | None
    periods: list[PricePeriod]
    """A later one wins over an earlier one."""
    service_factors: dict[str, float]
    """What a service such as `fast`, `priority` or `flex` costs, as a multiple of the standard one."""

    def prices_at(self, moment: datetime) -> PricePeriod:
        return next((period for period in reversed(self.periods) if period.holds_at(moment)), self.periods[0])


@functools.lru_cache(256)
def listed_model(model: str) -> ListedModel | None:
    """The catalogue's entry for a model, or None if it has none."""
    cache = Cache("prices")
    state = str(catalogue_stamp())
    if saved := cache.get(model, state):
        return msgspec.json.Decoder(ListedModel | None).decode(saved)
    info = _look_up(model)
    listed = _converted(info) if info else None
    cache.put(model, state, msgspec.json.encode(listed))
    return listed


def listed_window(model: str) -> int | None:
    """The model's limit in tokens, as its maker gives it."""
    listed = listed_model(model) if model else None
    return listed.window_tokens if listed else None


@functools.cache
def catalogue_stamp() -> FileStamp:
    """The stamp of the library's data, which changes when the library is upgraded."""
    spec = PathFinder.find_spec("genai_prices")
    if spec is None or spec.origin is None:
        return NO_FILE
    return file_stamp(os.path.join(os.path.dirname(spec.origin), "data.py"))


def _look_up(model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    # Gateways and clouds wrap the maker's id: `anthropic/claude-opus-4.6`, `us.anthropic.claude-…-v1:0`.
    bare = re.sub(r"^.*(/|anthropic\.)|(-v\d(:\d)?|@.*|\[1m\])$", "", model.lower())
    for name in (model, bare, bare.replace(".", "-") if "claude" in bare else bare):
        try:
            return get_snapshot().find_provider_model(name, None, None, None)[1]
        except LookupError:
            continue
    return None


def _converted(info: "ModelInfo") -> ListedModel:
    if isinstance(info.prices, list):
        periods = [_period(dated.prices, dated.constraint) for dated in info.prices]
    else:
        periods = [_period(info.prices, None)]
    # The library dates a service's prices from when it began to list them, so today's ratio is used.
    now = datetime.now(UTC)
    standard = _base_input(info.get_prices(now))
    factors = {
        service: _base_input(info.get_prices(now, {key: service})) / standard
        for variant in info.price_variants or ()
        for key, service in variant.when.items()
        if key in _SERVICE_KEYS and isinstance(service, str) and standard
    }
    return ListedModel(info.context_window, periods, factors)


def _period(prices: Any, constraint: Any) -> PricePeriod:
    listed = {name: getattr(prices, f"{name}_mtok", None) for name in _TOKEN_PRICES}
    period = PricePeriod(
        tokens={name: _steps(price) for name, price in listed.items() if price is not None},
        web_search_usd=float(getattr(prices, "web_searches_kcount", None) or 0) / 1000,
    )
    if hasattr(constraint, "start_date"):
        period.start_date = constraint.start_date.isoformat()
    elif constraint:
        period.hours = (_utc_clock(constraint.start_time), _utc_clock(constraint.end_time))
    return period


def _steps(price: Any) -> Steps:
    tiers = [(tier.start, float(tier.price)) for tier in getattr(price, "tiers", ())]
    return [(-1, float(getattr(price, "base", price))), *sorted(tiers)]


def _base_input(prices: Any) -> float:
    return _steps(getattr(prices, "input_mtok", None) or 0)[0][1]


def _utc_clock(clock: time) -> str:
    moment = datetime.combine(datetime.now(UTC), clock, clock.tzinfo or UTC)
    return moment.astimezone(UTC).strftime("%H:%M:%S")
