"""ATIF: a list of steps, each a message or one reply with its tools' results, perhaps over several files."""

import os
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec
from msgspec import Struct, field

from ctxtop.core.agents.codex.items import injected_name
from ctxtop.core.agents.reading.content import definitions, text_of
from ctxtop.core.agents.reading.document import DocumentFollower, JsonDocument, Records
from ctxtop.core.agents.reading.jsonl import JsonlReader, decode_leniently, decode_lines
from ctxtop.core.agents.reading.reader import SUMMARY
from ctxtop.core.agents.reading.usage import SignedTokens, Tokens, inclusive_usage
from ctxtop.core.agents.registry import agents
from ctxtop.core.agents.settings.setup import Origin, with_originals
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.json_values import at
from ctxtop.core.model.listing import Location, SubAgent
from ctxtop.core.model.records import Address, Block, Category, Charge, Compaction, Pointer, Step, Usage
from ctxtop.core.model.tools import ToolKind, ToolUse

# The fields of an ATIF trajectory, versions 1.0 to 1.8, that reach the model or describe a call.


class AtifOutputDetails(Struct, gc=False):
    reasoning_tokens: Tokens = 0


class AtifMoreMetrics(Struct, gc=False):
    """The format has no field for thinking or for writes to the cache, so each converter names its own."""

    cache_creation_input_tokens: Tokens = 0
    cache_write_input_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0
    input_cache_creation: Tokens = 0
    reasoning_tokens: Tokens = 0
    reasoning_output_tokens: Tokens = 0
    thoughts_tokens: Tokens = 0
    completion_tokens_details: AtifOutputDetails | None = None
    output_tokens_details: AtifOutputDetails | None = None

    @property
    def written(self) -> int:
        anthropic = self.cache_creation_input_tokens or self.input_cache_creation
        return anthropic or self.cache_write_input_tokens or self.cache_write_tokens or 0

    @property
    def thinking(self) -> int:
        if details := self.completion_tokens_details or self.output_tokens_details:
            return details.reasoning_tokens or 0
        return self.reasoning_tokens or self.reasoning_output_tokens or self.thoughts_tokens or 0


class AtifMetrics(Struct, gc=False):
    prompt_tokens: SignedTokens = 0
    """The cache included."""
    completion_tokens: SignedTokens = 0
    cached_tokens: Tokens = 0
    cost_usd: float | None = None
    extra: AtifMoreMetrics | None = None

    def neutral(self, adds_writes: bool = False) -> Usage:
        """Early converters left writes to the cache out of `prompt_tokens`."""
        written = self.extra.written if self.extra else 0
        usage = inclusive_usage(self.prompt_tokens, self.completion_tokens, self.cached_tokens, written)
        if adds_writes and usage.prompt == self.prompt_tokens:
            usage.prompt += written
        if self.thinking > usage.output:  # Some converters leave it out of `completion_tokens`.
            usage.output += self.thinking
        return usage

    @property
    def thinking(self) -> int:
        return self.extra.thinking if self.extra else 0


class AtifTotals(Struct, gc=False):
    total_prompt_tokens: Tokens = 0
    total_completion_tokens: Tokens = 0
    total_cached_tokens: Tokens = 0
    total_cost_usd: float | None = None


class AtifToolCall(Struct, gc=False):
    tool_call_id: str = ""
    function_name: str = ""
    arguments: Any = None


class AtifReference(Struct, gc=False):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class AtifResult(Struct, gc=False):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: list[AtifReference] | None = None
    extra: dict[str, Any] | None = None

    @property
    def failed(self) -> bool:
        return any(at(self.extra, key) is True for key in ("is_error", "tool_result_is_error"))


class AtifObservation(Struct, gc=False):
    results: list[AtifResult] = []


