"""Sharing stored sources with the project's agents, and making them private again."""

import os
from collections.abc import Iterable, Sequence

from ctxtop.core.api.visibility import refuse_agent_sharing, visible_stores
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import PathName
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store import catalog, selection, sharing
from ctxtop.core.search.store.selection import Selection
from ctxtop.core.search.store.store import Store
from ctxtop.core.views.sharing import SharingChange, WithheldSource

__all__ = ["SharingChange", "share", "unshare"]


def share(
    names: str | Sequence[str] = (),
    project: PathName | None = None,
    *,
    everything: bool = False,
    typed: bool = True,
) -> SharingChange:
    """Lets every agent in the project search the sources that labels, paths, folders or patterns name.

    This overrides the agents' own rules. A file stays shared as it changes, and a folder's new files are
    shared too. Without `typed`, the names are only labels.
    """
    return _share(*_choose(names, project, everything, typed))


def unshare(
    names: str | Sequence[str] = (),
    project: PathName | None = None,
    *,
    everything: bool = False,
    typed: bool = True,
) -> SharingChange:
    """Makes sources private, including files that agents indexed. A session keeps its own output.

    The folder of a file that was shared stops sharing its new files.
    """
    chosen, folders = _choose(names, project, everything, typed)
    labels = []
    for store, entries in chosen.items():
        if not store.session:
            folders += sharing.unshare(store, entries, folders)
            labels += [entry.name for entry in entries]
    return SharingChange(shared=False, labels=labels, folders=[*map(catalog.storable, folders)], withheld=[])


def shared_labels(project: PathName | None = None) -> frozenset[str]:
    """The sources that the person has shared. It is much quicker than `sources`."""
    with visible_stores(project)[0].reading() as db:
        return frozenset(entry.label for entry in catalog.entries(db, "shared AND NOT superseded"))


def share_stored(store: Store, sources: Iterable[Source], paths: Iterable[PathName] = ()) -> SharingChange:
    """Shares what `index` or `run` has just stored. `paths` are those that were indexed."""
    with store.reading() as db:
        entries = sharing.current_rows(db, sources)
    return _share({store: entries}, _folders_among(paths))


def _choose(
    names: str | Sequence[str], project: PathName | None, everything: bool, typed: bool
) -> tuple[Selection, list[str]]:
    """The sources that the names stand for, and the folders among the names."""
    refuse_agent_sharing()
    names = [names] if isinstance(names, str) else names
    if bool(names) == everything:
        raise CtxtopError("Say which sources: labels, paths, folders or patterns, or else --all.")
    stores = visible_stores(project)
    if everything:
        with stores[0].reading() as db:
            folders = catalog.top_folders(db)
        return selection.select_all(stores[:1], "NOT superseded"), folders
    chosen = selection.select(stores, names, labels_only=not typed)
    # A label brings its earlier versions along. They count only where one was asked for by its digest.
    current = {
        store: [entry for entry in entries if not entry.superseded or entry.name in names]
        for store, entries in chosen.items()
    }
    return current, _folders_among(names) if typed else []


def _folders_among(names: Iterable[PathName]) -> list[str]:
    paths = (catalog.real_path(os.fspath(name)) for name in names)
    return [path for path in dict.fromkeys(paths) if path and os.path.isdir(path)]


def _share(chosen: Selection, folders: list[str]) -> SharingChange:
    change = SharingChange(shared=True, labels=[], folders=[*map(catalog.storable, folders)], withheld=[])
    for store, entries in chosen.items():
        shared = sharing.share(store, entries, folders)
        change.labels += shared.labels
        change.withheld += [WithheldSource(label=label, reason=why) for label, why in shared.withheld.items()]
    return change
