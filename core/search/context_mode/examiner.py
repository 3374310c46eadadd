"""Gathers the evidence from one context-mode store."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate, chain, pairwise
from pathlib import Path

from msgspec import Struct

from ctxtop.core.base.text import byte_size, plural
from ctxtop.core.search.context_mode import unstored
from ctxtop.core.search.context_mode.locate import agent_of
from ctxtop.core.search.context_mode.matches import (
    SHORTEST_TRIGRAM,
    WORDS,
    contains,
    occurrences,
    spans,
    tokens,
    trigram_terms,
    was_dropped,
)
from ctxtop.core.search.context_mode.predict import (
    BATCH,
    CLI,
    INTENT,
    MCP,
    Prediction,
    Route,
    SearchRequest,
    route_named,
)
from ctxtop.core.search.context_mode.snapshot import (
    Snapshot,
    StoredChunk,
    read_store,
    text_digest,
    unlink_risk,
)
from ctxtop.core.search.diagnosis import NO_FIX, index_here, index_there, quoted, search_for, short
from ctxtop.core.search.engine import Reply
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
from ctxtop.core.search.matcher import is_filler, query_words

# Follows each word of a query through one predicted search, and names what stopped it.

# A word in more chunks than this is common, and its exact count changes no conclusion.
_CHUNKS_EXAMINED = 50
_COUNTED_CHARACTERS = 1_000_000


class Obstacle(Enum):
    FILTER = auto()
    SESSION = auto()
    TAKEN_FOR_OPTION = auto()
    TERM_DROPPED = auto()
    UNMATCHED = auto()
    SAME_TITLE = auto()
    RANK = auto()
    NUL = auto()
    START_ONLY = auto()
    FIRST_LINE_ONLY = auto()
    UNLOCATED = auto()
    SNIPPET_SPENT = auto()


class StoredWord(Struct, frozen=True):
    """What became of the chunk that came nearest to showing a word."""

    chunk: StoredChunk
    place: WordPlace
    obstacle: Obstacle | None
    """None if the reply shows the word."""
    occurrences: int
    """In the chunk. A lower bound in a giant one."""
    shown_occurrences: int
    returned_chunks: int
    same_title_chunks: int
    """Other chunks with the word that a returned chunk's title hides."""


def follow(
    prediction: Prediction, word: str, only: frozenset[int] | None = None
) -> tuple[WordEvidence, StoredWord | None]:
    """A word's way through the search. With `only`, it counts only where it comes from those sources."""
    snapshot = prediction.snapshot
    holders = snapshot.holding(word)
    if only is not None and len(only) < len(snapshot.sources):
        holders = [chunk.rowid for chunk in snapshot.chunks(holders) if chunk.source.id in only]
    stored = _stored_word(prediction, word, holders)
    term = WordEvidence(
        term=word,
        tokens=tokens(word) if _terms_for(word, prediction.terms[WORDS]) else [],
        index_hits=snapshot.frequency(word),
        index_chunks=len(snapshot.matching(WORDS, [word])),
        stored_chunks=len(holders) if stored else 0,
        place=stored.place if stored else None,
        in_reply=stored is not None and stored.obstacle is None,
    )
    return term, stored


