"""Print one line for a status bar: the verdict if it is time to compact, the fill and the cache.

As Claude Code's status-line command, it takes the session and the window's size from standard input.
In tmux: #(ctxtop status --project '#{pane_current_path}')

--format takes a list, such as verdict,fill,quota, or a template, such as '{percent} | {verdict}'.
Fields: fill, tokens, window, percent, largest, calls_left, verdict, reason, cache, compactions, cost,
quota, model, project, and any path into the agent's input, such as effort.level. A list loses
fields from its end to fit the terminal, or $COLUMNS. NO_COLOR turns the verdict's colour off.
"""

import os
import select
import sys
from typing import TYPE_CHECKING

from ctxtop.core.api.status import status_line
from ctxtop.core.views.status_line import DEFAULT_FORMAT, StatusLine

if TYPE_CHECKING:
    import argparse

    from ctxtop.core.api.session import Override

_MOST_INPUT_BYTES = 1 << 20
# Some callers leave standard input open and write nothing to it.
_WAIT_SECONDS = 0.5
_WAIT_WITH_SESSION_SECONDS = 0.005


def configure(parser: "argparse.ArgumentParser") -> None:
    from ctxtop.cli import options

    options.add_session(parser)
    options.add_project(parser)
    parser.add_argument("--format", metavar="FIELDS", default=DEFAULT_FORMAT, help="default: %(default)s")
    options.add_window(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    from ctxtop.core.views.status import Status

    return [Status]


def run(args: "argparse.Namespace") -> int:
    from ctxtop.cli import options
    from ctxtop.cli.output import print_json

    given = None if args.window is None else options.overrides_from(args)
    line = _line(args.session, args.project, args.format, given)
    if args.json:
        from ctxtop.core.views.status import status_document

        print_json(status_document(line))
    else:
        _print(line)
    return 0


def run_without_arguments() -> int:
    _print(_line(None, None, DEFAULT_FORMAT, None))
    return 0


def _print(line: StatusLine) -> None:
    """Prints it as it is: its fields are safe, and the person's own template may hold colour codes."""
    is_terminal = sys.stdout.isatty()
    colour = (is_terminal or line.is_for_agent) and not os.environ.get("NO_COLOR")
    columns = _stated_columns()
    if is_terminal and not columns:
        columns = os.get_terminal_size().columns or None
    print(line.text(columns, colour=colour))


def _stated_columns() -> int | None:
    """An agent reads the line through a pipe, and gives its terminal's width in the environment."""
    columns = os.environ.get("COLUMNS", "")
    return (int(columns) or None) if columns.isdecimal() else None


def _line(session: str | None, project: str | None, format: str, given: "Override | None") -> StatusLine:
    agent_input = _standard_input(is_needed=not (session or project))
    return status_line(session, project, format=format, given=given, agent_input=agent_input)


def _standard_input(*, is_needed: bool) -> bytes:
    try:
        if sys.stdin is None or sys.stdin.isatty():
            return b""
        wait = _WAIT_SECONDS if is_needed else _WAIT_WITH_SESSION_SECONDS
        # Windows cannot tell whether a pipe has anything to read.
        is_ready = bool(select.select([sys.stdin], [], [], wait)[0]) if os.name == "posix" else is_needed
        return sys.stdin.buffer.read(_MOST_INPUT_BYTES) if is_ready else b""
    except (OSError, ValueError):  # Closed, or not a file.
        return b""
