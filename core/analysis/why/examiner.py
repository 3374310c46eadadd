"""The part of an explanation that is the same for every store: the steps, and which one lost the word."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Protocol

from ctxtop.core.analysis.why.files import InFile
from ctxtop.core.analysis.why.model import FalseHit, Finding, Stage, StageResult, Trail
from ctxtop.core.analysis.why.wording import listed, quoted, short
from ctxtop.core.base.text import byte_size, plural
from ctxtop.core.search.engine import TermTrace, Trace


@dataclass(frozen=True)
class Evidence:
    """What one route did with the query."""

    title: str
    trace: Trace
    false_hits: tuple[FalseHit, ...] = ()
    notes: tuple[str, ...] = ()

    def term(self, word: str) -> TermTrace:
        return next(term for term in self.trace.terms if term.term.lower() == word.lower())


class Examiner(Protocol):
    """What only one kind of store knows: its causes and their fixes."""

    @property
    def name(self) -> str: ...

    @property
    def path(self) -> Path: ...

    @property
    def evidence(self) -> Sequence[Evidence]: ...

    @property
    def files(self) -> dict[str, Path]:
        """The file behind each source that has one, by label."""

    @property
    def indexed_at(self) -> dict[Path, datetime]:
        """When each file was indexed, if the store still has that text."""

    def explain_stored(self, evidence: Evidence, word: str) -> Finding: ...

    def explain_unstored(self, word: str, in_file: InFile | None) -> Finding: ...

    def explain_outdated(self, word: str, file: Path) -> Finding:
        """The reply has the word, and the file that it came from no longer does."""


def trails(examiner: Examiner, word: str, in_file: InFile | None, file: Path | None) -> list[Trail]:
    """One for each route. `file` is where the word was looked for, and `in_file` where it was seen."""
    made, unstored = [], None
    for evidence in examiner.evidence:
        term = evidence.term(word)
        if term.place:
            finding = examiner.explain_stored(evidence, word)
            hits = evidence.trace.reply.hits
            old = {hit.source for hit in hits if hit.superseded or hit.file_state in ("changed", "gone")}
            from_file = term.place.source in old and examiner.files.get(term.place.source) == file
            if file and from_file and not in_file and finding.stage is Stage.FOUND:
                finding = examiner.explain_outdated(word, file)
        else:
            finding = unstored = unstored or examiner.explain_unstored(word, in_file)
            finding = _with_false_hit(finding, evidence, word, file)
        plain = tuple(
            TermTrace(*(getattr(t, f.name) for f in fields(TermTrace))) for t in evidence.trace.terms
        )
        made.append(
            Trail(
                evidence.trace.reply.route,
                evidence.title,
                examiner.path,
                **vars(finding),
                steps=(*file_step(word, in_file, file), *_store_steps(evidence.trace, term, finding)),
                place=term.place,
                terms=plain,
                hits=evidence.trace.reply.hits,
                false_hits=evidence.false_hits,
                notes=evidence.notes,
            )
        )
    return made


def _with_false_hit(finding: Finding, evidence: Evidence, word: str, file: Path | None) -> Finding:
    """When the word is nowhere and the search still answers, that answer is what needs explaining."""
    about_it = [each for each in evidence.false_hits if quoted(word) in each.cause]
    if finding.reason != "nowhere" or not about_it:
        return finding
    false = min(about_it, key=lambda each: each.reason == "any_word")
    nowhere = f"in {short(file)}" if file else "stored"
    cause = f"{quoted(word)} is not {nowhere}, and the reply is a false hit: {false.cause}"
    fix = "Do not trust this reply: check that a hit holds the word before relying on it."
    return Finding(finding.stage, false.reason, cause, fix, unknown=finding.unknown)


def file_step(word: str, in_file: InFile | None, file: Path | None) -> list[StageResult]:
    if in_file:
        form = "" if in_file.plain else f", as {'gzip' if in_file.compressed else in_file.encoding}"
        return [
            StageResult("file", True, f"{in_file.path}, line {in_file.line:,}, byte {in_file.byte:,}{form}")
        ]
    if file:
        return [
            StageResult("file", False, f"{file} {f'lacks {quoted(word)}' if file.exists() else 'is gone'}")
        ]
    return []


def _store_steps(trace: Trace, term: TermTrace, finding: Finding) -> list[StageResult]:
    place = term.place
    if place is None:
        return [StageResult("stored", False, "in no chunk, as it was typed")]
    where = (
        f"byte {place.byte_in_chunk:,} of a chunk of {byte_size(place.chunk_size)} from {short(place.source)}"
    )
    if not place.chunk_size:
        return [
            StageResult("stored", True, f"line {place.line} of {short(place.source)}"),
            StageResult("ranked", term.in_reply, f"the reply takes {trace.limit}"),
        ]
    others = f", and in {plural(term.stored_chunks - 1, 'other chunk')}" if term.stored_chunks > 1 else ""
    steps = [StageResult("stored", True, where + others)]
    if finding.stage is Stage.WRONG_SCOPE:
        return [*steps, StageResult("matched", False, "its chunk is outside what this search covers")]
    matched = place.rank is not None
    tokenised = f"as {' '.join(term.tokens)}" if term.tokens else "the word index is not asked for it"
    steps.append(StageResult("tokenised", bool(term.tokens) or matched, tokenised))
    if not steps[-1].passed:
        return steps
    counts = (
        f"{quoted(each.term)} {plural(each.index_hits, 'hit')} in {plural(each.index_chunks, 'chunk')}"
        if each.index_hits or not each.stored_chunks
        else f"{quoted(each.term)} only inside other text, in {plural(each.stored_chunks, 'chunk')}"
        for each in trace.terms[:8]
    )
    steps.append(StageResult("matched", matched, "; ".join(counts)))
    if matched:
        among = f" of {trace.reply.matched_chunks:,}" if trace.reply.matched_chunks else ""
        steps.append(
            StageResult(
                "ranked", place.returned, f"rank {place.rank:,}{among}; the reply takes {trace.limit}"
            )
        )
    if place.returned:
        cut = listed(f"{start:,}-{end:,}" for start, end in place.cut)
        steps.append(StageResult("slice", term.in_reply, f"shows bytes {cut or 'none'} of the chunk"))
    return steps
