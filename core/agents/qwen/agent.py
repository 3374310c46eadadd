"""Qwen Code: its sessions, its models' windows, and the settings that move its compaction."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, field

from ctxtop.core.agents.agent import Agent, SideFile, files_under, folders_in, side_files_in
from ctxtop.core.agents.settings.reading import McpServer, first_set, settings_in
from ctxtop.core.agents.settings.setup import Origin, Setting, Setup, configured_name, json_setting_at
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Retention

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.reader import Reader


# The window that Qwen Code gives a model, and the settings that move its compression.

_UNKNOWN_MODELS_WINDOW = 200_000
_RESERVE = 33_000


class _QwenGeneration(Struct, rename="camel"):
    context_window_size: Annotated[int, Meta(gt=0)] | None = None


class _QwenModelSettings(Struct, rename="camel"):
    generation_config: _QwenGeneration = field(default_factory=_QwenGeneration)


class _QwenContextSettings(Struct, rename="camel"):
    auto_compact_threshold: Annotated[float, Meta(gt=0, le=1)] | None = None


class _QwenSettings(Struct, rename="camel"):
    mcp_servers: dict[str, McpServer] = {}
    model: _QwenModelSettings = field(default_factory=_QwenModelSettings)
    context: _QwenContextSettings = field(default_factory=_QwenContextSettings)


class QwenSetup(Setup):
    def __init__(self, origin: Origin, config_folder: Path) -> None:
        super().__init__(origin)
        folders = [origin.folder / ".qwen", config_folder] if origin.folder else [config_folder]
        self._files = [folder / "settings.json" for folder in folders]
        self._layers = [settings_in(file, _QwenSettings) for file in self._files]

    def windows(self) -> tuple[int, ...]:
        """For a session that states none, as happens with a model that Qwen Code does not know."""
        chosen = (layer.model.generation_config.context_window_size for layer in self._layers)
        return (first_set(chosen, _UNKNOWN_MODELS_WINDOW),)

    def compacts_at(self, window_tokens: int) -> int:
        share = first_set((layer.context.auto_compact_threshold for layer in self._layers), 0.85)
        return min(int(window_tokens * share), _ceiling(window_tokens))

    def retention(self, history_tokens: int) -> Retention:
        return Retention(summary_tokens=2000, recent_files=5, file_tokens=5000)

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        share = round(compacts_at_tokens / window_tokens, 3)
        if not share or compacts_at_tokens > _ceiling(window_tokens):
            return None
        return json_setting_at(self._files, "context.autoCompactThreshold", share)

    def server_off_setting(self, server: str) -> Setting | None:
        names = (name for layer in self._layers for name in layer.mcp_servers)
        return json_setting_at(self._files, "mcp.excluded", [configured_name(server, names) or server])

    def tool_off_setting(self, *tools: str) -> Setting | None:
        return json_setting_at(self._files, "tools.disabled", tools)


def _ceiling(window_tokens: int) -> int:
    """Room is left for the summary, in any window that is large enough for that."""
    return window_tokens - _RESERVE if window_tokens > _RESERVE else window_tokens


# Qwen Code.


class Qwen(Agent):
    name = "qwen"
    title = "Qwen Code"
    compact_command = "/compress"
    clear_command = "/clear"
    resume_command = "qwen --resume {id}"
    records_folders = True
    session_variable = "QWEN_CODE_SESSION_ID"
    prompt_openings = ("You are Qwen Code",)

    def recognises(self, record: dict[str, Any]) -> bool:
        """The envelope is Claude Code's, but messages have parts and events have a payload."""
        message = record.get("message")
        has_parts = isinstance(message, dict) and "parts" in message
        return "uuid" in record and "type" in record and (has_parts or "systemPayload" in record)

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.qwen.reader import QwenReader

        return QwenReader(location)

    def folders(self) -> list[Path]:
        variable = "QWEN_RUNTIME_DIR" if os.environ.get("QWEN_RUNTIME_DIR") else "QWEN_HOME"
        return [folder / "projects" for folder in folders_in(variable, ".qwen")]

    def locations(self) -> Iterator[Location]:
        chats = files_under(self.folders(), range(1, 2), ("chats",))
        return map(Location, files_under(chats, range(1), (".jsonl",)))

    def subagent_locations(self, location: Location, since: float) -> list[Location]:
        from ctxtop.core.agents.qwen.reader import subagent_locations

        return subagent_locations(location.path, since)

    def side_files(self) -> Iterator[SideFile]:
        yield from side_files_in(self.folders(), "*/subagents/*/agent-*.jsonl", has_session=True)
        homes = [folder.parent for folder in self.folders()]
        yield from side_files_in(homes, "tmp/*/*.output", is_output=True)

    def setup(self, origin: Origin) -> Setup:

        return QwenSetup(origin, folders_in("QWEN_HOME", ".qwen")[0])


AGENT = Qwen()
