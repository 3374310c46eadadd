"""Deletes sources so that no byte of them stays in the store's files, and then checks."""

import re
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import zstandard

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store import catalog, folders, retrievals
from ctxtop.core.search.store.copies import Copy, find_copies
from ctxtop.core.search.store.database import DiskFull, connected, reading, structural_problems, when_free
from ctxtop.core.search.store.passages import chunk_texts, compact_words, unpack
from ctxtop.core.search.store.selection import Selection
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.writer import transaction

READER_WAIT = 30
_MARKERS = 10
_PLAIN_TABLES = ("sqlite_master", "sources", "folders", "links", "facts")


@dataclass(frozen=True, slots=True)
class PurgePlan:
    sources: tuple[Source, ...]
    copies: tuple[Copy, ...]  # That will remain.
    selection: Selection
    stores: tuple[Store, ...]  # All of the project's.


class Receipt(NamedTuple):
    removed: tuple[Source, ...]
    copies: tuple[Copy, ...]
    problems: tuple[str, ...]
    markers: int  # Words and digests that only the removed sources had, looked for in every byte.
    bytes_scanned: int
    sources_left: int

    @property
    def verified(self) -> bool:
        return not self.problems


class _Proof(NamedTuple):
    problems: list[str]
    markers: int
    bytes_scanned: int


def plan_for(selection: Selection, stores: Sequence[Store], others: Sequence[Store] = ()) -> PurgePlan:
    """What would go, and what copies would remain in the project's `stores` and in `others`."""
    sources: list[Source] = []
    for store, entries in selection.items():
        with store.reading() as db:
            sources += (catalog.describe(db, entry) for entry in entries)
    copies = find_copies(selection, stores, others) if sources else []
    return PurgePlan(tuple(sources), tuple(copies), selection, tuple(stores))


def carry_out(
    plan: PurgePlan, *, progress: OnProgress | None = None, cancelled: IsCancelled | None = None
) -> Receipt:
    """Removes what the plan lists and nothing newer. Cancelling works until the first deletion is saved."""
    proofs = []
    for store, entries in plan.selection.items():
        proofs.append(_purge_store(store, [entry.id for entry in entries], Job(progress, cancelled)))
        cancelled = None
    left = 0
    for store in plan.stores:
        with store.reading() as db:
            left += db.execute("SELECT count(*) FROM sources").fetchone()[0]
    return Receipt(
        removed=plan.sources,
        copies=plan.copies,
        problems=tuple(problem for proof in proofs for problem in proof.problems),
        markers=sum(proof.markers for proof in proofs),
        bytes_scanned=sum(proof.bytes_scanned for proof in proofs),
        sources_left=left,
    )


def _purge_store(store: Store, ids: list[int], job: Job) -> _Proof:
    with reading(store.path) as db:
        markers = _sample(db, ids)
    try:
        _delete(store, ids, job)
        job = Job(job.progress)
        problems = _scrub(store, job)
    except DiskFull as error:
        with reading(store.path) as db:
            left = {entry.id for entry in catalog.entries(db)}
        if left >= set(ids) and left - set(ids):
            raise DiskFull(f"{error} Nothing was deleted. `ctxtop purge --all` needs no space.") from error
        problems = [
            f"the disk is too full to rewrite {store.path}; run `ctxtop purge` again when there is room"
        ]
        if left <= set(ids):
            remove_files(store)
            problems = []
    job.step("Verifying")
    return _verify(store, markers, problems)


def remove_files(store: Store) -> None:
    """Deletes a whole store. That needs no free space, but does not wait for other writers."""
    for ending in ("-wal", "", "-shm"):
        Path(f"{store.path}{ending}").unlink(missing_ok=True)
    shutil.rmtree(retrievals.log_folder(store.path), ignore_errors=True)
    with suppress(OSError):
        store.path.parent.rmdir()


def finish_interrupted(store: Store, progress: OnProgress | None = None) -> bool:
    """Scrubs the file if a purge was stopped after it saved its deletion. Says whether one was."""
    with reading(store.path) as db:
        pending = bool(db.execute("SELECT 1 FROM unscrubbed").fetchone())
    try:
        if pending and (problems := _scrub(store, Job(progress))):
            raise CtxtopError(f"An earlier purge is not finished: {problems[0]}.")
    except DiskFull:  # It stays pending, and must not stand in the way of `purge --all`.
        return False
    return pending


