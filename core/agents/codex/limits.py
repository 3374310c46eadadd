"""The window that Codex gives its models, and the settings that move its compaction."""

import json

from msgspec import Struct

from ctxtop.core.agents.codex.settings import config_folder_of
from ctxtop.core.agents.settings import settings_in
from ctxtop.core.agents.setup import Origin, Setting, Setup
from ctxtop.core.model.records import Retention

_CONFIG = "~/.codex/config.toml"


class _CodexConfig(Struct):
    model_auto_compact_token_limit: int | None = None


class CodexSetup(Setup):
    counts_dropped_thinking = True

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._config = settings_in(config_folder_of(origin.location.path) / "config.toml", _CodexConfig)

    def windows(self) -> tuple[int, ...]:
        return (258_400,) if self.origin.model.startswith(("gpt-5", "gpt-6")) else ()

    def compacts_at(self, window_tokens: int) -> int:
        # Compaction starts at 90% of the real window. All but old versions record 95% of that window.
        is_real = window_tokens % 1000 == 0 and window_tokens % 95
        usual = window_tokens * 90 // (100 if is_real else 95)
        return min(usual, self._config.model_auto_compact_token_limit or usual)

    def retention(self, history_tokens: int) -> Retention:
        return Retention(summary_tokens=8000, user_tokens=20_000)

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        if compacts_at_tokens > window_tokens * 90 // 95:
            return None
        return Setting(f"model_auto_compact_token_limit = {compacts_at_tokens}", _CONFIG)

    def output_cap_setting(self, tokens: int) -> Setting | None:
        return Setting(f"tool_output_token_limit = {tokens}", _CONFIG)

    def server_off_setting(self, server: str) -> Setting | None:
        return Setting(f"[mcp_servers.{json.dumps(server)}]\nenabled = false", _CONFIG)

    def skill_off_setting(self, *skills: str) -> Setting | None:
        tables = (f"[[skills.config]]\nname = {json.dumps(skill)}\nenabled = false" for skill in skills)
        return Setting("\n".join(tables), _CONFIG)
