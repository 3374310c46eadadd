"""Changing to another session."""

from ctxtop.tui.screens.main import MainScreen
from ctxtop.tui.screens.picker import SessionPicker

WANTS_DEMO = "demo"


def do_pick_session(screen: MainScreen) -> None:
    screen.app.push_screen(
        SessionPicker(screen.workspace.project),
        lambda chosen: screen.watcher.open(chosen) if chosen else None,
    )


def do_open_newest(screen: MainScreen) -> None:
    if started := screen.watched.started:
        screen.watched.started = None
        screen.watcher.open(started.location)
    else:
        screen.notify("No other session has started. Press s for the earlier ones.")


def do_open_demo(screen: MainScreen) -> None:
    if screen.watched.session or screen.busy:
        screen.notify("Run `ctxtop demo` to see the demo.")
    else:
        screen.app.exit(WANTS_DEMO)
