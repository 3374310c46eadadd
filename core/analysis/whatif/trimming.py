"""What a session would have saved by carrying less, or by keeping its cache longer."""

import itertools
from typing import Literal, NamedTuple

from ctxtop.core.analysis.costs.cache import idle_seconds, missed_tokens
from ctxtop.core.analysis.tools.rent import name_tokens, server_name
from ctxtop.core.analysis.whatif.replay import Replay, Saving
from ctxtop.core.model.records import TOOL_RESULTS, Category, ToolKind

_CAPPED = (ToolKind.SHELL, ToolKind.MCP)
_SHORT_CACHE_SECONDS, _LONG_CACHE_SECONDS = 300, 3600

StandingKind = Literal["server", "tool", "skills", "memory"]


class StandingCost(NamedTuple):
    saving: Saving
    tokens: int
    """On one call."""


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
        written, rates = entry.call.usage.cache_write, replay.prices.rates(entry.call)
        if not written or not rates:
            continue
        kept = min(written, missed_tokens(before, entry))
        if kept and _SHORT_CACHE_SECONDS < idle_seconds(before.call, entry.call) <= _LONG_CACHE_SECONDS:
            dollars += kept * (rates.cache_write - rates.cache_read)
            written, count = written - kept, count + 1
        dollars -= written * (rates.cache_write_1h - rates.cache_write)
    return Saving(dollars), count


def standing_costs(replay: Replay) -> dict[tuple[StandingKind, str], StandingCost]:
    """What each server, built-in tool, skill and memory file cost by being in the prompt, used or not."""
    carrying, costs = replay.carrying, dict[tuple[StandingKind, str], StandingCost]()
    sizes: dict[tuple[StandingKind, str], dict[str, int]] = {}

    def add(key: tuple[StandingKind, str], part: str, tokens: int, saving: Saving) -> None:
        """`part` tells apart the pieces of one subject. A piece that is sent again is one piece."""
        parts = sizes.setdefault(key, {})
        parts[part] = tokens
        costs[key] = StandingCost(
            saving.plus(costs[key].saving) if key in costs else saving, sum(parts.values())
        )

    for block, carried in carrying.blocks.items():
        if block.tool and block.category is Category.TOOL_DEFINITIONS:
            server = server_name(block.tool)
            key: tuple[StandingKind, str] = ("server", server) if server else ("tool", block.tool.name)
            add(key, block.tool.name, carried.tokens, Saving(carried.dollars, carried.token_calls))
        elif origin := block.provenance:
            weights = origin.sizes or (1,) * len(origin.names)
            whole = max(sum(weights), block.size if origin.sizes else 1)
            for name, weight in zip(origin.names, weights, strict=False):
                share = weight / whole
                saving = Saving(carried.dollars * share, round(carried.token_calls * share))
                add((origin.kind, name), "", round(carried.tokens * share), saving)
    for name, tool in replay.session.reader.deferred_tools.items():
        if server := server_name(tool):
            tokens = name_tokens(name, replay.session.model)
            add(
                ("server", server),
                f"name of {name}",
                tokens,
                Saving(carrying.prefix_cost(tokens), tokens * carrying.number),
            )
    return costs
