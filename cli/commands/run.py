"""Run a command, store its output if that is long, and print what failed.

Output of up to 4,000 bytes is passed on as it is. The exit code is the command's own.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from ctxtop.cli.options import add_json, add_keep, add_project
from ctxtop.cli.output import abandon, print_json, say, warn
from ctxtop.core.api import run as api


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- CMD..."
    parser.add_argument(
        "--find", metavar="QUERY", help="show these slices; default: the failures and the end"
    )
    parser.add_argument("--source", metavar="LABEL", help="the label to store it under; default: run-N")
    parser.add_argument("--share", action="store_true", help="let agents search it, whatever their own rules")
    add_keep(parser)
    add_project(parser)
    add_json(parser)
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="CMD", help="run as given, with no shell")


def json_types() -> list[type]:
    return [api.RunReport]


def run(args: argparse.Namespace) -> int:
    report = api.run(
        args.words[1:] if args.words[:1] == ["--"] else args.words,
        args.project,
        find=args.find,
        source=args.source,
        keep=args.keep,
        share=args.share,
        pass_on=None if args.json else _pass_on,
    )
    if report.warning:
        warn(f"ctxtop: {report.warning}")
    with _unless_closed(sys.stdout):
        if args.json:
            print_json(report)
        elif report.record:
            say(report.record)
    return report.exit_code


def _pass_on(stream: int, data: bytes) -> None:
    out = sys.stdout if stream == api.STDOUT else sys.stderr
    with _unless_closed(out):
        out.buffer.write(data)


@contextmanager
def _unless_closed(out: TextIO) -> Iterator[None]:
    """A reader that has left, as `head` does, must not turn a failed command into a success."""
    try:
        yield
        out.flush()
    except BrokenPipeError:
        abandon(out)
