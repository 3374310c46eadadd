"""Reading a JSON Lines file that is still being written, and the base of the readers of such files."""

import contextlib
import json
import os
import re
import zlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, ClassVar, Generic, TypeVar

import msgspec

from ctxtop.core.agents.reading.opening import LineTooLong, open_bytes, read_line
from ctxtop.core.agents.reading.reader import DAMAGED, Reader
from ctxtop.core.base.paths import FileStamp, file_stamp
from ctxtop.core.model.listing import Listing, Location
from ctxtop.core.model.records import Address, CallSetup

# Following the lines.

Record = TypeVar("Record")

ANY_OBJECT = msgspec.json.Decoder(dict[str, Any])
MAX_FALSE_STARTS = 200
# Saving a bad line builds every value in it, which can take 25 times its size in memory.
MAX_SALVAGED_BYTES = 16 << 20
_MARK_BYTES = 256
# Small enough to be searched while it is still in the processor's cache.
_PAGE_BYTES = 64 << 10
_LINE_HEAD_BYTES = 4 << 10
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

    def read(self, budget: int, until: Callable[[], bool] | None = None) -> Iterator[tuple[int, bytes]]:
        """The offset and bytes of about `budget` bytes of new lines, or of fewer if `until` comes true."""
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
            while offset < end and not (until and until()):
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

    def last_line_with(self, mark: bytes, start: int) -> tuple[int, bytes] | None:
        """The offset and bytes of the last line after `start` that has a mark near its beginning."""
        with open_bytes(self.path) as file:
            end = file.seek(0, os.SEEK_END)
            while end > start:
                page_start = file.seek(max(start, end - _PAGE_BYTES))
                found = file.read(end - page_start + len(mark) - 1).rfind(mark)
                end = page_start + max(0, found)
                if found >= 0 and (offset := _line_start(file, end)) is not None:
                    file.seek(offset)
                    return offset, read_line(file, self.path)
        return None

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


def _line_start(file: IO[bytes], offset: int) -> int | None:
    """Where the line that holds an offset starts. None if that is far back."""
    start = file.seek(max(0, offset - _LINE_HEAD_BYTES))
    after_break = file.read(offset - start).rfind(b"\n") + 1
    return start + after_break if after_break or not start else None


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


# The base of readers whose agent appends one JSON record to a line.

_BATCH_BYTES = 2 << 20
_MOST_START_BYTES = 16 << 20
_FIRST_TAIL_BYTES = 16 << 10
_TAIL_GROWTH = 4
# What a record of the right type but the wrong shape can raise while it is taken in.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


_SHARED_STATE = (
    "id", "cwd", "folders_used", "model", "window_tokens", "model_window_tokens", "recorded_usd", "gaps",
    "last_input", "_folder", "_turn_began", "is_subagent", "_side_offsets",
)  # fmt: skip


class Bookmark(msgspec.Struct, gc=False):
    """How far a file was read, and what a new reader needs to get there without starting at the top."""

    start: int
    end: int
    checksum: int
    setup: CallSetup
    skipped: dict[str, int]
    state: dict[str, Any]


