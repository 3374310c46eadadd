"""The results of a probe, in words and tables."""

from collections.abc import Sequence

from ctxtop.core.analysis.probe.planting import ProbeReport, RouteResult, Trial, miss_map
from ctxtop.core.base.text import byte_size
from ctxtop.core.views.layout import Section, table, tick


def probe_sections(reports: Sequence[ProbeReport], map_width: int = 48) -> list[Section]:
    """A verdict for each route of each engine, ours first, and then their trials side by side."""
    routes = {
        f"{report.engine} {route.route}": (report, route)
        for report in reversed(reports)
        for route in report.routes
    }
    sections = [_verdict(name, *pair, map_width) for name, pair in routes.items()]
    trials = list(zip(*(route.trials for _, route in routes.values()), strict=True))
    if len(routes) > 1:
        rows = ((row[0].query, *map(_fate, row), row[0].plant.place) for row in trials)
        return [*sections, table("Searches", ("Query", *routes, "Planted at"), rows)]
    headings = ("Query", "Stored", "Matched", "In reply", ">Reply", "Planted at", ">Byte")
    return [*sections, table("Searches", headings, (_steps(trial) for (trial,) in trials))]


def _verdict(name: str, report: ProbeReport, route: RouteResult, map_width: int) -> Section:
    total, silent = len(route.trials), route.absent_word_returns_nothing
    reply, file = byte_size(route.median_reply_bytes), byte_size(report.file_bytes)
    times = f"{report.file_bytes / max(route.median_reply_bytes, 1):,.0f} times as much"
    moral = "so small that pasting it is cheaper than searching it" if route.pasting_is_cheaper else times
    return Section(
        f"{tick(route.passed)} {name}",
        (
            f"{tick(not route.misses)} {total - route.misses} of {total} replies held the planted word.",
            f"{tick(silent)} An absent word returned {'nothing' if silent else 'a false hit'}.",
            f"The median reply is {reply}; the file is {file}, {moral}.",
            f"start {miss_map(report, route, map_width)} end",
        ),
    )


def _steps(trial: Trial) -> tuple[str, ...]:
    steps = map(tick, (trial.stored, trial.matched, trial.in_reply))
    return (trial.query, *steps, byte_size(trial.reply_bytes), trial.plant.place, f"{trial.plant.byte:,}")


def _fate(trial: Trial) -> str:
    if trial.in_reply:
        return "✓"
    return "✗ not in reply" if trial.matched else "✗ not matched" if trial.stored else "✗ not stored"
