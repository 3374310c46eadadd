"""A comparison in words, tables and charts."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence

from ctxtop.core.analysis.compare.comparison import relative_changes, values_of
from ctxtop.core.analysis.compare.figures import LEAST_FOR_INTERVAL, CompareReport, MedianEstimate, PassCounts
from ctxtop.core.analysis.costs.money import money
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.views.layout import Section, bar, table

_EDGES = (-0.5, -0.25, -0.1, -0.025, 0.025, 0.1, 0.25, 0.5, 1.0)


class Axis:
    """A scale of relative changes that always shows zero."""

    def __init__(self, estimates: Sequence[MedianEstimate], width: int) -> None:
        ends = [
            end
            for estimate in estimates
            for end in (estimate.low, estimate.median, estimate.high)
            if end is not None
        ]
        reach = max([0.01, *map(abs, ends)])
        step = 10 ** math.floor(math.log10(reach)) / 2 if reach > 0.02 else 0.01
        self.low = math.floor(min([0, *ends]) / step) * step
        self.high = max(math.ceil(max([0, *ends]) / step) * step, self.low + step)
        self.width = width

    def labels(self) -> str:
        ends = [f"{end:+.0%}" if end else "0" for end in (self.low, self.high)]
        cells = list(ends[0] + ends[1].rjust(self.width - len(ends[0])))
        if len(ends[0]) < self._place(0) < self.width - len(ends[1]) - 1:
            cells[self._place(0)] = "0"
        return "".join(cells)

    def interval(self, estimate: MedianEstimate | None) -> str:
        """`├──●──┤` against a dotted line at zero."""
        cells = [" "] * self.width
        cells[self._place(0)] = "┊"
        if estimate and estimate.low is not None and estimate.high is not None:
            low = self._place(estimate.low)
            high = self._place(estimate.high)
            cells[low : high + 1] = ["┼" if cell == "┊" else "─" for cell in cells[low : high + 1]]
            cells[low] = "├"
            cells[high] = "┤"
        if estimate:
            cells[self._place(estimate.median)] = "●"
        return "".join(cells)

    def _place(self, value: float) -> int:
        return round((value - self.low) / (self.high - self.low) * (self.width - 1))


def comparison_sections(comparison: CompareReport, most: int | None = None, width: int = 26) -> list[Section]:
    """`most` limits the long lists, and `width` is that of the charts."""
    sections = [_changes(comparison, width), _split(comparison, width)]
    if comparison.pairs >= LEAST_FOR_INTERVAL:
        sections.append(_spread(comparison, width))
    if comparison.quartiles:
        sections.append(_quartiles(comparison, width))
    sections.append(_tools(comparison, most))
    if comparison.passes:
        sections.append(_passes(comparison.passes, comparison.pairs, width))
    if unpaired := comparison.unpaired:
        rows = ((run.arm, one_line(run.task, 50), one_line(run.why, 80)) for run in unpaired)
        lead = f"{plural(len(unpaired), 'run')} left out of every figure."
        sections.append(table("Unpaired", ("Arm", "Task", "Why"), rows, lead, most=most))
    return sections


def _headline(comparison: CompareReport) -> str:
    metric = comparison.headline_metric
    change = comparison.changes[metric]
    found = change.relative
    if found is None:
        return f"A's {metric} was zero, so there is no ratio to give."
    verb = "cost" if metric == "cost" else "took"
    amount = (
        f"{abs(found.median):.1%} {'more' if found.median > 0 else 'less'}" if found.median else "the same"
    )
    claim = f"B {verb} {amount}{'' if metric == 'cost' else ' input'}"
    if change.pairs == 1:
        return f"{claim}. One pair cannot tell an effect from chance."
    if found.low is None:
        return f"{claim} on the median task. An interval needs {LEAST_FOR_INTERVAL} pairs."
    within = f"(95% interval {_interval(found)})"
    if found.is_clear:
        return f"{claim} on the median task {within}."
    return f"No clear change in {metric}: {found.median:+.1%} on the median task {within}."


def _interval(estimate: MedianEstimate | None) -> str:
    if estimate is None or estimate.low is None:
        return "-"
    return f"{estimate.low:+.1%} to {estimate.high:+.1%}"


def _percent(estimate: MedianEstimate | None) -> str:
    return f"{estimate.median:+.1%}" if estimate else "-"


def _format(metric: str) -> Callable[[float], str]:
    if metric == "calls":
        return "{:g}".format
    return money if metric == "cost" else short_count


def _changes(comparison: CompareReport, width: int) -> Section:
    changes = comparison.changes
    pairs = comparison.pairs
    axis = Axis([change.relative for change in changes.values() if change.relative], width)
    lines = [_headline(comparison)]
    if comparison.paired_by:
        lines.append(f"{plural(pairs, 'task')}, paired by {comparison.paired_by}. A and B below are medians.")
    if unpriced := pairs - (changes["cost"].pairs if "cost" in changes else 0):
        lines.append(
            f"Cost leaves out {plural(unpriced, 'pair')} with no known price; models.toml can set one."
        )
    rows = (
        (
            metric.capitalize(),
            *map(_format(metric), (change.median_a, change.median_b)),
            _percent(change.relative),
            _interval(change.relative),
            axis.interval(change.relative),
        )
        for metric, change in changes.items()
    )
    a, b = (one_line(name, 44) for name in comparison.names)
    return table(
        f"A: {a}   B: {b}", ("", ">A", ">B", ">Change", ">95% interval", axis.labels()), rows, *lines
    )


def _split(comparison: CompareReport, width: int) -> Section:
    tokens = comparison.input_split
    dollars = comparison.cost_split
    drawn = dollars or tokens
    parts = {"Definitions": "definitions", "Extra calls": "extra_calls", "The rest": "rest", "Total": "total"}
    largest = max(abs(getattr(drawn, part)) for part in parts.values())
    rows = (
        (
            name,
            money(getattr(dollars, part, None), "+"),
            _signed(getattr(tokens, part)),
            f"{round(getattr(drawn, part) / drawn.total * 100)}%" if drawn.total else "-",
            bar(getattr(drawn, part), largest, width),
        )
        for name, part in parts.items()
    )
    size = comparison.definition_tokens_per_call
    lines = (
        [f"B carries {abs(size):,} {'more' if size > 0 else 'fewer'} tokens of definitions a call."]
        if size
        else []
    )
    return table("Where the difference went, in total", ("", ">Cost", ">Input", ">Share", ""), rows, *lines)


def _signed(tokens: float) -> str:
    return f"{'+' if tokens >= 0.5 else ''}{short_count(round(tokens))}"


def _spread(comparison: CompareReport, width: int) -> Section:
    metric = comparison.headline_metric
    changes = relative_changes(values_of(comparison.tasks, metric))
    counts = Counter(bisect.bisect_right(_EDGES, change) for change in changes)
    edges = [f"{edge * 100:+g}%" for edge in _EDGES]
    names = [f"below {edges[0]}", *map(" to ".join, itertools.pairwise(edges)), f"{edges[-1]} or more"]
    rows = (
        (names[place], f"{counts[place]:,}", bar(counts[place], max(counts.values()), width))
        for place in range(min(counts, default=0), max(counts, default=-1) + 1)
    )
    return table(f"Tasks by change in {metric}", (">Change", ">Tasks", ""), rows)


def _quartiles(comparison: CompareReport, width: int) -> Section:
    metric = comparison.headline_metric
    found = [
        quartile.changes[metric].relative if metric in quartile.changes else None
        for quartile in comparison.quartiles
    ]
    axis = Axis([change for change in found if change], width)
    rows = (
        (
            f"{short_count(quartile.least_input)}–{short_count(quartile.most_input)}",
            f"{quartile.pairs:,}",
            _percent(estimate),
            _interval(estimate),
            axis.interval(estimate),
        )
        for quartile, estimate in zip(comparison.quartiles, found, strict=True)
    )
    return table(
        f"Change in {metric} by quartile of task size",
        ("Mean input", ">Tasks", ">Change", ">95% interval", axis.labels()),
        rows,
    )


def _tools(comparison: CompareReport, most: int | None) -> Section:
    a, b = comparison.parallel_share
    lines = [f"Of the calls that used tools, {a:.0%} in A and {b:.0%} in B ran several at once."]
    if (idle := comparison.never_used_added_share) is not None:
        added = plural(len(comparison.added_tools), "tool")
        lines.insert(0, f"B adds {added}. {idle:.0%} of its runs never used one.")
    totals = [sum(getattr(tool, arm) for tool in comparison.tool_mix) or 1 for arm in ("calls_a", "calls_b")]
    rows = (
        (
            one_line(tool.name.rpartition("__")[2], 40),
            f"{tool.calls_a:,}",
            f"{tool.calls_a / totals[0]:.0%}",
            f"{tool.calls_b:,}",
            f"{tool.calls_b / totals[1]:.0%}",
            "added" if tool.added else "",
        )
        for tool in comparison.tool_mix
    )
    return table("Tool mix", ("Tool", ">Calls in A", ">", ">Calls in B", ">", ""), rows, *lines, most=most)


def _passes(passes: PassCounts, pairs: int, width: int) -> Section:
    judged = "a clear difference" if passes.p_value < 0.05 else "no clear difference"
    lines = [
        f"A did better on {plural(passes.only_a, 'task')} and B on {passes.only_b:,}:"
        f" {judged} (exact McNemar test, p = {passes.p_value:.2g})."
    ]
    if missing := pairs - passes.pairs:
        lines.append(f"One or both results are missing for {plural(missing, 'task')}.")
    rows = (
        (
            arm,
            f"{round(passed, 1):,} of {passes.pairs:,}",
            f"{passed / passes.pairs:.0%}",
            bar(passed, passes.pairs, width),
        )
        for arm, passed in (("A", passes.passed_a), ("B", passes.passed_b))
        if passes.pairs
    )
    return table("Passes", ("Arm", ">Passed", ">", ""), rows, *lines)
