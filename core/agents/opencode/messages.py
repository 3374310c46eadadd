"""OpenCode's messages, whether they come from its database or from an export."""

import heapq
from datetime import UTC, datetime
from typing import Any

from ctxtop.core.agents.opencode.limits import OpenCodeSetup
from ctxtop.core.agents.opencode.schema import Info, Message, Part, State
from ctxtop.core.agents.reading.content import describe_tool_use
from ctxtop.core.agents.reading.reader import Reader
from ctxtop.core.agents.setup import Origin
from ctxtop.core.model.records import (
    Block,
    Category,
    Location,
    Pointer,
    Prefix,
    Retention,
    Step,
    ToolUse,
    Usage,
)

_UNSENT_PARTS = ("step-start", "patch", "snapshot", "agent", "retry", "subtask")
# OpenCode puts the text of these beside them, as text parts.
_INLINED_FILES = ("text/plain", "application/x-directory")


class MessageReader(Reader):
    agent = "opencode"
    title = "OpenCode"

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._created: float = 0
        """When the session began. A fork's copied messages are older."""
        self._providers: dict[str, str] = {}
        self._delegations: dict[str, str] = {}
        self._history: list[tuple[str, list[Block]]] = []
        """The messages in the window."""
        self._request: Part | None = None
        """A request for a compaction that has yet to be answered."""
        self._prunings: list[tuple[float, int, list[Block], list[Block]]] = []
        """Results that are to be cleared, by time, each with the message that holds it."""
        self._pruned = 0

    @classmethod
    def recognises(cls, record: dict[str, Any]) -> bool:
        return False

    def usual_windows(self, model: str) -> tuple[int, ...]:
        return self._setup(model).windows()

    def compacts_at(self, window_tokens: int) -> int:
        return self._setup(self.model).compacts_at(window_tokens)

    def retention(self, prompt_tokens: int) -> Retention:
        return self._setup(self.model).retention(prompt_tokens)

    def _setup(self, model: str) -> OpenCodeSetup:
        return OpenCodeSetup(Origin(self.location, self.cwd, model, provider=self._providers.get(model, "")))

    def _take_message(self, message: Message) -> None:
        info, parts = message.info, message.parts or []
        if info.role == "user":
            blocks = [b for index, part in enumerate(parts) for b in self._typed(part, ("parts", index))]
            self._open_step().blocks += blocks
            self._history.append((info.id, blocks))
        elif info.role == "assistant":
            self.model = info.model_id or self.model
            self._providers[self.model] = info.provider_id
            self._prune(info.time.created)
            if info.summary is True:
                self._take_summary(info, parts)
            else:
                self._take_reply(info, parts)
        else:
            self.skipped[f"{info.role or 'untyped'} message"] += 1

    def _typed(self, part: Part, at: Pointer) -> list[Block]:
        if part.type == "compaction":
            self._request = part
        elif part.type == "file":
            return [] if part.mime in _INLINED_FILES else [self._file(part, Category.USER)]
        elif part.type == "text":
            category = Category.INSTRUCTIONS if part.synthetic else Category.USER
            return [self._block(category, part.text, (*at, "text"))] if part.text and not part.ignored else []
        elif part.type not in _UNSENT_PARTS:
            self.skipped[f"{part.type or 'untyped'} part"] += 1
        return []

    def _file(self, part: Part, category: Category, tool: ToolUse | None = None) -> Block:
        if part.mime.startswith("image/"):
            return self._image(part.url, tool)
        return Block(category, part.filename or part.mime, tool=tool, opaque=True)

    def _take_reply(self, info: Info, parts: list[Part]) -> None:
        """Each `step-finish` ends a call. Its tools' results are in the same parts, but enter after it."""
        held: list[Block] = []
        self._history.append((info.id, held))
        # A failed reply is not sent again, unless the person cut it short after it had said something.
        resent = not info.error or (
            info.error.name == "MessageAbortedError"
            and any(part.type not in ("step-start", "reasoning") for part in parts)
        )
        reply: list[Block] = []
        results: list[Block] = []
        stepped = any(part.type == "step-finish" for part in parts)
        for index, part in enumerate([*parts, Part("step-finish", tokens=None if stepped else info.tokens)]):
            at = ("parts", index)
            if part.type == "step-finish":
                if part.tokens and (usage := part.tokens.usage):
                    if part.tokens.reasoning and not any(b.category is Category.THINKING for b in reply):
                        usage.discarded = min(part.tokens.reasoning, usage.output)
                    self._bill(info, usage, self.tip, reply)
                if resent:
                    self._open_step().blocks += reply + results
                    held += reply + results
                reply, results = [], []
            elif part.type == "tool" and part.state:
                tool = describe_tool_use(part.tool, part.state.input, part.call_id, self.cwd)
                arguments, pointer = part.state.input, (*at, "state", "input")
                if arguments is not None:
                    reply.append(self._block(Category.TOOL_CALLS, arguments, pointer, "", tool))
                results += self._result(part.state, (*at, "state"), tool, held)
            elif part.type == "reasoning":
                reply.append(self._thinking(part.text, (*at, "text")))
            elif part.type == "text":
                reply += [self._block(Category.ASSISTANT, part.text, (*at, "text"))] if part.text else []
            elif part.type not in (*_UNSENT_PARTS, "file"):
                self.skipped[f"{part.type or 'untyped'} part"] += 1

    def _result(self, state: State, at: Pointer, tool: ToolUse, held: list[Block]) -> list[Block]:
        metadata, category = state.metadata, Category.TOOL_RESULTS
        if metadata and isinstance(metadata.session_id, str):
            self._delegations[metadata.session_id] = tool.id
        if state.output is not None:
            block = self._block(category, state.output, (*at, "output"), "", tool)
        elif metadata and metadata.interrupted is True and isinstance(metadata.output, str):
            block = self._block(category, metadata.output, (*at, "metadata", "output"), "", tool)
        elif state.error is not None:
            block = self._block(category, state.error, (*at, "error"), "", tool)
        else:
            block = Block(category, "(interrupted)", tool=tool)
        block.failed = state.status != "completed"
        blocks = [block, *(self._file(each, category, tool) for each in state.attachments or ())]
        if state.time.compacted:
            self._pruned += 1
            heapq.heappush(self._prunings, (state.time.compacted, self._pruned, blocks, held))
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

    def _bill(self, info: Info, usage: Usage, saw: Step, reply: list[Block]) -> None:
        time = datetime.fromtimestamp(info.time.created / 1000, UTC).isoformat(timespec="milliseconds")
        self._call(usage, time if info.time.created else "", saw, reply, self._is_inherited(info))

    def _is_inherited(self, info: Info) -> bool:
        return 0 < info.time.created < self._created

    def _take_summary(self, info: Info, parts: list[Part]) -> None:
        request = self._request or Part()
        before = next((call.usage.prompt for call in reversed(self.calls) if call.purpose == "work"), 0)
        counts = next((part.tokens for part in reversed(parts) if part.type == "step-finish"), info.tokens)
        if counts and (usage := counts.usage):
            # Old versions sent the window with no tools. New ones send a digest that they do not store.
            if request.tail_start_id or usage.prompt < before // 2:
                digest = Block(Category.USER, "The conversation, rewritten for summarising", opaque=True)
                saw, prefix = Step(None, [digest]), Prefix(complete=True)
            else:
                orders = Block(Category.UNRECORDED_PREFIX, "Instructions for summarising", opaque=True)
                saw, prefix = self.tip, Prefix((orders,), complete=True)
            self._bill(info, usage, saw, [])
            self.calls[-1].purpose, self.calls[-1].prefix = "summary", prefix
        summary = [
            self._summary(part.text, ("parts", index, "text"))
            for index, part in enumerate(parts)
            if part.type == "text" and part.text
        ]
        if info.error or not summary:
            return
        ids = [message_id for message_id, _ in self._history]
        first_kept = ids.index(request.tail_start_id) if request.tail_start_id in ids else len(ids)
        for _, blocks in self._history[:first_kept]:
            blocks.clear()  # Nothing is left there to prune.
        self._history = [(info.id, summary), *self._history[first_kept:]]
        self._compacted(self._is_inherited(info), request.auto, before).summary = summary[0]
        self.tip, self._request = Step(None, [block for _, blocks in self._history for block in blocks]), None
