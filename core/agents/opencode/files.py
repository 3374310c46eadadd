"""Finding OpenCode's sessions, and describing one without reading it."""

import functools
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.agents.opencode import tables
from ctxtop.core.agents.opencode.rows import decode_row, revert_of
from ctxtop.core.agents.opencode.tables import OpenCodeDatabase, SessionRow
from ctxtop.core.agents.reading.ends import is_database
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.listing import Listing, Location

# Opening the database costs about as much as describing this many sessions, which are asked for in order.
_DESCRIBED_AT_ONCE = 32


def locations(folder: Path) -> Iterator[Location]:
    """The sessions of every database that can be read. Then raises for one that cannot."""
    paths = sorted(folder.glob("opencode*.db"))  # Each release channel has its own.
    if (moved := os.environ.get("OPENCODE_DB")) and (folder / moved).is_file():
        paths.append(folder / moved)
    problems = []
    for path in dict.fromkeys(paths):
        try:
            yield from (Location(path, id) for id in tables.sessions(path))
        except (CtxtopError, OSError) as error:
            problems.append(error)
    if problems:
        raise problems[0]


def raw_records(location: Location) -> list[bytes] | None:
    """The JSON of a session's messages and parts. None for an export."""
    if not (session := tables.sessions(location.path).get(location.thread) if location.thread else None):
        return None

    def fetch(db: OpenCodeDatabase) -> list[bytes]:
        rows = (db.message(session.tables, stamp.message_id) for stamp in db.stamps(session))
        return [data for row in rows for data in (row.data, *row.parts)]

    return tables.read(location.path, fetch)


def glance(location: Location, agent: str) -> Listing:
    path = location.path
    if not is_database(path):
        return Listing(path.stem, agent, location, path.stat().st_mtime)
    overview = _overview(path, tables.write_stamp(path))
    own = (row.id for row in overview.sessions.values() if not row.parent_id)
    if (thread := location.thread or next(own, "")) not in overview.sessions:
        raise CtxtopError(f"{path} has no session {thread}.")
    row, (model, prompt_tokens) = overview.sessions[thread], overview.last_call(thread)
    return Listing(
        row.id,
        agent,
        location,
        modified=row.updated / 1000,
        cwd=row.directory,
        title=row.title,
        model=model,
        prompt_tokens=prompt_tokens,
        is_subagent=bool(row.parent_id),
        parent_id=row.parent_id,
    )


class _Overview:
    """The sessions of a database as it is now, and the last calls of those that have been asked for."""

    def __init__(self, path: Path) -> None:
        self.sessions = tables.sessions(path)
        self._path = path
        self._rows = list(self.sessions.values())
        self._places = {id: place for place, id in enumerate(self.sessions)}
        self._last_calls: dict[str, tuple[str, int]] = {}

    def last_call(self, id: str) -> tuple[str, int]:
        """Its model and prompt size."""
        if id not in self._last_calls:
            rows = self._rows[self._places[id] : self._places[id] + _DESCRIBED_AT_ONCE]
            found = tables.read(self._path, lambda db: {row.id: _last_call(db, row) for row in rows})
            self._last_calls.update(found)
        return self._last_calls[id]


@functools.lru_cache(4)
def _overview(path: Path, _stamp: tuple[int, ...]) -> _Overview:
    return _Overview(path)


def _last_call(db: OpenCodeDatabase, session: SessionRow) -> tuple[str, int]:
    rows = db.latest_messages(session)
    if revert := revert_of(session):
        rows = itertools.dropwhile(lambda row: row.id != revert.message_id, rows)
        next(rows, None)
    for row in rows:
        message = decode_row(row).message
        if message and message.info.tokens and (usage := message.info.tokens.neutral()).reported:
            return message.info.model_id, usage.prompt
    return "", 0
