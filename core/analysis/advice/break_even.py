"""After how many calls a compaction has paid for itself."""

import math
from dataclasses import dataclass

from ctxtop.core.analysis.advice.forecast import prefix_tokens
from ctxtop.core.analysis.costs.cache import last_write
from ctxtop.core.analysis.prices.prices import PriceList, Rates
from ctxtop.core.session.session import Session


@dataclass(frozen=True, slots=True)
class BreakEven:
    warm_calls: int
    cold_calls: int
    warm_cost_usd: float
    cold_cost_usd: float
    """Part of this would be paid anyway: carrying on with a cold cache writes the whole prompt again."""
    saving_per_call_usd: float
    reread_tokens: int
    """Expected, going by the session's last compaction."""


def break_even(
    session: Session, number: int, after: int, reread_tokens: int, prices: PriceList
) -> BreakEven | None:
    """None if the model has no price, or if compacting would save nothing."""
    entries = session.ledger.entries[:number]
    entry, written = entries[-1], last_write(entries)
    size, prefix = entry.prompt_tokens, min(after, prefix_tokens(entry))
    old, new = prices.rates(entry.call), prices.rates(entry.call, after)
    if old is None or new is None:
        return None
    caches = written or any(each.call.usage.cache_read for each in entries)

    def read(rates: Rates) -> float:
        return rates.cache_read if caches else rates.input

    def write(rates: Rates) -> float:
        if written is None:
            return rates.input
        return rates.cache_write_1h if written.call.usage.cache_write_1h else rates.cache_write

    saving = read(old) * size - read(new) * after
    if saving <= 0:
        return None
    summary = min(session.reader.retention(size).summary_tokens, after - prefix)
    always = old.output * summary + write(new) * (after - prefix + reread_tokens)
    warm = read(old) * size + always
    cold = always + write(new) * prefix if caches else warm
    unavoidable = write(old) * size if caches else 0
    calls = (math.ceil(cost / saving) for cost in (warm, cold))
    return BreakEven(next(calls), next(calls), warm, cold + unavoidable, saving, reread_tokens)
