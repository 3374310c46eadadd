"""The fields of Codex's rollout records that bear on the window. msgspec skips the rest unparsed."""

from datetime import datetime
from typing import Any

from msgspec import Raw, Struct, field, json

from ctxtop.core.agents.reading.usage import SignedTokens, Tokens
from ctxtop.core.model.records import parse_time


class CodexUsage(Struct, gc=False):
    input_tokens: SignedTokens = 0
    cached_input_tokens: Tokens = 0
    cache_write_input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    total_tokens: Tokens = 0


class TokenInfo(Struct, gc=False):
    last_token_usage: CodexUsage | None = None
    total_token_usage: CodexUsage | None = None
    model_context_window: Tokens = 0


class LimitWindow(Struct, gc=False):
    used_percent: float
    window_minutes: int | None = None
    resets_at: float | str | None = None
    resets_in_seconds: float | None = None

    def reset_time(self, seen: datetime) -> float | None:
        """As a Unix time, whichever way this version of Codex gives it."""
        if self.resets_in_seconds is not None:
            return seen.timestamp() + self.resets_in_seconds
        if isinstance(self.resets_at, str):
            time = parse_time(self.resets_at)
            return time.timestamp() if time else None
        return self.resets_at


class RateLimits(Struct, gc=False):
    limit_id: str | None = None
    primary: LimitWindow | None = None
    secondary: LimitWindow | None = None


class HistoryBase(Struct):
    thread_id: str
    end_byte_offset: int


class Labels(Struct):
    content_item_kinds: list[str | None] | None = None


class CompletedItem(Struct, gc=False):
    type: str = ""
    id: str = ""
    status: str | None = None
    command: Any = None
    cwd: Any = None
    process_id: Any = None
    exit_code: int | None = None
    aggregated_output: str | None = None
    server: str | None = None
    tool: Any = None
    arguments: Any = None
    result: Any = None
    changes: Any = None


class ThreadSettings(Struct, gc=False):
    service_tier: str | None = None


class CodexPayload(Struct, gc=False):
    type: str = ""
    # Items of the history.
    role: str | None = None
    content: Any = None
    summary: Any = None
    name: str | None = None
    namespace: str | None = None
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    tools: Any = None
    author: str | None = None
    recipient: str | None = None
    item: CompletedItem | None = None
    labels: Labels | None = field(default=None, name="internal_chat_message_metadata_passthrough")
    # The session and its turns.
    id: str | None = None
    cwd: str | None = None
    model: str | None = None
    source: Any = None
    base_instructions: Any = None
    dynamic_tools: list[dict[str, Any]] | None = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    history_base: HistoryBase | None = None
    turn_id: str | None = None
    cli_version: str | None = None
    model_provider: str | None = None
    thread_name: str | None = None
    effort: Any = None
    thread_settings: ThreadSettings | None = None
    error: Any = None
    num_turns: int = 0
    model_context_window: Tokens = 0
    # Usage and compaction.
    info: TokenInfo | None = None
    rate_limits: Raw = Raw(b"null")
    """Decoded apart, so that a change in its form does not cost the call that it comes with."""
    usage: CodexUsage | None = None
    response_id: str | None = None
    message: Any = None
    replacement_history: "list[CodexPayload] | None" = None
    compaction_response_id: str | None = None


class CodexMetadata(Struct, gc=False):
    compaction_output: bool | None = False
    fallback_token_limit_override: Tokens = None
    """The most of a tool's output that is sent, at four bytes a token."""


class CodexRecord(Struct, gc=False):
    type: str = ""
    timestamp: str | None = None
    payload: CodexPayload | None = None
    metadata: CodexMetadata | None = None


RECORD = json.Decoder(CodexRecord, strict=False)
_RATE_LIMITS = json.Decoder(RateLimits | None, strict=False)


def rate_limits_of(event: CodexPayload) -> RateLimits | None:
    try:
        limits: RateLimits | None = _RATE_LIMITS.decode(event.rate_limits)
    except ValueError:
        return None
    return limits


def usage_of(record: CodexRecord) -> CodexUsage | None:
    """The usage that a record gives for a real call. Codex's own estimates have no input tokens."""
    payload = record.payload
    usage = payload and (payload.usage or (payload.info and payload.info.last_token_usage))
    return usage if usage and (usage.input_tokens or usage.cached_input_tokens) else None
