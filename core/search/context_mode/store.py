"""A context-mode content store behind ctxtop's store interface. Nothing here needs Node or writes a byte."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import TypeVar

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.foreign_database import UnreadableStore, read
from ctxtop.core.base.text import byte_size, plural
from ctxtop.core.search.context_mode import locate
from ctxtop.core.search.context_mode.events import recorded_projects
from ctxtop.core.search.context_mode.matches import occurrences
from ctxtop.core.search.context_mode.predict import (
    CLI,
    MCP,
    ROUTES,
    Route,
    SearchRequest,
    passes_filters,
    predict,
)
from ctxtop.core.search.context_mode.snapshot import CHUNK_CAP, LIFETIME, Snapshot
from ctxtop.core.search.context_mode.tracing import hit_from, reply_of, sight
from ctxtop.core.search.engine import Reply, Source, Trace
from ctxtop.core.search.index.replies import cautions
from ctxtop.core.search.matcher import checked_query, is_filler, key_words, query_words

T = TypeVar("T")

_EXPIRY_NOTICE = timedelta(days=3)
_IDLE_LOG = timedelta(hours=1)
_SLICE_REACH = 200


@dataclass(frozen=True)
class Problem:
    what: str
    remedy: str


@dataclass(frozen=True)
class Health:
    path: Path
    readable: bool
    size: int = 0
    sources: int = 0
    chunks: int = 0
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class Predicted:
    reply: Reply
    lacks: tuple[str, ...]
    """The query's words that are stored, and not in the reply."""


@dataclass(frozen=True)
class RouteComparison:
    stored: Reply
    routes: tuple[Predicted, ...]


def is_oversized(source: Source) -> bool:
    """Past twice the program's own cap, a reply shows only a small part of the chunk."""
    return source.largest_chunk > 2 * CHUNK_CAP


def find_stores(project: Path) -> list["ContextModeStore"]:
    """The project's store under each agent that has one. None is opened yet."""
    return [
        ContextModeStore(path, locate.agent_of(path, project)) for path in locate.project_databases(project)
    ]


def route_named(name: str | None) -> Route:
    if name is not None and name not in ROUTES:
        raise CtxtopError(f"context-mode has no route called {name}. Choose from {', '.join(ROUTES)}.")
    return ROUTES[name or MCP.name]


@dataclass(frozen=True)
class ContextModeStore:
    path: Path
    agent: str = ""

    @property
    def name(self) -> str:
        return f"context-mode ({self.agent})" if self.agent else "context-mode"

    @property
    def routes(self) -> Sequence[str]:
        return MCP.name, CLI.name

    def read(self, work: Callable[[Snapshot], T]) -> T:
        return read(self.path, lambda connection: work(Snapshot(self.path, connection)))

    def sources(self) -> Sequence[Source]:
        return self.read(_sources)

    def search(self, query: str, *, route: str | None = None, limit: int | None = None) -> Reply:
        """What the program would reply by that route."""
        request, words = _parsed(query, limit)
        way = route_named(route)
        return self.read(
            lambda snapshot: reply_of(snapshot, predict(snapshot, way, request), request.query, words)
        )

    def trace(self, query: str, *, route: str | None = None, limit: int | None = None) -> Trace:
        request, words = _parsed(query, limit)
        return self.read(lambda snapshot: trace(snapshot, route_named(route), request, words))

    def compare(self, query: str, *, limit: int | None = None, source: str = "") -> RouteComparison:
        """What the store holds for a query, beside what each route would return."""
        request, words = _parsed(query, limit, source)

        def work(snapshot: Snapshot) -> RouteComparison:
            traces = (trace(snapshot, ROUTES[name], request, words) for name in self.routes)
            routes = tuple(
                Predicted(
                    each.reply,
                    tuple(t.term for t in each.terms if t.place and not t.in_reply and not is_filler(t.term)),
                )
                for each in traces
            )
            return RouteComparison(_stored(snapshot, request, words), routes)

        return self.read(work)

    def project(self, *guesses: Path) -> Path | None:
        """A store does not record its project, but its name is a hash of it."""
        files = self.read(lambda snapshot: [each.file for each in snapshot.sources.values() if each.file])
        folders = [*guesses, *recorded_projects(self.path), *files]
        candidates = dict.fromkeys(folder for each in folders for folder in (each, *each.parents))
        return next((folder for folder in candidates if self.path.stem in locate.project_keys(folder)), None)

    def health(self) -> Health:
        """Reads every page, so it takes about as long as copying the file."""
        try:
            return self.read(self._health)
        except UnreadableStore as error:
            return Health(self.path, False, problems=(Problem(f"It {error.problem}.", error.remedy),))

    def unlink_risk(self) -> str:
        """Why the next server to start in this folder will delete the whole file, if it will."""
        now = datetime.now(UTC).timestamp()
        try:
            if now - self.path.stat().st_mtime > LIFETIME.total_seconds():
                return "it has not been written for 14 days"
            log = os.stat(f"{self.path}-wal")
        except FileNotFoundError:
            return ""
        idle = log.st_size and now - log.st_mtime > _IDLE_LOG.total_seconds()
        return "its write-ahead log has been idle for an hour" if idle else ""

    def _health(self, snapshot: Snapshot) -> Health:
        # Named tables only: newer SQLite would check the FTS indexes too, and that needs write access.
        for table in ("sources", "vocabulary", "chunks_content", "chunks_data", "chunks_trigram_data"):
            (verdict,) = snapshot.connection.execute(f"PRAGMA quick_check({table})").fetchone()
            if verdict != "ok":
                raise UnreadableStore(self.path, "is corrupt", "Purge it, and index its sources again.")
        sources = _sources(snapshot)
        problems = []
        if large := [source for source in sources if is_oversized(source)]:
            largest = byte_size(max(source.largest_chunk for source in large))
            what = f"Oversized chunks in {plural(len(large), 'source')}, up to {largest}."
            problems.append(Problem(what, "Replies show little of them. Use `ctxtop index` for those files."))
        soon = datetime.now(UTC) + _EXPIRY_NOTICE
        if expiring := [source for source in sources if source.expires_at and source.expires_at < soon]:
            what = f"{plural(len(expiring), 'source')} expired, or will within 3 days."
            problems.append(Problem(what, "Index them again to keep them."))
        if risk := self.unlink_risk():
            what = f"The next context-mode server to start will delete the store, because {risk}."
            problems.append(Problem(what, "Index anything into it to keep it."))
        if snapshot.older_schema:
            what = "It has an older schema, which records neither files nor sessions."
            problems.append(Problem(what, "Index its sources again with a current context-mode."))
        chunks = sum(source.chunks for source in sources)
        return Health(self.path, True, self.path.stat().st_size, len(sources), chunks, tuple(problems))


