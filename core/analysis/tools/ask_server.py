"""An MCP server's tools, from the server itself."""

from collections.abc import Sequence

from ctxtop.core.agents.json_values import at
from ctxtop.core.analysis.tools.tool_list import ToolList
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.mcp_client import Json, McpClient, running_server

_MOST_PAGES = 200


def ask_server(command: Sequence[str], patience_seconds: float = 60) -> ToolList:
    """Start the command, list its tools and stop it. Only for a command that the user has just named."""
    if not command:
        raise CtxtopError("The server's command is empty.")
    try:
        with running_server(command, patience_seconds) as client:
            tools = _all_tools(client)
    except CtxtopError as error:
        raise CtxtopError(f"{command[0]} did not list its tools: {error}") from None
    name = at(client.introduction, "serverInfo", "name") or command[0]
    return ToolList(str(name), tools, str(client.introduction.get("instructions") or ""))


def _all_tools(client: McpClient) -> list[Json]:
    tools: list[Json] = []
    position: Json = {}
    for _ in range(_MOST_PAGES):
        page = client.ask("tools/list", position)
        listed = page.get("tools")
        if not isinstance(listed, list) or not all(isinstance(at(tool, "name"), str) for tool in listed):
            raise CtxtopError("its answer is not a list of tools")
        tools += [{key: value for key, value in tool.items() if value is not None} for tool in listed]
        if not page.get("nextCursor"):
            return tools
        position = {"cursor": page["nextCursor"]}
    raise CtxtopError(f"the list has more than {_MOST_PAGES} pages")
