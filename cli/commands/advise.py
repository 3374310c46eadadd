"""Say whether to compact now, what that would lose, and where tokens were wasted."""

import argparse
import shlex

from ctxtop.cli import options, overrides
from ctxtop.cli.output import print_json, say
from ctxtop.cli.sections import print_sections
from ctxtop.cli.session_input import open_session
from ctxtop.core.analysis.advice import advice, losses
from ctxtop.core.analysis.advice.verdict import Verdict
from ctxtop.core.base.paths import find_project
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.transcripts.indexing import indexed_in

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
    parser.add_argument("--full", action="store_true", help=f"list every row, not the first {_ROWS}")
    overrides.add_window(parser)
    overrides.add_price(parser)
    options.add_project(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    given = overrides.given(args)
    session = open_session(args.session, args.project)
    if args.compaction:
        aftermath = losses.aftermath_of(session, losses.compaction_numbered(session, args.compaction))
        if args.json:
            print_json(advice.aftermath_report(aftermath))
        else:
            print_sections(advice.aftermath_sections(aftermath))
        return 0
    found = advice.advise(
        session, args.call, given, indexed_in(Store.of(find_project(args.project)), session)
    )
    if args.json:
        print_json(advice.advice_report(found))
        return 0
    print_sections(advice.advice_sections(found, None if args.full else _ROWS))
    if found.judgement.verdict is Verdict.INDEX_THEN_COMPACT:
        say(f"\nTo keep the results searchable: ctxtop index --session {shlex.quote(str(session.location))}")
    return 0
