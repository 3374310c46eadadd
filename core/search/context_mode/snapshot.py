"""One consistent view of a content database: its sources, its chunks, and what each table matches."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from ctxtop.core.base.foreign_database import UnreadableStore, read
from ctxtop.core.search.context_mode.locate import project_keys, recorded_projects
from ctxtop.core.search.context_mode.matches import SHORTEST_TRIGRAM, TRIGRAMS, WORDS, any_of, tokens
from ctxtop.core.search.engine import FileState, Hit, Match, Source

T = TypeVar("T")

_LIFETIME = timedelta(days=14)
_IDLE_LOG = timedelta(hours=1)

# The two tables hold the same text under the same rowids, so one copy is read.
_ROWS = f"{WORDS}_content"
_TEXTS_KEPT = 8
_NEEDED_COLUMNS = {
    "sources": ["id", "label", "chunk_count", "indexed_at"],
    WORDS: ["title", "content", "source_id", "content_type"],
    TRIGRAMS: ["title", "content", "source_id", "content_type"],
    "vocabulary": ["word"],
}


def text_digest(file: Path) -> str:
    """The program hashes a file after reading it as UTF-8."""
    if not file.is_file():
        raise FileNotFoundError(file)
    digest = hashlib.sha256()
    with file.open(encoding="utf-8", errors="replace", newline="") as text:
        while block := text.read(1 << 20):
            digest.update(block.encode())
    return digest.hexdigest()


class SnapshotSource(Struct, frozen=True):
    id: int
    label: str
    chunk_count: int
    indexed_at: datetime
    file: Path | None
    sha256: str
    """Of the file's text as the program decoded it. Empty for output, and in older stores."""

    @property
    def expires_at(self) -> datetime:
        return self.indexed_at + _LIFETIME

    def file_state(self) -> FileState:
        if self.file is None:
            return "no_file"
        try:
            return "unchanged" if self.sha256 in ("", text_digest(self.file)) else "changed"
        except OSError:
            return "changed" if os.path.isfile(self.file) else "gone"

    def file_is_newer(self) -> bool:
        """The program looks at a file again only when this is so."""
        if self.file is None or not os.path.isfile(self.file):
            return False
        return self.file.stat().st_mtime > self.indexed_at.timestamp()


class StoredChunk(Struct, frozen=True):
    rowid: int
    title: str
    source: SnapshotSource
    kind: str
    session: str

    @property
    def identity(self) -> tuple[str, str]:
        """The program takes two chunks with one label and one title for the same chunk."""
        return self.source.label, self.title


