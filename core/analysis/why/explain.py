"""Follows a word from its file to the model's window, and stops at the first step that lost it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ctxtop.core.agents.discovery.finding import find_session
from ctxtop.core.analysis.why.model import ANSWER_UNKNOWN, Explanation, SessionTrail, StoreTrail, Trail
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.base.paths import data_home
from ctxtop.core.base.text import byte_size, plural
from ctxtop.core.search.context_mode import locate
from ctxtop.core.search.context_mode.store import index_path
from ctxtop.core.search.context_mode.unstored import in_events, in_other_stores
from ctxtop.core.search.diagnosis import (
    NEARBY_BYTES,
    NEARBY_FILES,
    command,
    find_in_file,
    first_holding,
    index_here,
    misspelling,
    nearby_files,
    not_in_file,
    on_line,
    quoted,
    short,
    texts_of,
)
from ctxtop.core.search.findings import (
    Applied,
    Evidence,
    Examiner,
    Finding,
    FixAction,
    InFile,
    Question,
    Stage,
)
from ctxtop.core.search.index import examiner as index_examiner
from ctxtop.core.search.matcher import Query, checked_query, key_words, query_words
from ctxtop.core.search.store.ignore import is_private
from ctxtop.core.search.store.ingest import index_paths
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.stores import Engine, open_engine, project_engines, refuse_context_mode
from ctxtop.core.search.transcripts.indexing import index_results
from ctxtop.core.session.session import load_session

if TYPE_CHECKING:
    from ctxtop.core.analysis.why.in_session import SessionExaminer


# What can be said when the project has no store at all.

_NO_STORE_LEFT = (
    "If there was a store here, a purge or context-mode's clean-up of idle stores deleted it, "
    "and neither leaves a trace."
)
_ONLY_NEARBY = (
    f"At most {NEARBY_FILES:,} files and {byte_size(NEARBY_BYTES)} were read, "
    "outside hidden folders and dependencies."
)


def without_a_store(
    word: str, question: Question, own: Store, in_file: InFile | None, unseen: bool
) -> Finding:
    """`unseen` means that a session was examined, and that none of its tools returned the word."""
    if finding := _elsewhere(word, question, own, in_file):
        return finding
    if in_file:
        returned = ", but in nothing that the session's tools returned" if unseen else ""
        index, action = index_here(in_file.path)
        fix = f"Point the agent to {in_file.path}:{in_file.line}. {index}"
        return Finding(
            Stage.NOT_INDEXED, "never_indexed", f"{on_line(word, in_file)}{returned}.", fix, action
        )
    if file := question.file:
        return misspelling(word, question.query, texts_of([file])) or not_in_file(word, file)
    return _nowhere(word, question, own, unseen)


def _elsewhere(word: str, question: Question, own: Store, in_file: InFile | None) -> Finding | None:
    file = in_file.path if in_file else None
    finding = None
    if question.engine != "context-mode":
        finding = index_examiner.elsewhere(word, file.parent if file else question.project, file, own)
    if question.engine != "ctxtop" and not own.agent:
        finding = finding or in_other_stores(word, question, None)
        name = locate.database_name(question.project)
        for root in () if file else locate.roots():
            finding = finding or in_events(word, question, root / "content" / name)
    return finding


def _nowhere(word: str, question: Question, own: Store, unseen: bool) -> Finding:
    name = quoted(word)
    if question.engine and not unseen:
        cause = f"There is nothing to search: this project has no {question.engine} index."
        fix = "Run `ctxtop index PATH`."
        return Finding(Stage.NOT_INDEXED, "no_store", cause, fix, unknown=_NO_STORE_LEFT)
    fix = "Say where it should be, with --file."
    if own.agent:  # Not all of the rules on what an agent may read are known, so no file was opened.
        returned = "nothing that the session's tools returned, and in " if unseen else ""
        cause = f"{name} is in {returned}no index that this session may read."
        return Finding(Stage.ABSENT if unseen else Stage.NOT_INDEXED, "no_store", cause, fix)
    files = nearby_files(question.project, {str(data_home())})
    if typo := misspelling(word, question.query, texts_of(files)):
        return typo
    returned = ", nor in anything that the session's tools returned" if unseen else ""
    cause = f"{name} is in none of the project's files{returned}."
    if not unseen and any(root.is_dir() for root in locate.roots()):  # context-mode is in use here.
        return Finding(Stage.NOT_INDEXED, "no_store", cause, fix, unknown=_NO_STORE_LEFT)
    return Finding(Stage.ABSENT, "no_store", cause, fix, unknown=_ONLY_NEARBY)


# The explanation.

# Findings that say only that a store has no trace of the word.
_NO_TRACE = ("nowhere", "empty_store", "no_store", "any_word", "respelled", "stemmed", "symbols_dropped")
_ABOUT_ONE_WORD = ("nowhere", "any_word", "ranked_out", "cut_elsewhere", "stop_word")


def explain(question: Question, own: Sequence[Store], transcript: "SessionExaminer | None") -> Explanation:
    """Returns the word's trails and a verdict, and changes nothing. `question` must have been `checked`.

    With a session, the search that the agent really made is the one that is explained.
    """
    wanted = [question.word] if question.word else query_words(question.query)
    asked = _as_really_asked(question, transcript) if transcript else question
    if asked.engine == "context-mode":
        refuse_context_mode(own[0])
    words = list({word.lower(): word for word in (*query_words(asked.query), *wanted)}.values())
    engines, notes = _examiners(asked, own, words, transcript.agent if transcript else "")
    examiners = list(engines)
    word = _rarest(wanted, examiners, transcript)
    file, in_file = _origin(word, asked, examiners, transcript, own[0])
    in_stores = [
        _with_tried_fix(trail, word, asked, engine)
        for examiner, engine in engines.items()
        for trail in _trails(examiner, word, file, in_file)
    ]
    if not in_stores:
        unseen = transcript is not None and not transcript.frequency(word)
        in_stores = [StoreTrail(without_a_store(word, asked, own[0], in_file, unseen))]
    found = Explanation(question, word, file, in_file, list(in_stores), _verdict(word, in_stores), notes)
    if transcript:
        found.trails, found.verdict = _with_session(word, in_stores, transcript, in_file)
        found.notes += transcript.notes(has_stores=bool(examiners))
        _add_file_searches(found, transcript)
    if question.leaves_answer_open:
        found.verdict = _asking_for_a_word(found.verdict, word, question, in_stores)
    return found


def _add_file_searches(found: Explanation, transcript: "SessionExaminer") -> None:
    """The agent's last search decides the verdict, whether that was of files or of an index."""
    found.searches, notes = transcript.file_searches.explain()
    found.notes += notes
    if not found.searches or (transcript.search and transcript.search.run.call > found.searches[0].call):
        return
    in_window = next((trail.finding for trail in found.trails if isinstance(trail, SessionTrail)), None)
    found.verdict = transcript.file_searches.verdict(found.word, found.searches[0], in_window, found.verdict)