def _stored_word(prediction: Prediction, word: str, holders: list[int]) -> StoredWord | None:
    snapshot = prediction.snapshot
    results = prediction.results
    returned = [chunk for chunk in results if chunk.rowid in holders]
    showing = [chunk for chunk in returned if contains(f"{chunk.title}\n{results[chunk].text}", word)]
    chunk = (showing or returned)[0] if returned else _nearest(prediction, holders)
    if chunk is None:
        return None

    text = snapshot.text(chunk)
    cut = results[chunk].shown if returned else ()
    shown = [start + at for start, end in cut for at, _ in occurrences(text[start:end], [word])]
    at = shown[0] if shown else next(occurrences(text, [word]), (0, 0))[0]
    byte = _bytes_before(text, {at, len(text), *chain(*cut)})
    place = WordPlace(
        source=chunk.source.label,
        chunk=chunk.rowid,
        chunk_size=byte[len(text)],
        byte_in_chunk=byte[at],
        byte=None,
        line=None,
        rank=prediction.ranks.get(chunk.rowid),
        returned=bool(returned),
        cut=[(byte[start], byte[end]) for start, end in cut],
    )
    if showing:
        obstacle = None
    elif returned:
        obstacle = _what_cut_it(prediction, chunk, at, word)
    else:
        obstacle = _what_kept_it_out(prediction, chunk, word)
    titles = {other.identity for other in returned}
    twins = sum(other.identity in titles for other in snapshot.chunks(holders[:_CHUNKS_EXAMINED]))
    counted = text[max(0, at - _COUNTED_CHARACTERS) : at + _COUNTED_CHARACTERS]
    return StoredWord(
        chunk=chunk,
        place=place,
        obstacle=obstacle,
        occurrences=counted.lower().count(word.lower()),
        shown_occurrences=len(shown),
        returned_chunks=len(returned),
        same_title_chunks=max(0, twins - len(returned)),
    )


def _bytes_before(text: str, places: set[int]) -> dict[int, int]:
    """Each character index as a byte offset, in one pass over the text."""
    if text.isascii():
        return {place: place for place in places}
    ordered = sorted(places)
    sizes = (len(text[start:end].encode()) for start, end in pairwise([0, *ordered]))
    return dict(zip(ordered, accumulate(sizes), strict=True))


def _terms_for(word: str, asked: list[str]) -> list[str]:
    """The terms that a word of the query became."""
    return [term for term in asked if contains(term, word) or contains(word, term)]


def _nearest(prediction: Prediction, holders: list[int]) -> StoredChunk | None:
    """Of the chunks with the word, none of which was returned, the one that came nearest."""
    ranks = prediction.ranks
    chunks = prediction.snapshot.chunks
    best_first = sorted(holders, key=lambda rowid: ranks.get(rowid, len(ranks) + 1))
    covered = filter(prediction.request.covers, chunks(best_first))
    return next((chunk for chunk in covered if not prediction.hides(chunk)), next(chunks(best_first), None))


def _what_kept_it_out(prediction: Prediction, chunk: StoredChunk, word: str) -> Obstacle:
    if prediction.taken_for_option:
        return Obstacle.TAKEN_FOR_OPTION
    if not prediction.request.covers(chunk):
        return Obstacle.FILTER
    if prediction.hides(chunk):
        return Obstacle.SESSION
    if was_dropped(word, prediction.request.query):
        return Obstacle.TERM_DROPPED
    if chunk.rowid not in prediction.ranks:
        return Obstacle.UNMATCHED
    if any(other.identity == chunk.identity and other != chunk for other in prediction.ranking):
        return Obstacle.SAME_TITLE
    return Obstacle.RANK


def _what_cut_it(prediction: Prediction, chunk: StoredChunk, at: int, word: str) -> Obstacle:
    text = prediction.snapshot.text(chunk)
    # The trigram table skips NULs, so it also matches UTF-16 text, in which the word has no one place.
    if "\0" in (text[:at] if contains(text[at : at + len(word)], word) else text):
        return Obstacle.NUL
    if prediction.route is CLI:
        return Obstacle.START_ONLY
    if prediction.route is INTENT:
        return Obstacle.FIRST_LINE_ONLY
    table = prediction.ranking[chunk]
    nearby = text[max(0, at - 200) : at + len(word) + 200]
    is_located = any(spans(nearby, table, _terms_for(word, prediction.terms[table])))
    return Obstacle.SNIPPET_SPENT if is_located else Obstacle.UNLOCATED


# Why context-mode's reply lacks a word that its store holds, or what is amiss with a reply that has it.


