"""Export calls, blocks or hits with their addresses and digests, or the ledger as CSV.

With nothing chosen, it exports the window of the session's last call. Credentials are masked.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.cli import options
from ctxtop.cli.output import confirm, warn
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.paths import find_project
from ctxtop.core.model.records import Category

if TYPE_CHECKING:
    from ctxtop.core.analysis.export.items import ExportItem


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    add = parser.add_argument
    add(
        "--call", type=options.positive, action="append", metavar="N", help="a call's window; may be repeated"
    )
    add("--new", action="store_true", help="only the blocks that entered at the call")
    add(
        "--category",
        action="append",
        choices=[str(each) for each in Category],
        metavar="NAME",
        help="such as tool_results",
    )
    add("--label", default="", metavar="TEXT", help="only the blocks whose label holds this text")
    add("--search", metavar="QUERY", help="the hits of a search of the index")
    add("--limit", type=options.positive, metavar="N", help="the most hits; default: 3")
    add("--address", action="append", default=[], help="a source, a slice or a block; may be repeated")
    add(
        "--format",
        choices=["markdown", "json", "text", "csv"],
        help="csv is the ledger; default: by file name",
    )
    add("--json", action="store_const", const="json", dest="format", help="the same as --format json")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--output", "-o", type=Path, metavar="FILE", help="default: standard output")
    where.add_argument("--clipboard", action="store_true", help="copy it instead")
    add("--force", action="store_true", help="replace FILE without asking")
    add("--unmasked", action="store_true", help="leave credentials as they are")
    options.add_project(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.cli.session_input import open_session
    from ctxtop.core.analysis.export import destinations, formats

    output = args.output
    form = args.format or formats.form_for(output)
    if form == "csv" and not (args.search or args.address or _chooses_blocks(args)):
        export = formats.render_ledger(open_session(args.session, args.project), not args.unmasked)
    elif items := list(_items(args)):
        export = formats.render_items(items, form, not args.unmasked)
    else:
        raise NothingFound("Nothing matches, so nothing was exported.")

    if output:
        if output.is_file() and not args.force and not confirm(f"Replace {output}?", "--force"):
            raise NothingFound("Nothing was written.")
        destinations.save(export, output)
    elif not args.clipboard:
        sys.stdout.write(export.text)
    elif not destinations.copy_to_clipboard(export):
        raise CtxtopError(
            "There is no clipboard here. On Linux, install wl-clipboard or xclip, or use --output."
        )
    warn(f"Exported {export.summary}" + (f", to {output}" if output else ""))
    return 0


def _chooses_blocks(args: argparse.Namespace) -> bool:
    return bool(args.call or args.new or args.category or args.label)


def _items(args: argparse.Namespace) -> Iterator["ExportItem"]:
    from ctxtop.cli.session_input import open_session
    from ctxtop.core.analysis.export import items
    from ctxtop.core.search.store.store import Store

    store = Store.of(find_project(args.project))
    yield from (items.address_item(store, address) for address in args.address)
    if args.search:
        yield from (items.hit_item(hit, store) for hit in store.search(args.search, limit=args.limit).hits)
    if (args.search or args.address) and not args.session and not _chooses_blocks(args):
        return
    session = open_session(args.session, args.project)
    for number in args.call or [entry.number for entry in session.ledger.entries[-1:]]:
        if args.category or args.label:
            blocks = items.blocks_of(
                session, number, args.new, map(Category, args.category or ()), args.label
            )
            yield from (items.block_item(session, block) for block in blocks)
        else:
            yield from items.call_items(session, number, args.new)
