"""A context-mode content store as an engine. Only its purge needs Node or changes a byte."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.context_mode import locate
from ctxtop.core.search.context_mode.matches import occurrences
from ctxtop.core.search.context_mode.predict import CLI, MCP, Prediction, SearchRequest, route_named
from ctxtop.core.search.context_mode.snapshot import Snapshot, read_store
from ctxtop.core.search.context_mode.tracing import follow
from ctxtop.core.search.engine import Purge, Reply, Source
from ctxtop.core.search.findings import Examiner, Question
from ctxtop.core.search.index.replies import cautions
from ctxtop.core.search.matcher import checked_query, is_filler, key_words, query_words
from ctxtop.core.search.traces import Trace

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
        from ctxtop.core.search.context_mode import manage, program  # `subprocess` is slow to import.

        if labels:
            raise CtxtopError("context-mode cannot delete one source. It purges a whole project.")
        program.require_program()
        plan = manage.plan_purge(self.path, project)
        return Purge(plan.sources, plan, lambda progress: manage.purge_project(plan))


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
