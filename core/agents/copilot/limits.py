"""Where Copilot CLI compacts. Recent versions state the window in the session itself."""

import contextlib
import os
import shlex

from ctxtop.core.agents.setup import SHELL_PROFILE, Setting, Setup
from ctxtop.core.model.retention import Retention

_SHARE_VARIABLE = "COPILOT_BACKGROUND_COMPACTION_THRESHOLD"
_USUAL_SHARE = 0.8
_BLOCKING_SHARE = 0.95


class CopilotSetup(Setup):
    def has_makers_limits(self) -> bool:
        return False

    def compacts_at(self, window_tokens: int) -> int:
        share = _USUAL_SHARE
        with contextlib.suppress(ValueError):
            share = float(os.environ.get(_SHARE_VARIABLE, ""))
        return int(window_tokens * (share if 0 < share <= 1 else _USUAL_SHARE))

    def retention(self, history_tokens: int) -> Retention:
        """Every prompt is kept word for word."""
        return Retention(summary_tokens=4000, user_tokens=max(history_tokens, 0))

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        share = round(compacts_at_tokens / window_tokens, 3)
        if not 0 < share < _BLOCKING_SHARE:
            return None
        return Setting(f"export {_SHARE_VARIABLE}={share}", SHELL_PROFILE)

    def server_off_setting(self, server: str) -> Setting | None:
        return Setting(f"/mcp disable {shlex.quote(server)}")
