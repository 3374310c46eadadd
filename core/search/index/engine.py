"""ctxtop's own index as an engine: a project's store and its sessions' stores, searched as one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.search.engine import Hit, Purge, Reply, Source, merge_hits
from ctxtop.core.search.index import replies
from ctxtop.core.search.index.chunks import Corpus, open_corpus
from ctxtop.core.search.index.hits import IndexSearch, PatternSearch, WordSearch
from ctxtop.core.search.index.lines import LinePattern
from ctxtop.core.search.index.notes import notes_on, stale_note
from ctxtop.core.search.index.options import DEFAULT_LIMIT, Order, SearchOptions
from ctxtop.core.search.matcher import Query, Term
from ctxtop.core.search.store import retrievals
from ctxtop.core.search.store.selection import select, select_all
from ctxtop.core.search.store.store import FILE_NAME, Store
from ctxtop.core.search.store.survey import Stale, survey_files

if TYPE_CHECKING:  # A search does not wait for what only `why` needs.
    from ctxtop.core.search.findings import Examiner, Question
    from ctxtop.core.search.traces import Trace

ROUTE = "search"

Elsewhere = Callable[[Query, SearchOptions], Sequence[Hit]]


class Index(Struct, frozen=True):
    stores: Sequence[Store]  # The project's first.
    name = "ctxtop"
    agent = ""
    routes = (ROUTE,)

    @property
    def path(self) -> Path:
        return self.stores[0].path

    def sources(self) -> list[Source]:
        return [source for store in self.stores for source in store.sources()]

    def search(
        self,
        query: str,
        *,
        route: str | None = None,
        limit: int | None = None,
        sources: Sequence[str] = (),
        context: int = 0,
        order: Order = "rank",
        regex: bool = False,
        refresh: bool = True,
        log: bool = True,
        cancelled: IsCancelled | None = None,
    ) -> Reply:
        """`search_many` for one query. The index has only one route."""
        options = SearchOptions(DEFAULT_LIMIT if limit is None else limit, context, order, regex)
        return self.search_many(
            [query], options, sources=sources, refresh=refresh, log=log, cancelled=cancelled
        )[0]

    def search_many(
        self,
        queries: Sequence[str],
        options: SearchOptions,
        *,
        sources: Sequence[str] = (),
        refresh: bool = True,
        log: bool = True,
        also: Elsewhere | None = None,
        cancelled: IsCancelled | None = None,
    ) -> list[Reply]:
        """Stores the files that have changed, then answers each query from one snapshot.

        `sources` are labels, files, folders or patterns. Turn `log` off for results that nobody has asked
        for yet, as in search-as-you-type. `also` finds hits elsewhere, to share the reply with.
        """
        parsed = [LinePattern(query) if options.regex else Query(query) for query in queries]
        with self._current(sources, refresh, Job(None, cancelled)) as (corpus, stale):
            used = options
            while True:
                found = [_answer(corpus, query, used, stale, also) for query in parsed]
                answers = [reply for _, reply in found]
                if not (narrower := used.narrowed(sum(len(reply.text.encode()) for reply in answers))):
                    break
                used = narrower
            if log:
                for search, reply in found:
                    _log(search, reply)
            return answers if used is options else [_cut_to_fit(reply, used) for reply in answers]

    def trace(self, query: str, *, route: str | None = None) -> "Trace":
        return self._follow(query, [term.word for term in Query(query).terms], None, None)

    def frequencies(self, words: Sequence[str]) -> dict[str, int]:
        terms = {word: Term(word) for word in words if fold(word).strip()}
        with open_corpus(self._choose(())) as corpus:
            holders = {word: corpus.holders([term])[term] for word, term in terms.items()}
            return {
                word: max(len(chunks.anywhere), corpus.index_hits(terms[word], chunks))
                for word, chunks in holders.items()
                if chunks.anywhere
            }

    def explain(self, question: "Question", words: Sequence[str]) -> "Examiner":
        from ctxtop.core.search.index.examiner import OwnExaminer

        trace = self._follow(question.query, words, question.limit, question.file)
        return OwnExaminer(self.stores, question, trace)

    def purge(self, project: Path, labels: Sequence[str] = ()) -> Purge:
        from ctxtop.core.search.store import purge

        chosen = select(self.stores, labels, labels_only=True) if labels else select_all(self.stores)
        plan = purge.plan_for(chosen, self.stores)
        return Purge(plan.sources, plan, lambda progress: purge.carry_out(plan, progress=progress))

    def _follow(self, query: str, words: Sequence[str], limit: int | None, file: Path | None) -> "Trace":
        from ctxtop.core.search.index.tracing import trace_words

        parsed = Query(query)
        options = SearchOptions(DEFAULT_LIMIT if limit is None else limit)
        with open_corpus(self._choose(())) as corpus:
            search = WordSearch(corpus, parsed, options)
            return trace_words(search, _reply(parsed.text, search, []), words, file)

    @contextmanager
    def _current(self, names: Sequence[str], refresh: bool, job: Job) -> Iterator[tuple[Corpus, list[Stale]]]:
        """Yields a snapshot with the files as they are now, and the files that could not be stored again."""
        with open_corpus(self._choose(names), job) as corpus:
            scopes = corpus.scopes if refresh else ()
            surveys = {
                store: survey_files(store, db, only=ids, cancelled=job.cancelled) for store, db, ids in scopes
            }
            if not any(survey.needs_writing for survey in surveys.values()):
                yield corpus, [file for survey in surveys.values() for file in survey.stale]
                return
        from ctxtop.core.search.store.refresh import bring_up_to_date  # Most searches store nothing.

        stale: list[Stale] = []
        for store, survey in surveys.items():
            stale += bring_up_to_date(store, survey, job.cancelled)
        with open_corpus(self._choose(names), job) as corpus:
            yield corpus, stale

    def _choose(self, names: Sequence[str]) -> dict[Store, list[int] | None]:
        if not names:
            return dict.fromkeys(self.stores)
        return {store: [row.id for row in rows] for store, rows in select(self.stores, names).items()}


@contextmanager
def scratch_index(path: Path, /) -> Iterator[Index]:
    """Yields a temporary index of a file or a folder."""
    import tempfile

    from ctxtop.core.search.store.ingest import index_paths

    with tempfile.TemporaryDirectory(prefix="ctxtop-") as folder:
        store = Store(Path(folder) / FILE_NAME, path.resolve() if path.is_dir() else None)
        report = index_paths(store, [path], label=None if path.is_dir() else path.name.replace("\n", " "))
        if not report.indexed:
            reason = report.skipped[0].reason if report.skipped else "it has no files"
            raise CtxtopError(f"{path.name} cannot be indexed: {reason}.")
        yield Index([store])


def _answer(
    corpus: Corpus,
    query: Query | LinePattern,
    options: SearchOptions,
    stale: list[Stale],
    also: Elsewhere | None,
) -> tuple[IndexSearch, Reply]:
    if isinstance(query, Query):
        search: IndexSearch = WordSearch(corpus, query, options)
        others = also(query, options) if also else ()
    else:
        search = PatternSearch(corpus, query, options)
        others = ()
    return search, _reply(query.text, search, stale, others)


def _cut_to_fit(reply: Reply, used: SearchOptions) -> Reply:
    """Returns the reply with a note that it was cut. It suggests no higher limit, which would not help."""
    note = (
        f"To fit in one reply, this used limit {used.limit} and context {used.context}. "
        "For more, send fewer queries or narrow them."
    )
    return replace(reply, notes=(note, *reply.notes), more=False)


def _log(search: IndexSearch, reply: Reply) -> None:
    """Logs each hit with only the words that it holds, so that a purge of another source leaves none."""
    sent = {hit.address for hit in reply.hits}
    for chunk, hit in zip(search.chunks, search.hits, strict=True):
        if hit.address not in sent:
            continue
        path = search.corpus.scope_of(chunk.id).store.path
        source = search.corpus.source(chunk.source)
        folded = fold(hit.text)
        words = " ".join(term.needle.decode() for term in search.keywords if term.needle in folded)
        retrievals.record(path, source.id, "search", hit.address, len(hit.text.encode()), words)


def _reply(query: str, search: IndexSearch, stale: list[Stale], others: Sequence[Hit] = ()) -> Reply:
    hits = merge_hits(search.hits, others)
    limit = search.options.limit
    lines = sum(tally.count for tally in search.tallies.current.values())
    reply = Reply(
        query=query,
        route=ROUTE,
        hits=tuple(hits[:limit]),
        text="",
        matched_chunks=search.matched_chunks + len(others),
        notes=tuple(notes_on(search, stale, others)),
        stale=(stale_note(stale),) if stale else (),
        more=search.more or len(hits) > limit,
        matched_lines=lines + sum(not hit.missing for hit in others),
        counted_all=search.tallies.complete and not others,
        counts=search.counts(),
    )
    return replace(reply, text=replies.reply_records([reply]))
