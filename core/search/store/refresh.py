"""Stores what a survey found, as far as that can be done while a search waits."""

import time
from collections.abc import Iterator

from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.search.store import catalog, folders
from ctxtop.core.search.store.database import Unwritable
from ctxtop.core.search.store.files import TOO_LARGE
from ctxtop.core.search.store.ingest import store_file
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
            still_watched = {(folder.path, folder.prefix) for folder in folders.watched(writer.db)}
            for folder, stamps in survey.looks:
                if (folder.path, folder.prefix) in still_watched:
                    seen = {path: None if path in survey.unfinished else at for path, at in stamps.items()}
                    folders.watch(writer.db, seen, folder.prefix, terms_in(folder))
    except (Unwritable, OSError):
        stale = [
            each.stale("the store cannot be written to now")
            for each in survey.pending
            if each.stored is None or catalog.file_state(each.stored) == "changed"
        ]
    return survey.stale + stale


def _store(writer: Writer, survey: Survey) -> Iterator[Stale]:
    """Stores the files that bring the fewest new bytes first, and yields those that it had to leave."""
    deadline = time.monotonic() + QUICK_SECONDS
    for each in sorted(survey.pending, key=lambda each: each.new_bytes):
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


def _overtaken(writer: Writer, each: Pending) -> bool:
    """Whether the file was purged since the survey, or stored for somebody else."""
    if current := writer.current(each.label):
        return current.file_path == bytes(each.path) and current.audience != each.terms.audience
    if each.stored:
        return True
    return folders.is_purged(writer.db, bytes(each.path)) or not folders.covers(writer.db, each.path)
