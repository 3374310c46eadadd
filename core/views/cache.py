"""The cache in words: what letting it lapse costs, and why calls missed it."""

import shlex
from collections import defaultdict

from msgspec import Struct

from ctxtop.core.analysis.advice.advice import Advice, pays_before_leaving, return_costs
from ctxtop.core.analysis.advice.decision import GOOD_BREAKS, Verdict
from ctxtop.core.analysis.costs.cache import CacheMiss, MissCause
from ctxtop.core.analysis.costs.money import money, total
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.views.layout import Section, table
from ctxtop.core.views.verdict import SURE_CACHE_SECONDS, amount, duration, share_of_bill

# Compacting and starting afresh lose detail, so they have to cost at most this share of the other ways.
_CLEARLY_CHEAPER = 0.7

_WHY: dict[MissCause, str] = {
    "compaction": "the history was replaced",
    "restart": "the agent was started again, and built its prompt anew",
    "changed tools": "tool definitions come first, and they changed",
    "changed prefix": "the system prompt changed",
    "edited history": "the agent rewrote earlier messages",
    "retry": "a failed attempt was sent again",
    "provider": "its cache lost the prompt, which had not changed",
    "unknown": "nothing in the transcript explains it",
}
_KEEP_IT_SMALL = "the agent does this by itself and pays for the whole prompt each time, so compact sooner"
_FIXES: dict[MissCause, str] = {
    "expiry": "compact before a long pause, which `ctxtop whatif` prices",
    "model switch": "switch models just after a compaction, or in a sub-agent",
    "restart": "compact before you quit the agent",
    "changed setting": "change effort, speed or mode just after a compaction",
    "changed tools": "connect servers and load tools at the start of a session",
    "skill": "use skills early, while the prompt is small",
    "changed prefix": _KEEP_IT_SMALL,
    "edited history": _KEEP_IT_SMALL,
}


class CacheMissRow(Struct):
    call: int
    tokens: int
    cost_usd: float | None
    cause: MissCause
    why: str
    presumed: bool


def miss_row(miss: CacheMiss) -> CacheMissRow:
    return CacheMissRow(
        call=miss.call,
        tokens=miss.tokens,
        cost_usd=miss.cost_usd,
        cause=miss.diagnosis.cause,
        why=_why(miss),
        presumed=miss.diagnosis.is_presumed,
    )


def cache_advice(advice: Advice) -> tuple[str, ...]:
    """What to do before the cache ends, or once it has. Nothing if carrying on is cheapest anyway."""
    decision = advice.decision
    situation = decision.situation
    if situation.cache_expires_at is None or advice.forecast.just_compacted or situation.is_subagent:
        return ()
    costs = return_costs(situation, is_cold=decision.is_cold)
    lines = []
    if decision.is_cold:
        lapsed = duration((advice.now or 0) - situation.cache_expires_at)
        line = f"The cache lapsed {lapsed} ago. Carrying on starts by paying"
        line += f" {amount(costs.carry_on, situation)} to write it again"
        if decision.verdict is not Verdict.CARRY_ON and costs.compact < costs.carry_on:
            line += f"; compacting first would cost {amount(costs.compact, situation)} in all"
        lines.append(f"{line}.")
    elif situation.idle_compaction_at is not None:
        when = "before the cache ends"
        if advice.now and advice.now < situation.idle_compaction_at:
            when = f"in about {duration(situation.idle_compaction_at - advice.now)}, {when}"
        lines.append(
            f"If you leave it open and waiting, {advice.session.agent.title} compacts by itself {when}."
        )
    elif pays_before_leaving(situation) and costs.compact < costs.carry_on * _CLEARLY_CHEAPER:
        left = situation.cache_expires_at - advice.now if advice.now else 0
        ends = f"The cache ends {'within' if left > SURE_CACHE_SECONDS else 'in'} {duration(left)}. "
        lines.append(
            f"{ends if left else ''}If you are leaving for longer than the cache lasts, compact first:"
            f" that costs {amount(costs.compact, situation)},"
            f" against {amount(costs.carry_on, situation)} to come back cold."
        )
    is_at_an_end = decision.is_cold or situation.moment in GOOD_BREAKS
    if lines and is_at_an_end and costs.fresh_session < min(costs.carry_on, costs.compact) * _CLEARLY_CHEAPER:
        lines.append(_fresh_session(advice, amount(costs.fresh_session, situation)))
    return tuple(lines)


def _fresh_session(advice: Advice, cost: str) -> str:
    """The session is named, since once a new one has started, that is the newest."""
    session = advice.session
    name = shlex.quote(one_line(session.reader.id))
    command = session.agent.clear_command
    return (
        f"If the next task is a new one, a fresh session is cheapest, at {cost}: copy what"
        f" `ctxtop brief {name} --handover` prints, {f'type {command}' if command else 'start one'},"
        " and paste it."
    )


def misses_section(misses: list[CacheMissRow], bill: float | None, most: int | None) -> Section:
    lost = short_count(sum(miss.tokens for miss in misses))
    return table(
        "Cache misses",
        (">Call", ">Tokens", ">Extra", "Cause"),
        ((str(m.call), short_count(m.tokens), money(m.cost_usd), f"{m.cause}: {m.why}") for m in misses),
        f"{plural(len(misses), 'call')} paid afresh for {lost} tokens"
        f"{share_of_bill(total(miss.cost_usd for miss in misses), bill)}.",
        most=most,
        notes=_next_step(misses),
        subjects=(miss.call for miss in misses),
    )


def _next_step(misses: list[CacheMissRow]) -> list[str]:
    """What to do about the cause that lost most, of those that the person can do something about."""
    by_cause = defaultdict(list)
    for miss in misses:
        if miss.cause in _FIXES:
            by_cause[miss.cause].append(miss)
    if not by_cause:
        return []
    cause, group = max(by_cause.items(), key=lambda item: sum(miss.tokens for miss in item[1]))
    dollars = total(miss.cost_usd for miss in group)
    worth = f"{short_count(sum(miss.tokens for miss in group))} tokens" if dollars is None else money(dollars)
    return [f"Next, for up to {worth} ({cause}): {_FIXES[cause]}."]


def _why(miss: CacheMiss) -> str:
    cause = miss.diagnosis.cause
    is_presumed = miss.diagnosis.is_presumed
    detail = one_line(miss.diagnosis.detail, 70 if cause == "changed setting" else 50)
    if cause == "expiry":
        why = (
            f"idle for {duration(miss.idle_seconds)}; the cache lasts {duration(miss.lifetime_seconds or 0)}"
        )
    elif not detail:
        why = _WHY.get(cause, "")
        if is_presumed and cause in ("changed prefix", "edited history"):
            why += f" (the cache stopped at {short_count(miss.cached_tokens)})"
    else:
        why = {
            "edited history": f"earlier {detail} left the prompt",
            "skill": f"{detail} changed the prompt's start",
        }.get(cause, detail)
    return f"presumably {why}" if is_presumed else why
