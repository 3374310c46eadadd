"""Starting an MCP server and asking it questions, over its standard input and output."""

import json
import os
import queue
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psutil

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import one_line

Json = dict[str, Any]

_HANDSHAKE = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "ctxtop", "version": "1"},
}
_LONGEST_LINE_BYTES = 64_000_000
_LAST_WORDS_BYTES = 2000
_STOPPING_SECONDS = 2


class McpClient:
    """A running server. A failure raises `CtxtopError` with a phrase, such as `no answer within 5 s`."""

    def __init__(self, requests: IO[bytes], answers: IO[bytes], seconds: float) -> None:
        self.introduction: Json = {}
        """The server's answer to `initialize`."""
        self._requests = requests
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._last_id = 0
        # A thread reads, because a pipe cannot be read with a time limit on every system.
        self._messages: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=(answers,), daemon=True).start()

    def initialize(self) -> None:
        self.introduction = self.ask("initialize", _HANDSHAKE)
        self._send({"method": "notifications/initialized"})

    def ask(self, method: str, params: Json) -> Json:
        """Send a request and return its result."""
        self._last_id += 1
        self._send({"id": self._last_id, "method": method, "params": params})
        while True:
            message = self._next_message()
            if "method" in message:
                self._answer(message)
            elif message.get("id") == self._last_id:
                break
        if isinstance(result := message.get("result"), dict):
            return result
        error = message.get("error")
        raise CtxtopError(str(error.get("message")) if isinstance(error, dict) else "its answer is not MCP")

    def _next_message(self) -> Json:
        seconds_left = self._deadline - time.monotonic()
        if seconds_left > 0:
            with suppress(queue.Empty):
                if (message := self._messages.get(timeout=seconds_left)) is None:
                    raise CtxtopError("it stopped without an answer")
                return message
        raise CtxtopError(f"no answer within {self._seconds:g} s")

    def _answer(self, request: Json) -> None:
        """A server may wait for the answer to a request of its own. This client offers it nothing."""
        if "id" in request:
            refusal = {"error": {"code": -32601, "message": "Method not found"}}
            self._send({"id": request["id"], **({"result": {}} if request["method"] == "ping" else refusal)})

    def _send(self, message: Json) -> None:
        with suppress(OSError):  # The end of its output shows that the server has stopped.
            self._requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._requests.flush()

    def _read(self, answers: IO[bytes]) -> None:
        with answers:
            while line := answers.readline(_LONGEST_LINE_BYTES):
                with suppress(ValueError, RecursionError):  # Some servers also print a banner or a log.
                    if isinstance(message := json.loads(line.decode(errors="replace")), dict):
                        self._messages.put(message)
        self._messages.put(None)


@contextmanager
def running_server(
    command: Sequence[str],
    seconds: float,
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> Iterator[McpClient]:
    """Start a server, which has `seconds` for all of its answers, and stop it afterwards.

    A `CtxtopError` from the block gains the last line that the server wrote to standard error.
    """
    program = shutil.which(command[0]) or command[0]  # On Windows, `npx` is `npx.cmd`.
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                [program, *command[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=folder,
                env=environment,
            )
        except OSError as error:
            raise CtxtopError(f"{error.strerror}.") from None
        assert process.stdin and process.stdout
        try:
            client = McpClient(process.stdin, process.stdout, seconds)
            client.initialize()
            yield client
        except CtxtopError as error:
            said = _last_line(errors)
            last_words = f" It last said: {one_line(said, 200)}" if said else ""
            raise CtxtopError(f"{one_line(str(error), 200).rstrip('.')}.{last_words}") from None
        finally:
            _stop(process, process.stdin)


def _stop(process: "subprocess.Popen[bytes]", requests: IO[bytes]) -> None:
    """Close the server's input, then signal whatever stays. A launcher such as npx has children."""
    family = []
    with suppress(psutil.Error):
        server = psutil.Process(process.pid)
        family = [server, *server.children(recursive=True)]
    with suppress(OSError):
        requests.close()
    for signal in (psutil.Process.terminate, psutil.Process.kill):
        _, family = psutil.wait_procs(family, _STOPPING_SECONDS)
        for member in family:
            with suppress(psutil.Error):
                signal(member)
    process.wait()


def _last_line(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - _LAST_WORDS_BYTES))
    lines = file.read().decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else ""
