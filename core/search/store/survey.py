"""Finds the files that have changed, and the new files of indexed folders. `refresh` stores them."""

import os
import sqlite3
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.store import catalog, exclusions, folders, purged
from ctxtop.core.search.store.catalog import SourceRow, Terms
from ctxtop.core.search.store.exclusions import IgnoredPaths
from ctxtop.core.search.store.folders import Folder
from ctxtop.core.search.store.ignore import is_private, walk
from ctxtop.core.search.store.reading import TOO_LARGE, is_text, size_of
from ctxtop.core.search.store.store import Store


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
        self.rules_changed = False  # An ignore file has.

    @property
    def needs_writing(self) -> bool:
        return bool(self.pending or self.looks or self.rules_changed)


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
    survey = Survey()
    job = Job(None, cancelled)
    scope = "" if only is None else f"AND id IN {catalog.sql_list(only)}"
    files = db.execute(
        f"""SELECT id, file_path, file_stamp FROM main.sources
        WHERE +file_path NOT NULL AND NOT superseded {scope}"""
    ).fetchall()
    watched = folders.watched(db)
    ignored = IgnoredPaths(db)
    survey.rules_changed = bool(files or watched) and ignored.rules_changed
    # An agent's rules are consulted only for the few files that differ.
    changed = [
        source
        for source, path, stamp in files
        if catalog.may_differ(path, stamp) and path not in ignored.stored
    ]
    for source in changed:
        job.check()
        for entry in catalog.entries(db, "id = ?", source):
            if not entry.expired:
                _note_changed(survey, entry)
    for link, target in folders.moved_links(db):  # It could lead anywhere now, so it is not followed.
        if store.may_read(link) and store.may_read(target):
            reason = f"the link now leads to {store.label_of(target)}"
            survey.stale.append(Stale(store.label_of(link), reason))
    new_files = _NewFiles(store, db, ignored)
    names = {(folder.path, folder.prefix) for folder in watched}
    for folder in watched:
        if survey.rules_changed or new_files.may_be_in(folder):
            job.check()
            _look_into(survey, store, new_files, folder, names)
    return survey


class _NewFiles:
    """Finds the files of indexed folders that were neither stored nor purged."""

    def __init__(self, store: Store, db: sqlite3.Connection, ignored: IgnoredPaths) -> None:
        self._store = store
        self._db = db
        self._ignored = ignored
        refused = exclusions.refused_files(db)
        changed = {path for path, stamp in refused.items() if catalog.may_differ(path, stamp)}
        self._folders_to_retry = {os.path.dirname(path) for path in changed}

    def may_be_in(self, folder: Folder) -> bool:
        return folder.path in self._folders_to_retry or catalog.may_differ(folder.path, folder.stamp)

    def under(
        self, root: Path, is_recorded: Callable[[bytes], bool], stamps: dict[Path, str | None] | None = None
    ) -> Iterator[Path]:
        """Subfolders that are recorded have a turn of their own. `stamps` receives those that are entered."""
        if root.resolve() != root or self._ignored.reason(root, is_folder=True):
            return
        if self._store.agent and is_private(root):
            return
        found = walk(
            root,
            data_home().resolve(),
            stamps=stamps,
            known=lambda path: is_recorded(path) or self._was_stored(path),
            inherited=self._ignored.rules_above(root),
        )
        yield from (path for path in found if isinstance(path, Path))

    def _was_stored(self, path: bytes) -> bool:
        stored = self._db.execute("SELECT 1 FROM main.sources WHERE file_path = ?", (path,)).fetchone()
        return bool(stored) or purged.has_path(self._db, path)


def _note_changed(survey: Survey, entry: SourceRow) -> None:
    assert entry.file_path
    path = Path(os.fsdecode(entry.file_path))
    size = size_of(path)
    terms = Terms(expires_at=entry.expires_at, audience=entry.audience, disposable=True)
    pending = Pending(path, entry.label, terms, 0 if isinstance(size, str) else size, entry)
    if path.resolve() != path:  # It could lead anywhere, and nobody asked for that file.
        survey.stale.append(pending.stale("a symbolic link has taken its place"))
    elif isinstance(size, str):
        survey.stale.append(pending.stale(size))
    else:
        survey.pending.append(pending)


def _look_into(
    survey: Survey, store: Store, new_files: _NewFiles, folder: Folder, watched: set[tuple[bytes, str]]
) -> None:
    """Notes a folder's new files, and those of its new folders."""
    root = Path(os.fsdecode(folder.path))
    stamps: dict[Path, str | None] = {}
    for path in new_files.under(root, lambda path: (path, folder.prefix) in watched, stamps):
        label = store.label_of(path, folder.prefix)
        if not store.may_read(path):
            survey.unfinished.add(path.parent)
        elif isinstance(size := size_of(path), int):
            survey.pending.append(Pending(path, label, terms_in(folder), size))
        elif size == TOO_LARGE:
            survey.unfinished.add(path.parent)
            survey.stale.append(Stale(label, f"new; {size}"))
    if stamps:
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
    new_files = _NewFiles(store, db, IgnoredPaths(db))
    for folder in {folder.path: folder for folder in unwatched}.values():
        start = catalog.paths_under(folder.path)[0]
        if only is not None and not any((entry.file_path or b"").startswith(start) for entry in chosen):
            continue
        if new_files.may_be_in(folder):
            root = Path(os.fsdecode(folder.path))
            readable = filter(store.may_read, new_files.under(root, recorded.__contains__))
            if files := list(islice(filter(is_text, readable), most)):
                yield root, files


def terms_in(folder: Folder) -> Terms:
    return Terms(
        expires_at=folder.expires_at, codec=folder.codec, disposable=True, shared=bool(folder.shared)
    )