def why_missing(evidence: Evidence, term: WordEvidence, fate: StoredWord, question: Question) -> Finding:
    """The sentence and the fix for each obstacle."""
    assert fate.obstacle
    trace = evidence.trace
    place = fate.place
    chunk = fate.chunk
    word = quoted(term.term)
    name = short(chunk.source.label)
    characters = route_named(trace.reply.route).characters
    chunks = f"{'one' if chunk.source.chunk_count == 1 else 'a'} chunk of {byte_size(place.chunk_size)}"
    stored = f"{word} is stored in {name}"
    stored_at = f"{word} is stored at byte {place.byte_in_chunk:,} of {chunks} from {name}"
    index = index_here(chunk.source.file)
    alone = search_for(term.term, f"Search for {word} alone.") if len(trace.terms) > 1 else index
    is_short = len(term.term) < SHORTEST_TRIGRAM

    match fate.obstacle:
        case Obstacle.FILTER if question.kind not in ("", chunk.kind):
            cause = f"{stored} as {chunk.kind}, and the search asks only for {question.kind}."
            fix = "Leave the type out: only fenced text is code."
            return Finding(Stage.WRONG_SCOPE, "filter", cause, fix)
        case Obstacle.FILTER:
            label = quoted(chunk.source.label)
            scope = f"labels with {quoted(question.source)}" if question.source else "its own run's output"
            cause = f"{word} is stored under {label}, and the search covers only {scope}."
            return Finding(Stage.WRONG_SCOPE, "filter", cause, "Call ctx_search with no source filter.")
        case Obstacle.SESSION:
            cause = f"{stored} by a session that this project has no record of, so the plugin hides it."
            fix = 'Search with project: "global".'
            unknown = (
                "A server started without CONTEXT_MODE_PROJECT_DIR hides nothing; "
                "the store does not say how it ran."
            )
            return Finding(Stage.WRONG_SCOPE, "other_session", cause, fix, unknown=unknown)
        case Obstacle.TAKEN_FOR_OPTION:
            cause = f"{stored}, but the CLI takes a query that starts with -- for an option."
            return Finding(Stage.NO_MATCH, "taken_for_option", cause, *search_for(question.query.lstrip("-")))
        case Obstacle.TERM_DROPPED:
            stage = Stage.NO_MATCH if place.rank is None else Stage.NOT_RETURNED
            cause = f"{stored}, but context-mode drops it from the query as a stop word or operator."
            return Finding(stage, "stop_word", cause, *(index if is_short else alone))
        case Obstacle.UNMATCHED if term.term.lower() not in query_words(question.query.lower()):
            cause = f"{stored}, but its chunk has no word of the query, and synonyms do not match."
            return Finding(Stage.NO_MATCH, "other_words", cause, *search_for(term.term))
        case Obstacle.UNMATCHED if term.term.isalnum() and is_short:
            cause = f"{stored} inside a longer word, and a part under 3 characters cannot match."
            fix, action = index
            return Finding(Stage.NO_MATCH, "too_short", cause, f"Add a neighbouring character. {fix}", action)
        case Obstacle.UNMATCHED:
            asked = trigram_terms(term.term)
            became = f"looks for {quoted(*asked)}" if asked else "has nothing left to look for"
            cause = f"{stored}, but context-mode drops punctuation from the query and {became}."
            return Finding(Stage.NO_MATCH, "punctuation", cause, *index)
        case Obstacle.SAME_TITLE:
            cause = f"{stored}, but another chunk titled {quoted(chunk.title)} takes its place."
            return Finding(Stage.NOT_RETURNED, "same_title", cause, *alone)
        case Obstacle.RANK:
            cause = f"{stored}, but its chunk has rank {place.rank:,} and the reply takes only {trace.limit}."
            return Finding(Stage.NOT_RETURNED, "ranked_out", cause, *alone)
        case Obstacle.NUL:
            cause = (
                f"{word} matches in {name}, but context-mode stops reading at a NUL byte, as in UTF-16 text."
            )
            return Finding(Stage.NOT_IN_SLICE, "nul_byte", cause, *index)
        case Obstacle.START_ONLY:
            cause = f"{stored_at}, but the CLI's reply stops at the chunk's first {characters} characters."
            return Finding(Stage.NOT_IN_SLICE, "start_only", cause, *index)
        case Obstacle.FIRST_LINE_ONLY:
            cause = (
                f"{stored_at}, but the preview shows only {characters} characters of the chunk's first line."
            )
            follow_up = search_for(term.term, f"Follow the run with ctx_search for {word} alone.")
            return Finding(Stage.NOT_IN_SLICE, "first_line_only", cause, *follow_up)
        case Obstacle.UNLOCATED:
            cause = (
                f"{stored_at}, but the snippet is cut around whole-word matches only, and this is not one."
            )
            return Finding(Stage.NOT_IN_SLICE, "not_located", cause, *alone)
        case Obstacle.SNIPPET_SPENT:
            rivals = [rival.term for rival in trace.terms if rival.in_reply and rival.tokens]
            spent_on = f"earlier matches of {quoted(*rivals) if rivals else 'its stem'}"
            cause = f"{stored_at}, but the reply's {characters:,} characters are spent on {spent_on}."
            return Finding(Stage.NOT_IN_SLICE, "snippet_spent", cause, *alone)


