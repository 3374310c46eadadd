"""Show the tokens that ctxtop kept out of a session, less what it cost.

The cost is every record and slice returned, ctxtop's tool definitions on every call, and what it
added to each compaction. A source counts once, and for no more than one read would have shown.
"""

import argparse

from ctxtop.cli.options import add_json, add_project, add_session
from ctxtop.cli.output import print_json
from ctxtop.cli.sections import print_sections
from ctxtop.cli.session_input import open_session
from ctxtop.core.api.install import SavingsReport, savings
from ctxtop.core.views.install import savings_sections


def configure(parser: argparse.ArgumentParser) -> None:
    add_session(parser)
    add_project(parser)
    add_json(parser)


def json_types() -> list[type]:
    return [SavingsReport]


def run(args: argparse.Namespace) -> int:
    report = savings(open_session(args.session, args.project), args.project)
    if args.json:
        print_json(report)
    else:
        print_sections(savings_sections(report))
    return 0
