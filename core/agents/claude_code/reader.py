"""Claude Code: records chained by `parentUuid`, one for each content block of a response.

A response, its tool results and whatever is attached to them make one step, whichever record each
names as its parent. That keeps the results of parallel calls, which are off the parent chain.
"""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from ctxtop.core.agents.claude_code import schema, side_files
from ctxtop.core.agents.claude_code.messages import RESUME_HOOK, ClaudeCodeFactReader, text_in
from ctxtop.core.agents.claude_code.schema import RECORD, ClaudeMessage, ClaudeRecord
from ctxtop.core.agents.claude_code.settings import SCRIPT_ENTRYPOINTS
from ctxtop.core.agents.reading.jsonl import LineFollower, decode_lines
from ctxtop.core.agents.reading.usage import AnthropicUsage
from ctxtop.core.base.json_values import listed
from ctxtop.core.model.listing import Location, SubAgent
from ctxtop.core.model.records import USER, Address, Block, Call, Category, Charge, Step, Usage

_MOST_EARLY_RECORDS = 100
_SHORTEST_UNIQUE_ID = 8  # A gateway may call every reply `relay` or `msg_0`.


class _Response(Struct, gc=False):
    """The records of one reply, so far."""

    step: Step
    call: Call
    inputs: int
    """How many user records the file held before its latest record."""
    usage: AnthropicUsage | None = None
    """As its latest record gave it."""
    shares_id: bool = False
    """An earlier reply had the same id, as behind some gateways."""


class _EarlyRecord(NamedTuple):
    """A record that was written before its parent."""

    record: ClaudeRecord
    address: Address | None
    calls_before: int


