"""The shapes in which proxies log a request and its reply, and what a provider takes out of a request.

No type here has a field for headers, so they are never decoded. URLs are matched but never kept.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ctxtop.core.agents.reading.content import iso_time
from ctxtop.core.agents.reading.document import BARE_LIST, JsonDocument
from ctxtop.core.agents.reading.jsonl import decode_leniently, decode_lines
from ctxtop.core.agents.reading.usage import AnthropicUsage, SignedTokens, Tokens, inclusive_usage
from ctxtop.core.base.json_values import at
from ctxtop.core.model.records import Block, Category, Charge, Usage
from ctxtop.core.model.tools import ToolUse

# What Anthropic takes out of a request before the model sees it. The client goes on sending it all.

_CLEAR_TOOLS = "clear_tool_uses"
_CLEAR_THINKING = "clear_thinking"


class ContextEdit(Struct, gc=False):
    """A rule in a request or, in a response, what that rule did."""

    type: str = ""
    exclude_tools: list[str] | None = None
    clear_tool_inputs: bool | list[str] | None = None
    cleared_tool_uses: int = 0
    cleared_thinking_turns: int = 0


class ProviderEdits:
    def __init__(self) -> None:
        self.summaries: set[Block] = set()
        """Those that the provider wrote, in `compaction` blocks."""
        self._notes: dict[Block, Block] = {}

    def from_last_summary(self, blocks: list[Block]) -> list[Block]:
        """The provider ignores all that comes before its latest summary."""
        if not self.summaries:
            return blocks
        start = max((index for index, block in enumerate(blocks) if block in self.summaries), default=0)
        return blocks[start:]

    def applied(self, blocks: list[Block], rules: list[ContextEdit], edits: list[ContextEdit]) -> list[Block]:
        """A request's blocks after the edits that its response lists, which clear the oldest first."""
        for edit in edits:
            if edit.type.startswith(_CLEAR_THINKING):
                blocks = _without_thinking(blocks, edit.cleared_thinking_turns)
            elif edit.type.startswith(_CLEAR_TOOLS):
                rule = next((rule for rule in rules if rule.type == edit.type), edit)
                blocks = self._without_tool_uses(blocks, rule, edit.cleared_tool_uses)
        return blocks

    def _without_tool_uses(self, blocks: list[Block], rule: ContextEdit, count: int) -> list[Block]:
        calls = (block.tool for block in blocks if block.tool and block.category is Category.TOOL_CALLS)
        cleared = [tool for tool in calls if tool.name not in (rule.exclude_tools or ())][: max(count, 0)]
        results = {tool.id for tool in cleared}
        inputs = {tool.id for tool in cleared if _clears_input(rule, tool)}
        kept = []
        for block in blocks:
            is_call = block.category is Category.TOOL_CALLS
            if not block.tool or block.tool.id not in (inputs if is_call else results):
                kept.append(block)
            elif block.category is not Category.IMAGES:
                note = Block(block.category, "(cleared)", tool=block.tool)
                kept.append(self._notes.setdefault(block, note))
        return kept


def _clears_input(rule: ContextEdit, tool: ToolUse) -> bool:
    chosen = rule.clear_tool_inputs
    return tool.name in chosen if isinstance(chosen, list) else bool(chosen)


def _without_thinking(blocks: list[Block], turns: int) -> list[Block]:
    """A turn is all that the model does between two of the person's messages."""
    kept = []
    has_thought = False
    for block in blocks:
        if block.category is Category.USER and has_thought:
            turns = turns - 1
            has_thought = False
        if block.category is Category.THINKING and turns > 0:
            has_thought = True
        else:
            kept.append(block)
    return kept


# Requests and responses.

LISTS = ("packets", "records", BARE_LIST)
"""The fields in which a document may hold its exchanges."""

_NOT_A_MODEL_CALL = re.compile(r"/(count[_-]tokens|input_tokens|embeddings|moderations|speech)\b")


class LoggedRequest(Struct, gc=False):
    url: str | None = None
    path: str | None = None
    timestamp: Any = None
    body: Raw = Raw()


class LoggedResponse(Struct, gc=False):
    status: Any = None
    status_code: Any = None
    body: Raw = Raw()
    body_raw: Any = None
    sse_events: Raw = Raw()
    ws_events: Raw = Raw()


class StoredBlob(Struct, gc=False):
    payload: Raw


