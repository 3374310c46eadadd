"""What a provider answered, streamed or not, as the items that the next request will repeat."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from ctxtop.core.agents.json_values import at
from ctxtop.core.agents.reading.lines import decode_leniently
from ctxtop.core.agents.reading.usage import AnthropicUsage, SignedTokens, Tokens, inclusive_usage
from ctxtop.core.agents.request_log.exchanges import Exchange, LoggedResponse
from ctxtop.core.agents.request_log.provider_edits import ContextEdit
from ctxtop.core.model.records import Charge, Usage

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
