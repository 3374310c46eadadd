"""Pi, and OpenClaw which embeds it: a tree of entries, one for each message."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ctxtop.core.agents.agent import as_subagents
from ctxtop.core.agents.pi.subagents import session_above, subagents_of
from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.agents.reading.jsonl import JsonlReader, decode_lines
from ctxtop.core.agents.reading.opening import first_lines
from ctxtop.core.agents.reading.usage import SignedTokens, Tokens, provider_usage
from ctxtop.core.agents.settings.setup import Origin
from ctxtop.core.model.listing import Location, SubAgent
from ctxtop.core.model.records import Block, Category, Charge, Pointer, Prefix, Provenance, Step, Usage
from ctxtop.core.model.tools import ToolUse

# The fields of Pi's entries that bear on the window and the bill. msgspec skips the rest unparsed.


class PiCost(Struct, gc=False):
    total: float | None = None


class PiUsage(Struct, rename="camel", gc=False):
    input: SignedTokens = 0
    output: SignedTokens = 0
    cache_read: Tokens = 0
    cache_write: Tokens = 0
    cache_write_1h: Tokens = msgspec.field(default=0, name="cacheWrite1h")
    cost: PiCost | None = None

    def neutral(self) -> Usage:
        return provider_usage(self.input, self.output, self.cache_read, self.cache_write, self.cache_write_1h)


class PiMessage(Struct, rename="camel", gc=False):
    role: str = ""
    content: Any = None
    model: str | None = None
    provider: str | None = None
    usage: PiUsage | None = None
    stop_reason: str | None = None
    tool_call_id: str = ""
    tool_name: str = ""
    is_error: bool | None = False
    command: str = ""
    output: str = ""
    exclude_from_context: bool | None = False
    custom_type: str = ""
    sections: dict[str, str | None] | None = None
    tools_added: list[dict[str, Any]] | None = None
    tools_removed: list[Any] | None = None

    @property
    def failed(self) -> bool:
        """Such a reply is not sent again, and its usage is not to be trusted."""
        return self.stop_reason in ("error", "aborted")


class PiEntry(Struct, rename="camel", gc=False):
    type: str = ""
    id: str | None = None
    parent_id: str | None = None
    timestamp: str = ""
    cwd: str = ""
    parent_session: str | None = None
    model_id: str | None = None
    message: PiMessage | None = None
    custom_type: str = ""
    content: Any = None
    summary: str = ""
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    tokens_before: Tokens = 0
    system_message: PiMessage | None = None
    target_id: str | None = None
    replacement: Any = None
    name: str | None = None
    thinking_level: str | None = None
    kind: str | None = None
    model: str | None = None
    usage: PiUsage | None = None


ENTRY = msgspec.json.Decoder(PiEntry, strict=False)


# Reading the entries.

_MEMORY_FILE = re.compile(r'<project_instructions path="([^"]+)"')
_RUNTIME_CONTEXT = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>"  # Sent in the person's name.
# OpenClaw records the messages that it delivers or injects as replies of these models.
_WRITTEN_BY_THE_PROGRAM = ("delivery-mirror", "gateway-injected")
_SUBAGENT_TOOLS = ("subagent", "subagent_wait", "bg_wait")
_UNSENT_TYPES = ("custom", "label", "leaf", "session_info", "thinking_level_change", "usage")


class _Node(Struct, eq=False):
    """An entry's place in the tree, with what it added and the prefix in force there."""

    parent: "_Node | None"
    step: Step
    prefix: Prefix
    blocks: list[Block] = []
    edits: "_Node | None" = None


