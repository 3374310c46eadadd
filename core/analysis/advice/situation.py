"""Gathering the numbers that the verdict is decided from."""

import itertools
import math
from collections.abc import Sequence

from ctxtop.core.analysis.advice import pace
from ctxtop.core.analysis.advice.decision import USUAL_REREAD_TOKENS, Situation, decide
from ctxtop.core.analysis.advice.forecast import Forecast
from ctxtop.core.analysis.advice.moment import moment_at
from ctxtop.core.analysis.advice.size_after import last_work_entry, size_after, summary_tokens
from ctxtop.core.analysis.costs.cache import last_write, missed_tokens
from ctxtop.core.analysis.prices.cache_lifetime import cache_lifetime_seconds
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.model.records import TOOL_RESULTS, Category, parse_time
from ctxtop.core.session.limits import retention_at
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session

_RECENT_CALLS = 100
# One early miss must not set the rate, so the calls counted start with this many hits.
_ASSUMED_HITS = 30
_CALLS_TO_SHOW_A_CACHE = 3
# The brief and the first prompt of a session that starts afresh.
_HANDOVER_TOKENS = 1000
# Long enough for a sub-agent, during whose work the parent writes nothing.
_LONGEST_SILENT_WORK_SECONDS = 3600


def situation_at(session: Session, number: int | None, forecast: Forecast, prices: PriceList) -> Situation:
    """After a call, from nothing later than it; or else as things stand. `forecast` is for the same moment.

    It looks only at recent calls, so its cost does not grow with the session.
    """
    entries = session.ledger.entries
    last = session.ledger.entry(number or len(entries))
    entry = last_work_entry(session, last.number)
    recent = entries[max(0, last.number - _RECENT_CALLS) : last.number]
    prefix = entry.prefix_tokens
    tokens = forecast.prompt_tokens
    after = tokens if forecast.just_compacted else min(tokens, size_after(session, last.number))
    instructions = min(call.composition[Category.INSTRUCTIONS] for call in (entries[0], entry))
    written = None if number else parse_time(session.reader.last_record)
    situation = Situation(
        tokens=tokens,
        after_tokens=after,
        kept_tokens=prefix,
        fresh_tokens=prefix + instructions + _HANDOVER_TOKENS,
        summary_tokens=summary_tokens(retention_at(session, entry), entry.prompt_tokens - prefix),
        reread_tokens=min(USUAL_REREAD_TOKENS, entry.composition[TOOL_RESULTS]),
        calls=last.number,
        headroom_tokens=None if forecast.limits.is_unsure else forecast.headroom_tokens,
        growth_tokens=forecast.calls_left.growth_per_call if forecast.calls_left else pace.USUAL_GROWTH,
        moment=moment_at(session, number),
        stopped_at=written.timestamp() + _LONGEST_SILENT_WORK_SECONDS if written else None,
    )
    situation = _with_prices(situation, recent, prices)
    if any(decide(situation, now).verdict.urgency for now in (None, math.inf)):
        situation = situation._replace(is_subagent=session.reader.is_subagent)
    return situation


def _with_prices(situation: Situation, recent: Sequence[Entry], prices: PriceList) -> Situation:
    call = recent[-1].call
    written = last_write(recent)
    if (rates := prices.rates(call)) and rates.input:  # A free model is judged in tokens.
        smaller = prices.rates(call, situation.after_tokens) or rates
        is_hourly = written is not None and written.call.usage.cache_write_1h > 0
        situation = situation._replace(
            in_dollars=True,
            input_price=rates.input,
            output_price=rates.output,
            read_price=rates.cache_read,
            write_price=rates.cache_write_1h if is_hourly else rates.cache_write if written else rates.input,
            tier_after=smaller.input / rates.input,
        )
    if not written and not any(entry.call.usage.cache_read for entry in recent):
        has_no_cache = call.usage.reported and len(recent) >= _CALLS_TO_SHOW_A_CACHE
        return situation._replace(read_price=situation.input_price) if has_no_cache else situation
    # The misses that compactions cause are part of the cost of compacting, not of carrying on.
    misses = sum(
        entry.growth >= 0 and missed_tokens(before, entry) > 0 for before, entry in itertools.pairwise(recent)
    )
    lifetime = cache_lifetime_seconds((written or recent[-1]).call)
    time = call.time
    return situation._replace(
        miss_share=misses / (len(recent) + _ASSUMED_HITS),
        cache_expires_at=time.timestamp() + lifetime if time and lifetime else None,
    )
