"""The session screen but for its actions: its panes, the session that they show, and their messages."""

from asyncio import sleep, to_thread
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import Static

from ctxtop.core.api.session import Session
from ctxtop.core.api.top import Move, MoveKind, Whereabouts
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block
from ctxtop.core.views.top import is_time_to_compact, move_words
from ctxtop.tui.actions import Hint, hints_for
from ctxtop.tui.follower import Follower, SlowFindings
from ctxtop.tui.messages import GoTo, LeaveTable, ShowInViewer, ShowTable, StoresChanged, Visit
from ctxtop.tui.signals import Signals
from ctxtop.tui.tabs.base import Pane, SomeTab, Tab
from ctxtop.tui.tabs.prompts import PromptsTab
from ctxtop.tui.tabs.window import WindowTab
from ctxtop.tui.widgets.base import KeyBar
from ctxtop.tui.widgets.header import Header
from ctxtop.tui.widgets.viewer import Viewer
from ctxtop.tui.workspace import BackgroundJob, JobChanged, Marks, SessionState, Workspace, background

SIDE_BY_SIDE_COLUMNS = 110
VIEWER_ROWS = 28
_LOW_ROWS = 24
_CAVEAT_COLUMNS = 100
_FINDINGS_SECONDS = 0.5
SMALLEST = (40, 12)
_STEPPING_HINTS = [Hint("previous_call", "←→", "call"), Hint("previous_prompt", ",.", "prompt")]
_TYPING_HINTS = [Hint("search", "enter", "results"), Hint("scope", "tab", "scope"), *hints_for("back")]


