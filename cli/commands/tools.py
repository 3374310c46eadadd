"""Show what each tool and MCP server costs, and whether it earns that.

With several sessions or a folder of them, also the share that never called each tool.
With --list or --server, what a server would cost; name a SESSION to price it over that session.
"""

import argparse
import shlex
from pathlib import Path

from ctxtop.cli import options, overrides
from ctxtop.cli.output import print_json
from ctxtop.cli.progress import progress_line
from ctxtop.cli.sections import print_sections
from ctxtop.cli.session_input import open_session
from ctxtop.core.agents.discovery import find_session, list_sessions, nothing_found
from ctxtop.core.agents.registry import reader_for
from ctxtop.core.analysis.compare.pairing import transcripts_in
from ctxtop.core.analysis.tools import mcp_tool_costs as offers
from ctxtop.core.analysis.tools import rent, survey
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project
from ctxtop.core.model.records import Location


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
    overrides.add_price(parser)
    options.add_project(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    given, names = overrides.given(args), args.sessions
    if args.list or args.server is not None:
        if len(names) > 1:
            raise CtxtopError("A server is priced over one session. Put its command in quotes.")
        session = open_session(names[0], args.project) if names else None
        listed = offers.read_saved(args.list) if args.list else offers.ask_server(_words(args.server))
        return _print_offer(offers.measure(listed, args.model, session, given), args.json)
    if len(names) == 1 and (saved := _saved_list(Path(names[0]))):
        return _print_offer(offers.measure(saved, args.model), args.json)
    if args.model:
        raise CtxtopError("--model goes with --list or --server. A session names its own.")
    if args.every or args.all or len(names) > 1 or (names and Path(names[0]).is_dir()):
        with progress_line() as progress:
            surveyed = survey.survey_tools(_locations(args), given, progress)
        report, sections = survey.survey_report(surveyed), survey.survey_sections(surveyed)
    else:
        found = rent.tool_rent(open_session(names[0] if names else None, args.project), given=given)
        report, sections = rent.rent_report(found), rent.rent_sections(found)
    if args.json:
        print_json(report)
    else:
        print_sections(sections)
    return 0


def _print_offer(offer: offers.Offer, as_json: bool) -> int:
    if as_json:
        print_json(offers.offer_report(offer))
    else:
        print_sections(offers.offer_sections(offer))
    return 0


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise CtxtopError(f"--server: {error}.") from None


def _saved_list(path: Path) -> offers.Listed | None:
    """A file that is no transcript may be a saved reply. If it is neither, opening it will say so."""
    for attempt in (reader_for, offers.read_saved):
        try:
            found = attempt(path)
        except (CtxtopError, OSError):
            continue
        return found if isinstance(found, offers.Listed) else None
    return None


def _locations(args: argparse.Namespace) -> list[Location]:
    project = find_project(args.project)
    found = []
    if args.every or args.all:
        scope = None if args.all else project
        if not (found := [listing.location for listing in list_sessions(scope)]):
            raise nothing_found(scope)
    for name in args.sessions:
        if Path(name).is_dir():
            found += [listing.location for listing in transcripts_in(Path(name).absolute())[0]]
        else:
            found.append(find_session(name, project))
    return list(dict.fromkeys(found))
