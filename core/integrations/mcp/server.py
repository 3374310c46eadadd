"""The MCP server, on standard input and output: what it answers to each request.

A program gets each result as text, as structured content and with links. An agent gets the text alone:
it would send its model the rest too, and following a link passes no permission rule of a tool.

An agent waits only briefly for the handshake and the list of tools, so the store is imported after those.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.core.agents.hooks.events import SERVER
from ctxtop.core.base.errors import CtxtopError, describe_bug
from ctxtop.core.integrations.mcp.definitions import DEFINITIONS, OUTPUT_SCHEMA
from ctxtop.core.integrations.mcp.protocol import INVALID_PARAMS, Connection, Json, ProtocolError, Request

if TYPE_CHECKING:
    from ctxtop.core.integrations.mcp.tools import Tools


def serve(project: Path, folder: Path) -> None:
    """Answer requests until the client closes its end. `folder` is where the client runs."""
    server = _Server(project, folder)
    handlers = {
        "tools/list": server.list_tools,
        "tools/call": server.call_tool,
        "resources/list": server.list_resources,
        "resources/templates/list": server.list_templates,
        "resources/read": server.read_resource,
    }
    connection = Connection({"name": SERVER, "version": version("ctxtop")}, handlers, sys.stdout.buffer)
    # A forked worker closes `sys.stdin`, and would wait for ever if this thread were reading from it.
    with open(sys.stdin.fileno(), "rb", closefd=False) as requests:
        connection.serve(requests)


class _Server:
    def __init__(self, project: Path, folder: Path) -> None:
        self._project = project
        self._folder = folder
        self._tools: Tools | None = None
        self._loading = threading.Lock()

    def list_tools(self, request: Request) -> Json:
        output = {} if _agent(request) else {"outputSchema": OUTPUT_SCHEMA}
        threading.Thread(target=self._loaded_tools).start()  # So that the first call does not wait for it.
        return {"tools": [{"name": name, **definition, **output} for name, definition in DEFINITIONS.items()]}

    def call_tool(self, request: Request) -> Json:
        from ctxtop.core.integrations.mcp.callers import caller_of_request

        name = str(request.params.get("name"))
        if name not in DEFINITIONS:
            message = f"There is no tool called {name}. There are index, search and get."
            raise ProtocolError(INVALID_PARAMS, message)
        arguments = request.params.get("arguments") or {}
        if not isinstance(arguments, dict):
            raise ProtocolError(INVALID_PARAMS, "A tool's arguments are a JSON object.")
        agent = _agent(request)
        try:
            with _failures_worded():
                tools = self._loaded_tools()
                caller = caller_of_request(agent, request.meta, arguments, str(tools.folder))
                reply = tools.call(name, arguments, caller, request.cancelled)
        except CtxtopError as error:
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
        text = {"type": "text", "text": reply.text}
        if agent:
            return {"content": [text], "isError": False}
        links = [{"type": "resource_link", "name": link.name, "uri": link.uri} for link in reply.links]
        return {"content": [text, *links], "structuredContent": {"text": reply.text}, "isError": False}

    def list_resources(self, request: Request) -> Json:
        """Links come with results. A list of every source would only fill the window."""
        return {"resources": []}

    def list_templates(self, request: Request) -> Json:
        if _agent(request):
            return {"resourceTemplates": []}
        from ctxtop.core.integrations.mcp.tools import SCHEME

        template = {"name": "source", "uriTemplate": SCHEME + "{address}", "mimeType": "text/plain"}
        return {"resourceTemplates": [template]}

    def read_resource(self, request: Request) -> Json:
        if _agent(request):
            raise ProtocolError(INVALID_PARAMS, "Use the get tool to fetch stored text.")
        uri = str(request.params.get("uri"))
        try:
            with _failures_worded():
                text = self._loaded_tools().resource(uri)
        except CtxtopError as error:
            raise ProtocolError(INVALID_PARAMS, str(error)) from None
        return {"contents": [{"uri": uri, "mimeType": "text/plain", "text": text}]}

    def _loaded_tools(self) -> "Tools":
        with self._loading:
            from ctxtop.core.integrations.mcp.tools import Tools

            self._tools = self._tools or Tools(self._project, self._folder)
            return self._tools


def _agent(request: Request) -> str:
    """The agent that sent a request. Empty for any other program."""
    from ctxtop.core.integrations.mcp.callers import agent_of_client

    return agent_of_client(request.client)


@contextmanager
def _failures_worded() -> Iterator[None]:
    """Turn any failure into a `CtxtopError` whose message a model may see."""
    try:
        yield
    except CtxtopError:
        raise
    except Exception as error:
        raise CtxtopError(str(error) if isinstance(error, OSError) else describe_bug(error)) from None
