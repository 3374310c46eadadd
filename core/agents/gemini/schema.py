"""The fields of Gemini CLI's records that reach the model or describe a call."""

from typing import Any

from msgspec import Struct, field

from ctxtop.core.agents.reading.usage import SignedTokens, Tokens, inclusive_usage
from ctxtop.core.model.records import Usage


class GeminiCounts(Struct, gc=False):
    input: SignedTokens = 0
    """The cache included."""
    output: SignedTokens = 0
    cached: Tokens = 0
    thoughts: Tokens = 0

    def neutral(self) -> Usage:
        usage = inclusive_usage(self.input, (self.output or 0) + (self.thoughts or 0), self.cached)
        usage.discarded = min(self.thoughts or 0, usage.output)
        return usage


class GeminiToolCall(Struct, rename="camel", gc=False):
    id: str = ""
    name: str = ""
    args: Any = None
    result: Any = None
    display_name: str | None = None


class GeminiRecord(Struct, rename="camel", gc=False):
    """A message, the session's own fields, or a change to either."""

    id: str | None = None
    type: str = ""
    timestamp: str = ""
    content: Any = None
    tool_calls: list[GeminiToolCall] | None = None
    thoughts: Any = None
    tokens: GeminiCounts | None = None
    model: str | None = None

    session_id: str | None = None
    kind: str | None = None
    summary: str | None = None
    messages: "list[GeminiRecord] | None" = None

    set: "GeminiRecord | None" = field(default=None, name="$set")
    rewind_to: str | None = field(default=None, name="$rewindTo")
    patch: "GeminiRecord | None" = field(default=None, name="$patch")
    updates: "list[GeminiRecord] | None" = None
    remove_ids: list[str] | None = None
    order_ids: list[str] | None = None