class AtifAgent(Struct, gc=False):
    name: str = ""
    version: str | None = None
    model_name: str | None = None
    tool_definitions: list[dict[str, Any]] | None = None
    extra: dict[str, Any] | None = None

    @property
    def cwd(self) -> str:
        extra = self.extra or {}
        folders = extra["cwds"] if isinstance(extra.get("cwds"), list) else [extra.get("cwd")]
        return next((folder for folder in folders if isinstance(folder, str)), "")


class AtifRecord(Struct, gc=False):
    """A step, or the other fields of its trajectory."""

    source: str = ""
    timestamp: str | None = None
    model_name: str | None = None
    message: Any = None
    reasoning_content: str | None = None
    tool_calls: list[AtifToolCall] | None = None
    observation: AtifObservation | None = None
    metrics: AtifMetrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: dict[str, Any] | None = None

    session_id: str | None = None
    trajectory_id: str | None = None
    agent: AtifAgent = field(default_factory=AtifAgent)
    continued_trajectory_ref: str | None = None
    final_metrics: AtifTotals | None = None

    @property
    def replaces_context(self) -> bool:
        return bool(at(self.extra, "context_management", "boundary") == "replace")

    @property
    def sidechain(self) -> str:
        """Harbor puts the steps of Claude Code's sub-agents among their parent's. Empty for the parent's."""
        extra = self.extra or {}
        return f"sidechain-{extra.get('agent_id') or 1}" if extra.get("is_sidechain") is True else ""


RECORD = msgspec.json.Decoder(AtifRecord, strict=False)


# Reading the steps.

_STEPS = "steps"
_EMBEDDED = "subagent_trajectories"
_TERMINAL = ToolUse("terminal", kind=ToolKind.SHELL)


class _TrajectoryFollower(DocumentFollower):
    """Follows a file's own trajectory, or the embedded one with an id."""

    def __init__(self, path: Path, trajectory_id: str = "") -> None:
        super().__init__(path, _STEPS)
        self._trajectory_id = trajectory_id
        self.is_embedded = False
        self.embedded: dict[str, str] = {}
        """The name of each embedded trajectory's agent, by the trajectory's id."""

    def _contents(self, document: JsonDocument) -> tuple[bytes, Records]:
        if found := self._trajectory_id and _embedded(document, self._trajectory_id):
            document = found
            self.is_embedded = True
        headers = (_header_of(child) for child in _children(document))
        self.embedded = {head.trajectory_id: head.agent.name for head in headers if head.trajectory_id}
        return document.header(_STEPS, _EMBEDDED), document.records(_STEPS)


