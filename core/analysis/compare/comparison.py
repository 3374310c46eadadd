"""Whether arm B cost more than arm A on the same tasks, and why."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

from ctxtop.core.analysis.compare.pairing import Unpaired, pair_runs
from ctxtop.core.analysis.compare.results import Results, read_results, task_key
from ctxtop.core.analysis.compare.runs import Run, measure_pair
from ctxtop.core.analysis.compare.statistics import MedianEstimate, estimate_median, sign_test
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.base.workers import in_parallel
from ctxtop.core.session.overrides import NO_OVERRIDE, Override

METRICS = ("cost", "input", "output", "calls")
_LEAST_FOR_QUARTILES = 8


@dataclass(frozen=True, slots=True)
class TaskRuns:
    task: str
    a: Run
    b: Run


@dataclass(frozen=True, slots=True)
class Change:
    """From A to B, task by task."""

    pairs: int
    median_a: float
    median_b: float
    total_a: float
    total_b: float
    absolute: MedianEstimate
    relative: MedianEstimate | None
    """0.4 is 40% more. None if A was always zero."""


@dataclass(frozen=True, slots=True)
class Split:
    """B's extra over all pairs. The three parts add up to `total`."""

    total: float
    definitions: float
    extra_calls: float
    rest: float


@dataclass(frozen=True, slots=True)
class Quartile:
    pairs: int
    least_input: float
    most_input: float
    """A task's size is the mean input of its two runs. Either arm's alone would bias the result."""
    changes: dict[str, Change]
    never_used_added_share: float | None


@dataclass(frozen=True, slots=True)
class ToolMix:
    name: str
    calls_a: int
    calls_b: int
    added: bool


@dataclass(frozen=True, slots=True)
class Passes:
    pairs: int
    """Those with a result for both arms."""
    passed_a: int
    passed_b: int
    only_a: int
    only_b: int
    p_value: float


@dataclass(frozen=True, slots=True)
class Comparison:
    names: tuple[str, str]
    paired_by: str
    tasks: tuple[TaskRuns, ...]
    changes: dict[str, Change]
    """By metric. `cost` covers the pairs whose models have prices, and is missing if none has."""
    cost_split: Split | None
    input_split: Split
    definition_tokens_per_call: int
    """What B carries that A does not, less the reverse, at the first call of the median pair."""
    added_tools: tuple[str, ...]
    never_used_added_share: float | None
    parallel_share: tuple[float, float]
    """Of the calls that used a tool, those that used several at once."""
    tool_mix: tuple[ToolMix, ...]
    quartiles: tuple[Quartile, ...]
    passes: Passes | None
    unpaired: tuple[Unpaired, ...]

    @property
    def pairs(self) -> int:
        return len(self.tasks)

    @property
    def headline_metric(self) -> str:
        return "cost" if "cost" in self.changes else "input"


