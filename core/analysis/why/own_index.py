"""Why ctxtop's own index missed."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path

from ctxtop.core.analysis.why.examiner import Evidence
from ctxtop.core.analysis.why.files import InFile
from ctxtop.core.analysis.why.model import FalseHit, Finding, Question, Stage
from ctxtop.core.analysis.why.near_misses import near_miss
from ctxtop.core.analysis.why.wording import (
    NO_FIX,
    command,
    index_here,
    not_in_file,
    quoted,
    search_for,
    short,
)
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.context_mode.words import holds, is_filler, query_words
from ctxtop.core.search.engine import Place, Reply, TermTrace, Trace
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.walk import Skipped, walk

_WALKED_FILES = 20_000


class OwnExaminer:
    def __init__(self, store: Store, question: Question, words: list[str]) -> None:
        self.name, self.path = store.name, store.path
        self._store, self._question = store, question
        self._sources = store.sources()
        self.files = {each.label: Path(each.file_path) for each in self._sources if each.file_path}
        lasting = (each for each in self._sources if each.expires_at is None)
        self.indexed_at = {Path(each.file_path): each.indexed_at for each in lasting if each.file_path}
        trace = store.trace(question.query, limit=question.limit)
        terms = tuple(self._from_the_file(self._term(trace, word), trace.reply) for word in words)
        false_hits = tuple(dict.fromkeys(_false_hits(trace.reply, terms)))
        self.evidence = [Evidence("ctxtop search", replace(trace, terms=terms), false_hits)]

    def _term(self, trace: Trace, word: str) -> TermTrace:
        term = next((each for each in trace.terms if word.lower() in query_words(each.term.lower())), None)
        if term is None:  # The word was not part of the query, so only its place is known from the index.
            term = self._store.trace(word).terms[0]
            shown = any(holds(hit.text, word) for hit in trace.reply.hits)
            return _as_seen_in(trace.reply, replace(term, tokens=()), shown)
        loose = any(hit.match in ("approximate", "partial") for hit in trace.reply.hits)
        if term.place and loose and not _is_stored(self._store, word):
            return TermTrace(word, term.tokens, 0, 0, 0, None, False)
        return replace(term, term=word)

    def _from_the_file(self, term: TermTrace, reply: Reply) -> TermTrace:
        """With a file in the question, the word counts only where it can have come from that file."""
        file = self._question.file
        if file is None or term.place is None or self.files.get(term.place.source) in (None, file.resolve()):
            return term
        labels = [label for label, path in self.files.items() if path == file.resolve()]
        hits = [
            hit
            for label in labels[-1:]
            for hit in self._store.search(term.term, source=label, parts=True, log=False).hits
        ]
        if not hits or hits[0].match == "approximate":
            return replace(term, stored_chunks=0, place=None, in_reply=False)
        # The trace follows another source's chunk, so this one's size and rank are not known.
        hit, shown = (
            hits[0],
            any(each.source in labels and holds(each.text, term.term) for each in reply.hits),
        )
        place = Place(hit.source, hit.chunk or 0, 0, 0, hit.start, hit.line, None, shown)
        return replace(term, place=place, in_reply=shown)

    def explain_stored(self, evidence: Evidence, word: str) -> Finding:
        term, trace = evidence.term(word), evidence.trace
        assert term.place
        where = f"line {term.place.line or 1:,} of {short(term.place.source)}"
        stored = f"{quoted(word)} is stored on {where}"
        alone = search_for(word, f"Search for {quoted(word)} alone.")
        if term.in_reply:
            false = next((each for each in evidence.false_hits if each.reason == "any_word"), None)
            if false:
                cause = f"The reply holds {quoted(word)}, but {false.cause}"
                return Finding(Stage.FOUND, false.reason, cause, "Rely only on the hits that hold it.")
            return Finding(Stage.FOUND, "found", f"The reply holds {quoted(word)}, from {where}.", NO_FIX)
        if term.place.returned:
            cause = f"{stored}, but the slice of that chunk is cut around another word of the query."
            return Finding(Stage.NOT_IN_SLICE, "cut_elsewhere", cause, *alone)
        if word.lower() not in query_words(self._question.query.lower()):
            return Finding(
                Stage.NO_MATCH, "other_words", f"{stored}, but the query does not ask for it.", *alone
            )
        if not trace.reply.hits:
            cause = f"{stored}, but it is too common a word to make a hit without the rest of the query."
            return Finding(Stage.NO_MATCH, "stop_word", cause, *alone)
        rank = f"has rank {term.place.rank:,}" if term.place.rank else "ranks lower than others"
        cause = f"{stored}, but its chunk {rank} and the reply takes only {trace.limit}."
        narrow = f"Raise --limit, or run {command('ctxtop', 'search', word, '--source', term.place.source)}."
        return Finding(
            Stage.NOT_RETURNED, "ranked_out", cause, *(alone if len(trace.terms) > 1 else (narrow, None))
        )

    def explain_unstored(self, word: str, in_file: InFile | None) -> Finding:
        if in_file:
            return self._left_out(word, in_file)
        if finding := elsewhere(word, self._question.project, None, self.path) or near_miss(
            word, partial(_is_stored, self._store)
        ):
            return finding
        if file := self._question.file:
            return not_in_file(word, file)
        unknown = (
            "A purged or expired source leaves no trace, and neither does output that was never indexed."
        )
        if not self._sources:
            return Finding(
                Stage.NOT_INDEXED,
                "empty_store",
                "The index is empty.",
                "Run `ctxtop index PATH`.",
                None,
                unknown,
            )
        cause = f"{quoted(word)} is in nothing that ctxtop has indexed, nor in the files that it came from."
        return Finding(
            Stage.ABSENT, "nowhere", cause, "Say where it should be, with --file or --session.", None, unknown
        )

    def explain_outdated(self, word: str, file: Path) -> Finding:
        if file.exists():
            cause = (
                f"The reply holds {quoted(word)}, but from an earlier version: "
                f"{short(file)} no longer has it."
            )
            fix = f"Run {command('ctxtop', 'purge', file)}, then index the file again."
            return Finding(Stage.STALE, "file_changed", cause, fix)
        cause = f"The reply holds {quoted(word)}, but from {short(file)}, which has been deleted."
        return Finding(
            Stage.STALE,
            "deleted_file",
            cause,
            f"If the text should go too, run {command('ctxtop', 'purge', file)}.",
        )

    def _left_out(self, word: str, in_file: InFile) -> Finding:
        file = in_file.path.resolve()
        where = f"{quoted(word)} is on line {in_file.line:,} of {short(file)}"
        if in_file.compressed:
            cause = f"{where}, but ctxtop does not unpack compressed files."
            return Finding(
                Stage.NOT_INDEXED, "encoding", cause, "Pipe it in: `gunzip -c FILE | ctxtop index -`."
            )
        versions = [each for each in self._sources if each.file_path == str(file) and not each.superseded]
        if versions and versions[-1].expires_at and versions[-1].expires_at <= datetime.now(UTC):
            return Finding(
                Stage.STALE, "expired", f"{where}, whose --keep time has run out.", *index_here(file)
            )
        if versions and versions[-1].sha256 == _digest(file):
            if in_file.plain:
                cause = (
                    f"{where}, but as part of a colour code or an escape, "
                    "which ctxtop indexes as what it shows."
                )
                return Finding(
                    Stage.NO_MATCH, "other_form", cause, "Search for the text as a terminal would show it."
                )
            cause = f"{where}, as {in_file.encoding}, but ctxtop read that file in another encoding."
            return Finding(Stage.NOT_INDEXED, "encoding", cause, "Convert it to UTF-8, and index it again.")
        if versions:
            fix = f"Index it again: {command('ctxtop', 'index', file)}."
            cause = f"{where}, which has changed since it was indexed."
            return Finding(Stage.STALE, "file_changed", cause, fix, index_here(file)[1])
        if finding := elsewhere(word, file.parent, file, self.path):
            return finding
        if reason := self._skip_reason(file):
            cause = f"{where}, which indexing a folder leaves out ({reason})."
            return Finding(Stage.NOT_INDEXED, "folder_filter", cause, *index_here(file))
        return Finding(
            Stage.NOT_INDEXED, "never_indexed", f"{where}, which is not in ctxtop's index.", *index_here(file)
        )

    def _skip_reason(self, file: Path) -> str:
        project = self._question.project
        found = islice(walk(project, data_home()), _WALKED_FILES) if file.is_relative_to(project) else ()
        for each in found:
            if each == file:
                break
            if isinstance(each, Skipped) and file.is_relative_to(each.path):
                return each.reason
        return ""


def elsewhere(word: str, folder: Path, file: Path | None, here: Path | None) -> Finding | None:
    """The word is in the index of this folder or one above it, which is another project's."""
    for other in (Store.of(each) for each in (folder, *folder.parents)):
        with suppress(CtxtopError):
            if other.path != here and other.path.exists() and _is_stored(other, word):
                cause = f"{quoted(word)} is in the index of another project, {other.project}."
                fix = f"Run {command('ctxtop', 'search', word, '--project', other.project or '')}."
                return Finding(Stage.WRONG_SCOPE, "other_project", cause, fix, index_here(file)[1])
    return None


