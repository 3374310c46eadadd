"""Opening a transcript, compressed or not, within the limits on its size, and looking at its two ends.

Offsets in a compressed transcript count the bytes of its unpacked text.
"""

import codecs
import functools
import io
import itertools
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ctxtop.core.base.compressed import DamagedArchive, is_compressed, unpacked_pages
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import FileStamp, file_stamp

# Opening a file.

# The longest line in 460 public transcripts is 2 MB. A record that holds many images can be tens of MB.
MAX_LINE_BYTES = 128 << 20
MAX_UNPACKED_BYTES = 1 << 30
_UNPACKED_BYTES_IN_MEMORY = 16 << 20
_BUFFER_BYTES = 1 << 16


class LineTooLong(CtxtopError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} has a line of over {MAX_LINE_BYTES >> 20} MB, which is the limit for one.")


def open_bytes(path: Path) -> IO[bytes]:
    """The file's text, in which one can seek."""
    file = io.FileIO(path)
    if not is_compressed(file):
        return io.BufferedReader(file, _BUFFER_BYTES)
    file.close()
    return io.BufferedReader(_CopyReader(_unpacked_copy(path, file_stamp(path))), _BUFFER_BYTES)


def read_line(file: IO[bytes], path: Path) -> bytes:
    """The next line of an open file. Raises `LineTooLong`."""
    line = file.readline(MAX_LINE_BYTES + 1)
    if len(line) > MAX_LINE_BYTES:
        raise LineTooLong(path)
    return line


def lines_of(path: Path) -> Iterator[bytes]:
    """The file's lines, read and unpacked only as far as they are wanted. Raises `LineTooLong`."""
    pieces: list[bytes] = []
    for page in _checked_pages(path):
        for piece in io.BytesIO(page):
            pieces.append(piece)
            if piece.endswith(b"\n"):
                yield b"".join(pieces)
                pieces.clear()
    if pieces:
        yield b"".join(pieces)


def _checked_pages(path: Path) -> Iterator[bytes]:
    """The text in pages. A damaged archive ends in a line that is no record, so that the loss is counted."""
    line_bytes = 0
    is_empty = True
    with open(path, "rb") as file:
        try:
            for page in unpacked_pages(file):
                first_break = page.find(b"\n")
                line_bytes += len(page) if first_break < 0 else first_break + 1
                if line_bytes > MAX_LINE_BYTES:
                    raise LineTooLong(path)
                if first_break >= 0:
                    line_bytes = len(page) - page.rfind(b"\n") - 1
                is_empty = False
                yield page
        except DamagedArchive:
            if is_empty:
                raise CtxtopError(f"{path} is compressed, and is cut short or damaged.") from None
            yield b"?\n"


class _UnpackedCopy:
    """A compressed file's text. A large one is kept in a file with no name, which no kill leaves behind."""

    def __init__(self, path: Path) -> None:
        import tempfile

        self._file = tempfile.SpooledTemporaryFile(_UNPACKED_BYTES_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)
        self.size = 0
        page = b"\n"
        for page in _checked_pages(path):
            self.size += self._file.write(page)
            if self.size > MAX_UNPACKED_BYTES:
                raise CtxtopError(f"{path} unpacks to over 1 GB. Unpack it, and open that.")
        if not page.endswith(b"\n"):  # Nothing more will be written, so the last line must not be held back.
            self.size += self._file.write(b"\n")

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)


@functools.lru_cache(4)
def _unpacked_copy(path: Path, _stamp: FileStamp) -> _UnpackedCopy:
    """The formats cannot seek, so the last few files stay unpacked for their blocks to be looked up."""
    return _UnpackedCopy(path)


class _CopyReader(io.RawIOBase):
    """A position of one's own in a copy that several threads may be reading."""

    def __init__(self, copy: _UnpackedCopy) -> None:
        self._copy = copy
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._copy.size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._copy.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


# Looking at the two ends of a file, to tell what it is or to find a late record.

SNIFFED_LINES = 50
_FIRST_STEP_BYTES = 16 << 10
_LONGEST_STEP_BYTES = 16 << 20
_SQLITE = b"SQLite format 3\0"


def first_lines(path: Path, most: int) -> Iterator[bytes]:
    return itertools.islice(lines_of(path), most)


def lines_with(mark: bytes, path: Path) -> Iterator[bytes]:
    """The lines that hold `mark`, from last to first."""
    return (line for line in last_lines(path) if mark in line)


def last_lines(path: Path) -> Iterator[bytes]:
    """The file's lines from last to first, read only as far as they are wanted."""
    with open_bytes(path) as file:
        end = file.seek(0, os.SEEK_END)
        step = _FIRST_STEP_BYTES
        unfinished = b""  # The end of a line whose start has not been read yet.
        while end:
            if len(unfinished) > MAX_LINE_BYTES:
                raise LineTooLong(path)
            start = file.seek(max(0, end - step))
            unfinished, *lines = (file.read(end - start) + unfinished).split(b"\n")
            yield from reversed(lines)
            end = start
            step = min(step * 2, _LONGEST_STEP_BYTES)
        yield unfinished


def is_database(path: Path) -> bool:
    with open(path, "rb", buffering=0) as file:
        return file.read(len(_SQLITE)) == _SQLITE


def is_json_lines(path: Path) -> bool:
    """Whether the file has objects on several lines. It may then be huge, and is not read as a whole."""
    objects = 0
    try:
        for line in first_lines(path, SNIFFED_LINES):
            start = line[:16].removeprefix(codecs.BOM_UTF8).lstrip(b"\0")
            end = line[-16:].rstrip()
            if not objects and end.endswith((b"{", b"[")):
                return False
            objects += start.startswith((b'{"', b'{ "')) and end.endswith(b"}")
            if objects > 1:
                return True
    except LineTooLong:
        if objects or path.suffix != ".json":  # A document on one line has the larger limit of documents.
            raise
    return False
