"""Gathers the evidence from one context-mode store."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from ctxtop.core.base.text import byte_size
from ctxtop.core.search.context_mode import stored, unstored
from ctxtop.core.search.context_mode.false_hits import false_hits_in
from ctxtop.core.search.context_mode.locate import agent_of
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
from ctxtop.core.search.context_mode.snapshot import Snapshot, read_store, text_digest, unlink_risk
from ctxtop.core.search.context_mode.tracing import StoredWord, follow
from ctxtop.core.search.diagnosis.wording import index_there, quoted, short
from ctxtop.core.search.findings import Evidence, Finding, FixAction, InFile, Question, Stage
from ctxtop.core.search.traces import Trace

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
            return stored.why_missing(evidence, term, stored_word, self._question)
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
        return stored.found(evidence, term, stored_word)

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
