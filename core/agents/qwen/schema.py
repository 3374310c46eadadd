"""The fields of Qwen Code's records that reach the model or describe a call."""

from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from ctxtop.core.agents.reading.usage import SignedTokens, Tokens, inclusive_usage
from ctxtop.core.model.records import Usage


class QwenUsage(Struct, rename="camel", gc=False):
    prompt_token_count: SignedTokens = 0
    """The cache included."""
    candidates_token_count: SignedTokens = 0
    cached_content_token_count: Tokens = 0
    thoughts_token_count: Tokens = 0
    total_token_count: SignedTokens = 0

    def neutral(self) -> Usage:
        prompt = self.prompt_token_count or 0
        output = self.candidates_token_count or 0
        # Providers differ on whether the output includes thoughts. The total tells.
        if (self.total_token_count or 0) > prompt + output:
            output += self.thoughts_token_count or 0
        return inclusive_usage(prompt, output, self.cached_content_token_count)


class QwenMessage(Struct, gc=False):
    role: str = ""
    parts: list[Any] | None = None


class QwenRecord(Struct, rename="camel", gc=False):
    uuid: str = ""
    parent_uuid: str | None = None
    type: str = ""
    subtype: str | None = None
    session_id: str = ""
    timestamp: str = ""
    cwd: str = ""
    version: str = ""
    agent_id: str | None = None
    forked_from: Any = None
    model: str | None = None
    message: QwenMessage | None = None
    usage_metadata: QwenUsage | None = None
    context_window_size: Tokens = 0
    system_payload: Raw = Raw(b"{}")

    @property
    def is_typed(self) -> bool:
        return self.type == "user" and self.subtype in (None, "mid_turn_user_message", "realtime_message")


class QwenCompression(Struct, rename="camel", gc=False):
    original_token_count: Tokens = 0
    compression_status: int = 1
    trigger_reason: str | None = None


class QwenTelemetry(Struct, gc=False):
    name: str = field(default="", name="event.name")
    prompt_id: str | None = None
    input_token_count: SignedTokens = 0
    output_token_count: SignedTokens = 0
    cached_content_token_count: Tokens = 0

    @property
    def is_summary(self) -> bool:
        return self.name == "qwen-code.api_response" and (self.prompt_id or "").startswith("compress-")

    def neutral(self) -> Usage:
        return inclusive_usage(
            self.input_token_count, self.output_token_count, self.cached_content_token_count
        )


class QwenPayload(Struct, rename="camel", gc=False):
    info: QwenCompression = field(default_factory=QwenCompression)
    compressed_history: list[QwenMessage] | None = None
    ui_event: QwenTelemetry | None = None
    custom_title: str | None = None


RECORD = msgspec.json.Decoder(QwenRecord, strict=False)
PAYLOAD = msgspec.json.Decoder(QwenPayload, strict=False)
