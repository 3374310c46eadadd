"""Write the instruction to give a compaction: your rules, the task, to-dos, files and failures.

Standard output has the instruction alone, so that it can be piped to a clipboard. No model is called.
"""

import argparse

from ctxtop.cli import options
from ctxtop.cli.output import print_json, say, warn
from ctxtop.cli.session_input import open_session
from ctxtop.core.api import brief as api
from ctxtop.core.base.errors import NothingFound


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--call", type=options.positive, metavar="N", help="write it as of call N")
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [api.Brief]


def run(args: argparse.Namespace) -> int:
    brief = api.brief(open_session(args.session, args.project), args.call)
    if args.json:
        print_json(brief)
    if not brief.text:
        raise NothingFound("The session has nothing to keep yet.")
    if not args.json:
        say(brief.text)
        command, _, instruction = brief.line.partition(" ")
        if instruction:
            warn(f"\nType {command} and a space, and paste this after it.")
        elif command:
            warn(f"\nThis agent's {command} takes no instruction, so send this as a message before it.")
    return 0
