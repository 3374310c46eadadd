"""Finds the copies of a text that a purge will not touch."""

import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, TypeVar

import zstandard
from msgspec import Struct

from ctxtop.core.base.decoding import tokens
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.store import catalog, retrievals
from ctxtop.core.search.store.catalog import SourceRow
from ctxtop.core.search.store.database import LARGE_CACHE, reading
from ctxtop.core.search.store.passages import chunk_texts, unpack
from ctxtop.core.search.store.selection import Selection
from ctxtop.core.search.store.store import Store

_SAMPLED_CHUNKS = 500
_SAMPLED_LINES = 2000
# In bytes. A longer one is compared by its start.
_SHORTEST_LINE = 12
_LONGEST_LINE = 160
_CANDIDATES = 40  # Chunks looked at for each line.
_UNINDEXED_LINES = 4  # Lines without an indexed word need a scan of the whole store.
# A line that is in this many sources is a common phrase. It counts only where much else is shared too.
_COMMON = 6
_MUCH = 0.2

T = TypeVar("T")
CopyKind = Literal[
    "file", "origin", "retrieved", "same_text", "same_file", "shared_lines", "transcript", "saved", "read"
]


class Copy(Struct, frozen=True):
    source: str  # The label of what is going.
    kind: CopyKind
    where: str = ""  # A path, an origin, or another source's label.
    count: int = 0  # Of retrievals, or of shared lines.
    other_store: str | None = None  # Set if it is another project's.


def find_copies(doomed: Selection, own: Sequence[Store], others: Sequence[Store]) -> list[Copy]:
    """The project's `own` stores are searched for the text's lines, and `others` for the whole of it."""
    copies = [copy for store, entries in doomed.items() for copy in _outside(store, entries)]
    copies += _of_results(doomed)
    labels = {
        key: entry.label
        for entries in doomed.values()
        for entry in entries
        for key in (entry.sha256, entry.file_path)
        if key
    }
    lines = _sample_lines(doomed)
    for store in own:
        going = {entry.id for entry in doomed.get(store, ())}
        with suppress(CtxtopError), store.reading() as db:  # A damaged store must not stop another's purge.
            whole = {source: copy for source, copy in _same(db, labels, None) if source not in going}
            copies += whole.values()
            if catalog.count(db) > len(going):
                copies += _sharing(db, lines, going, set(whole))
    for store in others:
        with suppress(CtxtopError), reading(store.path, upgrade=False) as db:
            copies += (copy for _, copy in _same(db, labels, str(store.path)))
    return list(dict.fromkeys(copies))


def _outside(store: Store, entries: list[SourceRow]) -> Iterator[Copy]:
    for entry in entries:
        if entry.file_path and os.path.exists(entry.file_path):
            yield Copy(entry.label, "file", catalog.storable(os.fsdecode(entry.file_path)))
        # A command, or the tool that the hook names, says how the text was made and holds none of it.
        if entry.origin and not store.session and not entry.origin.startswith(catalog.COMMAND_ORIGIN):
            yield Copy(entry.label, "origin", entry.origin)
        if reads := len(retrievals.read(store.path, entry.id)):
            yield Copy(entry.label, "retrieved", count=reads)


def _of_results(doomed: Selection) -> Iterator[Copy]:
    if any(not entry.file_path for entries in doomed.values() for entry in entries):
        from ctxtop.core.search.store.session_copies import SessionCopies  # It imports every agent.

        copies = SessionCopies()
        for store, entries in doomed.items():
            for label, kind, path in copies.of(store, entries):
                yield Copy(label, kind, catalog.storable(path))


def _same(
    db: sqlite3.Connection, labels: dict[str | bytes, str], other_store: str | None
) -> Iterator[tuple[int, Copy]]:
    """Reads only columns that every schema has."""
    rows = db.execute("SELECT id, label, superseded, sha256, file_path FROM sources")
    for source, label, superseded, digest, path in rows:
        if going := labels.get(digest) or labels.get(path):
            name = f"{label}@{digest[: catalog.SHORT_DIGEST]}" if superseded else label
            kind: CopyKind = "same_text" if digest in labels else "same_file"
            yield source, Copy(going, kind, name, other_store=other_store)


