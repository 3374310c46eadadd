"""The main screen. It lays out the panes, keeps track of which is in front, and passes messages on.

The first frame waits for this module's imports, so whatever can load later does.
"""

from __future__ import annotations

import asyncio
import importlib
import inspect
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Static

from ctxtop.tui.actions import ACTIONS, PANES
from ctxtop.tui.look import DARK_THEME, LIGHT_THEME
from ctxtop.tui.widgets.bars import Clicked, KeyBar
from ctxtop.tui.widgets.header import Header
from ctxtop.tui.widgets.pane import Pane
from ctxtop.tui.widgets.viewer import Viewer

if TYPE_CHECKING:
    from textual import events
    from textual.app import ComposeResult

    from ctxtop.core.model.records import Location
    from ctxtop.tui.documents import View
    from ctxtop.tui.jobs import Busy, Job
    from ctxtop.tui.tabs.base import GoTo, OpenSubAgent, StoresChanged, Tab
    from ctxtop.tui.watcher import Watcher
    from ctxtop.tui.workspace import Workspace

SIDE_BY_SIDE_COLUMNS = 110
VIEWER_ROWS = 32
SMALLEST = (40, 12)
_TAB_NAMES = [name for names in PANES.values() for name in names]


class MainScreen(Screen[None]):
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(action.keys, f"do('{action.id}')", action.title, show=False, id=action.id)
        for action in ACTIONS.values()
    ]
    watcher: Watcher
    """There once `ready` is set."""

    def __init__(self, workspace: Workspace, location: Location | None) -> None:
        super().__init__()
        self.workspace, self.watched = workspace, workspace.watched
        self.panes = [Pane(title, names, workspace) for title, names in PANES.items()]
        self.pane = self.panes[0]
        self.header, self.viewer, self.keys = Header(self.watched), Viewer(), KeyBar()
        self.ready = asyncio.Event()
        self.busy: list[Job] = []
        self._location = location

    def compose(self) -> ComposeResult:
        yield from (self.header, Horizontal(*self.panes), self.viewer, self.keys)
        yield Static(f"ctxtop needs {SMALLEST[0]} × {SMALLEST[1]} or more.", id="too-small")

    def on_mount(self) -> None:
        self._fit(*self.app.size)
        self.call_after_refresh(self._start)

    async def _start(self) -> None:
        """Runs once the first frame is up."""
        from ctxtop.tui.watcher import Watcher

        self.watcher = Watcher(self, self._location)
        for pane in reversed(self.panes):
            await self.show_tab(pane.names[0])
        self.ready.set()

    def on_unmount(self) -> None:
        if self.ready.is_set():
            self.watcher.follower.stop()

    def on_resize(self, event: events.Resize) -> None:
        self._fit(*event.size)
        self.sync()

    def _fit(self, width: int, height: int) -> None:
        narrow = width < SIDE_BY_SIDE_COLUMNS
        tiny = width < SMALLEST[0] or height < SMALLEST[1]
        self.update_classes({"narrow": narrow, "short": height < VIEWER_ROWS, "tiny": tiny})
        for pane in self.panes:
            pane.bar.names = _TAB_NAMES if narrow else pane.names
            pane.set_class(pane is self.pane, "front")

    # Keeping the screen up to date.

    def sync(self) -> None:
        self.header.redraw()
        for pane in self.panes:
            if pane.front and (pane is self.pane or not self.has_class("narrow")):
                pane.front.sync()
        self.update_keys()

    def forget_session(self) -> None:
        self.viewer.show(None)
        for pane in self.panes:
            for tab in pane.tabs.values():
                tab.forget_session()

    def update_keys(self) -> None:
        session, tab = self.watched.session, self.pane.front
        notes = [job.status for job in self.busy]
        notes += ["new session: n opens it"] if self.watched.started else []
        notes += [f"{marked:,} marked"] if (marked := len(self.workspace.marked)) else []
        self.keys.status = "; ".join([*notes, *(session.caveats() if session else [])])
        self.keys.typing = bool(tab and self.focused and self.focused not in (tab.list, self.viewer))
        self.keys.stepping = bool(self.watched.calls)
        self.keys.hints = ("back", "export") if self.has_class("reading") else tab.hints() if tab else ()
        self.keys.redraw()

    async def show_tab(self, name: str) -> Tab:
        self.remove_class("reading")
        pane = next(pane for pane in self.panes if name in pane.names)
        self._turn_to(pane)
        tab = await pane.bring_forward(name)
        self.set_focus(tab.list)
        self.update_keys()
        return tab

    def _turn_to(self, pane: Pane) -> None:
        self.pane = pane
        for each in self.panes:
            each.set_class(each is pane, "front")

    def on_descendant_focus(self) -> None:
        for pane in self.panes:
            if self.focused and pane in self.focused.ancestors:
                self._turn_to(pane)
        self.update_keys()

    # Messages from the tabs.

    def on_busy(self, busy: Busy) -> None:
        self.busy = [job for job in dict.fromkeys([*self.busy, busy.job]) if job.running]
        self.update_keys()

    def on_view(self, view: View) -> None:
        if not view.passive or self.pane is self.panes[0] or self.viewer.document is None:
            self.viewer.show(view.document)
        if view.full_size:
            self._set_reading(True)

    async def on_go_to(self, target: GoTo) -> None:
        from ctxtop.tui.tabs.window import WindowTab

        self.watched.select(target.number)
        if target.block and isinstance(tab := await self.show_tab("window"), WindowTab):
            tab.reveal(target.block, target.document)
        self.sync()

    def on_open_sub_agent(self, request: OpenSubAgent) -> None:
        if session := self.watched.session:
            self.watcher.open(request.location, [*self.watched.parents, session.location])

    def on_stores_changed(self, change: StoresChanged) -> None:
        self.workspace.store_changes += 1
        if change.purged:
            self.workspace.unmark_sources(change.purged)
            self.viewer.show(None)
        self.watcher.follower.judge_again()
        self.sync()

    async def on_clicked(self, clicked: Clicked) -> None:
        if self.ready.is_set():
            await self.action_do(clicked.action)

    # Actions. Those that only arrange the screen are here, and the table says where the others are.

    async def action_do(self, name: str) -> None:
        action, method = ACTIONS[name], f"do_{name}"
        tab = await self.show_tab(action.tab) if action.tab else None
        if action.module:
            module = importlib.import_module(f"ctxtop.tui.handlers.{action.module}")
            handler = partial(getattr(module, method), self)
        elif name in _TAB_NAMES:
            return
        else:
            handler = getattr(tab or self, method)
        if inspect.isawaitable(result := handler()):
            await result

    async def do_next_pane(self, step: int = 1) -> None:
        names = _TAB_NAMES if self.has_class("narrow") else [pane.bar.active for pane in self.panes]
        await self.show_tab(names[(names.index(self.pane.bar.active) + step) % len(names)])

    async def do_previous_pane(self) -> None:
        await self.do_next_pane(-1)

    def do_read(self) -> None:
        tab = self.pane.front
        if self.has_class("reading"):
            self._set_reading(False)
        elif self.viewer.document and not self.has_class("short"):
            self._set_reading(True)
        elif not (tab and tab.show_current(full_size=True)):
            self.notify("This row has no text behind it.")

    def _set_reading(self, reading: bool) -> None:
        self.set_class(reading, "reading")
        self.set_focus(self.viewer if reading or not self.pane.front else self.pane.front.list)
        self.update_keys()

    def do_back(self) -> None:
        if self.pane.front and self.focused is not self.pane.front.list:
            self._set_reading(False)
        elif parents := self.watched.parents:
            self.watcher.open(parents[-1], parents[:-1])

    def do_switch_theme(self) -> None:
        self.app.theme = (LIGHT_THEME if self.app.current_theme.dark else DARK_THEME).name
        self.call_after_refresh(self.viewer.reload)

    def do_help(self) -> None:
        from ctxtop.tui.screens.help import HelpScreen

        self.app.push_screen(HelpScreen())
