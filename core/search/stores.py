"""A project's stores of both kinds, behind the one interface."""

from collections.abc import Sequence
from pathlib import Path

from ctxtop.core.base.foreign_database import read
from ctxtop.core.search.context_mode import locate
from ctxtop.core.search.context_mode.engine import ContextMode
from ctxtop.core.search.context_mode.store import find_stores
from ctxtop.core.search.engine import Engine
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store.schema import APPLICATION_ID
from ctxtop.core.search.store.store import Store


def project_engines(own: Sequence[Store], kind: str = "") -> list[Engine]:
    """Those that have a store for the project that `own` is of. `kind` picks `ctxtop` or `context-mode`."""
    engines: list[Engine] = []
    if kind != "context-mode" and any(store.path.exists() for store in own):
        engines.append(Index(own))
    if kind != "ctxtop" and own[0].project:
        engines += (ContextMode(store.path, store.agent) for store in find_stores(own[0].project))
    return engines


def open_engine(path: Path, own: Store) -> Index | ContextMode:
    """For a database of either kind. Its contents tell which, not its name. `own` is the project's store."""
    path = path.expanduser().absolute()
    if read(path, lambda db: db.execute("PRAGMA application_id").fetchone()[0]) != APPLICATION_ID:
        return ContextMode(path, locate.agent_of(path, own.project))
    return Index([own if own.path.resolve() == path.resolve() else Store(path, agent=own.agent)])
