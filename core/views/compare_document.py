"""What `compare --json` prints."""

from msgspec import Struct

from ctxtop.core.analysis.compare.figures import (
    DifferenceSplit,
    MetricChange,
    PassCounts,
    SizeQuartile,
    ToolCallCounts,
    UnpairedRun,
)
from ctxtop.core.base.document import Document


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
