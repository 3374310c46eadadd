"""Serve the project's index to an agent over MCP, on standard input and output.

The tools are index, search and get. They read only inside the project, and cannot purge.
"""

import argparse

from ctxtop.cli.options import add_project
from ctxtop.core.api.mcp import mcp


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)


def run(args: argparse.Namespace) -> int:
    mcp(args.project)
    return 0
