"""The table of sessions: the live ones, most urgent first, with the older ones below."""

import os
import time
from asyncio import Event, sleep, to_thread
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Input

from ctxtop.core.api.session import locate_session
from ctxtop.core.api.sessions import belongs, list_sessions
from ctxtop.core.api.top import LiveTable, State
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import folder_name, one_line, short_count
from ctxtop.core.model.listing import Listing, Location
from ctxtop.core.views.labels import relative_to_home
from ctxtop.core.views.top import LiveSession, Top, advice_words, top_summary
from ctxtop.tui.actions import TABLE_ACTIONS, hints_for
from ctxtop.tui.colours import BAD, DIM, KEY, VERDICT_STYLES, legend_entry, spread
from ctxtop.tui.jobs import background, describe_failure
from ctxtop.tui.messages import LeaveTable, SessionChosen
from ctxtop.tui.screens import table_rows
from ctxtop.tui.screens.help import HelpScreen
from ctxtop.tui.widgets.bars import KeyBar
from ctxtop.tui.widgets.base import Lines
from ctxtop.tui.widgets.rows import Row, Rows, note

_POLL_SECONDS = 1.0
_FIRST_READ_SECONDS = 0.6
_LOW_ROWS = 24
_OLDER = "older"


class _Banner(Lines):
    """The title and the columns' names."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title
        self.top: Top | None = None
        self.bell = False

    def draw(self, width: int) -> list[Content]:
        name = Content.assemble((f" {self._title}  ", KEY), top_summary(self.top) if self.top else "")
        title = spread(name, Content.styled("bell on" if self.bell else "", DIM), width - 1)
        if not (self.top and self.top.sessions) or width - 3 < table_rows.ONE_LINE_COLUMNS:
            return [title]
        return [title, Content.assemble(" ", table_rows.heading_line(width - 3))]


class _Detail(Lines):
    """What the selected row has no room for: why its verdict is what it is, and what its colours mean."""

    session: LiveSession | None = None

    def draw(self, width: int) -> list[Content]:
        if not (session := self.session):
            return []
        facts = (session.agent_title, session.model, relative_to_home(session.project), session.title)
        shares = Content()
        for category, tokens in sorted(session.composition.items(), key=lambda item: -item[1]):
            if tokens * 100 >= session.prompt_tokens > 0:
                shares += Content.assemble(" ", legend_entry(category), short_count(tokens))
        verdict = (f" {advice_words(session, 25)}  ", VERDICT_STYLES[session.verdict.urgency])
        lines = [
            Content.assemble(verdict, session.reason),
            shares,
            Content.styled(" " + one_line(" · ".join(filter(None, facts)), 300), DIM),
        ]
        return [line.truncate(width - 1, ellipsis=True) for line in lines]


class TableScreen(Screen[Location | None]):
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = [
        *(action.binding for action in TABLE_ACTIONS),
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("pagedown", "move(10)", show=False),
    ]

    def __init__(
        self,
        project: Path,
        title: str = "ctxtop top",
        *,
        is_picker: bool = False,
        bell: bool = False,
        without: Location | None = None,
    ) -> None:
        """A picker opens with the older sessions listed, and typing filters them."""
        super().__init__()
        self._project = project
        self.is_picker = is_picker
        self._without = str(without or "")
        self.list = Rows()
        self._banner = _Banner(title)
        self._detail = _Detail()
        self._keys = KeyBar()
        self._banner.bell = bell
        self._filter = Input(placeholder="Title, project, agent, model, id, or a file's path", compact=True)
        self._filter.cursor_blink = False
        self._older: dict[str, list[Listing]] | None = None
        self._wants_older = self._submitted = False
        self._drawn: object = None
        self._is_shown = Event()

    def compose(self) -> ComposeResult:
        yield from (self._banner, self.list, self._filter, self._detail, self._keys)

    def on_mount(self) -> None:
        self._watch()

    def on_screen_suspend(self) -> None:
        self._is_shown.clear()

    def on_screen_resume(self) -> None:
        self._is_shown.set()
        if self.is_picker:
            self._filter.value = ""
            self._wants_older = False
            self.action_filter()
        elif not self._filter.value:
            self.set_focus(self.list)
        self._redraw()

    def on_rows_resized(self) -> None:
        self.update_classes({"low": self.size.height < _LOW_ROWS, "tiny": self.size.height < _LOW_ROWS // 2})
        self._redraw()

    # Keeping up.

    @background("watch")
    async def _watch(self) -> None:
        """Behind another screen it goes on only for the bell."""
        table = await to_thread(LiveTable)
        while True:
            try:
                self._take(await to_thread(table.poll, _FIRST_READ_SECONDS))
                await sleep(0 if table.is_behind else _POLL_SECONDS)
            except Exception as error:
                self._take(Top(sessions=[], unreadable=[describe_failure(error)]))
                await sleep(_POLL_SECONDS)
            if not self._banner.bell:
                await self._is_shown.wait()

    def _take(self, top: Top) -> None:
        before = self._banner.top
        self._banner.top = top
        if before and self._banner.bell:
            self._ring_for(top, before)
        if not top.sessions and not self._wants_older:
            self._list_older()
        if top != before or self._clock_words() != self._drawn:
            self._redraw()

    def _ring_for(self, top: Top, before: Top) -> None:
        calm = {row.path for row in before.sessions if not row.urgency and not row.is_loading}
        for session in top.sessions:
            if session.urgency and session.path in calm:
                self.app.bell()
                self.notify(f"{folder_name(session.project)}: {advice_words(session)}", markup=False)

    def _clock_words(self) -> object:
        """What changes in the table with nothing but the time."""
        now = time.time()
        top = self._banner.top
        everyone = (row for session in (top.sessions if top else ()) for row in session.with_subagents())
        return [table_rows.clock_words(row, now) for row in everyone]

    @background("older")
    async def _list_older(self) -> None:
        self._wants_older = True
        self._redraw()
        self._older = await to_thread(_older_sessions, self._project)
        self._redraw()

    # Drawing.

    def _redraw(self) -> None:
        self._drawn = self._clock_words()
        self.list.set_rows(self._rows())
        self._banner.redraw()
        self._show_selection()
        is_whole = self._banner.top and self._older is not None
        if self._submitted and (is_whole or self._has_a_session()):
            self._submitted = False
            self.list.action_choose()

    def _has_a_session(self) -> bool:
        return self.list.current is not None and self.list.current.key != _OLDER

    def _rows(self) -> list[Row]:
        top = self._banner.top
        typed = self._filter.value.strip()
        words = typed.casefold().split()
        rows = list[Row]()
        if os.path.isfile(file := self._project / os.path.expanduser(typed)):
            rows.append(Row(Content(one_line(str(file), 200)), str(file), Location(file)))
        if top is None:
            return rows or [note("Looking…")]
        live = [
            row
            for row in top.sessions
            if row.path != self._without
            and _matches(words, row.title, row.project, row.agent, row.model, row.id)
        ]
        rows += table_rows.live_rows(live, self.list.size.width - 3, time.time())
        rows += (note(f"✗ {one_line(problem, 300)}", BAD) for problem in top.unreadable)
        rows += [] if top.sessions else [note("No session is live.")]
        if not self._wants_older:
            return [*rows, note(), Row(Content.styled("▸ Older sessions", DIM), _OLDER)]
        if self._older is None:
            return [*rows, note(), note("Looking…")]
        shown = {self._without, *(row.path for row in top.sessions)}
        for heading, listings in self._older.items():
            found = [
                table_rows.older_row(listing)
                for listing in listings
                if _matches(words, listing.title, listing.cwd, listing.agent, listing.model, listing.id)
                and str(listing.location) not in shown
            ]
            rows += [note(), note(heading), *found] if found else ()
        if not any(row.key for row in rows):
            rows.append(note("No session matches." if words else "No other session was found."))
        return rows

    def _show_selection(self) -> None:
        item = self.list.item
        self._detail.session = item if isinstance(item, LiveSession) else None
        self._detail.redraw()
        self._filter.display = self.focused is self._filter or bool(self._filter.value)
        back = ("leave",) if self.is_picker or self._filter.display else ()
        if self.focused is self._filter:
            self._keys.show(hints_for("open", *back))
        else:
            self._keys.show(hints_for("open", "filter", "bell", *back, "quit", "help"))

    # What the person does.

    def on_input_changed(self) -> None:
        self.list.reset()
        self._redraw()

    def on_input_submitted(self) -> None:
        self._submitted = True  # The list may still be on its way.
        self._redraw()

    def on_rows_moved(self) -> None:
        self._show_selection()

    def on_rows_chosen(self, chosen: Rows.Chosen) -> None:
        item = chosen.row.item
        if isinstance(item, LiveSession):
            try:
                location = locate_session(item.path)
            except CtxtopError as error:
                return self.notify(describe_failure(error), severity="error", markup=False)
            self.open(SessionChosen(location, item.project, is_live=item.state is not State.IDLE))
        elif isinstance(item, Listing):
            self.open(SessionChosen(item.location, item.cwd))
        elif isinstance(item, Location):
            self.open(SessionChosen(item))
        else:
            self._list_older()

    def open(self, choice: SessionChosen) -> None:
        self.post_message(choice)

    def action_move(self, by: int) -> None:
        self.list.action_move(by)

    def action_open(self) -> None:
        self.list.action_choose()

    def action_filter(self) -> None:
        if not self._wants_older:
            self._list_older()
        self._filter.display = True
        self.set_focus(self._filter)
        self._redraw()

    def action_bell(self) -> None:
        self._banner.bell = not self._banner.bell
        self._banner.redraw()

    def action_leave(self) -> None:
        if self._filter.display and not self.is_picker:
            self._filter.value = ""
            self.set_focus(self.list)
            self._redraw()
        else:
            self.post_message(LeaveTable())

    def action_help(self) -> None:
        self.app.push_screen(HelpScreen())

    async def action_quit(self) -> None:
        await self.app.action_quit()


class SessionPicker(TableScreen):
    """The table as a question. It is dismissed with the session that was chosen."""

    def open(self, choice: SessionChosen) -> None:
        if self.is_active:
            self.dismiss(choice.location)

    def action_leave(self) -> None:
        self.dismiss(None)


def _older_sessions(project: Path) -> dict[str, list[Listing]]:
    """Every session on the machine, under a heading for this project or for the others."""
    here = list[Listing]()
    elsewhere = list[Listing]()
    in_project = dict[object, bool]()
    for listing in list_sessions(None):
        place = listing.cwd, listing.other_cwds, listing.location.path.parent
        if place not in in_project:
            in_project[place] = belongs(listing, project)
        (here if in_project[place] else elsewhere).append(listing)
    return {"Older in this project": here, "Older in other projects": elsewhere}


def _matches(words: list[str], *facts: str) -> bool:
    text = " ".join(facts).casefold()
    return all(word in text for word in words)
