"""Qwen Code: a chain of records, each naming its parent, whose messages have Gemini's parts."""

import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from ctxtop.core.agents.agent import written_since
from ctxtop.core.agents.gemini.parts import PartReader, parts_of
from ctxtop.core.agents.reading.content import tag_name
from ctxtop.core.agents.reading.jsonl import decode_lines
from ctxtop.core.agents.reading.opening import lines_with
from ctxtop.core.agents.reading.usage import SignedTokens, Tokens, inclusive_usage
from ctxtop.core.agents.settings.reading import settings_in
from ctxtop.core.agents.settings.setup import summarising_step, with_originals
from ctxtop.core.model.listing import Location, SubAgent
from ctxtop.core.model.records import Block, Category, Charge, Pointer, Step, Usage
from ctxtop.core.model.tools import UNKNOWN_TOOL, ToolKind, ToolUse

# The fields of Qwen Code's records that reach the model or describe a call.


class QwenUsage(Struct, rename="camel", gc=False):
    prompt_token_count: SignedTokens = 0
    """The cache included."""
    candidates_token_count: SignedTokens = 0
    cached_content_token_count: Tokens = 0
    thoughts_token_count: Tokens = 0
    total_token_count: SignedTokens = 0

    def neutral(self) -> Usage:
        prompt = self.prompt_token_count or 0
        output = self.candidates_token_count or 0
        # Providers differ on whether the output includes thoughts. The total tells.
        if (self.total_token_count or 0) > prompt + output:
            output += self.thoughts_token_count or 0
        return inclusive_usage(prompt, output, self.cached_content_token_count)


class QwenMessage(Struct, gc=False):
    role: str = ""
    parts: list[Any] | None = None


class QwenRecord(Struct, rename="camel", gc=False):
    uuid: str = ""
    parent_uuid: str | None = None
    type: str = ""
    subtype: str | None = None
    session_id: str = ""
    timestamp: str = ""
    cwd: str = ""
    version: str = ""
    agent_id: str | None = None
    forked_from: Any = None
    model: str | None = None
    message: QwenMessage | None = None
    usage_metadata: QwenUsage | None = None
    context_window_size: Tokens = 0
    system_payload: Raw = Raw(b"{}")

    @property
    def is_typed(self) -> bool:
        return self.type == "user" and self.subtype in (None, "mid_turn_user_message", "realtime_message")


class QwenCompression(Struct, rename="camel", gc=False):
    original_token_count: Tokens = 0
    compression_status: int = 1
    trigger_reason: str | None = None


class QwenTelemetry(Struct, gc=False):
    name: str = field(default="", name="event.name")
    model: str | None = None
    prompt_id: str | None = None
    subagent_name: str | None = None
    input_token_count: SignedTokens = 0
    output_token_count: SignedTokens = 0
    cached_content_token_count: Tokens = 0
    thoughts_token_count: Tokens = 0
    total_token_count: SignedTokens = 0

    @property
    def is_summary(self) -> bool:
        return (self.prompt_id or "").startswith("compress-")

    @property
    def subagent_type(self) -> str:
        """A sub-agent's prompt is named `SESSION#TYPE-ID#TURN`, and the session's `SESSION########TURN`."""
        parts = (self.prompt_id or "").split("#")
        subagent_id = parts[1] if len(parts) > 2 else ""
        return self.subagent_name or subagent_id.rpartition("-")[0]

    def neutral(self) -> Usage:
        counts = QwenUsage(
            prompt_token_count=self.input_token_count,
            candidates_token_count=self.output_token_count,
            cached_content_token_count=self.cached_content_token_count,
            thoughts_token_count=self.thoughts_token_count,
            total_token_count=self.total_token_count,
        )
        return counts.neutral()


class QwenPayload(Struct, rename="camel", gc=False):
    info: QwenCompression = field(default_factory=QwenCompression)
    compressed_history: list[QwenMessage] | None = None
    ui_event: QwenTelemetry | None = None
    custom_title: str | None = None


