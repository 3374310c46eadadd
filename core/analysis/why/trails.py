"""The part of an explanation that is the same for every store: the steps, and which one lost the word."""

from pathlib import Path

from ctxtop.core.analysis.why.model import Trail, WhyStep
from ctxtop.core.base.text import byte_size, plural
from ctxtop.core.search.diagnosis.wording import listed, quoted, short
from ctxtop.core.search.engine import Evidence, Examiner, TermTrace, Trace
from ctxtop.core.search.findings import Finding, InFile, Stage
from ctxtop.core.search.matcher import is_filler


def trails(examiner: Examiner, word: str, in_file: InFile | None, file: Path | None) -> list[Trail]:
    """One for each route. `file` is where the word was looked for, and `in_file` where it was seen."""
    made, unstored = [], None
    for evidence in examiner.evidence:
        term = evidence.term(word)
        if term.place:
            finding = examiner.explain_stored(evidence, word)
            hits = evidence.trace.reply.hits
            old = {hit.source for hit in hits if hit.superseded or hit.file_state in ("changed", "gone")}
            from_file = term.place.source in old and examiner.file_of(term.place.source) == file
            if file and from_file and not in_file and finding.stage is Stage.FOUND:
                finding = examiner.explain_outdated(word, file)
        else:
            finding = unstored = unstored or examiner.explain_unstored(word, in_file)
            finding = _with_false_hit(finding, evidence, word, file)
        made.append(
            Trail(
                **vars(finding),
                route=evidence.trace.reply.route,
                title=evidence.title,
                store=examiner.path,
                steps=(*file_step(word, in_file, file), *_store_steps(evidence.trace, term, finding)),
                place=term.place,
                terms=evidence.trace.terms,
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


def file_step(word: str, in_file: InFile | None, file: Path | None) -> list[WhyStep]:
    if in_file:
        form = (
            "" if in_file.plain else f", as {'compressed text' if in_file.compressed else in_file.encoding}"
        )
        return [WhyStep("file", True, f"{in_file.path}, line {in_file.line:,}, byte {in_file.byte:,}{form}")]
    if file:
        return [WhyStep("file", False, f"{file} {f'lacks {quoted(word)}' if file.exists() else 'is gone'}")]
    return []


def _store_steps(trace: Trace, term: TermTrace, finding: Finding) -> list[WhyStep]:
    place = term.place
    if place is None:
        return [WhyStep("stored", False, "in no chunk, as it was typed")]
    where = (
        f"byte {place.byte_in_chunk:,} of a chunk of {byte_size(place.chunk_size)} from {short(place.source)}"
    )
    others = f", and in {plural(term.stored_chunks - 1, 'other chunk')}" if term.stored_chunks > 1 else ""
    steps = [WhyStep("stored", True, where + others)]
    if finding.stage is Stage.WRONG_SCOPE:
        return [*steps, WhyStep("matched", False, "its chunk is outside what this search covers")]
    matched = place.rank is not None
    tokenised = f"as {' '.join(term.tokens)}" if term.tokens else "the word index is not asked for it"
    steps.append(WhyStep("tokenised", bool(term.tokens) or matched, tokenised))
    if not steps[-1].passed:
        return steps
    counts = (
        f"{quoted(each.term)} {plural(each.index_hits, 'hit')} in {plural(each.index_chunks, 'chunk')}"
        if each.index_hits or not each.stored_chunks
        else f"{quoted(each.term)} only inside other text, in {plural(each.stored_chunks, 'chunk')}"
        for each in [each for each in trace.terms if each is term or not is_filler(each.term)][:8]
    )
    steps.append(WhyStep("matched", matched, "; ".join(counts)))
    if matched:
        among = f" of {trace.reply.matched_chunks:,}" if trace.reply.matched_chunks else ""
        steps.append(
            WhyStep("ranked", place.returned, f"rank {place.rank:,}{among}; the reply takes {trace.limit}")
        )
    if place.returned:
        cut = listed(f"{start:,}-{end:,}" for start, end in place.cut)
        steps.append(WhyStep("slice", term.in_reply, f"shows bytes {cut or 'none'} of the chunk"))
    return steps
