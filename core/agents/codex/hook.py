"""Codex's hook events. Its hooks cannot replace a result, or start or steer a compaction. They only speak."""

import json
from typing import Any

from ctxtop.core.agents.hooks.at_prompt import PromptReply, PromptState
from ctxtop.core.agents.hooks.events import AFTER_COMPACTION, AT_PROMPT, HookEvent


class CodexEvent(HookEvent):
    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        name = fields.get("hook_event_name")
        if name == "SessionStart" and fields.get("source") == "compact":
            self.kind = AFTER_COMPACTION
        elif name == "Stop":
            self.kind = AT_PROMPT

    def informing(self, text: str) -> str:
        return json.dumps(
            {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}
        )

    def prompt_state(self) -> PromptState:
        return PromptState(event="turn_ended", has_keys=False, has_answered=True)

    def showing(self, reply: PromptReply) -> str:
        return json.dumps({"systemMessage": reply.message}) if reply.message else ""


EVENT = CodexEvent
