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
    RunFigures,
    SizeQuartile,
    ToolCallCounts,
    UnpairedRun,
    estimate_median,
    sign_test,
)
from ctxtop.core.analysis.compare.pairing import Results, RunPair, pair_runs, read_results, task_key
from ctxtop.core.analysis.costs.compactions import own_cost
from ctxtop.core.analysis.costs.money import total
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.tools.rent import name_tokens, server_name
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import Job, in_parallel
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Call, Category, Usage
from ctxtop.core.model.tools import ToolKind, ToolUse
from ctxtop.core.session.session import Session, load_session

# Boiling a pair of runs down to a few numbers. This is the part that workers do.

# Two unrecorded prefixes that differ by less than this are taken to be the same one.
_PREFIX_NOISE = 300

_Definition = tuple[str, int]
"""A tool's name and the length of its definition, which is 0 while it is deferred."""


class RunTotals(RunFigures):
    """A run's figures, with those that only explain a difference."""

    tool_using_calls: float
    own_tokens: float
    """Input that went on definitions which the other arm lacks."""
    own_cost: float | None
    own_per_call: float


class MeasuredPair(Struct):
    pair: RunPair
    runs: tuple[RunTotals, RunTotals]
    used: tuple[Counter[str], Counter[str]]
    offered: list[set[str]]


def measure_pair(pair: RunPair, prices: PriceList) -> MeasuredPair | list[UnpairedRun]:
    """The figures of both runs, or why neither can be used."""
    arms = {"A": pair.a, "B": pair.b}
    runs = []
    for letter, partner in (("A", "B"), ("B", "A")):
        try:
            runs.append(_Run(arms[letter]))
        except (CtxtopError, OSError) as error:
            return [
                UnpairedRun(letter, pair.task, str(arms[letter]), str(error)),
                UnpairedRun(partner, pair.task, str(arms[partner]), "its partner cannot be used"),
            ]
    a, b = runs
    # Where only one transcript records its definitions, there is nothing to hold them against.
    if bool(a.unrecorded_tokens) != bool(b.unrecorded_tokens):
        a.definitions.clear()
        b.definitions.clear()
    return MeasuredPair(
        pair,
        runs=(a.totals(b, prices), b.totals(a, prices)),
        used=(Counter(tool.name for tool in a.tools), Counter(tool.name for tool in b.tools)),
        offered=[a.offered(), b.offered()],
    )


class _Run:
    """A session and its sub-agents."""

    def __init__(self, location: Location) -> None:
        main = load_session(location)
        entries = main.ledger.entries
        if not entries:
            raise CtxtopError(f"{location.path.name} holds no model call.")
        self.sessions = [main]
        self.tools = _tools_used(main)
        # Looking for sub-agents can mean opening every file in the folder, so it needs a sign of them.
        if any(tool.kind is ToolKind.SUBAGENT for tool in self.tools) or not main.agent.folders():
            for subagent in main.reader.subagents():
                self.sessions.append(load_session(subagent.location))
                self.tools += _tools_used(self.sessions[-1])
        self.unrecorded_tokens = entries[0].composition[Category.UNRECORDED_PREFIX]
        self.definitions = {key for entry in entries for block in entry.entered if (key := _key(block))}
        self.definitions |= {(name, 0) for name in main.reader.deferred_tools}

    def offered(self) -> set[str]:
        """An MCP tool that was used was offered, even where the transcript records no definitions."""
        defined = {name for name, _ in self.definitions}
        return defined | {tool.name for tool in self.tools if server_name(tool)}

    def totals(self, other: "_Run", prices: PriceList) -> RunTotals:
        own = self.definitions - other.definitions
        hidden = self.unrecorded_tokens - other.unrecorded_tokens
        if hidden < _PREFIX_NOISE or not other.unrecorded_tokens:
            hidden = 0
        main, *subagents = self.sessions
        own_sizes = _own_sizes(main, own, hidden)
        for subagent in subagents:
            own_sizes += _own_sizes(subagent, own, 0)
        calls = [entry.call for session in self.sessions for entry in session.ledger.entries]
        tools_a_call = [len(call.asks) for call in calls]
        costs = [own_cost(session, prices) for session in self.sessions if session.ledger.entries]
        return RunTotals(
            cost=total(costs),
            input=sum(call.usage.prompt for call in calls),
            output=sum(call.usage.output for call in calls),
            calls=len(calls),
            tool_using_calls=sum(count > 0 for count in tools_a_call),
            parallel_calls=sum(count > 1 for count in tools_a_call),
            own_tokens=sum(own_sizes),
            own_cost=total(
                _cost_of_start(call, size, prices) for call, size in zip(calls, own_sizes, strict=True)
            ),
            own_per_call=own_sizes[0],
        )


def _tools_used(session: Session) -> list[ToolUse]:
    asked = (tool for entry in session.ledger.entries for tool in entry.call.asks)
    return [used for tool in asked for used in tool.inner or (tool,)]


def _key(block: Block) -> _Definition | None:
    if block.tool and block.category is Category.TOOL_DEFINITIONS:
        return block.tool.name, block.size
    return None


def _own_sizes(session: Session, own: set[_Definition], hidden: int) -> list[int]:
    """At each call, the tokens of the definitions that the other arm lacks."""
    entries = session.ledger.entries
    names = sum(
        name_tokens(name, session.model) for name in session.reader.deferred_tools if (name, 0) in own
    )
    sizes = [hidden + names] * len(entries)
    for span in session.ledger.spans() if own else ():
        if _key(span.block) in own:
            for number in span.calls:
                sizes[number - 1] += span.tokens
    return [min(size, entry.prompt_tokens) for size, entry in zip(sizes, entries, strict=True)]


def _cost_of_start(call: Call, tokens: int, prices: PriceList) -> float | None:
    """What a call would have saved without the first tokens of its prompt."""
    whole = prices.rates(call)
    rest = prices.rates(call, call.usage.prompt - tokens)
    return whole.cost(call.usage) - rest.cost(_without(call.usage, tokens)) if whole and rest else None


def _without(usage: Usage, tokens: int) -> Usage:
    """Definitions open the prompt, so they come out of what was read, then of what was written."""
    read = min(tokens, usage.cache_read)
    written = min(tokens - read, usage.cache_write)
    hour = max(0, usage.cache_write_1h - written)
    return Usage(
        usage.prompt - tokens, usage.output, usage.cache_read - read, usage.cache_write - written, hour
    )


# The comparison.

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
