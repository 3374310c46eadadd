"""Turns the items of Codex's history into blocks. Where they go in the window is `reader`'s job."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

from msgspec.structs import replace

from ctxtop.core.agents.codex.files import injected_name
from ctxtop.core.agents.codex.schema import Payload, Record
from ctxtop.core.agents.reading.content import listed_skills, server_of, tag_name, text_of
from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.model.records import (
    UNKNOWN_TOOL,
    Block,
    Category,
    Location,
    Pointer,
    Provenance,
    ToolKind,
    ToolUse,
)
from ctxtop.core.model.shell import join_path

BASE_INSTRUCTIONS = "Base instructions"
# A result has no field for its status. Codex says it in the lines above the output.
_HEADER_CHARACTERS = 2000
_FAILED = re.compile(
    r"^(?:Process exited with code|Exit code:) -?[1-9]"
    r"|\A(?:[\w/ ]{1,40} failed\b|failed to |aborted|Script (?:failed|error)"
    r"|[\w ]{0,20}(?:rejected|blocked) by )",
    re.MULTILINE,
)
_FAILED_IN_JSON = re.compile(r'"metadata":\{"exit_code":-?[1-9]')
_STILL_RUNNING = re.compile(r"Process running with session ID (\d+)")
_POLLED = re.compile(r'session_id"?: *(\d+)')
_UNSENT_ITEMS = ("ghost_snapshot",)


def is_model_made(item: Payload) -> bool:
    return item.role == "assistant" or item.type == "reasoning" or item.type.endswith("_call")


def qualified(namespace: str | None, name: str) -> str:
    return f"{namespace.rstrip('_')}__{name}" if namespace and namespace.startswith("mcp__") else name


def definitions(
    tools: list[dict[str, Any]], at: Pointer, space: str = ""
) -> Iterator[tuple[Any, Pointer, str]]:
    """Each tool with its place and full name, namespaces opened."""
    for index, tool in enumerate(tools):
        if tool.get("type") == "namespace":
            yield from definitions(tool["tools"], (*at, index, "tools"), tool["name"])
        else:
            yield tool, (*at, index), qualified(space, str(tool.get("name") or tool.get("type")))


def _provenance(name: str, text: str) -> Provenance | None:
    if name == "AGENTS.md":
        folder = text.partition("\n")[0].partition(" for ")[2]
        return Provenance("memory", (join_path(folder, name),))
    if name == "Skills instructions":
        return listed_skills(text)
    return None


class ItemReader(JsonlReader[Record]):
    tool_kinds: ClassVar = {
        "local_shell": ToolKind.SHELL,
        "view_image": ToolKind.READ,
        "spawn_agent": ToolKind.SUBAGENT,
        "wait_agent": ToolKind.SUBAGENT,
        "send_input": ToolKind.SUBAGENT,
        "close_agent": ToolKind.SUBAGENT,
        "request_user_input": ToolKind.QUESTION,
    }
    refusal_mark = (
        r"(?s)aborted|[\w ]{0,20}rejected by |\w+ failed for .*(?:Rejected|rejected by|blocked by policy)"
    )
    hook_mark = r"[\w ]{0,20}blocked by \w+ hook"
    cut_mark = (
        r"…\d+ (?:tokens|chars) truncated…|^Warning: truncated output|^\[\.\.\. omitted \d+ of \d+ lines"
    )
    saved_mark = ""

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._tool_uses: dict[str | None, ToolUse] = {}
        self._running: dict[str, ToolUse] = {}
        """Commands that had not ended when they last answered, by the id that polls them."""

    def _item_blocks(self, item: Payload, at: Pointer) -> list[Block]:
        kind = item.type
        if kind == "message":
            kinds = (item.labels and item.labels.content_item_kinds) or []
            return [
                self._message_part(item.role, part, (*at, "content", index), kinds[index : index + 1])
                for index, part in enumerate(item.content or ())
            ]
        if kind == "reasoning":
            key = "content" if item.content else "summary"
            return [self._thinking(item.content or item.summary, (*at, key))]
        if kind.endswith("_call"):
            return self._tool_call(item, at)
        if kind == "tool_search_output":
            return self._loaded_tools(item, at)
        if kind.endswith("_output"):
            return self._tool_output(item, at)
        if kind.startswith("compaction") or kind.endswith("_compaction"):
            return [self._summary(None, at)]
        if kind not in _UNSENT_ITEMS:
            self.skipped[kind or "untyped"] += 1
        return []

    def _message_part(
        self, role: str | None, part: dict[str, Any], at: Pointer, kinds: list[str | None]
    ) -> Block:
        if part.get("type") == "input_image":
            return self._image(part.get("image_url"))
        text, kind = text_of(part), (kinds and kinds[0]) or ""
        if role == "assistant":
            return self._block(Category.ASSISTANT, text, at)
        if kind == "model.base_instructions":
            return self._system_text(text, at, BASE_INSTRUCTIONS)
        if kind == "compaction.summary":
            return self._summary(text, at)
        name = injected_name(text) if role == "user" else tag_name(text).capitalize()
        typed = role == "user" and (kind.startswith("user.") or (kind in ("", "unknown") and not name))
        if typed:
            return self._block(Category.USER, text, at)
        block = self._block(Category.INSTRUCTIONS, text, at, name)
        block.provenance = _provenance(name, text)
        return block

    def _tool_call(self, item: Payload, at: Pointer) -> list[Block]:
        key = "arguments" if item.arguments is not None else "input" if item.input is not None else "action"
        arguments = getattr(item, key)
        name = qualified(item.namespace, item.name or item.type.removesuffix("_call"))
        tool = self._tool_use(name, arguments, item.call_id or "")
        if name == "write_stdin":
            tool = self._as_poll(tool, text_of(arguments))
        self._tool_uses[item.call_id] = tool
        return [
            self._block(
                Category.TOOL_CALLS, arguments or item.type, (*at, key if arguments else "type"), "", tool
            )
        ]

    def _as_poll(self, poll: ToolUse, arguments: str) -> ToolUse:
        """A poll is named by the command whose output it collects."""
        polled = _POLLED.search(arguments)
        started = self._running.get(polled[1]) if polled else None
        return replace(started, name=poll.name, id=poll.id) if started else replace(poll, kind=ToolKind.SHELL)

    def _tool_output(self, item: Payload, at: Pointer) -> list[Block]:
        tool = self._tool_uses.pop(item.call_id, UNKNOWN_TOOL)
        blocks = self._output_blocks(item, at, tool)
        text = text_of(item.output[:1] if isinstance(item.output, list) else item.output)
        header = text[:_HEADER_CHARACTERS].partition("\nOutput:")[0]
        if running := _STILL_RUNNING.search(header):
            self._running[running[1]] = tool
        if _FAILED_IN_JSON.search(text[-100:]) if text.startswith("{") else _FAILED.search(header):
            for block in blocks:
                block.failed = True
        return blocks

    def _output_blocks(self, item: Payload, at: Pointer, tool: ToolUse) -> list[Block]:
        if not isinstance(item.output, list):
            return [self._block(Category.TOOL_RESULTS, item.output, (*at, "output"), "", tool)]
        return [
            self._image(part.get("image_url"), tool)
            if part.get("type") == "input_image"
            else self._block(Category.TOOL_RESULTS, part, (*at, "output", index), "", tool)
            for index, part in enumerate(item.output)
        ]

    def _loaded_tools(self, item: Payload, at: Pointer) -> list[Block]:
        blocks = []
        for definition, pointer, name in definitions(item.tools or [], (*at, "tools")):
            tool = self.deferred_tools[name] = ToolUse(name, server_of(name))
            blocks.append(self._block(Category.TOOL_DEFINITIONS, definition, pointer, "", tool))
        return blocks
