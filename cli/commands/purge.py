"""Delete stored sources, then check that nothing of them is left in the store's files."""

import argparse
import sys
from contextlib import redirect_stdout

from ctxtop.cli.options import add_json, add_project
from ctxtop.cli.output import confirm, print_json, say, warn
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import plural


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", nargs="*", metavar="LABEL", help="a source, with its earlier versions")
    parser.add_argument("--all", action="store_true", help="every source of this project")
    parser.add_argument("--expired", action="store_true", help="the sources that are past their --keep time")
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask")
    add_project(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.cli.progress import progress_line
    from ctxtop.cli.sections import print_sections
    from ctxtop.core.search.store.purge import finish_interrupted, preview, purge
    from ctxtop.core.search.store.store import Store
    from ctxtop.core.views.sources import plan_sections, receipt_sections

    store = Store.of(find_project(args.project))
    chosen = bool(args.labels) + args.all + args.expired
    if finish_interrupted(store):
        warn("Finished an earlier purge that had been interrupted.")
        if not chosen:
            return 0
    if chosen != 1:
        raise CtxtopError("Say what to purge: labels, or --all, or --expired.")
    plan = preview(store, args.labels, everything=args.all, expired=args.expired)
    if plan.sources and not args.yes:
        with redirect_stdout(sys.stderr):
            print_sections(plan_sections(plan))
        if not confirm(f"Delete {plural(len(plan.sources), 'source')}?"):
            warn("Nothing was deleted.")
            return 1
    with progress_line() as progress:
        receipt = purge(store, plan, progress=progress)
    if args.json:
        print_json(receipt)
    elif receipt.removed:
        print_sections(receipt_sections(receipt))
    else:
        say("Nothing to purge.")
    return 0 if receipt.verified else 1
