"""Deletes sources so that no byte of them stays in the store's files, and then checks."""

import os
import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import zstandard

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store import catalog, folders, retrievals
from ctxtop.core.search.store.addresses import unknown
from ctxtop.core.search.store.catalog import SourceRow
from ctxtop.core.search.store.database import connected, reading, structural_problems, when_free
from ctxtop.core.search.store.passages import compact_words, unpack
from ctxtop.core.search.store.store import FILE_NAME, Store
from ctxtop.core.search.store.writer import transaction

_PLAIN_TABLES = ("sqlite_master", "sources", "folders", "facts")
_MARKERS = 8
READER_WAIT = 30


@dataclass(frozen=True, slots=True)
class Copy:
    """A copy that this purge does not touch."""

    source: str
    where: str
    kind: str


@dataclass(frozen=True, slots=True)
class PurgePlan:
    sources: tuple[Source, ...]
    copies: tuple[Copy, ...]
    ids: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Receipt:
    removed: tuple[Source, ...]
    copies: tuple[Copy, ...]
    verified: bool
    problems: tuple[str, ...]
    markers: int  # Words and digests that only the removed sources had, looked for in every byte.
    bytes_scanned: int
    sources_left: int


def preview(
    store: Store, labels: Sequence[str] = (), *, everything: bool = False, expired: bool = False
) -> PurgePlan:
    """What would go. A label takes its earlier versions with it."""
    with reading(store.path) as db:
        stored = catalog.entries(db)
        chosen = {entry.id: entry for entry in stored if everything or (expired and entry.expired)}
        for label in labels:
            if not (versions := catalog.named(db, label)):
                raise unknown(label)
            chosen |= {entry.id: entry for entry in versions}
        doomed = list(chosen.values())
        kept = [entry for entry in stored if entry.id not in chosen]
        sources = tuple(catalog.describe(db, entry) for entry in doomed)
    return PurgePlan(sources, tuple(dict.fromkeys(_copies(store, doomed, kept))), tuple(chosen))


def _copies(store: Store, doomed: list[SourceRow], kept: list[SourceRow]) -> Iterator[Copy]:
    for entry in doomed:
        if entry.file_path and os.path.exists(entry.file_path):
            yield Copy(entry.label, catalog.storable(os.fsdecode(entry.file_path)), "the original file")
        if entry.origin:
            yield Copy(entry.label, entry.origin, "where it came from")
        if reads := len(retrievals.read(store.path, entry.id)):
            yield Copy(entry.label, "the transcript of any agent that read it", f"retrievals: {reads}")
    labels = {key: entry.label for entry in doomed for key in (entry.sha256, entry.file_path) if key}
    elsewhere = [(entry, "another source in this store") for entry in kept]
    for path in store.path.parents[1].glob(f"*/{FILE_NAME}") if store.project and doomed else ():
        if path != store.path:
            with suppress(CtxtopError), reading(path) as db:
                elsewhere += [(entry, f"in the store {path}") for entry in catalog.entries(db)]
    for entry, kind in elsewhere:
        if label := labels.get(entry.sha256) or labels.get(entry.file_path or ""):
            yield Copy(label, entry.name, kind)


def purge(
    store: Store, plan: PurgePlan, *, progress: OnProgress | None = None, cancelled: IsCancelled | None = None
) -> Receipt:
    """Removes what the plan lists and nothing newer. Cancelling works until the deletion is saved."""
    if not plan.ids:
        return Receipt((), (), True, (), 0, 0, len(store.sources()))
    markers = _delete(store, plan.ids, Job(progress, cancelled))
    job = Job(progress)
    problems = _scrub(store, job)
    job.step("Verifying")
    scanned = 0
    for path, size, found in _scan_files(store.path.parent, markers):
        scanned += size
        if found:
            problems.append(f"{path} still holds some of the text")
    with reading(store.path) as db:
        problems += structural_problems(db, "quick_check")
        left = len(catalog.entries(db))
    return Receipt(plan.sources, plan.copies, not problems, tuple(problems), len(markers), scanned, left)


def finish_interrupted(store: Store, progress: OnProgress | None = None) -> bool:
    """Scrub the file if a purge was stopped after it saved its deletion. Says whether one was."""
    with reading(store.path) as db:
        pending = bool(db.execute("SELECT 1 FROM unscrubbed").fetchone())
    if pending and (problems := _scrub(store, Job(progress))):
        raise CtxtopError(f"An earlier purge is not finished: {problems[0]}.")
    return pending


