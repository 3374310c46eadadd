"""What Claude Code's records say: their blocks, calls, prompts and prefix. Their order is the reader's
concern.
"""

import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar

from msgspec.structs import replace

from ctxtop.core.agents.claude_code.schema import ClaudeMessage, ClaudePart, ClaudeRecord
from ctxtop.core.agents.prompt_text import follows_elements
from ctxtop.core.agents.reading.content import listed_skills, tag_name, text_of, todo_of, tool_named
from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.agents.settings.setup import release_of
from ctxtop.core.base.json_values import at
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import (
    ASSISTANT,
    TOOL_CALLS,
    TOOL_RESULTS,
    USER,
    Block,
    Call,
    Category,
    Pointer,
    Provenance,
    Step,
    Usage,
)
from ctxtop.core.model.tools import UNKNOWN_TOOL, Todo, ToolKind, ToolUse

# Which attachments Claude Code sends, and where their text is in versions that do not render them.

_TEXT_AT: dict[str, tuple[str, ...]] = {
    "agent_listing_delta": ("addedLines",),
    "compact_file_reference": ("filename",),
    "deferred_tools_delta": ("addedLines",),
    "diagnostics": ("files",),
    "edited_text_file": ("snippet",),
    "file": ("content", "file", "content"),
    "hook_additional_context": ("content",),
    "hook_success": ("content",),
    "invoked_skills": ("skills",),
    "mcp_instructions_delta": ("addedBlocks",),
    "nested_memory": ("content", "content"),
    "plan_file_reference": ("planContent",),
    "queued_command": ("prompt",),
    "selected_lines_in_ide": ("content",),
    "skill_listing": ("content",),
}
_NAMES = {
    "agent_listing_delta": "Sub-agent types",
    "deferred_tools_delta": "Names of deferred tools",
    "hook_additional_context": "Hook context",
    "hook_success": "Hook output",
    "instructions": "Project memory",
    "mcp_instructions_delta": "MCP server instructions",
    "nested_memory": "Memory",
    "skill_listing": "Skill list",
}
# These are sent with wording, line numbers or a selection that their records lack.
REWORDED = frozenset(
    {"file", "invoked_skills", "plan_mode", "plan_mode_exit", "auto_mode", "task_reminder", "todo_reminder"}
)
MOST_WORDING_TOKENS = 2000
"""Of 580 real reminders, 99% were under 700 tokens. Plan mode's instructions are the longest."""
FIRST_RECORDING_VERSION = (2, 1, 100)
"""No public transcript up to 2.1.81 has an attachment record, and every one from 2.1.101 has."""
# A compaction attaches up to 5 files of 5,000 tokens and 25,000 of skills, and a mention up to 25,000 a file.
_MOST_REATTACHED_TOKENS = 50_000
_MOST_MENTIONED_TOKENS = 25_000
_MENTION = r"(?<!\S)@[\w.~/-]*[./][\w/-]"


def reattached() -> Block:
    """What an older version sends after a compaction's summary."""
    return _presumed("Files, skills and plans attached again (not recorded)", _MOST_REATTACHED_TOKENS)


def mentioned_files(text: str) -> list[Block]:
    """What an older version sends with a prompt or a command that has `@path` in it."""
    count = len(re.findall(_MENTION, text)) if "@" in text else 0
    if not count:
        return []
    return [_presumed("Files mentioned with @ (not recorded)", count * _MOST_MENTIONED_TOKENS)]


def _presumed(name: str, most_tokens: int) -> Block:
    return Block(Category.INSTRUCTIONS, name, opaque=True, most_tokens=most_tokens, is_presumed=True)


def name_of(attachment: dict[str, Any]) -> str:
    kind = str(attachment.get("type", "attachment"))
    file = attachment.get("displayPath") or attachment.get("filename") or attachment.get("path") or ""
    return f"{_NAMES.get(kind) or kind.replace('_', ' ').capitalize()} {file}"


