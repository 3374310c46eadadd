"""Turns Cline's messages into blocks, as they are sent. Where they go in the window is `reader`'s job."""

from typing import Any

from msgspec import Struct

from ctxtop.core.agents.cline import sending
from ctxtop.core.agents.cline.schema import RECORD, ClineRecord
from ctxtop.core.agents.json_values import listed
from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Category, Pointer
from ctxtop.core.model.tools import UNKNOWN_TOOL, ToolKind


class SentResult(Struct, eq=False):
    """A tool's result, whose block is replaced when a read in it is blanked."""

    block: Block
    reads: dict[str, int]
    outdated: frozenset[str] = frozenset()


class ClineMessageReader(JsonlReader[ClineRecord]):
    decoder = RECORD
    tool_kinds = {  # noqa: RUF012
        "run_commands": ToolKind.SHELL,
        "read_files": ToolKind.READ,
        "editor": ToolKind.EDIT,
        "search_codebase": ToolKind.SEARCH,
        "fetch_web_content": ToolKind.WEB,
        "spawn_agent": ToolKind.SUBAGENT,
        "team_spawn_teammate": ToolKind.SUBAGENT,
        "team_run_task": ToolKind.SUBAGENT,
        "skills": ToolKind.SKILL,
        "ask_question": ToolKind.QUESTION,
    }
    cut_mark = r"\.\.\.\[truncated \d+ chars|\[outdated - see the latest file content\]"
    saved_mark = ""

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._outdated: dict[Block, frozenset[str]] = {}

    def text(self, block: Block) -> str:
        if block.category is Category.TOOL_RESULTS and block.tool and block.address:
            limit = sending.result_limit(block.tool.name)
            return sending.sent_result(self._stored(block), limit, self._outdated.get(block, ()))
        text = super().text(block)
        if block.category is not Category.USER:
            return text
        is_file = block.pointer[2:] == ("content",)
        return sending.cut(text, sending.FILE_CHARACTERS) if is_file else sending.typed_text(text)

    def stored_text(self, block: Block) -> str:
        if block.category is Category.TOOL_RESULTS and block.address:
            return sending.stored_result(self._stored(block))
        return super().text(block) if block.pointer[2:] == ("content",) else self.text(block)

    def _stored(self, block: Block) -> Any:
        assert block.address
        return self.load(block.address)["content"][block.pointer[1]].get("content")

    def _blocks_of(self, message: ClineRecord) -> tuple[list[Block], list[SentResult]]:
        """With the results of reading among them."""
        blocks = []
        results = []
        for index, part in enumerate(message.parts):
            at = ("content", index)
            match part.get("type"):
                case "text":
                    at_text = ("content",) if isinstance(message.content, str) else (*at, "text")
                    blocks += self._text_blocks(message, part["text"], at_text)
                case "thinking" | "redacted_thinking":
                    blocks.append(self._thinking(part.get("thinking"), (*at, "thinking")))
                case "tool_use":
                    blocks.append(self._tool_request(part, (*at, "input")))
                case "tool_result":
                    result = self._tool_result(part, (*at, "content"))
                    images = sending.images_in(part.get("content"))
                    blocks += [result.block, *(self._image(data, result.block.tool) for data in images)]
                    if result.reads:
                        results.append(result)
                case "file":
                    text = sending.cut(part["content"], sending.FILE_CHARACTERS)
                    name = f"Attached {part['path']}"
                    blocks.append(self._block(Category.USER, text, (*at, "content"), name))
                case "image":
                    blocks.append(self._image(part.get("data")))
                case kind:
                    self._skip(kind, "part")
        return blocks, results

    def _text_blocks(self, message: ClineRecord, text: str, at: Pointer) -> list[Block]:
        # The mode that uses no model adds a list of what was done to each prompt that it keeps.
        is_work_list = message.metadata.kind == "compaction" and text.startswith("<SYSTEM_NOTICE>")
        if message.is_summary or is_work_list:
            return [self._summary(text, at)]
        if message.role == "assistant":
            category = Category.ASSISTANT
        elif message.starts_turn and not text.startswith("[SYSTEM]"):
            category = Category.USER
            text = sending.typed_text(text)
        else:
            category = Category.INSTRUCTIONS
        return [self._block(category, text, at)] if text else []

    def _tool_request(self, part: dict[str, Any], at: Pointer) -> Block:
        name = part["name"]
        arguments = part.get("input")
        call_id = str(part.get("id"))
        described = arguments
        if name == "run_commands" and (commands := listed(arguments, "commands")):
            described = {"command": "\n".join(map(str, commands))}
        tool = self._tool_uses[call_id] = self._tool_use(name, described, call_id, name.rpartition("__")[0])
        return self._block(Category.TOOL_CALLS, arguments, at, tool=tool)

    def _tool_result(self, part: dict[str, Any], at: Pointer) -> SentResult:
        tool = self._tool_uses.get(str(part.get("tool_use_id")), UNKNOWN_TOOL)
        content = part.get("content")
        limit = sending.result_limit(tool.name)
        block = self._block(Category.TOOL_RESULTS, sending.sent_result(content, limit), at, tool=tool)
        entries = content if isinstance(content, list) else ()
        has_failure = any(isinstance(entry, dict) and entry.get("success") is False for entry in entries)
        block.failed = bool(part.get("is_error")) or has_failure
        is_read = tool.name in sending.READ_TOOLS and not part.get("is_error")
        return SentResult(block, sending.reads_in(content, limit) if is_read else {})

    def _blank(self, result: SentResult, query: str) -> None:
        """Give a result the block that it has once one of its reads is outdated."""
        old = result.block
        result.outdated = result.outdated | {query}
        text = sending.sent_result(self._stored(old), sending.result_limit("read_files"), result.outdated)
        result.block = self._block(Category.TOOL_RESULTS, text, old.pointer, "(outdated)", old.tool)
        result.block.address = old.address
        self._outdated[result.block] = result.outdated
