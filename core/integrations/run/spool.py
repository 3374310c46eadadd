"""Holds a command's output until it is known whether to store it or pass it on."""

from collections.abc import Callable
from typing import BinaryIO

from ctxtop.core.integrations.run.process import PAGE_BYTES
from ctxtop.core.search.store.files import MAX_SOURCE_BYTES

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
