"""The fields of Gemini CLI's records that reach the model or describe a call."""

from typing import Any

from msgspec import Struct, field

from ctxtop.core.model.records import Tokens


class Counts(Struct, gc=False):
    input: Tokens = 0
    output: Tokens = 0
    cached: Tokens = 0
    thoughts: Tokens = 0


class ToolCall(Struct, rename="camel", gc=False):
    id: str = ""
    name: str = ""
    args: Any = None
    result: Any = None
    agent_id: str | None = None


class Record(Struct, rename="camel", gc=False):
    """A message, the session's own fields, or a change to either."""

    id: str | None = None
    type: str = ""
    timestamp: str = ""
    content: Any = None
    tool_calls: list[ToolCall] | None = None
    tokens: Counts | None = None
    model: str | None = None

    session_id: str | None = None
    messages: "list[Record] | None" = None

    set: "Record | None" = field(default=None, name="$set")
    rewind_to: str | None = field(default=None, name="$rewindTo")
    patch: "Record | None" = field(default=None, name="$patch")
    updates: "list[Record] | None" = None
    remove_ids: list[str] | None = None
    order_ids: list[str] | None = None