def is_untraced(finding: Finding) -> bool:
    """Whether the word was seen nowhere, so that it is worth looking further."""
    if finding.reason == ANSWER_UNKNOWN:
        return False
    return finding.stage is Stage.ABSENT or (finding.reason in _NO_TRACE and finding.stage is not Stage.FOUND)


def checked(question: Question) -> Question:
    """Returns the question in its plain form. Raises `CtxtopError` if it cannot be answered."""
    query = Query(question.query).text
    word = checked_query(question.word) if question.word.strip() else ""
    if len(word.split()) > 1:
        raise CtxtopError("Only one word can be followed. Leave it out to follow the query's rarest.")
    file = question.file.expanduser().resolve() if question.file else None
    if file and file.exists() and not file.is_file():
        raise CtxtopError(f"{question.file} is not a file.")
    # These options exist only in context-mode's search.
    engine = "context-mode" if question.route or question.source or question.kind else question.engine
    return replace(question, query=query, word=word, file=file, engine=engine)


def _as_really_asked(question: Question, transcript: "SessionExaminer") -> Question:
    search = transcript.search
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
    return replace(
        question,
        route=question.route or search.route,
        source=question.source or search.source,
        kind=question.kind or search.kind,
    )


def _examiners(
    question: Question, own: Sequence[Store], words: list[str], agent: str
) -> tuple[dict[Examiner, Engine], list[str]]:
    """Returns an examiner for every store that can be read, with its engine, and a note for every other."""
    engines: list[Engine]
    if question.store:
        engines = [open_engine(question.store, own[0])]
    else:
        engines = project_engines(own, question.engine)
        if agent and any(engine.agent == agent for engine in engines):
            engines = [engine for engine in engines if engine.agent in ("", agent)]
    examiners = {}
    failures = []
    for engine in engines:
        try:
            examiners[engine.explain(question, words)] = engine
        except CtxtopError as error:
            failures.append(error)
    if failures and not examiners:
        raise failures[0]
    return examiners, [f"Not read: {error}" for error in failures]