def provenance_of(attachment: dict[str, Any]) -> Provenance | None:
    match attachment.get("type"):
        case "nested_memory":
            return Provenance("memory", (str(attachment.get("path")),))
        case "instructions":
            return Provenance("memory", tuple(str(file.get("path")) for file in attachment.get("files", ())))
        case "skill_listing":
            return listed_skills(str(attachment.get("content")))
        case "mcp_instructions_delta":
            names = attachment.get("addedNames", ())  # They are spelt as in their tools' names.
            return Provenance("server", tuple(re.sub(r"[^\w-]", "_", name) for name in names))
    return None


def payload_of(attachment: dict[str, Any]) -> tuple[Any, Pointer]:
    """The sent value and the way to it; None if the attachment has no text to send."""
    kind = attachment.get("type", "")
    if kind not in _TEXT_AT or (kind == "hook_success" and attachment.get("hookEvent") != "SessionStart"):
        return None, ()
    return at(attachment, *_TEXT_AT[kind]), ("attachment", *_TEXT_AT[kind])


# Turns the content of Claude Code's records into blocks. Where they go in the window is `reader`'s job.

_CONTENT = ("message", "content")
_SHORTEST_SIGNATURE = 200
_TASK_TOOLS = ("TaskCreate", "TaskUpdate")
_TASK_CREATED = r"Task #(\w+) created"
_CONTEXT_TAGS = ("system reminder", "ide ")
_INJECTED_TAGS = (*_CONTEXT_TAGS, "local command")
_REPORT_HEADER_CHARACTERS = 1000
_SUBAGENT_REPORT = ToolUse("Agent", subject="report", kind=ToolKind.SUBAGENT)
_COMMAND_REPORT = ToolUse("Bash", subject="in the background", kind=ToolKind.SHELL)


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
    flush_seconds = 0.15  # It writes in batches, 0.1 s after the first record of each.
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
        if tool := self._reporter(text):
            return self._block(TOOL_RESULTS, text, pointer, "", tool)
        tag = tag_name(text)
        # An editor or an app may put its context and the person's request in one text.
        leads_prompt = tag.startswith(_CONTEXT_TAGS) and follows_elements(text)
        if tag.startswith(_INJECTED_TAGS) and not leads_prompt:
            return self._block(Category.INSTRUCTIONS, text, pointer, tag.capitalize())
        return self._block(Category.INSTRUCTIONS if record.is_meta else Category.USER, text, pointer)

    def _reporter(self, text: str) -> ToolUse | None:
        """If a text reports on work that was done in the background, the tool that started that work."""
        if text.startswith("<teammate-message") and not self.is_subagent:
            return _SUBAGENT_REPORT
        if not text.startswith("<task-notification>"):
            return None
        header = text[:_REPORT_HEADER_CHARACTERS]
        named = re.search(r"<tool-use-id>(.*?)</", header)
        started = self._tool_uses.get(named[1]) if named else None
        is_subagent = "<summary>Agent" in header
        if started and (started.kind is ToolKind.SUBAGENT) == is_subagent:
            return replace(started, id="")  # The call has had its answer, and this is not that.
        return _SUBAGENT_REPORT if is_subagent or "<result>" in header else _COMMAND_REPORT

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
            block.provenance = provenance_of(attachment)
        return blocks

    def _attachment_text(self, record: ClaudeRecord, attachment: dict[str, Any]) -> list[Block]:
        kind = attachment.get("type")
        if kind == "deferred_tools_delta":
            for name in map(str, attachment.get("addedNames", ())):
                self.deferred_tools[name] = tool_named(name)
        category = Category.INSTRUCTIONS
        name = name_of(attachment)
        if kind == "queued_command" and attachment.get("commandMode") == "prompt":
            category = Category.USER
            name = ""
        if tool := self._reporter(text_of(attachment.get("prompt"))):
            category = TOOL_RESULTS
            name = ""
        if record.rendered:
            return [
                self._block(category, part.get("content"), ("rendered", index, "content"), name, tool)
                for index, part in enumerate(record.rendered)
            ]
        if self._renders_attachments:
            return []
        value, pointer = payload_of(attachment)
        blocks = [self._block(category, value, pointer, name, tool)] if value else []
        if kind in REWORDED:
            blocks = blocks or [Block(category, name)]
            blocks[0].opaque = True
            blocks[0].most_tokens = blocks[0].size + MOST_WORDING_TOKENS
        return blocks


