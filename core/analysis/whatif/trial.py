"""Trying every change on one session."""

import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from ctxtop.core.agents.settings.setup import Origin
from ctxtop.core.analysis.advice.advice import pays_before_leaving
from ctxtop.core.analysis.advice.decision import (
    LEAST_FREED_SHARE,
    LEAST_FREED_TOKENS,
    Situation,
    Verdict,
    decide,
)
from ctxtop.core.analysis.advice.situation import break_after
from ctxtop.core.analysis.costs.cache import idle_seconds, missed_tokens
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.costs.compactions import own_cost
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.tools.rent import name_tokens, server_name, tools_used
from ctxtop.core.analysis.whatif.replay import Replay, SettingChange
from ctxtop.core.model.records import TOOL_RESULTS, Category
from ctxtop.core.model.tools import ToolKind, ToolUse
from ctxtop.core.session.limits import limits_at, setup_of
from ctxtop.core.session.overrides import Overrides
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session

# The ways of choosing when to compact that `whatif` tries.

# Writing a smaller prompt again costs less than a summary and the re-reading.
_LEAST_WORTH_A_SUMMARY = 30_000


def following_the_verdict(replay: Replay) -> SettingChange:
    """Compacts at each break where the verdict is to compact now. It uses nothing later than that break."""

    def habit(before: Entry, entry: Entry | None, tokens: int) -> Situation | None:
        is_break = before.call.ends_turn or (entry is not None and entry.call.after_prompt)
        if not is_break or not _could_be_advised(replay, before, tokens):
            return None
        situation = replay.situation(before.number, tokens)
        if situation.moment == "working":  # The person interrupted, which makes a break too.
            situation = situation._replace(moment=break_after(replay.session, before.number))
        return situation if decide(situation).verdict is Verdict.COMPACT_NOW else None

    return replay.run("follow_verdict", habit, at_breaks=True)


def compacting_at(replay: Replay, trigger: int) -> SettingChange:
    """Compacts as the agent would with another trigger: once the prompt passes it, in mid-run or not."""
    within_turn = setup_of(replay.session).compacts_within_turn
    threshold = trigger

    def habit(before: Entry, entry: Entry | None, tokens: int) -> Situation | None:
        nonlocal threshold
        if not entry or tokens < threshold or not (within_turn or entry.call.after_prompt):
            return None
        situation = replay.situation(before.number, tokens)
        # A prefix that nearly fills the trigger would otherwise be compacted on every call.
        refilled = situation.after_tokens + situation.reread_tokens
        threshold = max(trigger, round(refilled / (1 - LEAST_FREED_SHARE)))
        return situation if tokens >= threshold else None

    return replay.run("auto_compact_size", habit)


def compacting_after_turns(replay: Replay, trigger: int) -> SettingChange:
    """Compacts at the end of each turn that leaves the prompt at `trigger` or more."""

    def habit(before: Entry, entry: Entry | None, tokens: int) -> Situation | None:
        if tokens < trigger or not before.call.ends_turn:
            return None
        return replay.situation(before.number, tokens)

    return replay.run("compact_after_turn", habit, at_breaks=True)


def compacting_before_pauses(replay: Replay) -> SettingChange:
    """Compacts before each pause that let the cache lapse, where that is cheaper than coming back cold."""

    def habit(before: Entry, entry: Entry | None, tokens: int) -> Situation | None:
        if not entry or not entry.call.after_prompt or missed_tokens(before, entry) < _LEAST_WORTH_A_SUMMARY:
            return None
        situation = replay.situation(before.number, tokens)
        if situation.is_subagent:  # Nobody can tell it to compact.
            return None
        time = entry.call.time
        if not time or situation.cache_expires_at is None or time.timestamp() < situation.cache_expires_at:
            return None
        return situation if pays_before_leaving(situation) else None

    return replay.run("compact_before_idle", habit, at_breaks=True)


def _could_be_advised(replay: Replay, entry: Entry, tokens: int) -> bool:
    """Whether there is much to free or little room, which spares working out the situation at most breaks."""
    if tokens - entry.prefix_tokens >= LEAST_FREED_TOKENS:
        return True
    if (trigger := limits_at(replay.session, entry.number, replay.overrides).compacts_at_tokens) is None:
        return False
    room = trigger - tokens - entry.call.usage.output - entry.dropped_thinking
    return room <= tokens


# What a session would have saved with a cap on output, or by keeping its cache longer.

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


# What servers, tools, skills and memory files cost by being in every prompt, and which of them were used.

Subject = tuple[Literal["server", "tools", "skills", "memory"], str]

# Besides having a tool for it, a skill is used by naming it in a prompt or by reading its file.
_NAMED_SKILL = re.compile(r"(?<!\S)[/$]([\w:-]+)")
_SKILL_FILE = re.compile(r"(?<![\w.-])([\w.-]++)[/\\]++SKILL\.md")


class StandingCost(Struct):
    usd: float = 0
    token_calls: float = 0
    calls: int = 0
    """The calls that carried any of it."""

    def add(self, usd: float, token_calls: float, calls: int) -> None:
        self.usd += usd
        self.token_calls += token_calls
        self.calls += calls


