"""Take ctxtop's hook, MCP server and status line out of the agents on this machine.

All other settings stay, and so does the index: `ctxtop purge --all` deletes that.
"""

import argparse

from ctxtop.cli.commands.install import add_choices, carry_out
from ctxtop.core.api.install import InstallReport, uninstall


def configure(parser: argparse.ArgumentParser) -> None:
    add_choices(parser)


def json_types() -> list[type]:
    return [InstallReport]


def run(args: argparse.Namespace) -> int:
    done = "Uninstalled. What was indexed stays until you run `ctxtop purge --all` in its project."
    return carry_out(uninstall, args, done)
