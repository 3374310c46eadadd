"""The app: its two screens and the way between them, themes, the command palette, and a safe way to fail."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult, SystemCommand
from textual.events import Event
from textual.message_pump import MessagePump
from textual.screen import Screen
from textual.widgets import Static

from ctxtop.core.base.errors import describe_bug
from ctxtop.core.base.paths import find_project
from ctxtop.tui.actions import SESSION_ACTIONS, TABLE_ACTIONS
from ctxtop.tui.signals import Signals
from ctxtop.tui.themes import DARK_THEME, LIGHT_THEME

if TYPE_CHECKING:
    from ctxtop.core.model.listing import Location
    from ctxtop.tui.messages import SessionChosen, ShowTable
    from ctxtop.tui.screens.session import SessionScreen
    from ctxtop.tui.screens.table import TableScreen


# Hands keys over one at a time.
# Textual sends a key to whatever has the focus when it arrives. In a burst such as `/quota`, the letters
# would arrive before `/` had moved the focus, and be taken for commands.

# One round carries the key up to the app, one its messages, and one the change of focus that they ask for.
_ROUNDS = 3
_PATIENCE_SECONDS = 2


class Keyboard:
    def __init__(self, app: App[str], deliver: Callable[[Event], Awaitable[None]]) -> None:
        self._app = app
        self._deliver = deliver
        self.waiting: asyncio.Queue[Event] = asyncio.Queue()

    async def run(self) -> None:
        await self._settle()
        while True:
            self._app.call_later(self._deliver, await self.waiting.get())
            await self._settle()
            self.waiting.task_done()

    async def _settle(self) -> None:
        app = self._app
        calm_rounds = 0
        await _caught_up(app)
        while calm_rounds < _ROUNDS and app.screen_stack:
            target = app.focused or app.screen
            for node in target.ancestors_with_self:
                await _caught_up(node)
            moved = app.screen_stack and target is not (app.focused or app.screen)
            calm_rounds = 0 if moved else calm_rounds + 1


async def _caught_up(node: MessagePump) -> None:
    """Returns when the node has handled every message that it was sent before."""
    reached = asyncio.Event()
    if node.call_later(reached.set):
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await reached.wait()


# The app.

# The screens bring in most of ctxtop. The first frame waits for neither, and each is loaded when first shown.


_FEWEST_COLUMNS = 30
_FEWEST_ROWS = 6
_WAYS_OUT = ("escape", "q", "ctrl+c", "ctrl+q")


class CtxtopApp(App[str]):
    TITLE = "ctxtop"
    CSS_PATH = Path(__file__).with_suffix(".tcss")

    def __init__(
        self,
        project: Path,
        location: Location | None = None,
        *,
        light: bool = False,
        table: bool = False,
        bell: bool = False,
    ) -> None:
        """It opens the `table` of live sessions, the session at `location`, or else the project's newest."""
        super().__init__()
        self.animation_level = "none"
        self.register_theme(DARK_THEME)
        self.register_theme(LIGHT_THEME)
        self.theme = (LIGHT_THEME if light else DARK_THEME).name
        self._project = project
        self._location = location
        self._starts_with_table = table
        self.signals = Signals(self._write_to_terminal, is_ringing=bell)
        self.keyboard = Keyboard(self, self._deliver)
        self.main: SessionScreen | None = None
        self.table: TableScreen | None = None
        self._typist: asyncio.Task[None] | None = None

    @property
    def started(self) -> bool:
        return self._typist is not None

    def compose(self) -> ComposeResult:
        yield Static(" ctxtop", id="splash")

    def on_mount(self) -> None:
        self.call_after_refresh(self._start)

    async def _start(self) -> None:
        if self._starts_with_table:
            await self._show_table(is_picker=False)
        else:
            await self._show_session(self._project, self._location, pin=self._location is not None)
        self._typist = asyncio.create_task(self.keyboard.run())

    def on_unmount(self) -> None:
        if self._typist:
            self._typist.cancel()

    def exit(self, result: str | None = None, return_code: int = 0, message: Any = None) -> None:
        self.signals.restore_title()
        super().exit(result, return_code, message)

    def _write_to_terminal(self, sequence: str) -> None:
        if self._driver and not self.is_headless:
            self._driver.write(sequence)

    # Going between the table and a session.

    async def on_show_table(self, request: ShowTable) -> None:
        if self.screen is self.main:
            await self._show_table(request.is_picker, request.awaits_session)

    async def on_session_chosen(self, choice: SessionChosen) -> None:
        if self.table and self.screen is self.table:
            project = find_project(start=Path(choice.folder)) if os.path.isdir(choice.folder) else None
            main = await self._show_session(project or self._project, choice.location, pin=not choice.is_live)
            main.workspace.came_from_table = True
            main.update_keys()

    async def on_leave_table(self) -> None:
        if self.main and self.screen is self.table:
            await self._show(self.main)

    async def _show_table(self, is_picker: bool, awaits_session: bool = False) -> None:
        from ctxtop.tui.screens.table import TableScreen

        if self.table is None:
            self.table = TableScreen(self._project, self.signals)
            self.install_screen(self.table, "table")
        self.table.is_picker = is_picker
        self.table.awaits_session = awaits_session
        await self._show(self.table)

    async def _show_session(self, project: Path, location: Location | None, pin: bool) -> SessionScreen:
        from ctxtop.tui.screens.session import SessionScreen

        if self.main is None:
            self.main = SessionScreen(project, location, pin, self.signals)
            self.install_screen(self.main, "session")
        elif location:
            self.main.open(project, location, pin)
        await self._show(self.main)
        return self.main

    async def _show(self, screen: Screen[Any]) -> None:
        await (self.switch_screen(screen) if len(self.screen_stack) > 1 else self.push_screen(screen))

    # Keys and commands.

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.keyboard.waiting.put_nowait(event)
        else:
            await super().on_event(event)

    async def _deliver(self, event: events.Event) -> None:
        """Where no list has room for a row, only the ways out work. Textual's palette crashes on paging."""
        is_tiny = self.size.width < _FEWEST_COLUMNS or self.size.height < _FEWEST_ROWS
        if not is_tiny or (isinstance(event, events.Key) and event.key in _WAYS_OUT):
            await super().on_event(event)

    def action_help_quit(self) -> None:
        """Ctrl-C, when there is no selection to copy."""
        self.call_later(self.action_quit)

    async def action_quit(self) -> None:
        if self.main:
            self.main.action_quit()
        else:
            self.exit()

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        actions = SESSION_ACTIONS if screen is self.main else ()
        if screen is self.table:
            actions = TABLE_ACTIONS
        for action in actions:
            yield SystemCommand(
                action.title, f"key: {action.shown_as}", partial(screen.run_action, action.id)
            )

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, which may hold transcript text."""
        self.panic(Text(describe_bug(sys.exception() or RuntimeError())))
