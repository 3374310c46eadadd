"""OpenCode's tools, and telling an MCP server's from its own."""

import re

from ctxtop.core.model.tools import ToolKind, ToolUse

KINDS = {
    "patch": ToolKind.EDIT,
    "codesearch": ToolKind.WEB,
    "subagent": ToolKind.SUBAGENT,
}
SCRIPT_TOOL = "execute"
"""Version 2 offers MCP tools only to scripts, which this one runs."""

# Its own tools and context-mode's that have an underscore.
_NOT_MCP = re.compile(r"apply_patch|plan_(enter|exit)|(opencode|ctx)_\w+|(list|read)_mcp_\w+")
_SCRIPTED_CALL = re.compile(r"""\btools\.(\w+)(?:\.(\w+)|\[["']([\w-]+)["']\])\s*\(""")


def server_of_tool(name: str, servers: set[str]) -> str:
    """A tool is `SERVER_TOOL`. A server's name may have underscores too, which only the settings show."""
    named = (server for server in servers if name.startswith(f"{re.sub('[^A-Za-z0-9_-]', '_', server)}_"))
    if server := max(named, key=len, default=""):
        return server
    start, underscore, _ = name.partition("_")
    return start if underscore and not _NOT_MCP.fullmatch(name) and not name.startswith("mcp__") else ""


def scripted_calls(script: str) -> tuple[ToolUse, ...]:
    found = _SCRIPTED_CALL.finditer(script)
    return tuple(
        ToolUse(f"{call[1]}_{call[2] or call[3]}", call[1], kind=ToolKind.MCP, via=SCRIPT_TOOL)
        for call in found
    )
