"""OpenCode 2's messages, put into the shape that version 1 gave them, so that one reader serves both."""

from typing import Any

from ctxtop.core.agents.json_values import at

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
