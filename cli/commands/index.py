"""Store files, folders, piped text or a session's tool results, and index them for search.

Inside folders, ignore files are honoured and credential files are left out. Indexing a label again
keeps its earlier content as LABEL@DIGEST.
"""

import argparse
import sys
from typing import TYPE_CHECKING

from ctxtop.cli.options import add_json, add_keep, add_project, add_session_flag
from ctxtop.cli.output import print_json, say, warn
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project

if TYPE_CHECKING:
    from ctxtop.core.search.store.ingest import IndexReport

_LISTED = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a file, a folder, or - for standard input")
    add_session_flag(parser, "index a session's tool results")
    parser.add_argument("--source", metavar="LABEL", help="the label to store it under; default: its path")
    add_keep(parser)
    add_project(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.cli.progress import progress_line
    from ctxtop.core.search.store.ingest import index_paths, index_stream, parse_keep
    from ctxtop.core.search.store.store import Store

    store = Store.of(find_project(args.project))
    keep = None if args.keep is None else parse_keep(args.keep)
    if bool(args.paths) == (args.session is not None):
        raise CtxtopError("Say what to index: paths, or - for standard input, or --session.")
    with progress_line() as progress:
        if args.session is not None:
            from ctxtop.cli.session_input import open_session
            from ctxtop.core.search.transcripts.indexing import index_results

            session = open_session(args.session, args.project)
            report = index_results(store, session, label=args.source, keep=keep, progress=progress)
        elif args.paths == ["-"]:
            report = index_stream(store, sys.stdin.buffer, label=args.source, keep=keep, progress=progress)
        elif "-" in args.paths:
            raise CtxtopError("Index standard input (-) by itself, without other paths.")
        else:
            report = index_paths(store, args.paths, label=args.source, keep=keep, progress=progress)
    if args.json:
        print_json(report)
    else:
        _show(report)
    if not report.indexed:
        warn("ctxtop: Nothing was indexed.")
    return 0 if report.indexed else 1


def _show(report: "IndexReport") -> None:
    from ctxtop.core.search.index.replies import source_record
    from ctxtop.core.views.sources import index_summary

    for label in report.expired:
        say(f"Deleted {label}: it had expired")
    for item in report.indexed:
        if item.earlier:
            say(f"{source_record(item.source)}\n  The earlier content is kept as {item.earlier}")
        elif len(report.indexed) <= _LISTED:
            unchanged = item.outcome == "unchanged"
            say(f"Skipped {item.source.label}: unchanged" if unchanged else source_record(item.source))
    for skipped in report.skipped:
        say(f"Skipped {skipped.path}: {skipped.reason}")
    if len(report.indexed) + len(report.skipped) > 1:
        say(index_summary(report))
