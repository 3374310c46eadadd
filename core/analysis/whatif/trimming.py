"""What a session would have saved with a cap on output, or by keeping its cache longer."""

import itertools

from ctxtop.core.analysis.costs.cache import idle_seconds, missed_tokens
from ctxtop.core.analysis.whatif.change import SettingChange
from ctxtop.core.analysis.whatif.replay import Replay
from ctxtop.core.model.records import TOOL_RESULTS
from ctxtop.core.session.limits import setup_of

_SHORT_CACHE_SECONDS = 300
_LONG_CACHE_SECONDS = 3600


def capping_output(replay: Replay, cap: int) -> SettingChange:
    """Shortens each result as the agent would under a cap of `cap` tokens."""
    setup = setup_of(replay.session)
    change = SettingChange("output_cap", size=cap)
    for block, carried in replay.carrying.blocks.items():
        if block.category is not TOOL_RESULTS:
            continue
        if cut_characters := block.size - setup.capped_size(block, cap):
            share = cut_characters / block.size
            change.saving_usd += carried.dollars * share
            change.saving_tokens += round(carried.token_calls * share)
            change.times += 1
    return change


def keeping_the_cache_longer(replay: Replay) -> SettingChange:
    """Keeps the cache for an hour, net of its dearer writes. Sub-agents have a setting of their own."""
    entries = replay.session.ledger.entries
    change = SettingChange("long_subagent_cache" if replay.session.reader.is_subagent else "long_cache")
    if any(entry.call.usage.cache_write_1h for entry in entries):
        return change
    for before, entry in itertools.pairwise([entries[0], *entries]):
        written = entry.call.usage.cache_write
        rates = replay.carrying.rates[entry.number - 1]
        if not written or not rates:
            continue
        kept = min(written, missed_tokens(before, entry))
        if kept and _SHORT_CACHE_SECONDS < idle_seconds(before.call, entry.call) <= _LONG_CACHE_SECONDS:
            change.saving_usd += kept * (rates.cache_write - rates.cache_read)
            change.times += 1
            written -= kept
        change.saving_usd -= written * (rates.cache_write_1h - rates.cache_write)
    return change
