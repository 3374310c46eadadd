"""List the project's sessions, newest first."""

import argparse

from ctxtop.cli import options
from ctxtop.cli.output import print_json, print_table, warn
from ctxtop.core.api.sessions import nothing_found, sessions
from ctxtop.core.base.paths import find_project
from ctxtop.core.views.top import SessionList, session_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="list every project's sessions")
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [SessionList]


def run(args: argparse.Namespace) -> int:
    document = sessions(args.project, all_projects=args.all)
    if args.json:
        print_json(document)
    elif document.sessions:
        section = session_table(document)
        print_table(section.headings, section.rows)
    for problem in document.unreadable:
        warn(f"ctxtop: {problem}")
    if not document.sessions:
        raise nothing_found(None if args.all else find_project(args.project), problems=())
    return 0
