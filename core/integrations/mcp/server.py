"""The MCP server, on standard input and output."""

import sys
import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, TypeVar

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ctxtop.core.agents.hook_events import SERVER
from ctxtop.core.agents.registry import integrations
from ctxtop.core.base.errors import CtxtopError, describe_bug
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.integrations.mcp.callers import agent_of_client, caller_of_request
from ctxtop.core.integrations.mcp.definitions import DEFINITIONS, OUTPUT_SCHEMA
from ctxtop.core.integrations.mcp.tools import SCHEME, ToolReply, Tools

T = TypeVar("T")
_Context = ServerRequestContext[Any]


def build(tools: Tools) -> Server[Any]:
    """The SDK's low-level server, as its high-level one pads every schema with titles.

    A program gets each result as text, as structured content and with links. An agent gets the text alone:
    it would send its model the rest too, and following a link passes no permission rule of a tool.
    """

    async def list_tools(context: _Context, _: Any) -> types.ListToolsResult:
        output = None if _agent(context) else OUTPUT_SCHEMA
        listed = ({"name": name, **each, "outputSchema": output} for name, each in DEFINITIONS.items())
        return types.ListToolsResult(tools=[types.Tool.model_validate(each) for each in listed])

    async def call_tool(context: _Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in DEFINITIONS:
            message = f"There is no tool called {params.name}. There are index, search and get."
            raise MCPError(types.INVALID_PARAMS, message)
        agent, arguments = _agent(context), dict(params.arguments or {})

        def work(cancelled: IsCancelled) -> ToolReply:
            caller = caller_of_request(agent, dict(context.meta or {}), arguments, str(tools.folder))
            return tools.call(params.name, arguments, caller, cancelled)

        try:
            reply = await _in_thread(work)
        except CtxtopError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        text = types.TextContent(text=reply.text)
        if agent:
            return types.CallToolResult(content=[text])
        links = [types.ResourceLink(name=link.name, uri=link.uri) for link in reply.links]
        return types.CallToolResult(content=[text, *links], structured_content={"text": reply.text})

    async def list_resources(*_: Any) -> types.ListResourcesResult:
        """Links come with results. A list of every source would only fill the window."""
        return types.ListResourcesResult(resources=[])

    async def list_templates(context: _Context, _: Any) -> types.ListResourceTemplatesResult:
        template = types.ResourceTemplate(
            name="source", uri_template=SCHEME + "{address}", mime_type="text/plain"
        )
        return types.ListResourceTemplatesResult(resource_templates=[] if _agent(context) else [template])

    async def read_resource(
        context: _Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        if _agent(context):
            raise MCPError(types.INVALID_PARAMS, "Use the get tool to fetch stored text.")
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
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
    )


def _agent(context: _Context) -> str:
    params = context.session.client_params
    return agent_of_client(params.client_info.name) if params else ""


class _DirectOutput(anyio.AsyncFile[str]):
    """The SDK hands each write and flush to a thread, which takes a third of its time for a request."""

    async def write(self, text: Any) -> int:
        return self.wrapped.write(text)

    async def flush(self) -> None:
        self.wrapped.flush()


def serve(tools: Tools) -> None:
    """Answer requests until the agent closes its end."""
    integrations()  # Imports every agent's rules while the agent starts, and not during its first call.

    async def run() -> None:
        server = build(tools)
        async with stdio_server(stdout=_DirectOutput(output)) as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="\n", closefd=False) as output:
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