def _sample_lines(doomed: Selection) -> dict[bytes, str]:
    """Folded lines from all over what is going, each with its source's label. Of a small source, all."""
    lines: dict[bytes, str] = {}
    for store, entries in doomed.items():
        labels = {entry.id: entry.label for entry in entries}
        with store.reading() as db, suppress(zstandard.ZstdError):  # A damaged source can still be deleted.
            query = f"SELECT id, source FROM chunks WHERE source IN {catalog.sql_list(labels)}"
            chunks = dict(_spread(db.execute(query).fetchall(), _SAMPLED_CHUNKS))
            for chunk, text in chunk_texts(db, chunks):
                for line in map(bytes.strip, text.split(b"\n")):
                    if len(line) >= _SHORTEST_LINE:
                        start = line[:_LONGEST_LINE].decode(errors="ignore").encode()
                        lines.setdefault(start, labels[chunks[chunk]])
    return dict(_spread(list(lines.items()), _SAMPLED_LINES))


def _spread(items: list[T], most: int) -> list[T]:
    return items[:: len(items) // most + 1]


def _sharing(
    db: sqlite3.Connection, lines: dict[bytes, str], going: set[int], listed: set[int]
) -> Iterator[Copy]:
    """The other sources that hold any of the lines, even behind a line number or a file's name."""
    holders: defaultdict[bytes, set[int]] = defaultdict(set)
    db.execute(LARGE_CACHE)  # Or else each of thousands of look-ups reads the same pages of the index again.
    candidates = _candidates(db, list(lines))
    query = f"SELECT id, source FROM chunks WHERE id IN {catalog.sql_list(candidates)}"
    sources = {chunk: source for chunk, source in db.execute(query) if source not in going}
    for chunk, text in chunk_texts(db, sources):
        for line in candidates[chunk]:
            if line in text:
                holders[line].add(sources[chunk])
    totals = Counter(lines.values())
    shared = Counter((source, lines[line]) for line, found in holders.items() for source in found)
    rare = {line: found for line, found in holders.items() if len(found) < _COMMON}
    telling = {(source, lines[line]) for line, found in rare.items() for source in found}
    for (source, label), count in shared.most_common():
        if source not in listed and ((source, label) in telling or count >= _MUCH * totals[label]):
            for entry in catalog.entries(db, "id = ?", source):
                yield Copy(label, "shared_lines", entry.name, count)


def _whole_words(line: bytes) -> set[str]:
    """A line that was cut to its start may end in the middle of a word."""
    was_cut = len(line) > _LONGEST_LINE - 4  # A character that the cut split has been dropped.
    return set(tokens(line)[:-1] if was_cut else tokens(line))


def _candidates(db: sqlite3.Connection, lines: list[bytes]) -> dict[int, list[bytes]]:
    """For each chunk, the lines that it may hold: those whose rarest word it has."""
    words = {line: _whole_words(line) for line in lines}
    counts = Counter(word for found in words.values() for word in found)
    chunks_with: dict[str, list[tuple[int]]] = {}
    candidates: defaultdict[int, list[bytes]] = defaultdict(list)
    for line in filter(words.get, lines):
        rarest = sorted(words[line], key=lambda word: (counts[word], -len(word), word))[:2]
        for word in rarest:
            if word not in chunks_with:
                query = "SELECT docid FROM words WHERE words.text MATCH ? LIMIT ?"
                chunks_with[word] = db.execute(query, (f'"{word}"', _CANDIDATES)).fetchall()
            if len(chunks_with[word]) < _CANDIDATES:
                break
        for (chunk,) in min((chunks_with[word] for word in rarest if word in chunks_with), key=len):
            candidates[chunk].append(line)
    if unindexed := [line for line in lines if not words[line] and not line.isascii()]:
        sample = _spread(unindexed, _UNINDEXED_LINES)
        for first, data in db.execute("SELECT id, data FROM blocks"):
            for chunk, text in enumerate(unpack(data), first):
                if not text.isascii() and any(line in text for line in sample):
                    candidates[chunk] += unindexed
    return candidates
