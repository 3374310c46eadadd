"""A context-mode content store as an engine. Only its purge needs Node or changes a byte."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.foreign_database import UnreadableStore
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.context_mode import locate, predict
from ctxtop.core.search.context_mode.examiner import follow
from ctxtop.core.search.context_mode.matches import contains, occurrences
from ctxtop.core.search.context_mode.predict import CLI, MCP, Prediction, SearchRequest, route_named
from ctxtop.core.search.context_mode.program import Program, Server, require_program
from ctxtop.core.search.context_mode.snapshot import Snapshot, read_store
from ctxtop.core.search.engine import Purge, Reply, Source
from ctxtop.core.search.findings import Examiner, Question, Searchable, Trace
from ctxtop.core.search.index.replies import cautions
from ctxtop.core.search.matcher import checked_query, is_filler, key_words, query_words
from ctxtop.core.search.store.ignore import walk

# Changing a context-mode store, always through the program's own commands, and checking what they did.
# Front ends ask the user before they call `index_path` or `purge_project`.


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


# The engine.

_CHUNK_CAP = 4096
_SLICE_REACH = 200


class Predicted(Struct, frozen=True):
    reply: Reply
    lacks: tuple[str, ...]
    """The query's words that are stored, and not in the reply."""


class RouteComparison(Struct, frozen=True):
    stored: Reply
    routes: tuple[Predicted, ...]


def is_oversized(source: Source) -> bool:
    """Past twice the program's own cap, a reply shows only a small part of the chunk."""
    return source.largest_chunk > 2 * _CHUNK_CAP


def find_stores(project: Path) -> list["ContextModeStore"]:
    """The project's store under each agent that has one. None is opened yet."""
    return [ContextModeStore(path) for path in locate.project_databases(project)]


class ContextModeStore:
    routes = (MCP.name, CLI.name)

    def __init__(self, path: Path) -> None:
        self.path = path
        self.agent = locate.agent_of(path)
        self.name = locate.store_name(path)

    def sources(self) -> Sequence[Source]:
        return read_store(self.path, Snapshot.sized_sources)

    def frequencies(self, words: Sequence[str]) -> dict[str, int]:
        def count(snapshot: Snapshot) -> dict[str, int]:
            held = filter(snapshot.holding, words)
            return {word: max(len(snapshot.holding(word)), snapshot.frequency(word)) for word in held}

        return read_store(self.path, count)

    def search(self, query: str, *, route: str | None = None, limit: int | None = None) -> Reply:
        """What the program would reply by that route."""
        request = SearchRequest(checked_query(query), limit)
        return read_store(self.path, lambda snapshot: _trace(snapshot, route, request).reply)

    def trace(self, query: str, *, route: str | None = None) -> Trace:
        request = SearchRequest(checked_query(query))
        return read_store(self.path, lambda snapshot: _trace(snapshot, route, request))

    def compare(self, query: str, *, limit: int | None = None, source: str = "") -> RouteComparison:
        """What the store holds for a query, beside what each route would return."""
        request = SearchRequest(checked_query(query), limit, source)

        def work(snapshot: Snapshot) -> RouteComparison:
            routes = tuple(_predicted(_trace(snapshot, route, request)) for route in self.routes)
            return RouteComparison(_stored(snapshot, request), routes)

        return read_store(self.path, work)

    def explain(self, question: Question, words: Sequence[str]) -> Examiner:
        # Most projects have no such store, and their `why` need not wait for this import.
        from ctxtop.core.search.context_mode.examiner import ContextModeExaminer

        return ContextModeExaminer(self.path, question, list(words))

    def purge(self, project: Path, labels: Sequence[str] = ()) -> Purge:
        from ctxtop.core.search.context_mode import program  # `subprocess` is slow to import.

        if labels:
            raise CtxtopError("context-mode cannot delete one source. It purges a whole project.")
        program.require_program()
        plan = plan_purge(self.path, project)
        return Purge(plan.sources, plan, lambda progress: purge_project(plan))


def _trace(snapshot: Snapshot, route: str | None, request: SearchRequest) -> Trace:
    prediction = Prediction(snapshot, route_named(route), request)
    words = query_words(request.query)
    terms = [follow(prediction, word)[0] for word in words]
    return Trace(prediction.reply(words), terms, prediction.limit)


