"""The limits that OpenCode gives a model, from its settings and its copy of the models.dev catalogue."""

import os
from pathlib import Path

from ctxtop.core.agents.opencode.settings import (
    ModelLimit,
    OpenCodeConfig,
    config_files,
    configs,
    model_limit,
    own_folder,
)
from ctxtop.core.agents.settings import first_set, settings_in
from ctxtop.core.agents.setup import (
    CHARACTERS_PER_TOKEN,
    Origin,
    Setting,
    Setup,
    configured_name,
    json_cap_at,
    json_setting,
    json_setting_at,
)
from ctxtop.core.model.retention import Retention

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
