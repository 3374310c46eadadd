"""From recent growth to calls left."""

import math
from collections.abc import Sequence
from typing import NamedTuple

REMEMBERED_CALLS = 60

# All of these were fitted on real sessions, by how many calls they took to grow by 2,000 to 100,000 tokens.
_HALF_LIFE_CALLS = 15
USUAL_GROWTH = 1000
# A session's own pace is mixed with the usual growth, which counts as this many of its calls.
_USUAL_WEIGHT = 1.5
# That weight rises with every call that is left before the trigger, up to a limit.
_EXTRA_WEIGHT_PER_CALL = 0.15
_MOST_EXTRA_WEIGHT = 15
# A larger step is unlikely to come again, so it counts as only this much.
_ONE_OFF_TOKENS = 8000
# The ends of the range, as multiples of the likely number of calls, for a session that grows unevenly.
_SOONEST = 0.55
_LATEST = 2.2
_LEAST_UNEVENNESS = 0.3
_LEAST_GROWTH = 20
_CALLS_TO_JUDGE_EVENNESS = 8


class CallsLeft(NamedTuple):
    """Further calls before the agent compacts. The range is meant to hold four times in five."""

    low: int
    likely: int
    high: int
    growth_per_call: int


def is_ordinary(growth: int, prompt_tokens: int) -> bool:
    """A steep fall is a rewind or a clearing, and says nothing about the pace of work."""
    return growth * 3 > -prompt_tokens


def calls_left(headroom: int, growths: Sequence[int], doubtful: int = 0) -> CallsLeft:
    """`growths` are the steps between recent calls, oldest first. `doubtful` headroom may not be there."""
    steps = _without_one_offs(growths)
    recent_pace = _pace(steps, _USUAL_WEIGHT)
    if headroom <= 0:
        return CallsLeft(0, 0, 0, round(recent_pace))

    # A burst of reading does not last, so the further off the trigger, the more the usual growth counts.
    calls_at_recent_pace = headroom / recent_pace
    extra_weight = min(_MOST_EXTRA_WEIGHT, calls_at_recent_pace * _EXTRA_WEIGHT_PER_CALL)
    # A session that grows evenly is trusted to keep its own pace, and gets a narrower range.
    unevenness = _unevenness(steps)
    pace = _pace(steps, unevenness * (_USUAL_WEIGHT + extra_weight))
    spread = max(unevenness, _LEAST_UNEVENNESS)

    likely = headroom / pace
    low = max(0, headroom - doubtful) / pace * _SOONEST**spread
    high = likely * _LATEST**spread
    return CallsLeft(int(low), round(likely), math.ceil(high), round(pace))


def _without_one_offs(growths: Sequence[int]) -> list[int]:
    """The growths, newest first, with the very large ones cut down."""
    typical = sorted(growths)[(len(growths) - 1) // 2] if growths else 0
    most = max(_ONE_OFF_TOKENS, 3 * typical)
    return [min(max(growth, -_ONE_OFF_TOKENS), most) for growth in reversed(growths)]


def _pace(steps: list[int], usual_weight: float) -> float:
    """The mean growth for a call. Newer steps weigh more, and the usual growth weighs `usual_weight`."""
    weights = [0.5 ** (age / _HALF_LIFE_CALLS) for age in range(len(steps))]
    total = sum(step * weight for step, weight in zip(steps, weights, strict=True))
    return max(_LEAST_GROWTH, (total + USUAL_GROWTH * usual_weight) / (sum(weights) + usual_weight))


def _unevenness(steps: list[int]) -> float:
    """From 0 if every step is the same, to 1 if they vary by half their mean or are too few to judge."""
    if len(steps) < _CALLS_TO_JUDGE_EVENNESS:
        return 1
    mean = _pace(steps, usual_weight=0)
    deviation = math.sqrt(sum((step - mean) ** 2 for step in steps) / len(steps))
    return min(1, 2 * deviation / mean)
