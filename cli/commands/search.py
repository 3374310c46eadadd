"""Search the index and print the slices that hold the words.

The query is plain text; nothing in it is an operator. Put -- before one that starts with a dash.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.cli.options import add_json, add_project, add_session_flag, positive
from ctxtop.cli.output import print_json, say, warn
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project

if TYPE_CHECKING:
    from ctxtop.core.search.context_mode.store import ContextModeStore
    from ctxtop.core.search.engine import Reply


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", metavar="QUERY")
    parser.add_argument("--limit", type=positive, metavar="N", help="the most hits to return; default: 3")
    parser.add_argument("--source", metavar="LABEL", help="search this source alone")
    parser.add_argument("--parts", action="store_true", help="look inside words even if whole words match")
    parser.add_argument(
        "--store", type=Path, metavar="DB", help="search this database, ctxtop's or context-mode's"
    )
    add_session_flag(parser, "search a transcript too, and say what is still in its window")
    add_project(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.search.store.store import Store

    project = find_project(args.project)
    store = Store.of(project)
    if args.store:
        from ctxtop.core.search.stores import open_store

        named = open_store(args.store, project)
        if not isinstance(named, Store):
            if args.session is not None:
                raise CtxtopError("--session goes with ctxtop's own index. `ctxtop why` takes both.")
            return _search_context_mode(named, args)
        store = named
    reply = store.search(" ".join(args.query), limit=args.limit, source=args.source, parts=args.parts)
    if args.session is not None:
        return _search_session(reply, args)
    if args.json:
        print_json(_as_data(reply))
    elif reply.hits:
        say(reply.text)
    else:
        warn(reply.text)
    return 0 if reply.hits else 1


def _as_data(reply: "Reply") -> dict[str, object]:
    return {
        "query": reply.query,
        "hits": reply.hits,
        "matched_chunks": reply.matched_chunks,
        "notes": reply.notes,
    }


def _search_session(reply: "Reply", args: argparse.Namespace) -> int:
    from dataclasses import asdict

    from ctxtop.cli.session_input import open_session
    from ctxtop.core.search.index.search import DEFAULT_LIMIT
    from ctxtop.core.search.transcripts.search import locate, merged, search_transcript, session_record

    session, limit = open_session(args.session, args.project), args.limit or DEFAULT_LIMIT
    said = [] if args.source else search_transcript(session, reply.query, limit)
    hits = merged(locate(reply.hits, session), said, session, limit)
    if args.json:
        rows = [
            {
                **asdict(each.hit),
                "whereabouts": each.whereabouts,
                "left_at_call": each.stay and each.stay.left,
                "tokens": each.tokens,
            }
            for each in hits
        ]
        print_json(_as_data(reply) | {"hits": rows})
    else:
        (say if hits else warn)(session_record(reply.query, hits))
    return 0 if hits else 1


def _search_context_mode(store: "ContextModeStore", args: argparse.Namespace) -> int:
    """`hits` is what the store holds. `routes` is what the program itself would return."""
    from textwrap import indent

    from ctxtop.core.analysis.why.previews import previews
    from ctxtop.core.views.layout import tick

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
        print_json(_as_data(stored) | {"routes": routes})
        return 0 if stored.hits else 1
    for preview in previews(found):
        reply = preview.reply
        say(
            "\n".join(
                [f"{tick(preview.has_word)} {preview.summary}", *reply.notes, indent(reply.text, "  "), ""]
            )
        )
    return 0 if stored.hits else 1
