"""A store, and the ways to read it. `ingest`, `refresh` and `purge` change it.

A `Store` is only a path: each call opens its own connection, so any thread may use it.
"""

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.base.decoding import clean
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store import addresses, catalog, retrievals
from ctxtop.core.search.store.agent_view import AgentView, MayRead, MayRecall, limit_to_view
from ctxtop.core.search.store.database import damaged, reading, structural_problems

FILE_NAME = "index.db"


def folder_name(project: Path) -> str:
    """What a project's folder is called among ctxtop's data."""
    name = re.sub(r"[^A-Za-z0-9_]+", "-", project.name)[:40]
    return f"{name}-{sha256(os.fsencode(project)).hexdigest()[:16]}".lstrip("-")


class Store(Struct, frozen=True):
    path: Path
    project: Path | None = None
    session: str | None = None  # The agent session whose own store this is.
    agent: AgentView | None = None  # Who is looking, if not the owner.

    @classmethod
    def of(cls, project: Path) -> "Store":
        """The project's store. Nothing is created until something is indexed."""
        return cls(data_home() / "index" / folder_name(project) / FILE_NAME, project)

    def for_agent(
        self, may_read: MayRead, session: str | None = None, may_recall: MayRecall | None = None
    ) -> "Store":
        """The store with only what was shared, and what the session stored or indexed itself.

        The agent's rules, `may_read` and `may_recall`, apply to its own part. Sharing overrides them.
        """
        return replace(self, agent=AgentView(may_read, session, may_recall, trusts_since=time.time()))

    def label_of(self, path: Path, prefix: str = "") -> str:
        """A file's path in the project, or its whole path if it lies outside."""
        if self.project and path.is_relative_to(self.project):
            path = path.relative_to(self.project)
        name = catalog.label_text(path.as_posix())
        if not name.strip():
            name = f"./{name}"  # A label cannot be blank.
        return f"{prefix}/{name.lstrip('/')}" if prefix else name

    def may_read(self, path: str | bytes | Path) -> bool:
        """Whether the rules of whoever is looking allow a file on disk to be opened."""
        return self.agent is None or self.agent.may_read(os.fsdecode(path))

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One snapshot. For an agent, a temporary view hides from every query what it may not see."""
        with reading(self.path) as db:
            if self.agent:
                limit_to_view(db, self.agent)
            yield db

    def sources(self) -> list[Source]:
        with self.reading() as db:
            return [catalog.describe(db, entry) for entry in catalog.entries(db)]

    def knows(self, address: str) -> bool:
        """Whether an address names one of its sources, even an expired one or with a wrong range."""
        with self.reading() as db:
            return bool(catalog.named(db, address) or catalog.named(db, addresses.name_in(address)))

    def source_at(self, address: str) -> Source | None:
        """The source that an address leads into, if there is one."""
        with self.reading() as db:
            try:
                return catalog.describe(db, addresses.resolve(db, address)[0])
            except NothingFound:
                return None

    def stream(self, address: str, *, log: bool = True) -> Iterator[bytes]:
        """The exact bytes at an address, a page at a time. Finish it in the thread that began it."""
        with self.reading() as db:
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
        with self.reading() as db:
            encoding = addresses.resolve(db, address)[0].encoding
        return map(clean, encoding.decode_all(self.stream(address, log=log)))

    def surroundings(self, address: str, reach: int) -> tuple[str, str]:
        """The text of up to `reach` bytes before an address, and after it."""
        with self.reading() as db:
            entry, start, end = addresses.resolve(db, address)
            before, after = (
                clean(entry.encoding.decode(b"".join(catalog.stored_bytes(db, entry.id, low, high))))
                for low, high in ((max(start - reach, 0), start), (end, end + reach))
            )
            return before, after

    def check(self) -> list[str]:
        """What is wrong with the file or with any source's bytes. Empty if all is well."""
        with self.reading() as db:
            problems = structural_problems(db, "integrity_check")
            for entry in catalog.entries(db):
                digest = sha256()
                for page in catalog.stored_bytes(db, entry.id, 0, entry.size):
                    digest.update(page)
                if digest.hexdigest() != entry.sha256:
                    problems.append(f"{entry.name} does not match its digest")
            return problems
