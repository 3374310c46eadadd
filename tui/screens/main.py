"""The main screen. It lays out the panes, carries out actions, and passes messages between the parts."""

import inspect
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Static

from ctxtop.core.display import one_line
from ctxtop.core.transcripts.records import Listing, Location
from ctxtop.tui.actions import ACTIONS, PANES
from ctxtop.tui.documents import View
from ctxtop.tui.follower import Advanced, Follower, Judged, SessionStarted
from ctxtop.tui.jobs import Busy
from ctxtop.tui.look import DARK_THEME, LIGHT_THEME
from ctxtop.tui.tabs.base import Exportable, GoTo, OpenSubAgent, StoresChanged, Tab, Workspace
from ctxtop.tui.tabs.window import WindowTab
from ctxtop.tui.widgets.bars import Clicked, KeyBar
from ctxtop.tui.widgets.header import Header
from ctxtop.tui.widgets.pane import Pane
from ctxtop.tui.widgets.viewer import Viewer

SIDE_BY_SIDE_COLUMNS = 110
VIEWER_ROWS = 32
SMALLEST = (40, 12)
WANTS_DEMO = "demo"
_TAB_NAMES = [name for names in PANES.values() for name in names]


class MainScreen(Screen[None]):
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(action.keys, f"do('{action.id}')", action.title, show=False, id=action.id)
        for action in ACTIONS.values()
    ]

    def __init__(self, workspace: Workspace, location: Location | None) -> None:
        super().__init__()
        self.workspace, self.watched = workspace, workspace.watched
        self.panes = [Pane(title, names, workspace) for title, names in PANES.items()]
        self.pane = self.panes[0]
        self.header, self.viewer, self.keys = Header(self.watched), Viewer(), KeyBar()
        self._location = location
        self._follower: Follower | None = None
        self._started: Listing | None = None
        self._busy: dict[str, str] = {}

    def compose(self) -> ComposeResult:
        yield from (self.header, Horizontal(*self.panes), self.viewer, self.keys)
        yield Static(f"ctxtop needs {SMALLEST[0]} × {SMALLEST[1]} or more.", id="too-small")

    def on_mount(self) -> None:
        self._fit(*self.app.size)
        self.call_after_refresh(self._start)

    async def _start(self) -> None:
        """Runs once the first frame is up."""
        self.open(self._location)
        for pane in reversed(self.panes):
            await self.show_tab(pane.names[0])

    def on_unmount(self) -> None:
        if self._follower:
            self._follower.stop()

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

    def open(self, location: Location | None, parents: list[Location] | None = None) -> None:
        self.on_unmount()
        self.watched.reset(parents or [])
        self._follower = Follower(location, self.workspace.project, self.post_message)
        self._follower.start()
        self.sync()

    def sync(self) -> None:
        self.header.redraw()
        for pane in self.panes:
            if pane.front and (pane is self.pane or not self.has_class("narrow")):
                pane.front.sync()
        self._update_keys()

    def _update_keys(self) -> None:
        session, tab = self.watched.session, self.pane.front
        notes = [*self._busy.values(), *(["new session: n opens it"] if self._started else [])]
        notes += [f"{marked:,} marked"] if (marked := len(self.workspace.marked)) else []
        self.keys.status = "; ".join([*notes, *(session.caveats() if session else [])])
        typing = tab and self.focused is not tab.list and self.focused is not self.viewer
        self.keys.hints = ("back",) if typing or self.has_class("reading") else tab.hints if tab else ()
        self.keys.redraw()

    async def show_tab(self, name: str) -> Tab:
        self.remove_class("reading")
        self._turn_to(next(pane for pane in self.panes if name in pane.names))
        tab = await self.pane.bring_forward(name)
        tab.list.focus()
        self._update_keys()
        return tab

    def _turn_to(self, pane: Pane) -> None:
        self.pane = pane
        for each in self.panes:
            each.set_class(each is pane, "front")

    def on_descendant_focus(self) -> None:
        if pane := next(
            (pane for pane in self.panes if self.focused and pane in self.focused.ancestors), None
        ):
            self._turn_to(pane)
            self._update_keys()

    def on_advanced(self, news: Advanced) -> None:
        if news.follower is self._follower:
            watched = self.watched
            if news.problem and news.session:
                self.notify(news.problem, severity="error", markup=False)
            watched.session, watched.progress = news.session, news.progress
            watched.subagents, watched.problem = news.subagents, news.problem
            watched.revision += 1
            watched.calls = len(news.session.ledger.entries) if news.session else 0
            self.sync()

    def on_session_started(self, news: SessionStarted) -> None:
        session = self.watched.session
        if session and session.location == news.listing.location:
            return
        self._started = news.listing
        if session is None:
            self.do_open_newest()
        else:
            self.notify(
                f"{one_line(news.listing.title, 60)}\nPress n to open it.", title="New session", markup=False
            )
            self._update_keys()

    def on_busy(self, busy: Busy) -> None:
        self._busy = {
            group: doing for group, doing in (self._busy | {busy.group: busy.doing}).items() if doing
        }
        self._update_keys()

    def on_view(self, view: View) -> None:
        if not view.passive or self.pane is self.panes[0] or self.viewer.document is None:
            self.viewer.show(view.document)
        if view.full_size and not self.has_class("reading"):
            self.do_read()

    async def on_go_to(self, target: GoTo) -> None:
        self.watched.select(target.number)
        if target.block and isinstance(tab := await self.show_tab("window"), WindowTab):
            tab.reveal(target.block)
            tab.post_message(View(target.document)) if target.document else tab.show_current()
        self.sync()

    def on_open_sub_agent(self, request: OpenSubAgent) -> None:
        if session := self.watched.session:
            self.open(request.location, [*self.watched.parents, session.location])
            self.notify("This is a sub-agent's own window. Esc goes back.", timeout=3)

    def on_stores_changed(self, _: StoresChanged) -> None:
        self.workspace.store_changes += 1
        if self._follower:
            self._follower.judge_again()
        self.sync()

    def on_judged(self, news: Judged) -> None:
        if news.follower is self._follower:
            self.watched.verdict, self.watched.urgent = news.verdict, news.urgent
            self.header.redraw()

    async def on_clicked(self, clicked: Clicked) -> None:
        await self.action_do(clicked.action)

    # Actions.

    async def action_do(self, name: str) -> None:
        action = ACTIONS[name]
        tab = await self.show_tab(action.tab) if action.tab else None
        if name not in _TAB_NAMES and inspect.isawaitable(result := getattr(tab or self, f"do_{name}")()):
            await result

    def _select(self, number: int) -> None:
        self.watched.select(number)
        self.sync()

    def do_previous_call(self) -> None:
        self._select(self.watched.number - 1)

    def do_next_call(self) -> None:
        self._select(self.watched.number + 1)

    def do_back_ten(self) -> None:
        self._select(self.watched.number - 10)

    def do_on_ten(self) -> None:
        self._select(self.watched.number + 10)

    def do_first_call(self) -> None:
        self._select(1)

    def do_follow(self) -> None:
        self._select(self.watched.calls)

    def do_biggest_step(self) -> None:
        if (session := self.watched.session) and (entry := session.ledger.biggest_step):
            self.post_message(GoTo(entry.number, entry.biggest_arrival))
        else:
            self.notify("The window has not grown yet.")

    def do_next_compaction(self) -> None:
        session, calls = self.watched.session, self.watched.calls
        numbers = [min(each.before_call, calls) for each in session.reader.compactions] if session else []
        if numbers:
            self._select(next((number for number in numbers if number > self.watched.number), numbers[0]))
        else:
            self.notify("This session has not been compacted.")

    def do_pick_session(self) -> None:
        from ctxtop.tui.screens.picker import SessionPicker

        self.app.push_screen(
            SessionPicker(self.workspace.project), lambda chosen: self.open(chosen) if chosen else None
        )

    def do_open_newest(self) -> None:
        started, self._started = self._started, None
        self.open(started.location if started else None)

    def do_compare(self) -> None:
        from ctxtop.tui.comparing import ask_for_session

        ask_for_session(self, self.workspace)

    def do_compare_folders(self) -> None:
        from ctxtop.tui.comparing import ask_for_folders

        ask_for_folders(self, self.workspace)

    def _selected(self) -> Exportable:
        tab = self.pane.front
        return tab.exportable(tab.list.current) if tab and tab.list.current else {}

    def _toggle_marks(self, chosen: Exportable) -> None:
        marked = self.workspace.marked
        if not chosen:
            self.notify("There is no text here to mark.")
        elif chosen.keys() <= marked.keys():
            for key in chosen:
                del marked[key]
        else:
            marked |= chosen
        for pane in self.panes:
            if pane.front:
                pane.front.redraw()
        self._update_keys()

    def do_mark(self) -> None:
        self._toggle_marks(self._selected())

    def do_mark_call(self) -> None:
        from ctxtop.core.export.items import call_items

        session, entry = self.watched.session, self.watched.entry
        self._toggle_marks(
            {entry: partial(call_items, session, entry.number, True)} if session and entry else {}
        )

    def do_export(self) -> None:
        from ctxtop.tui.exporting import ask_to_export

        ask_to_export(self, self.workspace, self._selected())

    async def do_purge(self) -> None:
        from ctxtop.tui.tabs.sources import SourcesTab

        if isinstance(tab := self.pane.front, SourcesTab):
            tab.purge_current()
        else:
            await self.show_tab("sources")
            self.notify("Choose what to purge, then press x.")

    def do_open_demo(self) -> None:
        if self.watched.session:
            self.notify("Run `ctxtop demo` to see the demo.")
        else:
            self.app.exit(WANTS_DEMO)

    async def do_other_pane(self) -> None:
        if self.has_class("narrow"):
            await self.show_tab(_TAB_NAMES[(_TAB_NAMES.index(self.pane.bar.active) + 1) % len(_TAB_NAMES)])
        else:
            await self.show_tab(next(pane for pane in self.panes if pane is not self.pane).bar.active)

    def do_read(self) -> None:
        self.toggle_class("reading")
        if self.has_class("reading"):
            self.call_after_refresh(self.viewer.focus)
        elif self.pane.front:
            self.call_after_refresh(self.pane.front.list.focus)
        self._update_keys()

    def do_back(self) -> None:
        tab = self.pane.front
        if self.has_class("reading"):
            self.do_read()
        elif tab and self.focused is not tab.list:
            tab.list.focus()
        elif self.watched.parents:
            self.open(self.watched.parents[-1], self.watched.parents[:-1])

    def do_switch_theme(self) -> None:
        self.app.theme = (LIGHT_THEME if self.app.current_theme.dark else DARK_THEME).name
        self.call_after_refresh(self.viewer.reload)

    def do_help(self) -> None:
        from ctxtop.tui.screens.help import HelpScreen

        self.app.push_screen(HelpScreen())

    def do_quit(self) -> None:
        self.app.exit()