class Snapshot:
    """Valid inside one call of `read_store`."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self.connection = connection
        self._columns = {
            table: [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
            for table in _NEEDED_COLUMNS
        }
        self._check_schema()
        self._chunks: dict[int, StoredChunk | None] = {}
        self._rowid_lists: dict[tuple[object, ...], list[int]] = {}
        self._file_states: dict[int, FileState] = {}
        self._texts: dict[int, str] = {}

    def _check_schema(self) -> None:
        lacking = [name for name, needed in _NEEDED_COLUMNS.items() if set(needed) - set(self._columns[name])]
        if "sources" in lacking or WORDS in lacking:
            remedy = "Its stores are the .db files in an agent's context-mode/content folder."
            raise UnreadableStore(self.path, "is not a context-mode content store", remedy)
        if lacking:
            problem = f"has an older schema, without {' or '.join(lacking)}"
            raise UnreadableStore(self.path, problem, "Index its sources again with a current context-mode.")

    def check_pages(self) -> None:
        """Raises `UnreadableStore` if one is damaged. It takes about as long as copying the file."""
        # Named tables only: newer SQLite would check the FTS indexes too, and that needs write access.
        for table in ("sources", "vocabulary", "chunks_content", "chunks_data", "chunks_trigram_data"):
            if self.connection.execute(f"PRAGMA quick_check({table})").fetchone()[0] != "ok":
                raise UnreadableStore(self.path, "is corrupt", "Purge it, and index its sources again.")

    @property
    def older_schema(self) -> bool:
        return "file_path" not in self._columns["sources"] or "session_id" not in self._columns[WORDS]

    @cached_property
    def sources(self) -> dict[int, SnapshotSource]:
        extra = "file_path, content_hash" if "content_hash" in self._columns["sources"] else "NULL, NULL"
        rows = self.connection.execute(
            "SELECT id, label, chunk_count, coalesce(0 + strftime('%s', indexed_at), 0), "
            f"{extra} FROM sources ORDER BY id"
        )
        return {
            id: SnapshotSource(
                id,
                str(label),
                count,
                datetime.fromtimestamp(time, UTC),
                Path(file) if file else None,
                sha or "",
            )
            for id, label, count, time, file, sha in rows
        }

    @property
    def files(self) -> list[Path]:
        return [source.file for source in self.sources.values() if source.file]

    def sources_of(self, file: Path) -> list[SnapshotSource]:
        return [
            source
            for source in self.sources.values()
            if source.file and source.file.resolve() == file.resolve()
        ]

    def chunk(self, rowid: int) -> StoredChunk | None:
        """None when its source is gone, which hides it from the program too."""
        if rowid not in self._chunks:
            session = "session_id" if "session_id" in self._columns[WORDS] else "''"
            columns = self._stored("title", "source_id", "content_type", session)
            row = self.connection.execute(f"SELECT {columns} FROM {_ROWS} WHERE id = ?", (rowid,)).fetchone()
            source = self.sources.get(row[1]) if row else None
            self._chunks[rowid] = (
                StoredChunk(rowid, row[0] or "", source, row[2], row[3] or "") if source else None
            )
        return self._chunks[rowid]

    def file_state(self, source: SnapshotSource) -> FileState:
        if source.id not in self._file_states:
            self._file_states[source.id] = source.file_state()
        return self._file_states[source.id]

    def chunks(self, rowids: Iterable[int]) -> Iterator[StoredChunk]:
        return (chunk for rowid in rowids if (chunk := self.chunk(rowid)))

    def _stored(self, *columns: str) -> str:
        """Columns as FTS5's backing table names them. Asking the virtual table would load the text too."""
        known = self._columns[WORDS]
        return ", ".join(f"c{known.index(name)}" if name in known else name for name in columns)

    def text(self, chunk: StoredChunk) -> str:
        if chunk.rowid not in self._texts:
            if len(self._texts) == _TEXTS_KEPT:
                del self._texts[next(iter(self._texts))]
            query = f"SELECT {self._stored('content')} FROM {_ROWS} WHERE id = ?"
            self._texts[chunk.rowid] = str(self.connection.execute(query, (chunk.rowid,)).fetchone()[0] or "")
        return self._texts[chunk.rowid]

    def hit(self, chunk: StoredChunk, text: str, match: Match, missing: tuple[str, ...]) -> Hit:
        source = chunk.source
        return Hit(
            source=source.label,
            address=source.label,
            sha256=source.sha256 or None,
            text=text,
            match=match,
            missing=missing,
            title=chunk.title,
            chunk=chunk.rowid,
            indexed_at=source.indexed_at,
            file_state=self.file_state(source),
        )

    def chunk_sizes(self) -> dict[int, list[int]]:
        """For each source's id, the sizes of its chunks in bytes."""
        sizes: dict[int, list[int]] = {id: [] for id in self.sources}
        size = f"coalesce(length(CAST({self._stored('content')} AS BLOB)), 0)"
        for id, length in self.connection.execute(f"SELECT {self._stored('source_id')}, {size} FROM {_ROWS}"):
            sizes.get(id, []).append(length)
        return sizes

    def sized_sources(self) -> list[Source]:
        """The sources as every engine lists them."""
        sizes = self.chunk_sizes()
        return [
            Source(
                label=source.label,
                size=sum(sizes[id]),
                chunks=len(sizes[id]),
                largest_chunk=max(sizes[id], default=0),
                indexed_at=source.indexed_at,
                expires_at=source.expires_at,
                file_path=str(source.file) if source.file else None,
                sha256=source.sha256 or None,
            )
            for id, source in self.sources.items()
        ]

    def project(self, *guesses: Path) -> Path | None:
        """The folder that the store is for. It does not record that, but its name is a hash of it."""
        paths = [*guesses, *recorded_projects(self.path), *self.files]
        folders = dict.fromkeys(folder for path in paths for folder in (path, *path.parents))
        return next((folder for folder in folders if self.path.stem in project_keys(folder)), None)

    def matching(self, table: str, terms: list[str]) -> list[int]:
        """The rowids that match any term, in the order of indexing."""
        query = f"SELECT rowid FROM {table} WHERE {table} MATCH ?"
        return self._rowids(query, any_of(terms)) if terms else []

    def ranked(self, table: str, terms: list[str]) -> list[int]:
        """The same rowids, best first: BM25, with a title worth five times the text."""
        rowids = {rowid for term in terms for rowid in self.matching(table, [term])}
        if len(rowids) < 2:  # Scoring a lone giant chunk is slow, and decides nothing.
            return list(rowids)
        query = f"SELECT rowid FROM {table} WHERE {table} MATCH ? ORDER BY bm25({table}, 5.0, 1.0)"
        return self._rowids(query, any_of(terms))

    def holding(self, word: str) -> list[int]:
        """The rowids whose title or text has the word, in any letter case, whatever a search would find."""
        if len(word) >= SHORTEST_TRIGRAM:
            return self.matching(TRIGRAMS, [word])
        cases = {word, word.lower(), word.upper(), word.title(), word.title().swapcase()}
        test = " OR ".join([f"instr(CAST({self._stored('content')} AS BLOB), ?)"] * len(cases))
        return self._rowids(f"SELECT id FROM {_ROWS} WHERE {test}", *(case.encode() for case in cases))

    def _rowids(self, query: str, *values: str | bytes) -> list[int]:
        """Each query is run once, since one word is looked up at every step of a search."""
        key = (query, *values)
        if key not in self._rowid_lists:
            self._rowid_lists[key] = [rowid for (rowid,) in self.connection.execute(query, values)]
        return self._rowid_lists[key]

    def frequency(self, word: str) -> int:
        """How often the word table has seen the word. For a phrase this is its rarest stem's count."""
        if not self.matching(WORDS, [word]):
            return 0
        self.connection.execute(
            f"CREATE VIRTUAL TABLE IF NOT EXISTS temp.stems USING fts5vocab(main, {WORDS}, row)"
        )
        query = "SELECT coalesce(sum(cnt), 0) FROM temp.stems WHERE term = ?"
        return min(
            (int(self.connection.execute(query, (stem,)).fetchone()[0]) for stem in tokens(word)), default=0
        )

    def in_vocabulary(self, word: str) -> bool:
        """The vocabulary is never pruned, so it remembers words whose chunks are gone."""
        query = "SELECT 1 FROM vocabulary WHERE word = ?"
        return self.connection.execute(query, (word.lower(),)).fetchone() is not None

    def removed_sources(self) -> int:
        """Source ids are never used twice, so the gaps count what was replaced or expired."""
        if not self.connection.execute("PRAGMA table_info(sqlite_sequence)").fetchone():
            return 0
        row = self.connection.execute("SELECT seq FROM sqlite_sequence WHERE name = 'sources'").fetchone()
        return int(row[0]) - len(self.sources) if row else 0


def read_store(path: Path, work: Callable[[Snapshot], T]) -> T:
    return read(path, lambda connection: work(Snapshot(path, connection)))


def unlink_risk(path: Path) -> str:
    """Why the next server to start in a store's folder will delete the whole file, if it will."""
    now = datetime.now(UTC).timestamp()
    try:
        if now - path.stat().st_mtime > _LIFETIME.total_seconds():
            return "it has not been written for 14 days"
        log = os.stat(f"{path}-wal")
    except FileNotFoundError:
        return ""
    idle = log.st_size and now - log.st_mtime > _IDLE_LOG.total_seconds()
    return "its write-ahead log has been idle for an hour" if idle else ""
