"""Runs a command. Short output is passed on as it is; long output is stored and summed up."""

import os
import re
import selectors
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from ctxtop.core.base.decoding import clean
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.masking import mask_credentials
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.search import query
from ctxtop.core.search.engine import Reply, Source
from ctxtop.core.search.index import replies
from ctxtop.core.search.store.catalog import PAGE_BYTES
from ctxtop.core.search.store.ingest import index_stream
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.writer import MAX_SOURCE_BYTES

SHORT_BYTES = 4000
STDOUT, STDERR = 1, 2
_LINGER_SECONDS = 2
_HEAD, _TAIL, _ERRORS, _WIDTH = 3, 6, 6, 160
_ERROR_HINTS = (
    b"err",
    b"fail",
    b"fatal",
    b"panic",
    b"exception",
    b"traceback",
    b"critical",
    b"denied",
    b"fault",
)
_ERROR = (
    r"(?i:(?<![a-z/])(?<!\b0 )(?<!\bno )(?:errors?|err!|fail(?:ed|ures?|s)?|fatal|panic(?:ked)?|exception"
    r"|traceback|critical|denied|segmentation fault)(?![a-z]|\w*\.[a-z]|\"?[=:] ?(?:0|null|false)\b))"
    r"|[a-z](?:Error|Exception)\b"
)

PassOn = Callable[[int, bytes], None]  # Given STDOUT or STDERR, and the bytes.


@dataclass(frozen=True, slots=True)
class CommandRun:
    exit_code: int
    source: Source | None = None  # None if the output was passed on.
    record: str = ""
    reply: Reply | None = None
    warning: str | None = None


def run_command(
    store: Store,
    command: Sequence[str],
    pass_on: PassOn,
    *,
    find: str | None = None,
    label: str | None = None,
    keep: float | None = None,
) -> CommandRun:
    """Output that cannot be stored is passed on whole, so it is never lost."""
    if find is not None:
        query.parse(find)  # Refuse a bad query before the command has any effect.
    with tempfile.TemporaryFile(buffering=0) as file:
        spool = _Spool(file, pass_on)
        try:
            child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        except OSError as error:
            missing = isinstance(error, FileNotFoundError)
            reason = "command not found" if missing else error.strerror
            return CommandRun(127 if missing else 126, warning=f"{command[0]}: {reason}")
        with _outliving_signals(child), child:
            for stream, data in _output(child):
                spool.add(stream, data)
        code = child.returncode if child.returncode >= 0 else 128 - child.returncode
        if spool.failure or spool.size <= SHORT_BYTES:
            spool.release()
            return CommandRun(code, warning=spool.failure and f"The output was not stored: {spool.failure}")
        origin = f"the command {one_line(mask_credentials(shlex.join(command)).text, 300)}"
        try:
            file.seek(0)
            (indexed,) = index_stream(store, file, label=label, stem="run", origin=origin, keep=keep).indexed
        except (CtxtopError, OSError, KeyboardInterrupt) as error:
            spool.release()
            return CommandRun(code, warning=f"The output was not stored: {str(error) or 'interrupted'}")
        source = indexed.source
        lines = [f"Exit {code}. {replies.source_record(source)}"]
        if indexed.earlier:
            lines.append(f"The earlier output is kept as {indexed.earlier}")
        reply = None
        if find is not None:
            reply = store.search(find, source=f"{source.label}@{source.sha256}")
            lines.append(reply.text)
        if not reply or not reply.hits:
            lines += [*_summary(file, source.lines or 0), replies.how_to_read(source)]
        return CommandRun(code, source, "\n".join(lines), reply)


class _Spool:
    """Both streams in one nameless file, in the order in which they came."""

    def __init__(self, file: BinaryIO, pass_on: PassOn) -> None:
        self._file, self._pass_on = file, pass_on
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
                self.size, data = self.size + written, data[written:]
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


