"""Gemini CLI: a list of messages, kept as a log of changes to it or, in old versions, as one document."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from ctxtop.core.agents.agent import as_subagents
from ctxtop.core.agents.gemini import chats
from ctxtop.core.agents.gemini.parts import Part, PartReader, parts_of
from ctxtop.core.agents.reading.document import DocumentFollower, read_document
from ctxtop.core.agents.reading.jsonl import decode_lines
from ctxtop.core.agents.reading.opening import is_json_lines
from ctxtop.core.agents.reading.usage import SignedTokens, Tokens, inclusive_usage
from ctxtop.core.agents.settings.setup import with_originals
from ctxtop.core.model.listing import Location, SubAgent
from ctxtop.core.model.records import Block, Call, Category, Pointer, Step, Usage
from ctxtop.core.model.tools import ToolKind, ToolUse

# The fields of Gemini CLI's records that reach the model or describe a call.


class GeminiCounts(Struct, gc=False):
    input: SignedTokens = 0
    """The cache included."""
    output: SignedTokens = 0
    cached: Tokens = 0
    thoughts: Tokens = 0

    def neutral(self) -> Usage:
        usage = inclusive_usage(self.input, (self.output or 0) + (self.thoughts or 0), self.cached)
        usage.discarded = min(self.thoughts or 0, usage.output)
        return usage


class GeminiToolCall(Struct, rename="camel", gc=False):
    id: str = ""
    name: str = ""
    args: Any = None
    result: Any = None
    display_name: str | None = None


class GeminiRecord(Struct, rename="camel", gc=False):
    """A message, the session's own fields, or a change to either."""

    id: str | None = None
    type: str = ""
    timestamp: str = ""
    content: Any = None
    tool_calls: list[GeminiToolCall] | None = None
    thoughts: Any = None
    tokens: GeminiCounts | None = None
    model: str | None = None

    session_id: str | None = None
    kind: str | None = None
    summary: str | None = None
    messages: "list[GeminiRecord] | None" = None

    set: "GeminiRecord | None" = field(default=None, name="$set")
    rewind_to: str | None = field(default=None, name="$rewindTo")
    patch: "GeminiRecord | None" = field(default=None, name="$patch")
    updates: "list[GeminiRecord] | None" = None
    remove_ids: list[str] | None = None
    order_ids: list[str] | None = None


# Reading the messages.

_INJECTED = {"<session_context>": "Session context", "<hook_context>": "Hook context"}
_UNSENT_TYPES = ("info", "error", "warning")
# The model is made to say this after a summary, which is the only mark that compression leaves.
_ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"
_CANCELLED = "Request cancelled."
_SLASH_COMMAND = re.compile(r"/[\w:-]+(?: [^\n]{0,80})?")
_MCP_NAME = re.compile(r"mcp_([^_]+)_.+|(.+?)__.+")
_MCP_DISPLAY_NAME = re.compile(r"(?=.* MCP Server\)$).+ \((.+) MCP Server\)")
_CONTENT = ("content",)
_CALLS = ("calls",)


class _ChatMessage(Struct, eq=False):
    from_model: bool
    saw: Step
    follows: "_ChatMessage | None"
    """The model's message before this one, whose tool calls it may answer."""
    slots: dict[tuple[str, ...], list[Block]] = {}
    """Its content, its tool calls, and each call's result. Any of them may be written again."""
    tools: dict[str, ToolUse] = {}
    reply: list[Block] = []

    @property
    def blocks(self) -> list[Block]:
        return [block for slot in self.slots.values() for block in slot]


