"""Where Cline compacts, and what it keeps. Its models' windows are beside its keys, and are not read."""

from ctxtop.core.agents.settings.setup import Setup
from ctxtop.core.model.records import Retention

RECENT_TOKENS = 20_000
"""What a compaction keeps, by Cline's own estimate."""
CHARACTERS_PER_TOKEN = 3
"""That estimate, which it makes from a message's JSON."""
CUT_VARIABLE = "CLINE_MESSAGE_BUILDER_MAX_TOOL_RESULT_CHARS"

_TRIGGER_SHARE = 0.9
# Cline's list of models gives each a limit on input. That is the whole window, except for these GPT models.
_GPT_INPUT_LIMITS = {400_000: 272_000, 1_050_000: 922_000}


class ClineSetup(Setup):
    def compacts_at(self, window_tokens: int) -> int:
        input_limits = _GPT_INPUT_LIMITS if "gpt-" in self.origin.model else {}
        return int(input_limits.get(window_tokens, window_tokens) * _TRIGGER_SHARE)

    def retention(self, history_tokens: int) -> Retention:
        return Retention(summary_tokens=1000, recent_tokens=RECENT_TOKENS * CHARACTERS_PER_TOKEN // 4)
