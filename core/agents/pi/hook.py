"""The events that ctxtop's Pi extension (`extension.js`) sends. It takes plain text as the answer."""

import os
from typing import Any

from ctxtop.core.agents.hooks.events import HookEvent, ToolOutput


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


EVENT = PiEvent