class Exchange(Struct, gc=False):
    request: LoggedRequest | None = None
    response: LoggedResponse | msgspec.UnsetType | None = msgspec.UNSET
    """None if the request failed, and unset in a log of requests alone."""
    timestamp: Any = None
    url: str | None = None
    path: str | None = None
    body: Raw = Raw()
    # claude-tap's bundles wrap each exchange, and keep what repeats in `blobs`.
    record: "Exchange | None" = None
    blobs: dict[str, StoredBlob] | None = None

    @property
    def _endpoint(self) -> str:
        request = self.request or self
        return self.path or request.path or request.url or ""

    @property
    def is_model_call(self) -> bool:
        return not _NOT_A_MODEL_CALL.search(self._endpoint)

    @property
    def asks_for_compaction(self) -> bool:
        return "/responses/compact" in self._endpoint

    @property
    def time(self) -> str:
        time = self.timestamp or (self.request and self.request.timestamp)
        if isinstance(time, int | float) and 0 < time < 1 << 34:
            return iso_time(time * 1000)
        return time if isinstance(time, str) else ""

    def request_body(self) -> "RequestBody | None":
        data = (self.request or self).body
        start = bytes(memoryview(data)[:1])
        if start == b'"':
            text = decode_leniently(data).lstrip()
            data = Raw(text.encode())
            start = text[:1].encode()
        if start != b"{":
            return None
        try:
            return _BODY.decode(data)
        except ValueError:
            (body, *_) = decode_lines([data], _BODY)
            return body


class RequestBody(Struct, gc=False):
    """A request to any of the three APIs. Most of it repeats the one before, so it is left undecoded."""

    model: str | None = None
    system: Raw = Raw()
    instructions: Raw = Raw()
    tools: Raw = Raw()
    messages: list[Raw] | None = None
    input: list[Raw] | str | None = None
    contents: Raw = Raw()
    previous_response_id: str | None = None
    generate: bool | None = None
    client_metadata: dict[str, Any] | None = None
    context_management: Any = None

    @property
    def edit_rules(self) -> list[ContextEdit]:
        return msgspec.convert(at(self.context_management, "edits") or [], list[ContextEdit])


_BODY = msgspec.json.Decoder(RequestBody, strict=False)


def holds_exchanges(document: JsonDocument) -> bool:
    # The first exchanges may be errands, such as listing models.
    records = (record for name in LISTS for record in document.first_records(name))
    return "__claude_tap_compact_trace__" in document or any(
        is_exchange(record) or {"request", "response"} <= record.keys() for record in records
    )


def is_exchange(record: dict[str, Any]) -> bool:
    record = record["record"] if isinstance(record.get("record"), dict) else record
    request = record["request"] if isinstance(record.get("request"), dict) else record
    body = request.get("body")
    place = record.get("path") or request.get("path") or request.get("url")
    if isinstance(body, dict) and ("messages" in body or "input" in body):
        return "model" in body or "anthropic_version" in body
    return "body" in request and bool(re.search(r"/(v1/messages|responses|chat/completions)\b", str(place)))


# What a provider answered, streamed or not, as the items that the next request will repeat.

Json = dict[str, Any]


class ProviderReply(Struct):
    id: str = ""
    model: str = ""
    items: list[Json] = []
    usage: Usage | None = None
    thinking_tokens: int | None = None
    failed: bool = False
    edits: list[ContextEdit] = []
    """What the provider took out of the request."""
    anthropic_usage: AnthropicUsage | None = None
    tier: str = ""

    def charges(self, model: str, timestamp: str) -> tuple[Charge, ...]:
        """What was billed. Empty if that is one request at the standard rates."""
        if self.anthropic_usage:
            return self.anthropic_usage.charges(model, timestamp)
        is_special = self.tier in ("priority", "flex")
        return (Charge(model, timestamp, self.usage, tier=self.tier),) if self.usage and is_special else ()


class _OpenAiDetails(Struct):
    cached_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0
    reasoning_tokens: Tokens = None
    thinking_tokens: Tokens = None


class _OpenAiUsage(Struct):
    """Of the Responses or the Chat API. The input includes the cache."""

    input_tokens: SignedTokens = 0
    prompt_tokens: SignedTokens = 0
    output_tokens: SignedTokens = 0
    completion_tokens: SignedTokens = 0
    input_tokens_details: _OpenAiDetails | None = None
    prompt_tokens_details: _OpenAiDetails | None = None
    output_tokens_details: _OpenAiDetails | None = None
    completion_tokens_details: _OpenAiDetails | None = None
    # Gateways to Anthropic add these.
    cache_read_input_tokens: Tokens = 0
    cache_creation_input_tokens: Tokens = 0

    @property
    def thinking_tokens(self) -> int | None:
        details = self.output_tokens_details or self.completion_tokens_details or _OpenAiDetails()
        return details.reasoning_tokens or details.thinking_tokens

    def neutral(self) -> Usage:
        details = self.input_tokens_details or self.prompt_tokens_details or _OpenAiDetails()
        return inclusive_usage(
            self.prompt_tokens or self.input_tokens,
            self.output_tokens or self.completion_tokens,
            read=details.cached_tokens or self.cache_read_input_tokens,
            written=details.cache_write_tokens or self.cache_creation_input_tokens,
        )


