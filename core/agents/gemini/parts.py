"""Turns the parts of Gemini CLI's messages into blocks. Where they go in the window is `reader`'s job."""

import re
from collections.abc import Iterator
from typing import Any

from ctxtop.core.agents.gemini.files import INJECTED
from ctxtop.core.agents.gemini.schema import Record
from ctxtop.core.agents.reading.content import describe_tool_use
from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.model.records import Block, Category, Pointer, ToolUse

Part = tuple[dict[str, Any], Pointer]

_SLASH_COMMAND = r"/[\w:-]+(?: [^\n]{0,80})?"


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

    def _typed(self, part: Part) -> list[Block]:
        text = part[0].get("text")
        if isinstance(text, str):
            if name := next((name for tag, name in INJECTED.items() if text.startswith(tag)), ""):
                return [self._block(Category.INSTRUCTIONS, text, part[1], name)]
            if "<state_snapshot>" in text and text.rstrip().endswith("</state_snapshot>"):
                return [self._summary(text, part[1])]
            if re.fullmatch(_SLASH_COMMAND, text):
                return []
        return self._plain(Category.USER, part)

    def _tool_call(self, name: str, arguments: Any, call_id: str, at: Pointer) -> Block:
        tool = describe_tool_use(name, arguments, call_id, self.cwd)
        if arguments is None:
            return self._block(Category.TOOL_CALLS, name, (*at, "name"), "", tool)
        return self._block(Category.TOOL_CALLS, arguments, (*at, "args"), "", tool)

    def _tool_result(self, answer: dict[str, Any], at: Pointer, tool: ToolUse) -> list[Block]:
        blocks = []
        if response := answer.get("response"):
            value, pointer = response, (*at, "response")
            if isinstance(response, dict) and len(response) == 1:
                ((key, value),) = response.items()
                pointer = (*pointer, key)
            blocks.append(self._block(Category.TOOL_RESULTS, value, pointer, "", tool))
            blocks[0].failed = isinstance(response, dict) and "error" in response
        for part in parts_of(answer.get("parts"), (*at, "parts")):
            blocks += self._plain(Category.TOOL_RESULTS, part, tool)
        return blocks
