"""What a name that somebody typed means: a label, a file, a folder, a pattern or a session."""

import glob
import os
import shlex
import sqlite3
from collections.abc import Sequence
from fnmatch import fnmatchcase

from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.addresses import name_in, names_another_file, unknown
from ctxtop.core.search.store.catalog import SourceRow
from ctxtop.core.search.store.store import Store

Selection = dict[Store, list[SourceRow]]


def select(stores: Sequence[Store], names: Sequence[str], *, labels_only: bool = False) -> Selection:
    """The sources, with their earlier versions, that each store has under any of the names.

    A path is relative to the current folder. A name that means one file as a label and another as a path is
    refused. `labels_only` is for names that were not typed, but taken from a list of the sources.
    """
    chosen: dict[Store, dict[int, SourceRow]] = {}
    missing = dict.fromkeys(names)
    for store in stores:
        with store.reading() as db:
            for name in names:
                found = _one_source(store, db, name, labels_only)
                if not found and not labels_only:
                    found = _group(store, db, name)
                if found:
                    chosen.setdefault(store, {}).update({entry.id: entry for entry in found})
                    missing.pop(name, None)
    if missing:
        raise unknown(next(iter(missing)))
    return {store: list(entries.values()) for store, entries in chosen.items()}


def refuse_files_elsewhere(chosen: Selection, names: Sequence[str]) -> None:
    """For a deletion: a file's label does not stand for it in a folder where that is not its path."""
    for entry in (entry for entries in chosen.values() for entry in entries if entry.label in names):
        if entry.file_path and names_another_file(entry.label, entry, even_absent=True):
            path = shlex.quote(_path_to(os.fsdecode(entry.file_path)))
            raise CtxtopError(f"No {entry.label} of this folder is stored. For the project's, write {path}.")


def select_all(stores: Sequence[Store], where: str = "1", *values: object) -> Selection:
    """Every source, or those that a condition on `sources` selects."""
    chosen = {}
    for store in stores:
        with store.reading() as db:
            if entries := catalog.entries(db, where, *values):
                chosen[store] = entries
    return chosen


def select_session(stores: Sequence[Store], start: str) -> Selection:
    """What was stored for the session whose id starts so, and for its sub-agents."""
    chosen = select_all(stores, "audience != '' AND substr(audience, 1, ?) = ?", len(start), start)
    ids = {(entry.audience or "").partition("/")[0] for entries in chosen.values() for entry in entries}
    if len(ids) > 1:
        raise CtxtopError(f"{len(ids)} sessions start with {start}. Give more of the id.")
    if not ids:
        raise NothingFound(f"Nothing is stored for a session whose id starts with {start}.")
    return chosen


def locate(stores: Sequence[Store], address: str, *, labels_only: bool = False) -> tuple[Store, str] | None:
    """The store that a typed address leads into, and the address as that store cannot mistake it."""
    name = name_in(address)
    for asked, place in ((address, ""), (name, address[len(name) :])):
        found = []
        for store in stores:
            with store.reading() as db:
                if versions := _one_source(store, db, asked, labels_only):
                    found.append((store, versions[-1]))
        if len({entry.sha256 for _, entry in found}) > 1:
            choices = " or ".join(entry.pinned for _, entry in found)
            raise CtxtopError(f"{asked} is ambiguous: several sessions have it. Write {choices}.")
        if found:
            store, entry = found[0]
            return store, (entry.name if asked == entry.name else entry.pinned) + place
    return None


def _one_source(store: Store, db: sqlite3.Connection, name: str, labels_only: bool) -> list[SourceRow]:
    """The versions of the one source that a name means, the current one last. Empty if there is none."""
    by_label = catalog.labelled(db, name)
    by_path = [] if labels_only else catalog.of_file(db, name)
    # An agent is given labels, and must get them back as they were given.
    if not by_label or labels_only or store.agent:
        return by_label or by_path
    entry = by_label[-1]
    if names_another_file(name, entry) or (by_path and by_path[-1].file_path != entry.file_path):
        other = _path_to(os.fsdecode(entry.file_path)) if entry.file_path else entry.pinned
        raise _ambiguous(name, other)
    return by_label


def _group(store: Store, db: sqlite3.Connection, name: str) -> list[SourceRow]:
    """The sources under a folder, which may be the first part of their labels, or that match a pattern."""
    path = catalog.real_path(name)
    if path is None:
        return []
    if any(mark in name for mark in "*?[") and (matches := _matching(store, db, name, path)):
        return matches
    by_path = _under(db, catalog.own_path(name) or path) or _under(db, path)
    start = catalog.storable(name).rstrip("/")
    by_label = catalog.entries(db, "label > ? AND label < ?", f"{start}/", f"{start}0") if start else []
    elsewhere = {entry.id for entry in by_label if entry.file_path} - {entry.id for entry in by_path}
    if elsewhere and (by_path or os.path.isdir(path)) and store.project and not store.agent:
        raise _ambiguous(name, _path_to(os.path.join(store.project, start)))
    return sorted({*by_path, *by_label})


def _under(db: sqlite3.Connection, folder: str) -> list[SourceRow]:
    return catalog.entries(db, "file_path > ? AND file_path < ?", *catalog.paths_under(os.fsencode(folder)))


def _matching(store: Store, db: sqlite3.Connection, pattern: str, path: str) -> list[SourceRow]:
    """Files match by their path from the current folder, and other sources by their label.

    In the project's own folder, a file's label counts too, since `--source` may have chosen it.
    """
    here = os.path.join(os.path.realpath(os.curdir), "")
    root = os.path.join(store.project, "") if store.project else here
    at_root = store.agent or here == root or not here.startswith(root)
    whole = glob.escape(here) + path.removeprefix(here) if path.startswith(here) else path
    return [
        entry
        for entry in catalog.entries(db)
        if (entry.file_path and fnmatchcase(os.fsdecode(entry.file_path), whole))
        or ((at_root or not entry.file_path) and fnmatchcase(entry.label, pattern))
    ]


def _path_to(path: str) -> str:
    relative = os.path.relpath(path)
    return relative if relative.startswith(os.pardir + os.sep) else path


def _ambiguous(name: str, other: str) -> CtxtopError:
    here = shlex.quote(os.path.join(os.curdir, name))
    return CtxtopError(
        f"{name} is ambiguous: it is a path from this folder, and the label of something else. "
        f"Write {here} for the first, or {shlex.quote(other)} for the second."
    )
