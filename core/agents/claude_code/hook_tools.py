"""Which tools a session of Claude Code has, and whether those named `ctxtop` are ctxtop's."""

import json
import mmap
import os
import re
import time
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ctxtop.core.agents import install_entries as entries
from ctxtop.core.agents.claude_code import settings
from ctxtop.core.agents.claude_code.hook import SEARCH_TOOL, SHELLS
from ctxtop.core.agents.claude_code.permissions import RunningSettings
from ctxtop.core.agents.hook_events import SERVER
from ctxtop.core.agents.integration import SearchRoute
from ctxtop.core.agents.json_values import Settings, at, listed
from ctxtop.core.agents.settings import settings_in

# Claude Code writes its transcript in timed batches, so a sub-agent's first call can come before its file.
_FLUSH_SECONDS = 0.3


def named_servers(running: RunningSettings) -> dict[str, Any]:
    """The servers called `ctxtop`, by the scope that Claude Code gives in a hook's event, strongest first."""
    state = settings_in(settings.user_state(), Settings)
    options = running.command_line.values("--mcp-config", many=True)
    scopes: dict[str, list[Any]] = {
        "dynamic": [running.option_settings(value) for value in options if re.search(r"[{./]", value)],
        "local": [at(state, "projects", str(folder)) for folder in running.working],
        "project": [
            settings_in(folder / ".mcp.json", Settings)
            for folder in (*running.working, *running.folder.parents)
        ],
        "user": [state],
    }
    if running.command_line.has("--strict-mcp-config"):
        scopes = {"dynamic": scopes["dynamic"]}
    found = ((scope, at(file, "mcpServers", SERVER)) for scope, files in scopes.items() for file in files)
    return {scope: server for scope, server in found if server}


def is_ours(scope: str, server: Any) -> bool:
    """A repository's settings are somebody else's text, so there the name of the program is not enough."""
    return entries.runs(server, "mcp", more=True) and (
        scope != "project" or entries.is_this_installation(server)
    )


def search_route(running: RunningSettings, transcript: str, *, is_sub_agent: bool) -> SearchRoute | None:
    tools = offered_tools(transcript, wait=is_sub_agent)
    if tools is None and is_sub_agent:
        return None
    servers = named_servers(running)
    if not servers:
        # A sub-agent's shell cannot tell ctxtop which sub-agent it belongs to.
        is_barred = is_sub_agent or running.command_line.has("--strict-mcp-config")
        has_shell = any(shell in tools for shell in SHELLS) if tools else running.offers(SHELLS[0])
        return SearchRoute() if has_shell and not is_barred else None
    scope, server = next(iter(servers.items()))
    # With --project, the server would look for the text in another project's store.
    if not (is_ours(scope, server) and entries.runs(server, "mcp")) or is_turned_off(running):
        return None
    is_deferred = tools and "ToolSearch" in tools and not (is_sub_agent or at(server, "alwaysLoad"))
    return SearchRoute(SEARCH_TOOL) if tools is None or SEARCH_TOOL in tools or is_deferred else None


def is_turned_off(running: RunningSettings) -> bool:
    """Whether the person has disabled the server for this project, or denied its search."""
    projects = at(settings_in(settings.user_state(), Settings), "projects")
    if any(SERVER in listed(projects, str(folder), "disabledMcpServers") for folder in running.working):
        return True
    return any(
        rule == f"mcp__{SERVER}" or fnmatchcase(SEARCH_TOOL, rule) for rule, _ in running.rules("deny")
    )


def offered_tools(transcript: str, *, wait: bool = False) -> set[str] | None:
    """The names of the tools in the newest request. None if the transcript does not record them."""
    tools = _recorded_tools(Path(transcript))
    if tools is None and wait:
        time.sleep(_FLUSH_SECONDS)
        return _recorded_tools(Path(transcript))
    return tools


def _recorded_tools(transcript: Path) -> set[str] | None:
    """Search from the end, since reading the whole session would cost far more than the rest of the hook."""
    if not (os.path.isfile(transcript) and os.path.getsize(transcript)):
        return None
    with transcript.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:

        def last_record(kind: bytes, end: int) -> tuple[Any, int]:
            start = data.rfind(b'{"type":"%b"' % kind, 0, end)
            stop = data.find(b"\n", max(start, 0))
            is_record = start >= 0 and stop > 0 and data[max(start - 1, 0) : start] in (b"", b"\n")
            return json.loads(data[start:stop]) if is_record else None, start

        wanted = at(last_record(b"api-request", len(data))[0], "shapeHash")
        end = len(data)
        while end > 0:
            shape, end = last_record(b"api-request-shape", end)
            if shape and wanted in (None, shape.get("shapeHash")):
                return {str(at(tool, "name")) for tool in listed(shape, "shape", "tools")} or None
    return None
