"""The fields of Claude Code's records that bear on the window. msgspec skips the rest unparsed."""

from typing import Any

from msgspec import Raw, Struct, field, json

from ctxtop.core.agents.reading.usage import AnthropicUsage


class ClaudePart(Struct, gc=False):
    type: str = ""
    text: str | None = ""
    thinking: str | None = ""
    signature: Raw = Raw()
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = False
    source: Any = None


class ClaudeMessage(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[ClaudePart] | None = None
    usage: AnthropicUsage | None = None
    stop_reason: str | None = None
    diagnostics: Any = None


class ProgressData(Struct, rename="camel", gc=False):
    hook_name: str | None = None
    agent_id: str | None = None
    message: Raw = Raw()
    """For a sub-agent's progress, one of its records. Other kinds of progress have other things here."""


class ReplyUsage(Struct, gc=False):
    id: str = ""
    model: str = ""
    usage: AnthropicUsage | None = None


class RepeatedRecord(Struct, gc=False):
    timestamp: str = ""
    message: ReplyUsage | None = None


class ClaudeRecord(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    request_session_id: str | None = None
    forked_from: Any = None
    timestamp: str | None = None
    cwd: str | None = None
    version: str | None = None
    entrypoint: str | None = None
    is_sidechain: bool | None = False
    is_display_only: bool | None = False
    is_meta: bool | None = False
    is_compact_summary: bool | None = False
    message: ClaudeMessage | None = None
    content: Any = None
    attachment: dict[str, Any] | None = None
    rendered: list[dict[str, Any]] | None = None
    compact_metadata: dict[str, Any] | None = None
    microcompact_metadata: dict[str, Any] | None = None
    context_usage: dict[str, Any] | None = None
    shape: dict[str, Any] | None = None
    replacements: list[dict[str, Any]] | None = None
    parent_session_id: str | None = None
    parent_last_uuid: str | None = None
    custom_title: str | None = None
    ai_title: str | None = None
    data: ProgressData | None = None
    origin: Any = None
    effort: Any = None
    permission_mode: str | None = None
    is_api_error_message: bool | None = False
    total_cost_usd: float | None = field(default=None, name="totalCostUSD")
    relocated_cwd: str | None = None


UNSENT_TYPES = frozenset(
    {
        "agent-color",
        "agent-name",
        "agent-setting",
        "api-request",
        "api-request-blob",
        "api-request-route",
        "atis-latch",
        "attribution-snapshot",
        "bridge-session",
        "call-started",
        "cost-state",
        "declined-call",
        "last-prompt",
        "mode",
        "permission-mode",
        "pr-link",
        "progress",
        "queue-operation",
        "relocated",
        "summary",
        "tag",
        "tools-used",
        "worktree-state",
    }
)


def is_unsent(kind: str) -> bool:
    return kind in UNSENT_TYPES or kind.startswith("file-history-") or kind.endswith("-title")


RECORD = json.Decoder(ClaudeRecord, strict=False)
REPEATED_RECORD = json.Decoder(RepeatedRecord, strict=False)
