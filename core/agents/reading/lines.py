"""Reading a JSON Lines file that is still being written, and saving what can be saved of bad lines."""

import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from ctxtop.core.agents.reading.opening import open_bytes, read_line
from ctxtop.core.base.paths import FileStamp, file_stamp
from ctxtop.core.model.records import Address

Record = TypeVar("Record")

ANY_OBJECT = msgspec.json.Decoder(dict[str, Any])
MAX_FALSE_STARTS = 200
# Saving a bad line builds every value in it, which can take 25 times its size in memory.
MAX_SALVAGED_BYTES = 16 << 20
_MARK_BYTES = 256
_BETWEEN_RECORDS = "\ufeff\x00 \t\r\n"
_SURROGATE = "[\ud800-\udfff]"


class Replaced(Exception):
    """The file is no longer the one that was being read, so reading must start again."""


class LineFollower:
    """Yields each line once, however the file grows."""

    def __init__(self, path: Path, stop: int | None = None) -> None:
        self.path = path
        self.offset = 0
        self.size = 0
        self.stop = stop
        self._exhausted_at: FileStamp | None = None
        self._marks = (b"", b"")

    def read(self, budget: int) -> Iterator[tuple[int, bytes]]:
        """The offset and bytes of about `budget` bytes of new lines."""
        stamp = file_stamp(self.path)
        if stamp == self._exhausted_at:
            return
        with open_bytes(self.path) as file:
            self.size = file.seek(0, os.SEEK_END)
            file.seek(0)
            if self.offset and self._read_marks(file) != self._marks:
                raise Replaced
            offset = self.offset
            end = min(offset + budget, self.stop) if self.stop is not None else offset + budget
            while offset < end:
                line = read_line(file, self.path)
                if not line.endswith(b"\n") and not _is_whole(line):
                    self._exhausted_at = stamp
                    break
                yield offset, line
                offset += len(line)
            self.offset = offset
            self._marks = self._read_marks(file)

    @property
    def checksum(self) -> int:
        """Of the first and last bytes read so far."""
        return zlib.crc32(b"".join(self._marks))

    def skip_to(self, offset: int) -> None:
        """Start at a line other than the first."""
        with open_bytes(self.path) as file:
            self.offset = offset
            self._marks = self._read_marks(file)

    def skip_to_tail(self, tail_bytes: int) -> None:
        """Pass over the lines that start before the last so many bytes."""
        with open_bytes(self.path) as file:
            tail_start = file.seek(0, os.SEEK_END) - tail_bytes
            if tail_start > self.offset:
                self.offset = self._next_line_start(file, tail_start)
                self._marks = self._read_marks(file)

    def skipped_lines_with(self, marks: tuple[bytes, ...], start: int) -> list[tuple[int, bytes]]:
        """The offset and bytes of each line that holds a mark, between `start` and the present offset."""
        with open_bytes(self.path) as file:
            start = self._next_line_start(file, start)
            data = file.read(max(0, self.offset - start))
        found = {}
        for mark in marks:
            line_end = 0
            while (position := data.find(mark, line_end)) >= 0:
                line_start = data.rfind(b"\n", 0, position) + 1
                line_end = data.find(b"\n", position) + 1 or len(data)
                found[start + line_start] = data[line_start:line_end]
        return sorted(found.items())

    def _next_line_start(self, file: IO[bytes], offset: int) -> int:
        """Move to the first line that starts at or after an offset, and return where that is."""
        file.seek(max(0, offset - 1))
        if offset:
            read_line(file, self.path)
        return file.tell()

    def fetch(self, address: Address) -> bytes:
        """The line at an address, which may be in a file that this one continues."""
        with open_bytes(address.path) as file:
            file.seek(address.offset)
            return file.read(address.length)

    def _read_marks(self, file: IO[bytes]) -> tuple[bytes, bytes]:
        """The first and last bytes read so far, which any rewrite is all but sure to change."""
        length = min(self.offset, _MARK_BYTES)
        file.seek(0)
        first = file.read(length)
        file.seek(self.offset - length)
        return first, file.read(length)


def _is_whole(line: bytes) -> bool:
    """A last line with no newline is held back, unless it is a finished record."""
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return b"}\r{" in line  # Lines that end in a carriage return alone will never get one.
    return line.lstrip().startswith(b"{")


def salvage(line: bytes) -> tuple[list[bytes], bool]:
    """The whole records in a line that did not parse, as clean JSON, and whether anything was lost."""
    if len(line) > MAX_SALVAGED_BYTES:
        return [], True
    text = line.decode(errors="replace").strip(_BETWEEN_RECORDS)
    decode = json.JSONDecoder(strict=False).raw_decode
    records: list[bytes] = []
    position = false_starts = 0
    while 0 <= position < len(text) and false_starts < MAX_FALSE_STARTS:
        try:
            value, end = decode(text, position)
            clean = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        except (ValueError, RecursionError):
            value = None
            end = position + 1
            clean = ""
        while end < len(text) and text[end] in _BETWEEN_RECORDS:
            end += 1
        # Past damage, an object that is followed by more of its container is not a record.
        if isinstance(value, dict) and (not false_starts or text[end : end + 1] in ("", "{")):
            records.append(re.sub(_SURROGATE, "\ufffd", clean).encode())
            position = end
        else:
            false_starts += 1
            position = text.find('{"', end)
    return records, false_starts > 0


def decode_leniently(data: bytes | msgspec.Raw) -> Any:
    """One JSON value, with lone surrogates and bytes that are not UTF-8 replaced."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        value = json.loads(bytes(data).decode(errors="replace"), strict=False)
        return json.loads(re.sub(_SURROGATE, "\ufffd", json.dumps(value, ensure_ascii=False)))


def decode_lines(
    lines: Iterable[bytes | msgspec.Raw], decoder: "msgspec.json.Decoder[Record]"
) -> Iterator[Record]:
    """The records that can be read, for callers that have no use for a count of the damage."""
    for line in lines:
        try:
            yield decoder.decode(line)
        except msgspec.ValidationError:
            continue
        except (ValueError, RecursionError):
            pieces = salvage(damaged := bytes(line))[0]
            yield from decode_lines((piece for piece in pieces if piece != damaged), decoder)
