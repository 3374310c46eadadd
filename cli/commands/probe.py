"""Plant words in a copy of a file, index it, and check that searches bring them back.

The file and the project's index are not touched. Exits with 1 on a miss.
"""

import argparse
from pathlib import Path

from ctxtop.cli.options import add_json, add_project
from ctxtop.cli.output import print_json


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
    from ctxtop.cli.sections import print_sections
    from ctxtop.core.analysis.probe.planting import probe_with
    from ctxtop.core.views.probe import probe_sections

    with progress_line() as progress:
        report, *beside = probe_with(args.engine, args.path, args.word, progress)
    if args.json:
        print_json({**asdict(report), "beside": beside})
    else:
        print_sections(probe_sections([report, *beside]))
    return 0 if report.passed else 1
