"""Skimming the newest lines of a Claude Code transcript for calls and the rough size of what arrived.

The status line runs after every message, and the reader's imports alone would take its whole time.
So this imports nothing heavy, and gives up on anything but plain growth.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

AGENT = "claude-code"

_CHARACTERS_PER_TOKEN = 3
_IMAGE_TOKENS = 1500
_RESHAPING_TYPES = ("content-replacement", "fork-context-ref")
_RESHAPING_SUBTYPES = ("compact_boundary", "microcompact_boundary")


class Reshaped(Exception):
    """Something happened that only the reader can follow."""


class Skimmed(NamedTuple):
    offset: int
    """Where the call's first line starts."""
    timestamp: str
    model: str
    prompt: int
    output: list[int]
    """As each of its records gives it."""
    reply: dict[str, int]
    arrived: dict[str, int]
    """Rough tokens by category, between this call and the next."""


class StatusInput(NamedTuple):
    transcript: str = ""
    window_tokens: int = 0


def status_input(data: bytes) -> StatusInput:
    """From the JSON that Claude Code writes to its status-line command. Raises `ValueError`."""
    given = json.loads(data)
    if not isinstance(given, dict):
        raise ValueError("it is not an object")
    path, window = given.get("transcript_path"), given.get("context_window")
    size = window.get("context_window_size") if isinstance(window, dict) else 0
    return StatusInput(path if isinstance(path, str) else "", size if type(size) is int and size > 0 else 0)


def skim(lines: Iterable[bytes], offset: int, news_from: int) -> list[Skimmed]:
    """The calls in lines that start at `offset`. The reader has already been through to `news_from`."""
    calls: dict[str, Skimmed] = {}
    last, sidechain = None, None
    for line in lines:
        start, offset = offset, offset + len(line)
        try:
            record = json.loads(line)
            if start >= news_from and _reshapes(record):
                raise Reshaped
            if sidechain is None and "uuid" in record:
                sidechain = bool(record.get("isSidechain"))
            if bool(record.get("isSidechain")) != sidechain:
                continue
            if record["type"] == "assistant":
                last = _take_response(record, start, calls) or last
            elif last:
                _add(last.arrived, _arrivals(record))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            if start >= news_from and line.endswith(b"\n") and line.strip():
                raise Reshaped from None
    return list(calls.values())


def _reshapes(record: dict[str, Any]) -> bool:
    if record.get("type") in _RESHAPING_TYPES or record.get("subtype") in _RESHAPING_SUBTYPES:
        return True
    if (record.get("attachment") or {}).get("type") == "model" or record.get("forkedFrom"):
        return True
    content = record.get("content") or (record.get("message") or {}).get("content")
    return "contextUsage" in record or (isinstance(content, str) and "Context Usage" in content[:2000])


def _take_response(record: dict[str, Any], offset: int, calls: dict[str, Skimmed]) -> Skimmed | None:
    message = record["message"]
    usage = message.get("usage") or {}
    if len(usage.get("iterations") or ()) > 1:
        requests = [
            each for each in usage["iterations"] if each.get("type") in ("message", "fallback_message")
        ]
        usage = requests[-1] if requests else usage
    prompt = sum(usage.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_creation_", "cache_read_"))
    if not prompt or message.get("model") == "<synthetic>":
        return None
    fresh = Skimmed(offset, record.get("timestamp") or "", message.get("model") or "", prompt, [], {}, {})
    call = calls.setdefault(message.get("id") or record["uuid"], fresh)
    call.output.append(usage.get("output_tokens") or 0)
    _add(call.reply, _sizes(message.get("content"), "assistant"))
    return call


def _arrivals(record: dict[str, Any]) -> Iterator[tuple[str, int]]:
    if record["type"] == "user":
        yield from _sizes(record["message"]["content"], "instructions" if record.get("isMeta") else "user")
    elif record["type"] == "attachment":
        for part in record.get("rendered") or ():
            yield from _sizes(part.get("content"), "instructions")


def _sizes(content: Any, category: str) -> Iterator[tuple[str, int]]:
    if isinstance(content, str):
        yield category, 1 + len(content) // _CHARACTERS_PER_TOKEN
        return
    for part in content or ():
        kind = part.get("type", "")
        if kind == "tool_result":
            yield from _sizes(part.get("content") or "", "tool_results")
        elif kind.endswith("tool_use"):
            yield "tool_calls", 40 + len(str(part.get("input"))) // _CHARACTERS_PER_TOKEN
        elif kind.endswith("thinking"):
            yield "thinking", 0
        elif kind in ("image", "tool_reference"):
            yield ("images", _IMAGE_TOKENS) if kind == "image" else ("tool_definitions", 500)
        else:
            yield from _sizes(part.get("text") or "", category)


def _add(totals: dict[str, int], sizes: Iterable[tuple[str, int]]) -> None:
    for category, tokens in sizes:
        totals[category] = totals.get(category, 0) + tokens
