"""The figures of a comparison. `compare --json` prints these as they are, so their fields are a contract."""

from msgspec import Struct

from ctxtop.core.analysis.compare.statistics import MedianEstimate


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
