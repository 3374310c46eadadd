"""Codex's settings, the window that it gives its models, and what moves its compaction."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.agents.agent import folders_in
from ctxtop.core.agents.settings.reading import McpFile, McpServer, first_set, parse_settings, settings_in
from ctxtop.core.agents.settings.setup import Origin, Setting, Setup, configured_name, shown_file
from ctxtop.core.base.json_values import Settings
from ctxtop.core.base.paths import files_matching, find_project, main_worktree
from ctxtop.core.model.records import Retention

# Where Codex keeps its settings and sessions.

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
    model_post_turn_compact_threshold_percent: int | None = None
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


# The window that Codex gives its models, and the settings that move its compaction.

_USUAL_WINDOW = 272_000
# Shares of the model's limit, in percent: what Codex shows as the window, and where it compacts.
_SHOWN = 95
_TRIGGER = 90
# Before this release a compaction kept the assistant's messages too.
_SHORT_SUMMARIES = (0, 120)
# The earliest release known to have `model_post_turn_compact_threshold_percent`, a share of the shown window.
_COMPACTS_AFTER_TURNS = (0, 170)
_OFF = "enabled = false"


class CodexSetup(Setup):
    counts_dropped_thinking = True

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._folder = config_folder_of(origin.location.path)
        self._file = self._folder / "config.toml"
        self._layers = config_layers(origin, self._folder)
        configs = [layer.config for layer in self._layers]
        self._window = first_set((config.model_context_window for config in configs), 0)
        self._limit = first_set((config.model_auto_compact_token_limit for config in configs), 0)
        self._scope = first_set((config.model_auto_compact_token_limit_scope for config in configs), "total")

    def windows(self) -> tuple[int, ...]:
        window = self._window or (_USUAL_WINDOW if self.origin.model.startswith(("gpt-5", "gpt-6")) else 0)
        return (window * _SHOWN // 100,) if window > 0 else ()

    def compacts_at(self, window_tokens: int) -> int:
        usual = _usual_trigger(window_tokens)
        return min(usual, self._limit or usual)

    def compacts_after(self, window_tokens: int, opening_tokens: int) -> int:
        if self._scope != "body_after_prefix":
            return self.compacts_at(window_tokens)
        # It still compacts when the window is full, so stay below the size that means it never does.
        return min(window_tokens - 1, opening_tokens + (self._limit or _usual_trigger(window_tokens)))

    def may_compact_early(self, waited_seconds: float, *, is_at_break: bool) -> bool:
        return is_at_break and self.origin.release >= _COMPACTS_AFTER_TURNS

    def retention(self, history_tokens: int) -> Retention:
        release = self.origin.release
        is_early = bool(release) and release < _SHORT_SUMMARIES
        return Retention(summary_tokens=8000 if is_early else 3000, user_tokens=20_000)

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        if compacts_at_tokens > _usual_trigger(window_tokens):
            return None
        values: dict[str, int | str] = {"model_auto_compact_token_limit": compacts_at_tokens}
        if self._scope != "total":
            values["model_auto_compact_token_limit_scope"] = "total"
        return self._top_level(values)

    def after_turn_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        if compacts_at_tokens >= self.compacts_at(window_tokens):
            return None
        percent = max(1, round(100 * compacts_at_tokens / window_tokens))
        return self._top_level({"model_post_turn_compact_threshold_percent": percent})

    def output_cap_setting(self, tokens: int) -> Setting | None:
        present = first_set((layer.config.tool_output_token_limit for layer in self._layers), 0)
        return None if 0 < present < tokens else self._top_level({"tool_output_token_limit": tokens})

    def server_off_setting(self, server: str) -> Setting | None:
        """Codex does not start if a table is there twice, or if one in `mcp_servers` defines no server."""
        if server.startswith("codex_apps"):  # The settings name an app by an id that no transcript has.
            return Setting("/apps", step='type this in Codex, open the app and choose "Disable app"')
        user = settings_in(self._file, CodexConfig)
        for file in (*project_files(self.origin.folder, user), self._file):
            if name := configured_name(server, settings_in(file, CodexConfig).mcp_servers):
                return _off_in_table(("mcp_servers", name), file)
        for plugin, chosen in user.plugins.items():
            if name := configured_name(server, plugin_servers(plugin, self._folder)):
                table = ("plugins", plugin, "mcp_servers", name)
                if name in chosen.mcp_servers:
                    return _off_in_table(table, self._file)
                return self._at_the_end(f"{_heading(table)}\n{_OFF}")
        return None

    def skill_off_setting(self, *skills: str) -> Setting | None:
        tables = (
            f"[[skills.config]]\nname = {json.dumps(skill, ensure_ascii=False)}\n{_OFF}" for skill in skills
        )
        return self._at_the_end("\n".join(tables))

    def _top_level(self, values: dict[str, int | str]) -> Setting | None:
        """For the strongest file that has one of the keys. Below a table's heading they would do nothing."""
        holders = (layer.file for layer in self._layers if _sets_any(layer.config, values))
        if not (path := next(holders, self._file)):
            return None
        file = shown_file(path)
        lines = "\n".join(f"{key} = {json.dumps(value)}" for key, value in values.items())
        step = f"put at the top of {file}, in place of any earlier value"
        return Setting(lines, file, step, path=str(path), values=values)

    def _at_the_end(self, tables: str) -> Setting:
        file = shown_file(self._file)
        return Setting(
            tables, file, f"add to the end of {file}", path=str(self._file), values=_parsed(tables)
        )


def _sets_any(config: CodexConfig, keys: Iterable[str]) -> bool:
    return any(getattr(config, key) is not None for key in keys)


def _off_in_table(table: tuple[str, ...], path: Path) -> Setting:
    file = shown_file(path)
    heading = _heading(table)
    step = f"put under {heading} in {file}, in place of any earlier value"
    return Setting(_OFF, file, step, path=str(path), values=_parsed(f"{heading}\n{_OFF}"))


def _heading(table: tuple[str, ...]) -> str:
    return f"[{'.'.join(map(_key, table))}]"


def _parsed(toml: str) -> Settings:
    return parse_settings(toml.encode(errors="replace"), Path("config.toml"))


def _key(name: str) -> str:
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)


def _usual_trigger(window_tokens: int) -> int:
    is_whole_limit = window_tokens % 1000 == 0 and window_tokens % _SHOWN  # As old releases recorded it.
    return window_tokens * _TRIGGER // (100 if is_whole_limit else _SHOWN)
