"""Changing a context-mode store, always through the program's own commands, and checking what they did.

Front ends ask the user before they call `index_path` or `purge_project`.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.foreign_database import UnreadableStore
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.search.context_mode import locate
from ctxtop.core.search.context_mode.program import Program
from ctxtop.core.search.context_mode.store import ContextModeStore, find_stores
from ctxtop.core.search.engine import Source


@dataclass(frozen=True)
class ProgramIndexed:
    store: ContextModeStore
    sources: tuple[Source, ...]
    """Read back from the store: what it now holds from the path."""
    reply: str


@dataclass(frozen=True)
class StoreCopy:
    """Text that a project purge leaves on disk."""

    path: Path
    what: str


@dataclass(frozen=True)
class ProgramPurge:
    store: ContextModeStore
    project: Path
    files: tuple[Path, ...]
    sources: tuple[Source, ...]
    copies: tuple[StoreCopy, ...]


@dataclass(frozen=True)
class ProgramReceipt:
    removed: tuple[Path, ...]
    left: tuple[Path, ...]
    """Files that the program should have deleted, and did not."""
    copies: tuple[StoreCopy, ...]
    reply: str

    @property
    def verified(self) -> bool:
        return not self.left


def index_path(
    path: Path, project: Path, store: ContextModeStore | None = None, cancelled: IsCancelled = lambda: False
) -> ProgramIndexed:
    """Index a file or folder into `store`: by default the project's first, else a new one."""
    path = path.absolute()
    if not path.exists():
        raise CtxtopError(f"{path} does not exist.")
    store = store or next(iter(find_stores(project)), None)
    if store is None:
        root, agent = next(iter(locate.roots().items()))
        store = ContextModeStore(root / "content" / f"{locate.project_keys(project)[0]}.db", agent)
    elif store.path.exists():
        store.sources()  # The program would replace a damaged store with an empty one, so stop here.
    reply = _program_for(store, project).index(path, cancelled=cancelled)
    sources = [
        each for each in store.sources() if each.file_path and Path(each.file_path).is_relative_to(path)
    ]
    if not any(source.chunks for source in sources):
        raise CtxtopError(f"context-mode stored nothing from {path}. It said: {reply.partition(chr(10))[0]}")
    return ProgramIndexed(store, tuple(sources), reply)


def plan_purge(store: ContextModeStore, project: Path) -> ProgramPurge:
    """What a project purge would delete, and what it would leave. Changes nothing."""
    program = _program_for(store, project)
    try:
        sources = tuple(store.sources())
    except UnreadableStore:
        sources = ()  # A damaged store can still be purged.
    return ProgramPurge(
        store, program.project, _files(store), sources, _copies(store, program.project, sources)
    )


def purge_project(plan: ProgramPurge) -> ProgramReceipt:
    with _program_for(plan.store, plan.project).server() as server:
        reply = server.call("ctx_purge", confirm=True, scope="project")
    left = _files(plan.store)
    return ProgramReceipt(tuple(file for file in plan.files if file not in left), left, plan.copies, reply)


def _program_for(store: ContextModeStore, project: Path) -> Program:
    """The program picks its store by project, so a wrong project would change some other store."""
    owners = [
        each for each in locate.project_spellings(project) if store.path.stem in locate.project_keys(each)
    ]
    owner = owners[0] if owners else store.project(project)
    if owner is None or not owner.is_dir() or store.path.parent.name != "content":
        raise CtxtopError(
            f"context-mode cannot be pointed at {store.path}: it is a copy, or its project folder is unknown."
        )
    return Program(owner, store.path.absolute().parent.parent)


def _files(store: ContextModeStore) -> tuple[Path, ...]:
    sessions, key = store.path.parent.parent / "sessions", store.path.stem
    databases = [store.path, *locate.session_databases(store.path)]
    files = [Path(f"{database}{suffix}") for database in databases for suffix in ("", "-wal", "-shm")]
    return tuple(file for file in (*files, *sorted(sessions.glob(f"{key}*-events.md"))) if file.exists())


def _copies(store: ContextModeStore, project: Path, sources: tuple[Source, ...]) -> tuple[StoreCopy, ...]:
    files = {source.file_path for source in sources if source.file_path}
    copies = [StoreCopy(Path(file), "the original file") for file in sorted(files) if os.path.exists(file)]
    for path in locate.all_databases(project):
        if path.resolve() == store.path.resolve():
            continue
        try:
            theirs = ContextModeStore(path).read(lambda snapshot: list(snapshot.sources.values()))
        except UnreadableStore:
            copies.append(StoreCopy(path, "a store that could not be checked"))
            continue
        if path.stem == store.path.stem:
            copies.append(StoreCopy(path, "this project's store under another agent"))
        elif any(str(each.file) in files for each in theirs):
            copies.append(StoreCopy(path, "another store that indexed the same file"))
        elif any(each.file and each.file.name.startswith(store.path.stem) for each in theirs):
            copies.append(
                StoreCopy(path, "another project's store, which took in this project's session events")
            )
    return tuple(copies)
