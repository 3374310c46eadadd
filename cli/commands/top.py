"""Watch every live session on the machine, most urgent first. In a pipe, print the table once."""

import argparse
import sys
import time

from ctxtop.cli import options
from ctxtop.cli.launch import add_bell, add_theme, launch
from ctxtop.cli.output import print_json, warn
from ctxtop.cli.sections import print_sections
from ctxtop.core.api.top import top
from ctxtop.core.base.paths import find_project
from ctxtop.core.views.top import Top, top_sections


def configure(parser: argparse.ArgumentParser) -> None:
    add_bell(parser)
    add_theme(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [Top]


def run(args: argparse.Namespace) -> int:
    if sys.stdout.isatty() and not args.json:
        return launch(find_project(None), None, args.theme, table=True, bell=args.bell)
    found = top()
    for problem in found.unreadable:
        warn(f"ctxtop: {problem}")
    if args.json:
        print_json(found)
    else:
        print_sections(top_sections(found, time.time()))
    return 0
