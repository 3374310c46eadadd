"""Follows a word from its file to the model's window, and stops at the first step that lost it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.core.analysis.why.model import Explanation, Trail, WhyStep
from ctxtop.core.analysis.why.trails import trails
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.diagnosis.files import find_in_file, first_holding, nearby_files
from ctxtop.core.search.diagnosis.wording import command, quoted
from ctxtop.core.search.engine import Engine, Examiner
from ctxtop.core.search.findings import InFile, Question, Stage
from ctxtop.core.search.matcher import Query, checked_query, key_words, query_words
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.stores import open_engine, project_engines

if TYPE_CHECKING:
    from ctxtop.core.analysis.why.in_session import SessionExaminer
    from ctxtop.core.session.session import Session

# Findings that say only that a store has no trace of the word.
_NO_TRACE = ("nowhere", "empty_store", "no_store", "any_word", "respelled", "stemmed", "symbols_dropped")


def explain(
    question: Question,
    own: Sequence[Store],
    session: "Session | None",
    *,
    recall: Callable[[str], str] | None,
    cancelled: IsCancelled | None,
) -> Explanation:
    """Reads only. With a session, the search that the agent really made is the one that is explained.

    `recall` says where a past session has a word, or returns nothing.
    """
    question = _checked(question)
    wanted = [question.word] if question.word else query_words(question.query)
    witness, asked = None, question
    if session:
        from ctxtop.core.analysis.why.in_session import SessionExaminer

        witness = SessionExaminer(session, question.query, cancelled)
        asked = _as_really_asked(question, witness)
    words = list({word.lower(): word for word in (*query_words(asked.query), *wanted)}.values())
    examiners, notes = _examiners(asked, own, words, witness.agent if witness else "")
    word = _rarest(wanted, examiners, witness)
    file, in_file = _origin(word, asked, examiners, witness)
    routes = [trail for examiner in examiners for trail in trails(examiner, word, in_file, file)]
    if not routes:
        from ctxtop.core.analysis.why.no_store import without_a_store

        routes = [without_a_store(word, asked, in_file, witness is not None)]
    if witness:
        routes, verdict = _with_session(word, routes, witness, in_file)
        notes += _session_notes(witness)
    else:
        verdict = _verdict(routes)
    lost = verdict.stage is Stage.ABSENT or (verdict.reason in _NO_TRACE and verdict.stage is not Stage.FOUND)
    if lost and recall and not (question.file or question.store) and (where := recall(word)):
        routes.append(verdict := _in_a_past_session(word, where))
    return Explanation(question.query, word, verdict, tuple(routes), tuple(notes))


def _in_a_past_session(word: str, where: str) -> Trail:
    return Trail(
        stage=Stage.WRONG_SCOPE,
        reason="past_session",
        cause=f"{quoted(word)} is in nothing that this search covers, but it is in {where}.",
        fix=f"Run {command('ctxtop', 'search', word, '--sessions')}.",
        route="sessions",
        title="Past sessions",
        steps=(WhyStep("stored", True, f"in {where}"),),
    )


def _checked(question: Question) -> Question:
    query, word = Query(question.query).text, question.word.strip() and checked_query(question.word)
    if len(word.split()) > 1:
        raise CtxtopError("Only one word can be followed. Leave it out to follow the query's rarest.")
    file = question.file.expanduser().resolve() if question.file else None
    if file and file.exists() and not file.is_file():
        raise CtxtopError(f"{question.file} is not a file.")
    # These options exist only in context-mode's search.
    engine = "context-mode" if question.route or question.source or question.kind else question.engine
    return replace(question, query=query, word=word, file=file, engine=engine)


def _as_really_asked(question: Question, witness: "SessionExaminer") -> Question:
    search = witness.search
    if search is None or question.engine not in ("", search.engine):
        return question
    question = replace(
        question,
        query=checked_query(search.query),
        engine=search.engine,
        limit=question.limit or search.limit,
    )
    if search.engine == "ctxtop":
        return question
    route, source, kind = (
        question.route or search.route,
        question.source or search.source,
        question.kind or search.kind,
    )
    return replace(question, route=route, source=source, kind=kind)


def _examiners(
    question: Question, own: Sequence[Store], words: list[str], agent: str
) -> tuple[list[Examiner], list[str]]:
    """One unreadable store does not hide the others."""
    engines: list[Engine]
    if question.store:
        engines = [open_engine(question.store, own[0])]
    else:
        engines = project_engines(own, question.engine)
        if agent and any(engine.agent == agent for engine in engines):
            engines = [engine for engine in engines if engine.agent in ("", agent)]
    examiners, failures = [], []
    for engine in engines:
        try:
            examiners.append(engine.explain(question, words))
        except CtxtopError as error:
            failures.append(error)
    if failures and not examiners:
        raise failures[0]
    return examiners, [f"Not read: {error}" for error in failures]


def _rarest(words: list[str], examiners: list[Examiner], witness: "SessionExaminer | None") -> str:
    """The rarest word is the one that was wanted. Among equals, one that a reply lacks needs explaining."""

    def rarity(word: str) -> tuple[int, int, int, bool, int]:
        terms = [evidence.term(word) for examiner in examiners for evidence in examiner.evidence]
        seen = max((max(term.index_hits, term.stored_chunks) for term in terms if term.place), default=0)
        shown = sum(term.in_reply for term in terms)
        return seen, witness.frequency(word) if witness and not seen else 0, shown, word.isalpha(), -len(word)

    return words[0] if len(words) == 1 else min(key_words(words), key=rarity)


def _origin(
    word: str, question: Question, examiners: list[Examiner], witness: "SessionExaminer | None"
) -> tuple[Path | None, InFile | None]:
    """The file that the word should come from, and where that has it."""
    if file := question.file:
        if file.exists():
            return file, find_in_file(file, word)
        if not any(str(file) in examiner.files for examiner in examiners):
            raise CtxtopError(f"{file} does not exist, and no store has it as a source.")
        return file, None
    for examiner in examiners:
        for evidence in examiner.evidence:
            if place := evidence.term(word).place:
                file = examiner.file_of(place.source)
                return file, first_holding([file], word) if file else None
    # A store can have the whole of a file and still have misread its letters beyond ASCII.
    unsure = (
        path for each in examiners for path, whole in each.files.items() if not (whole and word.isascii())
    )
    not_nearby = {str(data_home()), str(witness and witness.path)}.union(*(each.files for each in examiners))
    project = examiners[0].project if examiners else question.project
    nearby = nearby_files(project, not_nearby) if project else ()
    found = first_holding(chain(map(Path, dict.fromkeys(unsure)), nearby), word)
    return found.path if found else None, found


def _verdict(routes: list[Trail]) -> Trail:
    """The worst route that had the word to lose. If none had, the one that knows most about it."""
    if had_it := [trail for trail in routes if trail.place or trail.route == "session"]:
        return min(had_it, key=lambda trail: (trail.stage.position, trail.reason == "found"))
    return max(
        routes,
        key=lambda trail: (
            trail.reason not in _NO_TRACE,
            trail.reason != "empty_store",
            trail.stage.position,
            bool(trail.false_hits),
        ),
    )


def _with_session(
    word: str, routes: list[Trail], witness: "SessionExaminer", in_file: InFile | None
) -> tuple[list[Trail], Trail]:
    """What really happened outranks any prediction."""
    predicted = _verdict(routes)
    if (never := witness.never_stored(word)) and not in_file:
        routes = [replace(each, **vars(never)) if each.reason in _NO_TRACE else each for each in routes]
    real = witness.after_search(word)
    if real is None and (predicted.stage is Stage.FOUND or predicted.reason in ("no_store", "empty_store")):
        real = witness.missed(word, predicted.stage is Stage.FOUND)
    if real:
        return [*routes, real], real
    if witness.search:
        routes = [replace(each, call=witness.search.run.call) for each in routes]
        return routes, _verdict(routes)
    seen = witness.without_search(word) or (
        witness.in_messages(word) if predicted.reason in _NO_TRACE else None
    )
    routes = [*routes, seen] if seen else routes
    return routes, _verdict(routes)


def _session_notes(witness: "SessionExaminer") -> list[str]:
    if search := witness.search:
        return [f"At call {search.run.call} the agent searched {search.engine} for {quoted(search.query)}."]
    return ["The agent made no search for this in the session, so the stores' replies are predictions."]
