"""The layout of the session screen: its panes, which of them is in front, and the messages between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Static

from ctxtop.core.model.records import Location
from ctxtop.tui.jobs import BackgroundJob, JobChanged
from ctxtop.tui.tabs.base import GoTo, StoresChanged, Visit
from ctxtop.tui.tabs.pane import Pane, SomeTab
from ctxtop.tui.tabs.window import WindowTab
from ctxtop.tui.viewable import ShowInViewer
from ctxtop.tui.watcher import Watcher
from ctxtop.tui.widgets.bars import KeyBar
from ctxtop.tui.widgets.header import Header
from ctxtop.tui.widgets.viewer import Viewer
from ctxtop.tui.workspace import Workspace

SIDE_BY_SIDE_COLUMNS = 110
VIEWER_ROWS = 36
_LOW_ROWS = 24
_CAVEAT_COLUMNS = 100
SMALLEST = (40, 12)


@dataclass
class ShowTable(Message):
    is_picker: bool


class FirstSessionStarted(Message):
    """The folder had no session, and now has one."""


class PaneScreen(Screen[None]):
    AUTO_FOCUS = None

    def __init__(self, workspace: Workspace, panes: Sequence[Pane], location: Location | None) -> None:
        super().__init__()
        self.workspace, self.watched = workspace, workspace.watched
        self.panes, self.pane = panes, panes[0]
        self.tab_actions = [action for pane in panes for action in pane.actions]
        self.header, self.viewer, self.keys = Header(self.watched), Viewer(), KeyBar()
        self.maximised = False
        self._keeps_viewer_at: tuple[Location, int | None] | None = None
        self.busy: list[BackgroundJob] = []
        self.watcher = Watcher(self, workspace, location)

    def compose(self) -> ComposeResult:
        yield from (self.header, Horizontal(*self.panes), self.viewer, self.keys)
        yield Static(f"ctxtop needs {SMALLEST[0]} × {SMALLEST[1]} or more.", id="too-small")

    async def on_mount(self) -> None:
        self.fit()
        await self.show_tab(WindowTab)
        self.watcher.follower.start()

    def on_unmount(self) -> None:
        self.watcher.follower.stop()

    def on_resize(self) -> None:
        self.fit()
        self.sync()

    def fit(self) -> None:
        """Arranges the panes for the terminal's size."""
        width, height = self.app.size
        narrow = width < SIDE_BY_SIDE_COLUMNS or self.maximised
        tiny = width < SMALLEST[0] or height < SMALLEST[1]
        short = height < VIEWER_ROWS or self.maximised
        self.update_classes({"narrow": narrow, "short": short, "low": height < _LOW_ROWS, "tiny": tiny})
        for pane in self.panes:
            pane.bar.actions = self.tab_actions if narrow else pane.actions
            pane.set_class(pane is self.pane, "front")

    # Keeping the screen up to date.

    def sync(self) -> None:
        self.header.redraw()
        for pane in self.panes:
            if pane.front and (pane is self.pane or not self.has_class("narrow")):
                pane.front.sync()
        self.update_keys()

    def open(self, project: Path, location: Location, pin: bool) -> None:
        if project != self.workspace.project:
            self.workspace.project = project
            self.workspace.store_changes += 1
            self.workspace.marked.clear()  # A label means something else there.
        self.set_reading(False)
        self.watcher.look_in(project)
        self.watcher.open(location, pin=pin)

    def offer_table(self) -> None:
        self.post_message(ShowTable(is_picker=False))

    def come_forward(self) -> None:
        self.post_message(FirstSessionStarted())

    def tell(self, message: str) -> None:
        self.notify(message, markup=False)

    def forget_session(self) -> None:
        self.viewer.show(None)
        for pane in self.panes:
            for tab in pane.tabs:
                tab.forget_session()

    def update_keys(self) -> None:
        session, tab = self.watched.session, self.pane.front
        notes = [job.status for job in self.busy]
        notes += ["other session: n opens it"] if self.watched.other else []
        notes += [f"{marked:,} marked"] if (marked := len(self.workspace.marked)) else []
        if session and self.size.width >= _CAVEAT_COLUMNS:  # The Window tab ends with them too.
            notes += session.caveats()
        self.keys.status = "; ".join(notes)
        self.keys.typing = bool(tab and self.focused and self.focused not in (tab.list, self.viewer))
        self.keys.stepping = bool(self.watched.calls) and self.pane is self.panes[0]
        self.keys.hints = ("back", "export") if self.has_class("reading") else tab.hints() if tab else ()
        self.keys.redraw()

    async def show_tab(self, kind: type[SomeTab]) -> SomeTab:
        self.remove_class("reading")
        pane = next(pane for pane in self.panes if kind.ACTION in pane.actions)
        self._turn_to(pane)
        tab = await pane.bring_forward(kind)
        self.set_focus(tab.list)
        self.update_keys()
        return tab

    def set_reading(self, reading: bool) -> None:
        """Gives the viewer the whole screen, or takes it back."""
        self.set_class(reading, "reading")
        self.set_focus(self.viewer if reading or not self.pane.front else self.pane.front.list)
        self.update_keys()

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

    def on_job_changed(self, change: JobChanged) -> None:
        self.busy = [job for job in dict.fromkeys([*self.busy, change.job]) if job.running]
        self.update_keys()

    def on_show_in_viewer(self, view: ShowInViewer) -> None:
        session = self.watched.session
        if view.passive and session and self._keeps_viewer_at == (session.location, self.watched.selected):
            return
        if not view.passive or self.pane is self.panes[0] or self.viewer.viewable is None:
            self.viewer.show(view.viewable)
        if view.full_size:
            self.set_reading(True)

    async def on_go_to(self, target: GoTo) -> None:
        self.watched.select(target.number)
        if target.block:
            (await self.show_tab(WindowTab)).reveal(target.block, target.viewable)
        self.sync()

    async def on_visit(self, visit: Visit) -> None:
        watched = self.watched
        here = watched.session.location if watched.session else None
        if visit.location != here:
            # One past session leads to the next by the same list of hits, so Escape skips them all.
            is_sideways = visit.call and visit.role == watched.visiting
            self.watcher.open(
                visit.location, watched.parents if is_sideways or not here else [*watched.parents, here]
            )
            watched.visiting = visit.role
        watched.selected = visit.call or None
        await self.show_tab(WindowTab)
        if visit.viewable:
            self.viewer.show(visit.viewable)
            self._keeps_viewer_at = visit.location, watched.selected
        self.sync()

    def on_stores_changed(self, change: StoresChanged) -> None:
        self.workspace.store_changes += 1
        if change.purged:
            self.workspace.unmark_sources(change.purged)
            self.viewer.show(None)
        self.sync()
