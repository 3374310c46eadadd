"""The server's side of the Model Context Protocol, as lines of JSON-RPC on a pair of streams.

The official SDK takes about a second to import, and Codex waits only that long for a server's tools.
This module imports next to nothing. The tests talk to it through the SDK's client.

A client speaks in one of two ways. Up to revision 2025-11-25 it opens with `initialize`. From 2026-07-28
it may ask `server/discover`, and names the revision in each request. Each request is answered in the way
that it was asked, because Copilot CLI tries both on one pipe.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from ctxtop.core.base.errors import describe_bug

Json = dict[str, Any]

INVALID_PARAMS = -32602
_PARSE_ERROR = -32700
_INVALID_REQUEST = -32600
_METHOD_NOT_FOUND = -32601
_INTERNAL_ERROR = -32603
_UNSUPPORTED_REVISION = -32022

_HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_STATELESS_REVISIONS = ("2026-07-28",)
_REVISION_KEY = "io.modelcontextprotocol/protocolVersion"
_CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
_SERVER_KEY = "io.modelcontextprotocol/serverInfo"

_CAPABILITIES = {"resources": {"listChanged": False, "subscribe": False}, "tools": {"listChanged": False}}
_LONGEST_MESSAGE_BYTES = 4_000_000
_MOST_AT_ONCE = 16
# A script may send its requests, close its end, and still read the answers.
_CLOSING_SECONDS = 5


class ProtocolError(Exception):
    """A request that is answered with a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.fields = {"code": code, "message": message} | ({} if data is None else {"data": data})


class Request(NamedTuple):
    params: Json
    meta: Json
    client: str
    """The name that the client gave itself. Empty if it gave none."""
    cancelled: Callable[[], bool]


Handler = Callable[[Request], Json]


class _Running(NamedTuple):
    thread: threading.Thread
    cancelled: threading.Event


class Connection:
    """One client. Each request for a handler runs in a thread, so a long one holds up no other."""

    def __init__(self, server_info: Json, handlers: Mapping[str, Handler], output: BinaryIO) -> None:
        self._server_info = server_info
        self._handlers = handlers
        self._output = output
        self._writing = threading.Lock()
        self._free_threads = threading.Semaphore(_MOST_AT_ONCE)
        self._running: dict[str | int, _Running] = {}
        self._client = ""

    def serve(self, requests: BinaryIO) -> None:
        """Answer requests until the client closes its end."""
        try:
            for line in _lines(requests):
                try:
                    self._receive(_parse(line))
                except ProtocolError as error:
                    self._send({"id": None, "error": error.fields})
            deadline = time.monotonic() + _CLOSING_SECONDS
            for running in list(self._running.values()):
                running.thread.join(max(0, deadline - time.monotonic()))
        finally:
            for running in list(self._running.values()):
                running.cancelled.set()

    def _receive(self, message: Json) -> None:
        method = message.get("method")
        if method is None and ("result" in message or "error" in message):
            return  # An answer, though this server asks nothing.
        if "id" not in message:
            cancelled_id = _member(message, "params").get("requestId")
            if method == "notifications/cancelled" and _is_id(cancelled_id):
                self._cancel(cancelled_id)
            return
        if not _is_id(message["id"]):
            raise ProtocolError(_INVALID_REQUEST, "A request's id is a string or a whole number.")
        params = _member(message, "params")
        introduction = _member(params, "clientInfo") if method == "initialize" else {}
        client_info = introduction or _member(_member(params, "_meta"), _CLIENT_KEY)
        self._client = str(client_info.get("name") or self._client)
        cancelled = threading.Event()
        request = Request(params, _member(params, "_meta"), self._client, cancelled.is_set)
        if isinstance(method, str) and method in self._handlers:
            self._free_threads.acquire()
            thread = threading.Thread(target=self._answer_in_thread, args=(message, request))
            self._running[message["id"]] = _Running(thread, cancelled)
            thread.start()
        else:
            self._answer(message, request)

    def _cancel(self, request_id: Any) -> None:
        if running := self._running.get(request_id):
            running.cancelled.set()

    def _answer_in_thread(self, message: Json, request: Request) -> None:
        try:
            self._answer(message, request)
        finally:
            self._running.pop(message["id"], None)
            self._free_threads.release()

    def _answer(self, message: Json, request: Request) -> None:
        try:
            outcome = {"result": self._result(message, request)}
        except ProtocolError as error:
            outcome = {"error": error.fields}
        except Exception as error:
            outcome = {"error": ProtocolError(_INTERNAL_ERROR, describe_bug(error)).fields}
        if not request.cancelled():
            self._send({"id": message["id"], **outcome})

    def _result(self, message: Json, request: Request) -> Json:
        method = message.get("method")
        if message.get("jsonrpc") != "2.0" or not isinstance(method, str):
            raise ProtocolError(_INVALID_REQUEST, "This is not a JSON-RPC 2.0 request.")
        if method == "initialize":
            asked = request.params.get("protocolVersion")
            agreed = asked if asked in _HANDSHAKE_REVISIONS else _HANDSHAKE_REVISIONS[-1]
            return {"protocolVersion": agreed, "capabilities": _CAPABILITIES, "serverInfo": self._server_info}

        revision = request.meta.get(_REVISION_KEY)
        if revision is not None and revision not in _STATELESS_REVISIONS:
            revisions = {"supported": _STATELESS_REVISIONS, "requested": str(revision)}
            raise ProtocolError(_UNSUPPORTED_REVISION, "Unsupported protocol version", revisions)
        result: Json
        if method == "server/discover":
            result = {"supportedVersions": _STATELESS_REVISIONS, "capabilities": _CAPABILITIES}
        elif method == "ping":
            result = {}
        elif method in self._handlers:
            result = self._handlers[method](request)
        else:
            raise ProtocolError(_METHOD_NOT_FOUND, "Method not found", method)
        if revision is None and method != "server/discover":
            return result

        result |= {"resultType": "complete", "_meta": {_SERVER_KEY: self._server_info}}
        if method not in ("tools/call", "ping"):  # The others must say how long they may be cached.
            result |= {"cacheScope": "private", "ttlMs": 0}
        return result

    def _send(self, message: Json) -> None:
        text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, separators=(",", ":"))
        # If the client has gone, the end of its requests stops the server.
        with self._writing, suppress(BrokenPipeError):
            self._output.write(text.encode(errors="replace") + b"\n")
            self._output.flush()


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    """The lines that are not blank. Of one that is too long, only enough is kept to tell that it is."""
    while line := stream.readline(_LONGEST_MESSAGE_BYTES + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(_LONGEST_MESSAGE_BYTES)
        if line.strip():
            yield line


def _parse(line: bytes) -> Json:
    if len(line) > _LONGEST_MESSAGE_BYTES:
        raise ProtocolError(_INVALID_REQUEST, f"A message may have at most {_LONGEST_MESSAGE_BYTES:,} bytes.")
    try:
        message = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise ProtocolError(_PARSE_ERROR, "This line is not JSON.") from None
    if not isinstance(message, dict):
        raise ProtocolError(_INVALID_REQUEST, "A message is one JSON object.")
    return message


def _member(parent: Json, key: str) -> Json:
    """The object under a key. Empty if there is anything else."""
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def _is_id(value: object) -> bool:
    return type(value) in (str, int)
