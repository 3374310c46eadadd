"""Trying every change on one session."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.agents.setup import Origin
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.whatif import habits, trimming
from ctxtop.core.analysis.whatif.change import SettingChange
from ctxtop.core.analysis.whatif.replay import Replay
from ctxtop.core.analysis.whatif.standing import (
    StandingCost,
    Subject,
    standing_costs,
    subjects_used,
    usage_key,
)
from ctxtop.core.session.limits import limits_at
from ctxtop.core.session.overrides import Overrides
from ctxtop.core.session.session import Session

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
    """The real bill."""
    compact_before_calls: list[int]
    """The schedule of someone who follows the verdict."""
    saving_usd: float | None
    """From compacting before those calls."""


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
    followed = habits.following_the_verdict(replay)
    changes = [
        followed,
        habits.compacting_before_pauses(replay),
        trimming.capping_output(replay, choices.output_cap),
        trimming.keeping_the_cache_longer(replay),
        *_other_triggers(replay, choices.triggers),
    ]
    cost = prices.session_cost(session)
    return SessionTrial(
        session=ReplayedSession(
            path=str(session.location),
            agent=session.agent.name,
            calls=len(entries),
            prompt_tokens=sum(entry.call.usage.prompt for entry in entries),
            cost_usd=cost,
            compact_before_calls=followed.compact_before_calls,
            saving_usd=None if cost is None else followed.saving_usd,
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
        if trigger < max(limits.compacts_at_tokens or 0, peak) * _SAME_TRIGGER:
            change = habits.compacting_at(replay, trigger)
            change.size = trigger
            change.window_tokens = limits.window_tokens or 0
            yield change
