"""Where Cline compacts, and what it keeps. Its models' windows are beside its keys, and are not read."""

from ctxtop.core.agents.setup import SHELL_PROFILE, Setting, Setup
from ctxtop.core.model.retention import Retention

RECENT_TOKENS = 20_000
"""What a compaction keeps, by Cline's own estimate."""
CHARACTERS_PER_TOKEN = 3
"""That estimate, which it makes from a message's JSON."""
CUT_VARIABLE = "CLINE_MESSAGE_BUILDER_MAX_TOOL_RESULT_CHARS"

_INPUT_SHARE = 0.9
_TRIGGER_SHARE = 0.9


class ClineSetup(Setup):
    def compacts_at(self, window_tokens: int) -> int:
        return int(window_tokens * _INPUT_SHARE * _TRIGGER_SHARE)

    def retention(self, history_tokens: int) -> Retention:
        return Retention(summary_tokens=1000, recent_tokens=RECENT_TOKENS * CHARACTERS_PER_TOKEN // 4)

    def output_cap_setting(self, tokens: int) -> Setting | None:
        return Setting(f"export {CUT_VARIABLE}={tokens * 4}", SHELL_PROFILE)