def _rarest(words: list[str], examiners: list[Examiner], transcript: "SessionExaminer | None") -> str:
    """Returns the word to follow: the rarest, and among equals one that the replies lack."""

    def rarity(word: str) -> tuple[int, int, int, bool, int]:
        terms = [evidence.trace.term(word) for examiner in examiners for evidence in examiner.evidence]
        in_stores = max((max(term.index_hits, term.stored_chunks) for term in terms if term.place), default=0)
        in_session = transcript.frequency(word) if transcript and not in_stores else 0
        in_replies = sum(term.in_reply for term in terms)
        return in_stores, in_session, in_replies, word.isalpha(), -len(word)

    return words[0] if len(words) == 1 else min(key_words(words), key=rarity)


def _origin(
    word: str, question: Question, examiners: list[Examiner], transcript: "SessionExaminer | None", own: Store
) -> tuple[Path | None, InFile | None]:
    """Returns the file that the word should come from, and where that file has it."""
    places = [
        (examiner, place)
        for examiner in examiners
        for evidence in examiner.evidence
        if (place := evidence.trace.term(word).place)
    ]
    if file := question.file:
        if file.exists():
            forms = [word, *(place.spelling for _, place in places if place.spelling)]
            return file, next(filter(None, (find_in_file(file, form) for form in forms)), None)
        if not any(str(file) in examiner.files for examiner in examiners):
            raise CtxtopError(f"{file} does not exist, and no store has it as a source.")
        return file, None
    if places:
        examiner, place = places[0]
        file = examiner.file_of(place.source)
        return file, first_holding([file], place.spelling or word) if file else None
    # A store can have the whole of a file and still have misread its letters beyond ASCII.
    sources = [(path, is_whole) for examiner in examiners for path, is_whole in examiner.files.items()]
    unsure = dict.fromkeys(path for path, is_whole in sources if not (is_whole and word.isascii()))
    candidates: Iterable[Path] = (path for path in map(Path, unsure) if _may_open(own, path))
    project = examiners[0].project if examiners else question.project
    if project and not own.agent:  # Not all of the rules on what an agent may read are known.
        left_out = {str(data_home()), *(path for path, _ in sources)}
        if transcript:
            left_out.add(str(transcript.path))
        candidates = chain(candidates, nearby_files(project, left_out))
    found = first_holding(candidates, word)
    if transcript and not (found or own.agent):
        found = transcript.file_searches.locate(word)
    return found.path if found else None, found


def _may_open(own: Store, path: Path) -> bool:
    """Whether the caller may read a file. To say that a file has a word is to show a part of it."""
    return not own.agent or (own.may_read(path) and own.may_read(path.resolve()) and not is_private(path))


def _trails(examiner: Examiner, word: str, file: Path | None, in_file: InFile | None) -> Iterator[StoreTrail]:
    """Yields a trail for each route. The word was looked for in `file`, and seen at `in_file`."""
    unstored = None
    for evidence in examiner.evidence:
        if place := evidence.trace.term(word).place:
            finding = examiner.explain_stored(evidence, word)
            hits = evidence.trace.reply.hits
            old = {hit.source for hit in hits if hit.superseded or hit.file_state in ("changed", "gone")}
            from_old_file = place.source in old and examiner.file_of(place.source) == file
            if file and from_old_file and not in_file and finding.stage is Stage.FOUND:
                finding = examiner.explain_outdated(word, file)
        else:
            unstored = unstored or examiner.explain_unstored(word, in_file)
            finding = _with_false_hit(unstored, evidence, word, file)
        yield StoreTrail(finding, examiner.path, evidence)


def _with_tried_fix(trail: StoreTrail, word: str, question: Question, engine: Engine) -> StoreTrail:
    """Replaces the advice to search context-mode again, if that search would not show the word either."""
    action = trail.finding.action
    evidence = trail.evidence
    place = evidence.trace.term(word).place if evidence else None
    if engine.name == "ctxtop" or not (evidence and place and action and action.kind == "search"):
        return trail
    again = _searching_again(replace(question, route=evidence.trace.reply.route), action.query)
    examiner = engine.explain(again, list({*query_words(again.query.lower()), word.lower()}))
    if any(retried.trace.term(word).in_reply for retried in examiner.evidence):
        return trail
    fix, action = index_here(examiner.file_of(place.source))
    return replace(trail, finding=replace(trail.finding, fix=fix, action=action))


def _searching_again(question: Question, query: str) -> Question:
    """A run's output can be searched again only over MCP."""
    route = "mcp" if question.route in ("intent", "batch") else question.route
    return replace(question, query=query, word="", route=route)


