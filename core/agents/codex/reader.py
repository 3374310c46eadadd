"""Codex: a linear log of history items, with usage in separate records."""

from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from ctxtop.core.agents.codex import items, rollouts, schema
from ctxtop.core.agents.codex.schema import CodexPayload, CodexRecord, HistoryBase
from ctxtop.core.agents.reading.content import definitions, text_of
from ctxtop.core.agents.reading.jsonl import LineFollower
from ctxtop.core.agents.reading.usage import provider_usage
from ctxtop.core.base.text import one_line
from ctxtop.core.model.listing import Location, SubAgent
from ctxtop.core.model.quota import QuotaReading
from ctxtop.core.model.records import (
    Block,
    Call,
    Category,
    Compaction,
    Pointer,
    Prefix,
    Step,
    Usage,
    parse_time,
)
from ctxtop.core.model.tools import ToolUse

_UNSENT_TYPES = ("world_state", "inter_agent_communication_metadata")
_SUMMARY_PREAMBLE_BYTES = 600
_BILLED_TIERS = {"priority": "priority", "fast": "priority", "flex": "flex"}
_MAIN_LIMIT = "codex"
# A fork copies its parent's records in one burst.
_COPYING_PAUSE = timedelta(seconds=1)


class _OpenResponse(NamedTuple):
    """A response that is being written."""

    saw: Step
    blocks: list[Block]