def standing_costs(session: Session, carrying: Carrying) -> dict[Subject, StandingCost]:
    """The cost of everything that the transcript shows to be on offer, used or not."""
    costs: dict[Subject, StandingCost] = defaultdict(StandingCost)
    calls = carrying.number
    for block, carried in carrying.blocks.items():
        if origin := block.provenance:
            weights = origin.sizes or (1,) * len(origin.names)
            whole = max(sum(weights), block.size if origin.sizes else 1)
            for name, weight in zip(origin.names, weights, strict=False):
                share = weight / whole
                costs[origin.kind, name].add(
                    carried.dollars * share, carried.token_calls * share, carried.calls
                )
        elif block.tool and block.category is Category.TOOL_DEFINITIONS:
            costs[_subject_of(block.tool)].add(carried.dollars, carried.token_calls, carried.calls)
    for name, tool in session.reader.deferred_tools.items():
        if tool.server:
            tokens = name_tokens(name, session.model)
            costs["server", tool.server].add(carrying.prefix_cost(tokens), tokens * calls, calls)
    for cost in costs.values():
        cost.calls = min(cost.calls, calls)  # A server's tools are carried by the same calls.
    return costs


def subjects_used(session: Session) -> set[Subject]:
    """The servers, tools and skills that a session called, as `usage_key` gives them."""
    used: set[Subject] = set()
    prompts = (prompt.command or prompt.block.name for prompt in session.reader.prompts)
    skills = [name for prompt in prompts for name in _NAMED_SKILL.findall(prompt)]
    for entry in session.ledger.entries:
        for block in entry.call.reply:
            for tool in tools_used(block.tool) if block.tool else ():
                used.add(_subject_of(tool))
                if tool.kind is ToolKind.SKILL:
                    skills.append(tool.subject)
                elif "SKILL.md" in (named := tool.command or tool.subject):
                    skills += _SKILL_FILE.findall(named)
    return used | {usage_key(("skills", name)) for name in skills}


def usage_key(subject: Subject) -> Subject:
    """A skill is listed with its plugin's name before it, and may be called without."""
    kind, name = subject
    return (kind, name.rpartition(":")[2].lower()) if kind == "skills" else subject


def _subject_of(tool: ToolUse) -> Subject:
    server = server_name(tool)
    return ("server", server) if server else ("tools", tool.name)


# The trials.

TRIGGERS = (100_000, 130_000, 160_000, 200_000, 250_000, 300_000, 400_000)
OUTPUT_CAP_TOKENS = 2000
# A trigger this near the present one is no change.
_SAME_TRIGGER = 0.9


class Choices(NamedTuple):
    """The values to try."""

    triggers: tuple[int, ...]
    output_cap: int


class ReplayedSession(Struct):
    path: str
    agent: str
    calls: int
    prompt_tokens: int
    """Summed over its calls."""
    cost_usd: float | None
    """The real bill, with its compactions. A sub-agent with a transcript of its own is listed apart."""
    compact_before_calls: list[int]
    """The schedule of someone who follows the verdict."""
    saving_usd: float | None
    """From compacting before those calls."""
    is_subagent: bool = False


class SessionTrial(NamedTuple):
    """It is cached, so it holds no text of the session."""

    session: ReplayedSession
    origin: Origin
    ended: str
    """The time of its last call."""
    changes: list[SettingChange]
    standing: dict[Subject, StandingCost]
    used: set[int]
    """The `usage_digest` of each server, tool and skill that the session called."""


def try_changes(
    session: Session, choices: Choices, overrides: Overrides, prices: PriceList
) -> SessionTrial | None:
    """Replay a session under each change by itself. None if it has made no call."""
    if not (entries := session.ledger.entries):
        return None
    replay = Replay(session, overrides, prices)
    followed = following_the_verdict(replay)
    changes = [
        followed,
        compacting_before_pauses(replay),
        capping_output(replay, choices.output_cap),
        keeping_the_cache_longer(replay),
        *_other_triggers(replay, choices.triggers),
    ]
    cost = own_cost(session, prices)
    return SessionTrial(
        session=ReplayedSession(
            path=str(session.location),
            agent=session.agent.name,
            calls=len(entries),
            prompt_tokens=sum(entry.call.usage.prompt for entry in entries),
            cost_usd=cost,
            compact_before_calls=followed.compact_before_calls,
            saving_usd=None if cost is None else followed.saving_usd,
            is_subagent=session.reader.is_subagent,
        ),
        origin=session.reader.origin(session.model),
        ended=entries[-1].call.timestamp,
        changes=[change for change in changes if change.times or change.saving_usd],
        standing=standing_costs(session, replay.carrying),
        used=set(map(usage_digest, subjects_used(session))),
    )


def usage_digest(subject: Subject) -> int:
    """Stands for a subject in the cache, since any word of a prompt after `/` or `$` may name a skill."""
    return zlib.crc32(ascii(usage_key(subject)).encode())


def _other_triggers(replay: Replay, triggers: tuple[int, ...]) -> Iterator[SettingChange]:
    session = replay.session
    peak = session.ledger.peak
    for trigger in (trigger for trigger in triggers if trigger < peak):
        limits = limits_at(session, len(session.ledger.entries), replay.overrides)
        present = replay.newer_trigger or max(limits.compacts_at_tokens or 0, peak)
        if trigger < present * _SAME_TRIGGER:
            window = limits.window_tokens or 0
            changes = [compacting_at(replay, trigger)]
            if window and setup_of(session).after_turn_setting(trigger, window):
                changes.append(compacting_after_turns(replay, trigger))
            for change in changes:
                change.size = trigger
                change.window_tokens = window
                yield change
