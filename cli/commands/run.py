"""Run a command, store its output if that is long, and print a short record of it.

Output of up to 4,000 bytes is passed on as it is. The exit code is the command's own.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from ctxtop.cli.options import add_json, add_keep, add_project
from ctxtop.cli.output import abandon, print_json, say, warn
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- CMD..."
    parser.add_argument("--find", metavar="QUERY", help="show these slices; default: start, errors and end")
    parser.add_argument("--source", metavar="LABEL", help="the label to store it under; default: run-N")
    add_keep(parser)
    add_project(parser)
    add_json(parser)
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="CMD", help="run as given, with no shell")


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.integrations.run.capture import STDERR, STDOUT, run_command
    from ctxtop.core.search.store.ingest import parse_keep
    from ctxtop.core.search.store.store import Store

    command = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not command:
        raise CtxtopError("Give a command to run: ctxtop run -- CMD...")
    passed = {STDOUT: bytearray(), STDERR: bytearray()}

    def pass_on(stream: int, data: bytes) -> None:
        if args.json:
            passed[stream] += data
        else:
            out = sys.stdout if stream == STDOUT else sys.stderr
            with _unless_closed(out):
                out.buffer.write(data)

    store = Store.of(find_project(args.project))
    keep = None if args.keep is None else parse_keep(args.keep)
    result = run_command(store, command, pass_on, find=args.find, label=args.source, keep=keep)
    if result.warning:
        warn(f"ctxtop: {result.warning}")
    with _unless_closed(sys.stdout):
        if args.json:
            print_json(
                {
                    "exit_code": result.exit_code,
                    "source": result.source,
                    "record": result.record,
                    "hits": result.reply.hits if result.reply else (),
                    "stdout": passed[STDOUT].decode(errors="replace"),
                    "stderr": passed[STDERR].decode(errors="replace"),
                }
            )
        elif result.record:
            say(result.record)
    return result.exit_code


@contextmanager
def _unless_closed(out: TextIO) -> Iterator[None]:
    """A reader that has left, as `head` does, must not turn a failed command into a success."""
    try:
        yield
        out.flush()
    except BrokenPipeError:
        abandon(out)
