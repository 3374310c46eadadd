"""Turns Cline's messages into blocks, as they are sent. Where they go in the window is `reader`'s job."""

import os
import re
from collections.abc import Collection
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from ctxtop.core.agents.cline.limits import CUT_VARIABLE
from ctxtop.core.agents.cline.schema import RECORD, ClineRecord
from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.base.json_values import at, listed
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Category, Pointer
from ctxtop.core.model.tools import UNKNOWN_TOOL, ToolKind

# What Cline does to a stored message before it sends it. None of this leaves a record.

Result = TypeVar("Result")

FILE_CHARACTERS = 50_000
READ_TOOLS = ("read", "read_files")

_RESULT_CHARACTERS = 8000
_OUTDATED = "[outdated - see the latest file content]"
_OUTDATED_BATCH_BYTES = 65_536
_WRAPPING = re.compile(r"</?user_(?:input|command)\b[^>]*>")
_PART_OF_FILE = re.compile(r"(.*):\d+-(?:EOF|\d+)", re.DOTALL)


def typed_text(text: str) -> str:
    return _WRAPPING.sub("", text).strip()


def result_limit(tool: str) -> int:
    """The most characters that are sent of each string in a result."""
    chosen = os.environ.get(CUT_VARIABLE, "")
    limit = int(chosen) if chosen.isdecimal() else 0
    if tool in READ_TOOLS:
        return min(FILE_CHARACTERS, limit or FILE_CHARACTERS)
    return limit or _RESULT_CHARACTERS


def cut(text: str, limit: int) -> str:
    """Equal parts from both ends, around a mark that counts the rest."""
    if len(text) <= limit:
        return text
    kept = max(1, (limit - len(_mark(len(text) - limit))) // 2)
    return text[:kept] + _mark(len(text) - 2 * kept) + text[-kept:]


def sent_result(content: Any, limit: int, outdated: Collection[str] = ()) -> str:
    """A result's text as it is sent, less its images. `outdated` names reads that later ones overtook."""
    if not isinstance(content, list):
        return cut(text_of(content), limit)
    entries = [
        _as_sent(_unless_outdated(entry, outdated), limit) for entry in content if not _is_image(entry)
    ]
    if all(isinstance(entry, dict) and entry.get("type") == "text" for entry in entries):
        return text_of(entries)
    return msgspec.json.encode(entries).decode()


def stored_result(content: Any) -> str:
    """All of a result's text, without JSON's escapes."""
    if isinstance(content, list):
        return "\n".join(stored_result(entry) for entry in content if not _is_image(entry))
    if isinstance(content, dict) and "result" in content:
        return stored_result([content.get(key) for key in ("query", "result", "error") if content.get(key)])
    return text_of(content)


def images_in(content: Any) -> list[Any]:
    """The data of each image in a result."""
    if _is_image(content):
        return [content.get("data")]
    nested = content.get("result") if isinstance(content, dict) else content
    return [data for entry in nested for data in images_in(entry)] if isinstance(nested, list) else []


def reads_in(content: Any, limit: int) -> dict[str, int]:
    """What a result of reading holds, as `path` or `path:first-last`, with the bytes that each takes."""
    if not isinstance(content, list):
        return {}
    reads = (entry for entry in content if isinstance(at(entry, "query"), str))
    return {read["query"]: len(msgspec.json.encode(_as_sent(read, limit))) for read in reads}


class ReadTracker(Generic[Result]):
    """Finds reads that a later one overtook. Cline blanks them in batches, to spare the cache."""

    def __init__(self) -> None:
        self._current: dict[str, dict[str, tuple[Result, int]]] = {}
        """By file and then by query."""
        self._overtaken: list[tuple[Result, str]] = []
        self._overtaken_bytes = 0

    def note(self, result: Result, query: str, size: int) -> None:
        part = _PART_OF_FILE.fullmatch(query)
        reads = self._current.setdefault(part[1] if part else query, {})
        for old in [query] if part else list(reads):
            if old in reads:
                self._overtake(old, *reads.pop(old))
        if part and part[1] in reads:  # A whole read outranks even a later one of a part.
            self._overtake(query, result, size)
        else:
            reads[query] = result, size

    def due(self) -> list[tuple[Result, str]]:
        """The reads that are blanked from this call on."""
        if self._overtaken_bytes < _OUTDATED_BATCH_BYTES:
            return []
        due = self._overtaken
        self._overtaken = []
        self._overtaken_bytes = 0
        return due

    def _overtake(self, query: str, result: Result, size: int) -> None:
        self._overtaken.append((result, query))
        self._overtaken_bytes += size


def _mark(characters: int) -> str:
    return f"\n\n...[truncated {characters} chars]...\n\n"


def _is_image(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "image"


def _unless_outdated(entry: Any, outdated: Collection[str]) -> Any:
    query = at(entry, "query")
    return entry | {"result": _OUTDATED} if isinstance(query, str) and query in outdated else entry


def _as_sent(value: Any, limit: int) -> Any:
    if isinstance(value, str):
        return cut(value, limit)
    if isinstance(value, list):
        return [_as_sent(item, limit) for item in value if not _is_image(item)]
    if isinstance(value, dict):
        return {key: _as_sent(item, limit) for key, item in value.items()}
    return value


# Reading the messages.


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
            limit = result_limit(block.tool.name)
            return sent_result(self._stored(block), limit, self._outdated.get(block, ()))
        text = super().text(block)
        if block.category is not Category.USER:
            return text
        is_file = block.pointer[2:] == ("content",)
        return cut(text, FILE_CHARACTERS) if is_file else typed_text(text)

    def stored_text(self, block: Block) -> str:
        if block.category is Category.TOOL_RESULTS and block.address:
            return stored_result(self._stored(block))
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
                    images = images_in(part.get("content"))
                    blocks += [result.block, *(self._image(data, result.block.tool) for data in images)]
                    if result.reads:
                        results.append(result)
                case "file":
                    text = cut(part["content"], FILE_CHARACTERS)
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
            text = typed_text(text)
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
        limit = result_limit(tool.name)
        block = self._block(Category.TOOL_RESULTS, sent_result(content, limit), at, tool=tool)
        entries = content if isinstance(content, list) else ()
        has_failure = any(isinstance(entry, dict) and entry.get("success") is False for entry in entries)
        block.failed = bool(part.get("is_error")) or has_failure
        is_read = tool.name in READ_TOOLS and not part.get("is_error")
        return SentResult(block, reads_in(content, limit) if is_read else {})

    def _blank(self, result: SentResult, query: str) -> None:
        """Give a result the block that it has once one of its reads is outdated."""
        old = result.block
        result.outdated = result.outdated | {query}
        text = sent_result(self._stored(old), result_limit("read_files"), result.outdated)
        result.block = self._block(Category.TOOL_RESULTS, text, old.pointer, "(outdated)", old.tool)
        result.block.address = old.address
        self._outdated[result.block] = result.outdated
