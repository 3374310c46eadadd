"""What an MCP server's tools would cost, from a saved `tools/list` reply or from the server itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.tools.rent import break_even_tokens, name_tokens, result_lifetime
from ctxtop.core.base.decoding import saved_text
from ctxtop.core.base.document import Document
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.json_values import at
from ctxtop.core.base.mcp_client import Json, McpClient, running_server
from ctxtop.core.model.tokens.counting import Basis, count_tokens
from ctxtop.core.model.tokens.families import family_of
from ctxtop.core.session.session import Session

# An MCP server's tools, from a saved `tools/list` reply.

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


# What an MCP server's tools would cost.

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")


class OfferedTool(Struct, frozen=True):
    name: str
    server: str
    definition_tokens: int
    name_tokens: int
    """What it costs an agent that defers it."""
    deferred: bool = False
    calls: int = 0


class ServerTools(Document):
    server: str
    tokenizer: str
    basis: Basis
    tools: list[OfferedTool]
    definition_tokens: int
    instruction_tokens: int
    model_calls: int | None
    """This and the rest are for a session, had it carried the definitions."""
    rent_tokens: int | None
    rent_usd: float | None
    break_even_tokens: int | None


def measure(listed: ToolList, model: str, session: Session | None, prices: PriceList) -> ServerTools:
    """For `model`, else for the session's, else by o200k."""
    model = model or (session.model if session else "")
    counter = model or "gpt"
    tools = []
    basis = Basis.COUNTED
    for tool in listed.tools:
        name = str(tool["name"])
        schema = next((tool[key] for key in _SCHEMA_KEYS if key in tool), None)
        # Agents send the model only these three fields.
        sent = {"name": name, "description": tool.get("description") or "", "input_schema": schema}
        tokens, basis = count_tokens(text_of(sent), counter)
        tools.append(
            OfferedTool(name, listed.server, tokens, name_tokens(f"mcp__{listed.server}__{name}", counter))
        )
    size = sum(tool.definition_tokens for tool in tools)
    calls = len(session.ledger.entries) if session else 0
    carrying = Carrying(session.ledger, calls, prices) if session and calls else None
    return ServerTools(
        server=listed.server,
        tokenizer=family_of(model).name if model else "o200k",
        basis=basis,
        tools=sorted(tools, key=lambda tool: tool.definition_tokens, reverse=True),
        definition_tokens=size,
        instruction_tokens=count_tokens(listed.instructions, counter).tokens if listed.instructions else 0,
        model_calls=calls or None,
        rent_tokens=size * calls if calls else None,
        rent_usd=carrying.prefix_cost(size) if carrying and carrying.priced else None,
        break_even_tokens=break_even_tokens(size * calls, 1, result_lifetime(carrying)) if carrying else None,
    )


# An MCP server's tools, from the server itself.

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
