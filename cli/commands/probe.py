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
    add_project(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.cli.progress import progress_line
    from ctxtop.core.probe import probe

    with progress_line() as progress:
        report = probe(args.path, words=args.word, progress=progress)
    if args.json:
        print_json(report)
    else:
        for route in report.routes:
            _show(report, route)
    return 0 if report.passed else 1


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
