"""The events that ctxtop's Pi extension (`extension.js`) sends."""

import os
from typing import Any

from ctxtop.core.agents.hooks.at_prompt import PromptState
from ctxtop.core.agents.hooks.events import HookEvent, ToolOutput
from ctxtop.core.agents.hooks.processes import has_detached_job

KEYS = {"compact": "alt+c", "later": "alt+l"}
"""Pi binds neither. A bare digit would be taken from the start of a prompt."""


class PiEvent(HookEvent):
    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.kind = fields.get("kind", "")

    def output(self) -> ToolOutput | None:
        tool = self.fields["tool"]
        asked = self.fields["input"]
        text = self.fields["text"]
        details = self.fields.get("details") or {}
        if tool == "read":
            if asked.get("offset") is not None or asked.get("limit") is not None:
                return None
            path = os.path.join(self.cwd, os.path.expanduser(asked["path"]))
            return ToolOutput(text, tool=tool, file=path, whole_in=path if details.get("truncation") else "")
        if tool in ("bash", "powershell"):
            saved = details.get("fullOutputPath") or ""
            return ToolOutput(text, tool=tool, command=asked["command"], whole_in=saved)
        if tool.startswith("mcp__"):
            arguments = " ".join(map(str, asked.values()))
            return ToolOutput(text, tool=tool.rpartition("__")[2], arguments=arguments)
        return None

    def prompt_state(self) -> PromptState:
        """Pi keeps no list of background jobs, but its shell marks what it starts with the session's id."""
        state = super().prompt_state()._replace(keys=(KEYS["compact"], KEYS["later"]))
        if not state.auto_compact:
            return state
        return state._replace(has_jobs=has_detached_job("PI_SESSION_ID", self.session, self.fields["pid"]))


EVENT = PiEvent
