"""ctxtop in Pi: an MCP server, and an extension that passes Pi's events to the hook."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ctxtop.core.agents.hooks.events import SERVER, HookEvent
from ctxtop.core.agents.install import entries
from ctxtop.core.agents.install.integration import (
    Caller,
    Draft,
    InstalledPart,
    Integration,
    SearchRoute,
    not_installed,
)
from ctxtop.core.agents.pi.settings import config_folders
from ctxtop.core.agents.settings.reading import read_bytes
from ctxtop.core.base.json_values import Settings

_HOOK = ("hook", "--agent", "pi")
_SOURCE = Path(__file__).with_name("extension.js")
_FIRST_WORDS = b"// ctxtop's extension for Pi."
_SEARCH_TOOL = f"mcp__{SERVER}__search"


class PiIntegration(Integration):
    client_name = "pi"

    def servers_file(self) -> Path:
        return config_folders()[0] / "mcp.json"

    def server_entry(self, command: list[str]) -> Settings:
        # With the whole server direct, Pi would add three resource tools to every call.
        return {**super().server_entry(command), "exposure": "deferred", "toolExposure": {"*": "direct"}}

    def install(self, draft: Draft) -> None:
        super().install(draft)
        if "hook" not in draft.parts:
            return
        if _is_ours() or not os.path.lexists(_extension_file()):
            draft.own_file(_extension_file(), _extension())
        else:
            draft.note(f"{_extension_file()} is not ctxtop's, and it stays.")

    def uninstall(self, draft: Draft) -> None:
        super().uninstall(draft)
        if "hook" in draft.parts and _is_ours():
            draft.own_file(_extension_file(), None)

    def installed(self, project: Path) -> Iterator[InstalledPart]:
        if not _is_ours():
            yield not_installed("extension")
        elif read_bytes(_extension_file()) == _extension().encode():
            yield InstalledPart("extension", "ok", str(_extension_file()))
        else:
            detail = f"{_extension_file()} is another installation's or version's"
            yield InstalledPart("extension", "warning", detail, entries.RUN_INSTALL)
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


def _extension_file() -> Path:
    return config_folders()[0] / "extensions" / f"{SERVER}.js"


def _extension() -> str:
    return _SOURCE.read_text("utf-8").replace("HOOK_COMMAND", json.dumps(entries.own_command(*_HOOK)))


def _is_ours() -> bool:
    return (read_bytes(_extension_file()) or b"").startswith(_FIRST_WORDS)


INTEGRATION = PiIntegration()
