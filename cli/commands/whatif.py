"""Replay sessions under other habits and settings, and say which changes are worth most.

With no SESSION, it replays the project's last 30 days. Sub-agents are replayed too. Nothing is sent, and
nothing is changed unless you give --apply or --undo. Those show the edit, ask, and back the file up.
"""

import argparse
from collections.abc import Callable
from functools import partial

from ctxtop.cli import options
from ctxtop.cli.output import confirm, print_json, progress_line, say, warn
from ctxtop.cli.sections import print_sections
from ctxtop.core.api.whatif import DAYS, ChangeReport, apply_change, numbered_change, undo_change, whatif
from ctxtop.core.views.whatif import WhatIf, whatif_sections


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
    parser.add_argument("--full", action="store_true", help="also list the changes that were left out")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--apply", type=options.positive, metavar="N", help="make change N of the list")
    action.add_argument("--undo", action="store_true", help="take back the last change that was applied")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("--dry-run", action="store_true", help="show the edit and stop")
    options.add_window(parser)
    options.add_price(parser)
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [WhatIf, ChangeReport]


def run(args: argparse.Namespace) -> int:
    if args.undo:
        done = "Undone. Sessions that start from now on go without it."
        return _carry_out(partial(undo_change, project=args.project), args, "Undo", done)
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
    if args.apply:
        done = "Applied, for sessions that start from now on. `ctxtop whatif --undo` takes it back."
        return _carry_out(partial(apply_change, numbered_change(report, args.apply)), args, "Apply", done)
    if args.json:
        print_json(report)
        return 0
    days = args.days if args.all or not args.sessions else None
    print_sections(whatif_sections(report, days, full=args.full))
    for number, change in enumerate(report.changes, 1):
        if change.can_apply and not change.is_applied:
            say(f"\nTo make change {number}, run this command again with --apply {number}.")
            break
    return 0


def _carry_out(operation: Callable[..., ChangeReport], args: argparse.Namespace, verb: str, done: str) -> int:
    """Show the edit, ask, and make it."""
    # It brings in all that doctor checks, which is slow to import.
    from ctxtop.core.views.install import preview_lines

    show = warn if args.json else say
    report = operation(dry_run=True)
    show("\n".join([f"{verb}: {report.title}", *preview_lines(report)]))
    if not args.dry_run:
        if report.changes and not (args.yes or confirm("Make this change?")):
            warn("Nothing was changed.")
            return 1
        # An undo with nothing left to edit still has to strike the change from the record.
        report = operation(previewed=report)
        if report.applied:
            show("\n".join([*(f"Backed up to {backup}" for backup in report.backups), done]))
    if args.json:
        print_json(report)
    return 0
