"""Running the installed context-mode through its own commands, with the network shut off.

Its session purge is left out on purpose: that can delete the whole store while replying that it did not.
"""

import itertools
import json
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from msgspec import Struct, field

from ctxtop.core.base.errors import Cancelled, CtxtopError
from ctxtop.core.base.jobs import IsCancelled

PROGRAM_VARIABLE = "CTXTOP_CONTEXT_MODE"
REPLY_WAIT_SECONDS = 300.0

# Its server asks a package registry for the latest version, and no setting stops that. Every HTTP client
# in Node goes through this one method, before any name is looked up.
_OFFLINE = """import net from "node:net";
net.Socket.prototype.connect = function () {
  process.nextTick(() => this.destroy(new Error("ctxtop runs context-mode offline")));
  return this;
};"""
_NODE_OPTIONS = f"--no-warnings --import=data:text/javascript,{quote(_OFFLINE)}"
UNTHROTTLED = {
    "CONTEXT_MODE_SEARCH_MAX_RESULTS_AFTER": "1000000",
    "CONTEXT_MODE_SEARCH_BLOCK_AFTER": "1000000",
}


def find_program() -> str | None:
    return shutil.which(os.environ.get(PROGRAM_VARIABLE) or "context-mode")


def require_program() -> str:
    if program := find_program():
        return os.path.abspath(program)
    raise CtxtopError(
        f"context-mode is not installed: put it on PATH, or set {PROGRAM_VARIABLE} to its path. "
        "Reading and explaining its stores works without it."
    )


class Program(Struct, frozen=True):
    """The program, aimed at one project and at the folder that holds `content/`."""

    project: Path
    root: Path
    home: Path = field(default_factory=Path.home)
    variables: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def in_scratch(cls, folder: Path) -> "Program":
        """Sees none of the user's stores or settings, writes only in `folder`, and is never throttled."""
        for name in ("home", "project", "tmp"):
            (folder / name).mkdir(exist_ok=True)
        variables = {"TMPDIR": str(folder / "tmp"), **UNTHROTTLED}
        return cls(folder / "project", folder / "home/.claude/context-mode", folder / "home", variables)

    def environment(self) -> dict[str, str]:
        """Built from nothing, because any agent's variable would send the program to another store."""
        inherited = ("PATH", "LANG", "TMPDIR", "SYSTEMROOT")
        return {
            **{name: os.environ[name] for name in inherited if name in os.environ},
            "HOME": str(self.home),
            "USERPROFILE": str(self.home),
            "PWD": str(self.project),
            "CONTEXT_MODE_DIR": str(self.root),
            "CONTEXT_MODE_PROJECT_DIR": str(self.project),
            "NODE_OPTIONS": _NODE_OPTIONS,
            **self.variables,
        }

    def run(self, *words: str, cancelled: IsCancelled = lambda: False) -> str:
        """One CLI command's output."""
        with self._start(*words, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            try:
                out, err = _wait(process, cancelled)
            finally:
                process.kill()
        if process.returncode:
            reason = (err or out).decode(errors="replace").strip()[:300] or f"exit code {process.returncode}"
            raise CtxtopError(f"context-mode {words[0]} failed: {reason}")
        return out.decode(errors="replace")

    def index(self, path: Path, cancelled: IsCancelled = lambda: False) -> str:
        return self.run("index", str(path.absolute()), "--project", str(self.project), cancelled=cancelled)

    def search(self, query: str, *options: str) -> str:
        return self.run("search", query, "--project", str(self.project), *options)

    @contextmanager
    def server(self) -> Iterator["Server"]:
        with self._start(stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            try:
                yield Server(process)
            finally:
                process.terminate()  # It checkpoints its store on this signal.
                with suppress(subprocess.TimeoutExpired):
                    process.wait(5)
                process.kill()
                with suppress(BrokenPipeError):
                    process.communicate()

    def _start(self, *words: str, stdin: int, stderr: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [require_program(), *words],
            cwd=self.project,
            env=self.environment(),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )


class Server:
    """Its MCP server. The SDK's client cannot be used: it rejects a reply that was cut inside an emoji."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._process = process
        self._requests = process.stdin
        self._replies = process.stdout
        self._ids = itertools.count(1)
        self._turn = threading.Lock()
        client = {"name": "ctxtop", "version": "1"}
        self._ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        self._send({"method": "notifications/initialized"})

    def call(self, tool: str, **arguments: object) -> str:
        """The text of a tool's reply."""
        with self._turn:
            parts = self._ask("tools/call", {"name": tool, "arguments": arguments})["content"]
        text = "".join(part.get("text", "") for part in parts)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _send(self, message: dict[str, object]) -> None:
        with suppress(BrokenPipeError):  # The missing answer reports it.
            self._requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._requests.flush()

    def _ask(self, method: str, params: dict[str, object]) -> Any:
        number = next(self._ids)
        deadline = threading.Timer(REPLY_WAIT_SECONDS, self._process.kill)
        deadline.start()
        try:
            self._send({"id": number, "method": method, "params": params})
            for message in (json.loads(line) for line in self._replies if line.startswith(b"{")):
                if message.get("id") == number and "error" in message:
                    raise CtxtopError(f"context-mode's server refused: {message['error'].get('message')}")
                if message.get("id") == number and "result" in message:
                    return message["result"]
        finally:
            deadline.cancel()
        raise CtxtopError(
            f"context-mode's server stopped, or gave no answer in {REPLY_WAIT_SECONDS:.0f} s. "
            "`context-mode doctor` checks its installation."
        )


def _wait(process: subprocess.Popen[bytes], cancelled: IsCancelled) -> tuple[bytes, bytes]:
    while not cancelled():
        try:
            return process.communicate(timeout=0.1)
        except subprocess.TimeoutExpired:
            continue
    raise Cancelled
