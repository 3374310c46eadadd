"""context-mode's session databases, which its hooks fill with prompts, paths and errors."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ctxtop.core.base.foreign_database import UnreadableStore, read
from ctxtop.core.search.context_mode.locate import session_databases


def known_sessions(database: Path) -> frozenset[str] | None:
    """The sessions whose chunks the plugin's server shows. None when nothing is hidden."""
    if not session_databases(database):
        return None
    return frozenset(row[0] for row in _rows(database, "SELECT DISTINCT session_id FROM session_events"))


def recorded_projects(database: Path) -> list[Path]:
    return [
        Path(row[0]) for row in _rows(database, "SELECT DISTINCT project_dir FROM session_meta") if row[0]
    ]


def events_holding(database: Path, word: str) -> list[tuple[str, str]]:
    """The kind and the text of each."""
    query = "SELECT type, data FROM session_events WHERE instr(lower(data), lower(?)) LIMIT 50"
    return [(str(kind), str(text)) for kind, text in _rows(database, query, word)]


def _rows(database: Path, query: str, *values: str) -> list[Any]:
    rows = []
    for path in session_databases(database):
        # Side evidence only: a damaged session database must not hide a sound content store.
        with suppress(UnreadableStore):
            rows += read(path, lambda connection: connection.execute(query, values).fetchall())
    return rows
