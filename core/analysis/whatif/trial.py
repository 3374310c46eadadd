"""Trying every change on one session."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ctxtop.core.agents.setup import Setting, Setup
from ctxtop.core.analysis.advice.forecast import forecast_at
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.tools.rent import server_name, tools_used
from ctxtop.core.analysis.whatif import habits, trimming
from ctxtop.core.analysis.whatif.replay import Replay, Saving
from ctxtop.core.model.records import ToolKind
from ctxtop.core.session.limits import setup_of
from ctxtop.core.session.overrides import Override
from ctxtop.core.session.session import Session

ChangeKind = Literal[
    "follow_verdict",
    "auto_compact_size",
    "compact_before_idle",
    "output_cap",
    "long_cache",
    "drop_server",
    "drop_tools",
    "drop_skills",
    "drop_memory",
]

TRIGGERS = (100_000, 130_000, 160_000, 200_000, 250_000, 300_000, 400_000)
OUTPUT_CAP_TOKENS = 2000
# A trigger this near the present one is no change.
_SAME_TRIGGER = 0.9
# Besides having a tool for it, a skill is used by naming it in a prompt or by reading its file.
_NAMED_SKILL = re.compile(r"(?<!\S)[/$]([\w:-]+)")
_SKILL_FILE_NAME = "SKILL.md"
_SKILL_FILE = re.compile(r"([\w.-]+)[/\\]+SKILL\.md")


class Choices(NamedTuple):
    """The values to try."""

    triggers: tuple[int, ...] = TRIGGERS
    output_cap: int = OUTPUT_CAP_TOKENS


class Effect(NamedTuple):
    """What one change does to one session."""

    kind: ChangeKind
    saving: Saving
    subject: str = ""
    """The server, tool, skill or file."""
    size: int = 0
    """The trigger, the cap, or the tokens that the subject adds to a call."""
    times: int = 0
    """The compactions added, or the results cut."""
    setting: Setting | None = None
    """None where it depends on which other subjects go too."""


@dataclass(frozen=True, slots=True)
class Trial:
    path: str
    agent: str
    calls: int
    prompt_tokens: int
    """Summed over its calls."""
    cost_usd: float | None
    compact_before_calls: list[int]
    effects: list[Effect]
    used: set[tuple[ChangeKind, str]]
    """The servers, tools and skills that it called, which therefore cannot go."""
    setup: Setup


def try_changes(session: Session, choices: Choices, given: Override, prices: PriceList) -> Trial:
    """Replay a session that has made a call, under each change by itself."""
    replay, setup, entries = Replay(session, given, prices), setup_of(session), session.ledger.entries
    effects, schedule = list[Effect](), list[int]()
    if command := session.agent.compact_command:
        followed, paused = habits.following_the_verdict(replay), habits.compacting_before_pauses(replay)
        schedule = followed.compact_before_calls
        typed = Setting(command)
        effects += [
            Effect("follow_verdict", followed.saving, times=len(schedule), setting=typed),
            Effect(
                "compact_before_idle", paused.saving, times=len(paused.compact_before_calls), setting=typed
            ),
        ]
    effects += _other_triggers(replay, setup, choices.triggers, given)
    if setting := setup.output_cap_setting(choices.output_cap):
        saving, times = trimming.capping_output(replay, choices.output_cap)
        effects.append(Effect("output_cap", saving, size=choices.output_cap, times=times, setting=setting))
    if setting := setup.long_cache_setting():
        saving, times = trimming.keeping_the_cache_longer(replay)
        effects.append(Effect("long_cache", saving, times=times, setting=setting))
    effects += _removals(replay)
    return Trial(
        path=str(session.location),
        agent=session.agent.title,
        calls=len(entries),
        prompt_tokens=sum(entry.call.usage.prompt for entry in entries),
        cost_usd=prices.session_cost(session),
        compact_before_calls=schedule,
        effects=[effect for effect in effects if effect.times or effect.saving != Saving()],
        used=_used(session),
        setup=setup,
    )


def _other_triggers(
    replay: Replay, setup: Setup, triggers: tuple[int, ...], given: Override
) -> Iterator[Effect]:
    ledger = replay.session.ledger
    if not (reached := [trigger for trigger in triggers if trigger < ledger.peak]):
        return
    limits = forecast_at(replay.session, len(ledger.entries), given).limits
    present = max(limits.compacts_at_tokens or 0, ledger.peak)
    for trigger in reached:
        setting = setup.auto_compact_setting(trigger, max(limits.window_tokens or 0, ledger.peak))
        if setting and trigger < present * _SAME_TRIGGER:
            saving, schedule = habits.compacting_at(replay, trigger, within_turn=setup.compacts_within_turn)
            yield Effect("auto_compact_size", saving, size=trigger, times=len(schedule), setting=setting)


def _removals(replay: Replay) -> Iterator[Effect]:
    kinds: dict[str, ChangeKind] = {
        "server": "drop_server",
        "tool": "drop_tools",
        "skills": "drop_skills",
        "memory": "drop_memory",
    }
    for (kind, name), (saving, tokens) in trimming.standing_costs(replay).items():
        yield Effect(kinds[kind], saving, subject=name, size=tokens)


def usage_key(kind: ChangeKind, subject: str) -> tuple[ChangeKind, str]:
    """A skill is listed with its plugin's name before it, and may be called without."""
    return kind, subject.rpartition(":")[2].lower() if kind == "drop_skills" else subject


def _used(session: Session) -> set[tuple[ChangeKind, str]]:
    used: set[tuple[ChangeKind, str]] = set()
    skills = [
        name
        for prompt in session.reader.prompts
        for name in _NAMED_SKILL.findall(prompt.command or prompt.block.name)
    ]
    for entry in session.ledger.entries:
        for block in entry.call.reply:
            for tool in tools_used(block.tool) if block.tool else ():
                server = server_name(tool)
                used.add(("drop_server", server) if server else ("drop_tools", tool.name))
                if tool.kind is ToolKind.SKILL:
                    skills.append(tool.subject)
                elif _SKILL_FILE_NAME in (named := tool.command or tool.subject):
                    skills += _SKILL_FILE.findall(named)
    return used | {usage_key("drop_skills", name) for name in skills}
