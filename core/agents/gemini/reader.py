"""Gemini CLI: a list of messages, kept as a log of changes to it or, in old versions, as one document."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ctxtop.core.agents.containers import is_json_lines
from ctxtop.core.agents.gemini import files
from ctxtop.core.agents.gemini.parts import Part, PartReader, parts_of
from ctxtop.core.agents.gemini.schema import Counts, Record
from ctxtop.core.agents.reading.content import describe_tool_use
from ctxtop.core.agents.reading.document import DocumentFollower, read_document
from ctxtop.core.agents.reading.lines import decode_line
from ctxtop.core.agents.setup import Origin
from ctxtop.core.model.records import (
    Block,
    Category,
    Location,
    Pointer,
    Retention,
    Step,
    SubAgent,
    ToolUse,
    Usage,
)

_UNSENT_TYPES = ("info", "error", "warning")
# The model is made to say this after a summary, which is the only mark that compression leaves.
_ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"
_CONTENT, _CALLS = ("content",), ("calls",)


class _Message(Struct, eq=False):
    from_model: bool
    saw: Step
    follows: "_Message | None"
    """The model's message before this one, whose tool calls it may answer."""
    slots: dict[tuple[str, ...], list[Block]] = {}
    """Its content, its tool calls, and each call's result. Any of them may be written again."""
    tools: dict[str, ToolUse] = {}
    reply: list[Block] = []

    @property
    def blocks(self) -> list[Block]:
        return [block for slot in self.slots.values() for block in slot]


