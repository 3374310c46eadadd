"""The fields of Copilot CLI's events that reach the model or describe a call."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from ctxtop.core.agents.reading.usage import InclusiveUsage, SignedTokens, Tokens


class CopilotEvent(Struct, rename="camel", gc=False):
    type: str = ""
    timestamp: str = ""
    agent_id: str | None = None
    """Set on a sub-agent's events, which lie among its parent's."""
    data: Raw = Raw(b"{}")
    """Left undecoded, since many events are of no interest and use the same names for other things."""

    def fields(self) -> "CopilotFields":
        return _FIELDS.decode(self.data)


class CopilotUsage(InclusiveUsage):
    model: str | None = None
    api_call_id: str | None = None
    max_prompt_tokens: Tokens = 0
    tool_token_count: Tokens = 0


class CopilotToolRequest(Struct, rename="camel", gc=False):
    tool_call_id: str = ""
    name: str = ""
    arguments: Any = None
    mcp_server_name: str | None = None


class CopilotMedia(Struct, rename="camel", gc=False):
    mime_type: str | None = None
    data: Any = None


class CopilotResult(Struct, rename="camel", gc=False):
    content: Any = None
    binary_results_for_llm: list[CopilotMedia] | None = None


class CopilotShellRun(Struct, rename="camel", gc=False):
    exit_code: int | None = None


class CopilotContext(Struct, gc=False):
    cwd: str = ""


class CopilotFields(Struct, rename="camel", gc=False):
    # The session.
    session_id: str | None = None
    copilot_version: str | None = None
    selected_model: str | None = None
    new_model: str | None = None
    reasoning_effort: str | None = None
    context: CopilotContext | None = None
    cwd: str | None = None
    # Messages.
    content: str | None = None
    transformed_content: str | None = None
    attachments: list[CopilotMedia] | None = None
    source: str | None = None
    delivery: str | None = None
    is_autopilot_continuation: bool | None = None
    role: str | None = None
    name: str | None = None
    # Replies.
    usage: CopilotUsage | None = None
    model: str | None = None
    api_call_id: str | None = None
    chunk_index: int | None = None
    output_tokens: SignedTokens = 0
    reasoning_text: str | None = None
    reasoning_opaque: Raw = Raw()
    tool_requests: list[CopilotToolRequest] | None = None
    # Tools and sub-agents.
    tool_call_id: str | None = None
    parent_tool_call_id: str | None = None
    tool_name: str | None = None
    arguments: Any = None
    success: bool | None = None
    result: CopilotResult | None = None
    error: Any = None
    shell_execution: CopilotShellRun | None = None
    agent_display_name: str | None = None
    # Compactions, and the client's own counts.
    trigger: str | None = None
    summary_content: str | None = None
    compaction_tokens_used: CopilotUsage | None = None
    token_limit: Tokens = 0
    system_tokens: Tokens = 0
    conversation_tokens: Tokens = 0
    tool_definitions_tokens: Tokens = 0

    @property
    def counted_tokens(self) -> int:
        """The window by the client's own count."""
        return sum(filter(None, (self.system_tokens, self.conversation_tokens, self.tool_definitions_tokens)))

    @property
    def is_typed(self) -> bool:
        """Whether a user message is the person's, or a parent agent's to its sub-agent."""
        is_injected = (self.source or "").startswith(("system", "skill-")) or self.is_autopilot_continuation
        return bool(self.content) and not is_injected


EVENT = msgspec.json.Decoder(CopilotEvent, strict=False)
_FIELDS = msgspec.json.Decoder(CopilotFields, strict=False)