def tidy(store: Store, job: Job) -> tuple[str, ...]:
    """Before each write: deletes what has expired, and finishes an interrupted purge. Returns the labels."""
    with reading(store.path) as db:
        expired = catalog.entries(db, "expires_at <= ?", time.time())
        pending = db.execute("SELECT 1 FROM unscrubbed").fetchone()
    if expired:
        _delete(store, [entry.id for entry in expired], job)
    if expired or pending:
        with suppress(DiskFull):  # It stays pending, and the write may still fit.
            _scrub(store, job)
    return () if store.agent else tuple(entry.name for entry in expired)


def _delete(store: Store, ids: Sequence[int], job: Job) -> None:
    with transaction(store, job) as writer:
        doomed = catalog.entries(writer.db, f"id IN ({','.join(map(str, ids))})")
        writer.delete(ids)
        job.step("Compacting the index")
        compact_words(writer.db)
        folders.leave_out(writer.db, doomed)
        writer.db.execute("INSERT INTO unscrubbed DEFAULT VALUES")


def _scrub(store: Store, job: Job) -> list[str]:
    """Rewrites the file from its live rows, empties the write-ahead log, and drops deleted sources' logs."""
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
            live = {str(source) for (source,) in db.execute("SELECT id FROM sources")}
            for log in logs:
                if log.name not in live:
                    log.unlink(missing_ok=True)
            when_free(db, f"DELETE FROM unscrubbed WHERE id <= {upto or 0}", job)
    except DiskFull:
        raise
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


def _sample(db: sqlite3.Connection, ids: list[int]) -> set[bytes]:
    """Long words from the start, middle and end of what is going, and its digests."""
    chosen = f"({','.join(map(str, ids))})"
    chunks = [chunk for (chunk,) in db.execute(f"SELECT id FROM chunks WHERE source IN {chosen} ORDER BY id")]
    middle = len(chunks) // 2
    words: set[bytes] = set()
    with suppress(zstandard.ZstdError):  # A damaged source can still be deleted.
        for _, text in chunk_texts(db, {*chunks[:64], *chunks[middle : middle + 64], *chunks[-64:]}):
            words.update(re.findall(rb"(?<![a-z0-9])[a-z][a-z0-9]{7,39}(?![a-z0-9])", text))
    digests = db.execute(f"SELECT sha256 FROM sources WHERE id IN {chosen} LIMIT 2")
    longest = sorted(words, key=lambda word: (-len(word), word))[: 10 * _MARKERS]
    return {*longest, *(digest.encode() for (digest,) in digests)}


def _verify(store: Store, markers: set[bytes], problems: list[str]) -> _Proof:
    """Looks for the markers in every byte of the store's folder."""
    with reading(store.path) as db:
        rest = repr([db.execute(f"SELECT * FROM {table}").fetchall() for table in _PLAIN_TABLES]).encode()
        markers = _absent_from(rest + b"SQLite format 3 retrievals search", markers)
        # What other sources hold is no evidence. Their index names most of it at once.
        unused = (each for each in sorted(markers, key=len, reverse=True) if not _is_still_used(db, each))
        markers = set(islice(unused, _MARKERS))
        files = list(_scan_files(store.path.parent, markers))
        if found := {marker for _, _, held in files for marker in held}:
            for (data,) in db.execute("SELECT data FROM blocks"):
                innocent = found - _absent_from(b"\n".join(unpack(data)), found)
                found, markers = found - innocent, markers - innocent
        problems += [f"{name} still holds some of the text" for name, _, held in files if held & found]
        problems += structural_problems(db, "quick_check")
    return _Proof(problems, len(markers), sum(size for _, size, _ in files))


def _is_still_used(db: sqlite3.Connection, word: bytes) -> bool:
    query = "SELECT 1 FROM words CROSS JOIN chunks ON chunks.id = docid WHERE words MATCH ? LIMIT 1"
    return bool(db.execute(query, (word.decode(),)).fetchone())


def _absent_from(text: bytes, markers: set[bytes]) -> set[bytes]:
    """Without its ends, since the bytes beside a stored word can look like letters by chance."""
    text = text.lower()
    return {marker for marker in markers if marker[1:-1] not in text}


def _scan_files(folder: Path, markers: set[bytes]) -> Iterator[tuple[str, int, set[bytes]]]:
    """Each file's name and size, and the markers that it holds.

    Another process does the reading: closing a file here would drop the locks that this
    process holds on the database.
    """
    import json
    import subprocess
    import sys

    script = Path(__file__).with_name("residue.py")
    words = [marker.decode() for marker in markers]
    done = subprocess.run([sys.executable, "-P", script, folder, *words], capture_output=True, check=False)
    if done.returncode:
        raise CtxtopError(f"The sources were deleted, but the files in {folder} could not be checked.")
    for name, size, found in json.loads(done.stdout):
        yield name, size, {word.encode() for word in found}
