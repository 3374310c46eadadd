"""Turning the JSON values in transcripts into text, sizes, times and descriptions of tool calls."""

import binascii
import contextlib
import io
import re
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ctxtop.core.model.records import Pointer, Provenance
from ctxtop.core.model.shell import join_path
from ctxtop.core.model.tools import Todo, ToolKind, ToolUse

# Text, names and sizes.

_encode = msgspec.json.Encoder().encode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_OPENING_TAG = re.compile(r"\s*<([A-Za-z][\w -]{2,40})>")
_LISTED_SKILL = r"(?m)^- ([a-z\d][\w:./-]*?)(?:: .*(?:\n(?!- |#).+)*)?$"
# JPEG puts its size after the metadata, which can be long.
_IMAGE_HEADER_CHARACTERS = 400_000


def text_of(value: Any) -> str:
    """A string is itself, a list its parts line by line, a text part its text, and the rest is JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(map(text_of, value))
    if isinstance(value, dict) and "type" in value and isinstance(text := value.get("text"), str):
        return text
    return "" if value is None else _encode(value).decode()


def listed_skills(text: str) -> Provenance:
    """From a list with an item `- name: description` for each skill."""
    items = list(re.finditer(_LISTED_SKILL, text))
    return Provenance("skills", tuple(item[1] for item in items), tuple(len(item[0]) for item in items))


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
    found = _OPENING_TAG.match(text)
    return found[1].replace("_", " ").replace("-", " ").lower() if found else ""


# Times that agents write as numbers.

Milliseconds = Annotated[float, Meta(ge=0, le=1 << 44)]
"""Since 1970."""


def iso_time(milliseconds: float | None) -> str:
    """As the neutral records give a time. Empty for none."""
    if not milliseconds:
        return ""
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")


# Describing a tool call from its name and arguments, on which agents mostly agree.

_COMMAND_KEYS = ("command", "cmd", "commands")
_SUBJECT_KEYS = (*_COMMAND_KEYS, "pattern", "query", "queries", "url", "skill", "description", "subject")
_FILE_KEYS = ("file_path", "path", "filePath", "notebook_path", "absolute_path", "paths", "files")
_FOLDER_KEYS = ("workdir", "cwd", "directory", "dir_path")
_RANGE_KEYS = ("offset", "limit", "start_line", "end_line", "view_range", "pages")
_TODO_KEYS = ("content", "step", "description", "title", "text")
# Names that mean the same in several agents. A reader adds its own in `tool_kinds`.
_COMMON_KINDS = {
    name: kind
    for kind, names in {
        ToolKind.SHELL: "bash shell powershell exec_command shell_command run_shell_command",
        ToolKind.READ: "read read_file view",
        ToolKind.EDIT: "edit write multiedit write_file replace apply_patch",
        ToolKind.SEARCH: "grep glob find ls list list_directory grep_search",
        ToolKind.WEB: "webfetch websearch web_fetch web_search",
        ToolKind.TODO: "todowrite todo_write write_todos update_plan",
        ToolKind.SUBAGENT: "task agent",
        ToolKind.SKILL: "skill",
        ToolKind.QUESTION: "question ask_user",
    }.items()
    for name in names.split()
}
# Tools that wait for a command or a sub-agent. One that is given characters to type does more than that.
_POLLS = (
    *("write_stdin", "wait", "wait_agent", "taskoutput", "bashoutput", "agentoutputtool"),
    *("read_bash", "read_powershell", "read_agent"),
)
_PATCHED_FILE = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*\S)"
_SUBJECT_CHARACTERS = 200


def server_of(name: str) -> str:
    """A tool's own name may start with or hold `__`. Each of Codex's apps counts as a server."""
    found = name.startswith("mcp__") and re.match(r"mcp__((?:codex_apps__)?.+?)__", name)
    return found[1] if found else ""


def tool_named(name: str) -> ToolUse:
    """A tool as its definition gives it."""
    return ToolUse(name, server_of(name))


def describe_tool_use(
    name: str,
    arguments: Any,
    call_id: str = "",
    cwd: str = "",
    *,
    server: str = "",
    kind: ToolKind | None = None,
) -> ToolUse:
    """`server` and `kind` are for an agent whose name for the tool does not tell them."""
    server = server or server_of(name)
    kind = kind or (ToolKind.MCP if server else _COMMON_KINDS.get(name.lower())) or ToolKind.OTHER
    if not isinstance(arguments, dict):
        arguments = _as_object(arguments, "command" if kind is ToolKind.SHELL else "input")

    if kind is ToolKind.SHELL and (command := _first(arguments, _COMMAND_KEYS)):
        command = command if isinstance(command, str) else _command_line(command)
        where = _first(arguments, _FOLDER_KEYS)
        folder = join_path(cwd, where) if where != cwd and isinstance(where, str) else cwd
        if not command.startswith("apply_patch"):
            return ToolUse(name, server, _brief(command, cwd), call_id, kind, command, folder)
        kind = ToolKind.EDIT
        arguments = {"input": command}
        cwd = folder
    if kind in (ToolKind.READ, ToolKind.EDIT) and (paths := _paths(arguments)):
        subject = _brief(" ".join(paths), cwd)
        lines = ""
        if kind is ToolKind.READ:
            lines = " ".join([f"{key} {arguments[key]}" for key in _RANGE_KEYS if arguments.get(key)])
        return ToolUse(name, server, subject, call_id, kind, "", cwd, paths, lines)
    todos = _todos(arguments) if kind is ToolKind.TODO else None
    polls = name.lower() in _POLLS and not arguments.get("chars")
    subject = _brief(_subject(arguments), cwd)
    return ToolUse(name, server, subject, call_id, kind, folder=cwd, todos=todos, polls=polls)


def _as_object(arguments: Any, key: str) -> dict[str, Any]:
    """Arguments that came as JSON text, or else as the one argument `key`."""
    if isinstance(arguments, str) and arguments.startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            return _decode_object(arguments)
    return {key: text_of(arguments)}


def _first(arguments: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if value := arguments.get(key):
            return value
    return None


def _brief(text: str, cwd: str) -> str:
    """The start of a text, with paths named from the session's folder."""
    if len(cwd) > 1 and cwd in text:
        text = text[: 5 * _SUBJECT_CHARACTERS]
        text = text.replace(f"cd {cwd} && ", "").replace(f"{cwd}/", "").replace(f"{cwd}\\", "")
    return text[:_SUBJECT_CHARACTERS]


