"""The fields of Claude Code's records that bear on the window. msgspec skips the rest unparsed."""

from typing import Any

from msgspec import Struct

from ctxtop.core.model.records import Tokens


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: Tokens = 0


class Usage(Struct, gc=False):
    input_tokens: Tokens = 0
    cache_creation_input_tokens: Tokens = 0
    cache_read_input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cache_creation: CacheCreation | None = None
    iterations: "list[Usage] | None" = None
    type: str = ""


class Part(Struct, gc=False):
    type: str = ""
    text: str | None = ""
    thinking: str | None = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = None
    is_error: bool | None = False
    source: Any = None


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Part] | None = None
    usage: Usage | None = None


class Record(Struct, rename="camel", gc=False):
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
    is_sidechain: bool | None = False
    is_meta: bool | None = False
    is_compact_summary: bool | None = False
    message: Message | None = None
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
        "call-started",
        "cost-state",
        "last-prompt",
        "mode",
        "permission-mode",
        "pr-link",
        "progress",
        "queue-operation",
        "summary",
        "tag",
        "tools-used",
        "worktree-state",
    }
)


def is_unsent(kind: str) -> bool:
    return kind in UNSENT_TYPES or kind.startswith("file-history-") or kind.endswith("-title")


def billed(message: Message) -> Usage | None:
    """The usage of the request that produced a message; None if no request was made."""
    usage = message.usage
    if usage is None or message.model == "<synthetic>":
        return None
    if usage.iterations and len(usage.iterations) > 1:
        # The top level can be a sum over retries and advisers.
        usage = next(
            (u for u in reversed(usage.iterations) if u.type in ("message", "fallback_message")), usage
        )
    return usage if prompt_tokens(usage) else None


def prompt_tokens(usage: Usage) -> int:
    return (
        (usage.input_tokens or 0)
        + (usage.cache_creation_input_tokens or 0)
        + (usage.cache_read_input_tokens or 0)
    )
