"""The window that Codex gives its models, and the settings that move its compaction."""

import json

from ctxtop.core.agents.codex.settings import config_folder_of, configs_for
from ctxtop.core.agents.settings import first_set
from ctxtop.core.agents.setup import Origin, Setting, Setup
from ctxtop.core.model.retention import Retention

_USUAL_WINDOW = 272_000
# Shares of the model's limit, in percent: what Codex shows as the window, and where it compacts.
_SHOWN, _TRIGGER = 95, 90
# Before this release a compaction kept the assistant's messages too.
_SHORT_SUMMARIES = (0, 120)
_CONFIG = "~/.codex/config.toml"


class CodexSetup(Setup):
    counts_dropped_thinking = True

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        configs = configs_for(origin, config_folder_of(origin.location.path))
        self._window = first_set((each.model_context_window for each in configs), 0)
        self._limit = first_set((each.model_auto_compact_token_limit for each in configs), 0)
        self._scope = first_set((each.model_auto_compact_token_limit_scope for each in configs), "total")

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
        scope = "" if self._scope == "total" else '\nmodel_auto_compact_token_limit_scope = "total"'
        return Setting(f"model_auto_compact_token_limit = {compacts_at_tokens}{scope}", _CONFIG)

    def output_cap_setting(self, tokens: int) -> Setting | None:
        return Setting(f"tool_output_token_limit = {tokens}", _CONFIG)

    def server_off_setting(self, server: str) -> Setting | None:
        return Setting(f"[mcp_servers.{json.dumps(server)}]\nenabled = false", _CONFIG)

    def skill_off_setting(self, *skills: str) -> Setting | None:
        tables = (f"[[skills.config]]\nname = {json.dumps(skill)}\nenabled = false" for skill in skills)
        return Setting("\n".join(tables), _CONFIG)


def _usual_trigger(window_tokens: int) -> int:
    is_whole_limit = window_tokens % 1000 == 0 and window_tokens % _SHOWN  # As old releases recorded it.
    return window_tokens * _TRIGGER // (100 if is_whole_limit else _SHOWN)
