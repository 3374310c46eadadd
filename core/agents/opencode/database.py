"""OpenCode's database: every session in one file, with rows that change in place."""

import contextlib
import functools
import os
import sqlite3
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from ctxtop.core.agents.opencode import schema
from ctxtop.core.agents.opencode.messages import OpenCodeReader
from ctxtop.core.agents.opencode.schema import OpenCodeInfo, OpenCodeMessage, OpenCodePart, OpenCodeRevert
from ctxtop.core.agents.reading.jsonl import MALFORMED, Record, Replaced, decode_leniently
from ctxtop.core.agents.reading.reader import DAMAGED
from ctxtop.core.base import foreign_database
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import FileStamp, database_stamp
from ctxtop.core.model.listing import Listing, Location, SubAgent
from ctxtop.core.model.records import Address

# Queries on OpenCode's database. It also holds credentials, so only the tables of sessions can be read.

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


def sessions_in(path: Path) -> dict[str, SessionRow]:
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
            yield from (Location(path, id) for id in sessions_in(path))
        except (CtxtopError, OSError) as error:
            problems.append(error)
    if problems:
        raise problems[0]


def raw_records(location: Location) -> list[bytes] | None:
    """The JSON of a session's messages and parts. None for an export."""
    session = sessions_in(location.path).get(location.thread) if location.thread else None
    if session is None:
        return None

    def fetch(db: OpenCodeDatabase) -> list[bytes]:
        rows = (db.message(session.tables, stamp.message_id) for stamp in db.stamps(session))
        return [data for row in rows for data in (row.data, *row.parts)]

    return read(location.path, fetch)


# Decoding the rows of OpenCode's database, of either version.


class DecodedRow(NamedTuple):
    message: OpenCodeMessage | None
    """None if it is damaged."""
    damaged_parts: int = 0
    is_unfinished: bool = False


def decode_row(row: MessageRow) -> DecodedRow:
    if row.kind:
        try:
            plain = _version2_message(row)
            message = msgspec.convert(schema.as_version1(plain), OpenCodeMessage)
            return DecodedRow(message, is_unfinished=schema.is_unfinished(plain))
        except MALFORMED:
            return DecodedRow(None)
    info = _decoded(row.data, OpenCodeInfo)
    parts = [_decoded(data, OpenCodePart) for data in row.parts]
    if info is None:
        return DecodedRow(None)
    info.id = row.id
    has_ended = info.time.completed or any(part and part.type == "step-finish" for part in parts)
    return DecodedRow(
        OpenCodeMessage(info, [part or OpenCodePart("step-start") for part in parts]),
        damaged_parts=parts.count(None),
        is_unfinished=not (has_ended if info.role == "assistant" else parts),
    )


def plain_values(row: MessageRow) -> dict[str, Any]:
    """The message as JSON values, in which blocks' pointers find their text."""
    if row.kind:
        return schema.as_version1(_version2_message(row))
    return {"parts": [_decoded(data, dict) for data in row.parts]}


def revert_of(session: SessionRow) -> OpenCodeRevert | None:
    return _decoded(session.revert.encode(), OpenCodeRevert) if session.revert else None


def _version2_message(row: MessageRow) -> dict[str, Any]:
    message: dict[str, Any] = decode_leniently(row.data) | {"id": row.id, "type": row.kind}
    if row.parts:
        message["content"] = [*map(decode_leniently, row.parts), *(message.get("content") or ())]
    return message


def _decoded(data: bytes, kind: type[Record]) -> Record | None:
    """None for a damaged row."""
    with contextlib.suppress(*MALFORMED):
        return msgspec.json.decode(data, type=kind)
    with contextlib.suppress(*MALFORMED):
        return msgspec.convert(decode_leniently(data), kind)
    return None


# Reading one session.

_BATCH_BYTES = 2 << 20
_CHANGING_MESSAGES = 30
_FIRST_TAIL_MESSAGES = 2
_TAIL_GROWTH = 4


