"""Claude Code's hook events, and the answers that it takes."""

import os

from ctxtop.core.agents.hooks import events
from ctxtop.core.agents.hooks.events import SERVER, HookEvent, ToolOutput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ctxtop.core.agents.hooks.at_prompt import PromptState

OWN_TOOLS = f"mcp__{SERVER}__"
SEARCH_TOOL = f"{OWN_TOOLS}search"
ALLOWED_TOOLS = (SEARCH_TOOL, f"{OWN_TOOLS}get")
"""`index` reads files that the agent has not, so it keeps its approval prompt."""
SHELLS = ("Bash", "PowerShell")
MATCHERS = {
    "PostToolUse": "^(Read|Bash|PowerShell|WebFetch|WebSearch|mcp__.*)$",
    "PreToolUse": f"{OWN_TOOLS}.*",
    "PreCompact": "",
    "SessionStart": "compact",
}

_PARTIAL_READ = ("offset", "limit", "pages", "allow_large")
# A shell's output that Claude Code saves to a file is sent as a preview of about this length.
_PREVIEW_CHARACTERS = 2300


class ClaudeCodeEvent(HookEvent):
    def __init__(self, fields: "dict[str, Any]") -> None:
        super().__init__(fields)
        self.tool: str = fields.get("tool_name") or ""
        self.first_folder = os.environ.get("CLAUDE_PROJECT_DIR", "")
        if sub_agent := fields.get("agent_id"):
            self.session = f"{self.session}/{sub_agent}"
            folder = self.transcript.removesuffix(".jsonl")
            self.transcript = folder and os.path.join(folder, "subagents", f"agent-{sub_agent}.jsonl")
        self.model = fields.get("model") or ""
        self.window_tokens = (fields.get("context_window") or {}).get("context_window_size") or 0

        name = fields.get("hook_event_name")
        is_own = self.tool.startswith(OWN_TOOLS)
        if name == "PostToolUse" and not is_own:
            self.kind = events.TOOL_RESULT
        elif name == "PreToolUse" and is_own:
            self.kind = events.OWN_TOOL_CALL
        elif name == "PreCompact":
            self.kind = events.BEFORE_COMPACTION
        elif name == "SessionStart" and fields.get("source") == "compact":
            self.kind = events.AFTER_COMPACTION
        elif fields.get("kind") == events.AT_PROMPT:  # From the mod, `mod.jsx`.
            self.kind = events.AT_PROMPT

    def output(self) -> ToolOutput | None:
        asked = self.fields.get("tool_input") or {}
        response = self.fields["tool_response"]
        if self.tool == "Read":
            return self._read(asked, response)
        if self.tool in SHELLS:
            return self._shell(asked, response)
        if self.tool == "WebFetch":
            text = response["result"]
        elif self.tool == "WebSearch":
            text = "\n".join(map(_search_result, response["results"]))
        elif self.tool.startswith("mcp__") and isinstance(response, str):
            text = response
        elif self.tool.startswith("mcp__") and isinstance(response, list):
            text = "\n".join(block["text"] for block in response if block.get("type") == "text")
        else:
            return None
        arguments = " ".join(map(str, asked.values()))
        return ToolOutput(text, tool=self.tool.rpartition("__")[2], arguments=arguments)

    def _read(self, asked: "dict[str, Any]", response: "dict[str, Any]") -> ToolOutput | None:
        is_partial = any(asked.get(key) is not None and asked[key] is not False for key in _PARTIAL_READ)
        if is_partial or response.get("type") != "text":
            return None
        path = os.path.join(self.cwd, os.path.expanduser(asked["file_path"]))
        read = response["file"]
        whole_in = path if read.get("numLines", 0) < read.get("totalLines", 0) else ""
        return ToolOutput(read["content"], tool=self.tool, file=path, whole_in=whole_in)

    def _shell(self, asked: "dict[str, Any]", response: "dict[str, Any]") -> ToolOutput | None:
        if response.get("isImage") or response.get("interrupted"):
            return None
        saved = response.get("persistedOutputPath") or ""
        return ToolOutput(
            response["stdout"],
            tool=self.tool,
            command=asked["command"],
            whole_in=saved,
            sent_characters=_PREVIEW_CHARACTERS if saved else None,
        )

    def replacing(self, text: str) -> str:
        """Claude Code drops a replacement that lacks the shape of the tool's own result."""
        response = self.fields["tool_response"]
        if self.tool == "Read":
            lines = text.count("\n") + 1
            read = {"content": text, "startLine": 1, "numLines": lines, "totalLines": lines}
            response = {**response, "file": {"filePath": response["file"].get("filePath"), **read}}
        elif self.tool in SHELLS:
            kept = {key: value for key, value in response.items() if not key.startswith("persistedOutput")}
            response = {**kept, "stdout": text}
        elif self.tool == "WebFetch":
            response = {**response, "result": text}
        elif self.tool == "WebSearch":
            response = {**response, "results": [text]}
        else:
            blocks = response if isinstance(response, list) else []
            response = [{"type": "text", "text": text}, *(b for b in blocks if b.get("type") != "text")]
        return self.answer(updatedToolOutput=response)

    def informing(self, text: str) -> str:
        return text if self.kind == events.BEFORE_COMPACTION else self.answer(additionalContext=text)

    def prompt_state(self) -> "PromptState":
        from datetime import datetime

        from ctxtop.core.agents.hooks.at_prompt import QuotaReading
        from ctxtop.core.model.quota import FIVE_HOURS, WEEK

        usage = self.fields.get("usage") or {}
        expires_ms = (usage.get("promptCache") or {}).get("expiresAt")
        lengths = {"five_hour": FIVE_HOURS, "seven_day": WEEK}
        quotas = []
        for limit in usage.get("rateLimits") or ():
            if minutes := lengths.get(limit["kind"]):
                resets = limit.get("resetsAt")
                resets_at = datetime.fromisoformat(resets).timestamp() if resets else None
                quotas.append(QuotaReading(minutes, limit["percentUsed"], resets_at))
        state = super().prompt_state()
        return state._replace(
            cache_expires_at=expires_ms / 1000 if expires_ms else None,
            quotas=tuple(quotas),
        )

    def answer(self, **output: object) -> str:
        import json

        return json.dumps({"hookSpecificOutput": {"hookEventName": self.fields["hook_event_name"], **output}})


def _search_result(result: "str | dict[str, Any]") -> str:
    if isinstance(result, str):
        return result
    return "\n".join(f"{link['title']} {link['url']}" for link in result["content"])


EVENT = ClaudeCodeEvent
