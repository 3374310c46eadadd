"""Turns the content of Claude Code's records into blocks. Where they go in the window is `reader`'s job."""

import re
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar

from msgspec.structs import replace

from ctxtop.core.agents.claude_code import attachments
from ctxtop.core.agents.claude_code.schema import ClaudePart, ClaudeRecord
from ctxtop.core.agents.reading.content import tag_name, text_of
from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.agents.reading.tool_uses import todo_of, tool_named
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import ASSISTANT, TOOL_CALLS, TOOL_RESULTS, Block, Category, Pointer
from ctxtop.core.model.tools import UNKNOWN_TOOL, Todo, ToolKind, ToolUse

_CONTENT = ("message", "content")
_SHORTEST_SIGNATURE = 200
_TASK_TOOLS = ("TaskCreate", "TaskUpdate")
_TASK_CREATED = r"Task #(\w+) created"
_INJECTED_TAGS = ("system reminder", "local command", "task notification", "ide ")


class ClaudeCodeContentReader(JsonlReader[ClaudeRecord]):
    tool_kinds: ClassVar = {
        "NotebookEdit": ToolKind.EDIT,
        "TaskCreate": ToolKind.TODO,
        "TaskUpdate": ToolKind.TODO,
        "TaskList": ToolKind.TODO,
        "TaskGet": ToolKind.TODO,
        "Workflow": ToolKind.SUBAGENT,
        "SendMessage": ToolKind.SUBAGENT,
        "AskUserQuestion": ToolKind.QUESTION,
        "ExitPlanMode": ToolKind.QUESTION,
    }
    refusal_mark = (
        r"(?:<tool_use_error>)?(?:The user doesn't want to |Permission (?:to|for) |\[Request interrupted"
        r"|Claude requested permissions|Sibling tool call errored|Cancelled: |Tool use was rejected"
        r"|File is in a directory that is denied"
        r"|This (?:Bash )?command .{0,40}requires? approval|.{0,200} was blocked\.)"
    )
    hook_mark = (
        r"(?:<tool_use_error>|Error: )?(?:\w+ToolUse:\S+ hook |Hook \w+ToolUse|\w+ operation blocked by hook)"
    )
    running_mark = r"Command (?:running in background|was manually backgrounded|.*moved to the background)"
    cut_mark = (
        r"\A<persisted-output>|^\.\.\. \[[\d,]+ \w+ truncated\] \.\.\."
        r"|^\(Results are truncated|^\[(?i:(?:output )?truncated)"
    )
    saved_mark = (
        r"(?:\A<persisted-output>\s.*Full output saved to:|\AError: result .* has been saved to) (.+?)\.?\n"
    )

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._unread_definitions: dict[str, Block] = {}
        self._tasks: dict[str, Todo] = {}
        """By their number, or by their tool call's id until its result gives that."""
        self._renders_attachments = False
        """Versions that record the prefix also record the text of every attachment that they send."""

    @property
    def _task_statuses(self) -> dict[str, str]:
        return {number: task.status for number, task in self._tasks.items()}

    @_task_statuses.setter
    def _task_statuses(self, statuses: dict[str, str]) -> None:
        self._tasks = {number: todo_of("", status) for number, status in statuses.items()}

    def stored_text(self, block: Block) -> str:
        """The copy of a command's output that is kept for display can be longer than what was sent."""
        text = self.text(block)
        if block.category is TOOL_RESULTS and block.address and re.search(self.cut_mark, text, re.MULTILINE):
            match self.load(block.address).get("toolUseResult"):
                case {"stdout": str(out), "stderr": str(err)}:
                    return max(text, f"{out}\n{err}", key=len)
                case str(whole):
                    return max(text, whole, key=len)
        return text

    def _saved_output(self, named: str) -> Path:
        """The folder of saved results moves with the transcript."""
        beside = self.location.path.with_suffix("") / "tool-results" / PureWindowsPath(named).name
        return beside if beside.is_file() else Path(named)

    def _with_tasks(self, tool: ToolUse, arguments: dict[str, Any]) -> ToolUse:
        """The Task tools change one item of the to-do list at a time."""
        if tool.name == "TaskCreate":
            self._tasks[tool.id] = Todo(text_of(arguments.get("subject")))
        elif tool.name == "TaskUpdate" and (task := self._tasks.get(number := str(arguments.get("taskId")))):
            status = arguments.get("status", task.status)
            self._tasks[number] = todo_of(text_of(arguments.get("subject")) or task.text, status)
            if status == "deleted":
                del self._tasks[number]
        else:
            return tool
        return replace(tool, todos=tuple(self._tasks.values()))

    def _reply_blocks(self, content: str | list[ClaudePart]) -> list[Block]:
        if isinstance(content, str):
            return [self._block(ASSISTANT, content, _CONTENT)]
        blocks = []
        for index, part in enumerate(content):
            kind = part.type
            if kind == "text":
                blocks.append(self._block(ASSISTANT, part.text, (*_CONTENT, index, "text")))
            elif kind.endswith("tool_use"):
                tool = self._tool_use(part.name, part.input, part.id)
                if part.name in _TASK_TOOLS and isinstance(part.input, dict):
                    tool = self._with_tasks(tool, part.input)
                self._tool_uses[part.id] = tool
                blocks.append(self._block(TOOL_CALLS, part.input, (*_CONTENT, index, "input"), "", tool))
            elif kind.endswith("thinking"):
                block = self._thinking(part.thinking, (*_CONTENT, index, "thinking"))
                # A signature is the whole thought encrypted, at four or five characters a token.
                if len(part.signature) > _SHORTEST_SIGNATURE:
                    block.most_tokens = max(block.most_tokens, len(part.signature) // 2)
                blocks.append(block)
            elif kind.endswith("tool_result"):  # A tool that the provider ran; its result is encrypted.
                tool = self._tool_uses.get(part.tool_use_id, UNKNOWN_TOOL)
                blocks.append(Block(TOOL_RESULTS, "", tool=tool, opaque=True))
        return blocks

    def _user_text(self, record: ClaudeRecord, text: str, pointer: Pointer) -> Block:
        if record.is_compact_summary:
            return self._summary(text, pointer)
        tag = tag_name(text)
        if tag.startswith(_INJECTED_TAGS):
            return self._block(Category.INSTRUCTIONS, text, pointer, tag.capitalize())
        return self._block(Category.INSTRUCTIONS if record.is_meta else Category.USER, text, pointer)

    def _user_blocks(self, record: ClaudeRecord, part: ClaudePart, index: int) -> list[Block]:
        if part.type == "text":
            return [self._user_text(record, part.text or "", (*_CONTENT, index, "text"))]
        if part.type == "image":
            return [self._image((part.source or {}).get("data"))]
        return [Block(Category.USER, part.type, opaque=True)]

    def _result_blocks(self, part: ClaudePart, index: int) -> list[Block]:
        tool = self._tool_uses.get(part.tool_use_id, UNKNOWN_TOOL)
        at = (*_CONTENT, index, "content")
        if tool.id in self._tasks:
            task = self._tasks.pop(tool.id)
            if created := re.match(_TASK_CREATED, text_of(part.content)):
                self._tasks[created[1]] = task
        if not isinstance(part.content, list):
            blocks = [self._block(TOOL_RESULTS, part.content, at, "", tool)]
        else:
            blocks = [
                self._result_piece(piece, (*at, place), tool) for place, piece in enumerate(part.content)
            ]
        if part.is_error:
            for block in blocks:
                block.failed = True
        return blocks

    def _result_piece(self, piece: dict[str, Any], at: Pointer, tool: ToolUse) -> Block:
        match piece.get("type"):
            case "image":
                return self._image(piece.get("source", {}).get("data"), tool)
            case "tool_reference":
                # The provider puts the definition here. Only recent versions record its text, later.
                name = str(piece["tool_name"])
                self.deferred_tools[name] = tool_named(name)
                block = Block(Category.TOOL_DEFINITIONS, "", tool=self.deferred_tools[name], opaque=True)
                self._unread_definitions[name] = block
                return block
            case "document":
                return Block(TOOL_RESULTS, "document", tool=tool, opaque=True)
        return self._block(TOOL_RESULTS, piece, at, "", tool)

    def _attachment_blocks(self, record: ClaudeRecord, attachment: dict[str, Any]) -> list[Block]:
        blocks = self._attachment_text(record, attachment)
        for block in blocks:
            block.provenance = attachments.provenance_of(attachment)
        return blocks

    def _attachment_text(self, record: ClaudeRecord, attachment: dict[str, Any]) -> list[Block]:
        kind = attachment.get("type")
        if kind == "deferred_tools_delta":
            for name in map(str, attachment.get("addedNames", ())):
                self.deferred_tools[name] = tool_named(name)
        category = Category.INSTRUCTIONS
        name = attachments.name_of(attachment)
        if kind == "queued_command" and attachment.get("commandMode") == "prompt":
            category = Category.USER
            name = ""
        if record.rendered:
            return [
                self._block(category, part.get("content"), ("rendered", index, "content"), name)
                for index, part in enumerate(record.rendered)
            ]
        if self._renders_attachments:
            return []
        value, pointer = attachments.payload_of(attachment)
        blocks = [self._block(category, value, pointer, name)] if value else []
        if kind in attachments.REWORDED:
            blocks = blocks or [Block(category, name)]
            blocks[0].opaque = True
            blocks[0].most_tokens = blocks[0].size + attachments.MOST_WORDING_TOKENS
        return blocks
