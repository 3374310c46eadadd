"""Show the tokens that ctxtop kept out of a session, less what it cost.

The cost is every record and slice returned, and ctxtop's tool definitions on every call.
A source counts once, however often it was indexed, and for no more than one read would have shown.
"""

import argparse

from ctxtop.cli.options import add_json, add_project, add_session
from ctxtop.cli.output import print_json, print_table, say
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import one_line, plural


def configure(parser: argparse.ArgumentParser) -> None:
    add_session(parser)
    add_project(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from pathlib import Path

    from ctxtop.cli.session_input import open_session
    from ctxtop.core.integrations.savings import Amount, net_savings
    from ctxtop.core.search.store.store import Store

    session = open_session(args.session, args.project)
    savings = net_savings(session, Store.of(find_project(args.project, Path(session.reader.cwd))))
    if args.json:
        print_json(savings)
        return 0
    if not (savings.sources or savings.returned.tokens or savings.definitions.tokens):
        say("This session did not use ctxtop. `ctxtop install` adds it to Claude Code.")
        return 0

    def row(name: str, amount: Amount) -> tuple[str, str, str]:
        return name, f"~{amount.tokens:,}", f"~{amount.carried:,}"

    print_table(
        ("", ">Tokens", f">Over {plural(savings.calls, 'call')}"),
        [
            row("Kept out", savings.kept_out),
            *(
                row(f"  {one_line(each.label, 50)}{_times(each.times_indexed)}", each.amount)
                for each in savings.sources
            ),
            row("Less records and slices returned", savings.returned),
            row("Less tool definitions", savings.definitions),
            row("Net saving", savings.net),
        ],
    )
    if savings.lookup_calls:
        say(
            f"\nNot subtracted: {plural(savings.lookup_calls, 'call')} that only used ctxtop, "
            f"with {savings.lookup_prompt_tokens:,} prompt tokens."
        )
    return 0


def _times(count: int) -> str:
    return f" (indexed {count} times)" if count > 1 else ""
