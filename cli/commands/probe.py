"""Plant words in a copy of a file, index it, and check that searches bring them back.

The file and the project's index are not touched. Exits with 1 on a miss.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.cli.options import add_json, add_project
from ctxtop.cli.output import print_json, print_table, say
from ctxtop.core.display import byte_size

if TYPE_CHECKING:
    from ctxtop.core.probe import ProbeReport, RouteResult, Trial


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH")
    parser.add_argument("--word", action="append", default=[], help="plant this as well; may be repeated")
    parser.add_argument(
        "--engine",
        choices=("ctxtop", "context-mode"),
        default="ctxtop",
        help="context-mode tests the installed program in a scratch home, beside ctxtop",
    )
    add_project(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from dataclasses import asdict

    from ctxtop.cli.progress import progress_line
    from ctxtop.core.probe import probe_with

    with progress_line() as progress:
        report, *beside = probe_with(args.engine, args.path, args.word, progress)
    if args.json:
        print_json({**asdict(report), "beside": beside})
    elif beside:
        _compare([*beside, report])
    else:
        for route in report.routes:
            _show(report, route)
    return 0 if report.passed else 1


def _compare(reports: list["ProbeReport"]) -> None:
    from ctxtop.core.probe import miss_map

    routes = {
        f"{report.engine} {route.route}": (report, route) for report in reports for route in report.routes
    }
    trials = zip(*(route.trials for _, route in routes.values()), strict=True)
    print_table(
        ("Query", "Planted at", *routes),
        ((row[0].query, row[0].plant.place, *map(_fate, row)) for row in trials),
    )
    say()
    print_table(
        ("Engine", ">Held the word", ">Median reply", "Absent word", "Start to end"),
        (
            (
                name,
                f"{len(route.trials) - route.misses} of {len(route.trials)}",
                byte_size(route.median_reply_bytes),
                "nothing" if route.absent_word_returns_nothing else "false hit",
                miss_map(report, route, 24),
            )
            for name, (report, route) in routes.items()
        ),
    )
    small = any(route.pasting_is_cheaper for _, route in routes.values())
    size = f"The file is {byte_size(reports[0].file_bytes)}"
    say(f"{size}, so small that pasting it is cheaper than searching it." if small else f"{size}.")


def _fate(trial: "Trial") -> str:
    if trial.in_reply:
        return "yes"
    return "NOT IN REPLY" if trial.matched else "NOT MATCHED" if trial.stored else "NOT STORED"


def _show(report: "ProbeReport", route: "RouteResult") -> None:
    from ctxtop.core.probe import miss_map

    print_table(
        ("Query", "Planted at", ">Byte", "Stored", "Matched", "In reply", ">Reply"), map(_row, route.trials)
    )
    total = len(route.trials)
    say(f"\nstart {miss_map(report, route)} end")
    say(f"{report.engine} {route.route}: {total - route.misses} of {total} replies held the planted word.")
    say(f"An absent word returned {'nothing' if route.absent_word_returns_nothing else 'a false hit'}.")
    reply, file = byte_size(route.median_reply_bytes), byte_size(report.file_bytes)
    sizes = f"The median reply is {reply}; the file is {file}"
    if route.pasting_is_cheaper:
        say(f"{sizes}, so small that pasting it is cheaper than searching it.")
    else:
        say(f"{sizes}, {report.file_bytes / max(route.median_reply_bytes, 1):,.0f} times as much.")


def _row(trial: "Trial") -> tuple[str, ...]:
    steps = ("yes" if step else "NO" for step in (trial.stored, trial.matched, trial.in_reply))
    return (trial.query, trial.plant.place, f"{trial.plant.byte:,}", *steps, byte_size(trial.reply_bytes))
