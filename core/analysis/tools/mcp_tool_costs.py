"""What an MCP server's tools would cost, from a saved `tools/list` reply or from the server itself."""

import contextlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.tools.rent import break_even_tokens, name_tokens, result_lifetime
from ctxtop.core.base.errors import Cancelled, CtxtopError
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.saved_text import saved_text
from ctxtop.core.base.text import one_line
from ctxtop.core.model.tokens.counting import Basis, count_tokens
from ctxtop.core.model.tokens.families import family_of
from ctxtop.core.session.session import Session

MOST_BYTES = 16 << 20
PATIENCE_SECONDS = 60
_MOST_PAGES = 200
_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")


@dataclass(frozen=True, slots=True)
class Listed:
    server: str
    tools: tuple[dict[str, Any], ...]
    instructions: str = ""


class OfferedTool(msgspec.Struct, frozen=True):
    name: str
    server: str
    definition_tokens: int
    name_tokens: int
    """What it costs an agent that defers it."""
    deferred: bool = False
    calls: int = 0


@dataclass(frozen=True, slots=True)
class Offer:
    server: str
    tokenizer: str
    basis: Basis
    tools: list[OfferedTool]
    definition_tokens: int
    instruction_tokens: int
    model_calls: int | None = None
    """This and the rest are for a session, had it carried the definitions."""
    rent_tokens: int | None = None
    rent_usd: float | None = None
    break_even_tokens: int | None = None


def read_saved(path: Path) -> Listed:
    """The JSON-RPC reply, its result, or the bare list; alone, or on lines among other messages."""
    text = saved_text(path, MOST_BYTES, "a list of tools") or ""
    values = _json_in(text) or [v for line in text.split("\n") for v in _json_in(line.removeprefix("data:"))]
    server, instructions, tools, found = path.stem, "", dict[str, dict[str, Any]](), False
    for value in values:
        if isinstance(value, dict):
            value = value.get("result", value)
        if isinstance(value, dict):
            if isinstance(value.get("serverInfo"), dict):
                server, instructions = (
                    str(value["serverInfo"].get("name")),
                    text_of(value.get("instructions")),
                )
            value = value.get("tools")
        if isinstance(value, list) and all(isinstance(tool, dict) and "name" in tool for tool in value):
            found = True
            tools |= {str(tool["name"]): tool for tool in value}
    if not found:
        raise CtxtopError(f'{path} is not a saved tools/list reply: it has no JSON with a "tools" list.')
    return Listed(server, tuple(tools.values()), instructions)


def _json_in(text: str) -> list[Any]:
    try:
        return [msgspec.json.decode(text)]
    except (ValueError, RecursionError):
        return []


def ask_server(
    command: Sequence[str], patience: float = PATIENCE_SECONDS, cancelled: IsCancelled | None = None
) -> Listed:
    """Start the command, list its tools and stop it. Only for a command that the user has just named."""
    import logging
    import os

    import anyio
    from mcp import Client, StdioServerParameters, stdio_client

    if not command:
        raise CtxtopError("The server's command is empty.")
    logging.getLogger("mcp").addHandler(
        logging.NullHandler()
    )  # Or a server's stray output prints tracebacks.
    server = StdioServerParameters(command=command[0], args=list(command[1:]), env=dict(os.environ))
    listed: list[Listed] = []

    async def ask(scope: anyio.CancelScope) -> None:
        async with Client(stdio_client(server, errors), mode="legacy") as client:
            tools, cursor = [], None
            for _ in range(_MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += [tool.model_dump(by_alias=True, exclude_none=True) for tool in page.tools]
                if not (cursor := page.next_cursor):
                    name = client.server_info.name if client.server_info else command[0]
                    listed.append(Listed(name, tuple(tools), client.instructions or ""))
                    break
        scope.cancel()

    async def watch() -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(ask, group.cancel_scope)
            with anyio.move_on_after(patience):
                while not (cancelled and cancelled()):
                    await anyio.sleep(0.1)
            group.cancel_scope.cancel()

    with tempfile.TemporaryFile("w+", errors="replace") as scratch:
        errors: Any = scratch
        cause = f"no answer within {patience:g} s"
        try:
            anyio.run(watch)
        except Exception as error:  # The SDK wraps whatever a stranger's program provokes.
            inner: BaseException = error
            while isinstance(inner, BaseExceptionGroup):
                inner = inner.exceptions[0]
            cause = (inner.strerror if isinstance(inner, OSError) else None) or str(inner)
        if listed:
            return listed[0]
        if cancelled and cancelled():
            raise Cancelled
        with contextlib.suppress(OSError):
            scratch.seek(max(0, scratch.seek(0, os.SEEK_END) - 2000))
        said = scratch.read().strip().splitlines()[-1:]
    last_words = f" It last said: {one_line(said[0], 200)}" if said else ""
    raise CtxtopError(f"{command[0]} did not list its tools: {one_line(cause, 200)}.{last_words}")


def measure(listed: Listed, model: str, session: Session | None, prices: PriceList) -> Offer:
    """For `model`, else for the session's, else by o200k."""
    model = model or (session.model if session else "")
    counter = model or "gpt"
    tools, basis = [], Basis.COUNTED
    for tool in listed.tools:
        # Agents send the model only these three fields.
        name, schema = str(tool["name"]), next((tool[key] for key in _SCHEMA_KEYS if key in tool), None)
        sent = {"name": name, "description": tool.get("description") or "", "input_schema": schema}
        tokens, basis = count_tokens(text_of(sent), counter)
        tools.append(
            OfferedTool(name, listed.server, tokens, name_tokens(f"mcp__{listed.server}__{name}", counter))
        )
    tools.sort(key=lambda tool: tool.definition_tokens, reverse=True)
    size = sum(tool.definition_tokens for tool in tools)
    instructions = count_tokens(listed.instructions, counter).tokens if listed.instructions else 0
    tokenizer = family_of(model).name if model else "o200k"
    offer = Offer(
        listed.server, tokenizer, basis, tools, definition_tokens=size, instruction_tokens=instructions
    )
    if not session or not (calls := len(session.ledger.entries)):
        return offer
    carrying = Carrying(session.ledger, calls, prices)
    return replace(
        offer,
        model_calls=calls,
        rent_tokens=size * calls,
        rent_usd=carrying.prefix_cost(size) if carrying.priced else None,
        break_even_tokens=break_even_tokens(size * calls, 1, result_lifetime(carrying)),
    )
