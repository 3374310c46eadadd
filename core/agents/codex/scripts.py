"""The tool calls inside a script. Codex's current models call tools only from JavaScript in `exec`."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from ctxtop.core.agents.codex.schema import CompletedItem
from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.model.tools import ToolKind, ToolUse

SCRIPT_TOOL = "exec"

_CALL = re.compile(r"\btools\.(\w+)\(")
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`"""
_FIELD = re.compile(rf"""["']?\b(\w{{1,40}})["']?\s*:\s*({_STRING}|\d+)""", re.DOTALL)
_LITERAL = re.compile(_STRING, re.DOTALL)
_MOST_CALLS = 200
_MATCHED_CHARACTERS = 80


class InnerCall(NamedTuple):
    name: str
    arguments: Any
    failed: bool = False
    output_start: str = ""
    process_id: str = ""


def calls_in_source(script: str) -> Iterator[InnerCall]:
    """The calls as written, with the arguments that are plain literals. Not all of them may have run."""
    pieces = _CALL.split(script, _MOST_CALLS)
    for name, rest in zip(pieces[1::2], pieces[2::2], strict=True):
        fields = [(key, _unquoted(value)) for key, value in _FIELD.findall(rest)]
        arguments: Any = dict(reversed(fields))
        if name == "apply_patch":
            arguments = "\n".join(_unquoted(text) for text in _LITERAL.findall(script) if "*** " in text)
        elif name == "update_plan":
            steps = [value for key, value in fields if key == "step"]
            statuses = [value for key, value in fields if key == "status"]
            arguments = {"plan": [{"step": a, "status": b} for a, b in zip(steps, statuses, strict=False)]}
        yield InnerCall(name, arguments)


def _unquoted(literal: str) -> str:
    if literal[0] not in "\"'`":
        return literal
    try:
        text: str = json.loads(f'"{literal[1:-1]}"', strict=False)
    except ValueError:
        return literal[1:-1]
    return text.encode(errors="replace").decode()  # An escape may be half of a surrogate pair.


def completed_call(item: CompletedItem) -> InnerCall | None:
    """The call that an `item_completed` event tells of, as it really ran."""
    failed = item.status not in (None, "completed") or bool(item.exit_code)
    match item.type:
        case "CommandExecution":
            folder = re.sub(r"^file://(?:/(?=[A-Za-z]:))?", "", unquote(text_of(item.cwd)))
            start = (item.aggregated_output or "").strip()[:_MATCHED_CHARACTERS]
            arguments = {"cmd": item.command, "workdir": folder}
            return InnerCall("exec_command", arguments, failed, start, text_of(item.process_id))
        case "McpToolCall":
            content = item.result.get("content") if isinstance(item.result, dict) else None
            start = text_of(content).strip()[:_MATCHED_CHARACTERS]
            name = f"mcp__{item.server}__{item.tool}"
            if item.server == "codex_apps":  # Its `github.fetch_pr` is offered as `_fetch_pr` of `github`.
                name = name.replace(".", "___", 1)
            return InnerCall(name, item.arguments, failed, start)
        case "FileChange":
            return InnerCall("apply_patch", {"paths": list(item.changes or ())}, failed)
    return None


def has_event(name: str) -> bool:
    """Whether Codex writes an `item_completed` event for a call to this tool."""
    return name in ("exec_command", "apply_patch") or name.startswith("mcp__")


def printed_by(call: InnerCall, text: str) -> bool:
    """Whether a piece of a script's output has this call's, as it is or inside JSON."""
    start = call.output_start
    return bool(start) and (start in text or json.dumps(start, ensure_ascii=False)[1:-1] in text)


def script_use(outer: ToolUse, inner: list[ToolUse]) -> ToolUse:
    """A script is known by its one call, or as the group of its calls."""
    inner = [replace(use, id=outer.id, via=outer.via or outer.name) for use in inner]
    if len(inner) <= 1:
        return inner[0] if inner else outer
    kinds = {use.kind for use in inner}
    servers = {use.server for use in inner}
    subjects = (use.subject if use.command else f"{use.short_name} {use.subject}" for use in inner)
    return ToolUse(
        name=outer.via or outer.name,
        server=inner[0].server if len(servers) == 1 else "",
        subject="; ".join(subjects)[:200],
        id=outer.id,
        kind=inner[0].kind if len(kinds) == 1 else ToolKind.OTHER,
        command="\n".join(use.command for use in inner if use.command),
        todos=next((use.todos for use in reversed(inner) if use.todos is not None), None),
        inner=tuple(inner),
    )
