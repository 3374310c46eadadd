"""ctxtop's own index as an engine: a project's store and its sessions' stores, searched as one."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from time import time
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.search.engine import Hit, Purge, Reply, Source, merge_hits
from ctxtop.core.search.index import replies
from ctxtop.core.search.index.chunks import Corpus, LinePattern, Scope, open_corpus
from ctxtop.core.search.index.hits import IndexSearch, PatternSearch, WordSearch
from ctxtop.core.search.index.options import DEFAULT_LIMIT, Order, SearchOptions
from ctxtop.core.search.matcher import Query, Term
from ctxtop.core.search.store import catalog, evictions, exclusions, purged, retrievals
from ctxtop.core.search.store.catalog import SourceRow
from ctxtop.core.search.store.selection import select, select_all
from ctxtop.core.search.store.store import FILE_NAME, Store
from ctxtop.core.search.store.survey import Stale, survey_files, unwatched_files

if TYPE_CHECKING:
    from ctxtop.core.search.findings import Examiner, Question, Trace


# What a reply cannot vouch for: files that were not searched, or not as they now are.

_NAMED_FILES = 8
_NAMED_IN_A_FOLDER = 3
_MOST_REREAD_BYTES = 4_000_000  # A larger source in a guessed encoding is named unread.


def notes_on(query: str, search: IndexSearch, stale: list[Stale], others: Sequence[Hit]) -> Iterator[str]:
    """`others` are hits from elsewhere that share the reply."""
    corpus = search.corpus
    absent = [word for word in search.absent if all(word in hit.missing for hit in others)]
    if not (corpus.size or stale or others or _has_empty_source(corpus)):
        is_agent = any(scope.store.agent for scope in corpus.scopes)
        where = "that this session may read" if is_agent else "for this project"
        yield f"Nothing is indexed {where}. Add a file with `ctxtop index PATH`."
    elif 0 < len(absent) < len(search.keywords):
        scoped = any(scope.sources is not None for scope in corpus.scopes)
        yield f"{'Not in these sources' if scoped else 'Stored nowhere'}: {' '.join(absent)}"
    if stale:
        yield stale_note(stale)
    earlier = sum(tally.count for tally in search.tallies.matching.values() if tally.superseded)
    if earlier and search.more and not any(hit.superseded for hit in search.hits):
        yield f"Earlier versions have {plural(earlier, 'more line')}."
    if absent or not (search.hits or others):
        yield from _doubts_about_a_miss(corpus, query)


def stale_note(stale: list[Stale]) -> str:
    return f"Not searched as they are now: {_listed(stale)}. Read such a file itself, or index it again."


def _doubts_about_a_miss(corpus: Corpus, query: str) -> Iterator[str]:
    if guessed := [(row.label, row.encoding_name) for row in _perhaps_misread(corpus, query)]:
        files = _listed(guessed)
        yield f"Read in a guessed encoding: {files}. `ctxtop index --encoding NAME PATH` settles it."
    if expired := [
        (row.label, "expired") for row in _current_sources(corpus.scopes, f"expires_at <= {time()}")
    ]:
        yield f"Not searched: {_listed(expired)}."
    if ignored := list(_ignored_files(corpus)):
        advice = "`ctxtop index PATH` takes one back in, and `ctxtop purge PATH` deletes its stored text."
        yield f"Not searched: {_listed(ignored)}. {advice}"
    if copies := _purged_copies(corpus):
        yield f"Not searched: {plural(copies, 'file')} with text that was purged."
    if lost := _lost_results(corpus):
        yield f"Not searched, as no longer stored: {_listed(lost)}. {evictions.ADVICE}"
    if unwatched := list(_unwatched_folders(corpus)):
        advice = "Such a folder is no longer kept up to date. `ctxtop index FILE` adds a file."
        yield f"Not searched: other files in {_listed(unwatched)}. {advice}"
    for scope in corpus.scopes:
        if scope.store.agent and scope.sources is None:
            yield from catalog.withheld_notes(scope.db)


def _perhaps_misread(corpus: Corpus, query: str) -> Iterator[SourceRow]:
    """The sources in a guessed encoding whose bytes spell a word of the query in some other encoding."""
    words = [word for word in re.findall(r"\w+", query) if not word.isascii()]  # ASCII reads alike in all.
    forms: set[bytes] = set()
    for scope in corpus.scopes if words else ():
        for row in _current_sources([scope], "codec_basis = 'guessed'"):
            from ctxtop.core.search.diagnosis import encoded_forms  # Few searches get this far.

            forms = forms or {form for word in words for form in encoded_forms(word)}
            if row.expired:
                continue
            if row.size > _MOST_REREAD_BYTES:
                yield row
                continue
            data = b"".join(catalog.stored_bytes(scope.db, row.id, 0, row.size))
            if any(form in data for form in forms):
                yield row


def _ignored_files(corpus: Corpus) -> Iterator[tuple[str, str]]:
    """The stored files that have been ignored since, each with the reason. An agent's view has none."""
    for _, db, sources in corpus.scopes:
        for path, reason in exclusions.IgnoredPaths(db).stored.items():
            for row in catalog.entries(db, "file_path = ? AND NOT superseded", path):
                if sources is None or row.id in sources:
                    yield row.label, reason


