"""Show where the money, and a plan's limit, went: by cause, day, project, model, session or prompt.

With no SESSION, it is the project's last 30 days, with sub-agents. Named sessions count whole.
Costs are at list prices, and each call counts once, on the day that it was made.
"""

import argparse
import os
import sys

from ctxtop.cli import options
from ctxtop.cli.output import print_json, progress_line, say, terminal_width
from ctxtop.cli.sections import print_sections
from ctxtop.core.api.usage import DAYS, By, scan_usage
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import folder_name
from ctxtop.core.views import usage_page
from ctxtop.core.views.usage import Usage, usage_document

_ROWS = 15
_WIDEST_CHART = 100
_ANSI_COLOURS = (34, 33, 32, 35, 36, 90)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sessions", nargs="*", metavar="SESSION", help="paths, id prefixes or folders")
    parser.add_argument("--all", action="store_true", help="the sessions of every project")
    parser.add_argument("--days", type=options.positive, metavar="N", help=f"how many days; default: {DAYS}")
    parser.add_argument("--since", type=options.day, metavar="DATE", help="the first day, as 2026-09-01")
    parser.add_argument("--until", type=options.day, metavar="DATE", help="the last day; default: today")
    parser.add_argument("--by", choices=[str(by) for by in By], default="cause", help="default: cause")
    parser.add_argument("--full", action="store_true", help=f"list every group, not the first {_ROWS}")
    parser.add_argument(
        "--format",
        choices=("text", "markdown"),
        default="text",
        help="markdown is a page to share, with no prompt text and no names",
    )
    parser.add_argument(
        "--names", action="store_true", help="name files, commands, servers and projects on that page"
    )
    options.add_price(parser)
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [Usage]


def run(args: argparse.Namespace) -> int:
    if args.json and args.format == "markdown":
        raise CtxtopError("Give --json or --format markdown, not both.")
    with progress_line() as progress:
        spending = scan_usage(
            args.sessions,
            project=args.project,
            all_projects=args.all,
            days=args.days,
            since=args.since,
            until=args.until,
            given=options.overrides_from(args),
            progress=progress,
        )
    by = By(args.by)
    most = None if args.full else _ROWS
    if args.json:
        print_json(usage_document(spending, by))
    elif args.format == "markdown":
        say(usage_page.markdown(spending, by, _scope(args, names=args.names), most, names=args.names))
    else:
        print_sections([usage_page.heading(spending, _scope(args, names=True))])
        _print_chart(usage_page.day_chart(spending, min(terminal_width(), _WIDEST_CHART)))
        print_sections(usage_page.body(spending, by, most))
    return 0


def _scope(args: argparse.Namespace, *, names: bool) -> str:
    if args.sessions:
        return ""
    if args.all:
        return "all projects"
    return folder_name(str(find_project(args.project))) if names else "one project"


def _print_chart(lines: list[str]) -> None:
    """The chart has no text of a session in it, so it can be given colours."""
    is_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    pairs = zip(usage_page.GLYPHS, _ANSI_COLOURS, strict=True)
    colours = {ord(glyph): f"\x1b[{colour}m{glyph}\x1b[0m" for glyph, colour in pairs}
    say()
    for line in lines:
        print(line.translate(colours) if is_coloured else line)
    if lines:
        say()
