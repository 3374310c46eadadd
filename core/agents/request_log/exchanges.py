"""The shapes in which proxies log a request and its response.

No type here has a field for headers, so they are never decoded. URLs are matched but never kept.
"""

import re
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ctxtop.core.agents.json_values import at
from ctxtop.core.agents.reading.document import BARE_LIST, JsonDocument
from ctxtop.core.agents.reading.lines import decode_leniently, decode_lines
from ctxtop.core.agents.request_log.provider_edits import ContextEdit
from ctxtop.core.agents.timestamps import iso_time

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
