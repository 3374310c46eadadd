"""Whether arm B cost more than arm A on the same tasks, and why."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, mean, median
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import astuple

from ctxtop.core.analysis.compare.figures import (
    ComparedTask,
    CompareReport,
    DifferenceSplit,
    MetricChange,
    PassCounts,
    SizeQuartile,
    ToolCallCounts,
)
from ctxtop.core.analysis.compare.pairing import pair_runs
from ctxtop.core.analysis.compare.results import Results, read_results, task_key
from ctxtop.core.analysis.compare.runs import MeasuredPair, RunTotals, measure_pair
from ctxtop.core.analysis.compare.statistics import estimate_median, sign_test
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.workers import in_parallel

_METRICS = ("cost", "input", "output", "calls")
_LEAST_FOR_QUARTILES = 8


class TaskRuns(Struct):
    task: str
    a: RunTotals
    b: RunTotals
    used_in_b: set[str]


def compare_runs(
    a: str, b: str, project: Path, results_file: Path | None, prices: PriceList, job: Job
) -> CompareReport:
    """Two sessions, or two folders of runs. Only a few numbers are kept of each run."""
    pairing = pair_runs(a, b, project, job)
    results = read_results(results_file, pairing.names) if results_file else None
    paired = {task_key(pair.task) for pair in pairing.pairs}
    if results is not None and paired.isdisjoint(task for task, _ in results):
        raise CtxtopError(f"{results_file} names none of the paired tasks, such as {pairing.pairs[0].task}.")

    attempts: dict[str, list[MeasuredPair]] = defaultdict(list)
    unpaired = list(pairing.unpaired)
    # The tools of arm A, and of arm B.
    used = (Counter[str](), Counter[str]())
    offered = (set[str](), set[str]())
    measure = functools.partial(measure_pair, prices=prices)
    for measured in in_parallel(measure, pairing.pairs, "Comparing runs", job.progress, job.cancelled):
        if isinstance(measured, list):
            unpaired += measured
            continue
        for arm in (0, 1):
            used[arm].update(measured.used[arm])
            offered[arm].update(measured.offered[arm])
        measured.offered.clear()  # Each run may offer hundreds of tools, mostly the same ones.
        attempts[measured.pair.task].append(measured)
    tasks = [
        TaskRuns(
            task,
            a=_mean([attempt.runs[0] for attempt in tried]),
            b=_mean([attempt.runs[1] for attempt in tried]),
            used_in_b={name for attempt in tried for name in attempt.used[1]},
        )
        for task, tried in attempts.items()
    ]
    if not tasks:
        raise NothingFound(f"No pair can be compared: {unpaired[len(pairing.unpaired)].why}")

    added = offered[1] - offered[0] - used[0].keys()
    mix = [ToolCallCounts(name, used[0][name], used[1][name], name in added) for name in used[0] | used[1]]
    return CompareReport(
        pairs=len(tasks),
        names=pairing.names,
        paired_by=pairing.paired_by,
        tasks=convert(tasks, list[ComparedTask], from_attributes=True),
        changes=_changes(tasks),
        cost_split=_split(tasks, "cost", "own_cost") if values_of(tasks, "cost") else None,
        input_split=_split(tasks, "input", "own_tokens"),
        definition_tokens_per_call=round(median(task.b.own_per_call - task.a.own_per_call for task in tasks)),
        added_tools=sorted(added),
        never_used_added_share=_never_used_share(tasks, added),
        parallel_share=(
            _parallel_share([task.a for task in tasks]),
            _parallel_share([task.b for task in tasks]),
        ),
        tool_mix=sorted(mix, key=lambda tool: (-tool.calls_a - tool.calls_b, tool.name)),
        quartiles=_quartiles(tasks, added),
        passes=_passes(attempts, results),
        unpaired=unpaired,
    )


def _mean(runs: list[RunTotals]) -> RunTotals:
    """Attempts at one task are not independent, so they count as one pair."""
    if len(runs) == 1:
        return runs[0]
    columns = zip(*map(astuple, runs), strict=True)
    means: list[Any] = [None if None in column else fmean(column) for column in columns]
    return RunTotals(*means)


def values_of(tasks: Sequence[TaskRuns | ComparedTask], metric: str) -> list[tuple[float, float]]:
    """A's and B's value of a metric, for each task where both are known."""
    pairs = ((getattr(task.a, metric), getattr(task.b, metric)) for task in tasks)
    return [pair for pair in pairs if None not in pair]


def relative_changes(pairs: list[tuple[float, float]]) -> list[float]:
    return [b / a - 1 for a, b in pairs if a]


def _changes(tasks: Sequence[TaskRuns]) -> dict[str, MetricChange]:
    changes = {}
    for metric in _METRICS:
        if pairs := values_of(tasks, metric):
            a, b = zip(*pairs, strict=True)
            ratios = relative_changes(pairs)
            changes[metric] = MetricChange(
                pairs=len(pairs),
                median_a=median(a),
                median_b=median(b),
                total_a=sum(a),
                total_b=sum(b),
                absolute=estimate_median([second - first for first, second in pairs]),
                relative=estimate_median(ratios) if ratios else None,
            )
    return changes


def _split(tasks: Sequence[TaskRuns], metric: str, own: str) -> DifferenceSplit:
    """`own` names the part of `metric` that went on definitions which the other arm lacks."""
    whole = definitions = extra_calls = 0.0
    for task in tasks:
        for a, b in values_of([task], metric):
            own_a, own_b = next(iter(values_of([task], own)), (0, 0))  # An agent's own cost has no rates.
            whole += b - a
            definitions += own_b - own_a
            mean_per_call = fmean(((a - own_a) / task.a.calls, (b - own_b) / task.b.calls))
            extra_calls += (task.b.calls - task.a.calls) * mean_per_call
    return DifferenceSplit(whole, definitions, extra_calls, whole - definitions - extra_calls)


def _never_used_share(tasks: Sequence[TaskRuns], added: set[str]) -> float | None:
    return fmean(added.isdisjoint(task.used_in_b) for task in tasks) if added else None


def _parallel_share(runs: list[RunTotals]) -> float:
    return sum(run.parallel_calls for run in runs) / max(1, sum(run.tool_using_calls for run in runs))


def _quartiles(tasks: list[TaskRuns], added: set[str]) -> list[SizeQuartile]:
    def size(task: TaskRuns) -> float:
        return (task.a.input + task.b.input) / 2

    if len(tasks) < _LEAST_FOR_QUARTILES:
        return []
    ordered = sorted(tasks, key=size)
    groups = (ordered[len(tasks) * place // 4 : len(tasks) * (place + 1) // 4] for place in range(4))
    return [
        SizeQuartile(
            pairs=len(group),
            least_input=size(group[0]),
            most_input=size(group[-1]),
            changes=_changes(group),
            never_used_added_share=_never_used_share(group, added),
        )
        for group in groups
    ]


def _passes(attempts: dict[str, list[MeasuredPair]], results: Results | None) -> PassCounts | None:
    """By the results file or, without one, by what the runs themselves record."""
    shares = []
    for task, tried in attempts.items():
        outcomes = [attempt.pair.passed for attempt in tried]
        if results is not None:
            outcomes = [(results.get((task_key(task), 0)), results.get((task_key(task), 1)))]
        if known := [(a, b) for a, b in outcomes if a is not None and b is not None]:
            passed_a = mean(int(a) for a, _ in known)
            passed_b = mean(int(b) for _, b in known)
            shares.append((passed_a, passed_b))
    if results is None and not shares:
        return None
    only_a = sum(a > b for a, b in shares)
    only_b = sum(b > a for a, b in shares)
    return PassCounts(
        pairs=len(shares),
        passed_a=sum(a for a, _ in shares),
        passed_b=sum(b for _, b in shares),
        only_a=only_a,
        only_b=only_b,
        p_value=sign_test(only_a, only_b),
    )
