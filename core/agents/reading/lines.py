"""Reading a JSON Lines file that is still being written, and saving what can be saved of bad lines."""

import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from ctxtop.core.model.records import Address

Record = TypeVar("Record")

FileState = tuple[int, int, int]

ANY_OBJECT = msgspec.json.Decoder(dict[str, Any])
MAX_LINE_BYTES = 128 << 20
MAX_FALSE_STARTS = 200
# Saving a bad line builds every value in it, which can take 25 times its size in memory.
MAX_SALVAGED_BYTES = 16 << 20
_BUFFER_BYTES = 1 << 16
_NEWLINE = ord("\n")
_MARK_BYTES = 256
ZSTANDARD = b"\x28\xb5\x2f\xfd"
_BETWEEN_RECORDS = "\ufeff\x00 \t\r\n"
_SURROGATE = "[\ud800-\udfff]"


class Replaced(Exception):
    """The file is no longer the one that was being read, so reading must start again."""


def file_state(path: Path) -> FileState:
    """Changes whenever the file is written."""
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def open_bytes(path: Path, buffering: int = _BUFFER_BYTES) -> IO[bytes]:
    """The file's text, unpacked if it is compressed."""
    file = open(path, "rb", buffering=buffering)  # noqa: SIM115
    if not _is_compressed(file):
        return file
    from ctxtop.core.agents.reading import compressed

    file.close()
    return compressed.unpacked(path)


def _is_compressed(file: IO[bytes]) -> bool:
    """Goes round the buffer, which would fill itself for the sake of four bytes."""
    start = os.read(file.fileno(), len(ZSTANDARD))
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    return start == ZSTANDARD


class LineFollower:
    """Yields each line once, however the file grows."""

    def __init__(self, path: Path, stop: int | None = None) -> None:
        self.path = path
        self.offset = 0
        self.size = 0
        self.stop = stop
        self._exhausted_at: FileState | None = None
        self._marks = (b"", b"")

    def read(self, budget: int) -> Iterator[tuple[int, bytes]]:
        """The offset and bytes of about `budget` bytes of new lines. An overlong line is cut short."""
        state = file_state(self.path)
        if state == self._exhausted_at:
            return
        with open_bytes(self.path) as file:
            self.size = file.seek(0, os.SEEK_END)
            file.seek(0)
            if self.offset and self._read_marks(file) != self._marks:
                raise Replaced
            offset = self.offset
            end = min(offset + budget, self.stop) if self.stop is not None else offset + budget
            while offset < end:
                line = file.readline(MAX_LINE_BYTES)
                length = len(line)
                if not length or line[-1] != _NEWLINE:
                    if length == MAX_LINE_BYTES and (rest := _skip_line(file)):
                        line, length = line[:1], length + rest
                    elif not _is_whole(line):
                        self._exhausted_at = state
                        break
                yield offset, line
                offset += length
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

    def fetch(self, address: Address) -> bytes:
        """The line at an address, which may be in a file that this one continues."""
        with open_bytes(address.path, buffering=0) as file:
            file.seek(address.offset)
            return file.read(address.length)

    def _read_marks(self, file: IO[bytes]) -> tuple[bytes, bytes]:
        """The first and last bytes read so far, which any rewrite is all but sure to change."""
        length = min(self.offset, _MARK_BYTES)
        file.seek(0)
        first = file.read(length)
        file.seek(self.offset - length)
        return first, file.read(length)


def _skip_line(file: IO[bytes]) -> int:
    """The bytes left in this line, or 0 while its end is still unwritten."""
    skipped = 0
    while piece := file.readline(_BUFFER_BYTES):
        skipped += len(piece)
        if piece.endswith(b"\n"):
            return skipped
    return 0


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
            value, end, clean = None, position + 1, ""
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