def found(evidence: Evidence, term: WordEvidence, fate: StoredWord) -> Finding:
    """The word is in the reply. Say what a reader could still be misled about."""
    trace = evidence.trace
    place = fate.place
    source = fate.chunk.source
    holds = f"The reply holds {quoted(term.term)}"
    if false := next((hit for hit in evidence.false_hits if hit.reason == "no_operators"), None):
        cause = f"{holds}, but {false.cause}"
        return Finding(Stage.FOUND, false.reason, cause, "Search for plain words only.")
    if fate.same_title_chunks:
        cause = (
            f"{holds}, but hides {plural(fate.same_title_chunks, 'more chunk')} with it, "
            "because chunks with one title and one source count as one."
        )
        return Finding(Stage.FOUND, "same_title", cause, *index_here(source.file))
    if term.stored_chunks > fate.returned_chunks and len(trace.reply.hits) == trace.limit:
        cause = (
            f"{holds}, but returns only {fate.returned_chunks} of the {term.stored_chunks:,} chunks "
            f"that have it, because it takes {plural(trace.limit, 'result')}."
        )
        narrow = "Narrow the query or its source: a higher limit is ignored."
        fix = "Raise --limit." if trace.reply.route == CLI.name else narrow
        return Finding(Stage.FOUND, "result_cap", cause, fix)
    if fate.occurrences > fate.shown_occurrences > 0:
        share = f"{fate.shown_occurrences} of at least {fate.occurrences:,}"
        cause = f"{holds}, but shows only {share} occurrences in its chunk."
        return Finding(Stage.FOUND, "later_occurrences", cause, *index_here(source.file))
    if false := next(iter(evidence.false_hits), None):
        cause = f"{holds}, but {false.cause}"
        return Finding(Stage.FOUND, false.reason, cause, "Rely only on the hits that hold it.")
    where = f"byte {place.byte_in_chunk:,} of a chunk of {byte_size(place.chunk_size)}"
    return Finding(Stage.FOUND, "found", f"{holds}, from {where} in {short(source.label)}.", NO_FIX)


# The hits in a reply of context-mode's that are not what they seem.


