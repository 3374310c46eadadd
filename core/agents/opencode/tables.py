"""Queries on OpenCode's database. It also holds credentials, so only the tables of sessions can be read."""

import functools
import os
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from ctxtop.core.base import foreign_database
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import FileStamp, database_stamp
from ctxtop.core.model.listing import Location

T = TypeVar("T")

_DATA = "coalesce(CAST(data AS BLOB), x'')"
_TEXT_COLUMNS = ("id", "parent_id", "directory", "title", "version", "revert")


class TableSet(NamedTuple):
    """Where one version of OpenCode keeps sessions. A database that was upgraded has both sets."""

    sessions: str
    messages: str
    parts: str
    part_order: str
    kind: str
    """The column that gives a message's type, where its data does not."""


VERSION_1 = TableSet("session", "message", "part", "id", kind="''")
VERSION_2 = TableSet("session_v2", "session_message", "session_part", "ordinal", kind="type")
_READABLE = {name for tables in (VERSION_1, VERSION_2) for name in tables[:3]}


class SessionRow(NamedTuple):
    id: str
    parent_id: str
    directory: str
    title: str
    version: str
    revert: str
    """JSON, or nothing."""
    created: int
    updated: int
    tables: TableSet


class MessageStamp(NamedTuple):
    """Changes whenever what the model is sent of the message does."""

    message_id: str
    parts: int
    updates: float


class MessageRow(NamedTuple):
    id: str
    kind: str
    data: bytes
    parts: list[bytes]


class OpenCodeDatabase:
    """One consistent view of the database."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        self._tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        connection.set_authorizer(_authorize)

    def sessions(self, id: str | None = None) -> list[SessionRow]:
        """Every session or the one with an id, the one last written to first."""
        present = [tables for tables in (VERSION_1, VERSION_2) if tables.sessions in self._tables]
        if not present:
            raise sqlite3.OperationalError("no such table")
        rows = [row for tables in present for row in self._sessions_in(tables, id)]
        # An upgrade copies each session to the new tables. The copy counts, unless the old one went on.
        newest = {row.id: row for row in sorted(rows, key=lambda row: row.updated)}
        return sorted(newest.values(), key=lambda row: row.updated, reverse=True)

    def stamps(self, session: SessionRow, skip: int = 0) -> list[MessageStamp]:
        """Of a session's messages after the first `skip`, in order."""
        if session.tables is VERSION_2:
            query = """
                SELECT id, 0, time_updated FROM session_message WHERE session_id = ?
                ORDER BY seq LIMIT -1 OFFSET ?"""
        else:
            query = """
                SELECT message.id, count(part.id), total(part.time_updated % 1000000000)
                FROM (
                    SELECT id, time_created FROM message WHERE session_id = ?
                    ORDER BY time_created, id LIMIT -1 OFFSET ?
                ) AS message LEFT JOIN part ON part.message_id = message.id
                GROUP BY message.time_created, message.id ORDER BY message.time_created, message.id"""
        return [MessageStamp(*row) for row in self._db.execute(query, (session.id, skip))]

    def message(self, tables: TableSet, id: str) -> MessageRow:
        """One that has been deleted comes back empty."""
        query = f"SELECT {tables.kind}, {_DATA} FROM {tables.messages} WHERE id = ?"
        kind, data = self._db.execute(query, (id,)).fetchone() or ("", b"")
        if tables.parts not in self._tables:
            return MessageRow(id, kind, data, [])
        query = f"SELECT {_DATA} FROM {tables.parts} WHERE message_id = ? ORDER BY {tables.part_order}"
        return MessageRow(id, kind, data, [part for (part,) in self._db.execute(query, (id,))])

    def _sessions_in(self, tables: TableSet, id: str | None) -> list[SessionRow]:
        described = self._db.execute(f"SELECT * FROM {tables.sessions} LIMIT 0").description
        columns = {name for name, *_ in described}
        texts = (f"coalesce(CAST({name} AS TEXT), '')" if name in columns else "''" for name in _TEXT_COLUMNS)
        times = (f"coalesce(CAST({name} AS INTEGER), 0)" for name in ("time_created", "time_updated"))
        query = f"SELECT {', '.join((*texts, *times))} FROM {tables.sessions}"
        rows = self._db.execute(query) if id is None else self._db.execute(f"{query} WHERE id = ?", (id,))
        return [SessionRow._make((*row, tables)) for row in rows]


def read(path: Path, work: Callable[[OpenCodeDatabase], T]) -> T:
    """Run `work` on the database. Raises `CtxtopError` with why it cannot be read."""

    def guarded(connection: sqlite3.Connection) -> T:
        try:
            return work(OpenCodeDatabase(connection))
        except sqlite3.DatabaseError as error:
            if str(error).startswith(("no such", "access to", "not authorized")):
                problem = "does not have the tables of any OpenCode that ctxtop knows"
                raise CtxtopError(f"{path} is a SQLite database, but {problem}.") from None
            raise

    try:
        return foreign_database.read(path, guarded)
    except foreign_database.UnreadableStore as error:
        raise CtxtopError(f"{path} {error.problem}.") from None


def sessions(path: Path) -> dict[str, SessionRow]:
    """By id, the one last written to first."""
    return _sessions(path, database_stamp(path))


@functools.lru_cache(4)
def _sessions(path: Path, _stamp: tuple[FileStamp, ...]) -> dict[str, SessionRow]:
    return {row.id: row for row in read(path, OpenCodeDatabase.sessions)}


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    is_forbidden = action == sqlite3.SQLITE_READ and table not in _READABLE
    return sqlite3.SQLITE_DENY if is_forbidden else sqlite3.SQLITE_OK


def locations(folder: Path) -> Iterator[Location]:
    """The sessions of every database that can be read. Then raises for one that cannot."""
    paths = sorted(folder.glob("opencode*.db"))  # Each release channel has its own.
    if (moved := os.environ.get("OPENCODE_DB")) and (folder / moved).is_file():
        paths.append(folder / moved)
    problems = []
    for path in dict.fromkeys(paths):
        try:
            yield from (Location(path, id) for id in sessions(path))
        except (CtxtopError, OSError) as error:
            problems.append(error)
    if problems:
        raise problems[0]


def raw_records(location: Location) -> list[bytes] | None:
    """The JSON of a session's messages and parts. None for an export."""
    session = sessions(location.path).get(location.thread) if location.thread else None
    if session is None:
        return None

    def fetch(db: OpenCodeDatabase) -> list[bytes]:
        rows = (db.message(session.tables, stamp.message_id) for stamp in db.stamps(session))
        return [data for row in rows for data in (row.data, *row.parts)]

    return read(location.path, fetch)
