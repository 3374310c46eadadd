"""Runs a command. Short output is passed on as it is; long output is stored and summed up."""

import os
import queue
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, cast

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import one_line
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store.catalog import COMMAND_ORIGIN
from ctxtop.core.search.store.reading import MAX_SOURCE_BYTES
from ctxtop.core.search.store.store import Store

# Running a command: its two streams in the order in which they came, and the signals meant for it.

STDOUT = 1
STDERR = 2
PAGE_BYTES = 1 << 16
_LINGER_SECONDS = 2
_POLL_SECONDS = 0.25

_Pieces = queue.Queue[tuple[int, bytes]]


def start(command: Sequence[str]) -> "subprocess.Popen[bytes]":
    # Windows does not find `npm.cmd` under the name `npm` by itself.
    program = shutil.which(command[0]) if sys.platform == "win32" else None
    words = [program or command[0], *command[1:]]
    return subprocess.Popen(words, bufsize=0, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def output_of(child: "subprocess.Popen[bytes]") -> Iterator[tuple[int, bytes]]:
    """Yields whole lines, so that one stream never lands in the middle of the other's word."""
    held = {STDOUT: bytearray(), STDERR: bytearray()}
    for stream, data in _pieces(child):
        rest = held[stream]
        rest += data
        if b"\n" in data or len(rest) > PAGE_BYTES:
            end = rest.rfind(b"\n") + 1 or len(rest)
            yield stream, bytes(rest[:end])
            del rest[:end]
    yield from ((stream, bytes(rest)) for stream, rest in held.items() if rest)


def _pieces(child: "subprocess.Popen[bytes]") -> Iterator[tuple[int, bytes]]:
    """A thread reads each pipe, because Windows cannot wait on two at once."""
    pieces: _Pieces = queue.Queue(maxsize=64)
    pipes = {STDOUT: child.stdout, STDERR: child.stderr}
    for stream, pipe in pipes.items():
        threading.Thread(target=_read, args=(stream, pipe, pieces), daemon=True).start()
    last_alive = time.monotonic()
    # Something that it left running may hold the pipes open for ever, quietly or not.
    while pipes and time.monotonic() < last_alive + _LINGER_SECONDS:
        ended = child.poll() is not None
        try:
            stream, data = pieces.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            if ended:
                return
        else:
            if data:
                yield stream, data
            else:
                del pipes[stream]
        if not ended:
            last_alive = time.monotonic()


def _read(stream: int, pipe: IO[bytes], pieces: _Pieces) -> None:
    with pipe:
        while data := pipe.read(PAGE_BYTES):
            pieces.put((stream, data))
    pieces.put((stream, b""))


@contextmanager
def outliving_signals(child: "subprocess.Popen[bytes]") -> Iterator[list[str]]:
    """Hands Ctrl-C, a time-out or a hang-up on to the command, whose output so far is still wanted.

    Yields a list that gets the names of the signals.
    """
    received: list[str] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def forward(number: int, _: object) -> None:
        received.append(signal.Signals(number).name)
        # A terminal sends Ctrl-C to the command too, and many take a second one as "skip the clean-up".
        if number != signal.SIGINT or not _in_foreground():
            child.send_signal(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = [signal.signal(number, forward) for number in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _in_foreground() -> bool:
    if sys.platform == "win32":
        return True  # Every process of a console gets its Ctrl-C.
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


# Holds a command's output until it is known whether to store it or pass it on.

PassOn = Callable[[int, bytes], None]
"""Is given STDOUT or STDERR, and the bytes."""


class Spool:
    """Both streams in one nameless file, in the order in which they came."""

    def __init__(self, file: BinaryIO, pass_on: PassOn) -> None:
        self._file = file
        self._pass_on = pass_on
        self._runs: list[list[int]] = []  # Stream and length.
        self.size = 0
        self.failure: str | None = None

    def add(self, stream: int, data: bytes) -> None:
        try:
            while data and not self.failure:
                written = self._file.write(data)
                if not self._runs or self._runs[-1][0] != stream:
                    self._runs.append([stream, 0])
                self._runs[-1][1] += written
                self.size = self.size + written
                data = data[written:]
                if self.size > MAX_SOURCE_BYTES:
                    self.failure = "it is over the size limit"
        except OSError as error:
            self.failure = error.strerror
        if self.failure:
            self.release()
            self._pass_on(stream, data)

    def release(self) -> None:
        self._file.seek(0)
        for stream, length in self._runs:
            while data := self._file.read(min(length, PAGE_BYTES)):
                self._pass_on(stream, data)
                length -= len(data)
        self._runs = []


# Storing the output, or passing it on.

SHORT_BYTES = 4000


class CommandRun(NamedTuple):
    exit_code: int
    source: Source | None = None
    """None if the output was passed on."""
    summary: str = ""
    earlier: str | None = None
    """The label that the output of an earlier run with the same label now has."""
    warning: str | None = None


def run_command(
    store: Store,
    command: Sequence[str],
    pass_on: PassOn,
    *,
    label: str | None,
    keep: float | None,
    store_short: bool = False,
) -> CommandRun:
    """Output that cannot be stored is passed on whole, so it is never lost."""
    with tempfile.TemporaryFile(buffering=0) as scratch:
        file = cast(BinaryIO, scratch)  # On Windows it is a wrapper with the same methods.
        spool = Spool(file, pass_on)
        try:
            child = start(command)
        except FileNotFoundError:
            return CommandRun(127, warning=f"{command[0]}: command not found")
        except OSError as error:
            return CommandRun(126, warning=f"{command[0]}: {error.strerror}")
        with outliving_signals(child) as signals:
            for stream, data in output_of(child):
                spool.add(stream, data)
            status = child.wait()
        code = status if status >= 0 else 128 - status
        # After a hang-up there may be no terminal left to pass even a short output on to.
        if spool.failure or spool.size <= (0 if store_short or "SIGHUP" in signals else SHORT_BYTES):
            spool.release()
            return CommandRun(code, warning=spool.failure and f"The output was not stored: {spool.failure}")
        try:
            # Most output is short, and these would add a third to its time.
            from ctxtop.core.agents.install.integration import named_files
            from ctxtop.core.analysis.failures.summary import summarise
            from ctxtop.core.base.masking import mask_credentials
            from ctxtop.core.search.store.ingest import index_stream
            from ctxtop.core.search.store.sharing import record_named_files

            origin = f"{COMMAND_ORIGIN}{one_line(mask_credentials(shlex.join(command)).text, 300)}"
            file.seek(0)
            (indexed,) = index_stream(store, file, label=label, stem="run", origin=origin, keep=keep).indexed
            record_named_files(store, indexed.source, named_files(shlex.join(command), Path.cwd()))
        except (CtxtopError, OSError, KeyboardInterrupt) as error:
            spool.release()
            return CommandRun(code, warning=f"The output was not stored: {str(error) or 'interrupted'}")
        return CommandRun(code, indexed.source, summarise(file, has_failed=code != 0), indexed.earlier)
