"""Turns the items of Codex's history into blocks. Where they go in the window is `reader`'s job."""

from collections.abc import Iterator
from typing import Any

from ctxtop.core.agents.codex.files import injected_name
from ctxtop.core.agents.codex.schema import Payload, Record
from ctxtop.core.agents.reading.content import describe_tool_use, server_of, tag_name, text_of
from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.model.records import UNKNOWN_TOOL, Block, Category, Location, Pointer, ToolUse

BASE_INSTRUCTIONS = "Base instructions"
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


class ItemReader(JsonlReader[Record]):
    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._tool_uses: dict[str | None, ToolUse] = {}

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
        return (
            self._block(Category.USER, text, at)
            if typed
            else self._block(Category.INSTRUCTIONS, text, at, name)
        )

    def _tool_call(self, item: Payload, at: Pointer) -> list[Block]:
        key = "arguments" if item.arguments is not None else "input" if item.input is not None else "action"
        arguments = getattr(item, key)
        name = qualified(item.namespace, item.name or item.type.removesuffix("_call"))
        tool = self._tool_uses[item.call_id] = describe_tool_use(
            name, arguments, item.call_id or "", self.cwd
        )
        return [
            self._block(
                Category.TOOL_CALLS, arguments or item.type, (*at, key if arguments else "type"), "", tool
            )
        ]

    def _tool_output(self, item: Payload, at: Pointer) -> list[Block]:
        tool = self._tool_uses.pop(item.call_id, UNKNOWN_TOOL)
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
