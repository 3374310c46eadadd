"""The window that Codex gives its models, and the settings that move its compaction."""

import json
import re
from pathlib import Path

from ctxtop.core.agents.codex.settings import (
    CodexConfig,
    config_folder_of,
    config_layers,
    plugin_servers,
    project_files,
)
from ctxtop.core.agents.settings import first_set, settings_in
from ctxtop.core.agents.setup import Origin, Setting, Setup, configured_name, shown_file
from ctxtop.core.model.retention import Retention

_USUAL_WINDOW = 272_000
# Shares of the model's limit, in percent: what Codex shows as the window, and where it compacts.
_SHOWN = 95
_TRIGGER = 90
# Before this release a compaction kept the assistant's messages too.
_SHORT_SUMMARIES = (0, 120)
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

    def output_cap_setting(self, tokens: int) -> Setting | None:
        present = first_set((layer.config.tool_output_token_limit for layer in self._layers), 0)
        return None if 0 < present <= tokens else self._top_level({"tool_output_token_limit": tokens})

    def server_off_setting(self, server: str) -> Setting | None:
        """Codex does not start if a table is there twice, or if one in `mcp_servers` defines no server."""
        if server.startswith("codex_apps"):  # The settings name an app by an id that no transcript has.
            return Setting("/apps", step='type this in Codex, open the app and choose "Disable app"')
        user = settings_in(self._file, CodexConfig)
        for file in (*project_files(self.origin.folder, user), self._file):
            if name := configured_name(server, settings_in(file, CodexConfig).mcp_servers):
                return _off_in_table(f"[mcp_servers.{_key(name)}]", file)
        for plugin, chosen in user.plugins.items():
            if name := configured_name(server, plugin_servers(plugin, self._folder)):
                table = f"[plugins.{_key(plugin)}.mcp_servers.{_key(name)}]"
                if name in chosen.mcp_servers:
                    return _off_in_table(table, self._file)
                return self._at_the_end(f"{table}\n{_OFF}")
        return None

    def skill_off_setting(self, *skills: str) -> Setting | None:
        tables = (f"[[skills.config]]\nname = {json.dumps(skill)}\n{_OFF}" for skill in skills)
        return self._at_the_end("\n".join(tables))

    def _top_level(self, values: dict[str, int | str]) -> Setting | None:
        """For the strongest file that has one of the keys. Below a table's heading they would do nothing."""
        holders = (layer.file for layer in self._layers if any(getattr(layer.config, key) for key in values))
        if not (path := next(holders, self._file)):
            return None
        file = shown_file(path)
        lines = "\n".join(f"{key} = {json.dumps(value)}" for key, value in values.items())
        return Setting(lines, file, f"put at the top of {file}, in place of any earlier value")

    def _at_the_end(self, tables: str) -> Setting:
        file = shown_file(self._file)
        return Setting(tables, file, f"add to the end of {file}")


def _off_in_table(table: str, path: Path) -> Setting:
    file = shown_file(path)
    return Setting(_OFF, file, f"put under {table} in {file}, in place of any earlier value")


def _key(name: str) -> str:
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)


def _usual_trigger(window_tokens: int) -> int:
    is_whole_limit = window_tokens % 1000 == 0 and window_tokens % _SHOWN  # As old releases recorded it.
    return window_tokens * _TRIGGER // (100 if is_whole_limit else _SHOWN)
