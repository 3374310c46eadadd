"""Explanations of searches, as documents and in words: `why` and `probe`."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import asdict, replace

from ctxtop.core.analysis.probe import EngineScore, ProbeReport, ProbeRoute, ProbeTrial
from ctxtop.core.analysis.searches.model import CheckedSearch
from ctxtop.core.analysis.why.model import (
    ANSWER_UNKNOWN,
    Explanation,
    SessionTrail,
    Trail,
    WhyStep,
)
from ctxtop.core.base.document import Document
from ctxtop.core.base.text import byte_size, one_line, plural
from ctxtop.core.search.diagnosis import command, listed, quoted, short
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.findings import Finding, FixAction, Stage, Trace, WordEvidence, WordPlace
from ctxtop.core.search.matcher import Query, is_filler
from ctxtop.core.views.audit import search_section
from ctxtop.core.views.history import fate_words, speaker, when
from ctxtop.core.views.layout import Section, table, tick
from ctxtop.core.views.search import SearchHit, search_hit

# An explanation as a document and in words.

_TERMS_NAMED = 8
_NO_STORE = "none"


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
    ranked_next: list[SearchHit]
    """The hits that a higher limit would add. Only for several keywords without `--word`."""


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
    searches: list[CheckedSearch]
    """The agent's last search of files for the word, and its latest misses, as `audit` has them."""
    routes: list[WhyRoute]
    notes: list[str]


def why_report(found: Explanation) -> WhyReport:
    routes = [_route(trail, found) for trail in found.trails]
    return WhyReport(
        query=found.question.query,
        word=found.word,
        **asdict(found.verdict),
        searches=found.searches,
        routes=routes,
        notes=found.notes,
    )


def why_sections(report: WhyReport, how_to_apply: str) -> list[Section]:
    lines = [report.cause]
    if report.reason != "found":
        lines.append(f"Fix: {report.fix} {how_to_apply if report.action else ''}".rstrip())
    if report.unknown:
        lines.append(f"Not known: {report.unknown}")
    title = f"{tick(report.stage is Stage.FOUND)} {report.stage}"
    if report.reason == ANSWER_UNKNOWN:
        title = "? answer not known"
    sections = [Section(title, tuple(lines), notes=tuple(report.notes))]
    # The verdict has said all that there is to say of a search that had hits.
    misses = [search_section(search) for search in _less_what_was_said(report) if search.reason]
    sections += [section for section in misses if section.lines]
    if report.reason == ANSWER_UNKNOWN:
        return sections + [_reply_section(route, report.query) for route in report.routes if route.hits]
    # Routes that went the same way share a section.
    alike: dict[object, list[WhyRoute]] = {}
    for route in report.routes:
        if route.route != _NO_STORE and not _is_beside_the_point(route, report):
            alike.setdefault((route.store, route.cause, *route.steps, *route.false_hits), []).append(route)
    for routes in alike.values():
        first = routes[0]
        notes = [first.cause] if first.cause not in report.cause else []
        notes += [f"False hit: {hit.cause}" for hit in first.false_hits if hit.cause not in first.cause]
        title = f"{', '.join(route.title for route in routes)}: {first.stage}"
        sections.append(
            Section(title, _step_lines(first), notes=tuple(dict.fromkeys((*notes, *first.notes))))
        )
    without_store = (route for route in report.routes if route.route == _NO_STORE and route.steps)
    return sections + [Section(route.title, _step_lines(route)) for route in without_store]


def _is_beside_the_point(route: WhyRoute, report: WhyReport) -> bool:
    """Whether it is what an index would have answered, where the agent searched the files instead."""
    return bool(report.searches and route.store) and route.call is None and route.stage is not report.stage


def _less_what_was_said(report: WhyReport) -> list[CheckedSearch]:
    """Returns the searches, the last without its cause and its command if the verdict has just given them."""
    if not report.searches:
        return []
    last, *earlier = report.searches
    cause = "" if last.cause in report.cause else last.cause
    retry = "" if last.retry in report.fix else last.retry
    return [replace(last, cause=cause, retry=retry), *earlier]


def _step_lines(route: WhyRoute) -> tuple[str, ...]:
    return tuple(f"{tick(step.passed)} {step.name}: {step.evidence}" for step in route.steps)


def _reply_section(route: WhyRoute, query: str) -> Section:
    """Returns what a search returned and what ranked next, for a person to look for their answer in."""
    rows = [
        (str(rank), tick(rank <= len(route.hits)), hit.address, one_line(hit.text, 100))
        for rank, hit in enumerate([*route.hits, *route.ranked_next], 1)
    ]
    keywords = {term.word.lower() for term in Query(query).keywords}
    terms = [term for term in route.terms if term.term.lower() in keywords]
    lines = []
    if absent := [term.term for term in terms if not term.place]:
        lines.append(f"Did nothing, as stored nowhere: {quoted(*absent)}.")
    if unused := [term.term for term in terms if term.place and not term.in_reply]:
        lines.append(f"Stored, but in none of the hits returned: {quoted(*unused)}.")
    return table(route.title, (">Rank", "Returned", "Where", "Text"), rows, *lines, notes=route.notes)


def past_session_trail(word: str, hit: Hit) -> SessionTrail:
    session = f"session {one_line(hit.session, 40)} of {when(hit)}, at call {hit.call}"
    where = f"in {session} (from {speaker(hit)}; {fate_words(hit)})"
    cause = f"{quoted(word)} is in nothing that this search covers, but it is {where}."
    fix = f"Run {command('ctxtop', 'search', word, '--sessions')}."
    finding = Finding(Stage.WRONG_SCOPE, "past_session", cause, fix)
    return SessionTrail(finding, "Past sessions", [WhyStep("stored", True, where)], None, "sessions")