def trace(snapshot: Snapshot, route: Route, request: SearchRequest, words: list[str]) -> Trace:
    prediction = predict(snapshot, route, request)
    terms = tuple(sight(snapshot, prediction, request, word) for word in words)
    return Trace(reply_of(snapshot, prediction, request.query, words), terms, prediction.limit)


def _parsed(query: str, limit: int | None, source: str = "") -> tuple[SearchRequest, list[str]]:
    query = checked_query(query)
    return SearchRequest(query, limit, source), query_words(query)


def _sources(snapshot: Snapshot) -> list[Source]:
    sizes: dict[int, list[int]] = {id: [] for id in snapshot.sources}
    for _, source, size in snapshot.chunk_sizes():
        sizes.get(source, []).append(size)
    return [
        Source(
            each.label,
            sum(sizes[id]),
            len(sizes[id]),
            max(sizes[id], default=0),
            each.indexed_at,
            each.expires_at,
            str(each.file) if each.file else None,
            each.sha256 or None,
        )
        for id, each in snapshot.sources.items()
    ]


def _stored(snapshot: Snapshot, request: SearchRequest, words: list[str]) -> Reply:
    """What the program's replies may never show: the chunks with the most words, cut around the rarest."""
    words = key_words(words)
    holders = {word: set(snapshot.holding(word)) for word in words}
    counts = Counter(rowid for rowids in holders.values() for rowid in rowids)
    rarity = {word: (len(rowids), snapshot.frequency(word)) for word, rowids in holders.items()}
    by_rarity = sorted(words, key=rarity.__getitem__)
    best = sorted(counts, key=lambda id: (-counts[id], [id not in holders[word] for word in by_rarity], id))
    wanted = (chunk for chunk in snapshot.chunks(best) if passes_filters(chunk, request))
    hits = []
    for chunk in islice(wanted, request.limit or CLI.results):
        text = snapshot.text(chunk)
        found = (
            span for word in by_rarity if chunk.rowid in holders[word] for span in occurrences(text, [word])
        )
        start, end = next(found, (0, 0))
        left = max(0, start - _SLICE_REACH)
        before, after = (
            text[left:start].rpartition("\n")[2],
            text[end : end + _SLICE_REACH].partition("\n")[0],
        )
        missing = tuple(word for word in words if chunk.rowid not in holders[word])
        line = before + text[start:end] + after
        hits.append(hit_from(snapshot, chunk, line, "partial" if missing else "words", missing))
    blocks = (f"[{' | '.join([hit.source, hit.title, *cautions(hit)])}]\n{hit.text}" for hit in hits)
    return Reply(request.query, "stored", tuple(hits), "\n".join(blocks), len(counts))
