"""Say whether to compact now, what that would lose, and where tokens were wasted."""

import argparse

from ctxtop.cli import options
from ctxtop.cli.output import print_json
from ctxtop.cli.sections import print_sections
from ctxtop.cli.session_input import open_session
from ctxtop.core.api.advice import advice_page, compaction_page
from ctxtop.core.base.document import Document
from ctxtop.core.views.advice import AdviceReport, PastCompaction
from ctxtop.core.views.layout import Page

_ROWS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--call", type=options.positive, metavar="N", help="advise as of call N")
    when.add_argument(
        "--compaction",
        type=options.positive,
        metavar="N",
        help="list all that the Nth compaction lost and kept",
    )
    parser.add_argument("--full", action="store_true", help="show every finding and every row")
    options.add_window(parser)
    options.add_price(parser)
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [AdviceReport, PastCompaction]


def run(args: argparse.Namespace) -> int:
    given = options.overrides_from(args)
    session = open_session(args.session, args.project)
    page: Page[Document]
    if args.compaction:
        page = compaction_page(session, args.compaction)
    else:
        page = advice_page(session, args.call, given=given, rows=None if args.full else _ROWS)
    if args.json:
        print_json(page.document)
    else:
        print_sections(page.sections)
    return 0
