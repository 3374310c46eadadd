"""Turns the parts of a message to or from Gemini into blocks. Qwen Code's messages have the same parts."""

import re
from collections.abc import Iterator
from typing import Any

from ctxtop.core.agents.reading.jsonl import JsonlReader, Record
from ctxtop.core.model.records import Block, Category, Pointer
from ctxtop.core.model.tools import ToolUse

Part = tuple[dict[str, Any], Pointer]

_FAILED_COMMAND = re.compile(r"^Exit Code: [1-9]", re.MULTILINE)


def parts_of(content: Any, at: Pointer) -> Iterator[Part]:
    """Content is a string, a part, or a list of either. A text's pointer leads to the text itself."""
    if isinstance(content, list):
        for index, part in enumerate(content):
            yield from parts_of(part, (*at, index))
    elif isinstance(content, dict):
        yield content, (*at, "text") if "text" in content else at
    elif content:
        yield {"text": content}, at


class PartReader(JsonlReader[Record]):
    def _plain(self, category: Category, part: Part, tool: ToolUse | None = None) -> list[Block]:
        value, at = part
        if media := value.get("inlineData") or value.get("fileData"):
            kind = str(media.get("mimeType") or "file")
            if kind.startswith("image/"):
                return [self._image(media.get("data"), tool)]
            return [Block(category, kind, tool=tool, opaque=True)]
        text = value.get("text", value)
        return [self._block(category, text, at, "", tool)] if text and not value.get("thought") else []

    def _function_call(self, name: str, arguments: Any, call_id: str, at: Pointer) -> Block:
        """A call with no arguments is shown by its name."""
        tool = self._tool_use(name, arguments, call_id)
        if arguments is None:
            return self._block(Category.TOOL_CALLS, name, (*at, "name"), "", tool)
        return self._block(Category.TOOL_CALLS, arguments, (*at, "args"), "", tool)

    def _tool_result(self, answer: dict[str, Any], at: Pointer, tool: ToolUse) -> list[Block]:
        blocks = []
        if response := answer.get("response"):
            value = response
            pointer = (*at, "response")
            if isinstance(response, dict) and len(response) == 1:
                ((key, value),) = response.items()
                pointer = (*pointer, key)
            blocks.append(self._block(Category.TOOL_RESULTS, value, pointer, "", tool))
            blocks[0].failed = isinstance(response, dict) and "error" in response
            if tool.command and isinstance(value, str) and _FAILED_COMMAND.search(value[-300:]):
                blocks[0].failed = True
        for part in parts_of(answer.get("parts"), (*at, "parts")):
            blocks += self._plain(Category.TOOL_RESULTS, part, tool)
        return blocks
