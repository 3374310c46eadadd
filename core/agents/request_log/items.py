"""Turns the items of the Messages, Responses and Chat APIs into blocks.

Each request repeats the conversation so far, so the same content always gives the same block.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

from ctxtop.core.agents.codex.items import injected_name
from ctxtop.core.agents.reading.content import definitions, qualified, tag_name, text_of, tool_named
from ctxtop.core.agents.reading.jsonl import JsonlReader, decode_leniently
from ctxtop.core.agents.registry import agents
from ctxtop.core.agents.request_log.exchanges import Exchange, ProviderEdits
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Category, Pointer
from ctxtop.core.model.tokens.counting import Basis, count_tokens
from ctxtop.core.model.tokens.families import GPT, family_of
from ctxtop.core.model.tools import UNKNOWN_TOOL, ToolUse

Json = dict[str, Any]

# Claude Code's note to the API. It changes with each request and yet never breaks the cache.
_BILLING_NOTE = "x-anthropic-billing-header:"
_CLIENT_VERSION = re.compile(r"_version=(\d+\.\d+\.\d+)")
_SUMMARY_OPENINGS = tuple(text for agent in agents() for text in agent.summary_openings)
_SUMMARY_REQUESTS = tuple(text for agent in agents() for text in agent.summary_requests)
_FOLDER = re.compile(r"(?:<cwd>|orking directory: )([^\n<]{2,300})")
# A remote MCP tool carries its credentials in its definition. The model sees none of these.
_UNSENT_FIELDS = ("cache_control", "defer_loading", "authorization", "headers", "server_url")
# What each tokenizer manages in about a second. The rest of a long log is estimated.
_O200K_CHARACTERS = 4 << 20
_CTOK_CHARACTERS = 400_000


def as_sent(tool: Any) -> Any:
    if isinstance(tool, list):
        return list(map(as_sent, tool))
    if not isinstance(tool, dict):
        return tool
    sent = {key: value for key, value in tool.items() if key not in _UNSENT_FIELDS}
    return sent | {"tools": as_sent(sent["tools"])} if "tools" in sent else sent


def asks_for_summary(block: Block) -> bool:
    return block.name.lstrip().startswith(_SUMMARY_REQUESTS) and block.category is not Category.ASSISTANT


class RequestItemReader(JsonlReader[Exchange]):
    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._blocks: dict[Hashable, Block] = {}
        self._deferred: dict[str, Block] = {}
        self._longest_output = 0
        self._summaries: set[int] = set()
        """Hashes of what summarising calls wrote."""
        self._arguments: set[int] = set()
        """Hashes of the texts that tool calls passed."""
        self._delegated: set[Block] = set()
        """The messages that are such a text, as a sub-agent's first is."""
        self._edits = ProviderEdits()
        self._characters_counted = Counter[str]()
        """By the name of the family of models."""

    def _item_blocks(self, item: Json, at: Pointer, opens: bool = False) -> list[Block]:
        """`opens` marks a request's first message, where some APIs put the system prompt."""
        kind = item.get("type") or "message"
        role = item.get("role")
        if role in ("tool", "function"):
            return self._result(item.get("tool_call_id"), item.get("content"), (*at, "content"))
        if kind == "message" and role:
            role = "opening" if opens and role in ("system", "developer") else role
            blocks = []
            if item.get("reasoning_content"):
                blocks.append(self._reasoning(item["reasoning_content"], (*at, "reasoning_content"), None))
            blocks += self._content(role, item.get("content"), (*at, "content"))
            for index, call in enumerate(item.get("tool_calls") or ()):
                key = "function" if "function" in call else "custom"
                pointer = (*at, "tool_calls", index, key)
                blocks.append(self._tool_request(call[key] | {"id": call.get("id")}, pointer))
            return blocks
        if kind == "reasoning":
            key = "content" if item.get("content") else "summary"
            seal = item.get("encrypted_content") or item.get("id")
            return [self._reasoning(item.get(key), (*at, key), seal)]
        if kind in ("additional_tools", "tool_search_output"):
            return list(self._definitions(item.get("tools"), (*at, "tools"), kind == "tool_search_output"))
        if kind.endswith("_call"):
            return [self._tool_request(item, at)]
        if kind.endswith("_output"):
            return self._result(item.get("call_id"), item.get("output"), (*at, "output"))
        if kind == "compaction_trigger":
            return []
        if "compaction" in kind:
            return [self._once((kind, hash(item.get("encrypted_content"))), self._summary(None, at))]
        return [self._unknown(item)]

    def _content(self, role: str, content: Any, at: Pointer) -> list[Block]:
        if not isinstance(content, list):
            return self._text(role, text_of(content), at)
        blocks = []
        for index, part in enumerate(content):
            here = (*at, index)
            kind = part.get("type") or "" if isinstance(part, dict) else "text"
            if kind.endswith("text"):
                blocks += self._text(role, text_of(part), here)
            elif kind.endswith("tool_use"):
                blocks.append(self._tool_request(part, here))
            elif kind == "tool_result":
                call_id = part.get("tool_use_id")
                failed = bool(part.get("is_error"))
                blocks += self._result(call_id, part.get("content"), (*here, "content"), failed)
            elif kind.endswith("tool_result"):  # Of a tool that the provider ran. It is encrypted.
                tool = self._tool_uses.get(part.get("tool_use_id"), UNKNOWN_TOOL)
                result = Block(Category.TOOL_RESULTS, "", tool=tool, opaque=True)
                blocks.append(self._once((kind, tool.id), result))
            elif kind.endswith("thinking"):
                seal = part.get("signature") or part.get("data")
                blocks.append(self._reasoning(part.get("thinking"), (*here, "thinking"), seal))
            elif kind == "compaction":
                summary = self._text("summary", text_of(part.get("content")), (*here, "content"))
                self._edits.summaries.update(summary)
                blocks += summary
            else:
                blocks.append(self._attachment(part, Category.USER, None))
        return blocks

    def _text(self, role: str, text: str, at: Pointer) -> list[Block]:
        if not text or text.startswith(_BILLING_NOTE):
            if version := _CLIENT_VERSION.search(text):
                self._change_setup(version=version[1])
            return []
        digest = hash(text)
        if role == "summary" or digest in self._summaries or text.startswith(_SUMMARY_OPENINGS):
            role = "summary"
        if (role, digest) not in self._blocks:
            name = "" if role == "assistant" else injected_name(text)
            if role == "summary":
                block = self._exactly(self._summary(text, at), text)
            elif role == "assistant":
                block = self._counted(Category.ASSISTANT, text, at)
            elif role == "opening":
                block = self._counted(Category.SYSTEM, text, at)
            elif role == "user" and not name:
                block = self._counted(Category.USER, text, at)
            else:
                block = self._counted(Category.INSTRUCTIONS, text, at, name or tag_name(text).capitalize())
            self._blocks[role, digest] = block
            injected = block.category in (Category.SYSTEM, Category.INSTRUCTIONS)
            if injected and not self.cwd and (found := _FOLDER.search(text)):
                self._works_in(found[1].strip())
        block = self._blocks[role, digest]
        if role == "user" and digest in self._arguments:
            self._delegated.add(block)
        return [block]

    def _reasoning(self, value: Any, at: Pointer, seal: Any) -> Block:
        key = (Category.THINKING, hash(seal or text_of(value)))
        if key not in self._blocks:
            block = self._once(key, self._thinking(value, at))
            block.most_tokens = block.most_tokens or self._longest_output  # Some reply wrote it.
        return self._blocks[key]

    def _tool_request(self, call: Json, at: Pointer) -> Block:
        keys = ("arguments", "input", "action", "name")
        field = next((key for key in keys if call.get(key) is not None), "type")
        name = qualified(call.get("namespace"), call.get("name") or call["type"].removesuffix("_call"))
        call_id = str(call.get("call_id") or call.get("id") or "")
        arguments = call.get(field)
        parsed = arguments
        if isinstance(arguments, str):  # Clients space it their own way when they send it back.
            with contextlib.suppress(ValueError):
                parsed = decode_leniently(arguments.encode())
        tool = self._tool_uses[call_id] = self._tool_use(str(name), parsed, call_id)
        key = (Category.TOOL_CALLS, call_id, hash(text_of(parsed)))
        if key not in self._blocks:
            self._blocks[key] = self._counted(Category.TOOL_CALLS, arguments, (*at, field), "", tool)
            if isinstance(parsed, dict):
                self._arguments.update(hash(value) for value in parsed.values() if isinstance(value, str))
        return self._blocks[key]

    def _result(self, call_id: Any, content: Any, at: Pointer, failed: bool = False) -> list[Block]:
        tool = self._tool_uses.get(call_id, UNKNOWN_TOOL)
        blocks = []
        listed = isinstance(content, list)
        for index, part in enumerate(content if listed else [content]):
            kind = part.get("type") or "text" if isinstance(part, dict) else "text"
            if kind == "tool_reference":  # The provider puts the definition here.
                blocks += [block] if (block := self._deferred.get(part.get("tool_name"))) else []
            elif not kind.endswith("text"):
                blocks.append(self._attachment(part, Category.TOOL_RESULTS, tool))
            elif text := text_of(part):
                key = (Category.TOOL_RESULTS, call_id, hash(text))
                if key not in self._blocks:
                    pointer = (*at, index) if listed else at
                    self._blocks[key] = self._counted(Category.TOOL_RESULTS, text, pointer, "", tool)
                    self._blocks[key].failed = failed
                blocks.append(self._blocks[key])
        return blocks

    def _attachment(self, part: Json, category: Category, tool: ToolUse | None) -> Block:
        key = (tool, hash(text_of(as_sent(part))))
        kind = str(part.get("type"))
        if key in self._blocks or "image" not in kind:
            return self._once(key, Block(category, kind, tool=tool, opaque=True))
        source = part.get("source") or part.get("image_url")
        data = source.get("data") or source.get("url") if isinstance(source, dict) else source
        return self._once(key, self._image(data, tool))

    def _unknown(self, item: Json) -> Block:
        key = hash(text_of(item))
        kind = str(item.get("type") or "untyped")
        if key not in self._blocks:
            self.skipped[f"{kind} item"] += 1
        return self._once(key, Block(Category.UNEXPLAINED, f"Unknown item ({kind})", opaque=True))

    def _definitions(self, tools: Any, at: Pointer, loaded: bool = False) -> Iterator[Block]:
        """Those in the window. A deferred one waits until something refers to it."""
        for tool, pointer, name in definitions(tools, at):
            use = tool_named(name)
            text = text_of(as_sent(tool))
            key = (Category.TOOL_DEFINITIONS, name, hash(text))
            if key not in self._blocks:
                self._blocks[key] = self._counted(Category.TOOL_DEFINITIONS, text, pointer, "", use)
            if tool.get("defer_loading") and not loaded:
                self._deferred[name] = self._blocks[key]
                self.deferred_tools[name] = use
            else:
                yield self._blocks[key]

    def _once(self, key: Hashable, block: Block) -> Block:
        return self._blocks.setdefault(key, block)

    def _counted(
        self, category: Category, value: Any, at: Pointer, name: str = "", tool: ToolUse | None = None
    ) -> Block:
        text = text_of(value)
        return self._exactly(self._block(category, text, at, name, tool), text)

    def _exactly(self, block: Block, text: str) -> Block:
        """The log holds the very text that was sent, so it is worth the model's tokenizer, for a while."""
        family = family_of(self.model)
        budget = _O200K_CHARACTERS if family is GPT else _CTOK_CHARACTERS
        if self._characters_counted[family.name] + len(text) < budget:
            self._characters_counted[family.name] += len(text)
            count = count_tokens(text, self.model)
            if count.basis is Basis.COUNTED:
                block.counted = count.tokens
                block.counted_for = family.name
        return block


