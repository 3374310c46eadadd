"""Replay sessions under other habits and settings, and say which changes are worth most.

With no SESSION, it replays the project's last 30 days, sub-agents included. Nothing is changed or sent.
"""

import argparse

from ctxtop.cli import options
from ctxtop.cli.output import print_json, progress_line
from ctxtop.cli.sections import print_sections
from ctxtop.core.api.whatif import DAYS, whatif
from ctxtop.core.views.whatif import WhatIf, whatif_sections

_ROWS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sessions", nargs="*", metavar="SESSION", help="paths, id prefixes or folders")
    parser.add_argument("--all", action="store_true", help="the sessions of every project")
    parser.add_argument(
        "--days",
        type=options.positive,
        default=DAYS,
        metavar="N",
        help=f"how far back to look; default: {DAYS}",
    )
    parser.add_argument("--compact-at", metavar="TOKENS", help="try this auto-compaction size, such as 150k")
    parser.add_argument("--cap", metavar="TOKENS", help="try this cap on tool output; default: 2k")
    parser.add_argument("--full", action="store_true", help=f"list every change, not the first {_ROWS}")
    options.add_window(parser)
    options.add_price(parser)
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [WhatIf]


def run(args: argparse.Namespace) -> int:
    with progress_line() as progress:
        report = whatif(
            args.sessions,
            project=args.project,
            all_projects=args.all,
            days=args.days,
            compact_at=args.compact_at,
            output_cap=args.cap,
            given=options.overrides_from(args),
            progress=progress,
        )
    if args.json:
        print_json(report)
    else:
        days = args.days if args.all or not args.sessions else None
        print_sections(whatif_sections(report, days, None if args.full else _ROWS))
    return 0
