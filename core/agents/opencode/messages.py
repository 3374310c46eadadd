"""OpenCode's messages, whether they come from its database or from an export."""

import functools
import heapq
import itertools
import re
from typing import Any

import msgspec

from ctxtop.core.agents.opencode import schema
from ctxtop.core.agents.opencode.schema import (
    OpenCodeCounts,
    OpenCodeInfo,
    OpenCodeMessage,
    OpenCodePart,
    OpenCodePlace,
    OpenCodeRevert,
    OpenCodeToolState,
)
from ctxtop.core.agents.opencode.settings import server_names
from ctxtop.core.agents.reading.content import iso_time, text_of
from ctxtop.core.agents.reading.document import DocumentFollower
from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.agents.reading.reader import Reader
from ctxtop.core.agents.settings.setup import Origin, summarising_step
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Address, Block, Call, Category, Pointer, Prefix, Step, Usage
from ctxtop.core.model.tools import ToolKind, ToolUse

# OpenCode's tools, and telling an MCP server's from its own.

KINDS = {
    "patch": ToolKind.EDIT,
    "codesearch": ToolKind.WEB,
    "subagent": ToolKind.SUBAGENT,
}
SCRIPT_TOOL = "execute"
"""Version 2 offers MCP tools only to scripts, which this one runs."""

# Its own tools and context-mode's that have an underscore.
_NOT_MCP = re.compile(r"apply_patch|plan_(enter|exit)|(opencode|ctx)_\w+|(list|read)_mcp_\w+")
_SCRIPTED_CALL = re.compile(r"""\btools\.(\w+)(?:\.(\w+)|\[["']([\w-]+)["']\])\s*\(""")


def server_of_tool(name: str, servers: set[str]) -> str:
    """A tool is `SERVER_TOOL`. A server's name may have underscores too, which only the settings show."""
    named = (server for server in servers if name.startswith(f"{re.sub('[^A-Za-z0-9_-]', '_', server)}_"))
    if server := max(named, key=len, default=""):
        return server
    start, underscore, _ = name.partition("_")
    return start if underscore and not _NOT_MCP.fullmatch(name) and not name.startswith("mcp__") else ""


def scripted_calls(script: str) -> tuple[ToolUse, ...]:
    found = _SCRIPTED_CALL.finditer(script)
    return tuple(
        ToolUse(f"{call[1]}_{call[2] or call[3]}", call[1], kind=ToolKind.MCP, via=SCRIPT_TOOL)
        for call in found
    )


# Reading the messages.

_UNSENT_MESSAGES = ("model-switched", "agent-switched")
_UNSENT_PARTS = ("step-start", "patch", "snapshot", "agent", "retry", "subtask")
# OpenCode puts the text of these beside them, as text parts.
_INLINED_FILES = ("text/plain", "application/x-directory")