def reply_of(exchange: Exchange) -> ProviderReply:
    response = exchange.response
    if not isinstance(response, LoggedResponse):
        return ProviderReply(failed=response is None)
    status = response.status or response.status_code
    if isinstance(status, int) and status >= 400:
        return ProviderReply(failed=True)
    body = (decode_leniently(response.body) if response.body else None) or response.body_raw
    if isinstance(body, str):
        body = decode_leniently(body.encode()) if body.lstrip().startswith("{") else _assembled(_events(body))
    logged = response.sse_events or response.ws_events
    # Some responses end with an empty list of output, having streamed it all before.
    if logged and not (isinstance(body, dict) and body.get("usage") and _items(body)):
        events = (event.get("data", event) for event in decode_leniently(logged) or ())
        body = _assembled(event for event in events if isinstance(event, dict)) or body
    if not isinstance(body, dict):
        return ProviderReply(failed=True)
    items = _items(body)
    figures = body.get("usage") or {}
    counts = msgspec.convert(figures, _OpenAiUsage)
    is_anthropic = (
        "content" in body
        or body.get("type") == "message"
        or not ({"output", "choices"} & body.keys() or counts.prompt_tokens or counts.input_tokens_details)
    )
    anthropic = msgspec.convert(figures, AnthropicUsage) if is_anthropic else None
    usage = anthropic.prompt_usage() if anthropic else counts.neutral()
    if anthropic and not usage.reported and anthropic.iterations:  # It stopped after compacting.
        anthropic = anthropic.iterations[-1]
        usage = anthropic.prompt_usage()
    unfinished = body.get("status") in ("in_progress", "failed", "cancelled", "queued") or not items
    edits = at(body, "context_management", "applied_edits")
    return ProviderReply(
        id=str(body.get("id") or ""),
        model=str(body.get("model") or ""),
        items=items,
        usage=usage if usage.reported else None,
        thinking_tokens=counts.thinking_tokens,
        failed=bool(body.get("error")) or (unfinished and not usage.reported),
        edits=msgspec.convert(edits or [], list[ContextEdit]),
        anthropic_usage=anthropic,
        tier=str(body.get("service_tier") or ""),
    )


def _items(body: Json) -> list[Json]:
    if body.get("choices"):
        return [{**body["choices"][0]["message"], "role": "assistant"}]
    if body.get("content"):
        return [{"role": "assistant", "content": body["content"]}]
    return [item for item in body.get("output") or () if isinstance(item, dict)]


def _events(stream: str) -> Iterator[Json]:
    for line in stream.split("\n"):
        if line.startswith("data:"):
            try:
                event = decode_leniently(line[5:].encode())
            except ValueError:  # The closing `[DONE]`, or where the stream was cut.
                continue
            if isinstance(event, dict):
                yield event


def _assembled(events: Iterator[Json]) -> Json:
    """The response as it would have been without streaming."""
    body: Json = {}
    parts: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    done: list[Json] = []
    chunks: list[Json] = []
    for event in events:
        kind = event.get("type")
        if kind == "message_start":
            body = event["message"]
        elif kind == "content_block_start":
            parts[event["index"]] = event["content_block"]
        elif kind == "content_block_delta":
            for key, piece in event["delta"].items():
                if key != "type" and isinstance(piece, str):
                    pieces[event["index"], key].append(piece)
        elif kind == "message_delta":
            later = {key: value for key, value in (event.get("usage") or {}).items() if value}
            body["usage"] = (body.get("usage") or {}) | later
            body["context_management"] = event.get("context_management") or body.get("context_management")
        elif kind == "response.output_item.done":
            done.append(event["item"])
        elif kind == "error":
            body["error"] = True
        elif isinstance(event.get("response"), dict):
            body = event["response"]
        elif "choices" in event:
            body |= {key: event[key] for key in ("id", "model", "usage", "service_tier") if event.get(key)}
            chunks += [
                choice.get("delta") or {} for choice in event["choices"] or () if not choice.get("index")
            ]
    for (index, key), texts in pieces.items():
        part = parts.setdefault(index, {})
        text = "".join(texts)
        if key == "partial_json":
            part["input"] = text or {}
        else:
            part[key] = (part.get(key) or "") + text
    if parts:
        body["content"] = list(parts.values())
    if done and not body.get("output"):
        body["output"] = done
    if chunks:
        body["choices"] = [{"message": _chat_message(chunks)}]
    return body


def _chat_message(deltas: list[Json]) -> Json:
    message: Json = {
        key: "".join(delta.get(key) or "" for delta in deltas) for key in ("content", "reasoning_content")
    }
    calls: dict[Any, list[Json]] = defaultdict(list)
    for delta in deltas:
        for call in delta.get("tool_calls") or ():
            calls[call.get("index", call.get("id"))].append(call)
    message["tool_calls"] = [
        {
            "id": pieces[0].get("id"),
            "function": {
                key: "".join((piece.get("function") or {}).get(key) or "" for piece in pieces)
                for key in ("name", "arguments")
            },
        }
        for pieces in calls.values()
    ]
    return message