def _asking_for_a_word(verdict: Finding, word: str, question: Question, trails: list[StoreTrail]) -> Finding:
    """Returns the verdict on a query of several words, whose rarest need not be what the answer holds."""
    evidence = next((trail.evidence for trail in trails if trail.finding is verdict), None)
    if evidence is None:
        return verdict
    example = command("ctxtop", "why", question.query, "--word", "WORD")
    ask = f"Name a word of the answer that you expected: {example}."
    is_found = verdict.stage is Stage.FOUND and verdict.reason in ("found", "stemmed", "any_word")
    has_hits = bool(evidence.trace.reply.hits)
    # That one word of a question was outranked, or is stored nowhere, says little about its answer.
    is_loose = Query(question.query).is_question and not question.file and verdict.reason in _ABOUT_ONE_WORD
    if has_hits and (is_found or is_loose):
        cause = f"ctxtop cannot know which answer you wanted, so it followed the rarest word. {verdict.cause}"
        return Finding(verdict.stage, ANSWER_UNKNOWN, cause, ask)
    unknown = f"Which answer you wanted: {quoted(word)} is only the query's rarest word. {ask}"
    return replace(verdict, unknown=f"{verdict.unknown} {unknown}".strip())


def _with_false_hit(finding: Finding, evidence: Evidence, word: str, file: Path | None) -> Finding:
    """Returns a finding about the false hit, if the word is nowhere and the search still answers."""
    about_it = [hit for hit in evidence.false_hits if word.lower() in map(str.lower, hit.words)]
    if finding.reason != "nowhere" or not about_it:
        return finding
    false_hit = min(about_it, key=lambda hit: hit.reason == "any_word")
    nowhere = f"in {short(file)}" if file else "stored"
    cause = f"{quoted(word)} is not {nowhere}, and the reply is a false hit: {false_hit.cause}"
    fix = "Do not trust this reply: check that a hit holds the word before relying on it."
    return Finding(finding.stage, false_hit.reason, cause, fix, unknown=finding.unknown)


def _verdict(word: str, trails: Sequence[StoreTrail], seen: SessionTrail | None = None) -> Finding:
    """Returns the finding of the worst trail that had the word, or else of the one that knows most."""
    had_it = [trail.finding for trail in trails if trail.evidence and trail.evidence.trace.term(word).place]
    if seen:
        had_it.append(seen.finding)
    if had_it:
        return min(had_it, key=lambda finding: (finding.stage.position, finding.reason == "found"))

    def knowledge(trail: StoreTrail) -> tuple[bool, bool, int, bool]:
        reason = trail.finding.reason
        has_false_hits = bool(trail.evidence and trail.evidence.false_hits)
        return reason not in _NO_TRACE, reason != "empty_store", trail.finding.stage.position, has_false_hits

    return max(trails, key=knowledge).finding


def _with_session(
    word: str, trails: list[StoreTrail], transcript: "SessionExaminer", in_file: InFile | None
) -> tuple[list[Trail], Finding]:
    """Returns the trails with the session's own, and the verdict. What happened outranks a prediction."""
    predicted = _verdict(word, trails)
    if not in_file and (never := transcript.never_stored(word)):
        trails = [
            replace(trail, finding=never) if trail.finding.reason in _NO_TRACE else trail for trail in trails
        ]
    if transcript.search is None:
        seen = transcript.in_results(word)
        if seen is None and predicted.reason in _NO_TRACE:
            seen = transcript.in_messages(word)
        return [*trails, seen] if seen else [*trails], _verdict(word, trails, seen)
    real = transcript.after_search(word)
    if real is None and (predicted.stage is Stage.FOUND or predicted.reason in ("no_store", "empty_store")):
        real = transcript.missed(word, predicted.stage is Stage.FOUND)
    if real:
        return [*trails, real], real.finding
    return [replace(trail, call=transcript.search.run.call) for trail in trails], _verdict(word, trails)


# Carries out the fix that an explanation offers.


def apply(
    action: FixAction, question: Question, store: Store, progress: OnProgress | None, cancelled: IsCancelled
) -> Applied:
    """`store` is the project's."""
    if action.kind == "search":
        return Applied(f"{action.title}.", _searching_again(question, action.query))
    if action.kind == "index_context_mode":
        assert action.path and action.store
        done = index_path(Path(action.path), question.project, Path(action.store), cancelled)
        chunks = plural(sum(source.chunks for source in done.sources), "chunk")
        return Applied(f"context-mode now holds {action.path} in {chunks}.", question)

    if action.path:
        report = index_paths(store, [Path(action.path)], progress=progress, cancelled=cancelled)
        for skipped in report.skipped:
            raise CtxtopError(f"{skipped.path} was not indexed: {skipped.reason}.")
        message = f"Indexed {action.path} in ctxtop."
    else:
        session = load_session(find_session(action.session, question.project))
        report = index_results(store, session, progress=progress, cancelled=cancelled)
        message = f"Indexed {plural(len(report.indexed), 'tool result')} in ctxtop."
    return Applied(
        message, Question(question.query, question.project, question.word, question.file, engine="ctxtop")
    )
