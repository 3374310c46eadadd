"""The results of a probe, in words and tables."""

from ctxtop.core.analysis.probe.planting import ProbeReport, ProbeRoute, ProbeTrial
from ctxtop.core.analysis.probe.questions import EngineScore
from ctxtop.core.base.document import Document
from ctxtop.core.base.text import byte_size, one_line
from ctxtop.core.views.layout import Section, table, tick


class QuestionsReport(Document, kw_only=True):
    path: str
    scores: list[EngineScore]
    passed: bool
    """Whether the engine that was asked for answered every question."""


def questions_sections(report: QuestionsReport) -> list[Section]:
    scores = {f"{score.engine} {score.route}": score for score in reversed(report.scores)}
    sections = [
        Section(
            f"{tick(score.answered == len(score.questions))} {name}",
            (
                f"{score.answered} of {len(score.questions)} replies held the answer. "
                f"The median reply is {byte_size(score.median_reply_bytes)}.",
            ),
        )
        for name, score in scores.items()
    ]
    rows = (
        (
            one_line(row[0].question, 70),
            *("✗" if answer.rank is None else f"✓ hit {answer.rank}" for answer in row),
            one_line(row[0].answers[0], 40),
        )
        for row in zip(*(score.questions for score in scores.values()), strict=True)
    )
    notes = (
        []
        if report.passed
        else ["After `ctxtop index PATH`, `ctxtop why QUESTION --word WORD` explains a miss."]
    )
    return [*sections, table("Questions", ("Question", *scores, "Answer"), rows, notes=notes)]


def probe_sections(first: ProbeReport, map_width: int) -> list[Section]:
    """A verdict for each route of each engine, ours first, and then their trials side by side."""
    routes = {
        f"{report.engine} {route.route}": (report, route)
        for report in (*first.beside, first)
        for route in report.routes
    }
    sections = [_verdict(name, *pair, map_width) for name, pair in routes.items()]
    trials = list(zip(*(route.trials for _, route in routes.values()), strict=True))
    if len(routes) > 1:
        rows = ((row[0].query, *map(_fate, row), row[0].plant.place) for row in trials)
        return [*sections, table("Searches", ("Query", *routes, "Planted at"), rows)]
    headings = ("Query", "Stored", "Matched", "In reply", ">Reply", "Planted at", ">Byte")
    return [*sections, table("Searches", headings, (_steps(trial) for (trial,) in trials))]


def _verdict(name: str, report: ProbeReport, route: ProbeRoute, map_width: int) -> Section:
    total = len(route.trials)
    silent = route.absent_word_returns_nothing
    reply = byte_size(route.median_reply_bytes)
    file = byte_size(report.file_bytes)
    times = f"{report.file_bytes / max(route.median_reply_bytes, 1):,.0f} times as much"
    moral = "so small that pasting it is cheaper than searching it" if route.pasting_is_cheaper else times
    return Section(
        f"{tick(route.passed)} {name}",
        (
            f"{tick(not route.misses)} {total - route.misses} of {total} replies held the planted word.",
            f"{tick(silent)} An absent word returned {'nothing' if silent else 'a false hit'}.",
            f"The median reply is {reply}; the file is {file}, {moral}.",
            f"start {_miss_map(report, route, map_width)} end",
        ),
    )


def _steps(trial: ProbeTrial) -> tuple[str, ...]:
    steps = map(tick, (trial.stored, trial.matched, trial.in_reply))
    return (trial.query, *steps, byte_size(trial.reply_bytes), trial.plant.place, f"{trial.plant.byte:,}")


def _fate(trial: ProbeTrial) -> str:
    if trial.in_reply:
        return "✓"
    return "✗ not in reply" if trial.matched else "✗ not matched" if trial.stored else "✗ not stored"


def _miss_map(report: ProbeReport, route: ProbeRoute, width: int) -> str:
    """The file from start to end: `✓` where a word came back and `✗` where one did not."""
    cells = ["·"] * width
    for trial in sorted(route.trials, key=lambda trial: not trial.in_reply):
        cells[trial.plant.byte * width // report.copy_bytes] = tick(trial.in_reply)
    return "".join(cells)