class GeminiReader(PartReader[GeminiRecord]):
    agent = "gemini"
    title = "Gemini CLI"
    decoder = msgspec.json.Decoder(GeminiRecord, strict=False)
    lasting_state = ("_servers",)
    listing_marks = (b'"summary"',)
    tool_kinds = {  # noqa: RUF012
        "read_many_files": ToolKind.READ,
        "search_file_content": ToolKind.SEARCH,
        "google_web_search": ToolKind.WEB,
        "activate_skill": ToolKind.SKILL,
        "invoke_agent": ToolKind.SUBAGENT,
        "delegate_to_agent": ToolKind.SUBAGENT,
        "codebase_investigator": ToolKind.SUBAGENT,
        "generalist": ToolKind.SUBAGENT,
    }
    running_mark = r"Command (?:moved to|is running in) background"
    refusal_mark = r"\[Operation Cancelled\]|Tool execution denied by policy|User denied"
    cut_mark = r"^Output too large\.|<tool_output_masked>|^IMPORTANT: The file content has been truncated"
    saved_mark = r"For full output see: (.+)"

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        if not is_json_lines(location.path) and "messages" in read_document(location.path):
            self._lines = DocumentFollower(location.path, "messages", identify=_message_id)
        if project := chats.project_of(location.path):
            self._works_in(project)
        self._messages: dict[str, _ChatMessage] = {}
        self._calls_by_id: dict[str, Call] = {}
        self._servers: dict[str, str] = {}
        """Of each MCP tool whose name for display has given it."""
        self._last_reply: _ChatMessage | None = None
        self._last_prompt: _ChatMessage | None = None
        self._summary_block: Block | None = None
        """A summary that has arrived since the last call. What it replaces is removed afterwards."""
        self._has_header = False

    def subagents(self) -> list[SubAgent]:
        places = chats.subagent_locations(self.location.path, self.id)
        return as_subagents(GeminiReader(place).peek() for place in places)

    def _take(self, record: GeminiRecord) -> None:
        if record.rewind_to is not None:
            ids = []
            for message_id in reversed(self._messages):
                ids.append(message_id)
                if message_id == record.rewind_to:
                    break
            self._remove(ids)
        elif record.patch:
            self._take_patch(record.patch)
        elif record.id is not None:
            self._take_message(record, ())
        elif record.set:
            self._take_fields(record.set, ("$set",))
        elif record.session_id:
            self._has_header = True
            if record.kind == "subagent":
                self.is_subagent = True
                self.parent_id = self.location.path.parent.name
            self._take_fields(record, ())
        else:
            self._skip(record.type)

    def _take_fields(self, fields: GeminiRecord, at: Pointer) -> None:
        self.id = fields.session_id or self.id
        self.name = fields.summary or self.name
        if fields.messages is not None:
            self._note_unknown(message.id for message in fields.messages)
            for index, message in enumerate(fields.messages):
                self._take_message(message, (*at, "messages", index))
            listed = {message.id or "": None for message in fields.messages}
            self._remove([message_id for message_id in self._messages if message_id not in listed])
            self._reorder(listed)

    def _take_patch(self, patch: GeminiRecord) -> None:
        updates: list[tuple[GeminiRecord, Pointer]] = [(patch, ("$patch",))]
        for index, update in enumerate(patch.updates or ()):
            updates.append((update, ("$patch", "updates", index)))
        self._note_unknown([*(update.id for update, _ in updates), *(patch.remove_ids or ())])
        for update, at in updates:
            if message := self._messages.get(update.id or ""):
                self._write(message, update, at)
        self._remove(patch.remove_ids or ())
        self._reorder(patch.order_ids or ())

    def _note_unknown(self, ids: Iterable[str | None]) -> None:
        """When reading began in mid-file, a change to a message that was not read is a gap."""
        if not self._has_header and any(id and id not in self._messages for id in ids):
            self.gaps += 1

    def _take_message(self, record: GeminiRecord, at: Pointer) -> None:
        if record.type not in ("user", "gemini"):
            # It is not sent, but a rewind may name it.
            self._messages.setdefault(record.id or "", _ChatMessage(False, self.tip, None))
            if record.type == "error" or record.content == _CANCELLED:
                self._turn_ends_at(record.timestamp)
            elif record.type not in _UNSENT_TYPES:
                self._skip(record.type, "message")
            return
        self.model = record.model or self.model
        message_id = record.id or ""
        message = self._messages.get(message_id)
        is_new = message is None
        if message is None:
            message = self._messages[message_id] = _ChatMessage(record.type == "gemini", self.tip, None)
            if message.from_model:
                self._last_reply = message
                self.tip = self.tip.next()
            else:
                self._last_prompt = message
                message.follows = self._last_reply
        if message.from_model:
            self._take_call(message, record)
            if record.thoughts and (call := self._calls_by_id.get(message_id)):
                self.unsent[call] = [
                    self._block(Category.THINKING, thought[key], (*at, "thoughts", index, key))
                    for index, thought in enumerate(record.thoughts)
                    for key in ("subject", "description")
                    if thought.get(key)
                ]
        self._write(message, record, at)
        self.last_record = record.timestamp or self.last_record
        typed = (block for block in message.slots.get(_CONTENT, ()) if block.category is Category.USER)
        # What follows a summary is a copy of history, until the originals have been removed.
        if is_new and not self._summary_block and (block := next(typed, None)):
            self._prompt(block, record.timestamp)

    def _take_call(self, message: _ChatMessage, record: GeminiRecord) -> None:
        """One call is written up to three times, and its usage may come with any of them."""
        usage = record.tokens.neutral() if record.tokens else Usage(0, reported=False)
        call = self._calls_by_id.get(record.id or "")
        # A message that was removed may be listed again. With another prompt, it is another call.
        if call and (call.reply is message.reply or not usage.reported or usage.prompt == call.usage.prompt):
            if usage.reported:
                self._amend(call, usage)
            return
        # The agent's own messages name no model. Tool calls with nothing else belong to the reply before.
        only_calls = record.tool_calls and not record.content
        is_remainder = only_calls and self.calls and self.calls[-1].usage.reported
        if record.tokens or (record.model and not is_remainder):
            call = self._call(usage, record.timestamp, message.saw, message.reply)
            self._calls_by_id[record.id or ""] = call
            self._summary_block = None

    def _typed(self, part: Part) -> list[Block]:
        text = part[0].get("text")
        if isinstance(text, str):
            if name := next((name for tag, name in _INJECTED.items() if text.startswith(tag)), ""):
                return [self._block(Category.INSTRUCTIONS, text, part[1], name)]
            if "<state_snapshot>" in text and text.rstrip().endswith("</state_snapshot>"):
                return [self._summary(text, part[1])]
            if _SLASH_COMMAND.fullmatch(text):
                return []
        return self._plain(Category.USER, part)

    def _tool_use(self, name: str, arguments: Any, call_id: str = "", server: str = "") -> ToolUse:
        """An MCP tool is `mcp_SERVER_TOOL` now. Before, it was `SERVER__TOOL` or had a bare name."""
        named = None if name.startswith("mcp__") else _MCP_NAME.fullmatch(name)
        server = self._servers.get(name) or (named[1] or named[2] if named else "")
        return super()._tool_use(name, arguments, call_id, server)

    def _write(self, message: _ChatMessage, record: GeminiRecord, at: Pointer) -> None:
        parts = list(parts_of(record.content, (*at, "content")))
        if not message.from_model:
            if record.content is not None:
                typed = self._answer(message.follows or message, parts)
                self._fill(message, _CONTENT, [block for part in typed for block in self._typed(part)])
            return
        for listed_call in record.tool_calls or ():
            if found := _MCP_DISPLAY_NAME.fullmatch(listed_call.display_name or ""):
                self._servers[listed_call.name] = found[1]
        text_blocks = []
        calls = []
        for part, pointer in parts:
            if call := part.get("functionCall"):
                call_id = call.get("id") or ""
                pointer = (*pointer, "functionCall")
                calls.append(self._function_call(call["name"], call.get("args"), call_id, pointer))
            else:
                text_blocks += self._plain(Category.ASSISTANT, (part, pointer))
        listed = [(call, (*at, "toolCalls", index)) for index, call in enumerate(record.tool_calls or ())]
        calls = calls or [
            self._function_call(call.name, call.args, call.id, pointer)
            for call, pointer in listed
            if call.name
        ]
        if record.content is not None:
            self._fill(message, _CONTENT, text_blocks)
        if calls:
            self._fill(message, _CALLS, calls)
            message.tools = {block.tool.id: block.tool for block in calls if block.tool}
        if self.calls and self.calls[-1].reply is message.reply:
            message.reply[:] = [*message.slots.get(_CONTENT, ()), *message.slots.get(_CALLS, ())]
        for call, pointer in listed:
            results = list(parts_of(call.result, (*pointer, "result")))
            if loose := self._answer(message, results, call.id):
                tool = message.tools.get(call.id)
                blocks = [block for part in loose for block in self._plain(Category.TOOL_RESULTS, part, tool)]
                self._fill(message, ("loose", call.id), blocks)
        if record.tokens is None and text_blocks and text_blocks[0].name == _ACKNOWLEDGEMENT:
            self._mark_summary(message)

    def _answer(self, asker: _ChatMessage, parts: list[Part], call_id: str = "") -> list[Part]:
        """File each result under its call, since it is recorded in two places. Returns the other parts."""
        others: list[Part] = []
        results: dict[str, list[Block]] = {}
        tool = None
        blocks = []
        unnamed = iter(asker.tools)
        for part, at in parts:
            if answer := part.get("functionResponse"):
                key = answer.get("id") or call_id or next(unnamed, "")
                tool = asker.tools.get(key) or self._tool_use(str(answer.get("name")), {})
                blocks = results.setdefault(key, [])
                blocks += self._tool_result(answer, (*at, "functionResponse"), tool)
            elif tool:
                blocks += self._plain(Category.TOOL_RESULTS, (part, at), tool)
            else:
                others.append((part, at))
        for key, blocks in results.items():
            self._fill(asker, ("result", key), blocks)
        return others

    def _fill(self, message: _ChatMessage, slot: tuple[str, ...], blocks: list[Block]) -> None:
        """What is written again unchanged stays the block that it was."""
        before = message.slots.get(slot, [])
        after = message.slots[slot] = with_originals(before, blocks) if before else blocks
        old = set(before)
        new = set(after)
        if dropped := tuple(block for block in before if block not in new):
            self.tip = self.tip.next(dropped)
        if arrived := [block for block in after if block not in old]:
            self._open_step().blocks += arrived
            summaries = (block for block in arrived if block.category is Category.SUMMARY)
            self._summary_block = next(summaries, self._summary_block)

    def _mark_summary(self, acknowledgement: _ChatMessage) -> None:
        """A summary need not be in the tags that were asked for."""
        prompt = self._last_prompt
        if prompt and not self._summary_block and not acknowledgement.saw.seen:
            for block in prompt.slots.get(_CONTENT, [])[-1:]:
                if block in acknowledgement.saw.blocks:
                    block.category = Category.SUMMARY
                    self._summary_block = block
                    if self.prompts and self.prompts[-1].block is block:
                        self.prompts.pop()

    def _remove(self, ids: Iterable[str]) -> None:
        gone = [message for message_id in ids if (message := self._messages.pop(message_id, None))]
        if not gone:
            return
        blocks = [block for message in gone for block in message.blocks]
        if self._last_reply in gone:
            replies = (message for message in reversed(self._messages.values()) if message.from_model)
            self._last_reply = next(replies, None)
        if not self._summary_block or self._summary_block in blocks:
            self.tip = self.tip.next(tuple(blocks))
            return
        # The messages that a compression keeps are copies. They become the originals, to show as kept.
        slots = [slot for message in self._messages.values() for slot in message.slots.values()]
        window = with_originals(blocks, [block for slot in slots for block in slot])
        remaining = iter(window)
        for slot in slots:
            slot[:] = [next(remaining) for _ in slot]
        compaction = self._compacted()
        compaction.summary = self._summary_block
        self._summary_block = None
        self.tip = Step(None, window)

    def _reorder(self, ids: Iterable[str]) -> None:
        for message_id in ids:
            if message_id in self._messages:
                self._messages[message_id] = self._messages.pop(message_id)


def _message_id(message: Raw) -> str | None:
    return next((record.id for record in decode_lines([message], GeminiReader.decoder)), None)