def _purged_copies(corpus: Corpus) -> int:
    scopes = (scope for scope in corpus.scopes if scope.sources is None and not scope.store.agent)
    return sum(exclusions.count_refused(scope.db, purged.REASON) for scope in scopes)


def _lost_results(corpus: Corpus) -> list[tuple[str, str]]:
    """What the hook once kept for the sessions whose stores a search of everything covers."""
    stores = [scope.store for scope in corpus.scopes if scope.sources is None]
    sessions = dict.fromkeys(store.agent.session if store.agent else store.session for store in stores)
    return [loss for session in sessions if session for loss in evictions.of_session(session).items()]


def _unwatched_folders(corpus: Corpus) -> Iterator[tuple[str, str]]:
    """Each with the names of its first few files that are not stored."""
    for store, db, sources in corpus.scopes:
        for folder, files in unwatched_files(store, db, sources, _NAMED_IN_A_FOLDER + 1):
            names = [one_line(catalog.label_text(file.relative_to(folder).as_posix()), 100) for file in files]
            if len(names) > _NAMED_IN_A_FOLDER:
                names[-1] = "…"
            yield f"{store.label_of(folder)}/", ", ".join(names)


def _has_empty_source(corpus: Corpus) -> bool:
    return any(catalog.entries(scope.db, "NOT size") for scope in corpus.scopes)


def _current_sources(scopes: Sequence[Scope], where: str) -> Iterator[SourceRow]:
    for scope in scopes:
        for row in catalog.entries(scope.db, f"{where} AND NOT superseded"):
            if scope.sources is None or row.id in scope.sources:
                yield row


def _listed(files: Sequence[tuple[str, str]]) -> str:
    named = [f"{one_line(name, 200)} ({remark})" for name, remark in files[:_NAMED_FILES]]
    if len(files) > _NAMED_FILES:
        named.append(f"and {len(files) - _NAMED_FILES:,} more")
    return ", ".join(named)


# The engine.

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
        return self._follow([term.word for term in Query(query).terms], None, query)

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

        with open_corpus(self._choose(())) as corpus:
            doubts = tuple(_doubts_about_a_miss(corpus, " ".join(words)))
        return OwnExaminer(self.stores, question, partial(self._follow, words, question.file), doubts)

    def purge(self, project: Path, labels: Sequence[str] = ()) -> Purge:
        from ctxtop.core.search.store import purge

        chosen = select(self.stores, labels, labels_only=True) if labels else select_all(self.stores)
        plan = purge.plan_for(chosen, self.stores)
        return Purge(plan.sources, plan, lambda progress: purge.carry_out(plan, progress=progress))

    def _follow(
        self,
        words: Sequence[str],
        file: Path | None,
        query: str,
        limit: int | None = None,
        sources: Sequence[str] = (),
    ) -> "Trace":
        from ctxtop.core.search.index.tracing import trace_words

        parsed = Query(query)
        options = SearchOptions(DEFAULT_LIMIT if limit is None else limit)
        with open_corpus(self._choose(sources)) as corpus:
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
        notes=tuple(notes_on(query, search, stale, others)),
        stale=(stale_note(stale),) if stale else (),
        more=search.more or len(hits) > limit,
        matched_lines=lines + sum(not hit.missing for hit in others),
        counted_all=search.tallies.complete and not others,
        counts=search.counts(),
    )
    return replace(reply, text=replies.reply_records([reply]))
