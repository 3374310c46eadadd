"""An MCP server's tools, from a saved `tools/list` reply."""

from pathlib import Path
from typing import Any

import msgspec

from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.saved_text import saved_text

_MOST_BYTES = 16 << 20


class ToolList(msgspec.Struct):
    server: str
    tools: list[dict[str, Any]]
    instructions: str


def read_saved(path: Path) -> ToolList:
    """The JSON-RPC reply, its result, or the bare list; alone, or on lines among other messages."""
    text = saved_text(path, _MOST_BYTES, "a list of tools") or ""
    lines = (line.removeprefix("data:") for line in text.split("\n"))
    values = _json_in(text) or [value for line in lines for value in _json_in(line)]
    server = path.stem
    instructions = ""
    tools: dict[str, dict[str, Any]] = {}
    found = False
    for value in values:
        if isinstance(value, dict):
            value = value.get("result", value)
        if isinstance(value, dict):
            if isinstance(value.get("serverInfo"), dict):
                server = str(value["serverInfo"].get("name"))
                instructions = text_of(value.get("instructions"))
            value = value.get("tools")
        if isinstance(value, list) and all(isinstance(tool, dict) and "name" in tool for tool in value):
            found = True
            tools |= {str(tool["name"]): tool for tool in value}
    if not found:
        raise CtxtopError(f'{path} is not a saved tools/list reply: it has no JSON with a "tools" list.')
    return ToolList(server, list(tools.values()), instructions)


def _json_in(text: str) -> list[Any]:
    """The text's one value, or nothing if it is not JSON."""
    try:
        return [msgspec.json.decode(text)]
    except (ValueError, RecursionError):
        return []
