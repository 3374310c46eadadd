"""Exact sign-test statistics for paired runs. They assume nothing about how costs are distributed."""

import math
from collections.abc import Sequence
from statistics import median

from msgspec import Struct

LEAST_FOR_INTERVAL = 6


class MedianEstimate(Struct, frozen=True):
    """A median and its 95% confidence interval, which too few pairs do not have."""

    median: float
    low: float | None
    high: float | None

    @property
    def is_clear(self) -> bool:
        """The interval leaves out zero."""
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


def estimate_median(values: Sequence[float]) -> MedianEstimate:
    ordered = sorted(values)
    count = len(ordered)
    # Values are cut from both ends for as long as the chance that the median lies beyond an end is small.
    trimmed = 0
    tail = _chance(0, count)
    while tail <= 0.025:
        trimmed += 1
        tail += _chance(trimmed, count)
    if not trimmed:
        return MedianEstimate(median(ordered), None, None)
    return MedianEstimate(median(ordered), ordered[trimmed - 1], ordered[count - trimmed])


def sign_test(wins: int, losses: int) -> float:
    """The two-sided chance of so uneven a split between equal arms."""
    return min(1, 2 * sum(_chance(heads, wins + losses) for heads in range(min(wins, losses) + 1)))


def _chance(heads: int, tosses: int) -> float:
    ways = math.lgamma(tosses + 1) - math.lgamma(heads + 1) - math.lgamma(tosses - heads + 1)
    return math.exp(ways - tosses * math.log(2))