class DatabaseReader(OpenCodeReader):
    def __init__(self, location: Location) -> None:
        """With no thread named, the session that was last written to."""
        super().__init__(location)
        self._session = session = _chosen_session(location)
        self.id = session.id
        self._created = session.created
        self.name = session.title
        self.is_subagent = bool(session.parent_id)
        self.parent_id = session.parent_id
        self._works_in(session.directory)
        # A session that was carried over from version 1 still names that version.
        is_carried_over = session.tables is VERSION_2 and not session.version.startswith("2")
        self._change_setup(version="2" if is_carried_over else session.version)
        self._stamps: list[MessageStamp] = []
        self._taken = 0
        self._prompts_checked = 0
        self._write_stamp: tuple[FileStamp, ...] = ()
        self._caught_up = True

    @property
    def progress(self) -> float:
        return 1 if self._caught_up else self._taken / len(self._stamps)

    def subagents(self) -> list[SubAgent]:
        path = self.location.path
        children = (row for row in sessions_in(path).values() if row.parent_id == self.id)
        return [
            SubAgent(Location(path, row.id), row.title)
            for row in sorted(children, key=lambda row: row.created)
        ]

    def load(self, address: Address) -> Any:
        """An address counts messages here, not bytes."""
        message_id = self._stamps[address.offset].message_id
        row = read(address.path, lambda db: db.message(self._session.tables, message_id))
        return plain_values(row)

    def advance(self) -> bool:
        path = self.location.path
        start = self._taken
        if self._caught_up:
            if (stamp := database_stamp(path)) == self._write_stamp:
                return False
            read(path, self._look)
            self._write_stamp = stamp
        rows = read(path, self._next_rows) if start < len(self._stamps) else []
        is_waiting = not all(map(self._take_row, rows))
        self._caught_up = is_waiting or self._taken == len(self._stamps)
        return (self._caught_up and self._revert_to(revert_of(self._session))) or self._taken > start

    def peek(self, tail_messages: int = _FIRST_TAIL_MESSAGES) -> Listing:
        """Describe the session from its last messages, and from more if those end in no measured call."""
        if not self.name:  # The first prompt must serve as its title.
            return super().peek()
        session = self._session

        def read_tail(db: OpenCodeDatabase) -> list[MessageRow]:
            self._stamps = db.stamps(session)[-tail_messages:]
            return [db.message(session.tables, stamp.message_id) for stamp in self._stamps]

        self._is_peeking = True
        rows = read(self.location.path, read_tail)
        for row in rows:
            if not self._take_row(row):
                break
        if len(rows) < tail_messages or (self.calls and self.calls[-1].usage.reported):
            return self._listing()
        return DatabaseReader(self.location).peek(tail_messages * _TAIL_GROWTH)

    def _listing(self) -> Listing:
        listing = super()._listing()
        listing.modified = self._session.updated / 1000
        return listing

    def _look(self, db: OpenCodeDatabase) -> None:
        """Note the new messages. Raises `Replaced` if old ones were pruned, undone or moved to new tables."""
        session = next(iter(db.sessions(self.id)), self._session)
        # Version 1 prunes old results between turns. Otherwise only the latest messages change.
        may_be_pruned = session.tables is VERSION_1 and len(self.prompts) != self._prompts_checked
        skip = 0 if may_be_pruned else max(0, self._taken - _CHANGING_MESSAGES)
        stamps = db.stamps(session, skip)
        have_changed = stamps[: self._taken - skip] != self._stamps[skip : self._taken]
        if have_changed or session.tables is not self._session.tables:
            raise Replaced
        self._stamps[skip:] = stamps
        self._session = session
        self.name = session.title
        self._prompts_checked = len(self.prompts)

    def _next_rows(self, db: OpenCodeDatabase) -> list[MessageRow]:
        rows = []
        size = 0
        for index in range(self._taken, len(self._stamps)):
            rows.append(row := db.message(self._session.tables, self._stamps[index].message_id))
            size += len(row.data) + sum(map(len, row.parts))
            if size > _BATCH_BYTES:
                break
        return rows

    def _take_row(self, row: MessageRow) -> bool:
        """False for a message that is still being written."""
        message, damaged, is_unfinished = decode_row(row)
        if message and is_unfinished:
            has_later = read(self.location.path, partial(self._has_later, role=message.info.role))
            if not has_later:
                return False
        self._address = Address(self.location.path, self._taken, len(row.data))
        self._taken += 1
        try:
            if message:
                self._take_message(message)
        except MALFORMED:
            message = None
        if damaged or not message:
            self.skipped[DAMAGED] += damaged or 1
        return True

    def _has_later(self, db: OpenCodeDatabase, role: str) -> bool:
        """A reply that a crash left open is over once there is a later one. Prompts may queue behind it."""
        later = self._stamps[self._taken + 1 :]
        messages = (decode_row(db.message(self._session.tables, stamp.message_id)).message for stamp in later)
        return any(role != "assistant" or (message and message.info.role == role) for message in messages)


def _chosen_session(location: Location) -> SessionRow:
    thread = location.thread
    sessions = sessions_in(location.path)
    if thread in sessions:
        return sessions[thread]
    if thread:
        rows = [row for row in sessions.values() if row.id.startswith(thread)]
    else:
        rows = [row for row in sessions.values() if not row.parent_id][:1]
    if len(rows) != 1:
        problem = f"{len(rows) or 'no'} sessions that start with {thread}" if thread else "no sessions"
        raise CtxtopError(f"{location.path} has {problem}.")
    return rows[0]