# What Claude Code's records say of calls, prompts and the prefix. Their order is `reader`'s job.

# A command that the model is to carry out opens with `<command-message>` instead.
_NOT_FOR_THE_MODEL = ("<command-name>", "<bash-", "[Request interrupted")
RESUME_HOOK = "SessionStart:resume"
_EVENT = r"<[a-z-]+-(?:event|notification|reminder)>"
_COMMAND_PARTS = r"(?s)<command-(?:name|args)>(.*?)</command-"
_UUID_LENGTH = 36
_PEOPLE = ("human", "channel")
_SHOWN_WINDOW = r"(?si)Context Usage.*?/ ?(\d{1,4}(?:\.\d+)?)([km]) (?:tokens|\()"
_SHOWN_MODEL = r"## Context Usage\s+\*\*Model:\*\* ([^\s\[]+)"


class ClaudeCodeFactReader(ClaudeCodeContentReader):
    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._file_id = location.path.stem
        self._is_subagent_file: bool | None = None
        self._inheriting = ""
        """While a parent's file is being read: the last record to take from it."""
        self._window_model: str | None = None
        """The model that `window_tokens` was shown for. None until a call follows `/context`."""
        self._last_command: tuple[Block, str, str] | None = None
        """A local command with arguments since the last call: its block, its time and how it was typed."""
        self._has_request_shapes = False
        self._awaiting_tools: int | None = None

    def _start_call(self, record: ClaudeRecord, message: ClaudeMessage, usage: Usage, saw: Step) -> Call:
        if self._window_model not in (None, message.model):  # The size that was shown is another model's.
            self.window_tokens = 0
        self.model = message.model or ""
        self._window_model = self.model
        version = record.version or ""
        setup = self.setup
        effort = record.effort if isinstance(record.effort, str) else ""
        fast = message.usage is not None and message.usage.speed == "fast"
        if setup.version != version or setup.effort != effort or setup.fast != fast:
            self._resumed |= bool(self.calls) and setup.version != version
            self._change_setup(version=version, effort=effort, fast=fast)
        if self._last_command and not self._after_prompt:  # It has set the agent to work, as `/goal` does.
            block, timestamp, command = self._last_command
            block.name = command
            self._prompt(block, timestamp, inherited=self._is_inherited(record), command=command)
        self._last_command = None
        call = self._call(usage, record.timestamp or "", saw, [], self._is_inherited(record))
        match message.diagnostics:
            case {"cache_miss_reason": {"type": str(reason)}} if reason.endswith("_changed"):
                call.miss_reason = reason.removesuffix("_changed")
        return call

    def _is_inherited(self, record: ClaudeRecord) -> bool:
        if self._inheriting or record.forked_from:
            return True
        if record.request_session_id:
            return record.request_session_id != record.session_id
        # Old versions resumed by copying a session into a new file, under its old id.
        path = self.location.path
        if (
            self._is_subagent_file
            or record.session_id in (None, self._file_id)
            or len(self._file_id) != _UUID_LENGTH
        ):
            return False
        return os.path.isfile(os.path.join(path.parent, f"{record.session_id}.jsonl"))

    def _unrecorded_attachments(self, record: ClaudeRecord, content: str | list[ClaudePart]) -> list[Block]:
        if release_of(record.version or "") >= FIRST_RECORDING_VERSION:
            return []
        if record.is_compact_summary:
            return [reattached()]
        return mentioned_files(text_in(content))

    def _note_prompt(
        self, record: ClaudeRecord, content: str | list[ClaudePart], blocks: list[Block]
    ) -> None:
        """Tell what the person typed for the model from command echoes, interruptions and notices."""
        timestamp = record.timestamp or ""
        typed = next((block for block in blocks if block.category is USER), None)
        if typed is None or _is_from_a_program(record, text_in(content)):
            if blocks and blocks[0].name.startswith("Local command"):
                self._turn_ends_at(timestamp)
            elif blocks and not (blocks[0].tool and blocks[0].tool.id):
                self._turn_starts_at(timestamp)
        elif typed.name.startswith(_NOT_FOR_THE_MODEL):
            if not typed.name.startswith("[Request interrupted"):  # Escape types nothing.
                self.last_input = timestamp
            command = _typed_command(text_in(content))
            if " " in command and not command.startswith("/compact"):
                self._last_command = typed, timestamp, command
            self._resumed |= typed.name.startswith("<command-name>/exit")
            self._turn_ends_at(timestamp)
        else:
            command = _typed_command(text_in(content)) if typed.name.startswith("<command-message>") else ""
            typed.name = command or typed.name
            if record.permission_mode and record.permission_mode != self.setup.mode:
                self._change_setup(mode=record.permission_mode)
            self._prompt(typed, timestamp, inherited=self._is_inherited(record), command=command)

    def _user_text(self, record: ClaudeRecord, text: str, pointer: Pointer) -> Block:
        is_output = text.startswith(("<local-command-stdout>", "## Context Usage"))
        if is_output and not record.context_usage and (shown := re.search(_SHOWN_WINDOW, text[:2000])):
            self._window_model = None
            self.window_tokens = round(float(shown[1]) * (1e3 if shown[2] in "kK" else 1e6))
        if is_output and (named := re.match(_SHOWN_MODEL, text)):
            self.model = named[1]
        return super()._user_text(record, text, pointer)

    def _note_attachment(self, attachment: dict[str, Any]) -> None:
        match attachment.get("type"):
            case "hook_success" if attachment.get("hookName") == RESUME_HOOK:
                self._resumed = True
            case "prompt_snapshot" if not self._has_request_shapes:
                self._take_snapshot(attachment)
            case "model":
                is_large = str(attachment.get("identity", {}).get("modelId")).endswith("[1m]")
                self.model_window_tokens = 1_000_000 if is_large else 0
            case "deferred_tools_record":
                for index, entry in enumerate(attachment.get("entries", ())):
                    if (block := self._unread_definitions.pop(entry["name"], None)) and not self.tip.seen:
                        read = self._block(block.category, entry, ("attachment", "entries", index))
                        block.shape = read.shape
                        block.address = read.address
                        block.pointer = read.pointer
                        block.opaque = False

    def _take_shape(self, shape: dict[str, Any]) -> None:
        self._has_request_shapes = self._renders_attachments = True
        parts = enumerate(shape.get("system") or ())
        system = [self._system_text(part, ("shape", "system", index)) for index, part in parts]
        tools = [
            self._definition(tool, ("shape", "tools", index), str(tool.get("name")))
            for index, tool in enumerate(shape.get("tools") or ())
            if not tool.get("defer_loading")
        ]
        self._set_prefix(system + tools, complete=True)

    def _take_snapshot(self, snapshot: dict[str, Any]) -> None:
        """A snapshot is written twice, and the copy that has the tools comes after the first response."""
        self._renders_attachments = True
        parts = enumerate(snapshot.get("systemPrompt") or ())
        system = [self._system_text(part, ("attachment", "systemPrompt", index)) for index, part in parts]
        if "tools" not in snapshot:
            known = [block for block in self.prefix.blocks if block.tool]
            self._set_prefix(system + known, self.prefix.complete)
            self._awaiting_tools = len(self.calls)
            return
        tools = [
            self._definition(tool["schema"], ("attachment", "tools", index, "schema"), str(tool["name"]))
            for index, tool in enumerate(snapshot["tools"])
            if not tool["schema"].get("defer_loading")
        ]
        self._set_prefix(system + tools, complete=True)
        if self._awaiting_tools is not None:
            for call in self.calls[self._awaiting_tools :]:
                self.amendments += call.prefix is not self.prefix
                call.prefix = self.prefix
            self._awaiting_tools = None


def _is_from_a_program(record: ClaudeRecord, text: str) -> bool:
    """An app that drives Claude Code sends its events as user text, each in a tag such as `<build-event>`."""
    if re.match(_EVENT, text) and text.rstrip().endswith(">"):
        return True
    return isinstance(record.origin, dict) and record.origin.get("kind") not in _PEOPLE


def text_in(content: str | list[ClaudePart]) -> str:
    return content if isinstance(content, str) else "\n".join(part.text or "" for part in content)


def _typed_command(markup: str) -> str:
    """A slash command with its arguments."""
    return " ".join(re.findall(_COMMAND_PARTS, markup)).strip()
