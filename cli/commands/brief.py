"""Write the instruction to give a compaction: the task, your rules, to-dos, files and failures.

Standard output has the instruction alone, so that it can be piped to a clipboard. No model is called.
"""

import argparse

from ctxtop.cli import options
from ctxtop.cli.output import print_json, say, warn
from ctxtop.cli.session_input import open_session
from ctxtop.core.api import brief as api
from ctxtop.core.api.session import Session
from ctxtop.core.base.errors import NothingFound


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--call", type=options.positive, metavar="N", help="write it as of call N")
    parser.add_argument(
        "--handover", action="store_true", help="write the first message for a fresh session instead"
    )
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [api.Brief]


def run(args: argparse.Namespace) -> int:
    session = open_session(args.session, args.project)
    brief = api.brief(session, args.call, handover=args.handover)
    if args.json:
        print_json(brief)
    if not brief.text:
        raise NothingFound("The session has nothing to keep yet. `ctxtop sessions` lists the earlier ones.")
    if args.json:
        return 0
    say(brief.text)
    if step := _next_step(session, is_handover=args.handover):
        warn(step)
    return 0


def _next_step(session: Session, *, is_handover: bool) -> str:
    agent = session.agent
    if is_handover:
        start = f"type {agent.clear_command}" if agent.clear_command else "start a new session"
        return f"\nCopy this, {start}, and paste it there."
    command = agent.compact_command
    if agent.compact_takes_instruction:
        return f"\nType {command} and a space, and paste this after it."
    if command:
        return f"\nThis agent's {command} takes no instruction, so send this as a message before it."
    return ""
