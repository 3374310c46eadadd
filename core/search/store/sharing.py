"""Giving sources to agents, and taking them back. `agent_view` decides what an agent then sees."""

import os
import re
import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ctxtop.core.base.credential_files import is_credential_file
from ctxtop.core.base.decoding import clean
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.agent_view import Secrets
from ctxtop.core.search.store.catalog import SourceRow
from ctxtop.core.search.store.ignore import is_private
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.writer import transaction

_FILE_BEFORE_LINE = re.compile(r"^([^\s\0:]{1,400}):", re.MULTILINE)


class Shared(NamedTuple):
    labels: list[str]
    withheld: dict[str, str]  # Why each of the other sources stays private, by its label.


def share(store: Store, entries: Sequence[SourceRow], folders: Iterable[str] = ()) -> Shared:
    """Lets every agent in the project search the sources, and the files that arrive later in `folders`."""
    if store.session:
        return Shared([], {entry.name: "the hook kept it for one session" for entry in entries})
    withheld = {}
    with transaction(store, Job()) as writer:
        secrets = Secrets(writer.db)
        for entry in entries:
            if entry.superseded:
                withheld[entry.name] = "it is an earlier version"
            elif reason := secrets.reason(entry.id, entry.file_path, entry.named_files):
                withheld[entry.name] = reason
            elif not entry.file_path and (name := _quoted_secret_file(store, writer.db, entry)):
                withheld[entry.name] = f"it quotes {name}, which no agent may see"
        shared = [entry for entry in entries if entry.name not in withheld]
        catalog.share(writer.db, (entry.id for entry in shared))
        for folder in folders:
            catalog.set_folder_shared(writer.db, folder, True)
    return Shared([entry.label for entry in shared], withheld)


def _quoted_secret_file(store: Store, db: sqlite3.Connection, output: SourceRow) -> str | None:
    """A credential file or a path in `.ctxtopignore` whose lines an output has, as `grep -r` prints them."""
    pages = output.encoding.decode_all(catalog.stored_bytes(db, output.id, 0, output.size))
    names: set[str] = {name for page in pages for name in _FILE_BEFORE_LINE.findall(clean(page))}
    for name in sorted(names):
        for folder in (os.curdir, store.project or os.curdir):
            path = os.path.join(folder, name)
            if os.path.isfile(path) and (is_credential_file(path) or is_private(path)):
                return name
    return None


def unshare(store: Store, entries: Sequence[SourceRow], folders: Iterable[str] = ()) -> list[str]:
    """Makes the sources private, and the files that arrive later in `folders`.

    A file's own folder stops sharing new files too, or a rotated or renamed copy would be shared again.
    Returns the folders that were closed for that reason.
    """
    closed = []
    with transaction(store, Job()) as writer:
        db = writer.db
        catalog.make_private(db, (entry.id for entry in entries))
        for folder in folders:
            catalog.set_folder_shared(db, folder, False)
        parents = {os.path.dirname(entry.file_path) for entry in entries if entry.file_path and entry.shared}
        for parent in sorted(parents):
            if _is_shared_folder(db, parent):
                closed.append(os.fsdecode(_widened(db, parent)))
                catalog.set_folder_shared(db, closed[-1], False)
    return closed


def _is_shared_folder(db: sqlite3.Connection, folder: bytes) -> bool:
    return bool(db.execute("SELECT 1 FROM folders WHERE path = ? AND shared", (folder,)).fetchone())


def _widened(db: sqlite3.Connection, folder: bytes) -> bytes:
    """The folder, or the highest shared folder above it that has no shared file left."""
    query = "SELECT 1 FROM sources WHERE shared AND NOT superseded AND file_path > ? AND file_path < ?"
    while (parent := os.path.dirname(folder)) != folder and _is_shared_folder(db, parent):
        if db.execute(query, catalog.paths_under(parent)).fetchone():
            break
        folder = parent
    return folder


def approve_files(store: Store, sources: Iterable[Source]) -> None:
    """Gives an agent's session the files that it has just indexed, in this version and later ones."""
    assert store.agent and store.agent.session
    if files := [source for source in sources if source.file_path]:
        with transaction(store, Job()) as writer:
            rows = current_rows(writer.db, files)
            catalog.approve(writer.db, (row.id for row in rows), store.agent.session)


def record_named_files(store: Store, output: Source, paths: Iterable[str]) -> None:
    """Notes what a command named, so that no agent gets its output if one of those files is a secret."""
    with transaction(store, Job()) as writer:
        for row in current_rows(writer.db, [output]):
            catalog.set_named_files(writer.db, row.id, paths)


def current_rows(db: sqlite3.Connection, sources: Iterable[Source]) -> list[SourceRow]:
    """The rows of sources that were just stored, unless something else has taken a label since."""
    where = "label = ? AND sha256 = ? AND NOT superseded"
    return [row for source in sources for row in catalog.entries(db, where, source.label, source.sha256)]
