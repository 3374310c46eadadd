"""Check that everything ctxtop needs works, and say how to mend what does not.

It runs the installed hook and MCP server in a temporary folder, and changes nothing of yours.
Exits with 1 if a check failed. An agent or a hook that is simply not there is no failure.
"""

import argparse
import sys

from ctxtop.cli.options import add_json, add_project
from ctxtop.cli.output import print_json, say
from ctxtop.core.api.install import Check, DoctorReport, doctor
from ctxtop.core.views.install import check_lines, closing_line


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    add_json(parser)


def json_types() -> list[type]:
    return [DoctorReport]


def run(args: argparse.Namespace) -> int:
    report = doctor(args.project, on_check=None if args.json else _show)
    if args.json:
        print_json(report)
    else:
        say(f"\n{closing_line(report)}")
    return 0 if report.ok else 1


def _show(check: Check) -> None:
    say(check_lines(check))
    sys.stdout.flush()
