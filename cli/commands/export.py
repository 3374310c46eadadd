"""Export calls, blocks or hits with their addresses and digests, or the ledger as CSV.

With nothing chosen, it exports the window of the session's last call. Credentials are masked.
"""

import argparse
import sys
from pathlib import Path

from ctxtop.cli import options
from ctxtop.cli.output import confirm, warn
from ctxtop.cli.session_input import open_session
from ctxtop.core.api import export as api
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.model.records import Category
from ctxtop.core.views.export import Export, ExportReport, form_for, render_ledger, render_report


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
        choices=[str(category) for category in Category],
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


def json_types() -> list[type]:
    return [ExportReport]


def run(args: argparse.Namespace) -> int:
    output = args.output
    export = _rendered(args)
    if output:
        if output.is_file() and not args.force and not confirm(f"Replace {output}?", "--force"):
            raise NothingFound("Nothing was written.")
        api.save(export, output)
    elif not args.clipboard:
        sys.stdout.write(export.text)
    elif not api.copy_to_clipboard(export.text):
        raise CtxtopError(
            "There is no clipboard here. On Linux, install wl-clipboard or xclip, or use --output."
        )
    warn(f"Exported {export.summary}" + (f", to {output}" if output else ""))
    return 0


def _rendered(args: argparse.Namespace) -> Export:
    form = args.format or form_for(args.output)
    chooses_blocks = args.call or args.new or args.category or args.label
    chooses_stored = args.search or args.address
    needs_session = args.session or chooses_blocks or not chooses_stored
    session = open_session(args.session, args.project) if needs_session else None
    if session and form == "csv" and not (chooses_blocks or chooses_stored):
        return render_ledger(session, mask=not args.unmasked)
    report = api.export(
        session,
        calls=args.call or (),
        new=args.new,
        categories=args.category or (),
        label=args.label,
        search=args.search,
        limit=args.limit,
        addresses=args.address,
        project=args.project,
        mask=not args.unmasked,
    )
    return render_report(report, form)
