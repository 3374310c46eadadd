"""Google's Gemini CLI: its sessions, its models' windows, and the settings that move its compaction."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, field

from ctxtop.core.agents.agent import Agent, SideFile, folders_in, side_files_in
from ctxtop.core.agents.gemini import chats
from ctxtop.core.agents.settings.reading import McpServer, first_set, settings_in
from ctxtop.core.agents.settings.setup import (
    CHARACTERS_PER_TOKEN,
    Origin,
    Setting,
    Setup,
    configured_name,
    json_cap_at,
    json_setting_at,
)
from ctxtop.core.base.json_values import Settings, at
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Retention

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.document import JsonDocument
    from ctxtop.core.agents.reading.reader import Reader


# The window that Gemini CLI gives its models, and the settings that move its compression.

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
        by_folder = {_folder_key(name): level for name, level in rules.items()}
        levels = (by_folder.get(_folder_key(str(folder))) for folder in (project, *project.parents))
        return first_set(levels, "") != "DO_NOT_TRUST"


def _folder_key(folder: str) -> str:
    """Where file names ignore case, Gemini CLI writes a folder in lower case and with forward slashes."""
    return folder.replace("\\", "/").lower() if sys.platform in ("darwin", "win32") else folder


# Google's Gemini CLI.


class Gemini(Agent):
    name = "gemini"
    title = "Gemini CLI"
    compact_command = "/compress"
    clear_command = "/clear"
    resume_command = "gemini --resume {id}"
    shell_variable = "GEMINI_CLI"

    def recognises(self, record: dict[str, Any]) -> bool:
        if "sessionId" in record:
            return "projectHash" in record and "messages" not in record
        return record.get("type") == "gemini" and "id" in record and "content" in record

    def recognises_document(self, document: "JsonDocument") -> bool:
        is_chat = "sessionId" in document and "messages" in document
        return is_chat and ("projectHash" in document or "startTime" in document)

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.gemini.reader import GeminiReader

        return GeminiReader(location)

    def folders(self) -> list[Path]:
        """Under the macOS sandbox it cannot write to its own folder, and uses one in `.cache`."""
        homes = _homes()
        sandboxed = (home / ".cache/.gemini/tmp" for home in homes)
        return [*(home / ".gemini/tmp" for home in homes), *filter(os.path.isdir, sandboxed)]

    def locations(self) -> Iterator[Location]:
        return chats.locations(self.folders())

    def subagent_locations(self, location: Location, since: float) -> list[Location]:
        from ctxtop.core.agents.gemini.reader import GeminiReader

        reader = GeminiReader(location)
        reader.read_start()
        return chats.subagent_locations(location.path, reader.id, since)

    def side_files(self) -> Iterator[SideFile]:
        folders = self.folders()
        yield from side_files_in(folders, "*/chats/*/*.json*", has_session=True)
        yield from side_files_in(folders, "*/tool-outputs/session-*/*", has_session=True, is_output=True)

    def is_filed_under(self, location: Location, project: Path) -> bool:
        """Old versions name the folder by a hash of the project's path, and record the path nowhere."""
        import hashlib

        return location.path.parent.parent.name == hashlib.sha256(os.fsencode(project)).hexdigest()

    def setup(self, origin: Origin) -> Setup:
        homes = _homes()
        holders = (home for home in homes if origin.location.path.is_relative_to(home))
        own = max(holders, key=lambda home: len(home.parts), default=homes[0])
        return GeminiSetup(origin, own / ".gemini")


def _homes() -> list[Path]:
    return folders_in("GEMINI_CLI_HOME", "")


AGENT = Gemini()
