"""Why a search missed, and testing an engine."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from ctxtop.core.analysis.probe import ProbeReport, ask_questions, plant_and_search, read_questions
from ctxtop.core.analysis.why.explain import checked, explain, is_untraced
from ctxtop.core.analysis.why.in_session import SessionExaminer, has_searched
from ctxtop.core.analysis.why.model import Explanation
from ctxtop.core.api.audit import reach_of
from ctxtop.core.api.search import stores_for
from ctxtop.core.api.session import open_session
from ctxtop.core.api.visibility import check_files, visible_stores
from ctxtop.core.base.errors import CtxtopError, check_choices
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.paths import PathName, find_project
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.findings import Applied, Question, Scratch, Stage
from ctxtop.core.search.index.engine import scratch_index
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.stores import project_engines
from ctxtop.core.views import why as views
from ctxtop.core.views.layout import Page
from ctxtop.core.views.why import QuestionsReport, WhyReport

if TYPE_CHECKING:
    from ctxtop.core.session.session import Session

__all__ = [
    "Applied",
    "ProbeReport",
    "Question",
    "QuestionsReport",
    "WhyReport",
    "apply_fix",
    "probe",
    "probe_page",
    "why",
    "why_page",
]

_PAST_SESSIONS = 5


# Why a search missed.


def why(
    query: str,
    project: PathName | None = None,
    *,
    file: PathName | None = None,
    session: "Session | None" = None,
    store: PathName | None = None,
    engine: Literal["", "ctxtop", "context-mode"] = "",
    word: str = "",
    limit: int | None = None,
) -> WhyReport:
    """Follows the query's rarest word, or `word`, to the first step that lost it. Changes nothing.

    `file` is where it should have come from. It starts from the agent's real searches for the word, in
    `session` or else in the project's newest session.
    """
    check_choices("engine", [engine], ("", "ctxtop", "context-mode"))
    question = Question(
        query=query,
        project=find_project(project),
        word=word,
        file=None if file is None else Path(file),
        store=None if store is None else Path(store),
        engine=engine,
        limit=limit,
    )
    return why_page(question, session, finds_session=True, checkout=project).document


def why_page(
    question: Question,
    session: "Session | None" = None,
    *,
    finds_session: bool = False,
    checkout: PathName | None = None,
    how_to_apply: str = "",
    cancelled: IsCancelled | None = None,
) -> Page[WhyReport]:
    """`why`, in words too. `how_to_apply` is the sentence that follows a fix which `apply_fix` can make.

    With `finds_session` and no `session`, one in which the agent searched for the word is looked for.
    `checkout` is where to try its searches again, if that is not the folder that it worked in.
    """
    check_files([question.file], question.project)
    own = stores_for(question.project, session)
    question = checked(question)
    job = Job(None, cancelled)
    starts_from_agent = finds_session and not question.names_an_index
    finds_session = starts_from_agent and session is None
    # What the hook has stored by itself is no index of the project. The session's trail covers it.
    indexed = [store for store in own if not (starts_from_agent and store.session)]
    has_index = bool(project_engines(indexed))

    def explain_in(session: "Session | None") -> Explanation:
        if session is None:
            return explain(question, own, None)
        transcript = SessionExaminer(session, question, own, reach_of(session, checkout), job)
        return explain(question, own if transcript.search else indexed, transcript)

    # With no index, the newest session is all that there is to follow the word through.
    newest = _newest_session(question.project) if finds_session else None
    if newest and (not has_index or has_searched(newest, question, job)):
        session = newest
    found = explain_in(session)

    is_open = is_untraced(found.verdict) or (found.verdict.stage is Stage.NOT_INDEXED and not has_index)
    # An agent reaches only its own session.
    if is_open and not (own[0].agent or question.file or question.store or found.searches):
        hits = _in_past_sessions(found.word, question.project, session, job)
        if finds_session and (past := _first_to_search(hits, question, job)):
            found = explain_in(past)
        elif hits and is_untraced(found.verdict):
            found.trails.append(views.past_session_trail(found.word, hits[0]))
            found.verdict = found.trails[-1].finding
    report = views.why_report(found)
    return Page(report, views.why_sections(report, how_to_apply))


def _newest_session(project: Path) -> "Session | None":
    """Returns the project's newest session, or an agent's own. None if there is none that can be read."""
    try:
        return open_session(None, project)
    except (CtxtopError, OSError):
        return None


def _in_past_sessions(word: str, project: Path, examined: "Session | None", job: Job) -> list[Hit]:
    """Returns the hits in the project's sessions that the `examined` session's own trail has not covered."""
    from ctxtop.core.search.history.search import search_history

    hits = search_history(Query(word), project, _PAST_SESSIONS, cancelled=job.cancelled).hits
    location = examined.location if examined else None
    # What the hook kept out is not in the transcript, so that trail has not seen it.
    return [hit for hit in hits if hit.transcript != location or hit.fate == "kept_out"]


def _first_to_search(hits: list[Hit], question: Question, job: Job) -> "Session | None":
    """Returns the first of the hits' sessions in which the agent searched for what the question is about."""
    sessions = map(open_session, dict.fromkeys(hit.transcript for hit in hits))
    return next((session for session in sessions if has_searched(session, question, job)), None)


def apply_fix(
    report: WhyReport,
    question: Question,
    *,
    progress: OnProgress | None = None,
    cancelled: IsCancelled = lambda: False,
) -> Applied:
    """Carries out `report.action`. Ask the person first if it `needs_confirmation`."""
    from ctxtop.core.analysis.why.explain import apply

    if report.action is None:
        raise CtxtopError(f"There is no fix that ctxtop can apply. {report.cause} {report.fix}")
    return apply(report.action, question, visible_stores(question.project)[0], progress, cancelled)


# Testing an engine on a person's own file: with planted words, or with their own questions.

EngineName = Literal["ctxtop", "context-mode"]


def probe(
    path: PathName,
    *,
    words: Sequence[str] = (),
    questions: PathName | None = None,
    engine: EngineName = "ctxtop",
) -> ProbeReport | QuestionsReport:
    """Plants words in a copy of a file, indexes that in a scratch store, and sees which come back.

    With a file of `questions` and their answers, asks those instead, of a file or a folder.
    `engine="context-mode"` tests the installed program, with ctxtop beside it.
    """
    return probe_page(path, words=words, questions=questions, engine=engine).document


def probe_page(
    path: PathName,
    *,
    words: Sequence[str] = (),
    questions: PathName | None = None,
    engine: str = "ctxtop",
    map_width: int = 48,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> Page[ProbeReport | QuestionsReport]:
    """`probe`, in words and tables too."""
    check_choices("engine", [engine], get_args(EngineName))
    check_files([path, questions])
    job = Job(progress, cancelled)
    scratches: list[Scratch] = [scratch_index]
    if engine == "context-mode":
        from ctxtop.core.search.context_mode.store import scratch_store

        scratches.insert(0, scratch_store)
    if questions is None:
        report, *others = (
            plant_and_search(Path(path), scratch, words=words, job=job) for scratch in scratches
        )
        report.beside = tuple(others)
        return Page(report, views.probe_sections(report, map_width))
    if words:
        raise CtxtopError("--word plants a word, and --questions plants nothing. Use one or the other.")
    asked = read_questions(Path(questions))
    scores = ask_questions(Path(path), asked, scratches, job)
    passed = all(score.answered == len(asked) for score in scores if score.engine == engine)
    result = QuestionsReport(path=str(path), scores=scores, passed=passed)
    return Page(result, views.questions_sections(result))
