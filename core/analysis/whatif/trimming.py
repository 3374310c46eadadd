"""What a session would have saved with a cap on output, or by keeping its cache longer."""

import itertools

from ctxtop.core.analysis.costs.cache import idle_seconds, missed_tokens
from ctxtop.core.analysis.whatif.change import SettingChange
from ctxtop.core.analysis.whatif.replay import Replay
from ctxtop.core.model.records import TOOL_RESULTS
from ctxtop.core.model.tools import ToolKind

_CAPPED = (ToolKind.SHELL, ToolKind.MCP)
_SHORT_CACHE_SECONDS, _LONG_CACHE_SECONDS = 300, 3600


def capping_output(replay: Replay, cap: int) -> SettingChange:
    """Cuts shell and MCP results to `cap` tokens."""
    change = SettingChange("output_cap", size=cap)
    for block, carried in replay.carrying.blocks.items():
        if carried.tokens <= cap or block.category is not TOOL_RESULTS:
            continue
        if block.tool and (block.tool.kind in _CAPPED or block.tool.inner):
            share = 1 - cap / carried.tokens
            change.saving_usd += carried.dollars * share
            change.saving_tokens += round(carried.token_calls * share)
            change.times += 1
    return change


def keeping_the_cache_longer(replay: Replay) -> SettingChange:
    """Keeps the cache for an hour, net of its dearer writes."""
    entries, change = replay.session.ledger.entries, SettingChange("long_cache")
    if any(entry.call.usage.cache_write_1h for entry in entries):
        return change
    for before, entry in itertools.pairwise([entries[0], *entries]):
        written, rates = entry.call.usage.cache_write, replay.carrying.rates[entry.number - 1]
        if not written or not rates:
            continue
        kept = min(written, missed_tokens(before, entry))
        if kept and _SHORT_CACHE_SECONDS < idle_seconds(before.call, entry.call) <= _LONG_CACHE_SECONDS:
            change.saving_usd += kept * (rates.cache_write - rates.cache_read)
            change.times += 1
            written -= kept
        change.saving_usd -= written * (rates.cache_write_1h - rates.cache_write)
    return change
