"""An explanation as a document and in words."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import asdict, replace

from ctxtop.core.analysis.why.model import Explanation, SessionTrail, Trail, WhyStep
from ctxtop.core.base.document import Document
from ctxtop.core.base.text import byte_size, one_line, plural
from ctxtop.core.search.diagnosis.wording import command, listed, quoted, short
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.findings import Finding, FixAction, Stage
from ctxtop.core.search.matcher import is_filler
from ctxtop.core.search.traces import Trace, WordEvidence, WordPlace
from ctxtop.core.views.history import fate_words, speaker, when
from ctxtop.core.views.layout import Section, tick
from ctxtop.core.views.search import SearchHit, search_hit

_TERMS_NAMED = 8


class MisleadingHit(Struct, frozen=True):
    reason: str
    source: str
    cause: str


class WhyRoute(Struct):
    """The word's way by one route, up to the step that lost it."""

    route: str
    title: str
    store: str | None
    stage: Stage
    reason: str
    cause: str
    fix: str
    action: FixAction | None
    unknown: str
    steps: list[WhyStep]
    place: WordPlace | None
    terms: list[WordEvidence]
    hits: list[SearchHit]
    false_hits: list[MisleadingHit]
    notes: list[str]
    call: int | None


class WhyReport(Document, kw_only=True):
    query: str
    word: str
    stage: Stage
    """The first step at which the word was lost."""
    reason: str
    """A stable name for the cause."""
    cause: str
    fix: str
    action: FixAction | None
    unknown: str
    """What the evidence cannot settle."""
    routes: list[WhyRoute]
    notes: list[str]


def why_report(found: Explanation) -> WhyReport:
    routes = [_route(trail, found) for trail in found.trails]
    return WhyReport(
        query=found.question.query, word=found.word, **asdict(found.verdict), routes=routes, notes=found.notes
    )


def why_sections(report: WhyReport, how_to_apply: str) -> list[Section]:
    lines = [report.cause]
    if report.reason != "found":
        lines.append(f"Fix: {report.fix} {how_to_apply if report.action else ''}".rstrip())
    if report.unknown:
        lines.append(f"Not known: {report.unknown}")
    title = f"{tick(report.stage is Stage.FOUND)} {report.stage}"
    sections = [Section(title, tuple(lines), notes=tuple(report.notes))]
    # Routes that went the same way share a section.
    alike: dict[object, list[WhyRoute]] = {}
    for route in report.routes:
        alike.setdefault((route.store, route.cause, *route.steps, *route.false_hits), []).append(route)
    for routes in alike.values():
        first = routes[0]
        steps = tuple(f"{tick(step.passed)} {step.name}: {step.evidence}" for step in first.steps)
        notes = [first.cause] if first.cause != report.cause else []
        notes += [f"False hit: {hit.cause}" for hit in first.false_hits if hit.cause not in first.cause]
        title = f"{', '.join(route.title for route in routes)}: {first.stage}"
        sections.append(Section(title, steps, notes=tuple(dict.fromkeys((*notes, *first.notes)))))
    return sections


def past_session_trail(word: str, hit: Hit) -> SessionTrail:
    session = f"session {one_line(hit.session, 40)} of {when(hit)}, at call {hit.call}"
    where = f"in {session} (from {speaker(hit)}; {fate_words(hit)})"
    cause = f"{quoted(word)} is in nothing that this search covers, but it is {where}."
    fix = f"Run {command('ctxtop', 'search', word, '--sessions')}."
    finding = Finding(Stage.WRONG_SCOPE, "past_session", cause, fix)
    return SessionTrail(finding, "Past sessions", [WhyStep("stored", True, where)], None, "sessions")


def _route(trail: Trail, found: Explanation) -> WhyRoute:
    route = WhyRoute(
        route="none",
        title="No store",
        store=None,
        **asdict(trail.finding),
        steps=[],
        place=None,
        terms=[],
        hits=[],
        false_hits=[],
        notes=[],
        call=trail.call,
    )
    if isinstance(trail, SessionTrail):
        return replace(route, route=trail.route, title=trail.title, steps=trail.steps)
    if trail.evidence is None:
        stored = WhyStep("stored", False, f"no store for {found.question.project}")
        return replace(route, steps=[*_file_step(found), stored])
    evidence = trail.evidence
    trace = evidence.trace
    term = trace.term(found.word)
    return replace(
        route,
        route=trace.reply.route,
        title=evidence.title,
        store=str(trail.store),
        steps=[*_file_step(found), *_store_steps(trace, term, trail.finding.stage)],
        place=term.place,
        terms=trace.terms,
        hits=[search_hit(hit) for hit in trace.reply.hits],
        false_hits=[MisleadingHit(hit.reason, hit.source, hit.cause) for hit in evidence.false_hits],
        notes=list(evidence.notes),
    )


def _file_step(found: Explanation) -> Iterator[WhyStep]:
    if seen := found.in_file:
        form = "" if seen.plain else f", as {'compressed text' if seen.compressed else seen.encoding}"
        yield WhyStep("file", True, f"{seen.path}, line {seen.line:,}, byte {seen.byte:,}{form}")
    elif file := found.file:
        state = f"lacks {quoted(found.word)}" if file.exists() else "is gone"
        yield WhyStep("file", False, f"{file} {state}")


def _store_steps(trace: Trace, term: WordEvidence, stage: Stage) -> Iterator[WhyStep]:
    """Yields the steps that every store has, as far as the one that lost the word."""
    place = term.place
    if place is None:
        yield WhyStep("stored", False, "in no chunk, as it was typed")
        return
    chunk = f"a chunk of {byte_size(place.chunk_size)} from {short(place.source)}"
    others = f", and in {plural(term.stored_chunks - 1, 'other chunk')}" if term.stored_chunks > 1 else ""
    yield WhyStep("stored", True, f"byte {place.byte_in_chunk:,} of {chunk}{others}")
    if stage is Stage.WRONG_SCOPE:
        yield WhyStep("matched", False, "its chunk is outside what this search covers")
        return
    matched = place.rank is not None
    tokenised = f"as {' '.join(term.tokens)}" if term.tokens else "the word index is not asked for it"
    yield WhyStep("tokenised", bool(term.tokens) or matched, tokenised)
    if term.tokens or matched:
        named = [other for other in trace.terms if other is term or not is_filler(other.term)]
        yield WhyStep("matched", matched, "; ".join(map(_hit_count, named[:_TERMS_NAMED])))
    if matched:
        among = f" of {trace.reply.matched_chunks:,}" if trace.reply.matched_chunks else ""
        yield WhyStep("ranked", place.returned, f"rank {place.rank:,}{among}; the reply takes {trace.limit}")
    if place.returned:
        cut = listed(f"{start:,}-{end:,}" for start, end in place.cut)
        yield WhyStep("slice", term.in_reply, f"shows bytes {cut or 'none'} of the chunk")


def _hit_count(term: WordEvidence) -> str:
    if term.stored_chunks and not term.index_hits:
        return f"{quoted(term.term)} only inside other text, in {plural(term.stored_chunks, 'chunk')}"
    return f"{quoted(term.term)} {plural(term.index_hits, 'hit')} in {plural(term.index_chunks, 'chunk')}"
