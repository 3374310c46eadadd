"""What a provider answered, streamed or not, as the items that the next request will repeat."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from ctxtop.core.agents.reading.lines import decode_leniently
from ctxtop.core.agents.request_log.exchanges import Response
from ctxtop.core.model.records import Tokens, Usage

Json = dict[str, Any]


class ProviderReply(NamedTuple):
    id: str = ""
    model: str = ""
    items: list[Json] = []  # noqa: RUF012
    usage: Usage | None = None
    thinking_tokens: int | None = None
    failed: bool = False


class _Details(Struct):
    cached_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0
    reasoning_tokens: Tokens = None
    thinking_tokens: Tokens = None
    ephemeral_1h_input_tokens: Tokens = 0


class _Counts(Struct):
    """Anthropic gives cached tokens beside the input. OpenAI includes them, and gives them as details."""

    type: str | None = None
    input_tokens: Tokens = 0
    prompt_tokens: Tokens = 0
    output_tokens: Tokens = 0
    completion_tokens: Tokens = 0
    cache_read_input_tokens: Tokens = 0
    cache_creation_input_tokens: Tokens = 0
    cache_creation: _Details | None = None
    input_tokens_details: _Details | None = None
    prompt_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    iterations: "list[_Counts] | None" = None


def reply_of(response: Response) -> ProviderReply:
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
    usage, thinking = _usage(msgspec.convert(body.get("usage") or {}, _Counts))
    items = _items(body)
    unfinished = body.get("status") in ("in_progress", "failed", "cancelled", "queued") or not items
    failed = bool(body.get("error")) or (unfinished and usage is None)
    return ProviderReply(
        str(body.get("id") or ""), str(body.get("model") or ""), items, usage, thinking, failed
    )


def _items(body: Json) -> list[Json]:
    if body.get("choices"):
        return [{**body["choices"][0]["message"], "role": "assistant"}]
    if body.get("content"):
        return [{"role": "assistant", "content": body["content"]}]
    return [item for item in body.get("output") or () if isinstance(item, dict)]


def _usage(whole: _Counts) -> tuple[Usage | None, int | None]:
    # When the provider runs tools itself, the top level is a sum over several prompts.
    rounds = [each for each in whole.iterations or () if each.type in ("message", "fallback_message")]
    counts = rounds[-1] if rounds and len(whole.iterations or ()) > 1 else whole
    read, written = counts.cache_read_input_tokens or 0, counts.cache_creation_input_tokens or 0
    prompt = counts.prompt_tokens or (counts.input_tokens or 0) + read + written
    if details := counts.input_tokens_details or counts.prompt_tokens_details:
        read, written = details.cached_tokens or read, details.cache_write_tokens or written
    hourly = (counts.cache_creation and counts.cache_creation.ephemeral_1h_input_tokens) or 0
    usage = Usage(prompt, whole.output_tokens or whole.completion_tokens or 0, read, written, hourly)
    output = whole.output_tokens_details or whole.completion_tokens_details or _Details()
    return usage if prompt else None, output.reasoning_tokens or output.thinking_tokens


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
        elif kind == "response.output_item.done":
            done.append(event["item"])
        elif kind == "error":
            body["error"] = True
        elif isinstance(event.get("response"), dict):
            body = event["response"]
        elif "choices" in event:
            body |= {key: event[key] for key in ("id", "model", "usage") if event.get(key)}
            chunks += [
                choice.get("delta") or {} for choice in event["choices"] or () if not choice.get("index")
            ]
    for (index, key), texts in pieces.items():
        part, text = parts.setdefault(index, {}), "".join(texts)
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