# Text that a provider adds to a prompt and that no request shows.

_HOSTED = ("web_search", "web_fetch", "image_generation", "code_execution", "code_interpreter", "file_search")
_LONGEST_HOSTED_DEFINITION = 300
# Anthropic's price list gives the size of the system prompt that enables tools; it varies a little by model.
_CLAUDE_TOOL_USE_TOKENS = 346


def is_hosted(definition: Block) -> bool:
    """Whether the provider runs the tool. Its definition is then a name and a few settings."""
    tool = definition.tool
    return tool is not None and tool.name.startswith(_HOSTED) and definition.size < _LONGEST_HOSTED_DEFINITION


class HiddenText:
    """The blocks for such text, which stay the same from call to call."""

    def __init__(self) -> None:
        self._tool_use = Block(
            Category.UNRECORDED_PREFIX,
            "The provider's instructions for tool use",
            usual_tokens=_CLAUDE_TOOL_USE_TOKENS,
        )
        self._hosted: dict[frozenset[Block], Block] = {}

    def for_tools(self, prefix: list[Block], model: str) -> list[Block]:
        tools = [block for block in prefix if block.tool]
        blocks = [self._tool_use] if tools and family_of(model).ctok_version else []
        # No provider publishes what it tells the model about the tools that it runs, so usage must size that.
        if hosted := frozenset(filter(is_hosted, tools)):
            name = "The provider's instructions for the tools that it runs"
            unseen = Block(Category.UNRECORDED_PREFIX, name, opaque=True)
            blocks.append(self._hosted.setdefault(hosted, unseen))
        return blocks


def found_by_provider(items: list[dict[str, Any]], said: list[Block]) -> Block | None:
    """A provider that searches in mid-response bills what it found to the same call's prompt."""
    searched = any(item.get("type") in ("web_search_call", "file_search_call") for item in items)
    for block in said:
        if block.category is (Category.TOOL_CALLS if searched else Category.TOOL_RESULTS):
            return Block(Category.TOOL_RESULTS, "(kept by the provider)", tool=block.tool, opaque=True)
    return None