class JsonlReader(Reader, Generic[Record]):
    decoder: ClassVar["msgspec.json.Decoder[Any]"]
    lasting_state: ClassVar[tuple[str, ...] | None] = None
    """The attributes that the last few calls' records do not suffice to set. None if it cannot be resumed.

    They are stored on disk, so they must be plain JSON values and hold none of the transcript's text.
    """
    can_skip_middle: ClassVar[bool] = True
    """The last records give the last call's size without those before them."""
    listing_marks: ClassVar[tuple[bytes, ...]] = ()
    """Each marks a kind of record of which a listing needs the last, such as a new name."""
    mark_search_bytes: ClassVar[int] = 16 << 20
    """How far before the tail those are looked for, which bounds the cost of listing a huge session."""

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._lines = LineFollower(location.path)
        self._side_offsets: dict[str, int] = {}
        """How far each of the session's other files has been read, by its name."""

    @abstractmethod
    def _take(self, record: Record) -> None:
        """Apply one record."""

    @property
    def progress(self) -> float:
        return min(1, self._lines.offset / max(self._lines.size, 1))

    def advance(self) -> bool:
        if self._take_lines(self._lines):
            return True
        if not self._is_peeking:
            self._bill_side_files()
        return False

    def _bill_side_files(self) -> None:
        """Take in the requests that the agent records in other files. Called whenever all else is read."""

    def _new_lines_of(self, path: Path) -> Iterator[bytes]:
        """The whole lines that one of the session's other files has gained, if it can be read."""
        offset = self._side_offsets.get(path.name, 0)
        if file_stamp(path).size <= offset:
            return
        with contextlib.suppress(OSError, LineTooLong), open(path, "rb") as file:
            file.seek(offset)
            while (line := read_line(file, path)).endswith(b"\n"):
                self._side_offsets[path.name] = file.tell()
                yield line

    def peek(self, tail_bytes: int = _FIRST_TAIL_BYTES) -> Listing:
        """Describe the session from its start, its marked records and its tail.

        If the tail holds no call, a new reader tries again with a longer one.
        """
        if self.location.thread or not self.can_skip_middle:
            return super().peek()
        try:
            self.read_start()
            calls_at_start = len(self.calls)
            has_skipped = self._skip_middle(tail_bytes)
            while self.advance():
                pass
            if not has_skipped or len(self.calls) > calls_at_start:
                return self._listing()
        except Replaced:
            pass
        return type(self)(self.location).peek(tail_bytes * _TAIL_GROWTH)

    def read_start(self) -> None:
        """Read as far as is needed for the session's id and title, but not for its window."""
        self._is_peeking = True
        self._take_all(self._lines.path, self._lines.read(_MOST_START_BYTES, until=self._has_title))

    def _has_title(self) -> bool:
        return self.first_prompt is not None or bool(self.name and self.calls)

    def _skip_middle(self, tail_bytes: int) -> bool:
        """Go on to the tail, taking only marked records on the way. False if the tail has been reached."""
        lines = self._lines
        start = lines.offset
        lines.skip_to_tail(tail_bytes)
        if lines.offset == start:
            return False
        search_from = max(start, lines.offset - self.mark_search_bytes)
        marked = filter(None, (lines.last_line_with(mark, search_from) for mark in self.listing_marks))
        self._take_all(lines.path, sorted(line for line in marked if line[0] < lines.offset))
        return True

    def bookmark(self, start: int) -> Bookmark | None:
        """The present place, to be reached again by reading from offset `start`."""
        if self.lasting_state is None or type(self._lines) is not LineFollower:
            return None
        state = {name: getattr(self, name) for name in _SHARED_STATE + self.lasting_state}
        return Bookmark(
            start, self._lines.offset, self._lines.checksum, self.setup, dict(self.skipped), state
        )

    def return_to(self, bookmark: Bookmark, calls: int) -> None:
        """Read up to a bookmark, by which `calls` had been made. Raises `Replaced` for another file's."""
        lines = self._lines
        if self.lasting_state is None or bookmark.state.keys() != {*_SHARED_STATE, *self.lasting_state}:
            raise Replaced
        if bookmark.start:
            self._restore(bookmark)
            lines.skip_to(bookmark.start)
        lines.stop = bookmark.end
        while self.advance():
            pass
        if (lines.offset, lines.checksum) != (bookmark.end, bookmark.checksum):
            raise Replaced
        self._restore(bookmark)
        for prompt in self.prompts:
            prompt.first_call += calls - self._own_calls
        self._own_calls = calls
        lines.stop = None

    def _restore(self, bookmark: Bookmark) -> None:
        self.setup = bookmark.setup
        self.skipped = Counter(bookmark.skipped)
        for name, value in bookmark.state.items():
            setattr(self, name, value.copy() if isinstance(value, dict) else value)

    def load(self, address: Address) -> Any:
        return self._record_at(address, ANY_OBJECT)

    def _record_at(self, address: Address, decoder: "msgspec.json.Decoder[Any]") -> Any:
        line = self._lines.fetch(address)
        try:
            return decoder.decode(line)
        except ValueError:
            return decoder.decode(salvage(line)[0][address.piece])

    def _take_lines(self, lines: LineFollower) -> bool:
        """Take a batch of new lines. False if there were none."""
        start = lines.offset
        self._take_all(lines.path, lines.read(_BATCH_BYTES))
        return lines.offset > start

    def _take_all(self, path: Path, lines: Iterable[tuple[int, bytes]]) -> None:
        decode = self.decoder.decode
        for offset, line in lines:
            try:
                record = decode(line)
            except MALFORMED:
                self._take_pieces(path, offset, line)
                continue
            self._address = Address(path, offset, len(line))
            try:
                self._take(record)
            except MALFORMED:
                self.skipped[DAMAGED] += 1

    def _take_pieces(self, path: Path, offset: int, line: bytes) -> None:
        """Take what can be saved of a line that did not parse."""
        pieces, is_any_lost = salvage(line)
        damaged = 0
        for number, piece in enumerate(pieces):
            self._address = Address(path, offset, len(line), number)
            try:
                self._take(self.decoder.decode(piece))
            except MALFORMED:
                damaged += 1
        if damaged or is_any_lost:
            self.skipped[DAMAGED] += damaged or 1
