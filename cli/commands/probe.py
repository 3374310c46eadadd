"""Plant words in a copy of a file, index it, and check that searches bring them back.

With --questions, ask your own questions instead, and check that the replies hold your answers.
The file and the project's index are not touched. Exits with 1 on a miss.
"""

import argparse
from pathlib import Path

from ctxtop.cli.options import add_json, add_project
from ctxtop.cli.output import print_json, progress_line
from ctxtop.cli.sections import print_sections
from ctxtop.core.api.why import ProbeReport, QuestionsReport, probe_page


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH")
    parser.add_argument("--word", action="append", default=[], help="plant this as well; may be repeated")
    parser.add_argument(
        "--questions",
        type=Path,
        metavar="FILE",
        help="a question and its answer on each line, as CSV, TSV or JSON",
    )
    parser.add_argument(
        "--engine",
        choices=("ctxtop", "context-mode"),
        default="ctxtop",
        help="context-mode tests the installed program in a scratch home, beside ctxtop",
    )
    add_project(parser)
    add_json(parser)


def json_types() -> list[type]:
    return [ProbeReport, QuestionsReport]


def run(args: argparse.Namespace) -> int:
    with progress_line() as progress:
        page = probe_page(
            args.path, words=args.word, questions=args.questions, engine=args.engine, progress=progress
        )
    if args.json:
        print_json(page.document)
    else:
        print_sections(page.sections)
    return 0 if page.document.passed else 1
