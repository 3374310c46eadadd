"""Compare two sessions, or two folders of runs paired by task."""

import argparse
from pathlib import Path

from ctxtop.cli import options
from ctxtop.cli.output import print_json, progress_line
from ctxtop.cli.sections import print_sections
from ctxtop.core.api.compare import CompareReport, compare
from ctxtop.core.views.compare import comparison_sections

_ROWS = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the baseline: a session, or a folder of runs")
    parser.add_argument("b", metavar="B", help="the same work with something changed")
    parser.add_argument(
        "--results", metavar="CSV", type=Path, help="which runs passed: task,a,b or task,arm,passed"
    )
    parser.add_argument("--full", action="store_true", help=f"list every row, not the first {_ROWS}")
    options.add_price(parser)
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [CompareReport]


def run(args: argparse.Namespace) -> int:
    with progress_line() as progress:
        report = compare(
            args.a,
            args.b,
            project=args.project,
            results=args.results,
            given=options.overrides_from(args),
            progress=progress,
        )
    if args.json:
        print_json(report)
    else:
        print_sections(comparison_sections(report, None if args.full else _ROWS))
    return 0
