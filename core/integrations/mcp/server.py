"""The MCP server, on standard input and output."""

import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, TypeVar

import anyio
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ctxtop.core.base.errors import CtxtopError, describe_bug
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.integrations.install.plan import SERVER
from ctxtop.core.integrations.mcp.tools import DEFINITIONS, Tools

T = TypeVar("T")


def build(tools: Tools) -> Server[Any]:
    """The SDK's low-level server, as its high-level one pads every schema with titles."""

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool.model_validate(each) for each in DEFINITIONS])

    async def call_tool(_: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            answer = await _in_thread(lambda stop: tools.call(params.name, params.arguments or {}, stop))
        except CtxtopError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        links = [types.ResourceLink(name=link.name, uri=link.uri) for link in answer.links]
        # Some agents show the model only the text, and some only the structured form. Each has it all.
        return types.CallToolResult(
            content=[types.TextContent(text=answer.text), *links], structured_content={"text": answer.text}
        )

    async def list_resources(*_: Any) -> types.ListResourcesResult:
        """Links come with results. A list of every source would only fill the window."""
        return types.ListResourcesResult(resources=[])

    async def read_resource(_: Any, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        try:
            text = await _in_thread(lambda _: tools.resource(params.uri))
        except CtxtopError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None
        contents = types.TextResourceContents(uri=params.uri, mime_type="text/plain", text=text)
        return types.ReadResourceResult(contents=[contents])

    return Server(
        SERVER,
        version=version("ctxtop"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_read_resource=read_resource,
    )


def serve(tools: Tools) -> None:
    """Until the agent closes its end."""

    async def run() -> None:
        server = build(tools)
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    anyio.run(run)


async def _in_thread(work: Callable[[IsCancelled], T]) -> T:
    """Tells the work to stop if the request is cancelled, and words any failure for the model."""
    stop = threading.Event()
    try:
        return await anyio.to_thread.run_sync(work, stop.is_set, abandon_on_cancel=True)
    except CtxtopError:
        raise
    except Exception as error:
        raise CtxtopError(str(error) if isinstance(error, OSError) else describe_bug(error)) from None
    finally:
        stop.set()
