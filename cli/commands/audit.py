"""List the searches that an agent made, and flag replies that lacked a word that was there to find.

Covers context-mode's tools under all their names, its CLI, and ctxtop's search.
Exits with 1 if a reply is flagged.
"""

import argparse
from pathlib import Path

from ctxtop.cli import options
from ctxtop.cli.output import print_json, say
from ctxtop.cli.sections import print_sections
from ctxtop.core.api.session import open_session
from ctxtop.core.api.why import AuditReport, audit_page


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--store", type=Path, metavar="DB", help="default: all of the project's stores")
    parser.add_argument("--full", action="store_true", help="print each reply whole")
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [AuditReport]


def run(args: argparse.Namespace) -> int:
    session = open_session(args.session, args.project)
    hint = "`ctxtop why QUERY --session S` explains a flagged reply."
    report, sections = audit_page(session, args.project, store=args.store, how_to_explain=hint)
    if args.json:
        print_json(report)
    else:
        print_sections(sections)
        for search in report.searches if args.full else ():
            say(f"\nCall {search.call}, “{search.query}”:\n{search.reply}")
    return 1 if report.flagged else 0
