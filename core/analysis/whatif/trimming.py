"""What a session would have saved with a cap on output, or by keeping its cache longer."""

import itertools

from ctxtop.core.analysis.costs.cache import idle_seconds, missed_tokens
from ctxtop.core.analysis.whatif.replay import Replay, Saving
from ctxtop.core.model.records import TOOL_RESULTS
from ctxtop.core.model.tools import ToolKind

_CAPPED = (ToolKind.SHELL, ToolKind.MCP)
_SHORT_CACHE_SECONDS, _LONG_CACHE_SECONDS = 300, 3600


def capping_output(replay: Replay, cap: int) -> tuple[Saving, int]:
    """The saving from cutting shell and MCP results to `cap` tokens, and the number of results cut."""
    saving, count = Saving(), 0
    for block, carried in replay.carrying.blocks.items():
        tool = block.tool
        if (
            carried.tokens > cap
            and tool
            and block.category is TOOL_RESULTS
            and (tool.kind in _CAPPED or tool.inner)
        ):
            share = 1 - cap / carried.tokens
            saving = saving.plus(Saving(carried.dollars * share, round(carried.token_calls * share)))
            count += 1
    return saving, count


def keeping_the_cache_longer(replay: Replay) -> tuple[Saving, int]:
    """The saving from an hour's cache, net of its dearer writes, and the number of misses avoided."""
    entries, dollars, count = replay.session.ledger.entries, 0.0, 0
    if any(entry.call.usage.cache_write_1h for entry in entries):
        return Saving(), 0
    for before, entry in itertools.pairwise([entries[0], *entries]):
        written, rates = entry.call.usage.cache_write, replay.carrying.rates[entry.number - 1]
        if not written or not rates:
            continue
        kept = min(written, missed_tokens(before, entry))
        if kept and _SHORT_CACHE_SECONDS < idle_seconds(before.call, entry.call) <= _LONG_CACHE_SECONDS:
            dollars += kept * (rates.cache_write - rates.cache_read)
            written, count = written - kept, count + 1
        dollars -= written * (rates.cache_write_1h - rates.cache_write)
    return Saving(dollars), count