class OpenCodeReader(Reader):
    agent = "opencode"
    title = "OpenCode"
    tool_kinds = KINDS
    refusal_mark = r"The user (?:rejected permission|has specified a rule|declined)|Tool execution aborted"
    cut_mark = r"^\.\.\.(?:\d+ \w+|output) truncated\.\.\.|^\(Output capped at|^\(Showing lines"

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._created: float = 0
        """When the session began. A fork's copied messages are older."""
        self._providers: dict[str, str] = {}
        self._history: list[tuple[str, list[Block]]] = []
        """The messages in the window."""
        self._request: OpenCodePart | None = None
        """A request for a compaction that has yet to be answered."""
        self._prunings: list[tuple[float, int, list[Block], list[Block]]] = []
        """Results that are to be cleared, by time, each with the message that holds it."""
        self._order = itertools.count()
        self._windows_before: dict[str, Step] = {}
        """The window that each message was added to."""
        self._reverted: tuple[OpenCodeRevert, Step] | None = None
        """An undo that is in force, with the window that redoing brings back."""

    def origin(self, model: str) -> Origin:
        return msgspec.structs.replace(super().origin(model), provider=self._providers.get(model, ""))

    @property
    def _is_version2(self) -> bool:
        return self.setup.version.startswith("2")

    @functools.cached_property
    def _servers(self) -> set[str]:
        return server_names(self.cwd)

    def _tool_use(self, name: str, arguments: Any, call_id: str = "", server: str = "") -> ToolUse:
        server = server_of_tool(name, self._servers) if "_" in name else ""
        tool = super()._tool_use(name, arguments, call_id, server)
        if name == SCRIPT_TOOL and isinstance(arguments, dict):
            script = text_of(list(arguments.values()))
            return msgspec.structs.replace(tool, inner=scripted_calls(script))
        return tool

    def _revert_to(self, revert: OpenCodeRevert | None) -> bool:
        """Undo as far as a message, or redo with None. Returns whether that changed the window."""
        old, whole = self._reverted or (None, self.tip)
        if revert == old or (revert and revert.message_id not in self._windows_before):
            return False
        self.tip = whole
        self._reverted = (revert, whole) if revert else None
        if revert:
            # An undo in the middle of a message keeps its start, and is taken to keep it all.
            windows = [*self._windows_before.values(), whole]
            self.tip = windows[list(self._windows_before).index(revert.message_id) + bool(revert.part_id)]
            self._turn_ends_at(self.last_record)
        return True

    def _take_message(self, message: OpenCodeMessage) -> None:
        info = message.info
        parts = message.parts or []
        self._revert_to(None)
        self._windows_before[info.id] = self.tip
        self.tip = self.tip.next()
        if isinstance(info.path, OpenCodePlace) and info.path.cwd:
            self._works_in(info.path.cwd)
        if info.role == "user":
            self._take_input(info, parts)
        elif info.role == "assistant":
            self._take_settings(info)
            self._prune(info.time.created)
            if info.summary is True:
                self._take_summary(info, parts)
            else:
                self._take_reply(info, parts)
            self.last_record = iso_time(info.time.completed or info.time.created)
            if info.error:
                self._turn_ends_at(self.last_record)
        elif info.role == "idle":
            self._turn_ends_at(iso_time(info.time.created))
        elif info.role not in _UNSENT_MESSAGES:
            self._skip(info.role, "message")

    def _take_settings(self, info: OpenCodeInfo) -> None:
        if info.model_id:
            self.model = info.model_id
            self._providers[info.model_id] = info.provider_id
        if info.summary is not True:
            self._change_setup(provider=info.provider_id, effort=info.variant or "", mode=info.agent or "")

    def _take_input(self, info: OpenCodeInfo, parts: list[OpenCodePart]) -> None:
        blocks = [block for index, part in enumerate(parts) for block in self._typed(part, ("parts", index))]
        self._open_step().blocks += blocks
        self._history.append((info.id, blocks))
        if typed := next((block for block in blocks if block.category is Category.USER and block.size), None):
            self._prompt(typed, iso_time(info.time.created), inherited=self._is_inherited(info))

    def _typed(self, part: OpenCodePart, at: Pointer) -> list[Block]:
        if part.type == "compaction":
            self._request = part
        elif part.type == "file":
            return [] if part.mime in _INLINED_FILES else [self._file(part, Category.USER)]
        elif part.type == "text":
            category = Category.INSTRUCTIONS if part.synthetic else Category.USER
            return [self._block(category, part.text, (*at, "text"))] if part.text and not part.ignored else []
        elif part.type not in _UNSENT_PARTS:
            self._skip(part.type, "part")
        return []

    def _file(self, part: OpenCodePart, category: Category, tool: ToolUse | None = None) -> Block:
        if part.mime.startswith("image/"):
            return self._image(part.url, tool)
        return Block(category, part.filename or part.mime, tool=tool, opaque=True)

    def _take_reply(self, info: OpenCodeInfo, parts: list[OpenCodePart]) -> None:
        """Each `step-finish` ends a call. Its tools' results are in the same parts, but enter after it."""
        held: list[Block] = []
        self._history.append((info.id, held))
        # A failed reply is not sent again, unless the person cut it short after it had said something.
        resent = not info.error or (
            info.error.name == "MessageAbortedError"
            and any(part.type not in ("step-start", "reasoning") for part in parts)
        )
        # A command that the person runs with `!` is stored as a reply that no step began.
        is_shell_escape = not self._is_version2 and [part.type for part in parts] == ["tool"]
        reply: list[Block] = []
        results: list[Block] = []
        if not any(part.type == "step-finish" for part in parts):
            parts = [*parts, OpenCodePart("step-finish", tokens=info.tokens, cost=info.cost)]
        for index, part in enumerate([*parts, OpenCodePart("step-finish")]):
            at = ("parts", index)
            if part.type == "step-finish":
                counts = part.tokens or OpenCodeCounts()
                usage = counts.neutral()
                if counts.reasoning and not any(block.category is Category.THINKING for block in reply):
                    usage.discarded = min(counts.reasoning, usage.output)
                # With no usage, a reply is a call unless it failed or the person ran the tool.
                is_call = reply and index < len(parts) and not info.error and not is_shell_escape
                if usage.reported or is_call:
                    self._bill(info, usage, part.cost, self.tip, reply)
                if resent:
                    self._open_step().blocks += reply + results
                    held += reply + results
                reply = []
                results = []
            elif part.type == "tool" and part.state:
                tool = self._tool_use(part.tool, part.state.input, part.call_id)
                arguments = part.state.input
                pointer = (*at, "state", "input")
                if arguments is not None:
                    reply.append(self._block(Category.TOOL_CALLS, arguments, pointer, "", tool))
                results += self._result(part.state, (*at, "state"), tool, held)
            elif part.type == "reasoning":
                reply.append(self._thinking(part.text, (*at, "text")))
            elif part.type == "text":
                reply += [self._block(Category.ASSISTANT, part.text, (*at, "text"))] if part.text else []
            elif part.type not in (*_UNSENT_PARTS, "file"):
                self._skip(part.type, "part")

    def _result(self, state: OpenCodeToolState, at: Pointer, tool: ToolUse, held: list[Block]) -> list[Block]:
        metadata = state.metadata
        category = Category.TOOL_RESULTS
        if state.output is not None:
            block = self._block(category, state.output, (*at, "output"), "", tool)
        elif metadata and metadata.interrupted is True and isinstance(metadata.output, str):
            block = self._block(category, metadata.output, (*at, "metadata", "output"), "", tool)
        elif state.error is not None:
            block = self._block(category, state.error, (*at, "error"), "", tool)
        else:
            block = Block(category, "(interrupted)", tool=tool)
        block.failed = state.status != "completed" or bool(tool.command and metadata and metadata.exit)
        blocks = [block, *(self._file(file, category, tool) for file in state.attachments or ())]
        if state.time.compacted:
            heapq.heappush(self._prunings, (state.time.compacted, next(self._order), blocks, held))
        return blocks

    def _prune(self, now: float) -> None:
        """Cleared output stays in the store, marked with the time from which it was no longer sent."""
        while self._prunings and self._prunings[0][0] <= now:
            _, _, blocks, held = heapq.heappop(self._prunings)
            if blocks[0] in held:
                note = Block(Category.TOOL_RESULTS, "(cleared)", tool=blocks[0].tool)
                held[:] = [note, *(block for block in held if block not in blocks)]
                self.tip = self.tip.next(tuple(blocks))
                self.tip.blocks.append(note)

    def _bill(
        self, info: OpenCodeInfo, usage: Usage, cost: float | None, saw: Step, reply: list[Block]
    ) -> Call:
        call = self._call(usage, iso_time(info.time.created), saw, reply, self._is_inherited(info))
        self._note_cost(call, cost)
        return call

    def _is_inherited(self, info: OpenCodeInfo) -> bool:
        return 0 < info.time.created < self._created

    def _take_summary(self, info: OpenCodeInfo, parts: list[OpenCodePart]) -> None:
        request = next((part for part in parts if part.type == "compaction"), self._request or OpenCodePart())
        before = next((call.usage.prompt for call in reversed(self.calls) if call.purpose == "work"), 0)
        end = next((part for part in reversed(parts) if part.type == "step-finish"), None)
        if (counts := end.tokens if end else info.tokens) and (usage := counts.neutral()).reported:
            saw, prefix = self._summarised(request, is_digest=usage.prompt < before // 2)
            call = self._bill(info, usage, info.cost, saw, [])
            call.purpose = "summary"
            call.prefix = prefix
        if not request.auto:
            self._turn_ends_at(iso_time(info.time.completed or info.time.created))
        summary = [
            self._summary(part.text, ("parts", index, "text"))
            for index, part in enumerate(parts)
            if part.type == "text" and part.text
        ]
        if self._is_version2 and not summary:  # The provider compacted, and only it can read the result.
            summary = [self._summary(None, ())]
        if info.error or not summary:
            return
        ids = [message_id for message_id, _ in self._history]
        first_kept = ids.index(request.tail_start_id) if request.tail_start_id in ids else len(ids)
        for _, blocks in self._history[:first_kept]:
            blocks.clear()  # Nothing is left there to prune.
        self._history = [(info.id, summary), *self._history[first_kept:]]
        inherited = self._is_inherited(info)
        compaction = self._compacted(inherited=inherited, automatic=request.auto, tokens_before=before)
        compaction.summary = summary[0]
        self.tip = Step(None, [block for _, blocks in self._history for block in blocks])
        self._request = None

    def _summarised(self, request: OpenCodePart, is_digest: bool) -> tuple[Step, Prefix]:
        """What a summarising call saw.

        Version 2 sends the window as it is. Version 1 sent it with no tools, and later a digest of it.
        """
        if is_digest or request.tail_start_id:
            digest = Block(Category.USER, "The conversation, rewritten for summarising", opaque=True)
            return Step(None, [digest]), Prefix(complete=True)
        if self._is_version2:
            return summarising_step(self.tip), self.prefix
        orders = Block(Category.UNRECORDED_PREFIX, "Instructions for summarising", opaque=True)
        return self.tip, Prefix((orders,), complete=True)


# What OpenCode's `export` command prints: one session as one document.


class ExportReader(OpenCodeReader, JsonlReader[dict[str, Any]]):
    decoder = msgspec.json.Decoder(dict)

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._lines = self._document = DocumentFollower(location.path, "messages")
        self._revert: OpenCodeRevert | None = None

    def advance(self) -> bool:
        return super().advance() or self._revert_to(self._revert)

    def load(self, address: Address) -> Any:
        return _in_version1(super().load(address))

    def _take(self, record: dict[str, Any]) -> None:
        if self._document.is_header(self._address):
            self._take_session(record["info"])
        else:
            self._take_message(msgspec.convert(_in_version1(record), OpenCodeMessage, strict=False))

    def _take_session(self, fields: dict[str, Any]) -> None:
        info = msgspec.convert(fields, OpenCodeInfo, strict=False)
        self.id = info.id or self.id
        self.name = info.title or ""
        self._created = info.time.created
        self._revert = info.revert
        is_version2 = "location" in fields
        self._works_in(str(fields["location"]["directory"]) if is_version2 else info.directory)
        self._change_setup(version="2" if is_version2 else info.version)


def _in_version1(message: dict[str, Any]) -> dict[str, Any]:
    return message if "info" in message else schema.as_version1(message)
