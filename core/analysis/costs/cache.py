"""Calls that paid again for what the provider's cache should have served, and the likely reason."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ctxtop.core.analysis.advice.forecast import prefix_tokens
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import Call
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session

Cause = Literal["compaction", "model switch", "expiry", "changed prefix", "edited history", "unknown"]

# Caches work in pieces, so a little is always paid again.
_LEAST_TOKENS, _LEAST_SHARE = 2048, 0.3
_HALF_HOUR_MODELS = re.compile(r"gpt-(5\.[6-9]|[6-9])")


@dataclass(frozen=True, slots=True)
class CacheMiss:
    call: int
    tokens: int
    cost_usd: float | None
    """Over what a hit would have cost."""
    cause: Cause
    why: str


def missed_tokens(before: Entry, entry: Entry) -> int:
    """The tokens of the call before that a call paid for again. 0 for a hit."""
    usage = entry.call.usage
    expected = min(before.prompt_tokens, usage.prompt) if usage.reported else 0
    lost = expected - usage.cache_read
    return lost if lost >= max(_LEAST_TOKENS, expected * _LEAST_SHARE) else 0


def cache_lifetime(call: Call) -> int | None:
    return 60 * (60 if call.usage.cache_write_1h else 30 if _HALF_HOUR_MODELS.search(call.model) else 5)


def last_write(entries: Sequence[Entry]) -> Entry | None:
    return next((entry for entry in reversed(entries) if entry.call.usage.cache_write), None)


def lifetime_minutes(model: str, written: Entry | None) -> int:
    """`written` is the last call that wrote to the cache."""
    if written and written.call.usage.cache_write_1h:
        return 60
    return 30 if _HALF_HOUR_MODELS.search(model) else 5


def find_misses(session: Session, number: int, prices: PriceList) -> tuple[CacheMiss, ...]:
    """Largest first."""
    fresh = {compaction.before_call for compaction in session.reader.compactions}
    misses, written, caching = [], None, set()
    for before, entry in itertools.pairwise(session.ledger.entries[:number]):
        call, usage = entry.call, entry.call.usage
        written = before if before.call.usage.cache_write else written
        caching |= {
            e.call.model for e in (before, entry) if e.call.usage.cache_read or e.call.usage.cache_write
        }
        expected = min(before.prompt_tokens, usage.prompt) if usage.reported else 0
        lost = expected - usage.cache_read
        if lost < max(_LEAST_TOKENS, expected * _LEAST_SHARE) or caching.isdisjoint(
            (before.call.model, call.model)
        ):
            continue
        rates = prices.rates(call)
        cost = rates and lost * (rates.fresh(usage) - rates.cache_read)
        cause = _cause(before, entry, entry.number in fresh, lifetime_minutes(call.model, written))
        misses.append(CacheMiss(entry.number, lost, cost, *cause))
    return tuple(sorted(misses, key=lambda miss: miss.tokens, reverse=True))


def _cause(before: Entry, entry: Entry, compacted: bool, lifetime: int) -> tuple[Cause, str]:
    old, new = before.call, entry.call
    if compacted or new.purpose == "summary":
        return "compaction", "the history was replaced" if compacted else "the summarising call"
    if old.model != new.model:
        return "model switch", one_line(f"{old.model} to {new.model}")
    start, end = old.time, new.time
    idle = (end - start).total_seconds() / 60 if start and end else 0
    if idle > lifetime:
        pause = f"{idle:.0f} min" if idle < 120 else f"{idle / 60:.0f} h"
        return "expiry", f"idle for {pause}; the cache lasts {lifetime} min"
    if old.prefix.blocks != new.prefix.blocks:
        changed = [block for block in new.prefix.blocks if block not in old.prefix.blocks]
        changed += [block for block in old.prefix.blocks if block not in new.prefix.blocks]
        return "changed prefix", one_line(", ".join(block.label for block in changed) or "reordered", 60)
    inside_prefix = new.usage.cache_read < prefix_tokens(entry) // 2
    if entry.left and not inside_prefix:
        return "edited history", f"{max(entry.left, key=entry.left.__getitem__).category.label.lower()} left"
    if inside_prefix and not new.prefix.complete:
        return "changed prefix", "presumably; the agent does not record it"
    return "unknown", "nothing in the transcript explains it"
