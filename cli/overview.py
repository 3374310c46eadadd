"""Every command at once: `ctxtop --help`, and the parser that shell completion is made from."""

import argparse
import shutil
import textwrap
from importlib.metadata import version

from ctxtop.cli.commands import JOBS, command_module, command_names
from ctxtop.cli.parser import configured

_PURPOSE = "See what fills a coding agent's context window, why a search missed, and when to compact."
_HINT = "With no command, `ctxtop [SESSION]` opens the app. `ctxtop COMMAND --help` says more."


def help_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ctxtop",
        usage="%(prog)s [SESSION] | %(prog)s COMMAND ...",
        description="\n\n".join([_wrapped(_PURPOSE), *map(_job_help, JOBS)]),
        epilog=_wrapped(_HINT),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"ctxtop {version('ctxtop')}")
    return parser


def whole_parser() -> argparse.ArgumentParser:
    parser = help_parser()
    commands = parser.add_subparsers(prog="ctxtop", metavar="COMMAND")
    for name in command_names():
        configured(commands.add_parser(name, help=_summary(name)), name)
    return parser


def _summary(name: str) -> str:
    return (command_module(name).__doc__ or "").split("\n")[0]


def _job_help(job: str) -> str:
    rows = (_wrapped(_summary(name), f"  {name:<12}") for name in JOBS[job] if name in command_names())
    return "\n".join([f"{job}:", *rows])


def _wrapped(text: str, lead: str = "") -> str:
    width = max(shutil.get_terminal_size().columns, 40)
    return textwrap.fill(text, width, initial_indent=lead, subsequent_indent=" " * len(lead))
