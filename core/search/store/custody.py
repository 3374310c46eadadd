"""The custody record: where a source's bytes are, how long they stay, and who has read them."""

from dataclasses import dataclass
from datetime import datetime

from ctxtop.core.search.engine import FileState, Source
from ctxtop.core.search.store import catalog, retrievals
from ctxtop.core.search.store.catalog import SourceRow
from ctxtop.core.search.store.selection import Selection
from ctxtop.core.search.store.store import Store


@dataclass(frozen=True, slots=True)
class Retrieval:
    at: datetime
    action: str
    size: int
    words: str
    address: str


@dataclass(frozen=True, slots=True)
class Custody:
    store: Store
    entry: SourceRow
    source: Source
    file_state: FileState
    retrievals: tuple[Retrieval, ...]


def custody_of(selection: Selection) -> list[Custody]:
    records = []
    for store, entries in selection.items():
        with store.reading() as db:
            for entry in entries:
                reads = tuple(
                    Retrieval(catalog.moment(at), action, size, words, address)
                    for at, action, size, words, address in retrievals.read(store.path, entry.id)
                )
                records.append(
                    Custody(store, entry, catalog.describe(db, entry), catalog.file_state(entry), reads)
                )
    return records