def _is_stored(store: Store, text: str) -> bool:
    hits = store.search(text, limit=1, parts=True, log=False).hits
    return any(hit.match in ("words", "part") for hit in hits)


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _as_seen_in(reply: Reply, term: TermTrace, shown: bool) -> TermTrace:
    if term.place is None:
        return term
    ranks = {hit.chunk: rank for rank, hit in enumerate(reply.hits, 1)}
    rank = ranks.get(term.place.chunk)
    return replace(
        term, place=replace(term.place, rank=rank, returned=rank is not None, cut=()), in_reply=shown
    )


def _false_hits(reply: Reply, terms: tuple[TermTrace, ...]) -> Iterator[FalseHit]:
    """ctxtop labels each of these in its reply too."""
    for hit in reply.hits:
        name = short(hit.source)
        if hit.file_state == "gone":
            yield FalseHit(
                "deleted_file", hit.source, f"{name} has been deleted, and its text is kept until purged."
            )
        if hit.match == "approximate" and (loose := [term.term for term in terms if term.place is None]):
            yield FalseHit("stemmed", hit.source, f"{name} matches {quoted(*loose)} only without its ending.")
        if lacking := [word for word in hit.missing if not is_filler(word)]:
            cause = f"a hit in {name} is a partial match that lacks {quoted(*lacking)}."
            yield FalseHit("any_word", hit.source, cause)
