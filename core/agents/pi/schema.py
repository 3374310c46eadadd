"""The fields of Pi's entries that bear on the window and the bill. msgspec skips the rest unparsed."""

from typing import Any

import msgspec
from msgspec import Struct

from ctxtop.core.agents.reading.usage import SignedTokens, Tokens, provider_usage
from ctxtop.core.model.records import Usage


class PiCost(Struct, gc=False):
    total: float | None = None


class PiUsage(Struct, rename="camel", gc=False):
    input: SignedTokens = 0
    output: SignedTokens = 0
    cache_read: Tokens = 0
    cache_write: Tokens = 0
    cache_write_1h: Tokens = msgspec.field(default=0, name="cacheWrite1h")
    cost: PiCost | None = None

    def neutral(self) -> Usage:
        return provider_usage(self.input, self.output, self.cache_read, self.cache_write, self.cache_write_1h)


class PiMessage(Struct, rename="camel", gc=False):
    role: str = ""
    content: Any = None
    model: str | None = None
    provider: str | None = None
    usage: PiUsage | None = None
    stop_reason: str | None = None
    tool_call_id: str = ""
    tool_name: str = ""
    is_error: bool | None = False
    command: str = ""
    output: str = ""
    exclude_from_context: bool | None = False
    custom_type: str = ""
    sections: dict[str, str | None] | None = None
    tools_added: list[dict[str, Any]] | None = None
    tools_removed: list[Any] | None = None

    @property
    def failed(self) -> bool:
        """Such a reply is not sent again, and its usage is not to be trusted."""
        return self.stop_reason in ("error", "aborted")


class PiEntry(Struct, rename="camel", gc=False):
    type: str = ""
    id: str | None = None
    parent_id: str | None = None
    timestamp: str = ""
    cwd: str = ""
    parent_session: str | None = None
    model_id: str | None = None
    message: PiMessage | None = None
    custom_type: str = ""
    content: Any = None
    summary: str = ""
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    tokens_before: Tokens = 0
    system_message: PiMessage | None = None
    target_id: str | None = None
    replacement: Any = None
    name: str | None = None
    thinking_level: str | None = None
    kind: str | None = None
    model: str | None = None
    usage: PiUsage | None = None


ENTRY = msgspec.json.Decoder(PiEntry, strict=False)