class AtifReader(JsonlReader[AtifRecord]):
    agent = "atif"
    title = "ATIF trajectory"
    decoder = RECORD
    can_skip_middle = False  # How usage is to be read depends on earlier steps, and later files continue it.
    tool_kinds = {"bash_command": ToolKind.SHELL, "execute_bash": ToolKind.SHELL}  # noqa: RUF012

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._lines = self._part = _TrajectoryFollower(location.path, location.thread)
        self._parts = {location.path: self._part}
        # Harbor names the files of a run's later parts and sub-agents `trajectory.SOMETHING.json`.
        path = location.path
        is_side_file = path.stem.startswith("trajectory.") and path.with_name("trajectory.json").is_file()
        self.is_subagent = bool(location.thread) or is_side_file
        self._header = AtifRecord()
        self._definitions: list[Block] = []
        self._system: list[Block] = []
        self._has_begun = False
        """Something has entered the window, so a system step is no longer part of the prefix."""
        self._subagents: dict[Location, SubAgent] = {}
        self._last_metrics: AtifMetrics | None = None
        self._adds_writes = False
        self._is_reply_open = False
        """Nothing has arrived since the last reply."""
        self._compaction: Compaction | None = None
        """One that no call has followed yet."""
        self._opens_continuation = False

    def advance(self) -> bool:
        if super().advance():
            return True
        following = _file_beside(self._part.path, self._header.continued_trajectory_ref)
        if following and following not in map(Path.resolve, self._parts):
            self._lines = self._part = self._parts[following] = _TrajectoryFollower(following)
            self._opens_continuation = True
            return super().advance()
        if self.location.thread and not self._part.is_embedded:
            if not self._has_begun:
                raise CtxtopError(f"{self.location.path} has no trajectory {self.location.thread}.")
        else:
            self._bill_totals()
        return False

    def _bill_totals(self) -> None:
        """Some agents tell a converter only what the whole run used."""
        totals = self._header.final_metrics
        self.side_charges = []
        if not totals or not self.calls or any(call.usage.reported or call.billed for call in self.calls):
            return
        usage = inclusive_usage(
            totals.total_prompt_tokens, totals.total_completion_tokens, totals.total_cached_tokens
        )
        if usage.reported or totals.total_cost_usd:
            charge = Charge(
                model=self.model,
                timestamp=self.calls[-1].timestamp,
                usage=usage,
                recorded_usd=totals.total_cost_usd,
                purpose="total",
                requests=len(self.calls),
            )
            self._side_charge(charge)

    def load(self, address: Address) -> Any:
        return decode_leniently(self._parts[address.path].fetch(address))

    def origin(self, model: str) -> Origin:
        """Harbor's name for an agent is ctxtop's, or that with an ending such as `-cli`."""
        name = self._header.agent.name.lower()
        known = (agent.name for agent in agents() if agent.folders())
        client = next((ours for ours in known if name == ours or name.startswith(f"{ours}-")), "")
        return msgspec.structs.replace(super().origin(model), client=client)

    def subagents(self) -> list[SubAgent]:
        """Those that a step refers to, and then the other embedded ones."""
        found = dict(self._subagents)
        for part in self._parts.values():
            for trajectory_id, name in part.embedded.items():
                place = Location(part.path, trajectory_id)
                found.setdefault(place, SubAgent(place, name or "Sub-agent"))
        return list(found.values())

    def _tool_use(self, name: str, arguments: Any, call_id: str = "", server: str = "") -> ToolUse:
        if isinstance(arguments, dict) and "keystrokes" in arguments:
            arguments = {"command": str(arguments["keystrokes"]).strip()}
        return super()._tool_use(name, arguments, call_id, server)

    def _take(self, step: AtifRecord) -> None:
        if self._part.is_header(self._address):
            self._take_header(step)
            return
        own_chain = "" if self._part.is_embedded else self.location.thread
        if step.sidechain != own_chain and not self._part.is_embedded:
            if step.sidechain and not own_chain:
                place = Location(self.location.path, step.sidechain)
                self._subagents.setdefault(place, SubAgent(place, text_of(step.message)[:200] or "Sub-agent"))
            return
        if step.replaces_context or (self._opens_continuation and step.is_copied_context):
            self._restart()
        self._opens_continuation = False
        if step.source == "agent":
            self._take_reply(step)
        elif step.source == "user":
            self._take_user(step)
        elif step.source != "system":
            self._skip(step.source, "step")
        elif not step.replaces_context:  # The message of that one only describes what happened.
            self._take_system(step)
        self._take_observation(step)

    def _take_header(self, header: AtifRecord) -> None:
        if len(self._parts) == 1:
            self.id = self.location.thread or header.session_id or self.id
        self._header = header
        self.model = self.model or header.agent.model_name or ""
        if header.agent.cwd:
            self._works_in(header.agent.cwd)
        self._change_setup(version=header.agent.version or "")
        tools = definitions(header.agent.tool_definitions, ("agent", "tool_definitions"))
        self._definitions = [self._definition(*tool) for tool in tools]
        self._update_prefix()

    def _update_prefix(self) -> None:
        self._set_prefix(self._system + self._definitions, complete=bool(self._system and self._definitions))

    def _add(self, blocks: list[Block], step: AtifRecord) -> None:
        if not blocks:
            return
        if step.is_copied_context and self._compaction and self._compaction.replaced:
            blocks = with_originals(self._compaction.replaced.window(), blocks)
        self._open_step().blocks += blocks
        self._has_begun = True
        self._is_reply_open = False
        self.last_record = step.timestamp or self.last_record

    def _content(
        self, category: Category, content: Any, at: Pointer, tool: ToolUse | None = None
    ) -> list[Block]:
        """A string or a list of parts. Images and sounds are paths, so only usage can size them."""
        if not isinstance(content, list):
            return [self._block(category, content, at, tool=tool)] if content else []
        blocks = []
        for index, part in enumerate(content):
            kind = part.get("type") if isinstance(part, dict) else "text"
            if kind == "image":
                blocks.append(self._image(None, tool))
            elif kind == "audio":
                blocks.append(Block(category, "audio", tool=tool, opaque=True))
            else:
                blocks.append(self._block(category, part, (*at, index), tool=tool))
        return blocks

    def _take_system(self, step: AtifRecord) -> None:
        if not self._has_begun:
            self._system += self._content(Category.SYSTEM, step.message, ("message",))
            self._update_prefix()
        elif not step.is_copied_context:  # A copy of the system prompt is in the prefix already.
            self._add(self._content(Category.INSTRUCTIONS, step.message, ("message",)), step)

    def _take_user(self, step: AtifRecord) -> None:
        blocks = self._content(Category.USER, step.message, ("message",))
        if not blocks:
            return
        is_injected = bool(injected_name(blocks[0].name))
        if self._compaction and not self._compaction.summary and not step.is_copied_context:
            self._mark_summary(blocks[0])
        elif is_injected:
            blocks[0].category = Category.INSTRUCTIONS
        elif not step.is_copied_context:
            self._prompt(blocks[0], step.timestamp or "")
        self._add(blocks, step)

    def _take_reply(self, step: AtifRecord) -> None:
        self.model = step.model_name or self._header.agent.model_name or self.model
        thought = step.reasoning_content
        has_thought = thought or (step.metrics and step.metrics.thinking and not self._continues_reply(step))
        blocks = [self._thinking(thought, ("reasoning_content",))] if has_thought else []
        blocks += self._content(Category.ASSISTANT, step.message, ("message",))
        for index, call in enumerate(step.tool_calls or ()):
            at = ("tool_calls", index, "arguments")
            blocks.append(self._tool_call(call.function_name, call.arguments, call.tool_call_id, at))
        if not step.is_copied_context and step.llm_call_count != 0:
            if self._continues_reply(step):
                self._extend_call(step, blocks)
            else:
                self._take_call(step, blocks)
        self._add(blocks, step)
        self._is_reply_open = not step.is_copied_context

    def _continues_reply(self, step: AtifRecord) -> bool:
        """Some converters make a step of each part of a reply, with its metrics on one of them or on all."""
        if step.llm_call_count or not self.calls or self._compaction:
            return False
        if not step.metrics or not self._last_metrics:
            return self._is_reply_open
        # Two calls can be alike in size, but not also in what they read from the cache and wrote to it.
        usage = step.metrics.neutral()
        is_telling = usage.cache_read or usage.cache_write or (usage.reported and self._is_reply_open)
        return bool(is_telling) and step.metrics == self._last_metrics

    def _usage(self, metrics: AtifMetrics) -> Usage:
        """One step that plainly leaves writes to the cache out of its prompt shows that the later ones do."""
        usage = metrics.neutral(self._adds_writes)
        if usage.cache_read <= (metrics.prompt_tokens or 0) < usage.cache_read + usage.cache_write:
            self._adds_writes = True
        return usage

    def _extend_call(self, step: AtifRecord, blocks: list[Block]) -> None:
        self.calls[-1].reply += blocks
        if step.metrics and not self._last_metrics:
            self._amend(self.calls[-1], self._usage(step.metrics))
            self._last_metrics = step.metrics

    def _take_call(self, step: AtifRecord, blocks: list[Block]) -> None:
        if self._compaction and not self._compaction.summary:
            self._compaction.summary = Block(Category.SUMMARY, SUMMARY, opaque=True)
            self._open_step().blocks.append(self._compaction.summary)
        time = step.timestamp or ""
        metrics = step.metrics
        billed = self._usage(metrics) if metrics else Usage(0, reported=False)
        is_sum = (step.llm_call_count or 1) > 1  # A sum over several calls is the size of no prompt.
        usage = Usage(0, billed.output, reported=False) if is_sum else billed
        call = self._call(usage, time, self.tip, list(blocks))
        call.id = f"{self.id} {time}"  # Steps often have no time, and two trials of a task may start alike.
        if metrics and (is_sum or metrics.cost_usd):
            requests = step.llm_call_count or 1
            call.billed = (
                Charge(self.model, time, billed, recorded_usd=metrics.cost_usd, requests=max(1, requests)),
            )
        self._last_metrics = metrics
        self._compaction = None

    def _take_observation(self, step: AtifRecord) -> None:
        first_call = _TERMINAL
        if step.tool_calls and step.source == "agent":
            first_call = self._tool_uses[step.tool_calls[0].tool_call_id]
        for index, result in enumerate(step.observation.results if step.observation else ()):
            tool = self._tool_uses.get(result.source_call_id or "?", first_call)
            at = ("observation", "results", index, "content")
            for reference in result.subagent_trajectory_ref or ():
                self._note_subagent(reference, tool)
            if step.source == "agent":
                blocks = self._content(Category.TOOL_RESULTS, result.content, at, tool)
                for block in blocks:
                    block.failed = result.failed
            else:
                blocks = self._content(Category.INSTRUCTIONS, result.content, at)
                if blocks and step.replaces_context:
                    self._mark_summary(blocks[0])
            self._add(blocks, step)

    def _note_subagent(self, reference: AtifReference, tool: ToolUse) -> None:
        if reference.trajectory_id in self._part.embedded:
            place = Location(self._part.path, reference.trajectory_id or "")
        elif path := _file_beside(self._part.path, reference.trajectory_path):
            place = Location(path)
        else:
            return
        self._subagents[place] = SubAgent(place, tool.subject or place.thread or place.path.stem)

    def _restart(self) -> None:
        """A continuation that follows a marked step is the same compaction."""
        self._compaction = self._compaction or self._compacted()
        self.tip = Step(None, [])

    def _mark_summary(self, block: Block) -> None:
        """The format does not say what else the agent kept, so the summary takes all that usage shows."""
        block.category = Category.SUMMARY
        block.opaque = True
        if self._compaction:
            self._compaction.summary = self._compaction.summary or block


def _header_of(document: JsonDocument) -> AtifRecord:
    return next(decode_lines([document.header(_STEPS, _EMBEDDED)], RECORD), AtifRecord())


def _file_beside(path: Path, reference: str | None) -> Path | None:
    """The file that a trajectory refers to, if it is in the trajectory's folder or below.

    A run records paths as they were in its container, so the name alone is tried too.
    """
    if not reference or "\0" in reference:
        return None
    folder = path.parent.resolve()
    candidates = ((folder / name).resolve() for name in (reference, PureWindowsPath(reference).name))
    return next((file for file in candidates if file.is_relative_to(folder) and os.path.isfile(file)), None)


def _children(document: JsonDocument) -> list[JsonDocument]:
    return [JsonDocument(bytes(raw)) for raw in document.items(_EMBEDDED)]


def _embedded(document: JsonDocument, trajectory_id: str) -> JsonDocument | None:
    waiting = _children(document)
    while waiting:
        child = waiting.pop(0)
        if child.text("trajectory_id") == trajectory_id:
            return child
        waiting += _children(child)
    return None
