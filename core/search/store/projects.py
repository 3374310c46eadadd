"""Every project's store on this machine, and adopting one whose project has moved."""

import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.paths import data_home
from ctxtop.core.base.private_files import make_private_folder
from ctxtop.core.search.store import catalog, exclusions, folders, purged, retrievals, sessions
from ctxtop.core.search.store.catalog import SourceRow, Terms
from ctxtop.core.search.store.database import reading, writing
from ctxtop.core.search.store.deletion import remove_files
from ctxtop.core.search.store.store import FILE_NAME, Store, folder_name
from ctxtop.core.search.store.writer import Writer, transaction


class ProjectData(Struct, frozen=True):
    """One project's store and the stores of its sessions."""

    name: str  # Of their folders.
    project: Path | None  # None if nothing stored says which it was.
    stores: tuple[Store, ...]
    sources: int
    size: int  # On disk.
    problem: str | None

    @property
    def stranded(self) -> bool:
        return self.project is not None and not self.project.is_dir()


def _names() -> list[str]:
    return sorted(
        {folder.name for kind in ("index", "sessions") for folder in (data_home() / kind).glob("*/")}
    )


def _stores_named(name: str, project: Path | None = None) -> list[Store]:
    return [Store(data_home() / "index" / name / FILE_NAME, project), *sessions.session_stores(name, project)]


def other_stores(own: Store) -> list[Store]:
    """The stores of every other project, and of their sessions."""
    return [store for name in _names() if name != own.path.parent.name for store in _stores_named(name)]


def all_projects() -> list[ProjectData]:
    """Those that hold anything. No store is upgraded by being listed."""
    return [data for name in _names() if (data := _describe(name)).sources or data.problem]


def find_data(name: str) -> ProjectData:
    """A project's data by the name of its store, the store's path, or the path that the project had."""
    path = Path(name).expanduser().resolve()
    for candidate in (name, folder_name(path), path.name, path.parent.name):
        if candidate in _names():
            return _describe(candidate)
    raise NothingFound(f"There is no store called {name}. `ctxtop sources --all` lists them.")


def _describe(name: str) -> ProjectData:
    project = None
    count = 0
    size = 0
    problem = None
    for store in _stores_named(name):
        with suppress(FileNotFoundError):
            size += store.path.stat().st_size
        try:
            with reading(store.path, upgrade=False) as db:
                count += catalog.count(db)
                project = project or _project_of(db, name)
        except CtxtopError as error:
            problem = str(error)
    return ProjectData(name, project, tuple(_stores_named(name, project)), count, size, problem)


def _project_of(db: sqlite3.Connection, name: str) -> Path | None:
    """Schema 1 did not record it, but the store's name has its digest, and its files lie under it."""
    if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'facts'").fetchone() and (
        recorded := catalog.fact(db, "project")
    ):
        return Path(os.fsdecode(recorded))
    paths = db.execute("SELECT file_path FROM sources WHERE file_path NOT NULL LIMIT 100")
    parents = {folder for (path,) in paths for folder in Path(os.fsdecode(path)).parents}
    return next((folder for folder in parents if folder_name(folder) == name), None)


def adopt(data: ProjectData, project: Path, job: Job) -> None:
    """Moves another store's sources into a project's, and points their files at the project's folder.

    Where both have a label, the adopted content becomes an earlier version. The old store is deleted last.
    """
    old = data.stores[0]
    new = Store.of(project)
    if old.path == new.path:
        raise CtxtopError("That is this project's own store already.")
    if data.project and not data.stranded:
        raise CtxtopError(f"That store belongs to {data.project}, which still exists.")
    if old.path.exists():
        # The old store is held as a writer would hold it, so that nothing can arrive there and be lost.
        with writing(old.path, job) as source, transaction(new, job) as writer:
            entries = catalog.entries(source)
            numbers = {}
            for done, entry in enumerate(entries):
                job.step("Adopting", done, len(entries))
                moved = entry._replace(file_path=_moved(entry.file_path, data.project, project))
                numbers[entry.id] = _copy_source(source, writer, moved)
            _copy_folders(source, writer.db, data.project, project)
            purged.copy_texts(source, writer.db)
            named = [_moved(path, data.project, project) for path in exclusions.named_paths(source)]
            exclusions.name_paths(writer.db, [Path(os.fsdecode(path)) for path in named if path])
        for before, after in numbers.items():
            retrievals.move(old.path, before, new.path, after)
        remove_files(old)
    for store in data.stores[1:]:
        target = sessions.session_store(project, store.session or "").path.parent
        if not target.exists():
            make_private_folder(target.parent)
            shutil.move(store.path.parent, target)
            with transaction(Store(target / FILE_NAME), job) as writer:
                catalog.set_fact(writer.db, "project", os.fsencode(project))


def _moved(path: bytes | None, old: Path | None, new: Path) -> bytes | None:
    if path is None or old is None or not (file := Path(os.fsdecode(path))).is_relative_to(old):
        return path
    return bytes(new / file.relative_to(old))


def _copy_source(source: sqlite3.Connection, writer: Writer, entry: SourceRow) -> int:
    db = writer.db
    if same := catalog.entries(db, "label = ? AND sha256 = ?", entry.label, entry.sha256):
        return same[-1].id
    row = entry._replace(superseded=entry.superseded or bool(writer.current(entry.label)))
    columns = SourceRow._fields[1:]
    marks = ", ".join("?" for _ in columns)
    number = db.execute(f"INSERT INTO sources ({', '.join(columns)}) VALUES ({marks})", row[1:]).lastrowid
    assert number
    pages = source.execute("SELECT ?, start, data FROM pages WHERE source = ?", (number, entry.id))
    db.executemany("INSERT INTO pages VALUES (?, ?, ?)", pages)
    writer.passages.add_whole(number, entry, catalog.stored_bytes(source, entry.id, 0, entry.size))
    return number


def _copy_folders(source: sqlite3.Connection, db: sqlite3.Connection, old: Path | None, new: Path) -> None:
    """Purged files are known by digests of their old paths, which are worked out from the files there now."""
    current = folders.watched(source)
    taken = {folder.path for folder in folders.watched(db)}
    for folder in (*current, *folders.unwatched(source)):
        path = Path(os.fsdecode(_moved(folder.path, old, new) or folder.path))
        if bytes(path) in taken and folder not in current:
            continue
        terms = Terms(expires_at=folder.expires_at, codec=folder.codec, shared=bool(folder.shared))
        folders.watch(db, {path: None}, folder.prefix, terms)
        with suppress(OSError):
            names = os.listdir(bytes(path))
            left_out = [name for name in names if purged.has_path(source, os.path.join(folder.path, name))]
            purged.add_paths(db, [os.path.join(bytes(path), name) for name in left_out])