def _route(trail: Trail, found: Explanation) -> WhyRoute:
    route = WhyRoute(
        route=_NO_STORE,
        title="Project files",
        store=None,
        **asdict(trail.finding),
        steps=[],
        place=None,
        terms=[],
        hits=[],
        false_hits=[],
        notes=[],
        call=trail.call,
        ranked_next=[],
    )
    if isinstance(trail, SessionTrail):
        return replace(route, route=trail.route, title=trail.title, steps=trail.steps)
    if trail.evidence is None:
        return replace(route, steps=list(_file_step(found)))
    evidence = trail.evidence
    trace = evidence.trace
    term = trace.term(found.word)
    # A hit can match by its file's name or headings alone, and then the text need not have the word.
    by_name = trail.finding.stage is Stage.FOUND and not found.in_file
    file_steps = [] if by_name else _file_step(found)
    return replace(
        route,
        route=trace.reply.route,
        title=evidence.title,
        store=str(trail.store),
        steps=[*file_steps, *_store_steps(trace, term, trail.finding.stage)],
        place=term.place,
        terms=trace.terms,
        hits=[search_hit(hit) for hit in trace.reply.hits],
        false_hits=[MisleadingHit(hit.reason, hit.source, hit.cause) for hit in evidence.false_hits],
        notes=list(evidence.notes),
        ranked_next=[search_hit(hit) for hit in evidence.ranked_next],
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


# The results of a probe, in words and tables.


class QuestionsReport(Document, kw_only=True):
    path: str
    scores: list[EngineScore]
    passed: bool
    """Whether the engine that was asked for answered every question."""


def questions_sections(report: QuestionsReport) -> list[Section]:
    scores = {f"{score.engine} {score.route}": score for score in reversed(report.scores)}
    sections = [
        Section(
            f"{tick(score.answered == len(score.questions))} {name}",
            (
                f"{score.answered} of {len(score.questions)} replies held the answer. "
                f"The median reply is {byte_size(score.median_reply_bytes)}.",
            ),
        )
        for name, score in scores.items()
    ]
    rows = (
        (
            one_line(row[0].question, 70),
            *("✗" if answer.rank is None else f"✓ hit {answer.rank}" for answer in row),
            one_line(row[0].answers[0], 40),
        )
        for row in zip(*(score.questions for score in scores.values()), strict=True)
    )
    notes = (
        []
        if report.passed
        else ["After `ctxtop index PATH`, `ctxtop why QUESTION --word WORD` explains a miss."]
    )
    return [*sections, table("Questions", ("Question", *scores, "Answer"), rows, notes=notes)]


def probe_sections(first: ProbeReport, map_width: int) -> list[Section]:
    """A verdict for each route of each engine, ours first, and then their trials side by side."""
    routes = {
        f"{report.engine} {route.route}": (report, route)
        for report in (*first.beside, first)
        for route in report.routes
    }
    sections = [_verdict(name, *pair, map_width) for name, pair in routes.items()]
    trials = list(zip(*(route.trials for _, route in routes.values()), strict=True))
    if len(routes) > 1:
        rows = ((row[0].query, *map(_fate, row), row[0].plant.place) for row in trials)
        return [*sections, table("Searches", ("Query", *routes, "Planted at"), rows)]
    headings = ("Query", "Stored", "Matched", "In reply", ">Reply", "Planted at", ">Byte")
    return [*sections, table("Searches", headings, (_steps(trial) for (trial,) in trials))]


def _verdict(name: str, report: ProbeReport, route: ProbeRoute, map_width: int) -> Section:
    total = len(route.trials)
    silent = route.absent_word_returns_nothing
    reply = byte_size(route.median_reply_bytes)
    file = byte_size(report.file_bytes)
    times = f"{report.file_bytes / max(route.median_reply_bytes, 1):,.0f} times as much"
    moral = "so small that pasting it is cheaper than searching it" if route.pasting_is_cheaper else times
    return Section(
        f"{tick(route.passed)} {name}",
        (
            f"{tick(not route.misses)} {total - route.misses} of {total} replies held the planted word.",
            f"{tick(silent)} An absent word returned {'nothing' if silent else 'a false hit'}.",
            f"The median reply is {reply}; the file is {file}, {moral}.",
            f"start {_miss_map(report, route, map_width)} end",
        ),
    )


def _steps(trial: ProbeTrial) -> tuple[str, ...]:
    steps = map(tick, (trial.stored, trial.matched, trial.in_reply))
    return (trial.query, *steps, byte_size(trial.reply_bytes), trial.plant.place, f"{trial.plant.byte:,}")


def _fate(trial: ProbeTrial) -> str:
    if trial.in_reply:
        return "✓"
    if trial.matched:
        return "✗ not in reply"
    return "✗ not matched" if trial.stored else "✗ not stored"


def _miss_map(report: ProbeReport, route: ProbeRoute, width: int) -> str:
    """The file from start to end: `✓` where a word came back and `✗` where one did not."""
    cells = ["·"] * width
    for trial in sorted(route.trials, key=lambda trial: not trial.in_reply):
        cells[trial.plant.byte * width // report.copy_bytes] = tick(trial.in_reply)
    return "".join(cells)