def _output(child: "subprocess.Popen[bytes]") -> Iterator[tuple[int, bytes]]:
    """Whole lines, so that one stream never lands in the middle of the other's word."""
    assert child.stdout and child.stderr
    held = {STDOUT: bytearray(), STDERR: bytearray()}
    with selectors.DefaultSelector() as pipes:
        pipes.register(child.stdout, selectors.EVENT_READ, STDOUT)
        pipes.register(child.stderr, selectors.EVENT_READ, STDERR)
        last_alive = time.monotonic()
        # Something that it left running may hold the pipes open for ever, quietly or not.
        while pipes.get_map() and time.monotonic() < last_alive + _LINGER_SECONDS:
            ended = child.poll() is not None
            if not (ready := pipes.select(0.25)) and ended:
                break
            for key, _ in ready:
                if not (data := os.read(key.fd, PAGE_BYTES)):
                    pipes.unregister(key.fileobj)
                rest = held[key.data]
                rest += data
                if b"\n" in data or len(rest) > PAGE_BYTES:
                    end = rest.rfind(b"\n") + 1 or len(rest)
                    yield key.data, bytes(rest[:end])
                    del rest[:end]
            if not ended:
                last_alive = time.monotonic()
    yield from ((stream, bytes(rest)) for stream, rest in held.items() if rest)


@contextmanager
def _outliving_signals(child: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Ctrl-C or a time-out ends the command. What it printed until then is still wanted."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def forward(number: int, _: object) -> None:
        # A terminal sends Ctrl-C to the command too, and many take a second one as "skip the clean-up".
        if number != signal.SIGINT or not _in_foreground():
            child.send_signal(number)

    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, forward) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _in_foreground() -> bool:
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _summary(file: BinaryIO, total: int) -> Iterator[str]:
    """The start, the first and last error lines, and the end, each with its line number."""
    chosen: dict[int, str] = {}
    errors: dict[str, int] = {}
    last_errors: deque[tuple[int, str]] = deque(maxlen=_ERRORS // 2)
    count, number = 0, 1
    file.seek(0)
    while page := file.read(PAGE_BYTES):
        if 0 < (end := page.rfind(b"\n") + 1) < len(page):
            file.seek(end - len(page), os.SEEK_CUR)
            page = page[:end]
        lines = page.split(b"\n")
        for at in (*range(1, _HEAD + 1), *range(total - _TAIL + 1, total + 1)):
            if 0 <= at - number < len(lines) and lines[at - number]:
                chosen.setdefault(at, _shortened(_readable(lines[at - number]), 0))
        for at in _suspects(page.lower()):
            text = _readable(lines[at])
            if found := re.search(_ERROR, text):
                count += 1
                text = _shortened(text, found.start())
                # Lines that differ only in their numbers would crowd out the one that matters.
                if (kind := re.sub(r"\d+", "", text)) not in errors:
                    if len(errors) < 10_000:
                        errors[kind] = number + at
                    if len(errors) <= _ERRORS // 2:
                        chosen[number + at] = text
                    else:
                        last_errors.append((number + at, text))
        number += len(lines) - 1
    yield f"Start, errors ({plural(count, 'line')} in all) and end:" if count else "Start and end:"
    for at, text in sorted((chosen | dict(last_errors)).items()):
        yield f"{at}: {text}"


def _suspects(page: bytes) -> Iterator[int]:
    """The lines, from 0, that are worth a closer look. Plain searches are far quicker than the pattern."""
    starts = set()
    for hint in _ERROR_HINTS:
        at = page.find(hint)
        while at >= 0:
            starts.add(page.rfind(b"\n", 0, at) + 1)
            end = page.find(b"\n", at)
            at = page.find(hint, end) if end >= 0 else -1
    line = previous = 0
    for start in sorted(starts):
        line, previous = line + page.count(b"\n", previous, start), start
        yield line


def _readable(line: bytes) -> str:
    return clean(line.decode(errors="surrogateescape")).rstrip()


def _shortened(text: str, focus: int) -> str:
    start = max(min(focus - _WIDTH // 3, len(text) - _WIDTH), 0) if focus > _WIDTH // 2 else 0
    return "…" * bool(start) + text[start : start + _WIDTH] + "…" * (len(text) > start + _WIDTH)
