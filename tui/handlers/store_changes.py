"""Indexing and purging from the app: ask, do it in a worker, and say what came of it."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from textual.widget import Widget
from textual.widgets import Input

from ctxtop.core.base.text import byte_size, one_line, plural
from ctxtop.core.model.records import Block
from ctxtop.core.search.context_mode import manage
from ctxtop.core.search.context_mode.program import require_program
from ctxtop.core.search.context_mode.store import ContextModeStore
from ctxtop.core.search.store import purge
from ctxtop.core.search.store.ingest import IndexReport, index_paths
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.transcripts.indexing import index_results
from ctxtop.core.views import sources as sections
from ctxtop.core.views.context_mode import purge_plan_sections, purge_receipt_sections
from ctxtop.core.views.layout import Section
from ctxtop.tui.jobs import BackgroundJob, run_job
from ctxtop.tui.screens.dialogs import FormDialog, FormField, FormValues, MessageDialog
from ctxtop.tui.tabs.base import StoresChanged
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
            return index_session(owner, workspace)
        typed = answer.values[0]
        workspace.last_path, path = typed, workspace.path_of(typed)
        if answer.choice == 0:
            store = Store.of(workspace.project)
            _index(
                owner, lambda job: index_paths(store, [path], progress=job.progress, cancelled=job.cancelled)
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


def index_session(owner: Widget, workspace: Workspace, blocks: Sequence[Block] | None = None) -> None:
    session, store = workspace.watched.session, Store.of(workspace.project)
    if session is None:
        return owner.notify("Open a session first.")
    _index(
        owner,
        lambda job: index_results(store, session, blocks, progress=job.progress, cancelled=job.cancelled),
    )


def ask_to_purge(owner: Widget, store: Store, label: str | None) -> None:
    def ask(plan: purge.PurgePlan) -> None:
        def work(job: BackgroundJob) -> list[Section]:
            return sections.receipt_sections(purge.purge(store, plan, progress=job.progress))

        _confirm(
            owner,
            _PURGE,
            sections.plan_sections(plan),
            f"Delete {plural(len(plan.sources), 'source')}",
            work,
            purged={source.label for source in plan.sources},
        )

    run_job(
        owner,
        "plan",
        lambda _: purge.preview(store, [label] if label else [], everything=not label),
        ask,
        doing="Preparing",
    )


def ask_to_purge_context_mode(owner: Widget, store: ContextModeStore, project: Path) -> None:
    def prepare(_: BackgroundJob) -> manage.PurgePlan:
        require_program()
        return manage.plan_purge(store, project)

    def ask(plan: manage.PurgePlan) -> None:
        def work(_: BackgroundJob) -> list[Section]:
            return purge_receipt_sections(manage.purge_project(plan))

        _confirm(owner, _PURGE, purge_plan_sections(plan), "Purge the whole project", work)

    run_job(owner, "plan", prepare, ask, doing="Preparing")


def _ask_to_index_in_context_mode(owner: Widget, path: Path, project: Path) -> None:
    def work(job: BackgroundJob) -> list[Section]:
        done = manage.index_path(path, project, cancelled=job.cancelled)
        held = (
            f"{one_line(s.label)}: {plural(s.chunks, 'chunk')}, the largest {byte_size(s.largest_chunk)}"
            for s in done.sources
        )
        return [Section(f"✓ Read back from {done.store.name}", tuple(held))]

    warning = Section(one_line(str(path), 200), ("This runs context-mode, which changes its own store.",))
    run_job(
        owner,
        "plan",
        lambda _: require_program(),
        lambda _: _confirm(owner, "Index", [warning], "Run it", work),
    )


def _index(owner: Widget, work: Callable[[BackgroundJob], IndexReport]) -> None:
    def done(report: IndexReport) -> None:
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
