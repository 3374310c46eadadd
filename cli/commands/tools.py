"""Show what each tool and MCP server costs, and whether it earns that.

With several sessions or a folder of them, also the share that never called each tool.
With --list or --server, what a server would cost; name a SESSION to price it over that session.
"""

import argparse
from pathlib import Path

from ctxtop.cli import options
from ctxtop.cli.output import print_json, progress_line
from ctxtop.cli.sections import print_sections
from ctxtop.cli.session_input import open_session
from ctxtop.core.api import tools as api
from ctxtop.core.base.document import Document
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.views.layout import Page

_ROWS = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sessions",
        nargs="*",
        metavar="SESSION",
        help="paths, id prefixes or folders; default: the project's newest",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--sessions", action="store_true", dest="every", help="every session of the project")
    source.add_argument("--all", action="store_true", help="every session of every project")
    source.add_argument("--list", metavar="FILE", type=Path, help="measure a saved tools/list reply")
    source.add_argument(
        "--server", metavar="COMMAND", help="start this stdio MCP server, and measure its tools"
    )
    parser.add_argument("--model", default="", help="count a server's tools for this model; default: o200k")
    parser.add_argument(
        "--full", action="store_true", help=f"over many sessions, list every tool, not the first {_ROWS}"
    )
    options.add_price(parser)
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [api.SessionTools, api.SurveyTools, api.ServerTools]


def run(args: argparse.Namespace) -> int:
    page = _page(args)
    if args.json:
        print_json(page.document)
    else:
        print_sections(page.sections)
    return 0


def _page(args: argparse.Namespace) -> Page[Document]:
    given = options.overrides_from(args)
    names = args.sessions
    if args.list or args.server is not None:
        if len(names) > 1:
            raise CtxtopError("A server is priced over one session. Put its command in quotes.")
        session = open_session(names[0], args.project) if names else None
        return api.server_tools(args.list or args.server, session, model=args.model, given=given)
    if len(names) == 1 and api.is_tool_list(Path(names[0])):
        return api.server_tools(Path(names[0]), model=args.model)
    if args.model:
        raise CtxtopError("--model goes with --list or --server. A session names its own.")
    if args.every or args.all or len(names) > 1 or (names and Path(names[0]).is_dir()):
        with progress_line() as progress:
            return api.tools_across(
                names,
                project=args.project,
                whole_project=args.every,
                all_projects=args.all,
                given=given,
                progress=progress,
                most=None if args.full else _ROWS,
            )
    return api.tools_page(open_session(names[0] if names else None, args.project), given=given)
