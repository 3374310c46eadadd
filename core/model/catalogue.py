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
from ctxtop.core.model.tokens.families import claude_version

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

Steps = list[tuple[int, float]]
"""Dollars for a million tokens in a prompt larger than each size, smallest first. The first size is -1."""

_TOKEN_PRICES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_SERVICE_KEYS = ("speed", "service_tier", "processing")

# Agents' names for providers that the library does not know by them.
_SELLERS = {r"z[-.]?ai": "zai", r"zhipu|bigmodel": "zhipuai", r"azure": "azure", r"cline": "openrouter"}
_LOCAL_PROVIDER = re.compile(r"ollama(_chat)?|lm[-_]?studio|llama[-.]?cpp|(hosted_)?vllm")
# On Bedrock, `us.anthropic.claude-…` costs more than `global.anthropic.claude-…`.
_BEDROCK_ID = re.compile(r"(^|[/.])(anthropic|openai|amazon|meta|deepseek|qwen|moonshot|minimax|zai)\.")
# What gateways and clouds put round the maker's id: `openai/gpt-5.5:nitro`, `us.anthropic.claude-…-v1:0`.
_WRAPPING = re.compile(r"^.*([/,]|anthropic\.|openai\.)|(-v\d:\d|@.*|\[1m\])$")
# How a gateway is to route the request, such as `:nitro`. A size or `:latest` is a local model's tag.
_ROUTING = re.compile(r":(?!latest$)[a-z-]+$")
_GATEWAYS_NAME = re.compile(r"^[a-z-]+-(?=(gpt|gemini)-\d)")  # As in `databricks-gpt-5`.
_EFFORT = re.compile(r"([-(](none|minimal|low|medium|x?high|thinking)\)?)+$")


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
def listed_model(model: str, provider: str = "") -> ListedModel | None:
    """The catalogue's entry for a model from a provider, or else from its maker. None if it has neither."""
    cache = Cache("prices")
    key = f"{model} from {provider}"
    state = str(catalogue_stamp())
    if saved := cache.get(key, state):
        return msgspec.json.Decoder(ListedModel | None).decode(saved)
    listed = _look_up(model.lower(), provider.lower())
    cache.put(key, state, msgspec.json.encode(listed))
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


def _look_up(model: str, provider: str) -> ListedModel | None:
    names = _spellings(model)
    makers = _entry(names, "zai") or _entry(names, None)  # The library takes GLM for Zhipu's, sold in China.
    seller = _seller(model, provider)
    if _LOCAL_PROVIDER.fullmatch(seller) or model.endswith((":free", "-free")):
        # Nobody charged the maker's price for it.
        return ListedModel(makers.window_tokens, [PricePeriod({}, 0.0)], {}) if makers else None
    sellers = _entry(names, seller) if seller else None
    if sellers and makers:
        return _completed(sellers, makers)
    if "/" in model and not (sellers or makers):
        return _entry(names, "openrouter")  # `maker/model` is how gateways name what they resell.
    return sellers or makers


def _seller(model: str, provider: str) -> str:
    """Who sold a call, as the library calls them. Empty if neither the agent nor the model's id says."""
    if _BEDROCK_ID.search(model):
        return "aws"
    if not provider and "/" in model:
        provider = model.partition("/")[0]
    return next((name for pattern, name in _SELLERS.items() if re.match(pattern, provider)), provider)


def _spellings(model: str) -> list[str]:
    """The id as it was given, and then ever closer to the maker's own."""
    unrouted = _ROUTING.sub("", model)
    bare = _WRAPPING.sub("", unrouted)
    plain = _GATEWAYS_NAME.sub("", _EFFORT.sub("", bare))
    names = [model, unrouted, unrouted.partition("/")[2], bare, plain]
    claude = claude_version(plain)
    if claude and re.search(r"\d", plain):
        line, (major, minor) = claude
        version = f"{major}-{minor}" if minor else str(major)
        names.append(f"claude-{line}-{version}" if major > 3 else f"claude-{version}-{line}")
    else:
        names.append(re.sub(r"(?<=\d)\.(?=\d)", "-", plain))
        names.append(re.sub(r"(?<!\d)(\d)-(\d)(?![\db])", r"\1.\2", plain))
    if plain.startswith("gemini-"):
        names.append(f"{names[-1]}-preview")  # Gateways leave that word out.
    return list(dict.fromkeys(filter(None, names)))


def _entry(names: list[str], seller: str | None) -> ListedModel | None:
    """The first of the names that has a price. With no seller, the library goes by the name."""
    from genai_prices.data_snapshot import get_snapshot

    for name in names:
        try:
            _, info = get_snapshot().find_provider_model(name, None, seller, None)
        except LookupError:
            continue
        listed = _converted(info)
        if seller is None or "input" in listed.periods[-1].tokens:
            return listed
    return None


def _completed(sellers: ListedModel, makers: ListedModel) -> ListedModel:
    """Resellers' entries often lack the prices of the cache, which are then in the maker's proportions."""
    usual = makers.periods[-1].tokens
    if usual_input := usual.get("input", [(-1, 0.0)])[0][1]:
        for period in sellers.periods:
            for name in usual.keys() - period.tokens.keys():
                ratio = usual[name][0][1] / usual_input
                steps = period.tokens.get("input", [(-1, 0.0)])
                period.tokens[name] = [(start, price * ratio) for start, price in steps]
    factors = makers.service_factors | sellers.service_factors
    return ListedModel(makers.window_tokens, sellers.periods, factors)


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
