"""The custody record: where a source's bytes are, how long they stay, and who has read them."""

import shlex
from dataclasses import dataclass
from datetime import datetime

from ctxtop.core.search.engine import FileState, Source
from ctxtop.core.search.store import catalog, retrievals
from ctxtop.core.search.store.addresses import unknown
from ctxtop.core.search.store.database import reading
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
    source: Source
    location: str
    scope: str
    encoding: str
    file_state: FileState
    expired: bool
    delete_command: str
    retrievals: tuple[Retrieval, ...]


def custody(store: Store, label: str | None = None) -> list[Custody]:
    """For every source, or for the versions of one."""
    scope = catalog.storable(str(store.project or ""))
    project = ["--project", scope] if scope else []
    with reading(store.path) as db:
        found = catalog.entries(db) if label is None else catalog.named(db, label)
        if label is not None and not found:
            raise unknown(label)
        return [
            Custody(
                source=catalog.describe(db, entry),
                location=catalog.storable(str(store.path)),
                scope=scope,
                encoding=entry.codec.replace("_", "-"),
                file_state=catalog.file_state(entry),
                expired=entry.expired,
                delete_command=shlex.join(
                    ["ctxtop", "purge", *project, *["--"] * entry.name.startswith("-"), entry.name]
                ),
                retrievals=tuple(
                    Retrieval(catalog.moment(at), action, size, words, address)
                    for at, action, size, words, address in retrievals.read(store.path, entry.id)
                ),
            )
            for entry in found
        ]
