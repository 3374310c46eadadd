"""The ways of choosing when to compact that `whatif` tries."""

from ctxtop.core.analysis.advice.decision import (
    LEAST_FREED_SHARE,
    LEAST_FREED_TOKENS,
    Situation,
    Verdict,
    decide,
    is_near_trigger,
)
from ctxtop.core.analysis.advice.moment import break_after
from ctxtop.core.analysis.advice.pace import USUAL_GROWTH
from ctxtop.core.analysis.advice.projections import return_costs
from ctxtop.core.analysis.costs.cache import missed_tokens
from ctxtop.core.analysis.whatif.change import SettingChange
from ctxtop.core.analysis.whatif.replay import Replay
from ctxtop.core.session.limits import limits_at, setup_of
from ctxtop.core.session.reconciler import Entry

# Writing a smaller prompt again costs less than a summary and the re-reading.
_LEAST_WORTH_A_SUMMARY = 30_000


def following_the_verdict(replay: Replay) -> SettingChange:
    """Compacts at each break where the verdict is to compact now. It uses nothing later than that break."""

    def habit(before: Entry, entry: Entry, tokens: int) -> Situation | None:
        is_break = entry.call.after_prompt or before.call.ends_turn
        if not is_break or not _could_be_advised(replay, before, tokens):
            return None
        situation = replay.situation(before.number, tokens)
        if situation.moment == "working":  # The person interrupted, which makes a break too.
            situation = situation._replace(moment=break_after(replay.session, before.number))
        return situation if decide(situation).verdict is Verdict.COMPACT_NOW else None

    return replay.run("follow_verdict", habit)


def compacting_at(replay: Replay, trigger: int) -> SettingChange:
    """Compacts as the agent would with another trigger: once the prompt passes it, in mid-run or not."""
    within_turn = setup_of(replay.session).compacts_within_turn
    threshold = trigger

    def habit(before: Entry, entry: Entry, tokens: int) -> Situation | None:
        nonlocal threshold
        if tokens < threshold or not (within_turn or entry.call.after_prompt):
            return None
        situation = replay.situation(before.number, tokens)
        # A prefix that nearly fills the trigger would otherwise be compacted on every call.
        refilled = situation.after_tokens + situation.reread_tokens
        threshold = max(trigger, round(refilled / (1 - LEAST_FREED_SHARE)))
        return situation if tokens >= threshold else None

    return replay.run("auto_compact_size", habit)


def compacting_before_pauses(replay: Replay) -> SettingChange:
    """Compacts before each pause that let the cache lapse, where that is cheaper than coming back cold."""

    def habit(before: Entry, entry: Entry, tokens: int) -> Situation | None:
        if not entry.call.after_prompt or missed_tokens(before, entry) < _LEAST_WORTH_A_SUMMARY:
            return None
        situation = replay.situation(before.number, tokens)
        if situation.is_subagent:  # Nobody can tell it to compact.
            return None
        time = entry.call.time
        if not time or situation.cache_expires_at is None or time.timestamp() < situation.cache_expires_at:
            return None
        costs = return_costs(situation, is_cold=False)
        return situation if costs.compact < costs.carry_on else None

    return replay.run("compact_before_idle", habit, before_leaving=True)


def _could_be_advised(replay: Replay, entry: Entry, tokens: int) -> bool:
    """Whether there is much to free or little room, which spares working out the situation at most breaks."""
    if tokens - entry.prefix_tokens >= LEAST_FREED_TOKENS:
        return True
    if (trigger := limits_at(replay.session, entry.number, replay.overrides).compacts_at_tokens) is None:
        return False
    # Both figures err towards being near: the least room that there can be, and the fastest growth.
    room = trigger - tokens - entry.call.usage.output - entry.dropped_thinking
    fastest = replay.session.ledger.biggest_step
    return is_near_trigger(tokens, room, max(USUAL_GROWTH, fastest.growth if fastest else 0))
