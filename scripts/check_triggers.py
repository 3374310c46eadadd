"""Scores the triggers that ctxtop foresees against what real sessions went on to do.

    python scripts/check_triggers.py TRANSCRIPT...

Run it with an empty home folder, so that your own settings are not taken for those of the sessions.
"""

import sys

from ctxtop.core.analysis.advice.situation import forecast_at
from ctxtop.core.api.session import open_session
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Category
from ctxtop.core.session.limits import limits_at
from ctxtop.core.session.overrides import load_overrides

NEAR_TOKENS = 150_000
OVERRUN = 0.10
MISS = 0.05


def overrun(session):
    """How far the session ran past the trigger foreseen as it passed `NEAR_TOKENS`. None if it never did."""
    entries = session.ledger.entries
    first = next((entry for entry in entries if entry.prompt_tokens > NEAR_TOKENS), None)
    trigger = first and limits_at(session, first.number).compacts_at_tokens
    return max(entry.prompt_tokens for entry in entries) / trigger - 1 if trigger else None


def misses(session):
    """For each automatic compaction, by what share the size that the agent counted missed the trigger.

    None where ctxtop foresaw no trigger, because the window was unknown.
    The first figure is by the size that the transcript records. Where that is just the last prompt, the next
    adds what the agent counts on top of it: the reply, the results that had arrived, and dropped thinking.
    The third is 0 if the trigger lay between the last prompt and that count, and otherwise the miss of the
    nearer one. An agent looks only between calls, so large results can carry it well past a true trigger.
    """
    for compaction in session.reader.compactions:
        earlier = [
            e for e in session.ledger.entries[: compaction.before_call - 1] if e.call.purpose == "work"
        ]
        forecast = (
            forecast_at(session, earlier[-1].number, load_overrides())
            if compaction.automatic and earlier
            else None
        )
        if not forecast:
            continue
        if not (trigger := forecast.limits.compacts_at_tokens):
            yield None
            continue
        last = earlier[-1]
        recorded = counted = compaction.tokens_before or last.prompt_tokens
        if recorded == last.prompt_tokens:
            results = [block for run in session.tool_runs(last.number, last.number) for block in run.results]
            pending = sum(block.size for block in results if block.category is Category.TOOL_RESULTS) // 4
            counted += last.call.usage.output + forecast.doubtful_tokens + pending
        nearest = min(max(trigger, min(last.prompt_tokens, counted)), counted)
        yield recorded / trigger - 1, counted / trigger - 1, nearest / trigger - 1


def main(paths):
    overruns = []
    compactions = []
    unforeseen = 0
    for path in paths:
        try:
            session = open_session(path)
        except CtxtopError as error:
            print(f"Skipped: {error}")
            continue
        if (share := overrun(session)) is not None:
            overruns.append(share)
            if share > OVERRUN:
                print(f"{path}: ran {share:.0%} past the trigger")
        for miss in misses(session):
            if miss is None:
                print(f"{path}: compacted while the window was unknown")
                unforeseen += 1
                continue
            compactions.append(miss)
            recorded, counted, _ = miss
            if max(abs(recorded), abs(counted)) > MISS:
                print(f"{path}: compacted at {recorded:+.1%} as recorded, {counted:+.1%} as counted")
    print(
        f"{sum(share > OVERRUN for share in overruns)} of {len(overruns)} sessions ran {OVERRUN:.0%} past it."
    )
    for place, name in enumerate(("as recorded", "as counted", "in their last step")):
        near = sum(abs(compaction[place]) <= MISS for compaction in compactions)
        print(f"{near} of {len(compactions)} automatic compactions were within {MISS:.0%} of it, {name}.")
    print(f"{unforeseen} more came while the window was unknown.")


if __name__ == "__main__":
    main(sys.argv[1:])
