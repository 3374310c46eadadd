"""Gathers the evidence from one context-mode store."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from ctxtop.core.base.text import byte_size
from ctxtop.core.search.context_mode import stored, unstored
from ctxtop.core.search.context_mode.matches import WORDS, contains, spans
from ctxtop.core.search.context_mode.predict import (
    BATCH,
    CLI,
    INTENT,
    MCP,
    Prediction,
    Route,
    SearchRequest,
    predict,
)
from ctxtop.core.search.context_mode.snapshot import Snapshot, SnapshotSource, text_digest
from ctxtop.core.search.context_mode.store import ContextModeStore, route_named
from ctxtop.core.search.context_mode.tracing import WordTrace, reply_of, sight
from ctxtop.core.search.diagnosis.wording import quoted, short
from ctxtop.core.search.engine import Evidence, Reply, Trace
from ctxtop.core.search.findings import FalseHit, Finding, Fix, InFile, Question, Stage
from ctxtop.core.search.matcher import is_filler

# Matches times chunk bytes. At ten times this, the program has been measured at 45 seconds.
_SLOW_WORK = 10**11


class ContextModeExaminer:
    def __init__(self, store: ContextModeStore, question: Question, words: list[str]) -> None:
        self.path = store.path
        self._store, self._question, self._words = store, question, words
        self._routes = [route_named(question.route)] if question.route else [MCP, CLI]
        self.evidence, self._sources = store.read(self._gather)

    @property
    def project(self) -> Path | None:
        return self._store.project(self._question.project) if self._question.store else self._question.project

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
        route, term = route_named(evidence.trace.reply.route), evidence.term(word)
        assert isinstance(term, WordTrace) and term.chunk
        finding = stored.explain(evidence, term, route, self._question)
        if finding.stage is not Stage.FOUND or route is CLI:
            return finding
        source = term.chunk.source
        if source.expires_at < datetime.now(UTC):
            cause = (
                f"{quoted(word)} is stored, but {short(source.label)} was indexed over 14 days ago, "
                "so the next context-mode server to start deletes it."
            )
            return Finding(Stage.STALE, "expiring", cause, "Index it again.", self._reindex(source.file))
        if risk := self._store.unlink_risk():
            cause = f"{quoted(word)} is stored, but the next server to start deletes the whole store: {risk}."
            return Finding(
                Stage.STALE, "store_expiring", cause, "Index it again.", self._reindex(source.file)
            )
        return finding

    def explain_unstored(self, word: str, in_file: InFile | None) -> Finding:
        answered = any(each.trace.reply.hits and not each.trace.reply.notes for each in self.evidence)
        case = unstored.Case(self._store, self._question, word, in_file, answered)
        return self._store.read(lambda snapshot: unstored.explain(case, snapshot))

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

    def _reindex(self, file: Path | None) -> Fix | None:
        return unstored.index_there(file, self._store) if file and file.is_file() else None

    def _gather(self, snapshot: Snapshot) -> tuple[list[Evidence], list[SnapshotSource]]:
        question, gathered = self._question, []
        request = SearchRequest(question.query, question.limit, question.source, question.kind)
        only = self._wanted_sources(snapshot)
        for route in self._routes:
            scoped = replace(request, source=request.source or _own_label(snapshot, route))
            prediction = predict(snapshot, route, scoped)
            terms = tuple(sight(snapshot, prediction, scoped, word, only) for word in self._words)
            reply = reply_of(snapshot, prediction, question.query, self._words)
            false_hits = tuple(dict.fromkeys(_false_hits(snapshot, prediction, reply)))
            title = route.title + (f" ({self._store.agent})" if self._store.agent else "")
            notes = tuple(_notes(snapshot, terms, reply))
            gathered.append(Evidence(title, Trace(reply, terms, prediction.limit), false_hits, notes))
        return gathered, list(snapshot.sources.values())

    def _wanted_sources(self, snapshot: Snapshot) -> frozenset[int] | None:
        """The sources that can stand for the file asked about: itself, a copy, or else any output."""
        file, sources = self._question.file, snapshot.sources.values()
        if file is None:
            return None
        same = [each for each in sources if each.file and each.file.resolve() == file.resolve()]
        if not same and file.is_file() and any(each.sha256 for each in sources):
            digest = text_digest(file)
            same = [each for each in sources if each.sha256 == digest]
        return frozenset(each.id for each in same or [each for each in sources if each.file is None])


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
    """A run with `intent`, or a batch, searches only what it has just stored."""
    prefixes = {INTENT: ("execute:", "file:"), BATCH: ("batch:",)}.get(route)
    if prefixes is None:
        return ""
    labels = [source.label for source in snapshot.sources.values() if source.label.startswith(prefixes)]
    return labels[-1] if labels else prefixes[0]


def _false_hits(snapshot: Snapshot, prediction: Prediction, reply: Reply) -> Iterator[FalseHit]:
    query = reply.query
    excluded = re.findall(r"\bNOT\s+(\w+)", query)
    phrases = re.findall(r'"(\S[^"]* [^"]*\S)"', query)
    for result, hit in zip(prediction.results, reply.hits, strict=True):
        name, rowid = short(hit.source), result.chunk.rowid
        if hit.file_state == "gone":
            yield FalseHit(
                "deleted_file", hit.source, f"{name} has been deleted, and its text is still returned."
            )
        for old, new in prediction.corrections.items():
            cause = (
                f"context-mode silently searches for {quoted(new)} in place of {quoted(old)}, "
                "by fuzzy matching."
            )
            yield FalseHit("respelled", hit.source, cause)
        for word in (word for word in excluded if rowid in snapshot.holding(word)):
            yield FalseHit(
                "no_operators", hit.source, f"NOT is ignored, so a hit in {name} has {quoted(word)}."
            )
        for phrase in (phrase for phrase in phrases if not contains(snapshot.text(result.chunk), phrase)):
            cause = f"quotes are ignored, so a hit in {name} lacks the phrase {quoted(phrase)}."
            yield FalseHit("no_operators", hit.source, cause)
        if prediction.corrections:
            continue
        lacking = []
        for word in hit.missing:
            if rowid not in snapshot.matching(WORDS, [word]):
                lacking.append(word)
                continue
            text = f"{snapshot.text(result.chunk)}\n{hit.title}"
            seen = next((text[start:end] for start, end in spans(text, WORDS, [word])), "")
            if word.isalnum():
                cause = f"stemming makes {quoted(word)} match {quoted(seen)} in {name}."
                yield FalseHit("stemmed", hit.source, cause)
            else:
                cause = f"symbols are dropped, so {quoted(word)} matches {quoted(seen)} in {name}."
                yield FalseHit("symbols_dropped", hit.source, cause)
        if lacking := [word for word in lacking if not is_filler(word)]:
            cause = f"words are joined with OR, so a hit in {name} lacks {quoted(*lacking)}."
            yield FalseHit("any_word", hit.source, cause)


def _notes(snapshot: Snapshot, terms: tuple[WordTrace, ...], reply: Reply) -> Iterator[str]:
    if snapshot.older_schema:
        yield "The store has an older schema, so the release that wrote it may search differently."
    for term in terms:
        if term.place and term.place.returned and term.index_hits * term.place.chunk_size > _SLOW_WORK:
            yield (
                f"This search can time out: context-mode marks up to {term.index_hits:,} matches of "
                f"{quoted(term.term)} in a chunk of {byte_size(term.place.chunk_size)}. Leave that word out."
            )
    for source in dict.fromkeys(hit.source for hit in reply.hits if hit.file_state == "changed"):
        yield f"{short(source)} has changed. If context-mode indexes it again first, its reply may differ."
