"""Why ctxtop's own index missed."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from time import time

from msgspec.structs import replace

from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import data_home
from ctxtop.core.base.text import plural
from ctxtop.core.search.diagnosis import (
    NO_FIX,
    command,
    first_holding,
    index_here,
    listed,
    misspelling,
    near_miss,
    not_in_file,
    on_line,
    quoted,
    search_command,
    search_for,
    short,
    texts_of,
)
from ctxtop.core.search.engine import Hit, Reply
from ctxtop.core.search.findings import (
    Evidence,
    FalseHit,
    Finding,
    FixAction,
    InFile,
    Question,
    Stage,
    Trace,
    WordEvidence,
    WordPlace,
)
from ctxtop.core.search.index.chunks import LinePattern, open_corpus
from ctxtop.core.search.index.options import DEFAULT_LIMIT, MAX_LIMIT
from ctxtop.core.search.matcher import Fit, Query, Term
from ctxtop.core.search.store import catalog, folders
from ctxtop.core.search.store.catalog import SourceRow
from ctxtop.core.search.store.exclusions import IgnoredPaths
from ctxtop.core.search.store.ignore import Skipped, walk
from ctxtop.core.search.store.store import Store

TracedSearch = Callable[[str, int | None, Sequence[str]], Trace]
"""Runs a query with a limit, in some sources or all, and says what became of the words in question."""

_WALKED_FILES = 20_000
_RANKED_NEXT = 5
_NAMED_EVICTIONS = 3
_HIGHER_LIMITS = (5, 10, 20)  # Nobody reads a longer reply.
_NO_TRACE = "A purged or expired source leaves no trace, so the index may have had the word earlier."


class OwnExaminer:
    def __init__(
        self, stores: Sequence[Store], question: Question, search: TracedSearch, doubts: tuple[str, ...]
    ) -> None:
        """`doubts` name what a search leaves out. They are shown if a word is stored nowhere."""
        self.path = stores[0].path
        self.project: Path | None = question.project
        self._stores = stores
        self._question = question
        self._search = search
        trace = search(question.query, question.limit, ())
        evidence = Evidence(
            title="ctxtop search",
            trace=trace,
            false_hits=tuple(dict.fromkeys(_false_hits(trace.reply))),
            notes=() if all(term.place for term in trace.terms) else doubts,
            ranked_next=self._ranked_next(trace) if question.leaves_answer_open else (),
        )
        self.evidence = [evidence]

    def _ranked_next(self, trace: Trace) -> tuple[Hit, ...]:
        if not trace.reply.more:
            return ()
        wider = self._search(self._question.query, min(trace.limit + _RANKED_NEXT, MAX_LIMIT), ())
        return wider.reply.hits[len(trace.reply.hits) :]

    def file_of(self, label: str) -> Path | None:
        entry = self._entry(label)
        return Path(os.fsdecode(entry.file_path)) if entry and entry.file_path else None

    def _entry(self, label: str) -> SourceRow | None:
        for store in self._stores:
            with store.reading() as db:
                if versions := catalog.labelled(db, label):
                    return versions[-1]
        return None

    @cached_property
    def files(self) -> dict[str, bool]:
        with self._stores[0].reading() as db:
            rows = db.execute(
                """SELECT file_path, file_stamp, codec_basis = 'guessed' OR expires_at <= ?
                FROM sources WHERE +file_path NOT NULL AND NOT superseded""",
                (time(),),
            ).fetchall()
        return {
            os.fsdecode(path): not (doubt or catalog.may_differ(path, stamp)) for path, stamp, doubt in rows
        }

    def explain_stored(self, evidence: Evidence, word: str) -> Finding:
        term = evidence.trace.term(word)
        trace = evidence.trace
        assert term.place
        where = f"line {term.place.line or 1:,} of {short(term.place.source)}"
        if term.in_reply:
            return _found(evidence, term, where)
        stored = f"{quoted(word)} is stored on {where}"
        fix = self._tried_fix(word, term.place, trace.limit)
        query = Query(self._question.query)
        key = Term(word).key
        if term.place.returned:
            cause = f"{stored}, but the slice of that chunk is cut around other words of the query."
            return Finding(Stage.NOT_IN_SLICE, "cut_elsewhere", cause, *fix)
        if all(asked.key != key for asked in query.terms) and term.place.rank is None:
            cause = f"{stored}, but the query has no telling word of that chunk, and synonyms do not match."
            return Finding(Stage.NO_MATCH, "other_words", cause, *fix)
        if term.place.rank is None:
            if all(keyword.key != key for keyword in query.keywords):
                cause = f"{stored}, but it is a filler word, which makes no hit beside other words."
            else:
                cause = f"{stored}, but it says too little to make a hit without the rest of the query."
            return Finding(Stage.NO_MATCH, "stop_word", cause, *fix)
        hits = plural(len(trace.reply.hits), "hit")
        rank = term.place.rank
        entry = self._entry(term.place.source)
        if entry and entry.superseded and not trace.reply.more:
            cause = f"{stored}, an earlier version, which is left out where a later one says the same."
        elif entry and entry.superseded:
            cause = f"{stored}, an earlier version, and those come after the {hits} that the reply takes."
        elif rank <= trace.limit:
            cause = f"{stored}, in the chunk of rank {rank}, but other lines take all {hits} of the reply."
        else:
            cause = f"{stored}, but its chunk has rank {rank:,} and the reply takes only {trace.limit}."
        return Finding(Stage.NOT_RETURNED, "ranked_out", cause, *fix)

    def _tried_fix(self, word: str, place: WordPlace, limit: int) -> tuple[str, FixAction | None]:
        """Returns the first change to the search whose reply does hold the word, as a fix and its action."""
        query = self._question.query

        def shows_word(text: str, most: int, *sources: str) -> bool:
            try:
                return self._search(text, most, sources).term(word).in_reply
            except CtxtopError:  # Not every name of a source can be given to --source.
                return False

        if shows_word(word, limit):
            return search_for(word, f"Search for {quoted(word)} alone, which returns it.")
        changes: list[tuple[str, int, tuple[str, ...]]] = []
        changes += [(query, higher, ()) for higher in _HIGHER_LIMITS if higher > limit]
        changes += [(text, limit, (place.source,)) for text in dict.fromkeys((query, word))]
        for text, most, sources in changes:
            if shows_word(text, most, *sources):
                options = [f"--source={source}" for source in sources]
                options += [f"--limit={most}"] if most != DEFAULT_LIMIT else []
                return f"Run {search_command(text, *options)}, which returns it.", None
        line = command("ctxtop", "get", f"{place.source}:{place.line or 1}")
        return f"Neither a higher limit nor --source returns it. Read the line with {line}.", None

    def explain_unstored(self, word: str, in_file: InFile | None) -> Finding:
        if in_file:
            return self._left_out(word, in_file)
        file = self._question.file
        finding = self._nearly_in_file(word, file) if file else self._nearly_stored(word)
        if finding:
            return finding
        evicted = self._evictions(file)
        if file:
            finding = not_in_file(word, file)
            return replace(finding, cause=finding.cause + evicted)
        with open_corpus(dict.fromkeys(self._stores)) as corpus:
            if not corpus.size:
                is_agent = self._stores[0].agent
                cause = (
                    "Nothing is indexed that this session may read." if is_agent else "The index is empty."
                )
                fix = "Run `ctxtop index PATH`."
                return Finding(Stage.NOT_INDEXED, "empty_store", cause, fix, unknown=_NO_TRACE)
        holder = (
            "this session may read of ctxtop's index" if self._stores[0].agent else "ctxtop's index holds now"
        )
        cause = f"{quoted(word)} is in nothing that {holder}, nor in the files that it came from.{evicted}"
        fix = "Say where it should be, with --file or --session."
        return Finding(Stage.ABSENT, "nowhere", cause, fix, unknown=_NO_TRACE)

    def _nearly_in_file(self, word: str, file: Path) -> Finding | None:
        finding = near_miss(word, lambda part: bool(first_holding([file], part)), self._matches_as_regex)
        return finding or misspelling(word, self._question.query, texts_of([file]))

    def _nearly_stored(self, word: str) -> Finding | None:
        finding = elsewhere(word, self._question.project, None, self._stores[0])
        finding = finding or near_miss(word, partial(_is_stored, self._stores), self._matches_as_regex)
        with open_corpus(dict.fromkeys(self._stores)) as corpus:
            texts = (corpus.folded(chunk.id) for chunk in corpus.all_chunks())
            return finding or misspelling(word, self._question.query, texts)

    def _matches_as_regex(self, pattern: str) -> bool:
        with suppress(CtxtopError), open_corpus(dict.fromkeys(self._stores)) as corpus:
            return bool(LinePattern(pattern).lines(corpus, keep=1).matching)
        return False

    def _evictions(self, file: Path | None) -> str:
        """Returns a sentence on the deleted versions of a file, or of all files. Empty if there are none."""
        if self._stores[0].agent:  # An agent never gets an earlier version.
            return ""
        with self._stores[0].reading() as db:
            rewritten = catalog.entries(
                db, "NOT superseded AND label IN (SELECT label FROM sources WHERE superseded)"
            )
            names = [
                f"{plural(count, 'old version')} of {short(entry.label)}"
                for entry in rewritten
                if file is None or entry.file_path == bytes(file)
                if (count := catalog.fact(db, catalog.evicted_versions_fact(entry.id)))
            ]
        if not names:
            return ""
        if others := names[_NAMED_EVICTIONS:]:
            names[_NAMED_EVICTIONS:] = [f"those of {plural(len(others), 'other file')}"]
        return f" It may have been indexed and evicted since, with {listed(names)}."

    def explain_outdated(self, word: str, file: Path) -> Finding:
        fix = f"If the old text should go, run {command('ctxtop', 'purge', file)}."
        if not file.exists():
            cause = f"The reply holds {quoted(word)}, but from {short(file)}, which has been deleted."
            return Finding(Stage.STALE, "deleted_file", cause, fix)
        cause = (
            f"The reply holds {quoted(word)}, but from an earlier version: {short(file)} no longer has it."
        )
        return Finding(Stage.STALE, "file_changed", cause, fix)

    def _left_out(self, word: str, in_file: InFile) -> Finding:
        file = in_file.path.resolve()
        where = on_line(word, in_file)
        with self._stores[0].reading() as db:
            versions = catalog.entries(db, "file_path = ? AND NOT superseded", bytes(file))
            purged = folders.is_purged(db, bytes(file))
            watched = folders.covers(db, file) and not purged
            ignored = IgnoredPaths(db).stored.get(bytes(file))
        if versions and ignored:
            cause = f"{where}, which is stored but no longer searched ({ignored})."
            return Finding(Stage.NOT_INDEXED, "folder_filter", cause, *index_here(file))
        if versions:
            return _behind(versions[-1], in_file, where)
        if finding := elsewhere(word, file.parent, file, self._stores[0]):
            return finding
        if reason := self._skip_reason(file):
            cause = f"{where}, which indexing a folder leaves out ({reason})."
            return Finding(Stage.NOT_INDEXED, "folder_filter", cause, *index_here(file))
        if watched:
            cause = f"{where}, which is newer than the index of its folder."
            return Finding(Stage.STALE, "file_added", cause, _catch_up(file), index_here(file)[1])
        if purged:
            return Finding(Stage.NOT_INDEXED, "purged", f"{where}, which was purged.", *index_here(file))
        cause = f"{where}, which is not in ctxtop's index."
        return Finding(Stage.NOT_INDEXED, "never_indexed", cause, *index_here(file))

    def _skip_reason(self, file: Path) -> str:
        if not file.is_relative_to(self._question.project):
            return ""
        for entry in islice(walk(self._question.project, data_home()), _WALKED_FILES):
            if entry == file:
                break
            if isinstance(entry, Skipped) and file.is_relative_to(entry.path):
                return entry.reason
        return ""


def elsewhere(word: str, folder: Path, file: Path | None, here: Store) -> Finding | None:
    """Returns a finding if the word is in another project's index, of this folder or one above it."""
    for project in (folder, *folder.parents):
        other = replace(Store.of(project), agent=here.agent)
        with suppress(CtxtopError):
            if other.path != here.path and other.path.exists() and _is_stored([other], word):
                cause = f"{quoted(word)} is in the index of another project, {other.project}."
                fix = f"Run {command('ctxtop', 'search', word, '--project', other.project or '')}."
                return Finding(Stage.WRONG_SCOPE, "other_project", cause, fix, index_here(file)[1])
    return None


