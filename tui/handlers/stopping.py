"""Stopping a job, and leaving the app."""

from ctxtop.core.views.layout import Section
from ctxtop.tui.screens.dialogs import Notice
from ctxtop.tui.screens.main import MainScreen

_ON_QUITTING = "Indexing stops and leaves the store as it was. A purge or an export is finished first."


def do_stop(screen: MainScreen) -> None:
    jobs = [job for job in screen.busy if job.stoppable]
    for job in jobs:
        job.stop()
    if not jobs:
        screen.notify("This cannot stop halfway." if screen.busy else "Nothing is running.")


def do_quit(screen: MainScreen) -> None:
    writing = "; ".join(job.doing for job in screen.busy if job.writes)
    if writing and screen.is_active:
        warning = Section(f"! Not finished: {writing}", (_ON_QUITTING,))
        screen.app.push_screen(
            Notice("Quit", [warning], "Quit now"), lambda yes: screen.app.exit() if yes else None
        )
    else:
        screen.app.exit()
