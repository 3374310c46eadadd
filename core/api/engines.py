"""A project's search engines side by side: ctxtop's index, and context-mode's store under each agent."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.api.visibility import visible_stores
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.base.paths import PathName, find_project
from ctxtop.core.search.context_mode.program import require_program as require_context_mode
from ctxtop.core.search.context_mode.store import find_stores, index_path, is_oversized
from ctxtop.core.search.engine import Source
from ctxtop.core.search.stores import Engine, project_engines
from ctxtop.core.views import context_mode as views
from ctxtop.core.views.context_mode import StorePreview
from ctxtop.core.views.layout import Section

__all__ = [
    "Engine",
    "PreparedPurge",
    "Source",
    "StorePreview",
    "engines",
    "index_in_context_mode",
    "is_oversized",
    "prepare_purge",
    "preview_context_mode",
    "require_context_mode",
]


class PreparedPurge(NamedTuple):
    sources: Sequence[Source]
    sections: list[Section]
    """What would go, and what copies would remain."""
    carry_out: Callable[[OnProgress | None], list[Section]]
    """Deletes it, and returns the receipt."""


def engines(project: PathName | None = None, kind: str = "") -> list[Engine]:
    """Those that have a store, ctxtop's first. `kind` picks `ctxtop` or `context-mode`."""
    return project_engines(visible_stores(project), kind)


def prepare_purge(
    engine: Engine, project: PathName | None = None, labels: Sequence[str] = ()
) -> PreparedPurge:
    """Plans the deletion of some of an engine's sources, or with no labels of all. Changes nothing yet."""
    purge = engine.purge(find_project(project), labels)
    return PreparedPurge(
        purge.sources,
        views.purge_sections(purge.plan),
        lambda progress: views.purge_sections(purge.carry_out(progress)),
    )


def preview_context_mode(query: str, project: PathName | None = None) -> list[StorePreview]:
    """For each of context-mode's stores, what it holds beside what its searches would return."""
    found = []
    for store in find_stores(find_project(project)):
        try:
            found.append(StorePreview(store.name, views.previews(store.compare(query))))
        except CtxtopError as error:
            found.append(StorePreview(store.name, problem=str(error)))
    return found


def index_in_context_mode(
    path: PathName, project: PathName | None = None, *, cancelled: IsCancelled = lambda: False
) -> list[Section]:
    """Runs context-mode, which changes its own store, and reads back what it stored. Ask the person first."""
    return views.indexed_sections(index_path(Path(path), find_project(project), cancelled=cancelled))