class GeminiReader(PartReader):
    agent = "gemini"
    title = "Gemini CLI"
    decoder = msgspec.json.Decoder(Record, strict=False)

    @classmethod
    def recognises(cls, record: dict[str, Any]) -> bool:
        return False

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        if not is_json_lines(location.path) and "messages" in read_document(location.path):
            self._lines = DocumentFollower(location.path, "messages", identify=_message_id)
        self.cwd = files.project_of(location.path)
        self._messages: dict[str, _Message] = {}
        self._billed: set[str] = set()
        self._last_reply: _Message | None = None
        self._last_prompt: _Message | None = None
        self._summary_block: Block | None = None
        """A summary that has arrived since the last call. What it replaces is removed afterwards."""
        self._delegations: dict[str, str] = {}

    def _old_setup(self) -> Any:
        from ctxtop.core.agents.registry import agent_named

        return agent_named(self.agent).setup(Origin(self.location, self.cwd, self.model))

    def usual_windows(self, model: str) -> Any:
        return self._old_setup().windows()

    def compacts_at(self, window_tokens: int) -> Any:
        return self._old_setup().compacts_at(window_tokens)

    def retention(self, prompt_tokens: int) -> Retention:
        """The newest 30% of the history, which is the prompt less about what the first call held."""
        history = prompt_tokens - (self.calls[0].usage.prompt if self.calls else 0)
        return Retention(summary_tokens=1500, recent_tokens=max(history, 0) * 3 // 10)

    def subagents(self) -> list[SubAgent]:
        if not self.id.replace("-", "").replace("_", "").isalnum():
            return []
        paths = files.chats(self.location.path.parent / self.id, "*")
        listings = (files.glance(Location(path), self.agent) for path in paths)
        return [
            SubAgent(each.location, each.title or "Sub-agent", self._delegations.get(each.id, ""))
            for each in sorted(listings, key=lambda each: each.modified)
        ]

    def _take(self, record: Record) -> None:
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
            self._take_fields(record, ())
        else:
            self.skipped[record.type or "untyped"] += 1

    def _take_fields(self, fields: Record, at: Pointer) -> None:
        self.id = fields.session_id or self.id
        if fields.messages is not None:
            for index, message in enumerate(fields.messages):
                self._take_message(message, (*at, "messages", index))
            listed = {message.id or "": None for message in fields.messages}
            self._remove([message_id for message_id in self._messages if message_id not in listed])
            self._reorder(listed)

    def _take_patch(self, patch: Record) -> None:
        updates: list[tuple[Record, Pointer]] = [(patch, ("$patch",))]
        updates += [(each, ("$patch", "updates", index)) for index, each in enumerate(patch.updates or ())]
        for update, at in updates:
            if message := self._messages.get(update.id or ""):
                self._write(message, update, at)
        self._remove(patch.remove_ids or ())
        self._reorder(patch.order_ids or ())

    def _take_message(self, record: Record, at: Pointer) -> None:
        if record.type not in ("user", "gemini"):
            self._messages.setdefault(
                record.id or "", _Message(False, self.tip, None)
            )  # A rewind may name it.
            if record.type not in _UNSENT_TYPES:
                self.skipped[f"{record.type or 'untyped'} message"] += 1
            return
        self.model, message_id = record.model or self.model, record.id or ""
        message = self._messages.get(message_id)
        if message is None:
            message = self._messages[message_id] = _Message(record.type == "gemini", self.tip, None)
            if message.from_model:
                self._last_reply, self.tip = message, self.tip.next()
            else:
                self._last_prompt, message.follows = message, self._last_reply
        # One call is written up to three times, and its usage may come with any of them.
        if message.from_model and record.tokens and record.tokens.input and message_id not in self._billed:
            self._billed.add(message_id)
            self._call(_usage(record.tokens), record.timestamp, message.saw, message.reply, False)
            self._summary_block = None
        self._write(message, record, at)

    def _write(self, message: _Message, record: Record, at: Pointer) -> None:
        parts = list(parts_of(record.content, (*at, "content")))
        if not message.from_model:
            if record.content is not None:
                typed = self._answer(message.follows or message, parts)
                self._fill(message, _CONTENT, [block for part in typed for block in self._typed(part)])
            return
        said, calls = [], []
        for part, pointer in parts:
            if call := part.get("functionCall"):
                pointer = (*pointer, "functionCall")
                calls.append(self._tool_call(call["name"], call.get("args"), call.get("id") or "", pointer))
            else:
                said += self._plain(Category.ASSISTANT, (part, pointer))
        listed = [(call, (*at, "toolCalls", index)) for index, call in enumerate(record.tool_calls or ())]
        calls = calls or [
            self._tool_call(call.name, call.args, call.id, p) for call, p in listed if call.name
        ]
        if record.content is not None:
            self._fill(message, _CONTENT, said)
        if calls:
            self._fill(message, _CALLS, calls)
            message.tools = {block.tool.id: block.tool for block in calls if block.tool}
        if self.calls and self.calls[-1].reply is message.reply:
            message.reply[:] = [*message.slots.get(_CONTENT, ()), *message.slots.get(_CALLS, ())]
        for call, pointer in listed:
            if call.agent_id:
                self._delegations[call.agent_id] = call.id
            results = list(parts_of(call.result, (*pointer, "result")))
            if loose := self._answer(message, results, call.id):
                tool = message.tools.get(call.id)
                blocks = [b for part in loose for b in self._plain(Category.TOOL_RESULTS, part, tool)]
                self._fill(message, ("loose", call.id), blocks)
        if record.tokens is None and said and said[0].name == _ACKNOWLEDGEMENT:
            self._mark_summary(message)

    def _answer(self, asker: _Message, parts: list[Part], call_id: str = "") -> list[Part]:
        """File each result under its call, since it is recorded in two places. Returns the other parts."""
        others: list[Part] = []
        results: dict[str, list[Block]] = {}
        tool, blocks = None, []
        unnamed = iter(asker.tools)
        for part, at in parts:
            if answer := part.get("functionResponse"):
                key = answer.get("id") or call_id or next(unnamed, "")
                tool = asker.tools.get(key) or describe_tool_use(str(answer.get("name")), {})
                blocks = results.setdefault(key, [])
                blocks += self._tool_result(answer, (*at, "functionResponse"), tool)
            elif tool:
                blocks += self._plain(Category.TOOL_RESULTS, (part, at), tool)
            else:
                others.append((part, at))
        for key, blocks in results.items():
            self._fill(asker, ("result", key), blocks)
        return others

    def _fill(self, message: _Message, slot: tuple[str, ...], blocks: list[Block]) -> None:
        """What is written again unchanged stays the block that it was."""
        before = message.slots.get(slot, [])
        after = message.slots[slot] = _keeping(before, blocks) if before else blocks
        old, new = set(before), set(after)
        if dropped := tuple(block for block in before if block not in new):
            self.tip = self.tip.next(dropped)
        if arrived := [block for block in after if block not in old]:
            self._open_step().blocks += arrived
            summaries = (block for block in arrived if block.category is Category.SUMMARY)
            self._summary_block = next(summaries, self._summary_block)

    def _mark_summary(self, acknowledgement: _Message) -> None:
        """A summary need not be in the tags that were asked for."""
        prompt = self._last_prompt
        if prompt and not self._summary_block and not acknowledgement.saw.seen:
            for block in prompt.slots.get(_CONTENT, [])[-1:]:
                if block in acknowledgement.saw.blocks:
                    block.category, self._summary_block = Category.SUMMARY, block

    def _remove(self, ids: Iterable[str]) -> None:
        gone = [message for message_id in ids if (message := self._messages.pop(message_id, None))]
        if not gone:
            return
        blocks = [block for message in gone for block in message.blocks]
        if self._last_reply in gone:
            self._last_reply = next((m for m in reversed(self._messages.values()) if m.from_model), None)
        if not self._summary_block or self._summary_block in blocks:
            self.tip = self.tip.next(tuple(blocks))
            return
        # The messages that a compression keeps are copies. They become the originals, to show as kept.
        slots = [slot for message in self._messages.values() for slot in message.slots.values()]
        window = _keeping(blocks, [block for slot in slots for block in slot])
        remaining = iter(window)
        for slot in slots:
            slot[:] = [next(remaining) for _ in slot]
        compaction = self._compacted(False, None, self.calls[-1].usage.prompt if self.calls else 0)
        compaction.summary, self._summary_block, self.tip = self._summary_block, None, Step(None, window)

    def _reorder(self, ids: Iterable[str]) -> None:
        for message_id in ids:
            if message_id in self._messages:
                self._messages[message_id] = self._messages.pop(message_id)


def _message_id(message: Raw) -> str | None:
    return next((record.id for record in decode_line(bytes(message), GeminiReader.decoder)), None)


def _usage(counts: Counts) -> Usage:
    thoughts = counts.thoughts or 0
    return Usage(counts.input or 0, (counts.output or 0) + thoughts, counts.cached or 0, discarded=thoughts)


def _keeping(old: list[Block], new: list[Block]) -> list[Block]:
    """`new`, with each block swapped for an equal one of `old` while there is one."""

    def likeness(block: Block) -> tuple[object, ...]:
        category = Category.USER if block.category is Category.SUMMARY else block.category
        return category, block.shape, block.name, block.tool and block.tool.subject

    spare = defaultdict(list)
    for block in reversed(old):
        spare[likeness(block)].append(block)
    return [equals.pop() if (equals := spare.get(likeness(block))) else block for block in new]
