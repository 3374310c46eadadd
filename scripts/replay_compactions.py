"""Replay the compactions in some transcripts, and score the forecasts made before each.

    python scripts/replay_compactions.py TRANSCRIPT...

Every forecast uses only what was known at its call. Where a transcript does not say who asked for a
compaction, it counts as automatic if it broke into the model's tool calls.
"""

import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.analysis.advice.decision import Verdict, decide
from ctxtop.core.analysis.advice.pace import calls_left
from ctxtop.core.analysis.advice.situation import forecast_at, recent_growths, situation_at, size_after
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Category, Compaction
from ctxtop.core.session.overrides import load_overrides
from ctxtop.core.session.session import Session, load_session

PRETENDED_HEADROOMS = (5000, 15_000, 40_000, 100_000)
WARNING_CALLS = 25
LARGE_PROMPT = 100_000
SMALL_WINDOW = 300_000
HORIZONS = ((0, 10), (10, 30), (30, 100), (100, 10**9), (0, 10**9))


def last_work_call(session: Session, compaction: Compaction) -> int:
    before = session.ledger.entries[: compaction.before_call - 1]
    return next((entry.number for entry in reversed(before) if entry.call.purpose == "work"), 0)


def is_automatic(session: Session, compaction: Compaction, last: int) -> bool:
    if compaction.automatic is not None:
        return compaction.automatic
    return any(block.category is Category.TOOL_CALLS for block in session.ledger.entry(last).call.reply)


def warnings(session: Session) -> Iterator[tuple[bool, bool]]:
    """For each break that matters: whether it was the last before an auto-compaction, and was warned at.

    The others that matter are those with a large prompt in a small window.
    """
    entries = session.ledger.entries
    before_prompts = {entry.number - 1 for entry in entries[1:] if entry.call.after_prompt}
    breaks = sorted(before_prompts | {entry.number for entry in entries if entry.call.ends_turn})
    last_breaks = set()
    for compaction in session.reader.compactions:
        last = last_work_call(session, compaction)
        if last and is_automatic(session, compaction, last):
            last_breaks.update([number for number in breaks if 0 <= last - number < WARNING_CALLS][-1:])
    prices = PriceList()
    for number in breaks:
        forecast = forecast_at(session, number, load_overrides())
        is_small = 0 < (forecast.limits.window_tokens or 0) < SMALL_WINDOW
        if number in last_breaks or (is_small and forecast.prompt_tokens > LARGE_PROMPT):
            verdict = decide(situation_at(session, number, forecast, prices)).verdict
            yield number in last_breaks, verdict is not Verdict.CARRY_ON


def main(paths: list[str]) -> None:
    trigger_errors = []
    size_errors = defaultdict[str, list[float]](list)
    ranges: list[tuple[int, int, int]] = []
    rehearsals: list[tuple[int, int, int]] = []
    breaks: list[tuple[bool, bool]] = []
    print("Predicted   Fired at   Error   After: predicted, real, error   Range held   Session")
    for path in paths:
        try:
            session = load_session(Location(Path(path)))
        except CtxtopError as error:
            print(error, file=sys.stderr)
            continue
        rehearsals += rehearse(session)
        breaks += warnings(session)
        entries = session.ledger.entries
        start = 1
        for compaction in session.reader.compactions:
            last = last_work_call(session, compaction)
            calls = range(start, last + 1)
            start = compaction.before_call
            if not calls or start > len(entries):
                continue
            expected = size_after(session, last)
            real = entries[start - 1].prompt_tokens
            for agent in ("All", session.agent.title):
                size_errors[agent].append(expected / real - 1)
            if not is_automatic(session, compaction, last):
                continue
            forecast = forecast_at(session, last, load_overrides())
            trigger = forecast.limits.compacts_at_tokens or 0
            fired = compaction.tokens_before or entries[last - 1].prompt_tokens
            fired += forecast.doubtful_tokens  # Dropped thinking, where the agent counts it.
            lefts = [
                (last - number, forecast_at(session, number, load_overrides()).calls_left) for number in calls
            ]
            own = [(truth, left.low, left.high) if left else (truth, -1, -1) for truth, left in lefts]
            ranges += own
            trigger_errors.append(trigger / fired - 1)
            print(
                f"{trigger:9,} {fired:10,} {trigger_errors[-1]:+7.1%} {expected:15,} {real:8,}"
                f" {expected / real - 1:+6.0%} {held(own):13.0%}   {Path(path).name}"
            )
    if not ranges:
        sys.exit("No automatic compaction with calls on both sides was found.")
    close = sum(abs(error) <= 0.05 for error in trigger_errors)
    print(f"\nTrigger within 5%: {close} of {len(trigger_errors)}")
    for is_last, name in ((True, "The last breaks before auto-compactions"), (False, "Other large breaks")):
        advised = [is_warned for kind, is_warned in breaks if kind == is_last]
        print(f"{name}: {sum(advised)} of {len(advised)} say to compact")
    print("\nSize afterwards   Compactions   Median error   Bias")
    for agent, errors in size_errors.items():
        error = statistics.median(map(abs, errors))
        bias = statistics.median(errors)
        print(f"{agent:>15} {len(errors):13,} {error:14.1%} {bias:+6.0%}")
    print("\nCalls really left   Forecasts   Range held   Median range")
    for least, most in HORIZONS:
        if group := [span for span in ranges if least <= span[0] < most]:
            low, high = (statistics.median(case[side] for case in group) for side in (1, 2))
            name = f"{least} to {most - 1}" if most < 10**9 else f"{least} or more"
            print(f"{name:>17} {len(group):11,} {held(group):12.0%}   {low:.0f} to {high:.0f}")
    print(f"\nWith pretended triggers, the range held {held(rehearsals):.0%} of {len(rehearsals):,} times.")


def rehearse(session: Session) -> Iterator[tuple[int, int, int]]:
    """Real compactions are few, so also forecast from every call how soon the prompt grows by so much."""
    prompts = [entry.prompt_tokens for entry in session.ledger.entries]
    for number, prompt in enumerate(prompts, 1):
        ends = [c.before_call - 1 for c in session.reader.compactions if c.before_call > number]
        later = prompts[number : min(ends, default=None)]
        for headroom in PRETENDED_HEADROOMS:
            truth = next((calls for calls, size in enumerate(later) if size >= prompt + headroom), None)
            if truth is not None:
                left = calls_left(headroom, recent_growths(session, number))
                yield truth, left.low, left.high


def held(ranges: list[tuple[int, int, int]]) -> float:
    return sum(low <= truth <= high for truth, low, high in ranges) / len(ranges)


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