class CodexReader(items.CodexItemReader):
    agent = "codex"
    title = "Codex"
    decoder = schema.RECORD
    lasting_state = (
        "_has_header", "_has_usage_records", "_usage_comes_first", "_tier", "_turn_is_open", "_is_in_turn",
    )  # fmt: skip
    listing_marks = (b'"thread_name"', b'"turn_context"')  # The second names the model.

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self.model = "gpt"  # Instructions come before the first record that names the model.
        self._has_header = False
        self._tier = ""
        self._turn_id = ""
        self._turn_is_open = False
        self._is_in_turn = False
        """The open turn has had a prompt."""
        self._undecided: Compaction | None = None
        """Made at a turn's start: automatic if a prompt follows in that turn, else `/compact`."""
        self._ancestors = [location.path]
        """The files being read: this one, then each whose history the one before it continues."""
        self._copied_at: str | None = None
        """While passing records copied from a parent: the latest time so far."""
        self._copied_from = ""
        """The parent's id, for as long as a call may be a copy of one of its calls."""
        self._parents_calls: set[rollouts.CallKey | None] | None = None
        self._started_at = ""
        self._turn_starts: list[Step] = []
        self._response: _OpenResponse | None = None
        self._unanswered: Call | None = None
        """Old versions log a call's usage first and its items afterwards."""
        self._usage_comes_first = False
        self._response_is_answered = False
        self._summarising = False
        self._has_usage_records = False
        self._last_total: int | None = None
        self._last_response_id: str | None = None

    def subagents(self) -> list[SubAgent]:
        return list(rollouts.subagents(self.location.path, self.id))

    def inline_subagents(self) -> list[SubAgent]:
        return []

    @property
    def session_title(self) -> str:
        """A listing leaves the thread's name out, since that can change while the rollout does not."""
        name = "" if self._is_peeking else rollouts.thread_name(self.location.path, self.id)
        return one_line(name) or super().session_title

    @property
    def _inheriting(self) -> bool:
        return len(self._ancestors) > 1 or self._copied_at is not None

    def _take(self, record: CodexRecord) -> None:
        kind = record.type
        payload = record.payload or CodexPayload()
        if self._copied_at is not None:
            self._notice_end_of_copy(record, payload)
        if kind == "response_item":
            self._summarising |= bool(record.metadata and record.metadata.compaction_output)
            self._output_limit = items.output_limit(record)
            self._take_item(payload, record.timestamp or "")
        elif kind == "event_msg":
            self._take_event(record, payload)
            if payload.type == "token_count" and not self._inheriting:
                self._take_quota(payload, record.timestamp or "")
        elif kind == "token_usage_record":
            self._has_usage_records = True
            if payload.response_id is None or payload.response_id != self._last_response_id:
                self.model = payload.model or self.model
                self._last_response_id = payload.response_id
                self._take_usage(record)
        elif kind == "turn_context":
            self._take_turn_context(payload)
        elif kind == "compacted":
            self._take_compaction(payload)
        elif kind == "session_meta":
            self._take_header(record, payload)
        elif kind not in _UNSENT_TYPES:
            self._skip(kind)

    def _take_turn_context(self, turn: CodexPayload) -> None:
        self.model = turn.model or self.model
        self._change_setup(effort=text_of(turn.effort))
        if turn.cwd and not self._inheriting:
            self._works_in(turn.cwd)

    def _take_header(self, record: CodexRecord, meta: CodexPayload) -> None:
        if len(self._ancestors) == 1:
            if self._has_header:
                if meta.id != self.id and not self.calls:
                    self._copied_at = self._copied_at or self._started_at
                    self._copied_from = self._copied_from or meta.id or ""
                return
            self._started_at = record.timestamp or ""
            self._has_header = True
            self.id = meta.id or self.id
            self.is_subagent = isinstance(meta.source, dict) and "subagent" in meta.source
            self.parent_id = rollouts.parent_of(meta)
            self.is_scripted = meta.source == "exec"
            self._change_setup(version=meta.cli_version or "", provider=meta.model_provider or "")
            if meta.cwd:
                self._works_in(meta.cwd)
            if meta.forked_from_id and not meta.history_base:
                self._copied_at = self._started_at
                self._copied_from = meta.forked_from_id
        blocks = []
        if meta.base_instructions:
            at: Pointer = ("payload", "base_instructions", "text")
            blocks.append(self._system_text(meta.base_instructions["text"], at, items.BASE_INSTRUCTIONS))
        for tool, at, name in definitions(meta.dynamic_tools, ("payload", "dynamic_tools")):
            if tool.get("deferLoading"):
                self.deferred_tools[name] = ToolUse(name)
            else:
                blocks.append(self._definition(tool, at, name))
        self._set_prefix(blocks, complete=False)
        if meta.history_base and not self._is_peeking:
            self._inherit(meta.history_base)

    def _inherit(self, base: HistoryBase) -> None:
        parent = rollouts.find_rollout(base.thread_id, self.location.path)
        if parent is None or parent in self._ancestors:
            self.gaps += 1
            return
        self._ancestors.append(parent)
        lines = LineFollower(parent, stop=base.end_byte_offset)
        while self._take_lines(lines):
            pass
        self._ancestors.pop()

    def _notice_end_of_copy(self, record: CodexRecord, payload: CodexPayload) -> None:
        # Ids of version 7 sort by time, so the fork's own turns have ids above the fork's.
        turn = payload.turn_id or ""
        own_turn = _is_uuid7(turn) and _is_uuid7(self.id) and turn > self.id
        now = parse_time(record.timestamp or "")
        before = parse_time(self._copied_at or "")
        paused = now and before and now - before > _COPYING_PAUSE
        if own_turn:
            self._copied_from = ""
        if own_turn or paused:
            self._copied_at = None
        else:  # A copy may keep its original's time, which is before the fork's own.
            self._copied_at = max(record.timestamp or "", self._copied_at or "")

    def _is_copied_call(self, record: CodexRecord) -> bool:
        """Whether the parent made this call, although the times said that the copying had ended."""
        if not self._copied_from or self._inheriting or self._is_peeking:
            return False
        if self._parents_calls is None:
            self._parents_calls = rollouts.call_keys(self._copied_from, self.location.path)
        if rollouts.call_key(record) in self._parents_calls:
            return True
        self._copied_from = ""
        return False

    def _resume_copy(self, timestamp: str) -> None:
        """All that has been read was the parent's."""
        self._copied_at = timestamp
        for prompt in self.prompts:
            prompt.inherited = True
        self.compactions.clear()
        self.quota_readings.clear()

    def _take_event(self, record: CodexRecord, event: CodexPayload) -> None:
        info = event.info
        window = (info and info.model_context_window) or event.model_context_window
        self.window_tokens = window or self.window_tokens
        if event.type == "token_count" and not self._has_usage_records:
            if info:
                total = info.total_token_usage.total_tokens if info.total_token_usage else None
                if total is None or total != self._last_total:
                    self._take_usage(record)
                self._last_total = total
            if not self._last_total:
                self._end_answered_response()
        elif event.type == "task_started":
            self._turn_id = event.turn_id or ""
            self._turn_starts_at(record.timestamp or "")
            self._turn_is_open = True
            self._is_in_turn = False
        elif event.type in ("task_complete", "turn_aborted"):
            if event.type == "task_complete" and self._response and event.error is None:
                self._add_call(Usage(0, reported=False), self.last_record)
            self._turn_ends_at(record.timestamp or "")
            self._turn_is_open = self._is_in_turn = False
            self._decide_compaction(automatic=False)
        elif event.item and event.type == "item_completed":
            self._note_completed(event.item)
        elif event.thread_settings:
            self._tier = _BILLED_TIERS.get(event.thread_settings.service_tier or "", "")
            self._change_setup(fast=self._tier == "priority")
        elif event.thread_name:
            self.name = event.thread_name
        elif event.type == "thread_rolled_back" and event.num_turns > 0:
            self._roll_back(event.num_turns)

    def _take_quota(self, event: CodexPayload, timestamp: str) -> None:
        limits = schema.rate_limits_of(event)
        if limits is None or (seen := parse_time(timestamp)) is None:
            return
        name = "" if limits.limit_id == _MAIN_LIMIT else limits.limit_id or ""
        for window in (limits.primary, limits.secondary):
            if window and window.window_minutes:
                # Old versions were told 299 minutes for five hours, and 10,079 for a week.
                minutes = round(window.window_minutes, -1) or window.window_minutes
                resets_at = window.reset_time(seen)
                reading = QuotaReading(seen.timestamp(), minutes, window.used_percent, resets_at, name)
                if reading.is_plausible:
                    self.quota_readings.append(reading)

    def _roll_back(self, turns: int) -> None:
        if not self._turn_starts:
            self.gaps += 1
            return
        kept = max(0, len(self._turn_starts) - turns)
        self.tip = self._turn_starts[kept].next()
        del self._turn_starts[kept:]
        self._response = None

    def _take_usage(self, record: CodexRecord) -> None:
        if billed := schema.usage_of(record):
            if self._is_copied_call(record):
                self._resume_copy(record.timestamp or "")
            prompt = billed.input_tokens or 0
            output = billed.output_tokens or 0
            read = billed.cached_input_tokens or 0
            written = billed.cache_write_input_tokens or 0
            # Input includes what was cached, unless a gateway has taken that out.
            convert = Usage if prompt >= read else provider_usage
            self._add_call(convert(prompt, output, read, written), record.timestamp or "")
        elif record.type == "token_usage_record" and self._response:
            self._add_call(Usage(0, reported=False), record.timestamp or "")

    def _end_answered_response(self) -> None:
        """A local model may give no usage. Its reply is a call once its tools have been answered."""
        if self._response and self._response_is_answered and not self._usage_comes_first:
            self._add_call(Usage(0, reported=False), self.last_record)

    def _add_call(self, usage: Usage, timestamp: str) -> None:
        saw, reply = self._response or (self.tip, [])
        # When reading resumes at a usage record, the call's reply lies before it, and what follows is not it.
        is_reply_unread = not (self.calls or self.tip.depth or self.tip.blocks or self._usage_comes_first)
        call = self._call(usage, timestamp, saw, reply, self._inheriting)
        call.id = self._last_response_id or f"{self._turn_id} after {self._last_total}"
        if self._turn_is_open:  # Text alone need not end the turn, and an event says when it ends.
            self._stated_activity = False, self._turn_began
        searches = sum(1 for block in reply if block.tool and block.tool.name == "web_search")
        if self._tier or searches:
            call.billed = (replace(call.charges[0], tier=self._tier, web_searches=searches),)
        if self._summarising:
            self._mark_summarising(call)
        self._unanswered = None if self._response or is_reply_unread else call
        self._response = None
        self._summarising = False

    def _take_item(self, item: CodexPayload, timestamp: str) -> None:
        is_model_made = items.is_model_made(item)
        if is_model_made:
            self._end_answered_response()
        blocks = self._history_blocks(item, ("payload",))
        self.last_record = timestamp
        self._response_is_answered = item.type.endswith("call_output")
        if not is_model_made:
            self._unanswered = None
            if typed := [block for block in blocks if block.category is Category.USER]:
                last_text = next((block for block in reversed(typed) if block.size), typed[0])
                self._prompt(last_text, timestamp, inherited=self._inheriting)
                self._is_in_turn = self._turn_is_open
                self._decide_compaction(automatic=True)
                self._turn_starts.append(self.tip)
                self.tip = self.tip.next()
                self._response = None
        elif self._unanswered:
            self._unanswered.reply += blocks
            self._usage_comes_first = True
        elif self._response:
            self._response.blocks.extend(blocks)
        else:
            self._response = _OpenResponse(self.tip, list(blocks))
            self.tip = self.tip.next()
        self._open_step().blocks += blocks
        if item.type == "web_search_call" and self._response and not self._response.saw.seen:
            # The provider searches in mid-response, and bills what it found to this call's prompt.
            found = Block(Category.TOOL_RESULTS, "(kept by the provider)", tool=blocks[0].tool, opaque=True)
            self._response.saw.blocks.append(found)

    def _history_blocks(self, item: CodexPayload, at: Pointer) -> list[Block]:
        """An item's blocks, less those that belong to the prefix, which are put there instead."""
        held = self.prefix.blocks
        if item.type == "additional_tools":
            listed = [self._definition(*tool) for tool in definitions(item.tools, (*at, "tools"))]
            names = {block.tool for block in listed}
            system = [block for block in held if not block.tool]
            tools = [block for block in held if block.tool and block.tool not in names]
            self._set_prefix(system + tools + listed, complete=True)
            return []
        blocks = self._item_blocks(item, at)
        if newer := [block for block in blocks if block.category is Category.SYSTEM]:
            self._set_prefix(newer + [block for block in held if block.tool], self.prefix.complete)
        return [block for block in blocks if block not in newer]

    def _take_compaction(self, payload: CodexPayload) -> None:
        summary = text_of(payload.message)
        before = self.tip.window()
        if payload.replacement_history is None:  # Old versions kept what the person and Codex had written.
            blocks = [block for block in before if block.category in (Category.USER, Category.INSTRUCTIONS)]
        else:
            blocks = self._replacement(payload.replacement_history, summary, before)
        if not any(block.category is Category.SUMMARY for block in blocks):
            blocks.append(self._summary(summary, ("payload", "message")))

        last = self.calls[-1] if self.calls else None
        if last and last.purpose == "work" and self._wrote_summary(last, payload, summary):
            self._mark_summarising(last)
            self.amendments += last.settled
        # In mid-turn only Codex can have started it. Otherwise what comes next in the turn tells.
        compaction = self._compacted(inherited=self._inheriting, automatic=self._is_in_turn or None)
        self._undecided = compaction if self._turn_is_open and not self._is_in_turn else None
        compaction.summary = next(block for block in reversed(blocks) if block.category is Category.SUMMARY)
        self.tip = Step(None, blocks)
        self._response = None
        self._unanswered = None

    def _decide_compaction(self, *, automatic: bool) -> None:
        if self._undecided:
            self._undecided.automatic = automatic
            self._undecided = None

    def _wrote_summary(self, call: Call, compaction: CodexPayload, summary: str) -> bool:
        """Recent versions name the call. Older ones log its usage with no reply, or with the summary."""
        if compaction.compaction_response_id:
            return compaction.compaction_response_id == self._last_response_id
        if not call.reply:
            return call is self._unanswered
        reply = call.reply[-1]
        nearly_all = len(summary.encode()) - reply.size < _SUMMARY_PREAMBLE_BYTES
        return reply.category is Category.ASSISTANT and nearly_all and reply.name in summary

    def _mark_summarising(self, call: Call) -> None:
        """It is asked with no tools, except where they are items of the history."""
        call.purpose = "summary"
        if not call.prefix.complete:
            system = tuple(block for block in call.prefix.blocks if not block.tool)
            call.prefix = Prefix(system, complete=True)

    def _replacement(self, history: list[CodexPayload], summary: str, before: list[Block]) -> list[Block]:
        """Kept messages are written out again. They stay the blocks they were, so that they show as kept."""
        old = {(block.category, block.shape, block.name): block for block in before if block.size}
        blocks = []
        for index, item in enumerate(history):
            for block in self._history_blocks(item, ("payload", "replacement_history", index)):
                if summary and block.category is Category.USER and summary in text_of(item.content):
                    block = self._summary(text_of(item.content), block.pointer)
                blocks.append(old.pop((block.category, block.shape, block.name), block))
        return blocks


def _is_uuid7(id: str) -> bool:
    """A UUID's version is the first digit of its third group."""
    return id[14:15] == "7"