RECORD = msgspec.json.Decoder(QwenRecord, strict=False)
PAYLOAD = msgspec.json.Decoder(QwenPayload, strict=False)


# Reading the records.

_COMPRESSED = 1
_RESTORED_FILE = "Recently accessed file"


class _QwenFlags(Struct):
    model: str = ""


class _SubAgentNotes(Struct, rename="camel"):
    """What the file beside a sub-agent's transcript says of it."""

    description: str = ""
    created_at: str = ""
    model: str = ""
    persisted_cli_flags: _QwenFlags = field(default_factory=_QwenFlags)

    @property
    def model_used(self) -> str:
        return self.model or self.persisted_cli_flags.model


class QwenReader(PartReader[QwenRecord]):
    agent = "qwen"
    title = "Qwen Code"
    decoder = RECORD
    lasting_state = ()
    is_listed_by_last_folder = True
    listing_marks = (b'"custom_title"',)
    tool_kinds = {"notebook_edit": ToolKind.EDIT, "ask_user_question": ToolKind.QUESTION}  # noqa: RUF012
    refusal_mark = r"\[Operation Cancelled\]|Qwen Code requires permission"
    cut_mark = r"^Tool output was too large and has been truncated|^Showing lines \d+-\d+ of"
    saved_mark = r"The full output has been saved to: (.+)"

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._steps: dict[str, Step] = {}
        """The window as each record left it."""
        self._reply_id = ""
        self._replied_at: Step | None = None

    def subagents(self) -> list[SubAgent]:
        """In the order in which they were started."""
        notes = {place: _notes_of(place.path) for place in subagent_locations(self.location.path)}
        places = sorted(notes, key=lambda place: (notes[place].created_at, place.path))
        return [SubAgent(place, notes[place].description or "Sub-agent") for place in places]

    def _tool_use(self, name: str, arguments: Any, call_id: str = "", server: str = "") -> ToolUse:
        """A deferred tool is called through another, which is given its name."""
        if name == "tool_call" and isinstance(arguments, dict) and isinstance(arguments.get("name"), str):
            name = arguments["name"]
            arguments = arguments.get("arguments")
        return super()._tool_use(name, arguments, call_id, server)

    def _take(self, record: QwenRecord) -> None:
        if not self._steps:
            self._take_first(record)
        parent = self._parent_of(record)
        self._steps[record.uuid] = parent  # Stands if the record adds nothing, or turns out to be damaged.
        if record.type == "system" and record.subtype not in ("chat_compression", "rewind"):
            self._take_event(record)
            return
        if record.cwd:
            self._works_in(record.cwd)
        if record.version != self.setup.version:
            self._change_setup(version=record.version)
        self.tip = parent
        if record.subtype == "chat_compression":
            self._take_compression(record, PAYLOAD.decode(record.system_payload))
        elif record.type == "assistant":
            self._take_reply(record)
        elif record.type in ("user", "tool_result"):
            self._take_input(record)
        elif record.type != "system":
            self._skip(record.type)
        self._steps[record.uuid] = self.tip

    def _take_first(self, record: QwenRecord) -> None:
        self.id = record.agent_id or record.session_id or self.id
        if record.agent_id:
            self.is_subagent = True
            self.parent_id = record.session_id
            self.model = _notes_of(self.location.path).model_used
            self.window_tokens = _parents_window(self.location.path, self.model)

    def _parent_of(self, record: QwenRecord) -> Step:
        if record.uuid in self._steps:  # The rest of a message that was written in pieces.
            return self.tip
        if record.parent_uuid is None:
            return Step(None, []) if record.subtype == "rewind" else self.tip
        if record.parent_uuid not in self._steps:
            self.gaps += 1
        return self._steps.get(record.parent_uuid, self.tip)

    def _add(self, blocks: list[Block]) -> None:
        """Each record has a step of its own, since a rewind may go back to any of them."""
        self.tip = self.tip.next()
        self.tip.blocks += blocks

    def _take_event(self, record: QwenRecord) -> None:
        if record.subtype == "slash_command":
            self.last_input = record.timestamp
        elif record.subtype == "custom_title":
            self.name = PAYLOAD.decode(record.system_payload).custom_title or ""
        elif event := _response_in(record):
            if event.is_summary:
                self._take_summary_call(event, record.timestamp)
            elif charge := self._subagent_charge(event, record.timestamp):
                self._side_charge(charge)

    # Telemetry repeats each call's usage. But it is all that records a summarising call's, and that of a
    # sub-agent with no file, as all were in older versions.

    def _take_summary_call(self, event: QwenTelemetry, timestamp: str) -> None:
        is_waiting = self.activity.state == "waiting"
        self._call(event.neutral(), timestamp, summarising_step(self.tip), []).purpose = "summary"
        if is_waiting:
            self._turn_ends_at(timestamp)

    def _subagent_charge(self, event: QwenTelemetry, timestamp: str) -> Charge | None:
        if self.is_subagent or not event.subagent_type:
            return None
        # The type is all that the telemetry and the file's name are sure to share.
        name = re.sub(r"[^a-zA-Z0-9_-]", "_", event.subagent_type)
        if any(_subagent_folder(self.location.path).glob(f"agent-{name}-*.jsonl")):
            return None
        return Charge(event.model or self.model, timestamp, event.neutral(), purpose="subagent")

    def _bill_side_files(self) -> None:
        """Recent versions write telemetry to a file of its own."""
        lines = self._new_lines_of(self.location.path.with_suffix(".telemetry.json"))
        for record in decode_lines(lines, RECORD):
            event = _response_in(record)
            if event and event.is_summary:
                model = event.model or self.model
                self._side_charge_by_time(Charge(model, record.timestamp, event.neutral(), purpose="summary"))
            elif event and (charge := self._subagent_charge(event, record.timestamp)):
                self._side_charge_by_time(charge)

    def _take_input(self, record: QwenRecord) -> None:
        category = Category.USER if record.is_typed else Category.INSTRUCTIONS
        blocks = self._blocks_of(record.message, ("message",), category)
        if typed := next((block for block in blocks if block.category is Category.USER), None):
            is_queued = record.subtype == "mid_turn_user_message"
            self._prompt(typed, record.timestamp, inherited=bool(record.forked_from), queued=is_queued)
        self.last_record = record.timestamp
        self._add(blocks)

    def _take_reply(self, record: QwenRecord) -> None:
        self.model = record.model or self.model
        self.window_tokens = record.context_window_size or (0 if record.model else self.window_tokens)
        blocks = self._blocks_of(record.message, ("message",), Category.ASSISTANT)
        usage = record.usage_metadata.neutral() if record.usage_metadata else None
        if self._continues_reply(record, blocks):
            self.calls[-1].reply += blocks
            if usage and usage.reported:
                self._amend(self.calls[-1], usage)
        else:
            counts = usage or Usage(0, reported=False)
            self._call(counts, record.timestamp, self.tip, list(blocks), inherited=bool(record.forked_from))
        self._add(blocks)
        self._reply_id = record.uuid
        self._replied_at = self.tip

    def _continues_reply(self, record: QwenRecord, blocks: list[Block]) -> bool:
        """A reply may be written in pieces under one id, and a sub-agent's tool calls each have a record."""
        is_adjacent = self.tip is self._replied_at
        if record.uuid == self._reply_id:
            return is_adjacent
        only_calls = all(block.category is Category.TOOL_CALLS for block in blocks)
        is_call_record = self.is_subagent and only_calls and not record.usage_metadata
        return is_call_record and bool(self.calls) and (is_adjacent or self.calls[-1].usage.reported)

    def _take_compression(self, record: QwenRecord, payload: QwenPayload) -> None:
        if payload.compressed_history is None or payload.info.compression_status != _COMPRESSED:
            return
        copies = []
        for index, message in enumerate(payload.compressed_history):
            category = Category.ASSISTANT if message.role == "model" else Category.USER
            copies += self._blocks_of(message, ("systemPayload", "compressedHistory", index), category)
        window = with_originals(self.tip.window(), copies)
        reason = payload.info.trigger_reason
        automatic = reason != "manual" if reason else None
        inherited = bool(record.forked_from)
        before = payload.info.original_token_count or 0
        compaction = self._compacted(inherited=inherited, automatic=automatic, tokens_before=before)
        # Text that nobody typed is the agent's own: first the summary, then the files that it attaches again.
        for block, copy in zip(window, copies, strict=True):
            if block is copy and block.category is Category.USER:
                if compaction.summary or block.name.startswith(_RESTORED_FILE):
                    block.category = Category.INSTRUCTIONS
                else:
                    block.category = Category.SUMMARY
                    compaction.summary = block
        # The agent compresses just before it sends new input, which is recorded already and stays.
        if automatic is not False and self._replied_at:
            answered = set(self._replied_at.window()).union(window)
            window += [block for block in self.tip.window() if block not in answered]
        self.tip = Step(None, window)

    def _blocks_of(self, message: QwenMessage | None, at: Pointer, category: Category) -> list[Block]:
        """Plain text has the category given."""
        blocks = []
        for part, pointer in parts_of(message and message.parts, (*at, "parts")):
            text = part.get("text")
            if call := part.get("functionCall"):
                call_id = call.get("id") or ""
                pointer = (*pointer, "functionCall")
                blocks.append(self._function_call(call["name"], call.get("args"), call_id, pointer))
                self._tool_uses[call_id or call["name"]] = blocks[-1].tool or UNKNOWN_TOOL
            elif answer := part.get("functionResponse"):
                name = str(answer.get("name"))
                tool = self._tool_uses.pop(answer.get("id") or name, None) or self._tool_use(name, {})
                blocks += self._tool_result(answer, (*pointer, "functionResponse"), tool)
            elif part.get("thought"):
                blocks.append(self._thinking(text, pointer))
            elif category is Category.USER and isinstance(text, str) and text.startswith("<system-reminder>"):
                blocks.append(self._block(Category.INSTRUCTIONS, text, pointer, tag_name(text).capitalize()))
            else:
                blocks += self._plain(category, (part, pointer))
        return blocks


