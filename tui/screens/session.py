"""The screen of one session, with a method for each of its actions.

Only the two tabs on show are imported at first. The others would put the chart off by a fifth of a second.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, cast

from textual.binding import BindingType

from ctxtop.core.api.causes import Turn
from ctxtop.core.views.layout import Section
from ctxtop.tui.actions import SESSION_ACTIONS
from ctxtop.tui.messages import GoTo, ShowInViewer, ShowTable
from ctxtop.tui.screens.help import HelpScreen
from ctxtop.tui.screens.panes import PaneScreen
from ctxtop.tui.tabs.prompts import PromptsTab
from ctxtop.tui.tabs.window import WindowTab
from ctxtop.tui.themes import DARK_THEME, LIGHT_THEME
from ctxtop.tui.viewable import viewable_block
from ctxtop.tui.widgets.dialogs import MessageDialog
from ctxtop.tui.workspace import Marks

if TYPE_CHECKING:
    from ctxtop.tui.tabs.probe import ProbeTab
    from ctxtop.tui.tabs.search import SearchTab
    from ctxtop.tui.tabs.sources import SourcesTab
    from ctxtop.tui.tabs.usage import UsageTab

WANTS_DEMO = "demo"
_ON_QUITTING = "Indexing stops and leaves the store as it was. A purge or an export is finished first."


class SessionScreen(PaneScreen):
    BINDINGS: ClassVar[list[BindingType]] = [action.binding for action in SESSION_ACTIONS]

    @property
    def _usage(self) -> UsageTab | None:
        """The Usage tab, if the person is in it. There the stepping keys go by days and periods."""
        return cast("UsageTab", self.pane.front) if self.pane.bar.active == "usage" else None

    # Calls.

    def action_previous_call(self) -> None:
        self._step(-1)

    def action_next_call(self) -> None:
        self._step(1)

    def action_back_ten(self) -> None:
        self._step(-10)

    def action_on_ten(self) -> None:
        self._step(10)

    def action_previous_prompt(self) -> None:
        if self._usage:
            return self._usage.shift_period(-1)
        self._select_turn(self.watched.turn_at(self.watched.number - 1), "There is no earlier prompt.")

    def action_next_prompt(self) -> None:
        if self._usage:
            return self._usage.shift_period(1)
        self._select_turn(self.watched.turn_after(self.watched.number), "There is no later prompt.")

    def action_first_call(self) -> None:
        self._select(1)

    def action_follow(self) -> None:
        self.watched.selected = None
        self.viewer.show(None)
        self.sync()

    def action_biggest_step(self) -> None:
        if (session := self.watched.session) and (entry := session.ledger.biggest_step):
            self.post_message(GoTo(entry.number, entry.biggest_arrival))
        else:
            self.notify("The window has not grown yet.")

    def action_next_compaction(self) -> None:
        watched = self.watched
        compactions = watched.session.reader.compactions if watched.session else []
        if numbers := [min(compaction.before_call, watched.calls) for compaction in compactions]:
            self._select(next((number for number in numbers if number > watched.number), numbers[0]))
        else:
            self.notify("This session has not been compacted.")

    async def action_regroup(self) -> None:
        if self._usage:
            return self._usage.action_regroup()
        tab = self.pane.front
        if not isinstance(tab, PromptsTab):
            tab = await self.show_tab(WindowTab)
        tab.action_regroup()

    async def action_zoom(self) -> None:
        (await self.show_tab(WindowTab)).action_zoom()

    def _select_turn(self, turn: Turn | None, failure: str) -> None:
        if turn and (session := self.watched.session):
            self._select(turn.prompt.first_call)
            self.post_message(ShowInViewer(viewable_block(session, turn.prompt.block)))
        else:
            self.notify(failure)

    def _step(self, calls: int) -> None:
        if self._usage:
            return self._usage.step_day(calls)
        self.watched.step(calls)
        self.sync()

    def _select(self, number: int) -> None:
        self.watched.select(number)
        self.sync()

    # Tabs.

    async def action_window(self) -> None:
        await self.show_tab(WindowTab)

    async def action_prompts(self) -> None:
        await self.show_tab(PromptsTab)

    async def action_tools(self) -> None:
        from ctxtop.tui.tabs.tools import ToolsTab

        await self.show_tab(ToolsTab)

    async def action_advice(self) -> None:
        from ctxtop.tui.tabs.advice import AdviceTab

        await self.show_tab(AdviceTab)

    async def action_search(self) -> SearchTab:
        from ctxtop.tui.tabs.search import SearchTab

        return await self.show_tab(SearchTab)

    async def action_probe(self) -> ProbeTab:
        from ctxtop.tui.tabs.probe import ProbeTab

        return await self.show_tab(ProbeTab)

    async def action_sources(self) -> SourcesTab:
        from ctxtop.tui.tabs.sources import SourcesTab

        return await self.show_tab(SourcesTab)

    async def action_usage(self) -> UsageTab:
        from ctxtop.tui.tabs.usage import UsageTab

        return await self.show_tab(UsageTab)

    async def action_searches(self) -> None:
        from ctxtop.tui.tabs.searches import SearchesTab

        await self.show_tab(SearchesTab)

    # Usage.

    async def action_period(self) -> None:
        if self._usage:
            self._usage.action_period()
        else:
            await self.action_usage()

    async def action_scope(self) -> None:
        (self._usage or await self.action_search()).action_scope()

    async def action_apply_fix(self) -> None:
        if self.pane.bar.active == "search":
            (await self.action_search()).action_apply_fix()
        elif self._usage:
            self._usage.action_apply()
        else:
            await self.action_usage()

    async def action_undo(self) -> None:
        (await self.action_usage()).action_undo()

    # Search.

    async def action_find(self) -> None:
        sources = (await self.action_sources()).chosen_labels() if self.pane.bar.active == "sources" else ()
        (await self.action_search()).action_find(sources)

    async def action_why(self) -> None:
        (await self.action_search()).action_why()

    async def action_run_probe(self) -> None:
        (await self.action_probe()).action_run_probe()

    # Keep and delete.

    async def action_index(self) -> None:
        (await self.action_sources()).action_index()

    def action_copy(self) -> None:
        from ctxtop.tui.screens.copying import copy_selection

        copy_selection(self)

    def action_mark(self) -> None:
        self._toggle_marks(self.selection())

    def action_mark_call(self) -> None:
        self._toggle_marks({self.watched.entry: self.watched.session} if self.watched.entry else {})

    def _toggle_marks(self, chosen: Marks) -> None:
        if chosen:
            self.set_marks(chosen, not chosen.keys() <= self.workspace.marked.keys())
        else:
            self.notify("There is no text here to mark.")

    def action_export(self) -> None:
        from ctxtop.tui.screens.exporting import ask_to_export

        ask_to_export(self)

    async def action_purge(self) -> None:
        was_in_front = self.pane.bar.active == "sources"
        tab = await self.action_sources()
        if was_in_front:
            tab.action_purge()
        else:
            self.notify("Choose what to purge, then press x.")

    async def action_share(self) -> None:
        was_in_front = self.pane.bar.active == "sources"
        tab = await self.action_sources()
        if was_in_front:
            tab.action_share()
        else:
            self.notify("Choose what to share, then press A.")

    async def action_purge_named(self) -> None:
        (await self.action_sources()).action_purge_named()

    # Sessions.

    def action_pick_session(self) -> None:
        self.post_message(ShowTable(is_picker=True))

    def action_open_newest(self) -> None:
        if other := self.watched.other:
            self.follow(other.location)
        else:
            self.notify("You have typed in no other session here. Press s for all of them.")

    def action_pin(self) -> None:
        self.watched.is_pinned = not self.watched.is_pinned
        self.notify("Staying on this session." if self.watched.is_pinned else "Going where you go.")
        self.sync()

    def action_compare(self) -> None:
        from ctxtop.tui.screens.comparing import compare_sessions

        compare_sessions(self)

    def action_compare_folders(self) -> None:
        from ctxtop.tui.screens.comparing import compare_folders

        compare_folders(self)

    def action_open_demo(self) -> None:
        if self.watched.session or self.busy:
            self.notify("Run `ctxtop demo` to see the demo.")
        else:
            self.app.exit(WANTS_DEMO)

    # View.

    async def action_next_pane(self, step: int = 1) -> None:
        fronts = [pane.bar.active or pane.actions[0] for pane in self.panes]
        actions = self.tab_actions if self.has_class("narrow") else fronts
        await self.run_action(actions[(actions.index(self.pane.bar.active) + step) % len(actions)])

    async def action_previous_pane(self) -> None:
        await self.action_next_pane(-1)

    def action_maximise(self) -> None:
        self.maximised = not self.maximised
        self.fit()
        self.sync()

    def action_read(self) -> None:
        tab = self.pane.front
        if self.has_class("reading"):
            self.set_reading(False)
        elif self.viewer.is_on_screen and not self._usage:
            self.set_reading(True)
        elif not (tab and tab.show_current(full_size=True)):
            self.notify("This row has no text behind it.")

    async def action_back(self) -> None:
        if self.pane.front and self.focused is not self.pane.front.list:
            self.set_reading(False)
        elif self._usage and self._usage.go_back():
            self.update_keys()
        elif self.watched.parents or self.visited_from:
            await self.end_visit()
        elif self.maximised:
            self.action_maximise()
        elif self.workspace.came_from_table:
            self.post_message(ShowTable(is_picker=False))
        else:
            self.viewer.show(None)

    def action_bell(self) -> None:
        self.signals.is_ringing = not self.signals.is_ringing
        self.notify("It will ring when it is time to compact." if self.signals.is_ringing else "Bell off.")

    def action_switch_theme(self) -> None:
        self.app.theme = (LIGHT_THEME if self.app.current_theme.dark else DARK_THEME).name

    def action_help(self) -> None:
        self.app.push_screen(HelpScreen())

    def action_stop(self) -> None:
        jobs = [job for job in self.busy if job.stoppable]
        for job in jobs:
            job.is_stopped = True
        self.update_keys()
        if not jobs:
            self.notify("This cannot stop halfway." if self.busy else "Nothing is running.")

    def action_quit(self) -> None:
        writing = "; ".join(job.doing for job in self.busy if job.writes)
        if writing and not isinstance(self.app.screen, MessageDialog):
            warning = Section(f"! Not finished: {writing}", (_ON_QUITTING,))
            self.app.push_screen(
                MessageDialog("Quit", [warning], "Quit now"), lambda yes: self.app.exit() if yes else None
            )
        else:
            self.app.exit()
