"""Calls that paid again for what the provider's cache should have served, and why."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from ctxtop.core.analysis.costs.prices import PriceList, cache_lifetime_seconds
from ctxtop.core.model.records import Call, Category
from ctxtop.core.model.tools import ToolKind
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session

MissCause = Literal[
    "compaction",
    "model switch",
    "expiry",
    "restart",
    "changed setting",
    "changed tools",
    "changed prefix",
    "edited history",
    "skill",
    "retry",
    "provider",
    "unknown",
]

# Caches work in pieces, so a little is always paid again.
_LEAST_TOKENS = 2048
_LEAST_SHARE = 0.3
# A cache that stops this close to the end of the prefix is taken to have served all of it.
_WHOLE_PREFIX = 0.9


class Diagnosis(Struct, frozen=True):
    cause: MissCause
    detail: str = ""
    """What changed, where there is one."""
    is_presumed: bool = False
    """It is inferred from where the cache stopped or from what came just before, and is not on record."""


class CacheMiss(Struct, frozen=True):
    call: int
    tokens: int
    cost_usd: float | None
    """Over what a hit would have cost."""
    diagnosis: Diagnosis
    cached_tokens: int
    idle_seconds: float
    lifetime_seconds: int | None


def missed_tokens(before: Entry, entry: Entry) -> int:
    """The tokens of the call before that a call paid for again. 0 for a hit."""
    usage = entry.call.usage
    expected = min(before.call.usage.prompt, usage.prompt) if usage.reported else 0
    lost = expected - usage.cache_read
    return lost if lost >= _LEAST_TOKENS and lost >= expected * _LEAST_SHARE else 0


def last_write(entries: Sequence[Entry]) -> Entry | None:
    """The last call that paid to write to the cache. Some providers charge nothing, and report none."""
    return next((entry for entry in reversed(entries) if entry.call.usage.cache_write), None)


def idle_seconds(before: Call, call: Call) -> float:
    return (call.time - before.time).total_seconds() if before.time and call.time else 0


def find_misses(session: Session, number: int, prices: PriceList) -> list[CacheMiss]:
    """The misses up to a call, largest first."""
    compacted = {compaction.before_call for compaction in session.reader.compactions}
    commands = {prompt.first_call: prompt.command for prompt in session.reader.prompts if prompt.command}
    entries = session.ledger.entries[:number]
    calls = (entry.call for entry in entries)
    caching_models = {call.model for call in calls if call.usage.cache_read or call.usage.cache_write}
    misses = []
    last_writer = None
    for before, entry in itertools.pairwise(entries):
        call = entry.call
        if before.call.usage.cache_write:
            last_writer = before.call
        lost = missed_tokens(before, entry)
        if not lost or caching_models.isdisjoint((before.call.model, call.model)):
            continue
        idle = idle_seconds(before.call, call)
        lifetime = cache_lifetime_seconds(last_writer or before.call)
        if entry.number in compacted or call.purpose == "summary":
            diagnosis = Diagnosis("compaction")
        elif before.call.model != call.model:
            diagnosis = Diagnosis("model switch", f"{before.call.model} to {call.model}")
        elif lifetime and idle > lifetime:
            diagnosis = Diagnosis("expiry")
        else:
            command = commands.get(entry.number, "")
            likely = _likely_causes(before, entry, command, is_cache_paid_for=last_writer is not None)
            diagnosis = next(itertools.chain(_recorded_causes(before, entry), likely), Diagnosis("unknown"))
        rates = prices.rates(call)
        misses.append(
            CacheMiss(
                call=entry.number,
                tokens=lost,
                cost_usd=lost * (rates.fresh(call.usage) - rates.cache_read) if rates else None,
                diagnosis=diagnosis,
                cached_tokens=call.usage.cache_read,
                idle_seconds=idle,
                lifetime_seconds=lifetime,
            )
        )
    return sorted(misses, key=lambda miss: miss.tokens, reverse=True)


def _recorded_causes(before: Entry, entry: Entry) -> Iterator[Diagnosis]:
    """Changes on record that are enough to break a cache, the one earliest in the prompt first."""
    old = before.call
    new = entry.call
    if new.resumed:
        yield Diagnosis("restart")
    if old.setup.effort != new.setup.effort:
        yield Diagnosis("changed setting", _switch("reasoning effort", old.setup.effort, new.setup.effort))
    if old.setup.fast != new.setup.fast:
        yield Diagnosis("changed setting", f"fast mode was turned {'on' if new.setup.fast else 'off'}")
    if old.setup.provider != new.setup.provider:
        yield Diagnosis("changed setting", _switch("provider", old.setup.provider, new.setup.provider))
    changed = [block for block in new.prefix.blocks if block not in old.prefix.blocks]
    changed += [block for block in old.prefix.blocks if block not in new.prefix.blocks]
    tools = [
        block
        for block in dict.fromkeys([*changed, *entry.entered])
        if block.category is Category.TOOL_DEFINITIONS
    ]
    if tools or new.miss_reason == "tools":
        yield Diagnosis("changed tools", ", ".join(block.label for block in tools))
    if old.prefix.blocks != new.prefix.blocks or new.miss_reason == "system":
        yield Diagnosis("changed prefix", ", ".join(block.label for block in changed))
    if entry.left and entry.growth < 0:
        yield Diagnosis("edited history", _what_left(entry))
    if new.miss_reason == "messages":
        yield Diagnosis("edited history")


def _likely_causes(
    before: Entry, entry: Entry, command: str, *, is_cache_paid_for: bool
) -> Iterator[Diagnosis]:
    """Causes that are not on record, the likeliest first. `command` is a slash command typed just before."""
    old = before.call
    new = entry.call
    cached = new.usage.cache_read
    if new.retried:
        yield Diagnosis("retry", is_presumed=True)
    skills = [tool.subject for tool in old.asks if tool.kind is ToolKind.SKILL] + command.split()[:1]
    if skills:
        yield Diagnosis("skill", skills[0], is_presumed=True)
    if old.setup.mode and old.setup.mode != new.setup.mode:  # A mode that is first recorded is no change.
        yield Diagnosis("changed setting", _switch("mode", old.setup.mode, new.setup.mode), is_presumed=True)
    if entry.left:
        yield Diagnosis("edited history", _what_left(entry), is_presumed=True)
    if not is_cache_paid_for:  # A free cache is not guaranteed: a request may reach a server that lacks it.
        yield Diagnosis("provider", is_presumed=True)
    if cached < entry.prefix_tokens * _WHOLE_PREFIX and not new.prefix.complete:
        yield Diagnosis("changed prefix", is_presumed=True)
    if cached and new.after_prompt:
        yield Diagnosis("edited history", is_presumed=True)


def _switch(setting: str, old: str, new: str) -> str:
    return f"the {setting} went from {old or 'the default'} to {new or 'the default'}"


def _what_left(entry: Entry) -> str:
    category = max(entry.left, key=entry.left.__getitem__).category
    return "text" if category is Category.UNEXPLAINED else category.label.lower()
