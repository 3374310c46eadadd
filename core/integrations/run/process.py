"""Running a command: its two streams in the order in which they came, and the signals meant for it."""

import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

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
