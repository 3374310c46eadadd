"""What a search reads: chunks, their folded text, and the full-text index.

All of it is derived from a source's stored bytes, and can be made again from them.
"""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import zstandard

from ctxtop.core.base.credential_files import KEY_REACH, holds_private_key, pages_hold_private_key
from ctxtop.core.base.decoding import Encoding, clean, fold, indexed_form, vocabulary
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.catalog import SourceRow

# Cuts a stream of text at headings, records and lines, under a hard size cap.

MAX_CHUNK_BYTES = 4096
# Where a line must be cut, the next chunk repeats this many characters, so that no word is split in both.
OVERLAP = 256

_MARKS = re.compile(r"^\ufeff?(?:(#{1,6})[ \t]+(\S.*)| {0,3}(```+(?!.*`)|~~~))", re.MULTILINE)
_PROSE = (".md", ".markdown", ".mdx", ".mdc", ".qmd", ".rmd", ".txt")


class Chunk(NamedTuple):
    text: str
    start: int
    end: int
    line: int
    title: str


def has_headings(file: str | bytes | None) -> bool:
    """Whether a line that starts with `#` is a heading in a file of this name or suffix, or in piped text."""
    name = os.path.basename(os.fsdecode(file or "")).lower().removesuffix(".gz").removesuffix(".zst")
    return "." not in name or name.endswith(_PROSE)


def split(
    pieces: Iterable[str], encoding: Encoding, *, headings: bool, start: int = 0, line: int = 1
) -> Iterator[Chunk]:
    """The chunks cover the text in order, and do not depend on how it was divided into pieces."""
    outline = _Outline() if headings else None
    text = ""
    at = 0  # Where in `text` the next chunk starts.
    for piece in chain(pieces, [None]):
        kept = max(at - 1, 0)  # One character more tells whether `at` starts a line.
        text = text[kept:] + (piece or "")
        at -= kept
        while len(text) - at > (0 if piece is None else MAX_CHUNK_BYTES + 1):
            end, resume = _cut(text, at, encoding)
            if outline and (heading := outline.read(text, at, end)):
                end = resume = heading
            body = text[at:end]
            size = encoding.size(body)
            yield Chunk(body, start, start + size, line, outline.title if outline else "")
            start += size if resume == end else encoding.size(text[at:resume])
            line += body.count("\n")
            at = resume


