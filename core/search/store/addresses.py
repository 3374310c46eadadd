"""Addresses: `LABEL`, `LABEL:351`, `LABEL:349-353` for lines, `LABEL:b1200-1440` for bytes."""

import os
import re
import sqlite3

from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.text import plural
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.catalog import SourceRow

_RANGE = re.compile(
    r"(?P<name>.+):(?P<bytes>b?)(?P<first>[0-9]{1,18})(?:(?P<dash>-)(?P<last>[0-9]{0,18}))?", re.DOTALL
)


def name_in(address: str) -> str:
    """An address without its range."""
    parts = _RANGE.fullmatch(address)
    return parts["name"] if parts else address


def resolve(db: sqlite3.Connection, address: str) -> tuple[SourceRow, int, int]:
    """The source and its range of bytes. A label that looks like a range is taken as a label."""
    if found := catalog.named(db, address):
        entry = _readable(found)
        return entry, 0, entry.size
    parts = _RANGE.fullmatch(address)
    if not parts or not (found := catalog.named(db, parts["name"])):
        raise unknown(parts["name"] if parts else address)
    entry = _readable(found)
    first = int(parts["first"])
    if parts["bytes"]:
        end = int(parts["last"]) if parts["last"] else entry.size
        if first >= min(end, entry.size):
            raise CtxtopError(f"{address} is an empty range: the source has {plural(entry.size, 'byte')}.")
        return entry, first, min(end, entry.size)
    last = int(parts["last"] or entry.lines) if parts["dash"] else first
    if not 1 <= first <= min(last, entry.lines):
        raise CtxtopError(f"{address} is not a range of lines: the source has lines 1 to {entry.lines:,}.")
    return entry, _line_start(db, entry, first), _line_start(db, entry, last + 1)


def address_of(db: sqlite3.Connection, entry: SourceRow, place: str) -> str:
    """`LABEL:place`, with the digest too where the bare label could be taken for something else."""
    address = f"{entry.name}:{place}"
    if catalog.entries(db, "label = ?", address) or names_another_file(entry.name, entry):
        return f"{entry.pinned}:{place}"
    return address


def names_another_file(name: str, entry: SourceRow, *, even_absent: bool = False) -> bool:
    """Whether a stored file's label, read as a path from the current folder, leads to a different file."""
    if entry.file_path is None or not (path := catalog.own_path(name)):
        return False
    stored = os.fsdecode(entry.file_path)
    differs = path != stored and stored.replace(os.sep, "/").endswith(f"/{name}")
    return differs and (even_absent or os.path.lexists(path))


def unknown(name: str) -> NothingFound:
    return NothingFound(f"No source is stored as {name}. `ctxtop sources` lists them.")


def _readable(versions: list[SourceRow]) -> SourceRow:
    if versions[-1].expired:
        raise NothingFound(f"{versions[-1].name} has expired.")
    return versions[-1]


def _line_start(db: sqlite3.Connection, entry: SourceRow, line: int) -> int:
    if line == 1:
        return 0
    if line > entry.lines:
        return entry.size
    start, end, first = db.execute(
        "SELECT start, stop, line FROM chunks WHERE source = ? AND line < ? ORDER BY id DESC LIMIT 1",
        (entry.id, line),
    ).fetchone()
    text = entry.encoding.decode(b"".join(catalog.stored_bytes(db, entry.id, start, end)))
    rest = text.split("\n", line - first)[-1]
    return int(start) + entry.encoding.size(text[: len(text) - len(rest)])
