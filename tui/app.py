"""The app: themes, the command palette, and a safe way to fail."""

import asyncio
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult, SystemCommand
from textual.screen import Screen
from textual.widgets import Static

from ctxtop.core.base.errors import describe_bug
from ctxtop.core.model.records import Location
from ctxtop.tui.actions import ACTIONS
from ctxtop.tui.colours import DARK_THEME, LIGHT_THEME
from ctxtop.tui.keyboard import Keyboard


class CtxtopApp(App[str]):
    TITLE = "ctxtop"
    CSS_PATH = Path(__file__).with_suffix(".tcss")

    def __init__(self, project: Path, location: Location | None = None, light: bool = False) -> None:
        """With no location it opens the project's newest session."""
        super().__init__()
        self.animation_level = "none"
        self.register_theme(DARK_THEME)
        self.register_theme(LIGHT_THEME)
        self.theme = (LIGHT_THEME if light else DARK_THEME).name
        self._project, self._location = project, location
        self.keyboard = Keyboard(self, super().on_event)
        self.started = False

    def compose(self) -> ComposeResult:
        yield Static(" ctxtop", id="splash")

    def on_mount(self) -> None:
        self.call_after_refresh(self._start)

    async def _start(self) -> None:
        # The screens bring in most of ctxtop, which the first frame need not wait for.
        from ctxtop.tui.screens.session import SessionScreen
        from ctxtop.tui.workspace import Workspace

        self.main = SessionScreen(Workspace(self._project), self._location)
        await self.push_screen(self.main)
        self._typist = asyncio.create_task(self.keyboard.run())
        self.started = True

    def on_unmount(self) -> None:
        if self.started:
            self._typist.cancel()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.keyboard.waiting.put_nowait(event)
        else:
            await super().on_event(event)

    def action_help_quit(self) -> None:
        """Ctrl-C, when there is no selection to copy."""
        self.call_later(self.action_quit)

    async def action_quit(self) -> None:
        self.main.action_quit()

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        if screen is self.main:
            for action in ACTIONS.values():
                yield SystemCommand(
                    action.title, f"key: {action.shown_as}", partial(screen.run_action, action.id)
                )

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, which may hold transcript text."""
        self.panic(Text(describe_bug(sys.exception() or RuntimeError())))