def _response_in(record: QwenRecord) -> QwenTelemetry | None:
    """What a record of telemetry says of a request that this session was billed for, if anything."""
    if record.subtype != "ui_telemetry" or record.forked_from:
        return None
    payload = next(decode_lines([record.system_payload], PAYLOAD), None)
    event = payload.ui_event if payload else None
    return event if event and event.name == "qwen-code.api_response" and event.neutral().reported else None


def subagent_locations(chat: Path, since: float = 0) -> list[Location]:
    return written_since(_subagent_folder(chat).glob("agent-*.jsonl"), since)


def _subagent_folder(chat: Path) -> Path:
    chats = chat.parent.parent if chat.parent.name == "archive" else chat.parent
    return chats.parent / "subagents" / chat.stem


def _notes_of(subagent: Path) -> _SubAgentNotes:
    return settings_in(subagent.with_suffix(".meta.json"), _SubAgentNotes)


def _parents_window(subagent: Path, model: str) -> int:
    """A sub-agent's records state no window, but its parent's do. 0 if that is for another model."""
    parent = subagent.parent.parent.parent / "chats" / f"{subagent.parent.name}.jsonl"
    if not parent.is_file():
        return 0
    for record in decode_lines(lines_with(b'"usageMetadata"', parent), RECORD):
        if record.type == "assistant" and record.usage_metadata:
            return (record.context_window_size or 0) if record.model == model else 0
    return 0
