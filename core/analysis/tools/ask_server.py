"""An MCP server's tools, from the server itself. The SDK takes most of a second to import."""

import logging
import os
import tempfile
from collections.abc import Sequence
from typing import IO, Any

import anyio
from mcp import Client, StdioServerParameters, stdio_client

from ctxtop.core.analysis.tools.tool_list import ToolList
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import one_line

_MOST_PAGES = 200
_LAST_BYTES = 2000

# Without a handler, a server's stray output prints tracebacks.
logging.getLogger("mcp").addHandler(logging.NullHandler())


def ask_server(command: Sequence[str], patience_seconds: float = 60) -> ToolList:
    """Start the command, list its tools and stop it. Only for a command that the user has just named."""
    if not command:
        raise CtxtopError("The server's command is empty.")
    with tempfile.TemporaryFile() as errors:
        try:
            if listed := anyio.run(_list_tools, command, errors, patience_seconds):
                return listed
            cause = f"no answer within {patience_seconds:g} s"
        except Exception as error:  # The SDK wraps whatever a stranger's program provokes.
            cause = _cause(error)
        said = _last_line(errors)
    last_words = f" It last said: {one_line(said, 200)}" if said else ""
    raise CtxtopError(f"{command[0]} did not list its tools: {one_line(cause, 200)}.{last_words}")


async def _list_tools(command: Sequence[str], errors: Any, seconds: float) -> ToolList | None:
    """None if time runs out before the last page. A server that is then slow to stop has still answered."""
    server = StdioServerParameters(command=command[0], args=list(command[1:]), env=dict(os.environ))
    listed, tools, cursor = None, [], None
    with anyio.move_on_after(seconds):
        async with Client(stdio_client(server, errors), mode="legacy") as client:
            for _ in range(_MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += [tool.model_dump(by_alias=True, exclude_none=True) for tool in page.tools]
                if not (cursor := page.next_cursor):
                    break
            else:
                raise CtxtopError(f"the list has more than {_MOST_PAGES} pages")
            name = client.server_info.name if client.server_info else command[0]
            listed = ToolList(name, tools, client.instructions or "")
    return listed


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


def _last_line(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LAST_BYTES))
    lines = file.read().decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else ""
