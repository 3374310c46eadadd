"""OpenCode's settings files, and the limits that it gives a model."""

import os
import re
from pathlib import Path

from msgspec import Struct, field

from ctxtop.core.agents.settings.reading import McpServer, first_set, settings_in
from ctxtop.core.agents.settings.setup import (
    CHARACTERS_PER_TOKEN,
    Origin,
    Setting,
    Setup,
    configured_name,
    json_cap_at,
    json_setting,
    json_setting_at,
    local_folder,
)
from ctxtop.core.model.records import Retention

# OpenCode's settings files, and the fields of them that bear on the window.

_NAMES = ("opencode.jsonc", "opencode.json")


class ModelLimit(Struct):
    context: int = 0
    input: int = 0
    output: int = 0


class _OpenCodeModel(Struct):
    limit: ModelLimit | None = None


class _OpenCodeProvider(Struct):
    models: dict[str, _OpenCodeModel] = {}


class _OpenCodeCompaction(Struct):
    auto: bool | None = None
    reserved: int | None = None
    buffer: int | str | None = None
    """Version 2's name for `reserved`. It may also be a share, such as `20%`."""
    preserve_recent_tokens: int | None = None

    def buffer_tokens(self, window_tokens: int) -> int | None:
        if isinstance(self.buffer, str):
            share = re.fullmatch(r"(\d{1,3}(?:\.\d+)?)%", self.buffer)
            return round(window_tokens * float(share[1]) / 100) if share else None
        return self.reserved if self.buffer is None else self.buffer


class OpenCodeConfig(Struct):
    provider: dict[str, _OpenCodeProvider] = {}
    providers: dict[str, _OpenCodeProvider] = {}
    """Version 2's name for `provider`."""
    compaction: _OpenCodeCompaction = field(default_factory=_OpenCodeCompaction)
    mcp: dict[str, McpServer] = {}


def configs(cwd: str) -> list[OpenCodeConfig]:
    """The settings for a project, strongest first."""
    return [settings_in(path, OpenCodeConfig) for path in config_files(cwd)]


def model_limit(found: list[OpenCodeConfig], provider: str, model: str) -> ModelLimit | None:
    """From the settings, or else from the catalogue."""
    tables = [table for config in found for table in (config.providers, config.provider)]
    catalogue = own_folder("XDG_CACHE_HOME", ".cache") / "models.json"
    tables.append(settings_in(catalogue, dict[str, _OpenCodeProvider]))
    offers = (table.get(provider) for table in tables)
    limits = (offer.models[model].limit for offer in offers if offer and model in offer.models)
    return next(filter(None, limits), None)


def server_names(cwd: str) -> set[str]:
    """The MCP servers that are set up for a project."""
    return {name for config in configs(cwd) for name in config.mcp}


def config_files(cwd: str) -> list[Path]:
    # The search goes up from the session's folder, as far as the repository's root.
    upwards = []
    for folder in (start, *start.parents) if (start := local_folder(cwd)) else ():
        upwards.append(folder)
        if os.path.exists(folder / ".git"):
            break
    # OpenCode merges the `.opencode` folders from the nearest outwards, and the plain files the other way.
    folders = [
        *map(Path, filter(None, [os.environ.get("OPENCODE_CONFIG_DIR")])),
        Path.home() / ".opencode",
        *(folder / ".opencode" for folder in reversed(upwards)),
        *upwards,
    ]
    own = own_folder("XDG_CONFIG_HOME", ".config")
    return [
        *(folder / name for folder in folders for name in _NAMES),
        *map(Path, filter(None, [os.environ.get("OPENCODE_CONFIG")])),
        *(own / name for name in (*_NAMES, "config.json")),
    ]


def own_folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual) / "opencode"


# The limits that OpenCode gives a model, from its settings and its copy of the models.dev catalogue.

_LONGEST_OUTPUT = 32_000
_RESERVE = 20_000
_V2_RESERVE = 16_000
_V2_RESERVE_SHARE = 0.15

# Up to 1.4.10 a compaction kept no messages. OpenCode's published types have the kept tail from 1.14.19.
_KEEPS_RECENT_FROM = (1, 14)


class OpenCodeSetup(Setup):
    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        found = configs(origin.cwd)
        self._limit = model_limit(found, origin.provider, origin.model) or ModelLimit()
        self._rules = [config.compaction for config in found]
        self._is_v2 = origin.version.startswith("2")

    def windows(self) -> tuple[int, ...]:
        return (self._limit.context,) if self._limit.context > 0 else ()

    def compacts_at(self, window_tokens: int) -> int:
        if not self._compacts():
            return window_tokens
        room = self._input_limit(window_tokens)
        if self._is_v2:
            room = room or window_tokens
            usual = max(int(room * _V2_RESERVE_SHARE), _V2_RESERVE if room >= 2 * _V2_RESERVE else 0)
            chosen = first_set((rule.buffer_tokens(room) for rule in self._rules), usual)
            return room - (chosen if chosen < room else usual)
        output = min(self._limit.output or _LONGEST_OUTPUT, _LONGEST_OUTPUT)
        if room:
            return room - first_set((rule.reserved for rule in self._rules), min(_RESERVE, output))
        return window_tokens - output

    def retention(self, history_tokens: int) -> Retention:
        release = self.origin.release
        if release[:1] == (1,) and release < _KEEPS_RECENT_FROM:
            return Retention(summary_tokens=1500)
        quarter = self.compacts_at(self._limit.context or 200_000) // 4
        usual = 0 if self._is_v2 else min(15_000, max(2000, quarter))
        recent = first_set((rule.preserve_recent_tokens for rule in self._rules), usual)
        return Retention(summary_tokens=1500, recent_tokens=recent)

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        """Version 1 heeds a reserve only for a model that states a limit on input."""
        room = self._input_limit(window_tokens) or (window_tokens if self._is_v2 else 0)
        if not self._compacts() or not 0 < compacts_at_tokens < room:
            return None
        key = "buffer" if self._is_v2 else "reserved"
        return json_setting_at(self._files_to_change(), f"compaction.{key}", room - compacts_at_tokens)

    def output_cap_setting(self, tokens: int) -> Setting | None:
        return json_cap_at(self._files_to_change(), "tool_output.max_bytes", tokens * CHARACTERS_PER_TOKEN)

    def server_off_setting(self, server: str) -> Setting | None:
        """In the strongest file that names the server, which could otherwise turn it on again."""
        for file in config_files(self.origin.cwd):
            if name := configured_name(server, settings_in(file, OpenCodeConfig).mcp):
                return json_setting(file, {"mcp": {name: {"enabled": False}}})
        return None

    def tool_off_setting(self, *tools: str) -> Setting | None:
        return json_setting_at(self._files_to_change(), "tools", dict.fromkeys(tools, False))

    def _files_to_change(self) -> list[Path]:
        """Strongest first, down to the person's usual one."""
        files = config_files(self.origin.cwd)
        usual = own_folder("XDG_CONFIG_HOME", ".config") / "opencode.json"
        return files[: files.index(usual) + 1]

    def _compacts(self) -> bool:
        is_off = os.environ.get("OPENCODE_DISABLE_AUTOCOMPACT", "").lower() in ("1", "true")
        return not is_off and first_set((rule.auto for rule in self._rules), True)

    def _input_limit(self, window_tokens: int) -> int:
        """The model's own limit on input, unless the window is no longer the one that it goes with."""
        return self._limit.input if self._limit.context == window_tokens else 0