def false_hits_in(prediction: Prediction, reply: Reply) -> Iterator[FalseHit]:
    snapshot = prediction.snapshot
    excluded = re.findall(r"\bNOT\s+(\w+)", reply.query)
    phrases = re.findall(r'"(\S[^"]* [^"]*\S)"', reply.query)
    for chunk, hit in zip(prediction.results, reply.hits, strict=True):
        source = hit.source
        name = short(hit.source)
        text = snapshot.text(chunk)
        if hit.file_state == "gone":
            yield FalseHit(
                "deleted_file", source, f"{name} has been deleted, and its text is still returned."
            )
        for old, new in prediction.corrections.items():
            swap = f"{quoted(new)} in place of {quoted(old)}"
            cause = f"context-mode silently searches for {swap}, by fuzzy matching."
            yield FalseHit("respelled", source, cause, (old,))
        for word in excluded:
            if chunk.rowid in snapshot.holding(word):
                cause = f"NOT is ignored, so a hit in {name} has {quoted(word)}."
                yield FalseHit("no_operators", source, cause, (word,))
        for phrase in phrases:
            if not contains(text, phrase):
                cause = f"quotes are ignored, so a hit in {name} lacks the phrase {quoted(phrase)}."
                yield FalseHit("no_operators", source, cause)
        if prediction.corrections:
            continue
        matched = [word for word in hit.missing if chunk.rowid in snapshot.matching(WORDS, [word])]
        for word in matched:
            yield _matched_another_word(word, f"{text}\n{hit.title}", source)
        if lacking := tuple(word for word in hit.missing if word not in matched and not is_filler(word)):
            cause = f"words are joined with OR, so a hit in {name} lacks {quoted(*lacking)}."
            yield FalseHit("any_word", source, cause, lacking)


def _matched_another_word(word: str, text: str, source: str) -> FalseHit:
    seen = next((text[start:end] for start, end in spans(text, WORDS, [word])), "")
    other = f"{quoted(seen)} in {short(source)}"
    if word.isalnum():
        return FalseHit("stemmed", source, f"stemming makes {quoted(word)} match {other}.", (word,))
    cause = f"symbols are dropped, so {quoted(word)} matches {other}."
    return FalseHit("symbols_dropped", source, cause, (word,))


# The examiner.

# Matches times chunk bytes. At ten times this, the program has been measured at 45 seconds.
_SLOW_WORK = 10**11


class ContextModeExaminer:
    def __init__(self, path: Path, question: Question, words: list[str]) -> None:
        self.path = path
        self._question = question
        self._words = words
        self._stored_words: dict[tuple[Route, str], StoredWord] = {}
        read_store(path, self._gather)

    def _gather(self, snapshot: Snapshot) -> None:
        question = self._question
        self._sources = list(snapshot.sources.values())
        self.project = snapshot.project(question.project) if question.store else question.project
        routes = [route_named(question.route)] if question.route else [MCP, CLI]
        only = _standing_for(question.file, snapshot) if question.file else None
        self.evidence = [self._evidence_of(route, snapshot, only) for route in routes]

    def _evidence_of(self, route: Route, snapshot: Snapshot, only: frozenset[int] | None) -> Evidence:
        question = self._question
        terms = []
        source = question.source or _own_label(snapshot, route)
        request = SearchRequest(question.query, question.limit, source, question.kind)
        prediction = Prediction(snapshot, route, request)
        for word in self._words:
            term, stored_word = follow(prediction, word, only)
            terms.append(term)
            if stored_word:
                self._stored_words[route, word] = stored_word
        trace = Trace(prediction.reply(self._words), terms, prediction.limit)
        false_hits = tuple(dict.fromkeys(false_hits_in(prediction, trace.reply)))
        title = f"{route.title} ({agent})" if (agent := agent_of(self.path)) else route.title
        return Evidence(title, trace, false_hits, tuple(_notes(snapshot, trace)))

    @cached_property
    def files(self) -> dict[str, bool]:
        return {
            str(source.file): _is_as_indexed(source.file, source.indexed_at)
            for source in self._sources
            if source.file
        }

    def file_of(self, label: str) -> Path | None:
        return next((source.file for source in self._sources if source.label == label), None)

    def explain_stored(self, evidence: Evidence, word: str) -> Finding:
        route = route_named(evidence.trace.reply.route)
        term = evidence.trace.term(word)
        stored_word = self._stored_words[route, term.term]
        if stored_word.obstacle:
            return why_missing(evidence, term, stored_word, self._question)
        source = stored_word.chunk.source
        if route is not CLI:  # Only a server cleans up.
            again = "Index it again.", self._reindex(source.file)
            if source.expires_at < datetime.now(UTC):
                cause = (
                    f"{quoted(word)} is stored, but {short(source.label)} was indexed over 14 days ago, "
                    "so the next context-mode server to start deletes it."
                )
                return Finding(Stage.STALE, "expiring", cause, *again)
            if risk := unlink_risk(self.path):
                cause = (
                    f"{quoted(word)} is stored, but the next server to start deletes the whole store: {risk}."
                )
                return Finding(Stage.STALE, "store_expiring", cause, *again)
        return found(evidence, term, stored_word)

    def explain_unstored(self, word: str, in_file: InFile | None) -> Finding:
        replies = [evidence.trace.reply for evidence in self.evidence]
        answered = any(reply.hits and not reply.notes for reply in replies)
        return read_store(
            self.path, lambda snapshot: unstored.explain(snapshot, self._question, word, in_file, answered)
        )

    def explain_outdated(self, word: str, file: Path) -> Finding:
        if not file.exists():
            cause = (
                f"The reply holds {quoted(word)}, but {short(file)} has been deleted and it does not say so."
            )
            fix = "context-mode cannot delete one source: purge the project's store, or wait 14 days."
            return Finding(Stage.STALE, "deleted_file", cause, fix)
        refreshes = any(source.file == file and source.file_is_newer() for source in self._sources)
        outcome = "the next search will replace its text" if refreshes else "its old date hides that"
        cause = (
            f"{quoted(word)} is stored, but {short(file)} has changed and no longer has it, and {outcome}."
        )
        return Finding(Stage.STALE, "file_changed", cause, "Index the file again.", self._reindex(file))

    def _reindex(self, file: Path | None) -> FixAction | None:
        return index_there(file, self.path) if file and file.is_file() else None


