"""List what is stored: where, for how long, who may see it, who read it, and how to delete it."""

import argparse

from ctxtop.cli.options import add_json, add_project
from ctxtop.cli.output import print_json, say
from ctxtop.core.base.errors import CtxtopError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "labels", nargs="*", metavar="LABEL", help="a source to show in full, or a folder or pattern to list"
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--all", action="store_true", help="list every project's store")
    which.add_argument("--store", metavar="NAME", help="list the sources of one of those stores")
    which.add_argument("--adopt", metavar="NAME", help="take over the store of a project that has moved")
    add_project(parser)
    add_json(parser)


def json_types() -> list[type]:
    from ctxtop.core.views.sources import SourceList, StoreList

    return [SourceList, StoreList]


def run(args: argparse.Namespace) -> int:
    from ctxtop.cli.sections import print_sections
    from ctxtop.core.api import store as api
    from ctxtop.core.views.sources import (
        cache_sections,
        custody_text,
        source_list_sections,
        store_list_sections,
    )

    if args.labels and (args.all or args.adopt):
        raise CtxtopError("A label does not go with --all or --adopt.")
    if args.all:
        stores = api.stores()
        if args.json:
            print_json(stores)
        else:
            print_sections([*store_list_sections(stores), *cache_sections(stores.caches)])
        return 0
    if args.adopt:
        listed = api.adopt(args.adopt, args.project)
    else:
        listed = api.sources(args.labels, args.project, store=args.store)
    if args.json:
        print_json(listed)
    elif args.labels and sum(not record.superseded for record in listed.sources) <= len(args.labels):
        say("\n\n".join(f"{record.label}\n{custody_text(record)}" for record in listed.sources))
    else:
        print_sections([*source_list_sections(listed), *cache_sections(listed.caches)])
    return 0
