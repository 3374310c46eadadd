"""Show what fills the window and which prompts, commands and files caused it."""

import argparse
from typing import get_args

from ctxtop.cli import options
from ctxtop.cli.output import print_json
from ctxtop.cli.session_input import open_session
from ctxtop.core.api.report import GroupingName, report
from ctxtop.core.views.report import GroupedReport, Report


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--call", type=options.positive, metavar="N", help="list the blocks of call N")
    parser.add_argument(
        "--by", choices=get_args(GroupingName), help="group the last call's window, or call N's"
    )
    parser.add_argument("--calls", action="store_true", help="list every prompt and every call")
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [Report, GroupedReport]


def run(args: argparse.Namespace) -> int:
    session = open_session(args.session, args.project)
    if args.json:
        print_json(report(session, args.call, by=args.by))
        return 0
    # A program that asks for JSON waits for no tables.
    from ctxtop.cli.sections import print_sections
    from ctxtop.core.api.causes import grouped_page, report_sections

    if args.by:
        print_sections(grouped_page(session, args.call, by=args.by).sections)
    else:
        print_sections(report_sections(session, args.call, every_call=args.calls))
    return 0