class PiReader(JsonlReader[PiEntry]):
    agent = "pi"
    title = "Pi"
    decoder = ENTRY
    lasting_state = ("_forked_at", "_providers")
    listing_marks = (b'"session_info"',)
    refusal_mark = r"Operation aborted|Tool execution was blocked|Blocked by user|Skipped due to queued"
    cut_mark = r"^\[(?:Showing (?:last|lines) |.{0,40}limit reached|Truncated)"
    saved_mark = r"\[Showing .*Full output: ([^\n\]]+)\]"

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._forked_at = ""
        self._providers: dict[str, str] = {}
        self._leaf = _Node(None, self.tip, self.prefix)
        self._root = self._leaf
        self._nodes: dict[str, _Node] = {}
        self._in_order: list[_Node] = []
        if parent := session_above(location.path):
            self.is_subagent = True
            self.parent_id = next(decode_lines(first_lines(parent, 1), ENTRY), PiEntry()).id or ""

    def subagents(self) -> list[SubAgent]:
        """Those of the whole session, however deeply they are nested."""
        paths = [] if self.is_subagent else subagents_of(self.location.path)
        return as_subagents(PiReader(Location(Path(path))).peek() for path in paths)

    def origin(self, model: str) -> Origin:
        return Origin(self.location, self.cwd, model, provider=self._providers.get(model, ""))

    def _take(self, entry: PiEntry) -> None:
        self.model = entry.model_id or self.model
        if entry.type == "session":
            self.id = entry.id or self.id
            self.cwd = entry.cwd
            # Version 1 had no tree, so its `branchedFrom` is how the same thread rewound, not a fork.
            self._forked_at = entry.timestamp if entry.parent_session else ""
            self._in_order.append(self._leaf)
            return
        self._note_entry(entry)
        parent = self._parent_of(entry)
        self.prefix = parent.prefix
        node = _Node(parent, parent.step.next(), parent.prefix)
        self._leaf = self._nodes[entry.id or ""] = node
        self._in_order.append(node)
        if entry.type == "compaction":
            self._compact(entry, node)
        else:
            node.step.blocks = node.blocks = self._entry_blocks(entry, node)
        node.prefix = self.prefix
        self.tip = node.step

    def _note_entry(self, entry: PiEntry) -> None:
        """Take in what an entry says of the session, apart from the window."""
        if entry.type == "session_info":
            self.name = entry.name or ""
        elif entry.thinking_level:
            self._change_setup(effort=entry.thinking_level)
        elif entry.usage:
            self._bill_apart(entry, entry.usage, entry.kind or "summary")

    def _is_inherited(self, entry: PiEntry) -> bool:
        return entry.timestamp < self._forked_at

    def _bill_apart(self, entry: PiEntry, usage: PiUsage, purpose: str) -> None:
        charge = self._charge(entry, usage, purpose)
        if (charge.usage.reported or charge.recorded_usd) and not self._is_inherited(entry):
            self._side_charge(charge)

    def _repeats_subagents_usage(self, result: PiMessage) -> bool:
        """A sub-agent that has a file is billed from that."""
        return result.tool_name in _SUBAGENT_TOOLS and self.location.path.with_suffix("").is_dir()

    def _charge(self, entry: PiEntry, usage: PiUsage, purpose: str) -> Charge:
        return Charge(
            model=entry.model or self.model,
            timestamp=entry.timestamp,
            usage=usage.neutral(),
            recorded_usd=(usage.cost and usage.cost.total) or None,
            purpose=purpose,
        )

    def _reply_blocks(self, entry: PiEntry, message: PiMessage, saw: Step) -> list[Block]:
        self.model = message.model or self.model
        self._providers[self.model] = provider = message.provider or ""
        if provider != self.setup.provider:
            self._change_setup(provider=provider)
        usage = message.usage or PiUsage()
        if message.failed:
            self._bill_apart(entry, usage, "failed")
            self._turn_ends_at(entry.timestamp)
            return []
        blocks = self._content(Category.ASSISTANT, message.content, ("message", "content"))
        charge = self._charge(entry, usage, "work")
        if charge.usage.reported or (blocks and message.model not in _WRITTEN_BY_THE_PROGRAM):
            call = self._call(charge.usage, entry.timestamp, saw, blocks, self._is_inherited(entry))
            if charge.recorded_usd:
                call.billed = (charge,)
        return blocks

    def _parent_of(self, entry: PiEntry) -> _Node:
        if entry.id is None:  # Version 1 is linear.
            return self._leaf
        if entry.parent_id is None:
            return self._root
        self.gaps += entry.parent_id not in self._nodes
        return self._nodes.get(entry.parent_id, self._leaf)

    def _entry_blocks(self, entry: PiEntry, node: _Node) -> list[Block]:
        match entry.type:
            case "message" if entry.message:
                return self._message_blocks(entry, entry.message, node)
            case "custom_message":
                return self._content(Category.INSTRUCTIONS, entry.content, ("content",), entry.custom_type)
            case "branch_summary":
                return [self._block(Category.SUMMARY, entry.summary, ("summary",), "Summary of a branch")]
            case "context_edit" if target := self._nodes.get(entry.target_id or ""):
                return self._edit(entry, target, node)
            case "context_edit":
                self.gaps += 1
        if entry.type not in (*_UNSENT_TYPES, "model_change", "context_edit"):
            self._skip(entry.type)
        return []

    def _message_blocks(self, entry: PiEntry, message: PiMessage, node: _Node) -> list[Block]:
        at = ("message", "content")
        match message.role:
            case "assistant" if node.parent:
                return self._reply_blocks(entry, message, node.parent.step)
            case "toolResult":
                self.last_record = entry.timestamp
                if message.usage and not self._repeats_subagents_usage(message):
                    self._bill_apart(entry, message.usage, "tool")
                tool = self._tool_uses.get(message.tool_call_id) or self._tool_use(message.tool_name, {})
                blocks = self._content(Category.TOOL_RESULTS, message.content, at, tool=tool)
                for block in blocks:
                    block.failed = bool(message.is_error)
                return blocks
            case "user":
                blocks = self._content(Category.USER, message.content, at)
                if blocks and blocks[0].name.startswith(_RUNTIME_CONTEXT):
                    return self._content(Category.INSTRUCTIONS, message.content, at, "Runtime context")
                if blocks:
                    self._prompt(blocks[0], entry.timestamp, inherited=self._is_inherited(entry))
                return blocks
            case "custom" | "hookMessage":
                return self._content(Category.INSTRUCTIONS, message.content, at, message.custom_type)
            case "bashExecution" if not message.exclude_from_context:
                name = f"! {message.command}"
                return [self._block(Category.USER, message.output, ("message", "output"), name)]
            case "system":
                self._patch_prefix(message, ("message",))
            case role if role != "bashExecution":
                self._skip(role, "message")
        return []

    def _content(
        self, category: Category, content: Any, at: Pointer, name: str = "", tool: ToolUse | None = None
    ) -> list[Block]:
        if not isinstance(content, list):
            return [self._block(category, content, at, name, tool)]
        blocks = []
        for index, part in enumerate(content):
            match part.get("type"):
                case "thinking":
                    blocks.append(self._thinking(part.get("thinking"), (*at, index, "thinking")))
                case "image":
                    blocks.append(self._image(part.get("data"), tool))
                case "toolCall":
                    pointer = (*at, index, "arguments")
                    blocks.append(self._tool_call(part["name"], part.get("arguments"), part["id"], pointer))
                case _:
                    blocks.append(self._block(category, part, (*at, index), name, tool))
        return blocks

    def _patch_prefix(self, message: PiMessage, at: Pointer) -> None:
        """Sections and tools are patched by name."""
        held = {
            (block.category, block.tool.name if block.tool else block.name): block
            for block in self.prefix.blocks
        }
        if text := text_of(message.content):
            block = self._system_text(text, (*at, "content"))
            held[block.category, block.name] = block
        for section, body in (message.sections or {}).items():
            category = Category.INSTRUCTIONS if section == "project_context" else Category.SYSTEM
            name = section.replace("_", " ").capitalize()
            held.pop((category, name), None)
            if body:
                held[category, name] = self._system_text(body, (*at, "sections", section), name)
                held[category, name].category = category
                if category is Category.INSTRUCTIONS:
                    held[category, name].provenance = Provenance("memory", tuple(_MEMORY_FILE.findall(body)))
        for tool in message.tools_removed or ():
            held.pop((Category.TOOL_DEFINITIONS, tool if isinstance(tool, str) else tool["name"]), None)
        for index, tool in enumerate(message.tools_added or ()):
            sent = {key: tool.get(key) for key in ("name", "description", "parameters")}
            block = self._definition(sent, (*at, "toolsAdded", index), tool["name"])
            held[Category.TOOL_DEFINITIONS, tool["name"]] = block
        self._set_prefix(held.values(), complete=True)

    def _edit(self, entry: PiEntry, target: _Node, node: _Node) -> list[Block]:
        """The latest edit of an entry wins, so earlier replacements go too."""
        node.edits = target
        for earlier in _path(node.parent):
            if target in (earlier, earlier.edits):
                node.step.drops = tuple(earlier.blocks)
                break
        if entry.replacement is None or not target.blocks:
            return []
        wrapped = isinstance(entry.replacement, dict)
        content = entry.replacement["content"] if wrapped else entry.replacement
        at = ("replacement", "content") if wrapped else ("replacement",)
        first = target.blocks[0]
        tool = first.tool if first.category is Category.TOOL_RESULTS else None
        is_reply = first.category in (Category.THINKING, Category.TOOL_CALLS)
        category = Category.ASSISTANT if is_reply else first.category
        return self._content(category, content, at, "shortened" if tool else "", tool)

    def _compact(self, entry: PiEntry, node: _Node) -> None:
        index = entry.first_kept_entry_index
        first = self._nodes.get(entry.first_kept_entry_id or "?") if index is None else self._in_order[index]
        blocks = _blocks_kept(node, first)
        if entry.system_message:
            self.prefix = Prefix()
            self._patch_prefix(entry.system_message, ("systemMessage",))
        compaction = self._compacted(
            inherited=self._is_inherited(entry), tokens_before=entry.tokens_before or 0
        )
        compaction.summary = self._summary(entry.summary, ("summary",))
        node.step = Step(None, [compaction.summary, *blocks])


def _blocks_kept(compaction: _Node, first_kept: _Node | None) -> list[Block]:
    """What the entries from `first_kept` up to a compaction hold. Nothing if that one is off its path."""
    kept = []
    for node in _path(compaction):
        kept.append(node)
        if node is first_kept:
            break
    else:
        return []
    inside = set(kept)
    dropped = {block for node in kept for block in node.step.drops}
    blocks = []
    for node in reversed(kept):
        if node.edits is None or node.edits in inside:  # An edit goes with the entry that it changed.
            blocks += [block for block in node.blocks if block not in dropped]
    return blocks


def _path(node: _Node | None) -> Iterator[_Node]:
    while node:
        yield node
        node = node.parent
