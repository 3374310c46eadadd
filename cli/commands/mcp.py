"""Serve the project's index to an agent over MCP, on standard input and output.

The tools are index, search and get. They read only inside the project, and cannot purge.
"""

import argparse
from pathlib import Path

from ctxtop.cli.options import add_project
from ctxtop.core.base.paths import find_project


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.integrations.mcp.server import serve
    from ctxtop.core.integrations.mcp.tools import Tools

    serve(Tools(find_project(args.project), Path.cwd()))
    return 0
