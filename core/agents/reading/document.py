"""Sessions that are one JSON document: a few fields and a list of records, rewritten as a whole."""

import functools
import json
import os
import re
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from ctxtop.core.agents.reading.jsonl import (
    ANY_OBJECT,
    MAX_FALSE_STARTS,
    LineFollower,
    Replaced,
    decode_leniently,
    decode_lines,
)
from ctxtop.core.agents.reading.opening import open_bytes
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import FileStamp, file_stamp
from ctxtop.core.model.records import Address

MAX_DOCUMENT_BYTES = 1 << 30
BARE_LIST = "[]"
"""The field that holds the records of a document which is only a list."""

Records = list[tuple[int, Raw]]
"""Each with its offset in the text as UTF-8."""

# A shell may have caught a line of the program's chatter ahead of the document.
_OPENING = re.compile(rb'\[\s*\{\s*"|\{\s*"')
_CHATTER_BYTES = 4096
_FIELD = re.compile(r'[\s,{]*"([^"\\]*)"\s*:\s*')
_RECORD_OPENING = re.compile(r'(?:\n[ \t]*)?\{\s*"[^"]*"')
_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_LOST = Raw(b"?")


class JsonDocument:
    """A document's top-level fields, left undecoded. Damage costs only the record that it is in."""

    def __init__(self, data: bytes) -> None:
        self.fields: dict[str, Raw] = {}
        self.is_whole = False
        self._data = data
        self._records: dict[str, Records] = {}
        if not (opening := _OPENING.search(data)):
            return
        view = memoryview(data)[opening.start() :]
        try:
            if opening[0].startswith(b"["):
                self.fields = {BARE_LIST: msgspec.json.decode(view, type=Raw)}
            else:
                self.fields = msgspec.json.decode(view, type=dict[str, Raw])
            self.is_whole = True
        except (ValueError, RecursionError):
            self._salvage(bytes(view).decode(errors="replace"), opening.start())

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def text(self, name: str) -> str:
        """The value of a field that is a string; else nothing."""
        try:
            return msgspec.json.decode(self.fields[name], type=str)
        except (KeyError, ValueError):
            return ""

    def records(self, name: str) -> Records:
        """The items of a field that is a list; else none."""
        if name not in self._records:
            try:
                items = msgspec.json.decode(self.fields[name], type=list[Raw])
            except (KeyError, ValueError):
                items = []
            records = []
            position = 0
            for item in items:
                position = self._data.find(item, position)
                records.append((position, item))
                position += len(item)
            self._records[name] = records
        return self._records[name]

    def items(self, name: str) -> list[Raw]:
        """`records` without their offsets."""
        return [raw for _, raw in self.records(name)]

    def first_records(self, name: str, most: int = 3) -> list[dict[str, Any]]:
        """The first objects of a list, decoded."""
        return list(decode_lines(self.items(name)[:most], ANY_OBJECT))

    def header(self, *without: str) -> bytes:
        """The fields as one JSON object, less those named."""
        return msgspec.json.encode({name: raw for name, raw in self.fields.items() if name not in without})

    def _salvage(self, text: str, start: int) -> None:
        if text.startswith("["):
            wrapping = f'{{"{BARE_LIST}":'
            text = wrapping + text
            start -= len(wrapping)
        position = 0
        while field := _FIELD.match(text, position):
            name = field[1]
            value_at = field.end()
            if position := _end_of_value(text, value_at):
                value = text[value_at:position]
                if not value.startswith("[") or not _RECORD_OPENING.search(value, 0, _CHATTER_BYTES):
                    self.fields[name] = Raw(_cleaned(value))
                    continue
            elif not text.startswith("[", value_at):
                break
            spans, position = _record_spans(text, value_at + 1)
            records = []
            offset = start
            counted = 0
            for first, last in spans:
                offset += len(text[counted:first].encode())
                records.append((offset, Raw(text[first:last].encode()) if last else _LOST))
                counted = first
            self._records[name] = records
            self.fields[name] = Raw(b"[%b]" % b",".join(raw for _, raw in records if raw is not _LOST))
        self.is_whole = text[position:].lstrip().startswith("}") and bool(position)


def read_document(path: Path) -> JsonDocument:
    """The whole of a file. The last one is remembered, so that its reader need not parse it again."""
    return _read_whole(path, file_stamp(path))


@functools.lru_cache(1)
def _read_whole(path: Path, _stamp: FileStamp) -> JsonDocument:
    with open_bytes(path) as file:
        if not _OPENING.search(_as_utf8(file.read(_CHATTER_BYTES))):
            return JsonDocument(b"")
        if (size := file.seek(0, os.SEEK_END)) > MAX_DOCUMENT_BYTES:
            raise CtxtopError(f"{path} is over 1 GB, which is the limit for one JSON document.")
        file.seek(0)
        return JsonDocument(_as_utf8(file.read(size)))


def _as_utf8(data: bytes) -> bytes:
    encoding = json.detect_encoding(data)  # Windows PowerShell redirects output as UTF-16.
    return data if encoding.startswith("utf-8") else data.decode(encoding, "replace").encode()