def _standing_for(file: Path, snapshot: Snapshot) -> frozenset[int]:
    """Returns the ids of the sources that can stand for a file: itself, a copy, or else any output."""
    sources = snapshot.sources.values()
    same = snapshot.sources_of(file)
    if not same and file.is_file() and any(source.sha256 for source in sources):
        digest = text_digest(file)
        same = [source for source in sources if source.sha256 == digest]
    return frozenset(source.id for source in same or [source for source in sources if source.file is None])


def _is_as_indexed(path: Path, indexed_at: datetime) -> bool:
    """Whether it is plain text that has not changed. The change time cannot be set back, as others can."""
    try:
        if not path.is_file() or path.stat().st_ctime >= indexed_at.timestamp():
            return False
        with path.open("rb") as file:
            head = file.read(64)
    except OSError:
        return False
    return head.isascii() and b"\0" not in head


def _own_label(snapshot: Snapshot, route: Route) -> str:
    """Returns the label that a run with `intent`, or a batch, searches: what it has just stored."""
    prefixes = {INTENT: ("execute:", "file:"), BATCH: ("batch:",)}.get(route)
    if prefixes is None:
        return ""
    labels = [source.label for source in snapshot.sources.values() if source.label.startswith(prefixes)]
    return labels[-1] if labels else prefixes[0]


def _notes(snapshot: Snapshot, trace: Trace) -> Iterator[str]:
    if snapshot.older_schema:
        yield "The store has an older schema, so the release that wrote it may search differently."
    for term in trace.terms:
        if term.place and term.place.returned and term.index_hits * term.place.chunk_size > _SLOW_WORK:
            yield (
                f"This search can time out: context-mode marks up to {term.index_hits:,} matches of "
                f"{quoted(term.term)} in a chunk of {byte_size(term.place.chunk_size)}. Leave that word out."
            )
    for source in dict.fromkeys(hit.source for hit in trace.reply.hits if hit.file_state == "changed"):
        yield f"{short(source)} has changed. If context-mode indexes it again first, its reply may differ."