def _cut(text: str, at: int, encoding: Encoding) -> tuple[int, int]:
    """Where this chunk ends and where the next one starts."""
    length = min(MAX_CHUNK_BYTES, len(text) - at)
    while (size := encoding.size(text[at : at + length])) > MAX_CHUNK_BYTES:
        length = length * MAX_CHUNK_BYTES // size
    limit = at + length
    if limit == len(text):
        return limit, limit
    if last_line := text.rfind("\n", at, limit) + 1:
        end = _record_start(text, at + length * 3 // 4, last_line)
        return end, end
    end = _after_separator(text, limit - 128, limit)
    return end, _after_separator(text, end - OVERLAP - 128, end - OVERLAP)


def _record_start(text: str, floor: int, last_line: int) -> int:
    """Keep a paragraph, a function or a stack trace together if it starts nearby."""
    blank = "\n\r\n" if text[last_line - 2 : last_line] == "\r\n" else "\n\n"
    if (found := text.rfind(blank, floor, last_line)) >= 0:
        return found + len(blank)
    start = last_line
    while start and text[start] in " \t":
        start = text.rfind("\n", floor, start - 1) + 1
    return start or last_line


def _after_separator(text: str, low: int, high: int) -> int:
    for separator in ("},", "><", ",", " "):
        if (found := text.rfind(separator, low, high)) >= 0:
            return found + (2 if separator == "}," else 1)
    return high


class _Outline:
    """The Markdown headings above the current position."""

    def __init__(self) -> None:
        self.title = ""
        self._headings: dict[int, str] = {}
        self._fence = ""

    def read(self, text: str, start: int, end: int) -> int | None:
        """Take in the marks up to the next heading, and return where that starts."""
        if all(text.find(mark, start, end) < 0 for mark in "#`~"):
            return None
        for mark in _MARKS.finditer(text, start, end):
            hashes, name, fence = mark.groups()
            if fence and not self._fence:
                self._fence = fence
            elif fence and fence.startswith(self._fence):
                self._fence = ""
            elif hashes and not self._fence:
                if mark.start() > start:
                    return mark.start()
                self._headings = {level: old for level, old in self._headings.items() if level < len(hashes)}
                self._headings[len(hashes)] = clean(name).strip()[:60]
                self.title = " > ".join(self._headings.values())
        return None


# Reading the chunks.

CHUNKS_PER_BLOCK = 64
CHUNK_SEPARATOR = b"\xff"  # Never part of UTF-8.

# The index keeps no text, since `blocks` has it. To delete a row FTS4 must be shown that row's text
# again, so the text is put in `leaving` for the moment of the deletion.
_CREATE_WORDS = "CREATE VIRTUAL TABLE words USING fts4(content='leaving', text, names, tokenize=simple)"
TABLES = (
    """CREATE TABLE chunks (
        id INTEGER PRIMARY KEY, source INTEGER NOT NULL, start INTEGER NOT NULL, stop INTEGER NOT NULL,
        line INTEGER NOT NULL, title TEXT NOT NULL)""",
    "CREATE INDEX chunks_by_source ON chunks (source)",
    # The folded text of `count` chunks of any sources, from chunk `id` on, compressed together for quick
    # scans. A deleted chunk's is empty. The vocabulary, far smaller, lets a scan pass over most blocks.
    """CREATE TABLE blocks (
        id INTEGER PRIMARY KEY, count INTEGER NOT NULL, vocabulary BLOB NOT NULL, data BLOB NOT NULL)""",
    "CREATE TABLE leaving (id INTEGER PRIMARY KEY, text, names)",
    _CREATE_WORDS,
    "CREATE TABLE private_keys (source INTEGER PRIMARY KEY)",  # The sources that hold one.
)
_NOTE_KEY = "INSERT OR IGNORE INTO private_keys VALUES (?)"


def unpack(block: bytes) -> list[bytes]:
    return zstandard.decompress(block).split(CHUNK_SEPARATOR)


def chunk_texts(db: sqlite3.Connection, chunks: Iterable[int]) -> Iterator[tuple[int, bytes]]:
    """The folded text of each of some chunks, in order."""
    first = 0
    texts: list[bytes] = []
    for chunk in sorted(chunks):
        if chunk >= first + len(texts):
            query = "SELECT id, data FROM blocks WHERE id <= ? ORDER BY id DESC LIMIT 1"
            first, data = db.execute(query, (chunk,)).fetchone()
            texts = unpack(data)
        yield chunk, texts[chunk - first]


def names_of(label: str, file_path: bytes | None, title: str) -> str:
    """What a chunk can be found by besides its text: its label, its file's name and its headings."""
    file_name = os.path.basename(file_path or b"").decode(errors="replace")
    return "\n".join(name for name in (label, "" if file_name in label else file_name, title) if name)


class Passages:
    """Adds and deletes chunks in an open transaction. Call `flush` before it ends."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        # The block that is being filled: its first chunk's id, its texts, and its words so far.
        self._first = 0
        self._texts: list[bytes] = []
        self._words: set[bytes] = set()

    def add(self, source: int, label: str, file_path: bytes | None, chunks: Iterable[Chunk]) -> int:
        """Returns the number of the last line, or 0 if there are no chunks."""
        chunks = iter(chunks)
        lines = 0
        tail = b""
        while True:
            if not self._first:
                self._open_last_block()
            if not (batch := list(islice(chunks, CHUNKS_PER_BLOCK - len(self._texts)))):
                return lines
            self._add_to_block(source, label, file_path, batch)
            text = tail + "".join(chunk.text for chunk in batch).encode(errors="replace")
            if holds_private_key(text):
                self._db.execute(_NOTE_KEY, (source,))
            tail = text[-KEY_REACH:]
            lines = batch[-1].line + batch[-1].text.count("\n", 0, -1)
            if len(self._texts) == CHUNKS_PER_BLOCK:
                self.flush()

    def _add_to_block(self, source: int, label: str, file_path: bytes | None, chunks: list[Chunk]) -> None:
        titles = {chunk.title for chunk in chunks}
        names = {title: fold(names_of(label, file_path, title)) for title in titles}
        places = []
        words = []
        for number, chunk in enumerate(chunks, self._first + len(self._texts)):
            places.append((number, source, chunk.start, chunk.end, chunk.line, chunk.title))
            words.append((number, fold(chunk.text), names[chunk.title]))
        self._db.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)", places)
        self._index("words (docid, text, names)", words)
        texts = [text for _, text, _ in words]
        self._texts += texts
        self._words |= vocabulary(b" ".join((*texts, *names.values())))

    def add_whole(self, source: int, entry: SourceRow, pages: Iterable[bytes]) -> None:
        """Indexes bytes that are stored already."""
        chunks = split(
            entry.encoding.decode_all(pages), entry.encoding, headings=has_headings(entry.file_path)
        )
        self.add(source, entry.label, entry.file_path, chunks)

    def flush(self) -> None:
        if self._texts:
            self._save_block(self._first, self._texts, self._words)
        self._first = 0
        self._texts = []
        self._words = set()

    def delete(self, where: str, job: Job) -> int:
        """Deletes the chunks that a condition on `chunks` selects. Their sources must still be there.

        Returns how many the full-text index now lists as deleted, words and all, until it is compacted.
        """
        self.flush()
        doomed = self._db.execute(f"SELECT id FROM chunks WHERE {where} ORDER BY id").fetchall()
        rebuild = not has_more_chunks(self._db, 2 * len(doomed))  # Then it is quicker to index the rest.
        blocks: dict[int, set[int]] = {}
        for (chunk,) in doomed:
            (first,) = self._db.execute("SELECT max(id) FROM blocks WHERE id <= ?", (chunk,)).fetchone()
            blocks.setdefault(first, set()).add(chunk)
        for done, (first, chunks) in enumerate(blocks.items()):
            job.step("Deleting", done, len(blocks))
            self._delete_from_block(first, chunks, unindex=not rebuild)
        if rebuild:
            self.rebuild_words(job)
        return 0 if rebuild else len(doomed)

    def rebuild_words(self, job: Job) -> None:
        """Makes the full-text index anew from the chunks that there are."""
        self._db.execute("DROP TABLE words")
        self._db.execute(_CREATE_WORDS)
        blocks = self._db.execute("SELECT id FROM blocks ORDER BY id").fetchall()
        for done, (first,) in enumerate(blocks):
            job.step("Rebuilding the index", done, len(blocks))
            texts = self._block_texts(first)
            rows = [(chunk, texts[chunk - first], names) for chunk, names in self._names(first).items()]
            self._index("words (docid, text, names)", rows)

    def _delete_from_block(self, first: int, doomed: set[int], *, unindex: bool) -> None:
        names = self._names(first)
        kept = names.keys() - doomed
        texts = self._block_texts(first) if kept or unindex else []
        if unindex:
            self._index("leaving", [(chunk, texts[chunk - first], names[chunk]) for chunk in doomed])
            self._db.execute("DELETE FROM words WHERE docid IN (SELECT id FROM leaving)")
            self._db.execute("DELETE FROM leaving")
        self._db.executemany("DELETE FROM chunks WHERE id = ?", [(chunk,) for chunk in doomed])
        if kept:
            texts = [text if chunk in kept else b"" for chunk, text in enumerate(texts, first)]
            self._save_block(first, texts, vocabulary(b" ".join((*texts, *(names[chunk] for chunk in kept)))))
        else:
            self._db.execute("DELETE FROM blocks WHERE id = ?", (first,))

    def _open_last_block(self) -> None:
        """Goes on filling the last block if it has room, so that small sources share blocks."""
        last = self._db.execute(
            "SELECT id, count, vocabulary FROM blocks ORDER BY id DESC LIMIT 1"
        ).fetchone()
        first, count, words = last or (1, 0, b"")
        self._first = first + count
        if 0 < count < CHUNKS_PER_BLOCK:
            self._first = first
            self._texts = self._block_texts(first)
            self._words = set(zstandard.decompress(words).split())

    def _block_texts(self, first: int) -> list[bytes]:
        return unpack(self._db.execute("SELECT data FROM blocks WHERE id = ?", (first,)).fetchone()[0])

    def _names(self, first: int) -> dict[int, bytes]:
        """The folded names of each chunk that a block still has."""
        rows = self._db.execute(
            """SELECT chunks.id, label, file_path, title FROM chunks JOIN main.sources ON sources.id = source
            WHERE chunks.id >= :first
            AND chunks.id < :first + (SELECT count FROM blocks WHERE id = :first)""",
            {"first": first},
        )
        return {chunk: fold(names_of(*names)) for chunk, *names in rows}

    def _index(self, table: str, rows: list[tuple[int, bytes, bytes]]) -> None:
        self._db.executemany(
            f"INSERT INTO {table} VALUES (?, ?, ?)",
            [(chunk, indexed_form(text), indexed_form(names)) for chunk, text, names in rows],
        )

    def _save_block(self, first: int, texts: list[bytes], words: set[bytes]) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?)",
            (
                first,
                len(texts),
                self._compress(b" ".join(words)),
                self._compress(CHUNK_SEPARATOR.join(texts)),
            ),
        )


def find_private_keys(db: sqlite3.Connection) -> None:
    """Notes which sources hold a private key, for a store that was made without that record."""
    for source, size in db.execute("SELECT id, size FROM sources").fetchall():
        with suppress(zstandard.ZstdError):  # `Store.check` reports it, and the rest must still open.
            if pages_hold_private_key(catalog.stored_bytes(db, source, 0, size)):
                db.execute(_NOTE_KEY, (source,))


def has_private_key(db: sqlite3.Connection, source: int) -> bool:
    return bool(db.execute("SELECT 1 FROM private_keys WHERE source = ?", (source,)).fetchone())


def has_more_chunks(db: sqlite3.Connection, count: int) -> bool:
    return bool(db.execute("SELECT 1 FROM chunks LIMIT 1 OFFSET ?", (count,)).fetchone())


def compact_words(db: sqlite3.Connection) -> None:
    """Merges the full-text index into one segment, which drops the words of deleted chunks."""
    db.execute("INSERT INTO words (words) VALUES ('optimize')")