class PaneScreen(Screen[None]):
    AUTO_FOCUS = None

    def __init__(self, project: Path, location: Location | None, pin: bool, signals: Signals) -> None:
        super().__init__()
        self.signals = signals
        self.workspace = Workspace(project, SessionState(is_pinned=pin))
        self.watched = self.workspace.watched
        self.panes = (
            Pane(("window", "advice", "searches", "tools"), self.workspace),
            Pane(("prompts", "usage", "search", "sources", "probe"), self.workspace),
        )
        self.pane = self.panes[0]
        self.tab_actions = [action for pane in self.panes for action in pane.actions]
        self.header = Header(self.watched)
        self.viewer = Viewer()
        # Under the second pane, so that the chart and its rows stay put as the viewer comes and goes.
        self._side = Vertical(self.panes[1], self.viewer, id="side")
        self.keys = KeyBar()
        self.maximised = False
        self.visited_from = ""
        """The tab that led to the call on show, and that Escape leads back to."""
        self._keeps_viewer_at: tuple[Location, int | None] | None = None
        self.busy: list[BackgroundJob] = []
        self._is_half_empty = True
        self._examined: Session | None = None
        self._whereabouts = Whereabouts(project)
        self._follower = Follower(location, project, self._whereabouts, self.post_message)

    def compose(self) -> ComposeResult:
        yield from (self.header, Horizontal(self.panes[0], self._side), self.keys)
        yield Static(f"ctxtop needs {SMALLEST[0]} × {SMALLEST[1]} or more.", id="too-small")

    async def on_mount(self) -> None:
        self.fit()
        await self.show_tab(WindowTab)
        self._follower.start()
        self.set_interval(1, self._tick)

    def on_unmount(self) -> None:
        self._follower.stop()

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
        self._turn_to(self.pane)

    # Keeping the screen up to date.

    def _tick(self) -> None:
        """The state's age, the cache's, and so the verdict, go by the clock."""
        watched = self.watched
        self.header.update()
        if watched.session and watched.present_outlook and watched.activity:
            is_due = is_time_to_compact(watched.present_outlook.verdict, watched.state)
            self.signals.ring_once(str(watched.session.location), is_due)
        if self.is_current:
            self.signals.set_title(self.header.terminal_title())

    def sync(self) -> None:
        self._tick()
        for pane in self.panes:
            if pane.front and (pane is self.pane or not self.has_class("narrow")):
                pane.front.sync()
        self.update_keys()
        # The other pane is filled once the session has had its turn.
        watched = self.watched
        is_judging = watched.calls and watched.progress is None and not watched.present_outlook
        if self._is_half_empty and watched.revision and not is_judging and not self.has_class("narrow"):
            self._is_half_empty = False
            self.call_after_refresh(self._fill_other_pane)

    async def _fill_other_pane(self) -> None:
        if not self.panes[1].front:
            await self.panes[1].bring_forward(PromptsTab)

    def update_keys(self) -> None:
        session = self.watched.session
        tab = self.pane.front
        notes = [job.status for job in self.busy]
        notes += ["other session: n opens it"] if self.watched.other else []
        notes += [f"{marked:,} marked"] if (marked := len(self.workspace.marked)) else []
        if session and self.size.width >= _CAVEAT_COLUMNS:  # The Window tab ends with them too.
            notes += session.caveats()
        if tab and self.focused and self.focused not in (tab.list, self.viewer):
            hints = _TYPING_HINTS
        else:
            stepping = _STEPPING_HINTS if self.watched.calls and self.pane is self.panes[0] else []
            if self.pane.bar.active == "usage":
                stepping = [Hint("previous_call", "←→", "day")]
            own = tab.hints() if tab else ()
            if self.has_class("reading"):
                own = ("back", "export")
            hints = [*stepping, *hints_for(*own, "quit", "help")]
        self.keys.show(hints, "; ".join(notes))

    async def show_tab(self, kind: type[SomeTab]) -> SomeTab:
        self.remove_class("reading")
        pane = next(pane for pane in self.panes if kind.ACTION in pane.actions)
        if pane is self.panes[1] and pane.bar.active != kind.ACTION:
            self.viewer.show(None)  # It would take room from a tab that it has nothing to do with.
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
        for candidate in self.panes:
            candidate.set_class(candidate is pane, "front")
        self._side.set_class(pane is self.panes[1], "front")

    def on_rows_chosen(self) -> None:
        self.update_keys()  # Going into a row may have given Escape something to do.

    def on_descendant_focus(self) -> None:
        for pane in self.panes:
            if self.focused and pane in self.focused.ancestors:
                self._turn_to(pane)
        self.update_keys()

    # Marks.

    def selection(self) -> Marks:
        """What the selected row stands for, as far as it has text."""
        tab = self.pane.front
        things = tab.markable(tab.list.current) if tab and tab.list.current else ()
        return {thing: self.watched.session for thing in things if not isinstance(thing, Block) or thing.size}

    def set_marks(self, chosen: Marks, marked: bool) -> None:
        for thing, session in chosen.items():
            if marked:
                self.workspace.marked[thing] = session
            else:
                self.workspace.marked.pop(thing, None)
        for tab in self.query(Tab):
            tab.redraw()
        self.update_keys()

    # Going from session to session.

    def open(self, project: Path, location: Location, pin: bool) -> None:
        """Shows a session from the table, and follows the person in its project from now on."""
        if project != self.workspace.project:
            self.workspace.project = project
            self.workspace.store_changes += 1
            self.workspace.marked.clear()  # A label means something else there.
        self.set_reading(False)
        self.visited_from = ""
        self._whereabouts = Whereabouts(project)
        self.watched.is_pinned = pin
        self.follow(location)

    def follow(self, location: Location, parents: Sequence[Location] = ()) -> None:
        """Shows another session, which is pinned if the last one was."""
        self._follower.stop()
        self._forget_session(parents)
        self._follower = Follower(location, self.workspace.project, self._whereabouts, self.post_message)
        self._follower.start()
        self.sync()

    def _forget_session(self, parents: Sequence[Location]) -> None:
        self.workers.cancel_group(self, "examine")
        self._examined = None
        self.watched.reset(parents)
        self.viewer.show(None)
        for tab in self.query(Tab):
            tab.forget_session()

    def on_follower_news(self, news: Follower.News) -> None:
        news.stop()
        if news.follower is not self._follower:
            return
        watched = self.watched
        reading = news.reading
        if reading.session and reading.problem not in ("", watched.problem):
            self.notify(reading.problem, markup=False)
        # Some agents write the whole file anew at each step. Only another session in its place starts over.
        if reading.session and watched.session and watched.calls:
            is_another = reading.session.reader.id != watched.session.reader.id
            if is_another or reading.calls < watched.calls:
                self._forget_session(watched.parents)
        watched.take(reading)
        if watched.session and watched.present_outlook and watched.session is not self._examined:
            self._examined = watched.session
            self._examine(SlowFindings(watched.session))
        if news.move:
            self._go(news.move)
        if news.only_elsewhere:
            self.post_message(ShowTable(is_picker=False, awaits_session=True))
        self.sync()

    @background("examine")
    async def _examine(self, findings: SlowFindings) -> None:
        """Keeps the flagged searches and the prompts' shares of a limit up to date."""
        watched = self.watched
        seen: object = None
        with BackgroundJob(self) as job:
            while True:
                await sleep(_FINDINGS_SECONDS)
                if seen == (watched.revision, watched.meters):
                    continue
                seen = watched.revision, watched.meters
                with suppress(CtxtopError, OSError):  # The Searches and Usage tabs say what is wrong.
                    watched.flagged = await to_thread(findings.flagged_searches, Job(None, job.cancelled))
                    self.sync()
                with suppress(CtxtopError, OSError):
                    watched.points = await to_thread(findings.points, watched.meters)
                    self.sync()

    def _go(self, move: Move) -> None:
        """Goes where the person went, unless that would take away what they chose to look at."""
        watched = self.watched
        location = move.listing.location
        if move.kind is MoveKind.FILE_MOVED:
            selected = watched.selected
            self.follow(location, watched.parents)
            watched.selected = selected
            self.notify(move_words(move), markup=False)
        elif watched.session is None and not watched.is_pinned:
            self.follow(location)
            self.post_message(LeaveTable())  # It stood in for a folder with no session.
        elif watched.is_pinned or watched.selected or watched.parents or move.kind is MoveKind.ALSO:
            if location not in watched.parents:
                watched.other = move.listing
        else:
            self.follow(location)
            self.notify(move_words(move), markup=False)

    # Messages from the tabs.

    def on_job_changed(self, change: JobChanged) -> None:
        self.busy = [job for job in dict.fromkeys([*self.busy, change.job]) if job.is_awaited]
        self.update_keys()

    def on_show_in_viewer(self, view: ShowInViewer) -> None:
        session = self.watched.session
        if view.passive and session and self._keeps_viewer_at == (session.location, self.watched.selected):
            return
        if not view.passive or self.pane is self.panes[0]:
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
            self.follow(
                visit.location, watched.parents if is_sideways or not here else [*watched.parents, here]
            )
            watched.visiting = visit.role
        watched.selected = visit.call or None
        if self.pane is self.panes[1]:
            self.visited_from = self.pane.bar.active
        await self.show_tab(WindowTab)
        if visit.viewable:
            self.viewer.show(visit.viewable)
            self._keeps_viewer_at = visit.location, watched.selected
        self.sync()

    async def end_visit(self) -> None:
        parents = self.watched.parents
        if parents:
            self.follow(parents[-1], parents[:-1])
        if len(parents) <= 1 and self.visited_from:
            self.watched.selected = None
            await self.run_action(self.visited_from)
            self.visited_from = ""
            self.sync()

    def on_stores_changed(self, change: StoresChanged) -> None:
        self.workspace.store_changes += 1
        if change.purged:
            self.workspace.unmark_sources(change.purged)
            self.viewer.show(None)
        self.sync()
