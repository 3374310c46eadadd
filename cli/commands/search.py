"""Search the index and print the slices that answer a question or hold its words.

Files that have changed are stored again first. The query is plain text, and nothing in it is an operator.
Put -- before one that starts with a dash.
"""

import argparse
from pathlib import Path

from ctxtop.cli.options import add_json, add_project, add_session_flag, day, positive
from ctxtop.cli.output import print_json, say, warn
from ctxtop.core.api.search import search_page
from ctxtop.core.views.search import SearchReport


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", metavar="QUERY")
    parser.add_argument(
        "--limit", type=positive, metavar="N", help="the most hits; default: 3, or 10 with --sessions"
    )
    parser.add_argument(
        "--source",
        action="append",
        default=[],
        metavar="NAME",
        help="search only this label, file, folder, pattern or session; may be repeated",
    )
    parser.add_argument(
        "-C", "--context", type=int, default=0, metavar="N", help="add N lines around each hit"
    )
    parser.add_argument(
        "--order",
        choices=("rank", "file"),
        default="rank",
        help="file lists the matching lines as they stand; default: rank",
    )
    parser.add_argument(
        "--regex",
        action="store_true",
        help="list the lines that a regular expression matches; case counts if it has a capital",
    )
    # Words are always looked for inside words. Scripts that ask for it must still run.
    parser.add_argument("--parts", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(
        "--store", type=Path, metavar="DB", help="search this database, ctxtop's or context-mode's"
    )
    add_session_flag(parser, "search a transcript too, and say what is still in its window")
    past = parser.add_argument_group("past sessions")
    past.add_argument("--sessions", action="store_true", help="search the project's past sessions instead")
    past.add_argument("--all", action="store_true", help="search every project's sessions")
    past.add_argument(
        "--speaker", choices=("user", "assistant", "tool"), default="", help="only what this one wrote"
    )
    past.add_argument("--since", type=day, metavar="DATE", help="from this day, as 2026-09-01")
    past.add_argument("--until", type=day, metavar="DATE", help="up to and including this day")
    past.add_argument("--agent", default="", metavar="NAME", help="only this agent's, such as claude-code")
    add_project(parser)
    add_json(parser)


def json_types() -> list[type]:
    return [SearchReport]


def run(args: argparse.Namespace) -> int:
    session = None
    if args.session is not None:
        from ctxtop.cli.session_input import open_session  # The readers take long to import.

        session = open_session(args.session, args.project)
    page = search_page(
        " ".join(args.query),
        args.project,
        session=session,
        sessions=args.sessions,
        all_projects=args.all,
        speaker=args.speaker,
        since=args.since,
        until=args.until,
        agent=args.agent,
        store=args.store,
        limit=args.limit,
        sources=args.source,
        context=args.context,
        order=args.order,
        regex=args.regex,
    )
    if args.json:
        print_json(page.report)
    elif page.report.hits or page.predicts:
        say(page.text)
    else:
        warn(page.text)
    return 0 if page.report.hits else 1
