"""One verdict on a session's window, with its reasons in numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from ctxtop.core.analysis.advice import losses
from ctxtop.core.analysis.advice.break_even import BreakEven, break_even
from ctxtop.core.analysis.advice.forecast import (
    Forecast,
    forecast_at,
    forecast_now,
    prefix_tokens,
    size_after,
)
from ctxtop.core.analysis.advice.losses import SizedBlock
from ctxtop.core.analysis.advice.waste import LARGE_TOKENS
from ctxtop.core.analysis.prices.money import money
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.model.records import Block, Category
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.session import Session

IsIndexed = Callable[[Block], bool]

_FEW_CALLS = 8
_LAST_SHARE = 0.1
_WORTH_INDEXING = 5000
_WORTH_FREEING = 0.2
_HEAVY_PREFIX = 0.2
_REFILLED_WITHIN = 30
_ASSUMED_TRIGGER = 150_000
_LONG_PROMPT = 100_000


class Verdict(StrEnum):
    CARRY_ON = "carry_on"
    COMPACT_NOW = "compact_now"
    INDEX_THEN_COMPACT = "index_then_compact"
    KEEP_BIG_READS_OUT = "keep_big_reads_out"
    CUT_TOOL_DEFINITIONS = "cut_tool_definitions"

    @property
    def label(self) -> str:
        if self is Verdict.INDEX_THEN_COMPACT:
            return "Index first, then compact"
        return self.replace("_", " ").capitalize()


@dataclass(frozen=True, slots=True)
class Judgement:
    call: int
    verdict: Verdict
    reasons: tuple[str, ...]
    """The one that decided it comes first."""
    forecast: Forecast
    size_after_tokens: int
    at_risk: tuple[SizedBlock, ...]


def judge(
    session: Session,
    number: int | None = None,
    given: Override = NO_OVERRIDE,
    is_indexed: IsIndexed | None = None,
) -> Judgement:
    """Costs one window and needs no prices, so it suits a header. With no `number`, as things stand."""
    ledger = session.ledger
    if not ledger.entries:
        raise NothingFound("The session has made no call yet, so there is nothing to advise on.")
    forecast = forecast_at(session, number, given) if number else forecast_now(session, given)
    number = number or len(ledger.entries)
    if forecast.just_compacted:
        done = f"The session has just been compacted, to about {short_count(forecast.prompt_tokens)} tokens."
        return Judgement(
            number, Verdict.CARRY_ON, (done, _room(forecast)), forecast, forecast.prompt_tokens, ()
        )

    entry, after = ledger.entry(number), size_after(session, number)
    size, trigger = entry.prompt_tokens, forecast.limits.compacts_at_tokens or _ASSUMED_TRIGGER
    risked = tuple(
        item for item in losses.at_risk(session, number) if not (is_indexed and is_indexed(item.block))
    )
    big = {
        block: tokens
        for block, tokens in ledger.window(number).items()
        if block.category in (Category.TOOL_RESULTS, Category.IMAGES) and tokens >= LARGE_TOKENS
    }
    definitions = prefix_tokens(entry) - entry.composition[Category.SYSTEM]
    left = forecast.calls_left
    # However fast it grows, a window that is mostly empty is not one to compact.
    near = left is not None and (
        (left.likely <= _FEW_CALLS and size * 2 > trigger)
        or (forecast.headroom_tokens or 0) < trigger * _LAST_SHARE
    )
    reads_fill = sum(big.values()) * 2 >= size and size * 3 > trigger
    prefix_fills = definitions >= trigger * _HEAVY_PREFIX and definitions * 2 >= size
    refilled = any(0 <= number - c.before_call < _REFILLED_WITHIN for c in session.reader.compactions)
    frees = size - after >= size * _WORTH_FREEING

    if prefix_fills:
        verdict = Verdict.CUT_TOOL_DEFINITIONS
    elif reads_fill and (refilled or not near):
        verdict = Verdict.KEEP_BIG_READS_OUT
    elif near and frees:
        unsaved = sum(item.tokens for item in risked) >= _WORTH_INDEXING
        verdict = Verdict.INDEX_THEN_COMPACT if unsaved else Verdict.COMPACT_NOW
    else:
        verdict = Verdict.CARRY_ON

    reasons = [_room(forecast), _freed(size, after)]
    if verdict is Verdict.INDEX_THEN_COMPACT:
        reasons.insert(1, _only_here(risked))
    if reads_fill:
        reasons.insert(0 if verdict is Verdict.KEEP_BIG_READS_OUT else len(reasons), _big_reads(big, size))
    if definitions >= trigger * _HEAVY_PREFIX:
        recorded = entry.composition[Category.UNRECORDED_PREFIX] * 2 < definitions
        reasons.insert(0 if prefix_fills else len(reasons), _heavy_prefix(definitions, size, recorded))
    return Judgement(number, verdict, tuple(reasons), forecast, after, risked)


def economics(session: Session, judgement: Judgement, prices: PriceList) -> tuple[BreakEven | None, str]:
    """When compacting pays, as figures and as a sentence."""
    number = judgement.call
    call = session.ledger.entry(number).call
    if judgement.forecast.just_compacted:
        return None, ""
    if not call.usage.reported:
        return None, "The provider's usage is not on record, so this is in tokens only."
    if prices.rates(call) is None:
        return (
            None,
            f"No price is known for {one_line(call.model) or 'this model'}, so this is in tokens only.",
        )
    earlier = [c.before_call for c in session.reader.compactions if c.before_call <= number]
    reread = sum(item.tokens for item in losses.read_again(session, earlier[-1], number)) if earlier else 0
    found = break_even(session, number, judgement.size_after_tokens, reread, prices)
    if found is None:
        return None, "Compacting now would not lower the cost of later calls."
    rereading = f" That includes reading {short_count(reread)} again, as last time." if reread else ""
    return found, (
        f"Compacting would save {money(found.saving_per_call_usd)} a call."
        f" With a warm cache it costs {money(found.warm_cost_usd)} and pays after"
        f" {plural(found.warm_calls, 'call')}. With a cold one it costs {money(found.cold_cost_usd)}"
        f" and pays after {found.cold_calls:,}, since carrying on would also rewrite the cache."
        f"{rereading}"
    )


def rule_of_thumb(judgement: Judgement) -> str:
    if judgement.forecast.prompt_tokens < _LONG_PROMPT:
        return ""
    return "Rule of thumb, not measured here: models recall less as a prompt grows, with no agreed threshold."


def _room(forecast: Forecast) -> str:
    size, (window, trigger, recorded) = forecast.prompt_tokens, forecast.limits
    left = forecast.calls_left
    if not trigger or not left:
        return f"The prompt is {short_count(size)} tokens. The window's size is unknown; --window sets it."
    used = f"{short_count(size)} tokens are in use"
    if window:
        used = f"{short_count(size)} of {'' if recorded else '~'}{short_count(window)} tokens are in use"
        used += f" ({size / window:.0%})"
    limit = f"auto-compaction at ~{short_count(trigger)}" if forecast.compacts else "the window is full"
    if not forecast.headroom_tokens:
        return f"{used}, which leaves no room before {limit}."
    return (
        f"{used}. That leaves {short_count(forecast.headroom_tokens)} before {limit}:"
        f" about {left} more calls at {short_count(left.growth_per_call)} a call."
    )


def _freed(size: int, after: int) -> str:
    if size - after < size * _WORTH_FREEING:
        return f"Compacting would free little: about {short_count(after)} would remain."
    return f"Compacting would leave about {short_count(after)} and free {short_count(size - after)}."


def _only_here(risked: tuple[SizedBlock, ...]) -> str:
    return (
        f"No file holds {plural(len(risked), 'result')} of {short_count(sum(item.tokens for item in risked))}"
        " tokens in all, so the model could not read them again afterwards."
    )


def _big_reads(big: dict[Block, int], size: int) -> str:
    largest, tokens = max(big, key=big.__getitem__), sum(big.values())
    return (
        f"Big reads, not conversation, fill the window: {short_count(tokens)} tokens ({tokens / size:.0%}) in"
        f" {plural(len(big), 'result')}, led by {one_line(largest.label, 50)} at {short_count(big[largest])}."
        " Index such files and search them instead."
    )


def _heavy_prefix(tokens: int, size: int, recorded: bool) -> str:
    what = "Tool definitions" if recorded else "The tool definitions and system prompt, which go unrecorded,"
    share = f"{short_count(tokens)} tokens on every call, {tokens / size:.0%} of this one"
    return f"{what} take {share}. Compaction cannot shrink them."
