"""The figures of a comparison. `compare --json` prints these as they are, so their fields are a contract."""

import math
from collections.abc import Sequence
from statistics import median

from msgspec import Struct

from ctxtop.core.base.document import Document

# Exact sign-test statistics for paired runs. They assume nothing about how costs are distributed.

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


# The reported figures.


class MetricChange(Struct, frozen=True):
    """From A to B, task by task. A `relative` change of 0.4 is 40% more. None if A was always zero."""

    pairs: int
    median_a: float
    median_b: float
    total_a: float
    total_b: float
    absolute: MedianEstimate
    relative: MedianEstimate | None


class DifferenceSplit(Struct, frozen=True):
    """B's extra over all pairs. The three parts add up to `total`."""

    total: float
    definitions: float
    extra_calls: float
    rest: float


class SizeQuartile(Struct, frozen=True):
    """A quarter of the tasks, by the mean input of their two runs. Either arm's alone would bias it."""

    pairs: int
    least_input: float
    most_input: float
    changes: dict[str, MetricChange]
    never_used_added_share: float | None


class ToolCallCounts(Struct, frozen=True):
    name: str
    calls_a: int
    calls_b: int
    added: bool


class PassCounts(Struct, frozen=True):
    """Over the tasks with a result for both arms. One with several attempts counts by the share passed."""

    pairs: int
    passed_a: float
    passed_b: float
    only_a: int
    """The tasks on which A did better."""
    only_b: int
    p_value: float


class UnpairedRun(Struct, frozen=True):
    arm: str
    task: str
    path: str
    why: str


class RunFigures(Struct):
    """One run with its sub-agents, or the mean of a task's attempts. `cost` is in dollars."""

    cost: float | None
    input: int | float
    output: int | float
    calls: int | float
    parallel_calls: int | float


class ComparedTask(Struct):
    task: str
    a: RunFigures
    b: RunFigures


class CompareReport(Document, kw_only=True):
    """Whether B cost more than A on the same tasks. `changes` has `cost`, `input`, `output` and `calls`."""

    pairs: int
    names: tuple[str, str]
    paired_by: str
    tasks: list[ComparedTask]
    changes: dict[str, MetricChange]
    """`cost` covers the pairs whose models have prices, and is missing if none has."""
    cost_split: DifferenceSplit | None
    input_split: DifferenceSplit
    definition_tokens_per_call: int
    """What B carries that A does not, less the reverse, at the first call of the median pair."""
    added_tools: list[str]
    never_used_added_share: float | None
    parallel_share: tuple[float, float]
    """Of the calls that used a tool, those that used several at once."""
    tool_mix: list[ToolCallCounts]
    quartiles: list[SizeQuartile]
    passes: PassCounts | None
    unpaired: list[UnpairedRun]

    @property
    def headline_metric(self) -> str:
        return "cost" if "cost" in self.changes else "input"
