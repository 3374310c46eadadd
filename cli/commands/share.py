"""Let the project's agents search sources that you stored. This overrides the agents' own rules.

A name is a label, a path, a folder, or a quoted pattern such as '*.log'. A folder's new files are shared
too. Earlier versions, credentials and ignored paths never are.
"""

import argparse

from ctxtop.cli.options import add_json, add_project
from ctxtop.cli.output import print_json, say
from ctxtop.core.views.sharing import SharingChange, sharing_lines


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", nargs="*", metavar="LABEL", help="a source, a folder or a pattern")
    parser.add_argument("--all", action="store_true", help="every source of this project")
    add_project(parser)
    add_json(parser)


def json_types() -> list[type]:
    return [SharingChange]


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.api.share import share

    return print_change(share(args.labels, args.project, everything=args.all), args.json)


def print_change(change: SharingChange, as_json: bool) -> int:
    """Returns the exit code."""
    if as_json:
        print_json(change)
    else:
        say("\n".join(sharing_lines(change)) or "None of the project's sources was named.")
    return 0 if change.labels or change.folders else 1