def _predicted(trace: Trace) -> Predicted:
    lacking = (word.term for word in trace.terms if word.place and not word.in_reply)
    return Predicted(trace.reply, tuple(word for word in lacking if not is_filler(word)))


def _stored(snapshot: Snapshot, request: SearchRequest) -> Reply:
    """What the program's replies may never show: the chunks with the most words, cut around the rarest."""
    words = key_words(query_words(request.query))
    holders = {word: set(snapshot.holding(word)) for word in words}
    counts = Counter(rowid for rowids in holders.values() for rowid in rowids)
    rarity = {word: (len(rowids), snapshot.frequency(word)) for word, rowids in holders.items()}
    by_rarity = sorted(words, key=rarity.__getitem__)
    best = sorted(counts, key=lambda id: (-counts[id], [id not in holders[word] for word in by_rarity], id))
    wanted = filter(request.covers, snapshot.chunks(best))
    hits = []
    for chunk in islice(wanted, request.limit or CLI.results):
        text = snapshot.text(chunk)
        found = (
            span for word in by_rarity if chunk.rowid in holders[word] for span in occurrences(text, [word])
        )
        start, end = next(found, (0, 0))
        before = text[max(0, start - _SLICE_REACH) : start].rpartition("\n")[2]
        after = text[end : end + _SLICE_REACH].partition("\n")[0]
        missing = tuple(word for word in words if chunk.rowid not in holders[word])
        line = before + text[start:end] + after
        hits.append(snapshot.hit(chunk, line, "partial" if missing else "words", missing))
    blocks = (f"[{' | '.join([hit.source, hit.title, *cautions(hit)])}]\n{hit.text}" for hit in hits)
    return Reply(request.query, "stored", tuple(hits), "\n".join(blocks), matched_chunks=len(counts))


# The installed context-mode in a throwaway home, for the planted-word test.


class RunningProgram:
    """Replies come from the real program. Only the evidence for them is read from its store."""

    name = "context-mode"

    def __init__(self, program: Program, server: Server, path: Path) -> None:
        self._program = program
        self._server = server
        self._store = ContextModeStore(path)
        self.path = path
        self.routes = self._store.routes

    def search(self, query: str, *, route: str | None = None, limit: int | None = None) -> Reply:
        way = route_named(route)
        if way is not CLI:
            text = self._server.call("ctx_search", queries=[query], limit=limit or way.results)
            return Reply(query, way.name, predict.read_mcp(text), predict.without_footer(text).rstrip())
        if query.startswith("--"):
            return Reply(query, way.name, (), "", notes=("The CLI takes this query for an option.",))
        text = self._program.search(query, "--limit", str(limit or way.results))
        return Reply(query, way.name, predict.read_cli(text), text.rstrip())

    def trace(self, query: str, *, route: str | None = None) -> Trace:
        reply = self.search(query, route=route)
        predicted = self._store.trace(query, route=route)
        shown = "\n".join(f"{hit.title}\n{hit.text}" for hit in reply.hits)
        terms = [replace(term, in_reply=contains(shown, term.term)) for term in predicted.terms]
        return Trace(reply, terms, predicted.limit)


@contextmanager
def scratch_store(path: Path) -> Iterator[Searchable]:
    """A folder's files are indexed one by one, so that the program gets the same ones as ctxtop does."""
    require_program()
    top, found = (path, walk(path, data_home())) if path.is_dir() else (path.parent, [path])
    files = {file: file.relative_to(top) for file in found if isinstance(file, Path)}
    with tempfile.TemporaryDirectory(prefix="ctxtop-probe-") as folder:
        program = Program.in_scratch(Path(folder))
        with program.server() as server:
            for file, name in files.items():
                (copy := program.project / name).parent.mkdir(parents=True, exist_ok=True)
                server.call("ctx_index", path=str(shutil.copyfile(file, copy)), source=name.as_posix())
            database = next(program.root.glob("content/*.db"), None)
            if database is None:
                raise CtxtopError(
                    "context-mode made no store where ctxtop expects one. Its layout may have changed."
                )
            yield RunningProgram(program, server, database)
