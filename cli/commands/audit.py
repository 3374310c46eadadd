"""List every search that an agent made, and say why the empty or cut ones were so.

Covers the agent's own search tools; rg, grep, git grep, find, fd and Select-String in a shell; and
searches of ctxtop's and context-mode's indexes. An empty search of files is tried again with ripgrep,
with one thing loosened at a time. A search is flagged if it could not have worked, or if the model
was misled by its reply. Exits with 1 if one is.
"""

import argparse
from pathlib import Path

from ctxtop.cli import options
from ctxtop.cli.output import print_json, say
from ctxtop.cli.sections import print_sections
from ctxtop.core.api.audit import USUAL_SECONDS, AuditReport, audit_page, search_log
from ctxtop.core.api.session import open_session
from ctxtop.core.views.audit import asked


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--all", action="store_true", help="list the searches that had hits too")
    parser.add_argument("--call", type=options.positive, metavar="N", help="explain that call's searches")
    parser.add_argument("--full", action="store_true", help="print each reply whole")
    parser.add_argument("--no-rerun", action="store_true", help="use only the transcript")
    parser.add_argument(
        "--seconds",
        type=float,
        default=USUAL_SECONDS,
        metavar="N",
        help=f"the time for trying searches again; default: {USUAL_SECONDS:g}",
    )
    parser.add_argument("--store", type=Path, metavar="DB", help="default: all of the project's stores")
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [AuditReport]


def run(args: argparse.Namespace) -> int:
    session = open_session(args.session, args.project)
    log = search_log(session, args.project, rerun=not args.no_rerun, seconds=args.seconds)
    report, sections = audit_page(
        log, args.project, store=args.store, lists_all=args.all, call=args.call, with_subagents=True
    )
    if args.json:
        print_json(report)
    else:
        print_sections(sections)
        for search in report.searches if args.full else ():
            say(f"\nCall {search.call}, {asked(search)}:\n{search.reply}")
    return 1 if report.flagged else 0
