"""Finds the files that have changed, and the new files of indexed folders. `refresh` stores them."""

import os
import sqlite3
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.store import catalog, folders
from ctxtop.core.search.store.catalog import SourceRow, Terms
from ctxtop.core.search.store.files import TOO_LARGE, is_text, size_of
from ctxtop.core.search.store.folders import Folder
from ctxtop.core.search.store.ignore import IGNORE_FILES, PRIVATE_LIST, is_private
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.walk import walk


class Stale(NamedTuple):
    """A file whose present text a search cannot see."""

    name: str
    reason: str


class Pending(NamedTuple):
    """A file that is to be stored."""

    path: Path
    label: str
    terms: Terms
    size: int
    stored: SourceRow | None = None  # None for a new file.

    @property
    def new_bytes(self) -> int:
        return abs(self.size - (self.stored.size if self.stored else 0))

    def stale(self, why: str) -> Stale:
        return Stale(self.label, f"{'changed' if self.stored else 'new'}; {why}")


class Survey:
    """What has to be done, found without taking the write lock."""

    def __init__(self) -> None:
        self.pending: list[Pending] = []
        self.stale: list[Stale] = []
        self.looks: list[tuple[Folder, dict[Path, str | None]]] = []
        self.unfinished: set[Path] = set()  # Folders that the next search must look into again.

    @property
    def needs_writing(self) -> bool:
        return bool(self.pending or self.looks)


def survey_files(
    store: Store,
    db: sqlite3.Connection,
    *,
    only: Collection[int] | None = None,
    cancelled: IsCancelled | None = None,
) -> Survey:
    """Finds the new files, and the changed ones: all of them, or those of the sources in `only`.

    `db` is from `store.reading`. In an agent's view, no file is read or named that the agent may not read.
    """
    survey, job = Survey(), Job(None, cancelled)
    scope = "" if only is None else f"AND id IN {catalog.sql_list(only)}"
    # From the whole table, so that an agent's rules are consulted only for the few files that differ.
    rows = db.execute(
        f"""SELECT id, file_path, file_stamp FROM main.sources
        WHERE +file_path NOT NULL AND NOT superseded {scope}"""
    )
    new_rules = []
    for source in [source for source, path, stamp in rows if catalog.may_differ(path, stamp)]:
        job.check()
        for entry in catalog.entries(db, "id = ?", source):
            assert entry.file_path
            path = Path(os.fsdecode(entry.file_path))
            if path.name in IGNORE_FILES:
                new_rules.append(bytes(path.parent))
            if not entry.expired:
                _note_changed(survey, entry, path)
    for link, target in folders.moved_links(db):  # It could lead anywhere now, so it is not followed.
        if store.may_read(link) and store.may_read(target):
            survey.stale.append(
                Stale(store.label_of(link), f"the link now leads to {store.label_of(target)}")
            )
    watched = folders.watched(db)
    names = {(folder.path, folder.prefix) for folder in watched}
    rules_changed = tuple(new_rules)
    for folder in watched:
        if catalog.may_differ(folder.path, folder.stamp) or folder.path.startswith(rules_changed):
            job.check()
            _look_into(survey, store, db, folder, names)
    return survey


def _note_changed(survey: Survey, entry: SourceRow, path: Path) -> None:
    size = size_of(path)
    terms = Terms(expires_at=entry.expires_at, audience=entry.audience, disposable=True)
    pending = Pending(path, entry.label, terms, 0 if isinstance(size, str) else size, entry)
    if path.resolve() != path:  # It could lead anywhere, and nobody asked for that file.
        survey.stale.append(pending.stale("a symbolic link has taken its place"))
    elif isinstance(size, str):
        survey.stale.append(pending.stale(size))
    elif not is_private(path):
        survey.pending.append(pending)
    elif catalog.file_state(entry) == "changed":
        survey.stale.append(pending.stale(f"ignored by {PRIVATE_LIST}"))


def _look_into(
    survey: Survey, store: Store, db: sqlite3.Connection, folder: Folder, watched: set[tuple[bytes, str]]
) -> None:
    """Notes a folder's new files, and those of its new folders."""
    root = Path(os.fsdecode(folder.path))
    if not _may_enter(root):
        return

    def known(path: bytes) -> bool:
        return (path, folder.prefix) in watched or _was_stored(db, path)

    stamps: dict[Path, str | None] = {}
    for path in walk(root, data_home().resolve(), stamps=stamps, known=known):
        if not isinstance(path, Path):
            continue
        if not store.may_read(path):
            survey.unfinished.add(path.parent)
        elif isinstance(size := size_of(path), int):
            label = store.label_of(path, folder.prefix)
            survey.pending.append(Pending(path, label, terms_in(folder), size))
        elif size == TOO_LARGE:
            survey.unfinished.add(path.parent)
            survey.stale.append(Stale(store.label_of(path, folder.prefix), f"new; {size}"))
    survey.looks.append((folder, stamps))


def unwatched_files(
    store: Store, db: sqlite3.Connection, only: Collection[int] | None, most: int
) -> Iterator[tuple[Path, list[Path]]]:
    """The folders that are no longer watched, each with at `most` so many text files that were never stored.

    With `only`, just in the folders of those sources. An agent is given only what it may read.
    """
    if not (unwatched := folders.unwatched(db)):
        return
    recorded = {path for (path,) in db.execute("SELECT path FROM folders")}
    chosen = catalog.entries(db, f"id IN {catalog.sql_list(only or ())}")

    def known(path: bytes) -> bool:
        return path in recorded or _was_stored(db, path)

    for folder in {folder.path: folder for folder in unwatched}.values():
        root, start = Path(os.fsdecode(folder.path)), catalog.paths_under(folder.path)[0]
        if only is not None and not any((entry.file_path or b"").startswith(start) for entry in chosen):
            continue
        if catalog.may_differ(folder.path, folder.stamp) and _may_enter(root):
            found = (
                each for each in walk(root, data_home().resolve(), known=known) if isinstance(each, Path)
            )
            if files := list(islice(filter(is_text, filter(store.may_read, found)), most)):
                yield root, files


def _may_enter(folder: Path) -> bool:
    return folder.resolve() == folder and not is_private(folder)


def _was_stored(db: sqlite3.Connection, path: bytes) -> bool:
    stored = db.execute("SELECT 1 FROM main.sources WHERE file_path = ?", (path,)).fetchone()
    return bool(stored) or folders.is_purged(db, path)


def terms_in(folder: Folder) -> Terms:
    return Terms(
        expires_at=folder.expires_at, codec=folder.codec, disposable=True, shared=bool(folder.shared)
    )
