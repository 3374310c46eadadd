"""From recent growth to calls left."""

import math
from collections.abc import Sequence
from typing import NamedTuple

REMEMBERED_CALLS = 60

# Fitted on real sessions, by how many calls they took to grow by 2,000 to 100,000 tokens.
_HALF_LIFE_CALLS = 15
USUAL_GROWTH = 1000
_USUAL_WEIGHT = 1.5
_WEIGHT_A_CALL, _MOST_USUAL_WEIGHT = 0.15, 15
_ONE_OFF_TOKENS = 8000
_SOONEST, _LATEST = 0.55, 2.2
_LEAST_DOUBT = 0.3
_LEAST_GROWTH = 20
_CALLS_TO_JUDGE_STEADINESS = 8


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
    typical = sorted(growths)[(len(growths) - 1) // 2] if growths else 0
    most = max(_ONE_OFF_TOKENS, 3 * typical)
    steps = [min(max(growth, -_ONE_OFF_TOKENS), most) for growth in reversed(growths)]
    weights = [0.5 ** (age / _HALF_LIFE_CALLS) for age in range(len(steps))]
    total = sum(step * weight for step, weight in zip(steps, weights, strict=True))

    def pace_with(usual_weight: float) -> float:
        return max(_LEAST_GROWTH, (total + USUAL_GROWTH * usual_weight) / (sum(weights) + usual_weight))

    pace = pace_with(_USUAL_WEIGHT)
    if headroom <= 0:
        return CallsLeft(0, 0, 0, round(pace))
    doubt = 1.0
    if len(steps) >= _CALLS_TO_JUDGE_STEADINESS:  # A session that grows evenly earns a narrower range.
        own = pace_with(0)
        doubt = min(1, 2 * math.sqrt(sum((step - own) ** 2 for step in steps) / len(steps)) / own)
    # A burst of reading does not last, so the further off the trigger, the more a usual pace counts.
    pace = pace_with(doubt * (_USUAL_WEIGHT + min(_MOST_USUAL_WEIGHT, headroom / pace * _WEIGHT_A_CALL)))
    doubt = max(doubt, _LEAST_DOUBT)
    low = max(0, headroom - doubtful) / pace * _SOONEST**doubt
    return CallsLeft(
        int(low), round(headroom / pace), math.ceil(headroom / pace * _LATEST**doubt), round(pace)
    )
