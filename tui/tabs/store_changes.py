"""Indexing and purging from the app: ask, do it in a worker, and say what came of it."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from textual.widget import Widget
from textual.widgets import Input

from ctxtop.core.api.engines import (
    Engine,
    PreparedPurge,
    index_in_context_mode,
    prepare_purge,
    require_context_mode,
)
from ctxtop.core.api.store import IndexResult, index, plan_purge, purge
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.views import sources as sections
from ctxtop.core.views.layout import Section
from ctxtop.tui.jobs import BackgroundJob, run_job
from ctxtop.tui.tabs.base import StoresChanged
from ctxtop.tui.widgets.dialogs import FormDialog, FormField, FormValues, MessageDialog
from ctxtop.tui.workspace import Workspace

_PURGE = "Purge"
_INDEX_CHOICES = (
    "A file or folder",
    "This session's tool results",
    "A file or folder, into context-mode",
)


def ask_to_index(owner: Widget, workspace: Workspace) -> None:
    def chosen(answer: FormValues | None) -> None:
        if answer is None:
            return
        if answer.choice == 1:
            return _index_session(owner, workspace)
        typed = answer.values[0]
        workspace.last_path, path = typed, workspace.path_of(typed)
        if answer.choice == 0:
            _index(
                owner,
                lambda job: index(path, workspace.project, progress=job.progress, cancelled=job.cancelled),
            )
        else:
            _ask_to_index_in_context_mode(owner, path, workspace.project)

    owner.app.push_screen(
        FormDialog(
            "Index",
            [FormField("File or folder. A dot is the whole project", "", workspace.project, required=True)],
            _INDEX_CHOICES,
            without_fields={1},
        ),
        chosen,
    )


def _index_session(owner: Widget, workspace: Workspace) -> None:
    session, project = workspace.watched.session, workspace.project
    if session is None:
        return owner.notify("Open a session first.")
    _index(
        owner,
        lambda job: index(project=project, session=session, progress=job.progress, cancelled=job.cancelled),
    )


def ask_what_to_purge(owner: Widget, project: Path) -> None:
    field = FormField("A folder, a pattern such as *.log, or session-ID", required=True)
    owner.app.push_screen(
        FormDialog(_PURGE, [field]),
        lambda answer: ask_to_purge(owner, project, answer.values, typed=True) if answer else None,
    )


def ask_to_purge(owner: Widget, project: Path, names: Sequence[str], typed: bool = False) -> None:
    """Shows what would go, and asks. With no names, that is everything in ctxtop's store."""

    def prepare(_: BackgroundJob) -> PreparedPurge:
        plan = plan_purge(names, project, everything=not names, typed=typed)
        return PreparedPurge(
            plan.sources,
            sections.plan_sections(plan),
            lambda progress: sections.receipt_sections(purge(plan, project, progress=progress)),
        )

    def ask(plan: PreparedPurge) -> None:
        question, labels = (
            f"Delete {plural(len(plan.sources), 'source')}",
            {each.label for each in plan.sources},
        )
        _confirm(owner, _PURGE, plan.sections, question, lambda job: plan.carry_out(job.progress), labels)

    run_job(owner, "plan", prepare, ask, doing="Preparing")


def ask_to_purge_context_mode(owner: Widget, engine: Engine, project: Path) -> None:
    def prepare(_: BackgroundJob) -> PreparedPurge:
        require_context_mode()
        return prepare_purge(engine, project)

    def ask(plan: PreparedPurge) -> None:
        _confirm(
            owner, _PURGE, plan.sections, "Purge the whole project", lambda job: plan.carry_out(job.progress)
        )

    run_job(owner, "plan", prepare, ask, doing="Preparing")


def _ask_to_index_in_context_mode(owner: Widget, path: Path, project: Path) -> None:
    def work(job: BackgroundJob) -> list[Section]:
        return index_in_context_mode(path, project, cancelled=job.cancelled)

    warning = Section(one_line(str(path), 200), ("This runs context-mode, which changes its own store.",))
    run_job(
        owner,
        "plan",
        lambda _: require_context_mode(),
        lambda _: _confirm(owner, "Index", [warning], "Run it", work),
    )


def _index(owner: Widget, work: Callable[[BackgroundJob], IndexResult]) -> None:
    def done(report: IndexResult) -> None:
        owner.post_message(StoresChanged())
        if report.skipped or report.expired:
            owner.app.push_screen(MessageDialog("Index", sections.index_sections(report)))
        else:
            owner.notify(sections.index_summary(report), markup=False)

    run_job(owner, "change", work, done, doing="Indexing", writes=True, stoppable=True)


def _confirm(
    owner: Widget,
    title: str,
    plan: list[Section],
    question: str,
    work: Callable[[BackgroundJob], list[Section]],
    purged: Collection[str] = (),
) -> None:
    def done(outcome: list[Section]) -> None:
        owner.post_message(StoresChanged(purged))
        owner.app.push_screen(MessageDialog(title, outcome))

    def answered(confirmed: bool | None) -> None:
        if confirmed:
            purging = title == _PURGE
            run_job(
                owner,
                "change",
                work,
                done,
                doing="Purging" if purging else "Indexing",
                writes=True,
                stoppable=not purging,
            )

    # The plan took a moment. If the person has begun to type since, a y must not count as a yes.
    if not isinstance(owner.app.focused, Input):
        owner.app.push_screen(MessageDialog(title, plan, question), answered)
