"""OpenCode's database: every session in one file, with rows that change in place."""

import contextlib
from typing import Any

import msgspec

from ctxtop.core.agents.opencode import tables
from ctxtop.core.agents.opencode.messages import MessageReader
from ctxtop.core.agents.opencode.schema import Info, Message, Part
from ctxtop.core.agents.reading.jsonl import MALFORMED
from ctxtop.core.agents.reading.lines import Replaced, decode_leniently
from ctxtop.core.agents.reading.reader import DAMAGED
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Address, Location, SubAgent

_BATCH_BYTES = 2 << 20
_BATCH_MESSAGES = 1000


class DatabaseReader(MessageReader):
    def __init__(self, location: Location) -> None:
        """With no thread named, the session that was last written to."""
        super().__init__(location)
        thread, rows = location.thread, tables.sessions(location.path)
        if thread:
            rows = [row for row in rows if row.id == thread] or [r for r in rows if r.id.startswith(thread)]
        else:
            rows = [row for row in rows if not row.parent_id][:1]
        if len(rows) != 1:
            problem = f"{len(rows) or 'no'} sessions that start with {thread}" if thread else "no sessions"
            raise CtxtopError(f"{location.path} has {problem}.")
        self.id, self.cwd, self._created = rows[0].id, rows[0].directory, rows[0].created
        self._stamps: list[tables.Stamp] = []
        self._taken = 0
        self._version: tuple[int, ...] = ()
        self._caught_up = True

    @property
    def progress(self) -> float:
        return 1 if self._caught_up else self._taken / len(self._stamps)

    def subagents(self) -> list[SubAgent]:
        path = self.location.path
        return [
            SubAgent(Location(path, row.id), row.title, self._delegations.get(row.id, ""))
            for row in sorted(tables.sessions(path), key=lambda row: row.created)
            if row.parent_id == self.id
        ]

    def load(self, address: Address) -> Any:
        """An address counts messages here, not bytes."""
        (row,) = tables.messages(address.path, [self._stamps[address.offset].message_id], 0)
        return {"parts": [_decoded(data, dict) for data in row.parts]}

    def advance(self) -> bool:
        path, start = self.location.path, self._taken
        if self._caught_up:
            if (version := tables.version(path)) == self._version:
                return False
            stamps = tables.stamps(path, self.id)
            if stamps[:start] != self._stamps[:start]:  # Pruned, or undone and written over.
                raise Replaced
            self._stamps, self._version = stamps, version
        ids = [stamp.message_id for stamp in self._stamps[start : start + _BATCH_MESSAGES]]
        waiting = False
        for row in tables.messages(path, ids, _BATCH_BYTES):
            if waiting := not self._take_row(row):
                break
            self._taken += 1
        self._caught_up = waiting or self._taken == len(self._stamps)
        return self._taken > start

    def _take_row(self, row: tables.MessageRow) -> bool:
        """False for a message that is still being written."""
        info, parts = _decoded(row.data, Info), [_decoded(data, Part) for data in row.parts]
        if info and self._is_unfinished(info, parts):
            return False
        self._address = Address(self.location.path, self._taken, len(row.data))
        damaged = parts.count(None) if info else 1
        if info:
            info.id = row.id
            try:
                self._take_message(Message(info, [part or Part("step-start") for part in parts]))
            except MALFORMED:
                damaged += 1
        if damaged:
            self.skipped[DAMAGED] += damaged
        return True

    def _is_unfinished(self, info: Info, parts: list[Part | None]) -> bool:
        if info.role != "assistant":
            return not parts and self._taken + 1 == len(self._stamps)
        if info.time.completed or any(part and part.type == "step-finish" for part in parts):
            return False
        # A reply that a crash left open is over once there is a later one. Prompts may queue behind it.
        for stamp in self._stamps[self._taken + 1 :]:
            (row,) = tables.messages(self.location.path, [stamp.message_id], 0)
            if (later := _decoded(row.data, Info)) and later.role == "assistant":
                return False
        return True


def _decoded(data: bytes, kind: type[Any]) -> Any:
    """None for a damaged row."""
    with contextlib.suppress(*MALFORMED):
        return msgspec.json.decode(data, type=kind)
    with contextlib.suppress(*MALFORMED):
        return msgspec.convert(decode_leniently(data), kind)
    return None
