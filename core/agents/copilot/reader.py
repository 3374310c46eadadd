"""Copilot CLI: a log of events, in which sub-agents' lie among their parent's."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from ctxtop.core.agents.copilot.usage import (
    ModelTotals,
    StoredCall,
    call_replying_at,
    charge_since,
    stored_calls,
)
from ctxtop.core.agents.reading.content import tag_name
from ctxtop.core.agents.reading.jsonl import JsonlReader, decode_lines
from ctxtop.core.agents.reading.opening import last_lines, lines_with
from ctxtop.core.agents.reading.usage import InclusiveUsage, SignedTokens, Tokens
from ctxtop.core.agents.settings.setup import summarising_step
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.listing import Listing, Location, SubAgent
from ctxtop.core.model.records import (
    Address,
    Block,
    Category,
    Charge,
    Pointer,
    Prefix,
    Step,
    Usage,
    parse_time,
)
from ctxtop.core.model.tools import UNKNOWN_TOOL, ToolKind, ToolUse

# The fields of Copilot CLI's events that reach the model or describe a call.


class CopilotEvent(Struct, rename="camel", gc=False):
    type: str = ""
    timestamp: str = ""
    agent_id: str | None = None
    """Set on a sub-agent's events, which lie among its parent's."""
    data: Raw = Raw(b"{}")
    """Left undecoded, since many events are of no interest and use the same names for other things."""

    def fields(self) -> "CopilotFields":
        return _FIELDS.decode(self.data)


class CopilotCredits(Struct, rename="camel", gc=False):
    total_nano_aiu: float | None = None


class CopilotUsage(InclusiveUsage):
    copilot_usage: CopilotCredits | None = None
    model: str | None = None
    api_call_id: str | None = None
    max_prompt_tokens: Tokens = 0
    tool_token_count: Tokens = 0


class CopilotToolRequest(Struct, rename="camel", gc=False):
    tool_call_id: str = ""
    name: str = ""
    arguments: Any = None
    mcp_server_name: str | None = None


class CopilotMedia(Struct, rename="camel", gc=False):
    mime_type: str | None = None
    data: Any = None


class CopilotResult(Struct, rename="camel", gc=False):
    content: Any = None
    binary_results_for_llm: list[CopilotMedia] | None = None


class CopilotShellRun(Struct, rename="camel", gc=False):
    exit_code: int | None = None


class CopilotContext(Struct, gc=False):
    cwd: str = ""


class CopilotFields(Struct, rename="camel", gc=False):
    # The session.
    session_id: str | None = None
    copilot_version: str | None = None
    selected_model: str | None = None
    new_model: str | None = None
    reasoning_effort: str | None = None
    context: CopilotContext | None = None
    cwd: str | None = None
    # Messages.
    content: str | None = None
    transformed_content: str | None = None
    attachments: list[CopilotMedia] | None = None
    source: str | None = None
    delivery: str | None = None
    is_autopilot_continuation: bool | None = None
    role: str | None = None
    name: str | None = None
    # Replies.
    usage: CopilotUsage | None = None
    model: str | None = None
    api_call_id: str | None = None
    chunk_index: int | None = None
    output_tokens: SignedTokens = 0
    reasoning_text: str | None = None
    reasoning_opaque: Raw = Raw()
    tool_requests: list[CopilotToolRequest] | None = None
    # Tools and sub-agents.
    tool_call_id: str | None = None
    parent_tool_call_id: str | None = None
    tool_name: str | None = None
    arguments: Any = None
    success: bool | None = None
    result: CopilotResult | None = None
    error: Any = None
    shell_execution: CopilotShellRun | None = None
    agent_display_name: str | None = None
    # Compactions, and the client's own counts.
    trigger: str | None = None
    summary_content: str | None = None
    compaction_tokens_used: CopilotUsage | None = None
    token_limit: Tokens = 0
    system_tokens: Tokens = 0
    conversation_tokens: Tokens = 0
    tool_definitions_tokens: Tokens = 0
    # Running totals.
    model_metrics: dict[str, ModelTotals] | None = None
    total_nano_aiu: float | None = None

    @property
    def counted_tokens(self) -> int:
        """The window by the client's own count."""
        return sum(filter(None, (self.system_tokens, self.conversation_tokens, self.tool_definitions_tokens)))

    @property
    def is_typed(self) -> bool:
        """Whether a user message is the person's, or a parent agent's to its sub-agent."""
        is_injected = (self.source or "").startswith(("system", "skill-")) or self.is_autopilot_continuation
        return bool(self.content) and not is_injected


