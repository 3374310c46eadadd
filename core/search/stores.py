"""A project's stores of both kinds, behind the one interface."""

from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.core.base.foreign_database import read
from ctxtop.core.search.context_mode import locate
from ctxtop.core.search.context_mode.store import ContextModeStore, find_stores
from ctxtop.core.search.engine import Engine

if TYPE_CHECKING:
    from ctxtop.core.search.store.store import Store


def project_stores(project: Path, engine: str = "") -> list[Engine]:
    """Those that exist, ctxtop's first. `engine` picks one kind."""
    stores: list[Engine] = []
    if engine != "context-mode":
        from ctxtop.core.search.store.store import Store

        if (own := Store.of(project)).path.exists():
            stores.append(own)
    return stores if engine == "ctxtop" else [*stores, *find_stores(project)]


def open_store(path: Path, project: Path) -> "Store | ContextModeStore":
    """A database of either kind. Its contents tell which, not its name."""
    path = path.expanduser().absolute()
    # context-mode sets no application id, so its stores are opened without importing ctxtop's index.
    if application := read(path, lambda db: db.execute("PRAGMA application_id").fetchone()[0]):
        from ctxtop.core.search.store.database import APPLICATION_ID
        from ctxtop.core.search.store.store import Store

        if application == APPLICATION_ID:
            own = Store.of(project)
            return own if own.path.resolve() == path.resolve() else Store(path)
    return ContextModeStore(path, locate.agent_of(path, project))
