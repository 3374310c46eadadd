"""Serve the project's index to an agent over MCP, on standard input and output.

The tools are index, search and get. They read only inside the project, and cannot purge.
"""

import argparse
from pathlib import Path

from ctxtop.cli.options import add_project
from ctxtop.core.places import find_project


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.agent.server import serve
    from ctxtop.core.agent.tools import Tools

    serve(Tools(find_project(args.project), Path.cwd()))
    return 0
