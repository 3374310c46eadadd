"""Brings changed files, and the new files of indexed folders, up to date before a search."""

import os
import sqlite3
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.store import catalog, folders
from ctxtop.core.search.store.catalog import SourceRow, Terms
from ctxtop.core.search.store.database import Unwritable
from ctxtop.core.search.store.files import TOO_LARGE, size_of
from ctxtop.core.search.store.folders import Folder
from ctxtop.core.search.store.ignore import IGNORE_FILES, PRIVATE_LIST, is_private
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.walk import walk

if TYPE_CHECKING:  # Most searches find nothing to store, and should not wait for the writer's imports.
    from ctxtop.core.search.store.writer import Writer

# What one search spends on this. The rest is named in its reply, and the next search goes on with it.
QUICK_BYTES = 32_000_000
QUICK_SECONDS = 2
_LARGEST_TO_COMPARE = 1_000_000_000  # A file that has grown is read from its start, to check that it has.
_PATIENCE_SECONDS = 1

_TOO_MUCH = "too much to index during a search"


class Stale(NamedTuple):
    """A file whose present text a search cannot see."""

    name: str
    reason: str


class _Pending(NamedTuple):
    path: Path
    label: str
    terms: Terms
    size: int
    stored: SourceRow | None = None  # None for a new file.

    def stale(self, why: str) -> Stale:
        return Stale(self.label, f"{'changed' if self.stored else 'new'}; {why}")


class Survey:
    """What has to be done, found without taking the write lock."""

    def __init__(self) -> None:
        self.pending: list[_Pending] = []
        self.stale: list[Stale] = []
        self.looks: list[tuple[Folder, dict[Path, str | None]]] = []
        self.unfinished: set[Path] = set()  # Folders that the next search must look into again.

    @property
    def needs_writing(self) -> bool:
        return bool(self.pending or self.looks)


def bring_up_to_date(store: Store, survey: Survey, cancelled: IsCancelled | None = None) -> list[Stale]:
    """Stores what a survey found, and returns the files that are still not current.

    A refreshed source keeps its label, audience and deadline.
    """
    if not survey.needs_writing:
        return survey.stale
    from ctxtop.core.search.store.writer import transaction

    try:
        with transaction(store, Job(None, cancelled), _PATIENCE_SECONDS) as writer:
            stale = list(_store(writer, survey))
            still_watched = {(folder.path, folder.prefix) for folder in folders.watched(writer.db)}
            for folder, stamps in survey.looks:
                if (folder.path, folder.prefix) in still_watched:
                    seen = {path: None if path in survey.unfinished else at for path, at in stamps.items()}
                    folders.watch(writer.db, seen, folder.prefix, _terms_in(folder))
    except (Unwritable, OSError):
        stale = [
            each.stale("the store cannot be written to now")
            for each in survey.pending
            if each.stored is None or catalog.file_state(each.stored) == "changed"
        ]
    return survey.stale + stale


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
    scope = "" if only is None else f"AND id IN ({','.join(map(str, only))})"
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
    pending = _Pending(path, entry.label, terms, 0 if isinstance(size, str) else size, entry)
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
    if root.resolve() != root or is_private(root):
        return

    def known(path: bytes) -> bool:
        stored = db.execute("SELECT 1 FROM main.sources WHERE file_path = ?", (path,)).fetchone()
        return bool(stored) or (path, folder.prefix) in watched or folders.is_purged(db, path)

    stamps: dict[Path, str | None] = {}
    for path in walk(root, data_home().resolve(), stamps=stamps, known=known):
        if not isinstance(path, Path):
            continue
        if not store.may_read(path):
            survey.unfinished.add(path.parent)
        elif isinstance(size := size_of(path), int):
            label = store.label_of(path, folder.prefix)
            survey.pending.append(_Pending(path, label, _terms_in(folder), size))
        elif size == TOO_LARGE:
            survey.unfinished.add(path.parent)
            survey.stale.append(Stale(store.label_of(path, folder.prefix), f"new; {size}"))
    survey.looks.append((folder, stamps))


def _terms_in(folder: Folder) -> Terms:
    return Terms(expires_at=folder.expires_at, codec=folder.codec, disposable=True)


def _store(writer: "Writer", survey: Survey) -> Iterator[Stale]:
    """Stores the files that bring the fewest new bytes first, and yields those that it had to leave."""
    from ctxtop.core.search.store.ingest import store_file
    from ctxtop.core.search.store.writer import Refused

    deadline = time.monotonic() + QUICK_SECONDS
    for each in sorted(
        survey.pending, key=lambda each: abs(each.size - (each.stored.size if each.stored else 0))
    ):
        if _overtaken(writer, each):
            continue
        writer.room = QUICK_BYTES - writer.written
        try:
            if time.monotonic() > deadline or each.size > _LARGEST_TO_COMPARE:
                raise Refused(TOO_LARGE)
            if (current := writer.current(each.label)) and current.file_path != bytes(each.path):
                raise Refused("another source has its label")
            store_file(writer, each.path, each.label, each.terms, trusted=False)
        except Refused as refusal:
            reason = _TOO_MUCH if str(refusal) == TOO_LARGE else str(refusal)
            # A file that `index` would have skipped too is a gap only if an older text of it is stored.
            skipped = reason in ("binary file", "credential file")
            if not skipped or (each.stored and catalog.file_state(each.stored) == "changed"):
                survey.unfinished.add(each.path.parent)
                yield each.stale(reason)


def _overtaken(writer: "Writer", each: _Pending) -> bool:
    """Whether the file was purged since the survey, or stored for somebody else."""
    if current := writer.current(each.label):
        return current.file_path == bytes(each.path) and current.audience != each.terms.audience
    if each.stored:
        return True
    return folders.is_purged(writer.db, bytes(each.path)) or not folders.covers(writer.db, each.path)
