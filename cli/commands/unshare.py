"""Make sources private again, so that no agent can search them.

A name is a label, a path, a folder, or a quoted pattern. A session keeps the output of its own commands.
"""

import argparse

from ctxtop.cli.commands.share import configure as configure
from ctxtop.cli.commands.share import json_types as json_types
from ctxtop.cli.commands.share import print_change


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.api.share import unshare

    return print_change(unshare(args.labels, args.project, everything=args.all), args.json)
