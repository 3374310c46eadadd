"""Qwen Code: its sessions, its models' windows, and the settings that move its compaction."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, field

from ctxtop.core.agents.agent import Agent, SideFile, files_under, folders_in, side_files_in
from ctxtop.core.agents.settings.reading import McpServer, first_set, settings_in
from ctxtop.core.agents.settings.setup import Origin, Setting, Setup, configured_name, json_setting_at
from ctxtop.core.base.errors import CtxtopError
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


class _QwenAdvancedSettings(Struct, rename="camel"):
    runtime_output_dir: str | None = None


class _QwenSettings(Struct, rename="camel"):
    advanced: _QwenAdvancedSettings = field(default_factory=_QwenAdvancedSettings)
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
        """Its own folder keeps the sessions from before a setting or a variable moved them."""
        moved = [Path(folder) for folder in _output_folders(None) if os.path.isabs(folder)]
        runtimes = (*folders_in("QWEN_RUNTIME_DIR"), *moved, *_config_folders())
        return [folder / "projects" for folder in dict.fromkeys(runtimes)]

    def locations(self) -> Iterator[Location]:
        return _sessions_in(self.folders())

    def project_locations(self, project: Path) -> list[Location]:
        """A relative folder starts from the one that Qwen Code was started in."""
        moved = {project / folder / "projects" for folder in _output_folders(project)}
        with contextlib.suppress(CtxtopError):
            return list(_sessions_in(sorted(moved.difference(self.folders()))))
        return []

    def subagent_locations(self, location: Location, since: float) -> list[Location]:
        from ctxtop.core.agents.qwen.reader import subagent_locations

        return subagent_locations(location.path, since)

    def side_files(self) -> Iterator[SideFile]:
        yield from side_files_in(self.folders(), "*/subagents/*/agent-*.jsonl", has_session=True)
        homes = [folder.parent for folder in self.folders()]
        yield from side_files_in(homes, "tmp/*/*.output", is_output=True)

    def setup(self, origin: Origin) -> Setup:
        return QwenSetup(origin, _config_folders()[0])


def _config_folders() -> list[Path]:
    return folders_in("QWEN_HOME", ".qwen")


def _output_folders(project: Path | None) -> list[str]:
    """Where the person's settings, and a project's, say that sessions go."""
    folders = [*_config_folders(), project / ".qwen"] if project else _config_folders()
    layers = (settings_in(folder / "settings.json", _QwenSettings) for folder in folders)
    named = (layer.advanced.runtime_output_dir for layer in layers)
    return [os.path.expanduser(os.path.expandvars(folder)) for folder in named if folder]


def _sessions_in(roots: list[Path]) -> Iterator[Location]:
    chats = list(files_under(roots, range(1, 2), ("chats",)))
    archives = [folder / "archive" for folder in chats]
    return map(Location, files_under([*chats, *archives], range(1), (".jsonl",)))


AGENT = Qwen()
