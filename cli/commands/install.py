"""Add ctxtop's hook, MCP server and status line to the agents on this machine.

With the hook, Claude Code, Pi and Codex say at the prompt when it is time to compact.
It shows the change, asks, and backs each file up. A status line that you already have stays.
"""

import argparse
from collections.abc import Callable
from functools import partial

from ctxtop.cli.options import add_json
from ctxtop.cli.output import confirm, print_json, say, warn
from ctxtop.core.api.install import PARTS, InstallReport, install
from ctxtop.core.views.install import preview_lines


def configure(parser: argparse.ArgumentParser) -> None:
    add_choices(parser)
    parser.add_argument("--replace-status-line", action="store_true", help="uninstall puts yours back")
    parser.add_argument(
        "--auto-compact",
        action=argparse.BooleanOptionalAction,
        help="let Claude Code and Pi compact unasked at good moments; off until you turn it on",
    )


def json_types() -> list[type]:
    return [InstallReport]


def run(args: argparse.Namespace) -> int:
    done = "Installed. Start a new session to use it; `ctxtop doctor` checks it."
    operation = partial(install, replace_status_line=args.replace_status_line, auto_compact=args.auto_compact)
    return carry_out(operation, args, done)


def add_choices(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", action="append", choices=PARTS, help="just this part; may be repeated")
    parser.add_argument("--agent", action="append", metavar="NAME", help="just this agent; may be repeated")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("--dry-run", action="store_true", help="show the change and stop")
    add_json(parser)


def carry_out(operation: Callable[..., InstallReport], args: argparse.Namespace, done: str) -> int:
    """Show the change, ask, and make it."""
    change = partial(operation, only=args.only or PARTS, agents=args.agent or ())
    show = warn if args.json else say
    report = change(dry_run=True)
    show("\n".join(preview_lines(report)))
    if report.changes and not args.dry_run:
        if not (args.yes or confirm("Make this change?")):
            warn("Nothing was changed.")
            return 1
        report = change(previewed=report)
        show("\n".join([*(f"Backed up to {backup}" for backup in report.backups), done]))
    if args.json:
        print_json(report)
    return 0
