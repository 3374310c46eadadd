"""Add ctxtop's hook, MCP server and status line to Claude Code.

It shows the change, asks, and backs each file up. A status line that you already have stays.
"""

import argparse
from collections.abc import Callable

from ctxtop.cli.options import add_json
from ctxtop.cli.output import confirm, print_json, say, warn
from ctxtop.core.integrations.install.edits import apply
from ctxtop.core.integrations.install.plan import PARTS, InstallPlan, plan_install


def configure(parser: argparse.ArgumentParser) -> None:
    add_choices(parser)
    parser.add_argument("--replace-status-line", action="store_true", help="uninstall puts yours back")


def run(args: argparse.Namespace) -> int:
    return carry_out(
        lambda: plan_install(args.only or PARTS, replace_status_line=args.replace_status_line),
        args,
        done="Installed. Start a new Claude Code session to use it; `ctxtop doctor` checks it.",
    )


def add_choices(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", action="append", choices=PARTS, help="just this part; may be repeated")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("--dry-run", action="store_true", help="show the change and stop")
    add_json(parser)


def carry_out(make_plan: Callable[[], InstallPlan], args: argparse.Namespace, done: str) -> int:
    plan = make_plan()
    show = warn if args.json else say
    for edit in plan.edits:
        state = " (new)" if edit.before is None else " (left empty, so removed)" if edit.after is None else ""
        show("\n  ".join([f"{edit.path}{state}", *edit.lines]))
    for note in plan.notes:
        show(note)
    backups = []
    applying = bool(plan.edits) and not args.dry_run
    if applying:
        if not (args.yes or confirm("Make this change?")):
            warn("Nothing was changed.")
            return 1
        backups = apply(make_plan().edits)  # A running Claude Code may have saved while we waited.
        show("\n".join([*(f"Backed up to {backup}" for backup in backups), done]))
    elif not plan.edits:
        show("Nothing to change.")
    if args.json:
        changes = [{"path": edit.path, "lines": edit.lines} for edit in plan.edits]
        print_json({"applied": applying, "changes": changes, "backups": backups, "notes": plan.notes})
    return 0