class ClaudeCodeReader(ClaudeCodeFactReader):
    agent = "claude-code"
    title = "Claude Code"
    decoder = schema.RECORD
    lasting_state = (
        "_session_id", "_is_subagent_file", "_in_main_thread", "_window_model", "_has_request_shapes",
        "_renders_attachments", "_task_statuses", "_side_models",
    )  # fmt: skip
    is_listed_by_last_folder = True
    listing_marks = (b'"custom-title"', b'"ai-title"')
    # A title is written again as the file grows. In 66 real sessions that had one, it was in the last 37 KB.
    mark_search_bytes = 256 << 10

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._inputs = 0
        self._has_custom_title = False
        self._entrypoints: set[str] = set()
        """The ways in which Claude Code was started for this session."""
        self._session_id = ""
        self._in_main_thread = False
        self._thread_of: dict[str, str] = {}
        self._inline_subagents: list[SubAgent] = []
        self._step_of: dict[str, Step] = {}
        self._blocks_of: dict[str, list[Block]] = {}
        self._responses: dict[str, _Response] = {}
        self._step_of_tool_use: dict[str, Step] = {}
        self._results: dict[str, list[Block]] = {}
        self._early: list[_EarlyRecord] = []
        self._parents_ids: frozenset[str] = frozenset()
        self._has_file: dict[str, bool] = {}
        """By a sub-agent's id."""
        self._billed_progress: set[str] = set()
        self._side_models: dict[str, str] = {}
        """The model that was last asked for each kind of call that Claude Code makes for itself."""

    @property
    def unplaced_records(self) -> int:
        return len(self._early)

    def subagents(self) -> list[SubAgent]:
        paths = side_files.subagent_paths(self.location.path, self._session_id)
        return [*self._inline_subagents, *map(_subagent_at, paths)]

    def inline_subagents(self) -> list[SubAgent]:
        return list(self._inline_subagents)

    def _take(self, record: ClaudeRecord) -> None:
        kind = record.type
        uuid = record.uuid
        steps = self._step_of
        if self._inheriting and self._inheriting in steps:
            return
        if not uuid:
            self._take_unchained(record)
            return
        if uuid in steps:
            return  # Forks sometimes write their copied records twice.
        if (record.is_sidechain or not self._in_main_thread) and not self._is_our_thread(record, uuid):
            return
        step = steps.get(record.parent_uuid or "")
        if kind == "progress":  # It can arrive late, from a call that is long past, so the tip stays.
            steps[uuid] = step or self._orphan_step(record)
            if record.data and record.data.hook_name == RESUME_HOOK:
                self._resumed = True
            elif record.data and record.data.agent_id and not self._is_peeking:
                self._bill_progress(record, record.data.agent_id, record.data.message)
            return
        if step is None and record.parent_uuid and steps:
            if kind in ("user", "attachment"):
                self._early.append(_EarlyRecord(record, self._address, len(self.calls)))
                if len(self._early) > _MOST_EARLY_RECORDS:
                    self._take_early(give_up=True)
                return
            self._take_early(give_up=True)
            step = steps.get(record.parent_uuid)
        self._take_chained(record, uuid, step or self._orphan_step(record))
        if self._early:
            self._take_early(give_up=len(self.calls) > self._early[0].calls_before + 1)

    def _take_early(self, *, give_up: bool) -> None:
        """Take the records that were written before their parents, once those are in or will not come."""
        address = self._address
        while self._early:
            ready = (early for early in self._early if early.record.parent_uuid in self._step_of)
            early = next(ready, self._early[0] if give_up else None)
            if early is None:
                break
            self._early.remove(early)
            record = early.record
            self._address = early.address
            if record.uuid and record.uuid not in self._step_of:
                step = self._step_of.get(record.parent_uuid or "") or self._orphan_step(record)
                self._take_chained(record, record.uuid, step)
        self._address = address

    def _take_chained(self, record: ClaudeRecord, uuid: str, step: Step) -> None:
        kind = record.type
        blocks: list[Block] = []
        if record.cwd != self._folder and record.cwd and not self._inheriting:
            self._works_in(record.cwd)
        if record.entrypoint and record.entrypoint not in self._entrypoints and not self._inheriting:
            self._entrypoints.add(record.entrypoint)
            self.is_scripted = self._entrypoints.issubset(SCRIPT_ENTRYPOINTS)
        if kind == "assistant" and record.message:
            step, blocks = self._take_response(record, record.message, step)
        elif kind == "user" and record.message:
            step, blocks = self._take_user(record, record.message, step)
        elif kind == "attachment" and record.attachment:
            self._note_attachment(record.attachment)
            blocks = self._attachment_blocks(record, record.attachment)
            step = _extend(step, blocks)
            if blocks and blocks[0].category is USER:
                inherited = self._is_inherited(record)
                self._prompt(blocks[0], record.timestamp or "", inherited=inherited, queued=True)
        elif kind == "system":
            step, blocks = self._take_system(record, step)
        elif not schema.is_unsent(kind):
            self._skip(kind)
        self._step_of[uuid] = step
        if blocks:
            self._blocks_of[uuid] = blocks
        self.tip = step

    def _take_unchained(self, record: ClaudeRecord) -> None:
        if record.type == "api-request-shape" and record.shape:
            self._take_shape(record.shape)
        elif record.type == "content-replacement":
            for index, swap in enumerate(record.replacements or ()):
                self.tip = self._clear_results(self.tip, [swap["toolUseId"]])
                tool = self._tool_uses.get(swap["toolUseId"])
                at = ("replacements", index, "replacement")
                shorter = self._block(Category.TOOL_RESULTS, swap["replacement"], at, "shortened", tool)
                self.tip.blocks.append(shorter)
        elif record.custom_title:
            self.name = record.custom_title
            self._has_custom_title = True
        elif record.ai_title and not self._has_custom_title:
            self.name = record.ai_title
        elif record.type == "cost-state" and not self._inheriting:
            self.recorded_usd = record.total_cost_usd
        elif record.relocated_cwd:
            self._works_in(record.relocated_cwd)
        elif record.type == "fork-context-ref":
            self._inherit(record.parent_session_id or "", record.parent_last_uuid or "")
        elif not schema.is_unsent(record.type):
            self._skip(record.type)

    def _is_our_thread(self, record: ClaudeRecord, uuid: str) -> bool:
        """Version 1 wrote sub-agents into the session's own file, each as a chain of its own."""
        if self._is_subagent_file is None and not self._inheriting:
            self._take_first(record)
        if not record.is_sidechain or self._is_subagent_file:
            return not self.location.thread
        thread = self._thread_of[uuid] = self._thread_of.get(record.parent_uuid or "", uuid)
        if thread == uuid and not self.location.thread and not self._inheriting:
            task = text_in(record.message.content or "") if record.message else ""
            title = task[:200] or "Sub-agent"
            self._inline_subagents.append(SubAgent(Location(self.location.path, thread), title))
        return thread == self.location.thread

    def _take_first(self, record: ClaudeRecord) -> None:
        """The first chained record says whose file this is."""
        self._is_subagent_file = bool(record.is_sidechain)
        self._session_id = record.session_id or ""
        self.cwd = record.cwd or ""
        self._in_main_thread = not self.location.thread
        if record.is_sidechain and self.id.startswith("agent-"):
            self.is_subagent = True
            self.parent_id = self._session_id
            self.name = side_files.description_of(self.location.path)
            parent = side_files.parent_session(self.location.path, self._session_id)
            if parent and not self._is_peeking:
                self._parents_ids = side_files.message_ids(parent)

    def _is_inherited(self, record: ClaudeRecord) -> bool:
        ids = self._parents_ids
        if ids and record.message and (record.uuid in ids or _reply_id(record, record.message) in ids):
            return True
        return super()._is_inherited(record)

    def _bill_side_files(self) -> None:
        if self._is_subagent_file or self.location.thread:
            return
        for path in side_files.summary_files(self.location.path):
            records = decode_lines(self._new_lines_of(path), RECORD)
            replies = [record for record in records if record.message and record.message.usage]
            if replies:  # Any before the last are copies of the conversation.
                self._bill_summary(replies[-1])
        log = self._new_lines_of(side_files.call_log(self.location.path))
        for logged in decode_lines(log, side_files.LOGGED_RECORD):
            if half := logged.attachment:
                if half.sent:
                    self._side_models[half.source] = half.sent.model
                if half.came and half.came.usage:
                    model = self._side_models.get(half.source) or self.model
                    purpose = "summary" if half.source == "compact" else half.source
                    self._bill_apart(half.came.usage, model, logged.timestamp, purpose)

    def _bill_progress(self, record: ClaudeRecord, agent_id: str, repeated: msgspec.Raw) -> None:
        """Some releases repeat a sub-agent's calls as progress. That is billed only if its file is gone."""
        if agent_id not in self._has_file:
            self._has_file[agent_id] = side_files.has_subagent(self.location.path, agent_id)
        if self._has_file[agent_id] or self._is_subagent_file or self._is_inherited(record):
            return
        for progress in decode_lines([repeated], schema.REPEATED_RECORD):
            reply = progress.message
            if reply and reply.usage and reply.id not in self._billed_progress:
                self._billed_progress.add(reply.id)
                self._bill_apart(reply.usage, reply.model, progress.timestamp, "subagent")

    def _bill_summary(self, record: ClaudeRecord) -> None:
        message = record.message
        if message and message.usage and (message.id or record.uuid) not in self._responses:
            self._bill_apart(message.usage, message.model or self.model, record.timestamp or "", "summary")

    def _bill_apart(self, usage: AnthropicUsage, model: str, timestamp: str, purpose: str) -> None:
        for charge in usage.charges(model, timestamp) or [Charge(model, timestamp, usage.prompt_usage())]:
            if charge.usage.reported:
                charge.purpose = purpose
                self._side_charge_by_time(charge)

    def _orphan_step(self, record: ClaudeRecord) -> Step:
        """With no parent a conversation starts; with a missing one, file order is the best guide."""
        if record.parent_uuid:
            # Progress often follows progress that was never written, and none of it is sent.
            self.gaps += record.type != "progress" or not self._step_of
        elif self.tip.depth or self.tip.seen:
            return Step(None, [])
        return self.tip

    def _take_response(
        self, record: ClaudeRecord, message: ClaudeMessage, parent: Step
    ) -> tuple[Step, list[Block]]:
        timestamp = record.timestamp or ""
        if message.model == "<synthetic>" or record.is_api_error_message:
            self._turn_ends_at(timestamp)  # An error or a notice that the program wrote in the model's place.
            self._resumed |= not record.is_api_error_message  # It closes a turn that a restart cut off.
            return parent, []
        response_id = message.id or record.uuid or ""
        response = self._responses.get(response_id)
        if response is None or response.inputs != self._inputs or message.usage != response.usage:
            response = self._responses[response_id] = self._take_usage(record, message, parent, response)
        call = response.call
        self.last_record = timestamp
        if response.step.seen:
            self.amendments += 1
        blocks = self._reply_blocks(message.content or [])
        call.reply += blocks
        step = response.step
        if step.seen:
            step = _extend(parent, blocks)
        else:
            step.blocks += blocks
        tool = None
        for block in blocks:
            if tool := block.tool:
                self._step_of_tool_use[tool.id] = step
        # A reply's text is written before its tool calls, and alone would look like the end of the turn.
        is_unfinished = tool is None and message.stop_reason == "tool_use"
        self._stated_activity = (False, self._turn_began) if is_unfinished else None
        return step, blocks

    def _take_usage(
        self, record: ClaudeRecord, message: ClaudeMessage, parent: Step, response: _Response | None
    ) -> _Response:
        """Start a call, or amend that of the `response` whose id the record has."""
        usage = message.usage.prompt_usage() if message.usage else Usage(0, reported=False)
        if response is None or self._is_another_reply(response, message, usage):
            call = self._start_call(record, message, usage, parent)
            call.id = _reply_id(record, message)
            response = _Response(parent.next(), call, self._inputs, message.usage, response is not None)
        else:
            call = response.call
            response.inputs = self._inputs
            response.usage = message.usage
            call.usage.output = usage.output = max(usage.output, call.usage.output)
            if usage.reported:
                self._amend(call, usage)
        if message.usage and (charges := message.usage.charges(call.model, call.timestamp)):
            call.billed = charges
        return response

    def _is_another_reply(self, response: _Response, message: ClaudeMessage, usage: Usage) -> bool:
        """Whether a record with a known id starts a new call. Tool results can also split one reply."""
        known = response.call.usage
        if response.inputs == self._inputs or (usage.reported and usage.prompt == known.prompt):
            return False
        if response.shares_id or (usage.reported and known.reported and known.output > 1):
            return True
        if len(message.id or "") < _SHORTEST_UNIQUE_ID and not (usage.reported or known.reported):
            return True
        # With no final usage to go by: a reply goes on past a result only with another tool call.
        first = message.content[0] if isinstance(message.content, list) and message.content else None
        return not (first and first.type == "tool_use" and response.call.asks)

    def _take_user(
        self, record: ClaudeRecord, message: ClaudeMessage, parent: Step
    ) -> tuple[Step, list[Block]]:
        content = message.content or ""
        step = None
        self._inputs += 1
        self.last_record = record.timestamp or ""
        if isinstance(content, str):
            blocks = [self._user_text(record, content, ("message", "content"))]
        else:
            blocks = []
            for index, part in enumerate(content):
                if part.type == "tool_result":
                    results = self._results[part.tool_use_id] = self._result_blocks(part, index)
                    blocks += results
                    step = self._step_of_tool_use.get(part.tool_use_id)
                else:
                    blocks += self._user_blocks(record, part, index)
        if step is parent and len(blocks) == 1 and not parent.seen:  # The result of the latest tool call.
            parent.blocks += blocks
            return parent, blocks
        if record.is_compact_summary and self.compactions and blocks:
            self.compactions[-1].summary = blocks[0]
        elif not record.is_meta and (step is None or len(blocks) > 1):
            self._note_prompt(record, content, blocks)
        if step is None:
            blocks += self._unrecorded_attachments(record, content)
        if record.is_compact_summary and parent.parent is None and not parent.seen:
            parent.blocks[:0] = blocks  # The summary goes before the messages that were kept.
            return parent, blocks
        if step is None or step.seen or (parent is not step and parent.depth > step.depth):
            # A prompt starts a step, so that a rewind to just before it leaves it behind.
            step = parent if record.is_meta and record.parent_uuid else parent.next()
        return _extend(step, blocks), blocks

    def _take_system(self, record: ClaudeRecord, step: Step) -> tuple[Step, list[Block]]:
        if record.subtype == "compact_boundary":
            metadata = record.compact_metadata or {}
            trigger = metadata.get("trigger")
            self._compacted(
                inherited=self._is_inherited(record),
                automatic=trigger and trigger == "auto",
                tokens_before=int(metadata.get("preTokens") or 0),
            )
            return self._step_after_compaction(metadata), []
        if record.subtype == "microcompact_boundary":
            cleared = listed(record.microcompact_metadata, "compactedToolIds")
            return self._clear_results(step, cleared), []
        if record.subtype == "local_command" and isinstance(record.content, str):
            if record.context_usage:
                self.window_tokens = int(record.context_usage.get("raw_max_tokens") or self.window_tokens)
                self._window_model = None
            self.last_input = record.timestamp or ""
            blocks = [self._user_text(record, record.content, ("content",))]
            if record.is_display_only:
                return step, []
            return _extend(step, blocks), blocks
        self._retried |= record.subtype == "api_error"
        if record.subtype == "turn_duration":
            self._turn_ends_at(record.timestamp or "")
        return step, []

    def _step_after_compaction(self, metadata: dict[str, Any]) -> Step:
        """A fresh window, with the recent messages that a compaction keeps without writing them again."""
        preserved = metadata.get("preservedMessages") or {}
        uuids = preserved.get("uuids")
        if uuids is None and (segment := metadata.get("preservedSegment")):
            uuids = self._uuids_between(segment["headUuid"], segment["tailUuid"])
        self.gaps += any(uuid not in self._step_of for uuid in uuids or ())
        step = Step(None, [block for uuid in uuids or () for block in self._blocks_of.get(uuid, ())])
        # Later records may name a kept message as their parent, and mean its place in the new window.
        for uuid in preserved.get("allUuids") or uuids or ():
            self._step_of[uuid] = step
        return step

    def _uuids_between(self, head: str, tail: str) -> list[str]:
        """The records from one to another, in file order. Only the first if the file lacks that."""
        if head not in self._step_of:
            return [head]
        newest_first: list[str] = []
        for uuid in reversed(self._step_of):
            if newest_first or uuid == tail:
                newest_first.append(uuid)
            if uuid == head:
                break
        return newest_first[::-1]

    def _clear_results(self, parent: Step, tool_use_ids: list[str]) -> Step:
        step = parent.next() if parent.seen else parent
        self.gaps += any(use not in self._tool_uses for use in tool_use_ids)
        step.drops += tuple(block for use in tool_use_ids for block in self._results.pop(use, ()))
        return step

    def _inherit(self, session_id: str, last_uuid: str) -> None:
        """A forked sub-agent starts from its parent's window, which only the parent's file holds."""
        if self._inheriting or self._is_peeking:
            return
        if parent := side_files.parent_session(self.location.path, session_id):
            self._inheriting = last_uuid
            lines = LineFollower(parent)
            while last_uuid not in self._step_of and self._take_lines(lines):
                pass
            self._inheriting = ""
        self.gaps += last_uuid not in self._step_of
        self._step_of[""] = self.tip  # The fork's first record may name no parent.


def _reply_id(record: ClaudeRecord, message: ClaudeMessage) -> str:
    """The provider's id for a reply, or else the record's."""
    if message.id and len(message.id) >= _SHORTEST_UNIQUE_ID:
        return message.id
    return record.uuid or ""


def _subagent_at(path: Path) -> SubAgent:
    reader = ClaudeCodeReader(Location(path))
    reader.read_start()
    return SubAgent(reader.location, reader.session_title or path.stem)


def _extend(step: Step, blocks: list[Block]) -> Step:
    if blocks and step.seen:
        step = step.next()
    step.blocks += blocks
    return step