def _subject(arguments: dict[str, Any]) -> str:
    if value := _first(arguments, _SUBJECT_KEYS) or _first(arguments, _FILE_KEYS):
        return text_of(value)
    return next((value for value in arguments.values() if isinstance(value, str)), "")


def _command_line(command: Any) -> str:
    """One line from a string, a program with its arguments, or a list of command lines."""
    if not isinstance(command, list):
        return text_of(command)
    words = [text_of(word) for word in command]
    if words[1:2] in (["-lc"], ["-c"]):
        return " ".join(words[2:])
    return "\n".join(words) if " " in words[0] else shlex.join(words)


def _paths(arguments: dict[str, Any]) -> tuple[str, ...]:
    """The files that a read, an edit or a patch names."""
    named = _first(arguments, _FILE_KEYS)
    if isinstance(named, str):
        return (named,)
    if isinstance(named, list):
        paths = (_first(item, _FILE_KEYS) if isinstance(item, dict) else item for item in named)
        return tuple(path for path in paths if isinstance(path, str))
    patches = (value for value in arguments.values() if isinstance(value, str))
    return tuple(dict.fromkeys(path for patch in patches for path in re.findall(_PATCHED_FILE, patch)))


def _todos(arguments: dict[str, Any]) -> tuple[Todo, ...] | None:
    items = arguments.get("todos", arguments.get("plan"))
    if not isinstance(items, list):
        return None
    return tuple(
        todo_of(text_of(_first(item, _TODO_KEYS)), item.get("status"))
        for item in items
        if isinstance(item, dict) and item.get("status") != "cancelled"
    )


def todo_of(text: str, status: Any) -> Todo:
    return Todo(text, status if status in ("in_progress", "completed") else "pending")


def qualified(namespace: str | None, name: str) -> str:
    """A tool's full name, where OpenAI's API gives an MCP server as a namespace."""
    return f"{namespace.rstrip('_')}__{name}" if namespace and namespace.startswith("mcp__") else name


def definitions(tools: Any, at: Pointer, namespace: str = "") -> Iterator[tuple[Any, Pointer, str]]:
    """Each tool in a request's list of them, with its place and full name. Namespaces are opened."""
    for index, tool in enumerate(tools or ()):
        if tool.get("type") == "namespace":
            yield from definitions(tool["tools"], (*at, index, "tools"), tool["name"])
        else:
            name = (tool.get("function") or tool).get("name") or tool.get("type")
            yield tool, (*at, index), qualified(namespace, str(name))
