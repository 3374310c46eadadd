"""The fields of OpenCode's messages that reach the model or describe a call."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from ctxtop.core.model.records import Tokens, Usage

Milliseconds = Annotated[float, Meta(ge=0, le=1 << 44)]


class Times(Struct, gc=False):
    created: Milliseconds = 0
    completed: Milliseconds | None = None
    compacted: Milliseconds | None = None


class Cache(Struct, gc=False):
    read: Tokens = 0
    write: Tokens = 0


class Counts(Struct, gc=False):
    total: Tokens = None
    # Some gateways' figures make OpenCode store a negative remainder here. The sum is still right.
    input: Annotated[int, Meta(ge=-(1 << 40), le=1 << 40)] | None = 0
    output: Annotated[int, Meta(ge=-(1 << 40), le=1 << 40)] | None = 0
    reasoning: Tokens = 0
    cache: Cache = field(default_factory=Cache)

    @property
    def usage(self) -> Usage | None:
        read, written = self.cache.read or 0, self.cache.write or 0
        prompt, output = (self.input or 0) + read + written, self.output or 0
        # Versions differ on whether `output` includes reasoning. The total tells.
        if self.total is not None and self.total > prompt + output:
            output += self.reasoning or 0
        return Usage(prompt, max(output, 0), read, written) if prompt > 0 else None


class Failure(Struct, gc=False):
    name: str = ""


class Info(Struct, gc=False):
    """Of a message or, at the top of an export, of the session."""

    id: str = ""
    role: str = ""
    time: Times = field(default_factory=Times)
    model_id: str = field(default="", name="modelID")
    provider_id: str = field(default="", name="providerID")
    tokens: Counts | None = None
    summary: Any = None
    error: Failure | None = None
    directory: str = ""


class Metadata(Struct, rename="camel", gc=False):
    session_id: Any = None
    interrupted: Any = None
    output: Any = None


class State(Struct, gc=False):
    status: str = ""
    input: Any = None
    output: Any = None
    error: Any = None
    time: Times = field(default_factory=Times)
    metadata: Metadata | None = None
    attachments: "list[Part] | None" = None


class Part(Struct, gc=False):
    type: str = ""
    text: str = ""
    ignored: bool | None = None
    synthetic: bool | None = None
    mime: str = ""
    filename: str | None = None
    url: str = ""
    tool: str = ""
    call_id: str = field(default="", name="callID")
    state: State | None = None
    tokens: Counts | None = None
    auto: bool | None = None
    tail_start_id: str | None = None


class Message(Struct, gc=False):
    info: Info
    parts: list[Part] | None = None
