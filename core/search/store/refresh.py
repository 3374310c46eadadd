"""Stores what a survey found, as far as that can be done while a search waits."""

import sqlite3
import time
from collections.abc import Iterator

from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.search.store import catalog, exclusions, folders, purged
from ctxtop.core.search.store.database import Unwritable
from ctxtop.core.search.store.ingest import LASTING_REFUSALS, store_file
from ctxtop.core.search.store.reading import TOO_LARGE
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.survey import Pending, Stale, Survey, terms_in
from ctxtop.core.search.store.writer import Refused, Writer, transaction

# What one search spends on this. The rest is named in its reply, and the next search goes on with it.
QUICK_BYTES = 32_000_000
QUICK_SECONDS = 2
_LARGEST_TO_COMPARE = 1_000_000_000  # A file that has grown is read from its start, to check that it has.
_PATIENCE_SECONDS = 1

_TOO_MUCH = "too much to index during a search"


def bring_up_to_date(store: Store, survey: Survey, cancelled: IsCancelled | None = None) -> list[Stale]:
    """Stores what a survey found, and returns the files that are still not current.

    A refreshed source keeps its label, audience and deadline.
    """
    if not survey.needs_writing:
        return survey.stale
    try:
        with transaction(store, Job(None, cancelled), _PATIENCE_SECONDS) as writer:
            stale = list(_store(writer, survey))
            _record_looks(writer.db, survey)
            exclusions.forget_outdated(writer.db)
            if exclusions.record_ignored(writer.db) and survey.rules_changed:
                _record_looks(writer.db, survey)  # These folders were looked into under the new rules.
    except (Unwritable, OSError):
        stale = [
            pending.stale("the store cannot be written to now")
            for pending in survey.pending
            if pending.stored is None or catalog.file_state(pending.stored) == "changed"
        ]
    return survey.stale + stale


def _record_looks(db: sqlite3.Connection, survey: Survey) -> None:
    still_watched = {(folder.path, folder.prefix) for folder in folders.watched(db)}
    for folder, stamps in survey.looks:
        if (folder.path, folder.prefix) in still_watched:
            seen = {path: None if path in survey.unfinished else stamp for path, stamp in stamps.items()}
            folders.watch(db, seen, folder.prefix, terms_in(folder))


def _store(writer: Writer, survey: Survey) -> Iterator[Stale]:
    """Stores the files that bring the fewest new bytes first, and yields those that it had to leave."""
    deadline = time.monotonic() + QUICK_SECONDS
    for pending in sorted(survey.pending, key=lambda pending: pending.new_bytes):
        if _overtaken(writer, pending):
            continue
        writer.room = QUICK_BYTES - writer.written
        try:
            if time.monotonic() > deadline or pending.size > _LARGEST_TO_COMPARE:
                raise Refused(TOO_LARGE)
            if (current := writer.current(pending.label)) and current.file_path != bytes(pending.path):
                raise Refused("another source has its label")
            store_file(writer, pending.path, pending.label, pending.terms)
        except Refused as refusal:
            reason = _TOO_MUCH if str(refusal) == TOO_LARGE else str(refusal)
            # A file that `index` would have skipped too is a gap only if an older text of it is stored.
            skipped = reason in LASTING_REFUSALS
            if not skipped or (pending.stored and catalog.file_state(pending.stored) == "changed"):
                survey.unfinished.add(pending.path.parent)
                yield pending.stale(reason)


def _overtaken(writer: Writer, pending: Pending) -> bool:
    """Whether the file was purged since the survey, or stored for somebody else."""
    if current := writer.current(pending.label):
        return current.file_path == bytes(pending.path) and current.audience != pending.terms.audience
    if pending.stored:
        return True
    return purged.has_path(writer.db, bytes(pending.path)) or not folders.covers(writer.db, pending.path)
