"""`ctxtop --help`: every command, grouped by job."""

import argparse
import textwrap
from importlib.metadata import version

from ctxtop.cli.commands import JOBS, summary_of
from ctxtop.cli.output import terminal_width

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


def _job_help(job: str) -> str:
    rows = (_wrapped(summary_of(name), f"  {name:<12}") for name in JOBS[job])
    return "\n".join([f"{job}:", *rows])


def _wrapped(text: str, lead: str = "") -> str:
    width = max(terminal_width(), 40)
    return textwrap.fill(text, width, initial_indent=lead, subsequent_indent=" " * len(lead))
