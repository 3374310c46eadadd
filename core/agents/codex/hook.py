"""Codex's hook events. Its hooks cannot replace a result or steer a compaction, only speak after one."""

import json
from typing import Any

from ctxtop.core.agents.hooks.events import AFTER_COMPACTION, HookEvent


class CodexEvent(HookEvent):
    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        if fields.get("hook_event_name") == "SessionStart" and fields.get("source") == "compact":
            self.kind = AFTER_COMPACTION

    def informing(self, text: str) -> str:
        return json.dumps(
            {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}
        )


EVENT = CodexEvent
