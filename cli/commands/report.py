"""Show what filled the window on every call, or the blocks of one call."""

import argparse

from ctxtop.cli import options
from ctxtop.cli.output import print_json, print_table, say
from ctxtop.cli.session_input import open_session
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.model.records import Category
from ctxtop.core.session.breakdown import basis_of, by_category, largest_first
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session
from ctxtop.core.views.report import session_report

_COLUMNS = {
    "Prefix": (Category.SYSTEM, Category.TOOL_DEFINITIONS, Category.UNRECORDED_PREFIX, Category.INSTRUCTIONS),
    "Talk": (Category.SUMMARY, Category.USER, Category.ASSISTANT, Category.THINKING, Category.IMAGES),
    "Tools": (Category.TOOL_CALLS, Category.TOOL_RESULTS),
    "Unexpl.": (Category.UNEXPLAINED,),
}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--call", type=options.positive, metavar="N", help="list the blocks of call N")
    options.add_project(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    session = open_session(args.session, args.project)
    if args.json:
        print_json(session_report(session, args.call))
    elif args.call:
        _print_call(session, session.ledger.entry(args.call))
    else:
        _print_calls(session)
    return 0


def _print_calls(session: Session) -> None:
    reader, entries = session.reader, session.ledger.entries
    calls = plural(len(entries), "call")
    say(f"{reader.title} session {reader.id}: {calls}, peak {session.ledger.peak:,} tokens\n")
    if not entries:
        return
    compacted = {compaction.before_call for compaction in reader.compactions}
    print_table(
        [">Call", ">Prompt", ">Change", *(f">{name}" for name in _COLUMNS), "Largest arrival"],
        (_row(entry, entry.number in compacted) for entry in entries),
    )
    say(f"\nAt call {len(entries)}:")
    _print_window(session, entries[-1], with_blocks=False)
    for subagent in reader.subagents():
        say(f"Sub-agent {one_line(subagent.title, 50)}: {subagent.location}")


def _row(entry: Entry, compacted: bool) -> list[str]:
    totals = (sum(entry.composition[category] for category in group) for group in _COLUMNS.values())
    arrival = entry.biggest_arrival
    mark = "[compacted] " if compacted else "[summarising] " if entry.call.purpose == "summary" else ""
    return [
        str(entry.number),
        f"{entry.prompt_tokens:,}",
        f"{entry.growth:+,}",
        *(f"~{short_count(total)}" if total else "-" for total in totals),
        mark + (one_line(arrival.label, 70) if arrival else ""),
    ]


def _print_call(session: Session, entry: Entry) -> None:
    say(f"Call {entry.number} to {entry.call.model}: {entry.prompt_tokens:,} tokens ({entry.growth:+,})\n")
    _print_window(session, entry, with_blocks=True)
    if entry.left:
        say(f"\nLeft since the call before: {plural(len(entry.left), 'block')}")
        blocks = largest_first(list(entry.left), entry.left)
        print_table([">Tokens", "Block"], ([f"{entry.left[block]:,}", block.label] for block in blocks))
    if entry.shortfall:
        say(f"{entry.shortfall:,} tokens left with no record; which blocks they came from is inferred.")


def _print_window(session: Session, entry: Entry, with_blocks: bool) -> None:
    ledger, model = session.ledger, entry.call.model
    window = ledger.window(entry.number)
    rows = []
    for branch in by_category(window).values():
        basis = basis_of(branch.blocks, window, ledger, model)
        rows.append(
            [
                f"{basis.mark}{branch.tokens:,}",
                f"{branch.tokens / entry.prompt_tokens:.0%}",
                basis,
                branch.name,
            ]
        )
        for block in largest_first(branch.blocks, window) if with_blocks else ():
            basis, new = ledger.basis(block, model), "+" if block in entry.entered else " "
            rows.append([f"{basis.mark}{window[block]:,}", "", basis, f"{new} {block.label}"])
    print_table(
        [">Tokens", ">Share", "Basis", "What (+ is new in this call)" if with_blocks else "What"], rows
    )
