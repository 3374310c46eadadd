"""The fields of OpenCode's messages that reach the model or describe a call, in both versions."""

from typing import Any

from msgspec import Struct, field

from ctxtop.core.agents.reading.content import Milliseconds
from ctxtop.core.agents.reading.usage import SignedTokens, Tokens, provider_usage
from ctxtop.core.base.json_values import at
from ctxtop.core.model.records import Usage

# Messages and their parts.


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


# OpenCode 2's messages, put into the shape that version 1 gave them, so that one reader serves both.

Json = dict[str, Any]


def as_version1(message: Json) -> Json:
    """`info` and `parts`, from a message that has its `type`."""
    kind = message["type"]
    info = {"id": message.get("id") or "", "role": "user", "time": message.get("time") or {}}
    parts: list[Json] = []
    match kind:
        case "user":
            parts.append({"type": "text", "text": message.get("text") or ""})
            parts += [_file(file) for file in message.get("files") or ()]
            parts += [_injected(skill["text"]) for skill in message.get("skills") or () if skill.get("text")]
        case "synthetic" | "system" | "skill":
            parts.append(_injected(message["text"]))
        case "shell":
            if not at(message, "metadata", "background"):
                parts.append(_injected(f"{message['command']}\n{at(message, 'output', 'output') or ''}"))
        case "location-switched":
            info["path"] = {"cwd": message["location"]["directory"]}
        case "assistant":
            info |= _reply_info(message)
            parts = [_tool(part) if part["type"] == "tool" else part for part in message.get("content") or ()]
        case "compaction":
            info |= _reply_info(message) | {"summary": True}
            recent = message.get("recent") or at(message, "metadata", "recent")
            parts.append({"type": "compaction", "auto": message.get("reason") == "auto"})
            parts += [{"type": "text", "text": text} for text in (message.get("summary"), recent) if text]
        case _:
            info["role"] = kind
    return {"info": info, "parts": parts}


def is_unfinished(message: Json) -> bool:
    """Whether OpenCode is still writing it."""
    if message["type"] == "assistant":
        return not (message.get("tokens") or message.get("error") or message["time"].get("completed"))
    return message.get("status") == "running" and not at(message, "metadata", "background")


def _injected(text: str) -> Json:
    return {"type": "text", "text": text, "synthetic": True}


def _file(file: Json) -> Json:
    mime = file.get("mime") or ""
    data = file.get("data") or file.get("uri") or ""
    # Version 1 puts a text file's content in a part of its own. Here it is only in the attachment.
    return {
        "type": "file",
        "mime": mime if mime.startswith("image/") else "file",
        "url": data,
        "filename": file.get("name"),
    }


def _reply_info(message: Json) -> Json:
    model = message.get("model") or {}
    tokens = message.get("tokens")
    error = message.get("error")
    return {
        "role": "assistant",
        "modelID": model.get("id") or "",
        "providerID": model.get("providerID") or "",
        "variant": model.get("variant"),
        "agent": message.get("agent"),
        "cost": message.get("cost"),
        "tokens": tokens and tokens | {"reasoning_apart": True},
        "error": error and {"name": "MessageAbortedError" if error.get("type") == "aborted" else "Error"},
    }


def _tool(tool: Json) -> Json:
    old = tool["state"]
    content = old.get("content") or []
    texts = [part["text"] for part in content if part["type"] == "text"]
    state = {
        "status": old["status"],
        "input": old.get("input"),
        "output": "\n".join(texts) if content else old.get("output"),
        "error": at(old, "error", "message"),
        "metadata": {"exit": at(old, "metadata", "exit")},
        "attachments": [_file(part) for part in content if part["type"] == "file"],
    }
    return {"type": "tool", "tool": tool["name"], "callID": tool["id"], "state": state}
