"""Sessions that are one JSON document: a few fields and a list of records, rewritten as a whole."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Raw

from ctxtop.core.agents.reading.lines import MAX_FALSE_STARTS, LineFollower, Replaced, open_bytes
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Address

MAX_DOCUMENT_BYTES = 1 << 30
LISTS = ("messages", "packets", "records")
"""The names that the list of records goes by. A document that is a bare list gets the last."""

# A shell may have caught a line of the program's chatter ahead of the document.
_OPENING = re.compile(rb'\[\s*\{\s*"|\{\s*"')
_CHATTER_BYTES = 4096
_FIELD = re.compile(r'[\s,{]*"([^"\\]*)"\s*:\s*')
_RECORD_OPENING = re.compile(r'(?:\n[ \t]*)?\{\s*"[^"]*"')
_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_LOST = Raw(b"?")


class Document(NamedTuple):
    fields: dict[str, Raw]
    """Every top-level field. The list of records is there by name, but empty."""
    records: list[tuple[int, Raw]]
    """With their offsets in the text as UTF-8."""
    whole: bool = True


def read_document(path: Path, most: int = MAX_DOCUMENT_BYTES) -> Document:
    """What the first `most` bytes hold. Damage costs the record that it is in."""
    with open_bytes(path) as file:
        if not _OPENING.search(_as_utf8(file.read(_CHATTER_BYTES))):
            return Document({}, [], whole=False)
        size = file.seek(0, os.SEEK_END)
        if size > most == MAX_DOCUMENT_BYTES:
            raise CtxtopError(f"{path} is over 1 GB, which is the limit for one JSON document.")
        file.seek(0)
        data = _as_utf8(file.read(min(size, most)))
    start = opening.start() if (opening := _OPENING.search(data)) else 0
    try:
        return _parse(data, start)
    except (ValueError, RecursionError):
        return _salvage(data[start:].decode(errors="replace"), start)


def _as_utf8(data: bytes) -> bytes:
    encoding = json.detect_encoding(data)  # Windows PowerShell redirects output as UTF-16.
    return data if encoding.startswith("utf-8") else data.decode(encoding, "replace").encode()


def _parse(data: bytes, start: int) -> Document:
    view = memoryview(data)[start:]
    is_list = data[start : start + 1] == b"["
    fields = {LISTS[-1]: Raw(view)} if is_list else msgspec.json.decode(view, type=dict[str, Raw])
    name = next((name for name in LISTS if name in fields), None)
    records, position = [], start
    for record in msgspec.json.decode(fields[name], type=list[Raw]) if name else ():
        position = data.find(record, position)
        records.append((position, record))
        position += len(record)
    return Document(fields | {name: Raw(b"[]")} if name else fields, records)


def _salvage(text: str, start: int) -> Document:
    if text.startswith("["):
        text, start = f'{{"{LISTS[-1]}":{text}', start - len(LISTS[-1]) - 4
    fields: dict[str, Raw] = {}
    spans: list[tuple[int, int]] = []
    position = 0
    while field := _FIELD.match(text, position):
        if field[1] in LISTS and text.startswith("[", field.end()) and not spans:
            fields[field[1]] = Raw(b"[]")
            spans, position = _record_spans(text, field.end() + 1)
        elif position := _end_of_value(text, field.end()):
            fields[field[1]] = Raw(text[field.end() : position].encode())
        else:
            break
    records, counted = [], 0
    for first, last in spans:
        start += len(text[counted:first].encode())
        records.append((start, Raw(text[first:last].encode()) if last else _LOST))
        counted = first
    return Document(fields, records, all(last for _, last in spans) and bool(spans))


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
    """Yields a document as if it were JSON Lines: its fields as one record, then each of its records."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._records: list[tuple[int, Raw]] = []
        self._by_offset: dict[int, Raw] = {}
        self._taken = 0
        self._read_at: tuple[int, int, int] | None = None
        self._broken_at: tuple[int, int, int] | None = None

    def read(self, budget: int) -> Iterator[tuple[int, bytes]]:
        if self._taken == len(self._records):
            self._refresh()
        end = self.offset + budget
        while self._taken < len(self._records) and self.offset < end:
            offset, record = self._records[self._taken]
            self._taken += 1
            self.offset += len(record)
            yield offset, bytes(record)

    def fetch(self, address: Address) -> bytes:
        return bytes(self._by_offset[address.offset])

    def _refresh(self) -> None:
        status = os.stat(self.path)
        state = (status.st_ino, status.st_size, status.st_mtime_ns)
        if state == self._read_at:
            return
        document = read_document(self.path)
        if self._records and not document.whole and state != self._broken_at:
            self._broken_at = state  # Probably caught in mid-write, so look once more before believing it.
            return
        if self._records:
            raise Replaced
        self._records = [(0, Raw(msgspec.json.encode(document.fields))), *document.records]
        self._by_offset = dict(self._records)
        self.size, self._read_at = sum(len(raw) for _, raw in self._records), state


JsonDocument = Document
