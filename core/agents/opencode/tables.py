"""Queries on OpenCode's database. It also holds credentials, so only three tables can be read."""

import functools
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from ctxtop.core.agents.opencode.schema import Info
from ctxtop.core.agents.reading.lines import decode_line
from ctxtop.core.base import foreign_database
from ctxtop.core.base.errors import CtxtopError

T = TypeVar("T")

INFO = msgspec.json.Decoder(Info, strict=False)
_TABLES = ("session", "message", "part")
_DATA = "coalesce(CAST(data AS BLOB), x'')"


class SessionRow(NamedTuple):
    id: str
    parent_id: str
    directory: str
    title: str
    created: int
    updated: int


class Stamp(NamedTuple):
    """Changes whenever a part of the message does."""

    message_id: str
    parts: int
    updates: float


class MessageRow(NamedTuple):
    id: str
    data: bytes
    parts: list[bytes]


def version(path: Path) -> tuple[int, ...]:
    """Changes with every write, which goes to the log beside the database first."""
    status = os.stat(path)
    try:
        log = os.stat(f"{os.path.realpath(path)}-wal")
    except FileNotFoundError:
        log = status
    return status.st_ino, status.st_size, status.st_mtime_ns, log.st_size, log.st_mtime_ns


def sessions(path: Path) -> list[SessionRow]:
    """The one last written to comes first."""
    texts = (f"coalesce(CAST({name} AS TEXT), '')" for name in ("id", "parent_id", "directory", "title"))
    times = (f"coalesce(CAST({name} AS INTEGER), 0)" for name in ("time_created", "time_updated"))
    query = f"SELECT {', '.join((*texts, *times))} FROM session ORDER BY time_updated DESC"
    return _read(path, lambda db: [SessionRow(*row) for row in db.execute(query)])


@functools.lru_cache(4)
def overview(path: Path, _version: tuple[int, ...]) -> dict[str, tuple[SessionRow, str, int]]:
    """Each session with the model and prompt size of its last call, on one connection for them all."""
    rows = sessions(path)

    def last_call(db: sqlite3.Connection, session: str) -> tuple[str, int]:
        query = f"SELECT {_DATA} FROM message WHERE session_id = ? ORDER BY time_created DESC, id DESC"
        for (data,) in db.execute(query, (session,)):
            for info in decode_line(data, INFO):
                if info.tokens and (usage := info.tokens.usage):
                    return info.model_id, usage.prompt
        return "", 0

    return _read(path, lambda db: {row.id: (row, *last_call(db, row.id)) for row in rows})


def stamps(path: Path, session: str) -> list[Stamp]:
    """Of a session's messages, in order."""
    query = """
        SELECT message.id, count(part.id), total(part.time_updated % 1000000000)
        FROM message LEFT JOIN part ON part.message_id = message.id WHERE message.session_id = ?
        GROUP BY message.time_created, message.id ORDER BY message.time_created, message.id"""
    return _read(path, lambda db: [Stamp(*row) for row in db.execute(query, (session,))])


def messages(path: Path, ids: list[str], budget: int) -> list[MessageRow]:
    """As many as fill about `budget` bytes. One that has been deleted comes back empty."""

    def fetch(db: sqlite3.Connection) -> list[MessageRow]:
        rows, size = [], 0
        for message in ids:
            row = db.execute(f"SELECT {_DATA} FROM message WHERE id = ?", (message,)).fetchone()
            parts = db.execute(f"SELECT {_DATA} FROM part WHERE message_id = ? ORDER BY id", (message,))
            rows.append(MessageRow(message, row[0] if row else b"", [data for (data,) in parts]))
            size += len(rows[-1].data) + sum(map(len, rows[-1].parts))
            if size > budget:
                break
        return rows

    return _read(path, fetch)


def _read(path: Path, work: Callable[[sqlite3.Connection], T]) -> T:
    def guarded(db: sqlite3.Connection) -> T:
        db.set_authorizer(_authorize)
        try:
            return work(db)
        except sqlite3.DatabaseError as error:
            if str(error).startswith(("no such", "access to", "not authorized")):
                raise CtxtopError(
                    f"{path} is a SQLite database, but not one of OpenCode's sessions."
                ) from None
            raise

    try:
        return foreign_database.read(path, guarded)
    except foreign_database.UnreadableStore as error:
        raise CtxtopError(f"{path} {error.problem}.") from None


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    return (
        sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_READ and table not in _TABLES else sqlite3.SQLITE_OK
    )