def _found(evidence: Evidence, term: WordEvidence, where: str) -> Finding:
    word = term.term
    hits = evidence.trace.reply.hits
    wanted = Term(word)
    shown = "\n".join(hit.text for hit in hits)
    if wanted.fit(fold(shown)) is Fit.FORM:
        form = Query(word).spellings(shown)[0]
        cause = f"The reply holds {quoted(form)}, a form of {quoted(word)}, from {where}."
        return Finding(Stage.FOUND, "stemmed", cause, NO_FIX)
    if not wanted.found_in(fold(shown)):
        cause = f"{quoted(word)} is only in a name or heading, and the reply has {where} for it."
        return Finding(Stage.FOUND, "found", cause, NO_FIX)
    # Partial matches fill the limit, so only a first hit that lacks a word can mislead.
    if missing := hits[0].missing:
        cause = f"The reply holds {quoted(word)}, from {where}, but its best hit lacks {quoted(*missing)}."
        return Finding(Stage.FOUND, "any_word", cause, "Check that the hit is the one that was wanted.")
    return Finding(Stage.FOUND, "found", f"The reply holds {quoted(word)}, from {where}.", NO_FIX)


def _behind(entry: SourceRow, in_file: InFile, where: str) -> Finding:
    """Returns why the stored text of a file lacks a word that the file has."""
    file = in_file.path
    if entry.expired:
        return Finding(Stage.STALE, "expired", f"{where}, whose --keep time has run out.", *index_here(file))
    if catalog.file_state(entry) != "unchanged":
        cause = f"{where}, which has changed since it was indexed."
        return Finding(Stage.STALE, "file_changed", cause, _catch_up(file), index_here(file)[1])
    if in_file.encoding.replace("-", "_") != entry.codec:
        cause = f"{where}, as {in_file.encoding}, but ctxtop read that file as {entry.encoding_name}."
        fix = f"Run {command('ctxtop', 'index', file, '--encoding', in_file.encoding)}."
        return Finding(Stage.NOT_INDEXED, "encoding", cause, fix)
    cause = f"{where}, but as part of a colour code or an escape, which ctxtop indexes as what it shows."
    return Finding(Stage.NO_MATCH, "other_form", cause, "Search for the text as a terminal would show it.")


def _catch_up(file: Path) -> str:
    return (
        "Search again: a search first stores what has changed. "
        f"If its reply names the file, run {command('ctxtop', 'index', file)}."
    )


def _is_stored(stores: Sequence[Store], word: str) -> bool:
    term = Term(word)
    with open_corpus(dict.fromkeys(stores)) as corpus:
        return bool(corpus.holders([term])[term].anywhere)


def _false_hits(reply: Reply) -> Iterator[FalseHit]:
    """Yields the hits that could mislead. The reply labels them too."""
    for hit in reply.hits:
        name = short(hit.source)
        if hit.file_state == "gone":
            cause = f"{name} has been deleted, and its text is kept until purged."
            yield FalseHit("deleted_file", hit.source, cause)
        if hit.missing and reply.hits[0].missing:
            cause = f"a hit in {name} is a partial match that lacks {quoted(*hit.missing)}."
            yield FalseHit("any_word", hit.source, cause, hit.missing)
