"""Take ctxtop's hook, MCP server and status line out of Claude Code.

All other settings stay, and so does the index: `ctxtop purge --all` deletes that.
"""

import argparse

from ctxtop.cli.commands.install import add_choices, carry_out
from ctxtop.core.integrations.install.plan import PARTS, plan_uninstall


def configure(parser: argparse.ArgumentParser) -> None:
    add_choices(parser)


def run(args: argparse.Namespace) -> int:
    done = "Uninstalled. What was indexed stays until you run `ctxtop purge --all` in its project."
    return carry_out(lambda: plan_uninstall(args.only or PARTS), args, done)