def _cleaned(value: str) -> bytes:
    return msgspec.json.encode(decode_leniently(value.encode()))


def _record_spans(text: str, position: int) -> tuple[list[tuple[int, int]], int]:
    """Each record's start and end (0 if it is lost), and where the list ends."""
    # Records open alike, indent included, which is how the next one is found after damage.
    opening = found[0] if (found := _RECORD_OPENING.search(text, position)) else "\0"
    spans: list[tuple[int, int]] = []
    false_starts = 0
    while false_starts < MAX_FALSE_STARTS:
        position = gap.end() if (gap := _BETWEEN_RECORDS.match(text, position)) else position
        if not false_starts and text.startswith("]", position):
            return spans, position + 1
        if text.startswith("{", position) and (end := _end_of_value(text, position)):
            spans.append((position, end))
            position = end
            continue
        if not (false_starts and text.startswith("]", position)):
            spans.append((position, 0))
        false_starts += 1
        if (position := text.find(opening, position + 1)) < 0:
            break
    return spans, len(text)


def _end_of_value(text: str, position: int) -> int:
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, position)[1]
    except (ValueError, RecursionError):
        return 0


class DocumentFollower(LineFollower):
    """Yields a document as if it were JSON Lines: its other fields as one record, then each of its records.

    When the document is written again with more records, only those are yielded. `identify` gives the id of
    a record, for a reader that takes a changed record again in place of the old one.
    """

    def __init__(self, path: Path, *lists: str, identify: Callable[[Raw], Hashable] | None = None) -> None:
        super().__init__(path)
        self._lists = lists
        self._identify = identify
        self._records: Records = []
        """With the offsets at which they were first yielded, which their blocks' addresses keep."""
        self._by_offset: dict[int, Raw] = {}
        self._waiting: Records = []
        """Last first."""
        self._header = b""
        self._header_offset = 0
        self._read_at: FileStamp | None = None
        self._broken_at: FileStamp | None = None

    def read(self, budget: int, until: Callable[[], bool] | None = None) -> Iterator[tuple[int, bytes]]:
        if not self._waiting:
            self._refresh()
        end = self.offset + budget
        while self._waiting and self.offset < end and not (until and until()):
            offset, record = self._waiting.pop()
            self.offset += len(record)
            yield offset, bytes(record)

    def skip_to_tail(self, tail_bytes: int) -> None:
        while self._waiting and self.size - self.offset > tail_bytes:
            _, record = self._waiting.pop()
            self.offset += len(record)

    def last_line_with(self, mark: bytes, start: int) -> tuple[int, bytes] | None:
        """None is needed, since a document says what describes it in its header."""
        return None

    def fetch(self, address: Address) -> bytes:
        return bytes(self._by_offset[address.offset])

    def is_header(self, address: Address | None) -> bool:
        return address is not None and address.offset == self._header_offset

    def _contents(self, document: JsonDocument) -> tuple[bytes, Records]:
        """The header and the records to yield."""
        name = next((name for name in self._lists if name in document), "")
        return document.header(name), document.records(name)

    def _refresh(self) -> None:
        stamp = file_stamp(self.path)
        if stamp == self._read_at:
            return
        document = _read_whole(self.path, stamp)
        _read_whole.cache_clear()
        if self._read_at and not document.is_whole and stamp != self._broken_at:
            self._broken_at = stamp  # Probably caught in mid-write, so look once more before believing it.
            return
        header, records = self._contents(document)
        kept = self._unchanged(records)
        for offset, raw in self._records[kept:]:
            self._by_offset[offset] = raw.copy()
        # Pointing the old addresses at the new text lets go of the old.
        self._records = [(old[0], new[1]) for old, new in zip(self._records[:kept], records, strict=False)]
        arrivals = [(0, Raw(header))] if header != self._header else []
        arrivals += records[kept:]
        last = max(self._by_offset, default=-1)
        for index, (offset, raw) in enumerate(arrivals):
            last = max(offset, last + 1)  # An address is never used twice, however the text has moved.
            arrivals[index] = last, raw
        if header != self._header:
            self._header_offset = arrivals[0][0]
        self._records += arrivals[len(arrivals) - len(records) + kept :]
        self._by_offset.update(self._records + arrivals)
        self._waiting = arrivals[::-1]
        self.size = self.offset + sum(len(raw) for _, raw in arrivals)
        self._header = header
        self._read_at = stamp

    def _unchanged(self, records: Records) -> int:
        """How many records are as they were. Raises `Replaced` if the reader cannot carry on from there."""
        if len(records) < len(self._records):
            raise Replaced
        pairs = [(old, new) for (_, old), (_, new) in zip(self._records, records, strict=False)]
        kept = next((index for index, (old, new) in enumerate(pairs) if old != new), len(pairs))
        identify = self._identify
        if any(not identify or identify(old) != identify(new) for old, new in pairs[kept:]):
            raise Replaced
        return kept
