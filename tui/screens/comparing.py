"""Comparing from the app: this session against another, or two folders of runs."""

from asyncio import to_thread
from pathlib import Path

from ctxtop.core.api.compare import compare
from ctxtop.core.views.compare import comparison_sections
from ctxtop.tui.screens.panes import PaneScreen
from ctxtop.tui.screens.table import SessionPicker
from ctxtop.tui.widgets.dialogs import FormDialog, FormField, MessageDialog
from ctxtop.tui.workspace import BackgroundJob, background


@background()
async def compare_sessions(screen: PaneScreen) -> None:
    if not (session := screen.watched.session):
        return screen.notify("Open a session first.")
    title = "Choose a baseline (A) for this session (B)"
    picker = SessionPicker(
        screen.workspace.project, screen.signals, title, is_picker=True, without=session.location
    )
    if baseline := await screen.app.push_screen_wait(picker):
        _compare(screen, str(baseline), str(session.location))


@background()
async def compare_folders(screen: PaneScreen) -> None:
    workspace = screen.workspace
    fields = [
        FormField("A: the baseline's runs", "", workspace.project, required=True),
        FormField("B: the same tasks with something changed", "", workspace.project, required=True),
        FormField("CSV of passes and fails, if any", "", workspace.project),
    ]
    if answer := await screen.app.push_screen_wait(FormDialog("Compare", fields)):
        a, b, results = map(workspace.path_of, answer.values)
        _compare(screen, str(a), str(b), results if answer.values[2] else None)


@background("compare")
async def _compare(screen: PaneScreen, a: str, b: str, results: Path | None = None) -> None:
    project = screen.workspace.project
    with BackgroundJob(screen, "Comparing", stoppable=True) as job:
        report = await to_thread(
            compare, a, b, project=project, results=results, progress=job.progress, cancelled=job.cancelled
        )
    sections = comparison_sections(report, None, 26 if screen.size.width > 90 else 12)
    screen.app.push_screen(MessageDialog("B against A", sections, large=True))
