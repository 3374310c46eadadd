"""Deletes sources so that no byte of them stays in the store's files. `purge` plans that, and checks it."""

import shutil
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import zstandard

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.store import catalog, exclusions, folders, purged, retrievals
from ctxtop.core.search.store.catalog import SourceRow
from ctxtop.core.search.store.database import DiskFull, connected, reading, when_free
from ctxtop.core.search.store.passages import compact_words
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.writer import transaction

_READER_WAIT_SECONDS = 30


def delete_sources(
    store: Store, ids: Sequence[int], job: Job, purged_paths: Sequence[bytes] | None = None
) -> None:
    """Saves the deletion, with a mark that the file has yet to be scrubbed.

    A purge gives the paths that it was asked for. The folders among them are watched no longer. It leaves no
    record of their names, nor of any folder once the store is empty.
    """
    with transaction(store, job) as writer:
        db = writer.db
        doomed = catalog.entries(db, f"id IN {catalog.sql_list(ids)}")
        if purged_paths is not None:
            _remember_texts(db, doomed)
        writer.delete(ids)
        job.step("Compacting the index")
        compact_words(db)
        files = {source.file_path for source in doomed if source.file_path}
        purged.add_paths(db, files)
        folders.stop_watching_emptied(db, files)
        if not store.agent:  # It sees only a part of a folder, and has no say in the rest.
            purged.add_paths(db, [path for path in purged_paths or () if folders.forget(db, path)])
        if purged_paths is not None and not catalog.count(db):
            folders.forget_all(db)
        folders.forget_unused(db)
        if not db.execute("SELECT 1 FROM folders").fetchone():
            purged.forget_all(db)  # Nothing could bring it back.
        exclusions.forget_outdated(db)
        exclusions.record_ignored(db)
        db.execute("INSERT INTO unscrubbed DEFAULT VALUES")


def _remember_texts(db: sqlite3.Connection, sources: Sequence[SourceRow]) -> None:
    for source in sources:
        if source.file_path:
            with suppress(zstandard.ZstdError):  # A damaged source can still be deleted.
                purged.add_text(db, source, next(catalog.stored_bytes(db, source.id, 0, source.size), b""))


def needs_scrubbing(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM unscrubbed").fetchone())


def scrub(store: Store, job: Job) -> str | None:
    """Rewrites the file from its live rows, empties the write-ahead log, and drops deleted sources' logs.

    Returns what stood in the way, if anything did. Raises `DiskFull`.
    """
    job.step("Scrubbing the file")
    try:
        with connected(store.path) as db:
            (upto,) = db.execute("SELECT max(id) FROM unscrubbed").fetchone()
            when_free(db, "VACUUM", job)
            if not _empty_log(db, job):
                return "another program is still reading the store; run `ctxtop purge` again when it is done"
            logs = list(retrievals.log_folder(store.path).glob("*"))
            live = {str(source) for (source,) in db.execute("SELECT id FROM sources")}
            for log in logs:
                if log.name not in live:
                    log.unlink(missing_ok=True)
            when_free(db, f"DELETE FROM unscrubbed WHERE id <= {upto or 0}", job)
    except DiskFull:
        raise
    except CtxtopError as error:
        return f"the file could not be rewritten; run `ctxtop purge` again. {str(error).rstrip('.')}"
    return None


def _empty_log(db: sqlite3.Connection, job: Job) -> bool:
    deadline = time.monotonic() + _READER_WAIT_SECONDS
    db.execute("PRAGMA busy_timeout = 200")
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            return False
        job.step("Waiting for readers")
        time.sleep(0.01)
    return True


def tidy(store: Store, job: Job) -> tuple[str, ...]:
    """Before each write: deletes what has expired, and finishes an interrupted purge. Returns the labels."""
    if not store.path.exists():
        return ()
    with reading(store.path) as db:
        expired = catalog.entries(db, "expires_at <= ?", time.time())
        pending = needs_scrubbing(db)
    if expired:
        delete_sources(store, [entry.id for entry in expired], job)
    if expired or pending:
        with suppress(DiskFull):  # It stays pending, and the write may still fit.
            scrub(store, job)
    return () if store.agent else tuple(entry.name for entry in expired)


def remove_files(store: Store) -> None:
    """Deletes a whole store. That needs no free space, but does not wait for other writers."""
    for ending in ("-wal", "", "-shm"):
        Path(f"{store.path}{ending}").unlink(missing_ok=True)
    shutil.rmtree(retrievals.log_folder(store.path), ignore_errors=True)
    with suppress(OSError):
        store.path.parent.rmdir()
