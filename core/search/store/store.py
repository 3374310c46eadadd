"""A project's store, and the ways to read it. `ingest` and `purge` change it.

A `Store` is only a path: each call opens its own connection, so any thread may use it.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from ctxtop.core.base.decoding import clean
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.engine import Reply, Source, Trace
from ctxtop.core.search.index.search import ROUTE, Search
from ctxtop.core.search.store import addresses, catalog, retrievals
from ctxtop.core.search.store.database import damaged, reading

FILE_NAME = "index.db"


@dataclass(frozen=True, slots=True)
class Store:
    path: Path
    project: Path | None = None

    @classmethod
    def of(cls, project: Path) -> "Store":
        """Nothing is created until something is indexed."""
        name = re.sub(r"[^A-Za-z0-9_]+", "-", project.name)[:40]
        folder = f"{name}-{sha256(os.fsencode(project)).hexdigest()[:16]}".lstrip("-")
        return cls(data_home() / "index" / folder / FILE_NAME, project)

    @property
    def name(self) -> str:
        return "ctxtop"

    @property
    def routes(self) -> tuple[str, ...]:
        return (ROUTE,)

    def sources(self) -> list[Source]:
        with reading(self.path) as db:
            return [catalog.describe(db, entry) for entry in catalog.entries(db)]

    def source_at(self, address: str) -> Source | None:
        """The source that an address leads into, if there is one."""
        with reading(self.path) as db:
            try:
                return catalog.describe(db, addresses.resolve(db, address)[0])
            except NothingFound:
                return None

    def search(
        self,
        query: str,
        *,
        route: str | None = None,
        limit: int | None = None,
        source: str | None = None,
        parts: bool = False,
        log: bool = True,
        cancelled: IsCancelled | None = None,
    ) -> Reply:
        """`parts` looks inside words even when a large store has the whole words.

        Turn `log` off for results that nobody asked for yet, as in search-as-you-type.
        """
        with reading(self.path) as db:
            search = Search(db, _scope(db, route, source), query, limit, parts, Job(None, cancelled))
            for entry, hit in search.hits if log else ():
                size = len(hit.text.encode())
                retrievals.record(self.path, entry.id, "search", hit.address, size, search.words_in(hit))
            return search.reply()

    def trace(self, query: str, *, route: str | None = None, limit: int | None = None) -> Trace:
        with reading(self.path) as db:
            return Search(db, _scope(db, route, None), query, limit, False, Job()).trace()

    def stream(self, address: str, *, log: bool = True) -> Iterator[bytes]:
        """The exact bytes at an address, a page at a time. Finish it in the thread that began it."""
        with reading(self.path) as db:
            entry, start, end = addresses.resolve(db, address)
            if log:
                asked = address[address.rfind(":") :] if end - start < entry.size else ""
                retrievals.record(self.path, entry.id, "get", entry.name + asked, end - start)
            for page in catalog.stored_bytes(db, entry.id, start, end):
                start += len(page)
                yield page
            if start != end:
                raise damaged(self.path, f"part of {entry.name} is missing")

    def get(self, address: str, *, log: bool = True) -> bytes:
        return b"".join(self.stream(address, log=log))

    def stream_text(self, address: str, *, log: bool = True) -> Iterator[str]:
        """Decoded and without colour codes, for showing or exporting."""
        with reading(self.path) as db:
            encoding = addresses.resolve(db, address)[0].encoding
        return map(clean, encoding.decode_all(self.stream(address, log=log)))

    def surroundings(self, address: str, reach: int) -> tuple[str, str]:
        """The text of up to `reach` bytes before an address, and after it."""
        with reading(self.path) as db:
            entry, start, end = addresses.resolve(db, address)
            before, after = (
                clean(entry.encoding.decode(b"".join(catalog.stored_bytes(db, entry.id, low, high))))
                for low, high in ((max(start - reach, 0), start), (end, end + reach))
            )
            return before, after

    def check(self) -> list[str]:
        """What is wrong with the file or with any source's bytes. Empty if all is well."""
        with reading(self.path) as db:
            problems = [line for (line,) in db.execute("PRAGMA integrity_check") if line != "ok"]
            for entry in catalog.entries(db):
                digest = sha256()
                for page in catalog.stored_bytes(db, entry.id, 0, entry.size):
                    digest.update(page)
                if digest.hexdigest() != entry.sha256:
                    problems.append(f"{entry.name} does not match its digest")
            return problems


def _scope(db: sqlite3.Connection, route: str | None, source: str | None) -> list[catalog.SourceRow]:
    if route not in (None, ROUTE):
        raise CtxtopError(f"ctxtop's index has no {route} route.")
    found = catalog.entries(db) if source is None else catalog.named(db, source)
    if source is not None and not found:
        raise addresses.unknown(source)
    return [entry for entry in found if not entry.expired]


@contextmanager
def scratch_store(file: Path, /) -> Iterator[Store]:
    """The `Scratch` of this engine."""
    import tempfile

    from ctxtop.core.search.store.ingest import index_paths

    with tempfile.TemporaryDirectory(prefix="ctxtop-") as folder:
        store = Store(Path(folder) / FILE_NAME)
        for skipped in index_paths(store, [file], label=file.name.replace("\n", " ")).skipped:
            raise CtxtopError(f"{file.name} cannot be indexed: {skipped.reason}.")
        yield store
