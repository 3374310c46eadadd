"""Search the index and print the slices that hold the words.

The query is plain text; nothing in it is an operator. Put -- before one that starts with a dash.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.cli.options import add_json, add_project, positive
from ctxtop.cli.output import print_json, say, warn
from ctxtop.core.places import find_project

if TYPE_CHECKING:
    from ctxtop.core.context_mode.store import ContextModeStore


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", metavar="QUERY")
    parser.add_argument("--limit", type=positive, metavar="N", help="the most hits to return; default: 3")
    parser.add_argument("--source", metavar="LABEL", help="search this source alone")
    parser.add_argument("--parts", action="store_true", help="look inside words even if whole words match")
    parser.add_argument(
        "--store", type=Path, metavar="DB", help="search this database, ctxtop's or context-mode's"
    )
    add_project(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.index.store import Store

    project = find_project(args.project)
    store = Store.of(project)
    if args.store:
        from ctxtop.core.why.stores import open_store

        named = open_store(args.store, project)
        if not isinstance(named, Store):
            return _search_context_mode(named, args)
        store = named
    reply = store.search(" ".join(args.query), limit=args.limit, source=args.source, parts=args.parts)
    if args.json:
        print_json(
            {
                "query": reply.query,
                "hits": reply.hits,
                "matched_chunks": reply.matched_chunks,
                "notes": reply.notes,
            }
        )
    elif reply.hits:
        say(reply.text)
    else:
        warn(reply.text)
    return 0 if reply.hits else 1


def _search_context_mode(store: "ContextModeStore", args: argparse.Namespace) -> int:
    """`hits` is what the store holds. `routes` is what the program itself would return."""
    found = store.compare(" ".join(args.query), limit=args.limit, source=args.source or "")
    stored = found.stored
    if args.json:
        routes = [
            {
                "route": each.reply.route,
                "hits": each.reply.hits,
                "lacks": each.lacks,
                "notes": each.reply.notes,
            }
            for each in found.routes
        ]
        facts = {"query": stored.query, "hits": stored.hits, "matched_chunks": stored.matched_chunks}
        print_json({**facts, "notes": stored.notes, "routes": routes})
        return 0 if stored.hits else 1
    say(f"Stored:\n{stored.text}" if stored.hits else "Stored: nothing that has the words.")
    for each in found.routes:
        verdict = f", which LACKS {' '.join(each.lacks)}" if each.lacks else ""
        say(
            "\n".join(
                [f"\nIts {each.reply.route.upper()} search would return this{verdict}:", *each.reply.notes]
            )
        )
        say("\n".join(f"  {line}".rstrip() for line in each.reply.text.split("\n")))
    return 0 if stored.hits else 1
