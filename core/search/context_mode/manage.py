"""Changing a context-mode store, always through the program's own commands, and checking what they did.

Front ends ask the user before they call `index_path` or `purge_project`.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.foreign_database import UnreadableStore
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.search.context_mode import locate
from ctxtop.core.search.context_mode.program import Program
from ctxtop.core.search.context_mode.snapshot import Snapshot, read_store
from ctxtop.core.search.engine import Source


class ProgramIndexed(Struct, frozen=True):
    database: Path
    sources: list[Source]
    """Read back from the store: what it now holds from the path."""


class ProgramPurge(Struct, frozen=True):
    database: Path
    program: Program
    sources: list[Source]
    copies: dict[Path, str]
    """Text that the purge leaves on disk, and what each file is."""


class ProgramReceipt(Struct, frozen=True):
    removed: list[Path]
    left: list[Path]
    """Files that the program should have deleted, and did not."""
    copies: dict[Path, str]


def index_path(
    path: Path, project: Path, database: Path | None = None, cancelled: IsCancelled = lambda: False
) -> ProgramIndexed:
    """Index a file or folder into `database`: by default the project's first, else a new one."""
    path = path.absolute()
    if not path.exists():
        raise CtxtopError(f"{path} does not exist.")
    new = next(iter(locate.roots())) / "content" / locate.database_name(project)
    database = database or next(iter(locate.project_databases(project)), new)
    if database.exists():
        # The program would replace a damaged store with an empty one, so stop here.
        read_store(database, Snapshot.sized_sources)
    reply = _program_for(database, project).index(path, cancelled=cancelled)
    stored = read_store(database, Snapshot.sized_sources)
    sources = [
        source for source in stored if source.file_path and Path(source.file_path).is_relative_to(path)
    ]
    if not any(source.chunks for source in sources):
        raise CtxtopError(f"context-mode stored nothing from {path}. It said: {reply.partition(chr(10))[0]}")
    return ProgramIndexed(database, sources)


def plan_purge(database: Path, project: Path) -> ProgramPurge:
    """What a project purge would delete, and what it would leave. Changes nothing."""
    program = _program_for(database, project)
    try:
        sources = read_store(database, Snapshot.sized_sources)
    except UnreadableStore:
        sources = []  # A damaged store can still be purged.
    return ProgramPurge(database, program, sources, dict(_copies(database, program.project, sources)))


def purge_project(plan: ProgramPurge) -> ProgramReceipt:
    before = _files(plan.database)
    with plan.program.server() as server:
        server.call("ctx_purge", confirm=True, scope="project")
    left = _files(plan.database)
    return ProgramReceipt([file for file in before if file not in left], left, plan.copies)


def _program_for(database: Path, project: Path) -> Program:
    """The program picks its store by project, so a wrong project would change some other store."""
    owners = [
        folder for folder in locate.project_spellings(project) if database.stem in locate.project_keys(folder)
    ]
    owner = owners[0] if owners else read_store(database, lambda snapshot: snapshot.project(project))
    if owner is None or not owner.is_dir() or database.parent.name != "content":
        raise CtxtopError(
            f"context-mode cannot be pointed at {database}: it is a copy, or its project folder is unknown."
        )
    return Program(owner, database.absolute().parent.parent)


def _files(database: Path) -> list[Path]:
    databases = [database, *locate.session_databases(database)]
    files = [Path(f"{path}{suffix}") for path in databases for suffix in ("", "-wal", "-shm")]
    files += sorted((database.parent.parent / "sessions").glob(f"{database.stem}*-events.md"))
    return [file for file in files if file.exists()]


def _copies(database: Path, project: Path, sources: list[Source]) -> Iterator[tuple[Path, str]]:
    files = {source.file_path for source in sources if source.file_path}
    yield from ((Path(file), "the original file") for file in sorted(files) if os.path.exists(file))
    for path in locate.all_databases(project):
        if path.resolve() == database.resolve():
            continue
        try:
            theirs = read_store(path, lambda snapshot: snapshot.files)
        except UnreadableStore:
            yield path, "a store that could not be checked"
            continue
        if path.stem == database.stem:
            yield path, "this project's store under another agent"
        elif any(str(file) in files for file in theirs):
            yield path, "another store that indexed the same file"
        elif any(file.name.startswith(database.stem) for file in theirs):
            yield path, "another project's store, which took in this project's session events"
