"""Search the index and print the slices that hold the words.

The query is plain text; nothing in it is an operator. Put -- before one that starts with a dash.
"""

import argparse

from ctxtop.cli.options import add_json, add_project, positive
from ctxtop.cli.output import print_json, say, warn
from ctxtop.core.places import find_project


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", metavar="QUERY")
    parser.add_argument("--limit", type=positive, metavar="N", help="the most hits to return; default: 3")
    parser.add_argument("--source", metavar="LABEL", help="search this source alone")
    parser.add_argument("--parts", action="store_true", help="look inside words even if whole words match")
    add_project(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.index.store import Store

    store = Store.of(find_project(args.project))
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
