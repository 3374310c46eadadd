"""The fields of OpenCode's messages that reach the model or describe a call, in version 1's shape."""

from typing import Any

from msgspec import Struct, field

from ctxtop.core.agents.reading.usage import SignedTokens, Tokens, provider_usage
from ctxtop.core.agents.timestamps import Milliseconds
from ctxtop.core.model.records import Usage


class OpenCodeTimes(Struct, gc=False):
    created: Milliseconds = 0
    completed: Milliseconds | None = None
    compacted: Milliseconds | None = None


class OpenCodeCache(Struct, gc=False):
    read: Tokens = 0
    write: Tokens = 0


class OpenCodeCounts(Struct, gc=False):
    total: SignedTokens = None
    input: SignedTokens = 0
    output: SignedTokens = 0
    reasoning: Tokens = 0
    cache: OpenCodeCache = field(default_factory=OpenCodeCache)
    reasoning_apart: bool = False
    """Known to be so, as in version 2."""

    def neutral(self) -> Usage:
        output = self.output or 0
        cache = self.cache
        without_reasoning = (self.input or 0) + (cache.read or 0) + (cache.write or 0) + output
        # Releases of version 1 differ on whether `output` includes reasoning. The total tells.
        if self.reasoning_apart or (self.total or 0) > without_reasoning:
            output += self.reasoning or 0
        return provider_usage(self.input, output, cache.read, cache.write)


class OpenCodeFailure(Struct, gc=False):
    name: str = ""


class OpenCodeRevert(Struct, frozen=True, gc=False):
    """An undo. The messages from this one on stay stored until the person writes again."""

    message_id: str = field(default="", name="messageID")
    part_id: str | None = field(default=None, name="partID")


class OpenCodePlace(Struct, gc=False):
    cwd: str = ""


class OpenCodeInfo(Struct, gc=False):
    """Of a message or, at the top of an export, of the session."""

    id: str = ""
    role: str = ""
    time: OpenCodeTimes = field(default_factory=OpenCodeTimes)
    model_id: str = field(default="", name="modelID")
    provider_id: str = field(default="", name="providerID")
    variant: str | None = None
    agent: str | None = None
    tokens: OpenCodeCounts | None = None
    cost: float | None = None
    summary: Any = None
    error: OpenCodeFailure | None = None
    path: OpenCodePlace | str | None = None

    directory: str = ""
    title: str | None = None
    version: str = ""
    revert: OpenCodeRevert | None = None


class OpenCodeMetadata(Struct, gc=False):
    interrupted: Any = None
    output: Any = None
    exit: Any = None


class OpenCodeToolState(Struct, gc=False):
    status: str = ""
    input: Any = None
    output: Any = None
    error: Any = None
    time: OpenCodeTimes = field(default_factory=OpenCodeTimes)
    metadata: OpenCodeMetadata | None = None
    attachments: "list[OpenCodePart] | None" = None


class OpenCodePart(Struct, gc=False):
    type: str = ""
    text: str = ""
    ignored: bool | None = None
    synthetic: bool | None = None
    mime: str = ""
    filename: str | None = None
    url: str = ""
    tool: str = ""
    call_id: str = field(default="", name="callID")
    state: OpenCodeToolState | None = None
    tokens: OpenCodeCounts | None = None
    cost: float | None = None
    auto: bool | None = None
    tail_start_id: str | None = None


class OpenCodeMessage(Struct, gc=False):
    info: OpenCodeInfo
    parts: list[OpenCodePart] | None = None
