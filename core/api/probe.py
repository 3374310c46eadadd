"""Testing an engine on a person's own file: with planted words, or with their own questions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from ctxtop.core.analysis.probe import planting
from ctxtop.core.analysis.probe.planting import ProbeReport
from ctxtop.core.analysis.probe.questions import ask_questions, read_questions
from ctxtop.core.api.visibility import check_files
from ctxtop.core.base.errors import CtxtopError, check_choices
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.paths import PathName
from ctxtop.core.search.index.engine import scratch_index
from ctxtop.core.search.traces import Scratch
from ctxtop.core.views import probe as views
from ctxtop.core.views.page import Page
from ctxtop.core.views.probe import QuestionsReport

__all__ = ["ProbeReport", "QuestionsReport", "probe", "probe_page"]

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
        from ctxtop.core.search.context_mode.scratch import scratch_store

        scratches.insert(0, scratch_store)
    if questions is None:
        report, *others = (planting.probe(Path(path), scratch, words=words, job=job) for scratch in scratches)
        report.beside = tuple(others)
        return Page(report, views.probe_sections(report, map_width))
    if words:
        raise CtxtopError("--word plants a word, and --questions plants nothing. Use one or the other.")
    asked = read_questions(Path(questions))
    scores = ask_questions(Path(path), asked, scratches, job)
    passed = all(score.answered == len(asked) for score in scores if score.engine == engine)
    result = QuestionsReport(path=str(path), scores=scores, passed=passed)
    return Page(result, views.questions_sections(result))
