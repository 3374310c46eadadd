"""ctxtop in Pi: an MCP server, and an extension that passes Pi's events to the hook."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ctxtop.core.agents.hooks import events
from ctxtop.core.agents.hooks.events import SERVER, HookEvent
from ctxtop.core.agents.install.entries import COMPACTION_SECONDS, TOOL_SECONDS
from ctxtop.core.agents.install.integration import (
    Caller,
    Draft,
    InstalledPart,
    Integration,
    SearchRoute,
)
from ctxtop.core.agents.install.script import Script
from ctxtop.core.agents.pi.hook import KEYS
from ctxtop.core.agents.pi.settings import config_folders
from ctxtop.core.base.json_values import Settings

_SEARCH_TOOL = f"mcp__{SERVER}__search"
_TIMEOUT_SECONDS = {
    events.TOOL_RESULT: TOOL_SECONDS,
    events.OWN_TOOL_CALL: TOOL_SECONDS,
    events.AFTER_COMPACTION: COMPACTION_SECONDS,
    events.AT_PROMPT: 15,  # Pi does not wait for this one.
}


class PiIntegration(Integration):
    client_name = "pi"
    can_auto_compact = True

    def servers_file(self) -> Path:
        return config_folders()[0] / "mcp.json"

    def server_entry(self, command: list[str]) -> Settings:
        # With the whole server direct, Pi would add three resource tools to every call.
        return {**super().server_entry(command), "exposure": "deferred", "toolExposure": {"*": "direct"}}

    def install(self, draft: Draft) -> None:
        super().install(draft)
        if "hook" in draft.parts:
            _extension().install(draft)

    def uninstall(self, draft: Draft) -> None:
        super().uninstall(draft)
        if "hook" in draft.parts:
            _extension().uninstall(draft)

    def installed(self, project: Path) -> Iterator[InstalledPart]:
        yield _extension().state()
        yield from super().installed(project)

    def ticket_of_request(self, meta: dict[str, Any], arguments: dict[str, Any]) -> str:
        return str(arguments.pop("_ticket", ""))

    def transcript_of(self, session: str) -> Path | None:
        path = Path(os.environ.get("PI_SESSION_FILE", ""))
        return path if session in path.name and path.is_file() else None

    def caller_of_event(self, event: HookEvent, agent: str) -> Caller:
        reads_files = not {"read", "bash"}.isdisjoint(event.fields["tools"])
        return replace(super().caller_of_event(event, agent), reads_files=reads_files)

    def search_route(self, event: HookEvent, folder: Path) -> SearchRoute | None:
        return SearchRoute(_SEARCH_TOOL) if _SEARCH_TOOL in event.fields["tools"] else None


def _extension() -> Script:
    return Script(
        name="extension",
        agent_folder=config_folders()[0],
        path=config_folders()[0] / "extensions" / f"{SERVER}.js",
        template=Path(__file__).with_name("extension.js"),
        hook_arguments=("hook", "--agent", "pi"),
        constants={"KEY_SETTINGS": KEYS, "TIMEOUT_SETTINGS": _TIMEOUT_SECONDS},
        other_files={},
    )


INTEGRATION = PiIntegration()
