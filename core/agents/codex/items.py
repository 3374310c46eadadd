"""Turns the items of Codex's history into blocks. Where they go in the window is `reader`'s job."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from ctxtop.core.agents.codex.schema import CodexPayload, CodexRecord, CompletedItem
from ctxtop.core.agents.prompt_text import follows_elements
from ctxtop.core.agents.reading.content import (
    definitions,
    listed_skills,
    qualified,
    tag_name,
    text_of,
    tool_named,
)
from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import TOOL_CALLS, TOOL_RESULTS, Block, Category, Pointer, Provenance
from ctxtop.core.model.shell import join_path
from ctxtop.core.model.tools import UNKNOWN_TOOL, ToolKind, ToolUse

# The tool calls inside a script. Codex's current models call tools only from JavaScript in `exec`.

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


# Reading the items.

BASE_INSTRUCTIONS = "Base instructions"
# A result has no field for its status. Codex says it in the lines above the output.
_HEADER_CHARACTERS = 2000
_BAD_EXIT = re.compile(r"\n(?:Process exited with code|Exit code:) -?[1-9]")
_FAILED = re.compile(
    r"[\w/ ]{1,40} failed\b|failed to |aborted|Script (?:failed|error)|[\w ]{0,20}(?:rejected|blocked) by "
)
_FAILED_IN_JSON = re.compile(r'"metadata":\{"exit_code":-?[1-9]')
_STILL_RUNNING = re.compile(r'(?:running with (?:session|cell) ID |"session_id":)(\w+)')
_POLLED = re.compile(r'(?:session|cell)_id"?: *"?(\w+)')
_POLLS = ("write_stdin", "wait")
_SUBAGENT_REPORT = ToolUse("spawn_agent", subject="report", kind=ToolKind.SUBAGENT)
_BYTES_PER_TOKEN = 4
_UNSENT_ITEMS = ("ghost_snapshot",)


def is_model_made(item: CodexPayload) -> bool:
    return item.role == "assistant" or item.type == "reasoning" or item.type.endswith("_call")


def output_limit(record: CodexRecord) -> int | None:
    tokens = record.metadata and record.metadata.fallback_token_limit_override
    return tokens * _BYTES_PER_TOKEN if tokens else None


def _is_image(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "input_image"


def _says_failed(text: str, header: str) -> bool:
    if text.startswith("{"):
        return _FAILED_IN_JSON.search(text[-100:]) is not None
    return bool(_BAD_EXIT.search(f"\n{header}") or _FAILED.match(header))


def _cut_middle(text: str, most_bytes: int) -> str:
    """A long output as Codex sends it."""
    data = text.encode()
    cut_bytes = len(data) - most_bytes
    tokens = math.ceil(cut_bytes / _BYTES_PER_TOKEN)
    start = data[: most_bytes // 2]
    end = data[len(start) + cut_bytes :]
    return f"{start.decode(errors='ignore')}…{tokens} tokens truncated…{end.decode(errors='ignore')}"


def _provenance(name: str, text: str) -> Provenance | None:
    if name == "AGENTS.md":
        folder = text.partition("\n")[0].partition(" for ")[2]
        return Provenance("memory", (join_path(folder, name),))
    if name == "Skills instructions":
        return listed_skills(text)
    return None


class CodexItemReader(JsonlReader[CodexRecord]):
    tool_kinds: ClassVar = {
        "local_shell": ToolKind.SHELL,
        "view_image": ToolKind.READ,
        "spawn_agent": ToolKind.SUBAGENT,
        "wait_agent": ToolKind.SUBAGENT,
        "send_input": ToolKind.SUBAGENT,
        "send_message": ToolKind.SUBAGENT,
        "followup_task": ToolKind.SUBAGENT,
        "close_agent": ToolKind.SUBAGENT,
        "request_user_input": ToolKind.QUESTION,
    }
    refusal_mark = (
        r"(?s)aborted|[\w ]{0,20}rejected by |\w+ failed for .*(?:Rejected|rejected by|blocked by policy)"
    )
    hook_mark = r"[\w ]{0,20}blocked by \w+ hook"
    running_mark = r"(?:Process|Script) running with (?:session|cell) ID"
    cut_mark = (
        r"…\d+ (?:tokens|chars) truncated…|^Warning: truncated output|^\[\.\.\. omitted \d+ of \d+ lines"
    )
    saved_mark = ""

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._running: dict[str, ToolUse] = {}
        """Commands that had not ended when they last answered, by the id that polls them."""
        self._scripts: dict[str, tuple[Block, list[InnerCall]]] = {}
        """Scripts that have not answered yet, with the calls in their source."""
        self._completed: list[InnerCall] = []
        self._output_limit: int | None = None
        """For the present record: the most bytes of a tool's output that are sent."""
        self._sent_bytes: dict[Block, int] = {}

    def text(self, block: Block) -> str:
        text = self.stored_text(block)
        return _cut_middle(text, self._sent_bytes[block]) if block in self._sent_bytes else text

    def stored_text(self, block: Block) -> str:
        return super().text(block)

    def _item_blocks(self, item: CodexPayload, at: Pointer) -> list[Block]:
        kind = item.type
        if kind == "message":
            kinds = dict(enumerate((item.labels and item.labels.content_item_kinds) or ()))
            return [
                self._message_part(item.role, part, (*at, "content", index), kinds.get(index) or "")
                for index, part in enumerate(item.content or ())
            ]
        if kind == "reasoning":
            key = "content" if item.content else "summary"
            return [self._thinking(item.content or item.summary, (*at, key))]
        if kind == "agent_message":
            return self._agent_message(item, at)
        if kind.endswith("_call"):
            return self._tool_request(item, at)
        if kind == "tool_search_output":
            return self._loaded_tools(item, at)
        if kind.endswith("_output"):
            return self._tool_output(item, at)
        if kind.startswith("compaction") or kind.endswith("_compaction"):
            return [self._summary(None, at)]
        if kind not in _UNSENT_ITEMS:
            self._skip(kind)
        return []

    def _message_part(self, role: str | None, part: dict[str, Any], at: Pointer, kind: str) -> Block:
        if _is_image(part):
            return self._image(part.get("image_url"))
        text = text_of(part)
        if role == "assistant":
            return self._block(Category.ASSISTANT, text, at)
        if kind == "model.base_instructions":
            return self._system_text(text, at, BASE_INSTRUCTIONS)
        if kind == "compaction.summary":
            return self._summary(text, at)
        name = injected_name(text) if role == "user" else tag_name(text).capitalize()
        if name == "Subagent notification":
            return self._block(TOOL_RESULTS, text, at, "", _SUBAGENT_REPORT)
        typed = role == "user" and (kind.startswith("user.") or (kind in ("", "unknown") and not name))
        if typed:
            return self._block(Category.USER, text, at)
        block = self._block(Category.INSTRUCTIONS, text, at, name)
        block.provenance = _provenance(name, text)
        return block

    def _agent_message(self, item: CodexPayload, at: Pointer) -> list[Block]:
        """A parent's message is a sub-agent's prompt. Any other is a sub-agent's report."""
        category = TOOL_RESULTS
        name = f"from {item.author}"
        tool: ToolUse | None = _SUBAGENT_REPORT
        if (item.recipient or "").startswith(f"{item.author}/"):
            category = Category.USER
            name = ""
            tool = None
        return [
            self._block(category, part, (*at, "content", index), name, tool)
            if "text" in part
            else Block(category, f"{name or 'Task'} (encrypted)", tool=tool, opaque=True)
            for index, part in enumerate(item.content or ())
        ]

    def _tool_request(self, item: CodexPayload, at: Pointer) -> list[Block]:
        key = "arguments"
        if item.arguments is None:
            key = "action" if item.input is None else "input"
        arguments = getattr(item, key)
        name = qualified(item.namespace, item.name or item.type.removesuffix("_call"))
        tool = self._described(name, arguments, item.call_id or "")
        at = (*at, key if arguments else "type")
        block = self._block(TOOL_CALLS, arguments or item.type, at, "", tool)
        if name == SCRIPT_TOOL and isinstance(arguments, str):
            written = list(calls_in_source(arguments))
            tool = block.tool = self._script_use(tool, written)
            self._scripts[item.call_id or ""] = block, written
        self._tool_uses[item.call_id or ""] = tool
        return [block]

    def _described(self, name: str, arguments: Any, call_id: str = "") -> ToolUse:
        """A poll is named by the command whose output it collects."""
        tool = self._tool_use(name, arguments, call_id)
        if name not in _POLLS:
            return tool
        polled = _POLLED.search(text_of(arguments))
        if started := polled and self._running.get(polled[1]):
            return replace(started, name=name, id=call_id, via="", polls=tool.polls)
        return replace(tool, kind=ToolKind.SHELL) if name == "write_stdin" else tool

    def _note_completed(self, item: CompletedItem) -> None:
        """A command that an earlier script left running can end during this one."""
        call = completed_call(item) if self._scripts else None
        if call and item.id not in self._tool_uses and call.process_id not in self._running:
            self._completed.append(call)

    def _script_use(self, script: ToolUse, calls: list[InnerCall]) -> ToolUse:
        return script_use(script, [self._described(call.name, call.arguments) for call in calls])

    def _tool_output(self, item: CodexPayload, at: Pointer) -> list[Block]:
        tool = self._tool_uses.pop(item.call_id or "", UNKNOWN_TOOL)
        ran: list[InnerCall] = []
        if script := self._scripts.pop(item.call_id or "", None):
            ran = self._completed
            self._completed = []
            if ran:  # What ran is surer than the source, which can have loops and variables.
                request, written = script
                unreported = [call for call in written if not has_event(call.name)]
                tool = request.tool = self._script_use(tool, ran + unreported)
        parts = self._output_parts(item.output, (*at, "output"), tool)
        blocks: list[Block] = []
        room = self._output_limit
        has_failed = False
        any_call_failed = bool(ran) and any(call.failed for call in ran)
        for pointer, part in parts:
            if _is_image(part):
                blocks.append(self._image(part.get("image_url"), tool))
                continue
            text = text_of(part)
            source = tool
            failed = any_call_failed
            header = text[:_HEADER_CHARACTERS].partition("\nOutput:")[0]
            if not blocks:
                has_failed = _says_failed(text, header)
            if script and len(parts) > 1:
                sources = [place for place, call in enumerate(ran) if printed_by(call, text)]
                if len(sources) == 1 and tool.inner:
                    source = tool.inner[sources[0]]
                    failed = ran[sources[0]].failed
                elif not blocks:  # The script's own status.
                    source = ToolUse(SCRIPT_TOOL, id=tool.id)
                    failed = False
            block = self._sent_output(text, pointer, source, room)
            block.failed = has_failed or failed
            if room:
                room = max(0, room - block.size) // _BYTES_PER_TOKEN * _BYTES_PER_TOKEN
            if running := _STILL_RUNNING.search(text[:200] if script else header):
                self._running[running[1]] = source
            blocks.append(block)
        return blocks

    def _output_parts(self, output: Any, at: Pointer, tool: ToolUse) -> list[tuple[Pointer, Any]]:
        """A list of parts is one block, unless they come from several calls, hold an image or were cut."""
        if not isinstance(output, list):
            return [(at, output)]
        is_cut = self._output_limit is not None and len(text_of(output).encode()) > self._output_limit
        if tool.inner or is_cut or any(map(_is_image, output)):
            return [((*at, index), part) for index, part in enumerate(output)]
        return [(at, output)]

    def _sent_output(self, text: str, at: Pointer, tool: ToolUse, room: int | None) -> Block:
        """The file holds all of an output that is longer than the history takes."""
        if room is None or len(text.encode()) <= room:
            return self._block(TOOL_RESULTS, text, at, "", tool)
        block = self._block(TOOL_RESULTS, _cut_middle(text, room), at, "", tool)
        self._sent_bytes[block] = room
        return block

    def _loaded_tools(self, item: CodexPayload, at: Pointer) -> list[Block]:
        blocks = []
        for definition, pointer, name in definitions(item.tools, (*at, "tools")):
            tool = self.deferred_tools[name] = tool_named(name)
            blocks.append(self._block(Category.TOOL_DEFINITIONS, definition, pointer, "", tool))
        return blocks


def injected_name(text: str) -> str:
    """What a user-role text is if Codex wrote it, and nothing if the person did."""
    if text.startswith("# AGENTS.md instructions"):
        return "AGENTS.md"
    tag = tag_name(text)
    if tag and follows_elements(text):  # An app that runs Codex puts its own text before the request.
        return ""
    # A person may start with `<div>`. A tag of several words is a program's, even where a log cut it short.
    return tag.capitalize() if " " in tag or (tag and text.rstrip().endswith(">")) else ""
