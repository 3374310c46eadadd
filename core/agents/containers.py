"""Telling from a file's first bytes how it holds its records: on lines, in one document or in a database."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from ctxtop.core.agents.reading.lines import decode_line, first_lines

_SNIFFED_LINES = 50
_SQLITE = b"SQLite format 3\0"
_ANY_OBJECT = msgspec.json.Decoder(dict)


def is_database(path: Path) -> bool:
    with open(path, "rb", buffering=0) as file:
        return file.read(len(_SQLITE)) == _SQLITE


def is_json_lines(path: Path) -> bool:
    """Whether the file has objects on several lines. It may then be huge, and is not read as a whole."""
    objects = 0
    for line in first_lines(path, _SNIFFED_LINES):
        start, end = line[:16].removeprefix(codecs.BOM_UTF8).lstrip(b"\0"), line[-16:].rstrip()
        if not objects and end.endswith((b"{", b"[")):
            return False
        objects += start.startswith((b'{"', b'{ "')) and end.endswith(b"}")
        if objects > 1:
            return True
    return False


def first_records(path: Path) -> Iterator[dict[str, Any]]:
    """The objects on a file's first lines."""
    return (record for line in first_lines(path, _SNIFFED_LINES) for record in decode_line(line, _ANY_OBJECT))
