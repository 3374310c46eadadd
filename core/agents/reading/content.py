"""Turning the JSON values in transcripts into the text, names and sizes that a person would see."""

import binascii
import io
import re
from typing import Any

import msgspec

from ctxtop.core.model.records import ToolUse

_COMMAND_KEYS = ("command", "cmd")
_SUBJECT_KEYS = (*_COMMAND_KEYS, "pattern", "query", "queries", "url", "skill", "description", "subject")
_FILE_KEYS = ("file_path", "path", "filePath", "notebook_path", "absolute_path")
_RANGE_KEYS = ("offset", "limit", "start_line", "end_line", "pages")
_READERS = frozenset({"read", "read_file", "view"})
_WRITERS = frozenset({"edit", "write", "multiedit", "notebookedit", "write_file", "replace"})
_PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: (.+)")
_SHELL_READ = re.compile(r"(?:cat|nl -ba|sed -n '?([\d,$]+)p'?) +([^\s|;&<>*$'\"-][^\s|;&<>*$'\"]*)")
_SUBJECT_CHARACTERS = 200
# JPEG puts its size after the metadata, which can be long.
_IMAGE_HEADER_CHARACTERS = 400_000


def text_of(value: Any) -> str:
    """A string is itself, a list its parts line by line, a text part its text, and the rest is JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(map(text_of, value))
    if isinstance(value, dict) and "type" in value and isinstance(value.get("text"), str):
        return text_of(value["text"])
    return "" if value is None else msgspec.json.encode(value).decode()


def server_of(name: str) -> str:
    return name[5:].rpartition("__")[0] if name.startswith("mcp__") else ""


def shell_command(arguments: dict[str, Any]) -> Any:
    return next((arguments[key] for key in _COMMAND_KEYS if arguments.get(key)), None)


def describe_tool_use(name: str, arguments: Any, call_id: str = "", cwd: str = "") -> ToolUse:
    """Name a call by its file, command or query. Agents mostly agree on what to call those."""
    server = server_of(name)

    def brief(text: str) -> str:
        """Paths are named from the session's folder."""
        if len(cwd) > 1 and cwd in text:
            text = text.replace(f"cd {cwd} && ", "").replace(f"{cwd}/", "").replace(f"{cwd}\\", "")
        return text[:_SUBJECT_CHARACTERS]

    if isinstance(arguments, str):
        try:
            arguments = msgspec.json.decode(arguments)
        except (ValueError, RecursionError):
            if patched := _PATCHED_FILE.search(arguments):
                return ToolUse(name, server, brief(patched[1]), patched[1], writes=True, id=call_id)
    if not isinstance(arguments, dict):
        return ToolUse(name, server, brief(text_of(arguments)), id=call_id)

    for key in _SUBJECT_KEYS:
        if value := arguments.get(key):
            if isinstance(value, list) and value[1:2] in (["-lc"], ["-c"]):
                value = value[2:]
            subject = brief(text_of(value))
            if key in _COMMAND_KEYS and (read := _SHELL_READ.fullmatch(subject)):
                return ToolUse(name, server, subject, read[2], reads=True, part=read[1] or "", id=call_id)
            return ToolUse(name, server, subject, id=call_id)
    for key in _FILE_KEYS:
        if isinstance(file := arguments.get(key), str):
            kind = name.lower()
            part = " ".join([f"{key} {arguments[key]}" for key in _RANGE_KEYS if arguments.get(key)])
            return ToolUse(name, server, brief(file), file, kind in _READERS, kind in _WRITERS, part, call_id)
    first = next((value for value in arguments.values() if isinstance(value, str)), "")
    return ToolUse(name, server, brief(first), id=call_id)


def image_pixels(data: str) -> tuple[int, int] | None:
    """The size of an image given as base64 or as a data URL; None if it cannot be read."""
    import imagesize

    start = data.find(",", 0, 100) + 1
    try:
        header = binascii.a2b_base64(data[start : start + _IMAGE_HEADER_CHARACTERS])
        width, height = imagesize.get(io.BytesIO(header))
    except ValueError:
        return None
    return (int(width), int(height)) if width > 0 and height > 0 else None


def tag_name(text: str) -> str:
    """`environment context` for a text that opens with `<environment_context>`; else nothing."""
    found = re.match(r"\s*<([A-Za-z][\w -]{2,40})>", text)
    return re.sub("[_-]", " ", found[1]).lower() if found else ""