def tidy(store: Store, job: Job) -> tuple[str, ...]:
    """Before each write: delete what has expired, and finish an interrupted purge. Returns the labels."""
    with reading(store.path) as db:
        expired = catalog.entries(db, "expires_at <= ?", time.time())
        pending = db.execute("SELECT 1 FROM unscrubbed").fetchone()
    if expired:
        _delete(store, [entry.id for entry in expired], job)
    if expired or pending:
        _scrub(store, job)
    return tuple(entry.name for entry in expired)


def _delete(store: Store, ids: Sequence[int], job: Job) -> set[bytes]:
    """Returns words and digests that the store no longer has any reason to hold."""
    chosen = f"({','.join(map(str, ids))})"
    with transaction(store, job) as writer:
        db = writer.db
        markers = _sample(db, chosen)
        doomed = catalog.entries(db, f"id IN {chosen}")
        writer.delete(ids)
        compact_words(db)
        folders.leave_out(db, doomed)
        db.execute("INSERT INTO unscrubbed DEFAULT VALUES")
        rest = [db.execute(f"SELECT * FROM {table}").fetchall() for table in _PLAIN_TABLES]
        markers = _absent_from(repr(rest).encode() + b"SQLite format 3 retrievals search", markers)
        for (data,) in db.execute("SELECT data FROM blocks"):
            markers = _absent_from(b"\n".join(unpack(data)), markers)
    return markers


def _sample(db: sqlite3.Connection, chosen: str) -> set[bytes]:
    """Long words from the start, middle and end of what is going, and its digests."""
    blocks = [first for (first,) in db.execute(f"SELECT id FROM blocks WHERE source IN {chosen} ORDER BY id")]
    words: set[bytes] = set()
    for first in {blocks[0], blocks[len(blocks) // 2], blocks[-1]} if blocks else ():
        with suppress(zstandard.ZstdError):  # A damaged source can still be deleted.
            (data,) = db.execute("SELECT data FROM blocks WHERE id = ?", (first,)).fetchone()
            words.update(re.findall(rb"[a-z][a-z0-9]{7,39}", b"\n".join(unpack(data))))
    digests = db.execute(f"SELECT sha256 FROM sources WHERE id IN {chosen} LIMIT 2")
    longest = sorted(words, key=lambda word: (-len(word), word))[:_MARKERS]
    return {*longest, *(digest.encode() for (digest,) in digests)}


def _absent_from(text: bytes, markers: set[bytes]) -> set[bytes]:
    """Without its ends, since the bytes beside a stored word can look like letters by chance."""
    text = text.lower()
    return {marker for marker in markers if marker[1:-1] not in text}


def _scrub(store: Store, job: Job) -> list[str]:
    """Rewrite the file from its live rows, empty the write-ahead log, and drop deleted sources' logs."""
    job.step("Scrubbing the file")
    try:
        with connected(store.path) as db:
            (upto,) = db.execute("SELECT max(id) FROM unscrubbed").fetchone()
            when_free(db, "VACUUM", job)
            if not _empty_log(db, job):
                return [
                    "another program is still reading the store; run `ctxtop purge` again when it is done"
                ]
            logs = list(retrievals.log_folder(store.path).glob("*"))
            live = {str(entry.id) for entry in catalog.entries(db)}
            for log in logs:
                if log.name not in live:
                    log.unlink(missing_ok=True)
            when_free(db, f"DELETE FROM unscrubbed WHERE id <= {upto or 0}", job)
    except CtxtopError as error:
        return [f"the file could not be rewritten; run `ctxtop purge` again. {str(error).rstrip('.')}"]
    return []


def _empty_log(db: sqlite3.Connection, job: Job) -> bool:
    deadline = time.monotonic() + READER_WAIT
    db.execute("PRAGMA busy_timeout = 200")
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            return False
        job.step("Waiting for readers")
        time.sleep(0.01)
    return True


def _scan_files(folder: Path, markers: set[bytes]) -> Iterator[tuple[str, int, bool]]:
    """Each file's path and size, and whether it holds a marker.

    Another process does the reading: closing a file here would drop the locks that this
    process's other threads hold on the database.
    """
    import subprocess
    import sys

    script = Path(__file__).with_name("residue.py")
    words = [marker.decode() for marker in markers]
    done = subprocess.run([sys.executable, "-IS", script, folder, *words], capture_output=True, check=False)
    if done.returncode:
        raise CtxtopError(f"The sources were deleted, but the files in {folder} could not be checked.")
    for line in done.stdout.decode().splitlines():
        size, found, name = line.split(" ", 2)
        yield name, int(size), found == "True"
