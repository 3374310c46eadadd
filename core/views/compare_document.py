"""What `compare --json` prints."""

from msgspec import Struct

from ctxtop.core.views.document import Document


class MedianInterval(Struct):
    """A median over tasks with its 95% confidence interval, which needs six pairs."""

    median: float
    low: float | None
    high: float | None


class MetricChange(Struct):
    """From A to B, task by task. A `relative` change of 0.4 is 40% more; it is null if A was always zero."""

    pairs: int
    median_a: int | float
    median_b: int | float
    total_a: int | float
    total_b: int | float
    absolute: MedianInterval
    relative: MedianInterval | None


class DifferenceSplit(Struct):
    """B's extra over all pairs. The three parts add up to `total`."""

    total: float
    definitions: float
    extra_calls: float
    rest: float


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


class ToolCallCounts(Struct):
    name: str
    calls_a: int
    calls_b: int
    added: bool


class SizeQuartile(Struct):
    """A quarter of the tasks, by the mean input of their two runs."""

    pairs: int
    least_input: float
    most_input: float
    changes: dict[str, MetricChange]
    never_used_added_share: float | None


class PassCounts(Struct):
    """Over the tasks with a result for both arms. A task with several attempts counts by the share passed."""

    pairs: int
    passed_a: int | float
    passed_b: int | float
    only_a: int
    only_b: int
    p_value: float


class UnpairedRun(Struct):
    arm: str
    task: str
    path: str
    why: str


class CompareReport(Document, kw_only=True):
    """Whether B cost more than A on the same tasks. `changes` has `cost`, `input`, `output` and `calls`."""

    pairs: int
    names: tuple[str, str]
    paired_by: str
    tasks: list[ComparedTask]
    changes: dict[str, MetricChange]
    cost_split: DifferenceSplit | None
    input_split: DifferenceSplit
    definition_tokens_per_call: int
    added_tools: list[str]
    never_used_added_share: float | None
    parallel_share: tuple[float, float]
    tool_mix: list[ToolCallCounts]
    quartiles: list[SizeQuartile]
    passes: PassCounts | None
    unpaired: list[UnpairedRun]
