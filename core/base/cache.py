"""The cache: one SQLite file of figures that ctxtop can work out again. It holds no text of a session.

It may be deleted or damaged at any time, and any failure to read or write it is only a miss. Each entry
is stored with a checksum of its value, of the state of whatever it was derived from, and of ctxtop's own
code. So one comparison finds an entry that is out of date, from another version or damaged.
"""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.base.paths import FileStamp, data_home
from ctxtop.core.base.private_files import make_private_folder

_SCHEMA = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS entries (
        key BLOB PRIMARY KEY, written_at INTEGER, checksum INTEGER, value BLOB
    );
    CREATE INDEX IF NOT EXISTS entries_by_age ON entries (written_at);
"""
_KEPT_SECONDS = 30 * 86_400
_LONGEST_WAIT_SECONDS = 0.2
_KEYS_PER_QUERY = 500
# Damage to SQLite's own records can show as an absurd size, or as an error message that is not text.
_FAILURES = (sqlite3.Error, OSError, MemoryError, UnicodeDecodeError)


class Entry(NamedTuple):
    key: str
    state: str
    """Describes all that the value was derived from, such as a file's stamp."""
    value: bytes


class Cache:
    """The entries of one kind. A key has one entry, which is found only in the state that it was put in."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._connection: sqlite3.Connection | None = None
        self._was_locked = False
        """Another process kept us waiting too long. That wait is not repeated for every key."""

    def __del__(self) -> None:
        self._close()

    def __contains__(self, key: str) -> bool:
        """Whether the key has an entry, even one that is out of date."""
        with self._ignoring_failures():
            return bool(list(self._select([self._stored_key(key)])))
        return False

    def get(self, key: str, state: str = "") -> bytes | None:
        return self.get_many({key: state}).get(key)

    def get_many(self, states: Mapping[str, str]) -> dict[str, bytes]:
        """The values of those keys that have an entry for the given state."""
        keys = {self._stored_key(key): key for key in states}
        found = {}
        with self._ignoring_failures():
            for stored_key, checksum, value in self._select(list(keys)):
                key = keys.get(stored_key)
                if key is not None and value is not None and checksum == _checksum(key, states[key], value):
                    found[key] = value
        return found

    def put(self, key: str, state: str, value: bytes) -> None:
        self.put_many([Entry(key, state, value)])

    def put_many(self, entries: Iterable[Entry]) -> None:
        """Saves entries in one transaction, and deletes those of any kind that are a month old."""
        now = int(time.time())
        rows = [(self._stored_key(entry.key), now, _checksum(*entry), entry.value) for entry in entries]
        if not rows or self._was_locked:
            return
        with self._ignoring_failures(), self._connect() as database:
            database.execute("DELETE FROM entries WHERE written_at < ?", (now - _KEPT_SECONDS,))
            database.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)

    def _select(self, keys: list[bytes]) -> Iterator[tuple[bytes, int, bytes | None]]:
        if self._was_locked:
            return
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            batch = keys[start : start + _KEYS_PER_QUERY]
            marks = ",".join("?" * len(batch))
            query = f"SELECT key, checksum, CAST(value AS BLOB) FROM entries WHERE key IN ({marks})"
            yield from self._connect().execute(query, batch)

    def _stored_key(self, key: str) -> bytes:
        return _bytes_of(f"{self._kind} {key}")

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = _open(cache_path())
            self._connection.executescript(_SCHEMA)
        return self._connection

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _ignoring_failures(self) -> Iterator[None]:
        """Unless the file was only locked, it is deleted, so that the next use starts a sound one."""
        try:
            yield
        except _FAILURES as error:
            self._close()
            self._was_locked = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            if not self._was_locked:
                with suppress(OSError):
                    delete_cache()


def cache_path() -> Path:
    return data_home() / "cache.db"


def delete_cache() -> None:
    path = cache_path()
    path.unlink(missing_ok=True)
    Path(f"{path}-journal").unlink(missing_ok=True)


def _open(path: Path) -> sqlite3.Connection:
    """SQLite would make a file that others can read, so it is only let open one that we have made."""
    if not path.exists():
        make_private_folder(path.parent)
        path.touch(0o600)
    return sqlite3.connect(
        f"{path.as_uri()}?mode=rw", timeout=_LONGEST_WAIT_SECONDS, check_same_thread=False, uri=True
    )


def _checksum(key: str, state: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(_bytes_of(f"{_CODE_VERSION}\0{key}\0{state}\0")))


def _bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # A file's name need not be UTF-8.


def _code_version(folder: str) -> int:
    """A number that changes with any Python file under a folder. A release's number would miss an edit."""
    version = 0
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            stamp = FileStamp.of(entry.stat(follow_symlinks=False))
            version = hash((version, stamp.modified_ns, stamp.size))
        elif entry.name != "__pycache__" and entry.is_dir():
            version = hash((version, _code_version(entry.path)))
    return version


# Taken on import, so that a process which outlives an upgrade goes on under its old version.
_CODE_VERSION = _code_version(str(Path(__file__).parents[1]))
