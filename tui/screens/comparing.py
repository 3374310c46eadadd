"""Comparing from the app: this session against another, or two folders of runs."""

from pathlib import Path

from textual.widget import Widget

from ctxtop.core.api.compare import compare_page
from ctxtop.core.model.records import Location
from ctxtop.core.views.layout import Section
from ctxtop.tui.jobs import BackgroundJob, run_job
from ctxtop.tui.screens.panes import PaneScreen
from ctxtop.tui.screens.table import SessionPicker
from ctxtop.tui.widgets.dialogs import FormDialog, FormField, FormValues, MessageDialog
from ctxtop.tui.workspace import Workspace


def compare_sessions(owner: PaneScreen) -> None:
    workspace = owner.workspace
    if not (session := workspace.watched.session):
        return owner.notify("Open a session first.")

    def chosen(baseline: Location) -> None:
        _compare(owner, workspace, str(baseline), str(session.location), None)

    title = "Choose a baseline (A) for this session (B)"
    owner.app.push_screen(SessionPicker(workspace.project, title, session.location, chosen))


def compare_folders(owner: PaneScreen) -> None:
    workspace = owner.workspace
    fields = [
        FormField("A: the baseline's runs", "", workspace.project, required=True),
        FormField("B: the same tasks with something changed", "", workspace.project, required=True),
        FormField("CSV of passes and fails, if any", "", workspace.project),
    ]

    def answered(answer: FormValues | None) -> None:
        if answer:
            a, b, results = map(workspace.path_of, answer.values)
            _compare(owner, workspace, str(a), str(b), results if answer.values[2] else None)

    owner.app.push_screen(FormDialog("Compare", fields), answered)


def _compare(owner: Widget, workspace: Workspace, a: str, b: str, results: Path | None) -> None:
    chart_width = 26 if owner.app.size.width > 90 else 12

    def work(job: BackgroundJob) -> list[Section]:
        page = compare_page(
            a,
            b,
            project=workspace.project,
            results=results,
            chart_width=chart_width,
            progress=job.progress,
            cancelled=job.cancelled,
        )
        return page.sections

    run_job(
        owner,
        "compare",
        work,
        lambda found: owner.app.push_screen(MessageDialog("B against A", found, large=True)),
        doing="Comparing",
        stoppable=True,
    )
