"""Store files, folders, piped text or a session's tool results, and index them for search.

Inside folders, ignore files are honoured and credential files are left out. A search brings changed and
new files up to date. Indexing a label again keeps its earlier content as LABEL@DIGEST. What you
index is private unless you add --share.
"""

import argparse
import sys

from ctxtop.cli.options import add_json, add_keep, add_project, add_session_flag
from ctxtop.cli.output import print_json, say, warn
from ctxtop.core.base.errors import CtxtopError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a file, a folder, or - for standard input")
    add_session_flag(parser, "index a session's tool results")
    parser.add_argument("--source", metavar="LABEL", help="the label to store it under; default: its path")
    parser.add_argument("--encoding", metavar="NAME", help="such as cp1250 or gbk; default: detected")
    parser.add_argument("--share", action="store_true", help="let agents search it, whatever their own rules")
    parser.add_argument("--yes", action="store_true", help=argparse.SUPPRESS)  # `--share` is the consent.
    add_keep(parser)
    add_project(parser)
    add_json(parser)


def json_types() -> list[type]:
    from ctxtop.core.views.sources import IndexResult

    return [IndexResult]


def run(args: argparse.Namespace) -> int:
    from ctxtop.cli.output import progress_line
    from ctxtop.core.api.store import index
    from ctxtop.core.views.sources import index_lines

    piped = "-" in args.paths
    session = None
    if piped and len(args.paths) > 1:
        raise CtxtopError("Index standard input (-) by itself, without other paths.")
    if args.session is not None:
        from ctxtop.cli.session_input import open_session

        session = open_session(args.session, args.project)
    with progress_line() as progress:
        result = index(
            [] if piped else args.paths,
            args.project,
            stream=sys.stdin.buffer if piped else None,
            session=session,
            source=args.source,
            keep=args.keep,
            encoding=args.encoding,
            share=args.share,
            progress=progress,
        )
    if args.json:
        print_json(result)
    else:
        for line in index_lines(result):
            say(line)
    if not result.indexed:
        warn("ctxtop: Nothing was indexed.")
    elif not (args.share or args.json) and sys.stdout.isatty():
        say("Agents can search only what you share: add --share, or use `ctxtop share` later.")
    return 0 if result.indexed else 1
