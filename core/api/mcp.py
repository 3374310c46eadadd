"""The MCP server."""

import os
from pathlib import Path

from ctxtop.core.base.paths import find_project
from ctxtop.core.integrations.mcp.server import serve

__all__ = ["mcp"]


def mcp(project: str | os.PathLike[str] | None = None) -> None:
    """Serve a project's index over standard input and output, until the client closes its end."""
    serve(find_project(project), Path.cwd())
