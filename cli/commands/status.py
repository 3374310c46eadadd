"""Print one line for a status bar: fill, largest category and calls left.

As Claude Code's status-line command, it takes the session and the window's size from standard input.
In tmux: #(ctxtop status --project '#{pane_current_path}')
"""

import argparse
import os
import select
import sys

from ctxtop.cli import options
from ctxtop.core.agents.claude_code.tally import StatusInput, status_input
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.integrations.status.line import status_of

_MOST_INPUT_BYTES = 1 << 20
# Some callers leave standard input open and write nothing to it.
_WAIT_SECONDS, _WAIT_WITH_SESSION_SECONDS = 0.5, 0.005


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    options.add_project(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    told = _told(_WAIT_WITH_SESSION_SECONDS if args.session or args.project else _WAIT_SECONDS)
    name, thread = args.session or told.transcript, ""
    if name and os.path.isfile(name):
        path = name
        if not os.path.getsize(path) and not args.session:
            return _not_started(args.json)
    elif told.transcript and not args.session:
        return _not_started(args.json)  # Claude Code writes the file only once there is a message.
    else:
        from ctxtop.core.agents.discovery import find_session
        from ctxtop.core.base.paths import find_project

        location = find_session(name, find_project(args.project))
        path, thread = str(location.path), location.thread
    try:
        status = status_of(os.path.realpath(path), thread, told.window_tokens)
    except NothingFound:
        return _not_started(args.json)
    if args.json:
        import json

        print(json.dumps(status.report()))
    else:
        print(status)
    return 0


def _told(wait: float) -> StatusInput:
    try:
        if sys.stdin is None or sys.stdin.isatty():
            return StatusInput()
        if os.name == "posix" and not select.select([sys.stdin], [], [], wait)[0]:
            return StatusInput()
        data = sys.stdin.buffer.read(_MOST_INPUT_BYTES)
    except (OSError, ValueError):  # Closed, or not a file.
        return StatusInput()
    try:
        return status_input(data) if data.strip() else StatusInput()
    except (ValueError, RecursionError) as error:
        raise CtxtopError(f"Standard input is not Claude Code's status-line JSON: {error}") from None


def _not_started(as_json: bool) -> int:
    print('{"prompt_tokens": 0, "line": "no calls yet"}' if as_json else "no calls yet")
    return 0
