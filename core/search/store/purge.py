"""Plans a deletion, carries it out, and checks that no byte of the sources is left."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import zstandard
from msgspec import Struct

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.copies import Copy, find_copies
from ctxtop.core.search.store.database import DiskFull, reading, structural_problems
from ctxtop.core.search.store.deletion import delete_sources, needs_scrubbing, remove_files, scrub
from ctxtop.core.search.store.passages import chunk_texts, unpack
from ctxtop.core.search.store.selection import Selection
from ctxtop.core.search.store.store import Store

_MARKERS = 10
_PLAIN_TABLES = ("sqlite_master", "sources", "folders", "links", "facts")


class PurgePlan(Struct, frozen=True):
    sources: tuple[Source, ...]
    copies: tuple[Copy, ...]  # That will remain.
    selection: Selection
    stores: tuple[Store, ...]  # All of the project's.
    paths: tuple[bytes, ...] = ()  # What the names that were given mean as paths.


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


def plan_for(
    selection: Selection, stores: Sequence[Store], others: Sequence[Store] = (), names: Sequence[str] = ()
) -> PurgePlan:
    """What would go, and what copies would remain in the project's `stores` and in `others`.

    `names` are those that the selection was made from. A folder among them is forgotten with its files.
    """
    sources: list[Source] = []
    for store, entries in selection.items():
        with store.reading() as db:
            sources += (catalog.describe(db, entry) for entry in entries)
    copies = find_copies(selection, stores, others) if sources else []
    paths = tuple(os.fsencode(path) for path in map(catalog.real_path, names) if path)
    return PurgePlan(tuple(sources), tuple(copies), selection, tuple(stores), paths)


def carry_out(
    plan: PurgePlan, *, progress: OnProgress | None = None, cancelled: IsCancelled | None = None
) -> Receipt:
    """Removes what the plan lists and nothing newer. Cancelling works until the first deletion is saved."""
    proofs = []
    for store, entries in plan.selection.items():
        ids = [entry.id for entry in entries]
        proofs.append(_purge_store(store, ids, plan.paths, Job(progress, cancelled)))
        cancelled = None
    left = 0
    for store in plan.stores:
        with store.reading() as db:
            left += catalog.count(db)
    return Receipt(
        removed=plan.sources,
        copies=plan.copies,
        problems=tuple(problem for proof in proofs for problem in proof.problems),
        markers=sum(proof.markers for proof in proofs),
        bytes_scanned=sum(proof.bytes_scanned for proof in proofs),
        sources_left=left,
    )


def finish_interrupted(store: Store) -> bool:
    """Scrubs the file if a purge was stopped after it saved its deletion. Says whether one was."""
    with reading(store.path) as db:
        pending = needs_scrubbing(db)
    try:
        if pending and (problem := scrub(store, Job())):
            raise CtxtopError(f"An earlier purge is not finished: {problem}.")
    except DiskFull:  # It stays pending, and must not stand in the way of `purge --all`.
        return False
    return pending


def _purge_store(store: Store, ids: list[int], paths: Sequence[bytes], job: Job) -> _Proof:
    with reading(store.path) as db:
        markers = _sample(db, ids)
    try:
        delete_sources(store, ids, job, paths)
        job = Job(job.progress)
        problem = scrub(store, job)
    except DiskFull as error:
        problem = _purge_without_space(store, set(ids), error)
    job.step("Verifying")
    return _verify(store, markers, [problem] if problem else [])


def _purge_without_space(store: Store, ids: set[int], error: DiskFull) -> str | None:
    """Removes the store's files if nothing else is in them. Otherwise returns, or raises, the problem."""
    with reading(store.path) as db:
        left = {entry.id for entry in catalog.entries(db)}
    if left > ids:
        raise DiskFull(f"{error} Nothing was deleted. `ctxtop purge --all` needs no space.") from error
    if not left <= ids:
        return f"the disk is too full to rewrite {store.path}; run `ctxtop purge` again when there is room"
    remove_files(store)
    return None


def _sample(db: sqlite3.Connection, ids: list[int]) -> set[bytes]:
    """Long words from the start, middle and end of what is going, and its digests."""
    chosen = catalog.sql_list(ids)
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
        longest_first = sorted(markers, key=len, reverse=True)
        unused = (marker for marker in longest_first if not _is_still_used(db, marker))
        markers = set(islice(unused, _MARKERS))
        files = list(_scan_files(store.path.parent, markers))
        if found := {marker for _, _, held in files for marker in held}:
            for (data,) in db.execute("SELECT data FROM blocks"):
                innocent = found - _absent_from(b"\n".join(unpack(data)), found)
                found -= innocent
                markers -= innocent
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
    process holds on the database. It gets the markers through a pipe, since any user can list its arguments.
    """
    command = [sys.executable, "-P", str(Path(__file__).with_name("residue.py")), str(folder)]
    done = subprocess.run(command, input=b" ".join(markers), capture_output=True, check=False)
    if done.returncode:
        raise CtxtopError(f"The sources were deleted, but the files in {folder} could not be checked.")
    for name, size, found in json.loads(done.stdout):
        yield name, size, {word.encode() for word in found}
