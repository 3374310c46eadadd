"""Where Codex keeps its settings and sessions."""

import os
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.agents.agent import folders_in
from ctxtop.core.agents.settings import McpFile, McpServer, first_set, settings_in
from ctxtop.core.agents.setup import Origin
from ctxtop.core.base.paths import files_matching, find_project, main_worktree

_SYSTEM_FOLDER = Path("/etc/codex")
SESSION_FOLDERS = ("sessions", "archived_sessions")


def config_folders() -> list[Path]:
    """Every folder that may hold settings and sessions. The first is the one that Codex uses now."""
    return folders_in("CODEX_HOME", ".codex")


def session_folders() -> list[Path]:
    return [folder / name for folder in config_folders() for name in SESSION_FOLDERS]


def config_folder_of(transcript: Path) -> Path:
    """The folder whose settings a session ran under: the one that holds it, or else the current one."""
    holders = (parent.parent for parent in transcript.parents if parent.name in SESSION_FOLDERS)
    return next(holders, config_folders()[0])


class CodexProject(Struct):
    trust_level: str = ""


class CodexPlugin(Struct):
    mcp_servers: dict[str, McpServer] = {}


class CodexConfig(Struct):
    """The keys of a `config.toml` that bear on the window."""

    model: str | None = None
    model_provider: str | None = None
    model_context_window: int | None = None
    model_auto_compact_token_limit: int | None = None
    model_auto_compact_token_limit_scope: str | None = None
    tool_output_token_limit: int | None = None
    profile: str = ""
    profiles: "dict[str, CodexConfig]" = {}
    projects: dict[str, CodexProject] = {}
    mcp_servers: dict[str, McpServer] = {}
    plugins: dict[str, CodexPlugin] = {}


class ConfigLayer(NamedTuple):
    config: CodexConfig
    file: Path | None
    """The person's file that has these keys at its top level. None for the system's, or a profile's table."""


def config_layers(origin: Origin, config_folder: Path) -> list[ConfigLayer]:
    """The settings that a session ran under, strongest first."""
    user = _layer(config_folder / "config.toml")
    return [
        ConfigLayer(settings_in(_SYSTEM_FOLDER / "managed_config.toml", CodexConfig), None),
        *map(_layer, project_files(origin.folder, user.config)),
        _profile(origin, config_folder, user.config),
        user,
        # The system's defaults yield to the person's main file, so that is where to change them.
        ConfigLayer(settings_in(_SYSTEM_FOLDER / "config.toml", CodexConfig), user.file),
    ]


def _layer(file: Path) -> ConfigLayer:
    return ConfigLayer(settings_in(file, CodexConfig), file)


def plugin_servers(plugin: str, config_folder: Path) -> list[str]:
    """The MCP servers that come with an installed plugin, which is named as `PLUGIN@MARKETPLACE`."""
    name, _, marketplace = plugin.partition("@")
    files = files_matching(config_folder / "plugins/cache" / marketplace / name, "*/.mcp.json")
    return [server for file in files for server in settings_in(file, McpFile).mcp_servers]


def project_files(cwd: Path | None, user: CodexConfig) -> list[Path]:
    """The settings files from `cwd` up to its project's root that Codex reads: those of trusted folders."""
    if not user.projects or cwd is None:
        return []
    folder = Path(os.path.realpath(cwd))
    root = find_project(start=folder)
    levels = {os.path.normcase(name): project.trust_level for name, project in user.projects.items()}

    def is_trusted(candidate: Path) -> bool:
        deciding = (candidate, root, main_worktree(root) or root)
        return first_set((levels.get(os.path.normcase(place)) for place in deciding), "") == "trusted"

    within = (place for place in (folder, *folder.parents) if place.is_relative_to(root))
    return [place / ".codex/config.toml" for place in within if is_trusted(place)]


def _profile(origin: Origin, config_folder: Path, user: CodexConfig) -> ConfigLayer:
    """The profile in use, as far as can be told.

    A rollout does not name its profile. So it is the only one that chooses the session's model or provider
    where the main file chooses another; or else the one that the main file names, as older releases allow.
    """
    files = files_matching(config_folder, "*.config.toml")
    profiles = [*(ConfigLayer(table, None) for table in user.profiles.values()), *map(_layer, files)]
    default = ConfigLayer(user.profiles.get(user.profile, CodexConfig()), None)

    def fits(profile: ConfigLayer) -> bool:
        model = profile.config.model or user.model
        provider = profile.config.model_provider or user.model_provider or "openai"
        return model == origin.model and origin.provider in ("", provider)

    fitting = list(filter(fits, profiles))
    return fitting[0] if len(fitting) == 1 and not fits(default) else default
