"""The window that Gemini CLI gives its models, and the settings that move its compression."""

import os
import sys
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from ctxtop.core.agents.json_values import Settings, at
from ctxtop.core.agents.settings import McpServer, first_set, settings_in
from ctxtop.core.agents.setup import (
    CHARACTERS_PER_TOKEN,
    Origin,
    Setting,
    Setup,
    configured_name,
    json_cap_at,
    json_setting_at,
)
from ctxtop.core.model.retention import Retention

_SYSTEM_FOLDERS = {"darwin": "/Library/Application Support/GeminiCli", "win32": "C:/ProgramData/gemini-cli"}
SYSTEM_FOLDER = Path(_SYSTEM_FOLDERS.get(sys.platform, "/etc/gemini-cli"))


class _GeminiModelSettings(Struct, rename="camel"):
    compression_threshold: Annotated[float, Meta(gt=0, le=1)] | None = None


class _GeminiSettings(Struct, rename="camel"):
    mcp_servers: dict[str, McpServer] = {}
    model: _GeminiModelSettings = field(default_factory=_GeminiModelSettings)


class GeminiSetup(Setup):
    compacts_within_turn = False  # It cuts the history only at a message that the person wrote.

    def __init__(self, origin: Origin, config_folder: Path) -> None:
        super().__init__(origin)
        self._config_folder = config_folder

    def windows(self) -> tuple[int, ...]:
        return (256_000,) if "gemma-4" in self.origin.model else (1_048_576,)

    def compacts_at(self, window_tokens: int) -> int:
        shares = (settings_in(path, _GeminiSettings).model.compression_threshold for path in self._files())
        return int(window_tokens * first_set(shares, 0.5))

    def retention(self, history_tokens: int) -> Retention:
        return Retention(summary_tokens=1500, recent_tokens=max(history_tokens, 0) * 3 // 10)

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        share = round(compacts_at_tokens / window_tokens, 3)
        return self._setting("model.compressionThreshold", share) if 0 < share <= 1 else None

    def output_cap_setting(self, tokens: int) -> Setting | None:
        key = "tools.truncateToolOutputThreshold"
        files = self._files_to_change(key)
        return json_cap_at(files, key, tokens * CHARACTERS_PER_TOKEN) if files else None

    def server_off_setting(self, server: str) -> Setting | None:
        names = (name for path in self._files() for name in settings_in(path, _GeminiSettings).mcp_servers)
        return self._setting("mcp.excluded", [configured_name(server, names) or server])

    def tool_off_setting(self, *tools: str) -> Setting | None:
        return self._setting("tools.exclude", tools)

    def _setting(self, key: str, value: object) -> Setting | None:
        files = self._files_to_change(key)
        return json_setting_at(files, key, value) if files else None

    def _files_to_change(self, key: str) -> list[Path]:
        """The person's own files, unless the system's would override them."""
        system, *own, _defaults = self._files()
        return own if at(settings_in(system, Settings), *key.split(".")) is None else []

    def _files(self) -> list[Path]:
        """The settings files, strongest first."""
        system = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or SYSTEM_FOLDER / "settings.json")
        defaults = os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.parent / "system-defaults.json"
        project = self.origin.folder
        own = [project / ".gemini/settings.json"] if project and self._trusts(project) else []
        return [system, *own, self._config_folder / "settings.json", Path(defaults)]

    def _trusts(self, project: Path) -> bool:
        """By the nearest rule. With none, a session has still run there, so it was trusted for that run."""
        moved = os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
        rules = settings_in(Path(moved or self._config_folder / "trustedFolders.json"), dict[str, str])
        levels = (rules.get(str(folder)) for folder in (project, *project.parents))
        return first_set(levels, "") != "DO_NOT_TRUST"
