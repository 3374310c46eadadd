"""Delete stored sources, then check that nothing of them is left in the store's files.

A name is a label, a path from the current folder, a folder, or a quoted pattern such as '*.log'.
"""

import argparse
import sys
from contextlib import redirect_stdout

from ctxtop.cli.options import add_json, add_project
from ctxtop.cli.output import confirm, print_json, warn
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import plural


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", nargs="*", metavar="LABEL", help="a source, with its earlier versions")
    parser.add_argument(
        "--all", action="store_true", help="every source of this project, and search's caches"
    )
    parser.add_argument("--caches", action="store_true", help="only the caches, which `sources` lists")
    parser.add_argument("--expired", action="store_true", help="the sources that are past their --keep time")
    parser.add_argument("--session", metavar="ID", help="what was stored for the session whose id starts so")
    parser.add_argument("--store", metavar="NAME", help="in another store, as `sources --all` names it")
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask")
    add_project(parser)
    add_json(parser)


def json_types() -> list[type]:
    from ctxtop.core.views.sources import CacheList, PurgeReceipt

    return [PurgeReceipt, CacheList]


def run(args: argparse.Namespace) -> int:
    from ctxtop.cli.output import progress_line
    from ctxtop.cli.sections import print_sections
    from ctxtop.core.api.caches import purge_caches
    from ctxtop.core.api.store import finish_purge, plan_purge, purge
    from ctxtop.core.views.sources import plan_sections, receipt_sections, removed_cache_sections

    names_sources = args.labels or args.all or args.expired or args.session
    if args.caches:
        if names_sources or args.store:
            raise CtxtopError("--caches goes by itself, as the caches serve every project.")
        removed = purge_caches()
        if args.json:
            print_json(removed)
        else:
            print_sections(removed_cache_sections(removed))
        return 0
    if finish_purge(args.project, store=args.store):
        warn("Finished an earlier purge that had been interrupted.")
        if not names_sources:
            return 0
    plan = plan_purge(
        args.labels,
        args.project,
        everything=args.all,
        expired=args.expired,
        session=args.session,
        store=args.store,
    )
    if plan.sources and not args.yes:
        with redirect_stdout(sys.stderr):
            print_sections(plan_sections(plan))
        if not confirm(f"Delete {plural(len(plan.sources), 'source')}?"):
            warn("Nothing was deleted.")
            return 1
    with progress_line() as progress:
        receipt = purge(plan, progress=progress)
    if args.all:
        receipt.caches = purge_caches(of_search=True).caches
    if args.json:
        print_json(receipt)
    else:
        print_sections(receipt_sections(receipt))
    return 0 if receipt.verified else 1
