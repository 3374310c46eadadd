"""A project's stores of both kinds, behind the one interface."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.foreign_database import read
from ctxtop.core.search.context_mode.store import ContextModeStore, find_stores
from ctxtop.core.search.engine import Purge, Source
from ctxtop.core.search.findings import Examiner, Question, Searchable
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store.database import APPLICATION_ID
from ctxtop.core.search.store.store import Store


class Engine(Searchable, Protocol):
    """A project's store of either kind."""

    @property
    def path(self) -> Path: ...

    @property
    def agent(self) -> str:
        """The one agent that uses it. Empty if any can."""

    def sources(self) -> Sequence[Source]: ...

    def frequencies(self, words: Sequence[str]) -> dict[str, int]:
        """How often it has each of the words that it has at all."""

    def explain(self, question: Question, words: Sequence[str]) -> Examiner:
        """Follows each word through the question's search. Changes nothing."""

    def purge(self, project: Path, labels: Sequence[str] = ()) -> Purge:
        """Plans the deletion of some sources, or with no labels of all. Changes nothing yet."""


def project_engines(own: Sequence[Store], kind: str = "") -> list[Engine]:
    """Those that have a store for the project that `own` is of. `kind` picks `ctxtop` or `context-mode`."""
    engines: list[Engine] = []
    if kind != "context-mode" and any(store.path.exists() for store in own):
        engines.append(Index(own))
    if kind != "ctxtop" and own[0].project and not own[0].agent:
        engines += find_stores(own[0].project)
    return engines


def open_engine(path: Path, own: Store) -> Index | ContextModeStore:
    """For a database of either kind. Its contents tell which, not its name. `own` is the project's store."""
    path = path.expanduser().absolute()
    if read(path, lambda db: db.execute("PRAGMA application_id").fetchone()[0]) != APPLICATION_ID:
        refuse_context_mode(own)
        return ContextModeStore(path)
    return Index([own if own.path.resolve() == path.resolve() else Store(path, agent=own.agent)])


def refuse_context_mode(own: Store) -> None:
    """Raises `CtxtopError` for an agent. Those stores mix all sessions' text, under no rules for reading."""
    if own.agent:
        raise CtxtopError("An agent cannot reach context-mode's stores. Run this in a terminal of your own.")