def compare_runs(
    a: str,
    b: str,
    project: Path,
    results_file: Path | None = None,
    given: Override = NO_OVERRIDE,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> Comparison:
    """Two sessions, or two folders of runs. Only a few numbers are kept of each run."""
    pairing = pair_runs(a, b, project, progress, cancelled)
    results = read_results(results_file, pairing.names) if results_file else None
    if results is not None and not any(
        (task_key(p.task), arm) in results for p in pairing.pairs for arm in (0, 1)
    ):
        raise CtxtopError(f"{results_file} names none of the paired tasks, such as {pairing.pairs[0].task}.")

    tasks, unpaired = list[TaskRuns](), list(pairing.unpaired)
    used, offered = (Counter[str](), Counter[str]()), (set[str](), set[str]())
    used_by_b: dict[str, frozenset[str]] = {}
    distinct: dict[frozenset[str], frozenset[str]] = {}
    job = functools.partial(measure_pair, prices=PriceList(given))
    for measured in in_parallel(job, pairing.pairs, "Comparing runs", progress, cancelled):
        if isinstance(measured, list):
            unpaired += measured
            continue
        tasks.append(TaskRuns(measured.task, *measured.runs))
        for arm in (0, 1):
            used[arm].update(measured.used[arm])
            offered[arm].update(measured.offered[arm])
        names = frozenset(measured.used[1])
        used_by_b[measured.task] = distinct.setdefault(names, names)
    if not tasks:
        raise NothingFound(f"No pair can be compared: {unpaired[len(pairing.unpaired)].why}")

    # Where definitions go unrecorded, only its use shows that an MCP tool was there.
    seen = {name for name in used[1] if name.startswith(("mcp__", "ctx_"))}
    added = (offered[1] | seen) - offered[0] - used[0].keys()
    idle = {task for task, names in used_by_b.items() if added.isdisjoint(names)} if added else None
    mix = [ToolMix(name, used[0][name], used[1][name], name in added) for name in used[0] | used[1]]
    return Comparison(
        pairing.names,
        pairing.paired_by,
        tuple(tasks),
        _changes(tasks),
        _split(tasks, "cost", "own_cost") if values_of(tasks, "cost") else None,
        _split(tasks, "input", "own_tokens"),
        round(median(task.b.own_per_call - task.a.own_per_call for task in tasks)),
        tuple(sorted(added)),
        _share(tasks, idle),
        (_parallel([task.a for task in tasks]), _parallel([task.b for task in tasks])),
        tuple(sorted(mix, key=lambda tool: (-tool.calls_a - tool.calls_b, tool.name))),
        _quartiles(tasks, idle),
        None if results is None else _passes(tasks, results),
        tuple(unpaired),
    )


def values_of(tasks: Sequence[TaskRuns], metric: str) -> list[tuple[float, float]]:
    pairs = ((getattr(task.a, metric), getattr(task.b, metric)) for task in tasks)
    return [pair for pair in pairs if None not in pair]


def relative_changes(pairs: list[tuple[float, float]]) -> list[float]:
    return [b / a - 1 for a, b in pairs if a]


def _changes(tasks: Sequence[TaskRuns]) -> dict[str, Change]:
    changes = {}
    for metric in METRICS:
        if pairs := values_of(tasks, metric):
            a, b = zip(*pairs, strict=True)
            ratios = relative_changes(pairs)
            absolute = estimate_median([second - first for first, second in pairs])
            relative = estimate_median(ratios) if ratios else None
            changes[metric] = Change(len(pairs), median(a), median(b), sum(a), sum(b), absolute, relative)
    return changes


def _split(tasks: Sequence[TaskRuns], metric: str, own: str) -> Split:
    whole = definitions = extra_calls = 0.0
    for task in tasks:
        for (a, b), (own_a, own_b) in zip(values_of([task], metric), values_of([task], own), strict=True):
            whole += b - a
            definitions += own_b - own_a
            a_call = fmean(((a - own_a) / task.a.calls, (b - own_b) / task.b.calls))
            extra_calls += (task.b.calls - task.a.calls) * a_call
    return Split(whole, definitions, extra_calls, whole - definitions - extra_calls)


def _share(tasks: Sequence[TaskRuns], idle: set[str] | None) -> float | None:
    return None if idle is None else fmean(task.task in idle for task in tasks)


def _parallel(runs: list[Run]) -> float:
    return sum(run.parallel_calls for run in runs) / max(1, sum(run.tool_using_calls for run in runs))


def _quartiles(tasks: list[TaskRuns], idle: set[str] | None) -> tuple[Quartile, ...]:
    def size(task: TaskRuns) -> float:
        return (task.a.input + task.b.input) / 2

    if len(tasks) < _LEAST_FOR_QUARTILES:
        return ()
    ordered = sorted(tasks, key=size)
    groups = (ordered[len(tasks) * place // 4 : len(tasks) * (place + 1) // 4] for place in range(4))
    return tuple(Quartile(len(g), size(g[0]), size(g[-1]), _changes(g), _share(g, idle)) for g in groups)


def _passes(tasks: list[TaskRuns], results: Results) -> Passes:
    keys = (task_key(task.task) for task in tasks)
    counts = Counter((results[k, 0], results[k, 1]) for k in keys if (k, 0) in results and (k, 1) in results)
    both, only_a, only_b = counts[True, True], counts[True, False], counts[False, True]
    return Passes(counts.total(), both + only_a, both + only_b, only_a, only_b, sign_test(only_a, only_b))


compare = compare_runs
