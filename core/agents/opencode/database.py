"""OpenCode's database: every session in one file, with rows that change in place."""

from functools import partial
from typing import Any

from ctxtop.core.agents.opencode import tables
from ctxtop.core.agents.opencode.messages import OpenCodeReader
from ctxtop.core.agents.opencode.rows import decode_row, plain_values, revert_of
from ctxtop.core.agents.opencode.tables import MessageStamp, OpenCodeDatabase, SessionRow
from ctxtop.core.agents.reading.jsonl import MALFORMED
from ctxtop.core.agents.reading.lines import Replaced
from ctxtop.core.agents.reading.reader import DAMAGED
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import FileStamp, database_stamp
from ctxtop.core.model.listing import Listing, Location, SubAgent
from ctxtop.core.model.records import Address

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
        is_carried_over = session.tables is tables.VERSION_2 and not session.version.startswith("2")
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
        children = (row for row in tables.sessions(path).values() if row.parent_id == self.id)
        return [
            SubAgent(Location(path, row.id), row.title)
            for row in sorted(children, key=lambda row: row.created)
        ]

    def load(self, address: Address) -> Any:
        """An address counts messages here, not bytes."""
        message_id = self._stamps[address.offset].message_id
        row = tables.read(address.path, lambda db: db.message(self._session.tables, message_id))
        return plain_values(row)

    def advance(self) -> bool:
        path = self.location.path
        start = self._taken
        if self._caught_up:
            if (stamp := database_stamp(path)) == self._write_stamp:
                return False
            tables.read(path, self._look)
            self._write_stamp = stamp
        rows = tables.read(path, self._next_rows) if start < len(self._stamps) else []
        is_waiting = not all(map(self._take_row, rows))
        self._caught_up = is_waiting or self._taken == len(self._stamps)
        return (self._caught_up and self._revert_to(revert_of(self._session))) or self._taken > start

    def peek(self, tail_messages: int = _FIRST_TAIL_MESSAGES) -> Listing:
        """Describe the session from its last messages, and from more if those end in no measured call."""
        if not self.name:  # The first prompt must serve as its title.
            return super().peek()
        session = self._session

        def read_tail(db: OpenCodeDatabase) -> list[tables.MessageRow]:
            self._stamps = db.stamps(session)[-tail_messages:]
            return [db.message(session.tables, stamp.message_id) for stamp in self._stamps]

        self._is_peeking = True
        rows = tables.read(self.location.path, read_tail)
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
        may_be_pruned = session.tables is tables.VERSION_1 and len(self.prompts) != self._prompts_checked
        skip = 0 if may_be_pruned else max(0, self._taken - _CHANGING_MESSAGES)
        stamps = db.stamps(session, skip)
        have_changed = stamps[: self._taken - skip] != self._stamps[skip : self._taken]
        if have_changed or session.tables is not self._session.tables:
            raise Replaced
        self._stamps[skip:] = stamps
        self._session = session
        self.name = session.title
        self._prompts_checked = len(self.prompts)

    def _next_rows(self, db: OpenCodeDatabase) -> list[tables.MessageRow]:
        rows = []
        size = 0
        for index in range(self._taken, len(self._stamps)):
            rows.append(row := db.message(self._session.tables, self._stamps[index].message_id))
            size += len(row.data) + sum(map(len, row.parts))
            if size > _BATCH_BYTES:
                break
        return rows

    def _take_row(self, row: tables.MessageRow) -> bool:
        """False for a message that is still being written."""
        message, damaged, is_unfinished = decode_row(row)
        if message and is_unfinished:
            has_later = tables.read(self.location.path, partial(self._has_later, role=message.info.role))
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
    sessions = tables.sessions(location.path)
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
