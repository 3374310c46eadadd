"""OpenCode's settings files, and the fields of them that bear on the window."""

import os
import re
from pathlib import Path

from msgspec import Struct, field

from ctxtop.core.agents.settings import McpServer, settings_in
from ctxtop.core.agents.setup import local_folder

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