EVENT = msgspec.json.Decoder(CopilotEvent, strict=False)
_FIELDS = msgspec.json.Decoder(CopilotFields, strict=False)


# Reading the events.

# Events of these kinds describe the session. None reaches the model, except those that the reader names.
_UNSENT_KINDS = (
    *("assistant.", "session.", "tool.", "subagent.", "skill.", "hook.", "permission.", "mcp."),
    *("external_tool.", "human_response.", "tool_search."),
)
_ADDED = "addedByClient"
"""A field that `load` derives: what the client wrapped round a prompt."""
_NANO_CREDITS_PER_DOLLAR = 1e11


class _StartedCompaction(NamedTuple):
    covered: Step
    """The last step that the summary covers."""
    tokens_before: int = 0
    automatic: bool | None = None


class CopilotReader(JsonlReader[CopilotEvent]):
    agent = "copilot"
    title = "Copilot CLI"
    decoder = EVENT
    lasting_state = (
        "_system_checksum", "_definition_tokens", "_session_id", "_last_row_id", "_totals", "_nano_credits",
    )  # fmt: skip
    listing_marks = (b'"session.model_change"',)
    tool_kinds = {"create": ToolKind.EDIT, "rg": ToolKind.SEARCH}  # noqa: RUF012
    refusal_mark = r"Permission denied|The user rejected this tool call"
    cut_mark = r"^Output too large to read at once|^\[Output truncated"
    saved_mark = r"Output too large to read at once .*?Saved to: (.+)"

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        if self.id == "events":  # Every session's file has that name, in a folder named by its id.
            self.id = location.path.parent.name
        self.is_subagent = bool(location.thread)
        self._time = ""
        self._system: Block | None = None
        self._system_checksum = 0
        self._definitions: Block | None = None
        self._definition_tokens = 0
        self._subagents: dict[str, SubAgent] = {}
        self._usage: CopilotUsage | None = None
        """Of the reply that comes next."""
        self._session_id = ""
        self._stored_calls: list[StoredCall] | None = None
        """Looked up at most once for each batch of events."""
        self._last_row_id: int | None = None
        self._totals: dict[str, list[int]] = {}
        """Each model's figures at the last shutdown."""
        self._nano_credits = 0.0
        self._open_reply: str | None = None
        """The id of the last reply, until something else enters the window."""
        self._skill: list[Block] = []
        """A skill that was invoked, unless a later event gives the exact form in which it is sent."""
        self._compacting: _StartedCompaction | None = None
        self._handlers: dict[str, Callable[[CopilotFields], None]] = {
            "session.start": self._take_start,
            "session.resume": self._take_resume,
            "session.model_change": self._take_settings,
            "session.context_changed": self._take_settings,
            "session.shutdown": self._take_shutdown,
            "session.usage_checkpoint": self._take_credits,
            "session.error": self._take_stop,
            "session.task_complete": self._take_stop,
            "abort": self._take_stop,
            "system.message": self._take_system,
            "system.notification": self._take_notice,
            "skill.invoked": self._take_skill,
            "skill.context_delivered": self._take_delivered_skill,
            "skill.context_delivered_ref": self._take_delivered_skill,
            "user.message": self._take_user,
            "session.usage_record": self._take_usage,
            "assistant.message": self._take_reply,
            "tool.user_requested": self._take_user_tool,
            "tool.execution_complete": self._take_result,
            "session.compaction_start": self._take_compaction_start,
            "session.compaction_complete": self._take_compaction_end,
            "session.truncation": self._take_limit,
            "session.context_cleared": self._take_clearing,
        }

    def advance(self) -> bool:
        self._stored_calls = None
        advanced = super().advance()
        thread = self.location.thread
        if not advanced and thread and thread not in self._subagents and not self.calls:
            raise CtxtopError(f"{self.location.path} has no sub-agent {thread}.")
        return advanced

    def subagents(self) -> list[SubAgent]:
        """Those of the whole session, however deeply they are nested."""
        return [] if self.location.thread else list(self._subagents.values())

    def load(self, address: Address) -> Any:
        record = super().load(address)
        if record["type"] == "user.message":
            data = record["data"]
            data[_ADDED] = _added(data.get("content") or "", data.get("transformedContent") or "")
        return record

    def _listing(self) -> Listing:
        """A sub-agent shares its file, so the time of its last event stands for the file's."""
        listing = super()._listing()
        if self.is_subagent and (time := parse_time(self._time)):
            listing.modified = time.timestamp()
        return listing

    def _take(self, event: CopilotEvent) -> None:
        if event.type == "subagent.started":
            fields = event.fields()
            place = Location(self.location.path, event.agent_id or fields.tool_call_id or "")
            self._subagents[place.thread] = SubAgent(place, fields.agent_display_name or "Sub-agent")
            if place == self.location:
                self.name = fields.agent_display_name or ""
        elif (handler := self._handlers.get(event.type)) is None:
            if not event.type.startswith(_UNSENT_KINDS):
                self._skip(event.type)
        elif event.agent_id in (None, self.location.thread):
            fields = event.fields()
            thread = event.agent_id or fields.parent_tool_call_id or ""
            if thread == self.location.thread or event.type == "session.start":
                self._time = event.timestamp
                handler(fields)

    # The session.

    def _take_start(self, fields: CopilotFields) -> None:
        self.id = self.location.thread or fields.session_id or self.id
        self._session_id = fields.session_id or ""
        self.parent_id = self._session_id if self.is_subagent else ""
        self._totals = {}
        self._nano_credits = 0
        self._change_setup(version=fields.copilot_version or "")
        self._take_settings(fields)

    def _take_resume(self, fields: CopilotFields) -> None:
        self._resumed = True
        self._take_settings(fields)

    def _take_settings(self, fields: CopilotFields) -> None:
        if model := fields.new_model or fields.selected_model:
            if fields.new_model and self.calls:  # The limit went with the model and its tier.
                self.window_tokens = 0
            self.model = model
            self._change_setup(effort=fields.reasoning_effort or "")
        if folder := fields.context.cwd if fields.context else fields.cwd:
            self._works_in(folder)

    def _take_limit(self, fields: CopilotFields) -> None:
        self.window_tokens = fields.token_limit or self.window_tokens

    def _take_stop(self, fields: CopilotFields) -> None:
        self._size_definitions(fields.tool_definitions_tokens)
        self._turn_ends_at(self._time)

    # Calls with no usage of their own are billed by the running totals, which include sub-agents' calls.

    @property
    def _lacks_usage(self) -> bool:
        return bool(self.calls) and not self.calls[-1].usage.reported

    def _take_credits(self, fields: CopilotFields) -> None:
        """Until a shutdown gives the tokens, all that is known is what GitHub has charged."""
        credits = fields.total_nano_aiu or 0
        added_usd = (credits - self._nano_credits) / _NANO_CREDITS_PER_DOLLAR
        self._nano_credits = credits
        if self._lacks_usage and added_usd > 0:
            usage = Usage(0, reported=False)
            self._side_charge(Charge(self.model, self._time, usage, recorded_usd=added_usd, purpose="total"))

    def _take_shutdown(self, fields: CopilotFields) -> None:
        charges = []
        for model, totals in (fields.model_metrics or {}).items():
            charges.append(charge_since(self._totals.get(model, []), totals.figures(), model, self._time))
            self._totals[model] = totals.figures()
        charges = [charge for charge in charges if charge.usage.reported]
        if self._lacks_usage and charges:
            self.side_charges = [charge for charge in self.side_charges if charge.recorded_usd is None]
            for charge in charges:
                self._side_charge(charge)
        self._nano_credits = fields.total_nano_aiu or 0
        self._size_system_prompt(fields.system_tokens)
        self._take_stop(fields)

    # The prefix.

    def _take_system(self, fields: CopilotFields) -> None:
        if fields.role == "developer":
            self._take_notice(fields)
        elif fields.content and (checksum := zlib.crc32(fields.content.encode())) != self._system_checksum:
            self._system_checksum = checksum
            self._system = self._system_text(fields.content, ("data", "content"), "System prompt")
            self._update_prefix()

    def _size_system_prompt(self, tokens: int | None) -> None:
        """With no usage to go by, the client's count is the best there is. It uses GPT's tokenizer."""
        if tokens and self._lacks_usage and self._system and self._system.counted is None:
            self._system.counted = tokens
            self.amendments += 1

    def _size_definitions(self, tokens: int | None) -> None:
        """The file has no tool definitions, only the client's count of them all."""
        if not tokens or tokens == self._definition_tokens:
            return
        is_first = not self._definition_tokens
        self._definition_tokens = tokens
        name = "All tools, as Copilot counts them"
        self._definitions = Block(Category.TOOL_DEFINITIONS, name, usual_tokens=tokens)
        self._update_prefix()
        if is_first and self.calls:  # Older versions give the count only at a compaction or at the end.
            completed = {old: self._completed(old.blocks) for old in {call.prefix for call in self.calls}}
            for call in self.calls:
                call.prefix = completed[call.prefix]
            self.amendments += 1

    def _completed(self, system: tuple[Block, ...]) -> Prefix:
        if self._definitions is None:
            return Prefix(system)
        return Prefix((*system, self._definitions), complete=bool(system))

    def _update_prefix(self) -> None:
        prefix = self._completed((self._system,) if self._system else ())
        self._set_prefix(prefix.blocks, prefix.complete)

    # What enters the window.

    def _add(self, blocks: list[Block]) -> None:
        self._open_step().blocks += blocks
        self._open_reply = None
        self.last_record = self._time

    def _instruction(self, text: str, key: str) -> Block:
        return self._block(Category.INSTRUCTIONS, text, ("data", key), tag_name(text).capitalize())

    def _take_notice(self, fields: CopilotFields) -> None:
        if fields.content:
            self._add([self._instruction(fields.content, "content")])

    def _take_skill(self, fields: CopilotFields) -> None:
        if fields.content:
            name = f"Skill {fields.name or ''}"
            self._skill = [self._block(Category.INSTRUCTIONS, fields.content, ("data", "content"), name)]

    def _take_delivered_skill(self, fields: CopilotFields) -> None:
        self._skill = []
        if fields.content:
            self._take_notice(fields)
        else:  # It refers to text that an earlier event holds.
            self._add([Block(Category.INSTRUCTIONS, fields.source or "Skill", opaque=True)])

    def _take_user(self, fields: CopilotFields) -> None:
        typed = fields.content or ""
        sent = fields.transformed_content or ""
        key = "content" if typed in sent or not sent else "transformedContent"
        if (fields.source or "").startswith("skill-"):
            self._skill = []
        if fields.is_typed:
            blocks = [self._block(Category.USER, typed if key == "content" else sent, ("data", key))]
            self._prompt(blocks[0], self._time, queued=fields.delivery == "steering")
            if added := _added(typed, sent):
                name = "Added to the prompt"
                blocks.append(self._block(Category.INSTRUCTIONS, added, ("data", _ADDED), name))
        else:
            blocks = [self._instruction(sent or typed, "transformedContent" if sent else "content")]
        self._add(blocks + self._images(fields.attachments))

    def _images(self, media: list[CopilotMedia] | None, tool: ToolUse | None = None) -> list[Block]:
        images = (item for item in media or () if (item.mime_type or "").startswith("image/"))
        return [self._image(image.data, tool) for image in images]

    def _take_user_tool(self, fields: CopilotFields) -> None:
        call_id = fields.tool_call_id or ""
        self.last_input = self._time
        self._tool_uses[call_id] = self._tool_use(fields.tool_name or "", fields.arguments, call_id)

    def _take_result(self, fields: CopilotFields) -> None:
        tool = self._tool_uses.pop(fields.tool_call_id or "", UNKNOWN_TOOL)
        result = fields.result
        at: Pointer
        if result and result.content is not None:
            value = result.content
            at = ("data", "result", "content")
        elif isinstance(fields.error, dict):
            value = fields.error["message"]
            at = ("data", "error", "message")
        else:
            value = fields.error
            at = ("data", "error")
        block = self._block(Category.TOOL_RESULTS, value, at, tool=tool)
        exit_code = fields.shell_execution and fields.shell_execution.exit_code
        block.failed = fields.success is False or bool(exit_code)
        self._add([block, *self._images(result.binary_results_for_llm if result else None, tool)])

    # Calls.

    def _take_usage(self, fields: CopilotFields) -> None:
        usage = fields.usage or CopilotUsage()
        self.window_tokens = usage.max_prompt_tokens or self.window_tokens
        self._size_definitions(usage.tool_token_count)
        if usage.api_call_id and usage.api_call_id == self._open_reply:
            self._amend(self.calls[-1], usage.neutral())
            return
        if self._usage:  # No reply followed it.
            self._bill_apart(self._usage, "failed")
        self._usage = usage

    def _bill_apart(self, counts: CopilotUsage, purpose: str) -> None:
        self._side_charge(Charge(counts.model or self.model, self._time, counts.neutral(), purpose=purpose))

    def _take_reply(self, fields: CopilotFields) -> None:
        usage = self._usage
        self._usage = None
        self.model = fields.model or (usage.model if usage else "") or self.model
        blocks = self._reply_blocks(fields)
        is_same = fields.chunk_index or (fields.api_call_id and fields.api_call_id == self._open_reply)
        if is_same and not usage and self.calls:
            call = self.calls[-1]
            call.reply += blocks
            call.usage.output = max(call.usage.output, fields.output_tokens or 0)
        else:
            self._add(self._skill)
            self._skill = []
            counts = usage.neutral() if usage else self._stored_usage(max(fields.output_tokens or 0, 0))
            self._call(counts, self._time, self.tip, list(blocks))
        self._add(blocks)
        self._open_reply = fields.api_call_id

    def _stored_usage(self, output_tokens: int) -> Usage:
        """The usage of a reply that came with no record of it."""
        if self._stored_calls is None:
            self._stored_calls = stored_calls(self.location.path, self._session_id, self.location.thread)
        stored = call_replying_at(self._stored_calls, self._time, output_tokens)
        if stored is None or stored.row_id == self._last_row_id:
            return Usage(0, output_tokens, reported=False)
        self._last_row_id = stored.row_id
        return stored.usage

    def _reply_blocks(self, fields: CopilotFields) -> list[Block]:
        blocks = []
        if fields.reasoning_text or len(fields.reasoning_opaque) > len("null"):
            blocks.append(self._thinking(fields.reasoning_text, ("data", "reasoningText")))
        if fields.content:
            blocks.append(self._block(Category.ASSISTANT, fields.content, ("data", "content")))
        for index, request in enumerate(fields.tool_requests or ()):
            at = ("data", "toolRequests", index, "arguments")
            server = request.mcp_server_name or ""
            blocks.append(self._tool_call(request.name, request.arguments, request.tool_call_id, at, server))
        return blocks

    # Compactions. Work goes on while the summary is written, and what it adds is kept.

    def _take_compaction_start(self, fields: CopilotFields) -> None:
        self._take_limit(fields)
        self._size_definitions(fields.tool_definitions_tokens)
        # Older versions do not say what set it off. The person's `/compact` waits for the turn to end.
        automatic = True if self.calls and self.activity.state != "waiting" else None
        self._compacting = _StartedCompaction(self.tip, fields.counted_tokens, automatic)
        self.tip = self.tip.next()

    def _take_compaction_end(self, fields: CopilotFields) -> None:
        self._take_limit(fields)
        covered, tokens_before, automatic = self._compacting or _StartedCompaction(self.tip)
        self._compacting = self._open_reply = None
        is_waiting = self.activity.state == "waiting"
        if fields.compaction_tokens_used:
            self._take_summary_usage(fields.compaction_tokens_used, covered)
        if is_waiting:
            self._turn_ends_at(self._time)
        if not fields.success:
            return
        old = set(covered.window())
        kept = [block for block in self.tip.window() if block not in old]
        prompts = [prompt.block for prompt in self.prompts if prompt.block in old]
        automatic = fields.trigger != "manual" if fields.trigger else automatic
        compaction = self._compacted(automatic=automatic, tokens_before=tokens_before)
        compaction.summary = self._summary(fields.summary_content, ("data", "summaryContent"))
        self.tip = Step(None, [*prompts, compaction.summary, *kept])

    def _take_summary_usage(self, counts: CopilotUsage, covered: Step) -> None:
        if (usage := counts.neutral()).reported and self.calls and self.calls[-1].usage.reported:
            self._call(usage, self._time, summarising_step(covered), []).purpose = "summary"
        elif usage.reported:  # One measured call among estimates would only show as a leap and a fall.
            self._bill_apart(counts, "summary")
            if counts.copilot_usage:  # The next running total has it too.
                self._nano_credits += counts.copilot_usage.total_nano_aiu or 0

    def _take_clearing(self, _fields: CopilotFields) -> None:
        self.tip = Step(None, [])
        self._compacting = None
        self._open_reply = None


def _added(typed: str, sent: str) -> str:
    return sent.replace(typed, "", 1).strip() if typed in sent else ""


def subagent_locations(path: Path, since: float) -> list[Location]:
    """The sub-agents with events after a Unix time. The session is read backwards only as far as that."""
    threads: dict[str, None] = {}
    for event in decode_lines(last_lines(path) if since else lines_with(b'"agentId"', path), EVENT):
        if (time := parse_time(event.timestamp)) and time.timestamp() < since:
            break
        if event.agent_id:
            threads[event.agent_id] = None
    return [Location(path, thread) for thread in threads]
