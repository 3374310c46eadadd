"""Usage that Copilot CLI keeps apart from a call's own events, as it did until it wrote usage records.

Each call has a row in a database beside the sessions. The events have only running totals.
"""

import bisect
import os
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from ctxtop.core.agents.reading.usage import InclusiveUsage, Tokens, inclusive_usage
from ctxtop.core.base.dependencies import tracked
from ctxtop.core.base.paths import PathName
from ctxtop.core.model.records import Charge, Usage, parse_time

# A row is written some milliseconds before its reply's event.
_MOST_SECONDS_APART = 30


class _Row(Struct, frozen=True, gc=False):
    id: int
    created_at: str
    agent_id: str | None = None
    initiator: str | None = None
    input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cache_read_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0


class StoredCall(NamedTuple):
    time: float
    row_id: int
    usage: Usage


def stored_calls(events: Path, session_id: str, agent_id: str) -> list[StoredCall]:
    """What the database has of the calls of a session or of one of its sub-agents, oldest first."""
    sessions = next((folder for folder in events.parents[:2] if folder.name == "session-state"), None)
    if sessions is None:
        return []
    calls = []
    for row in _rows(sessions.with_name("session-store.db"), session_id):
        time = parse_time(row.created_at)
        if time and (row.agent_id or "") == agent_id and row.initiator != "compaction":
            read = row.cache_read_tokens
            usage = inclusive_usage(row.input_tokens, row.output_tokens, read, row.cache_write_tokens)
            calls.append(StoredCall(time.timestamp(), row.id, usage))
    return sorted(calls, key=lambda call: call.time)


def call_replying_at(calls: list[StoredCall], timestamp: str, output_tokens: int) -> StoredCall | None:
    """Rows have no id of their reply, so one is known by its time and, where that is given, its output."""
    time = parse_time(timestamp)
    if time is None:
        return None
    seconds = time.timestamp()
    after = bisect.bisect_right(calls, seconds, key=lambda call: call.time)
    for call in calls[max(0, after - 1) : after + 1]:
        if abs(call.time - seconds) < _MOST_SECONDS_APART and output_tokens in (0, call.usage.output):
            return call
    return None


@tracked
def _rows(database: PathName, session_id: str) -> list[_Row]:
    """Every session writes to the database, so a cached result depends only on its own session's rows."""
    if not os.path.isfile(database):
        return []
    import sqlite3

    from ctxtop.core.base import foreign_database

    def select(connection: sqlite3.Connection) -> list[dict[str, object]]:
        connection.row_factory = sqlite3.Row
        query = "SELECT * FROM assistant_usage_events WHERE session_id = ?"  # Its columns vary by version.
        return [dict(row) for row in connection.execute(query, (session_id,))]

    try:
        return msgspec.convert(foreign_database.read(Path(database), select), list[_Row], strict=False)
    except (foreign_database.UnreadableStore, ValueError):  # The sizes are then estimated, and say so.
        return []


class _Requests(Struct, gc=False):
    count: Tokens = 0


class ModelTotals(Struct, gc=False):
    """One model's usage in all of a session's runs so far: with sub-agents, and without compactions."""

    requests: _Requests = field(default_factory=_Requests)
    usage: InclusiveUsage = field(default_factory=InclusiveUsage)

    def figures(self) -> list[int]:
        usage = self.usage.neutral()
        return [self.requests.count or 0, usage.prompt, usage.output, usage.cache_read, usage.cache_write]


def charge_since(earlier: list[int], now: list[int], model: str, timestamp: str) -> Charge:
    """What was billed between two of a model's `ModelTotals.figures`."""
    added = [figure - before for figure, before in zip(now, earlier, strict=False)]
    if not added or min(added) < 0:  # The totals began again.
        added = now
    requests, prompt, output, read, written = added
    usage = inclusive_usage(prompt, output, read, written)
    return Charge(model, timestamp, usage, purpose="total", requests=max(1, requests))
