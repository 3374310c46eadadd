"""The table of sessions: the live ones, most urgent first, with the older ones below."""

import os
import time
from asyncio import Event, sleep, to_thread
from collections.abc import Iterable, Iterator
from functools import partial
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
from ctxtop.core.base.text import ago, folder_name, one_line, plural, short_count
from ctxtop.core.model.listing import Listing, Location
from ctxtop.core.views.layout import relative_to_home
from ctxtop.core.views.top import (
    HEADINGS,
    RIGHT_ALIGNED,
    Cells,
    LiveSession,
    Top,
    advice_words,
    cells_of,
    is_time_to_compact,
    money,
    name_words,
    top_meters,
    top_summary,
    top_title,
)
from ctxtop.tui.actions import TABLE_ACTIONS, hints_for
from ctxtop.tui.colours import (
    ACCENT,
    BAD,
    DIM,
    KEY,
    LONG_METERS_COLUMNS,
    VERDICT_STYLES,
    WARN,
    gauge,
    in_column,
    legend_entry,
    meter_line,
    spread,
    state_mark,
)
from ctxtop.tui.messages import LeaveTable, SessionChosen
from ctxtop.tui.screens.help import HelpScreen
from ctxtop.tui.signals import Signals
from ctxtop.tui.widgets.base import KeyBar, Lines
from ctxtop.tui.widgets.rows import Row, Rows, note
from ctxtop.tui.workspace import background, describe_failure

# The rows of the table of sessions. On a narrow screen columns go, and then a row takes two lines.

ONE_LINE_COLUMNS = 104
_CACHE_ENDS_SOON_SECONDS = 120


def _column_widths(width: int) -> dict[str, int]:
    """By heading. A column that has no room is left out, and the session's name takes what is spare."""
    is_wide = width >= 150
    is_medium = width >= 118
    widths = {
        HEADINGS.agent: 11,
        HEADINGS.state: 16,
        HEADINGS.window: 26 if is_wide else 18,
        HEADINGS.cache: 9,
        HEADINGS.recent: 8,
        HEADINGS.cost: 7,
        HEADINGS.advice: 36 if is_wide else 13,
    }
    if not is_medium:
        del widths[HEADINGS.cache]
    gaps = len(widths) + 1
    return {HEADINGS.session: max(1, width - sum(widths.values()) - gaps), **widths}


def heading_line(width: int) -> Content:
    return _in_columns([Content.styled(heading.upper(), DIM) for heading in HEADINGS], _column_widths(width))


def live_rows(sessions: Iterable[LiveSession], width: int, now: float) -> Iterator[Row]:
    for session in sessions:
        yield from _rows_of(session, False, width, now)
        helpers = list(session.with_subagents())[1:]
        finished = [helper for helper in helpers if helper.state is State.IDLE and not helper.is_loading]
        for helper in helpers:
            if helper not in finished:
                yield from _rows_of(helper, True, width, now)
        if finished:
            cost = sum(helper.cost_usd or 0 for helper in finished)
            yield note(
                f" └ {plural(len(finished), 'finished sub-agent')}" + (f", {money(cost)}" if cost else "")
            )


def clock_words(session: LiveSession, now: float) -> tuple[str, str]:
    """What changes in a session's row with nothing but the time."""
    cells = cells_of(session, now)
    return cells.state, cells.cache


def older_row(listing: Listing) -> Row:
    return Row(partial(_draw_older, listing), str(listing.location), listing)


def _rows_of(session: LiveSession, is_subagent: bool, width: int, now: float) -> Iterator[Row]:
    if width >= ONE_LINE_COLUMNS:
        yield Row(partial(_draw_whole, session, is_subagent, now), session.path, session)
    else:
        yield Row(partial(_draw_first, session, is_subagent, now), session.path, session)
        yield Row(partial(_draw_second, session, now))


def _draw_whole(session: LiveSession, is_subagent: bool, now: float, width: int) -> Content:
    widths = _column_widths(width)
    cells = cells_of(session, now, is_subagent=is_subagent)
    styled = [
        _name(session, is_subagent),
        Content.styled(cells.agent, DIM),
        _state(session, cells),
        _window(session, cells, widths[HEADINGS.window]),
        _cache(session, cells, now),
        Content(cells.recent),
        Content(cells.cost),
        _advice(session, widths[HEADINGS.advice]),
    ]
    return _in_columns(styled, widths)


def _draw_first(session: LiveSession, is_subagent: bool, now: float, width: int) -> Content:
    cells = cells_of(session, now)
    facts = Content.assemble(("" if is_subagent else f"{cells.agent} ", DIM), _state(session, cells))
    return spread(_name(session, is_subagent), facts, width)


def _draw_second(session: LiveSession, now: float, width: int) -> Content:
    cells = cells_of(session, now)
    cache = _cache(session, cells, now) if width > 70 else Content()
    figures = Content.assemble(cache, f" {cells.recent:>7}", (f" {cells.cost:>7}", DIM))
    window = Content.assemble("  ", _window(session, cells, max(10, min(26, width - 42))), "  ")
    if width - window.cell_length < figures.cell_length:
        return window
    window += _advice(session, width - window.cell_length - figures.cell_length - 1)
    return spread(window, figures, width)


def _draw_older(listing: Listing, width: int) -> Content:
    name = Content.assemble((f"{listing.project_name[:20]} ", ACCENT), one_line(listing.title or listing.id))
    facts = Content.assemble(
        (f"{listing.agent:>11} ", DIM),
        f"{short_count(listing.prompt_tokens):>6}",
        (f" {ago(listing.modified):>10}", DIM),
    )
    return spread(name, facts, width)


def _name(session: LiveSession, is_subagent: bool) -> Content:
    lead, title = name_words(session, is_subagent)
    is_untitled = not (session.title or is_subagent)
    return Content.assemble((f"{lead} ", DIM if is_subagent else KEY), (title, DIM) if is_untitled else title)


def _state(session: LiveSession, cells: Cells) -> Content:
    return Content() if session.is_loading else state_mark(session.doing, cells.state)


def _window(session: LiveSession, cells: Cells, width: int) -> Content:
    """The size and the share of the window, after a gauge if there is room for one."""
    figures = Content(cells.window).highlight_regex(r"\d+%", style=DIM)
    room = width - figures.cell_length - 1
    if room < 1:
        return figures
    if not session.window_tokens:
        return figures.pad_left(room + 1)
    bar = gauge(session.composition, session.window_tokens, session.compacts_at_tokens, room)
    return Content.assemble(bar, " ", figures)


def _cache(session: LiveSession, cells: Cells, now: float) -> Content:
    ends_soon = 0 < (session.cache_expires_at or 0) - now < _CACHE_ENDS_SOON_SECONDS
    return Content.styled(cells.cache, WARN if ends_soon else DIM)


def _advice(session: LiveSession, room: int) -> Content:
    style = VERDICT_STYLES[session.urgency] if session.urgency else DIM
    return Content.styled(advice_words(session, room), BAD if session.problem else style)


def _in_columns(cells: list[Content], widths: dict[str, int]) -> Content:
    shown = [
        in_column(cell, widths[heading], heading in RIGHT_ALIGNED)
        for heading, cell in zip(HEADINGS, cells, strict=True)
        if heading in widths
    ]
    return Content(" ").join(shown[:-1]) + "  " + shown[-1]


# The screen.

_POLL_SECONDS = 1.0
_FIRST_READ_SECONDS = 0.6
_LOW_ROWS = 24
_OLDER = "older"
_STUCK = {
    "permission": "It has stopped until you allow or refuse a tool.",
    "polling": "Its last calls only wait and look again, and each pays for the whole window.",
    "looping": "Its last calls repeat the same requests, and get the same results.",
}


class _Banner(Lines):
    """The title, the plans' meters and the columns' names."""

    def __init__(self, title: str, signals: Signals) -> None:
        super().__init__()
        self._title = title
        self._signals = signals
        self.top: Top | None = None

    def draw(self, width: int) -> list[Content]:
        top = self.top
        name = Content.assemble((f" {self._title}  ", KEY), top_summary(top) if top else "")
        if self._signals.is_ringing:
            name = name.append_text(" · bell on", DIM)
        meters = meter_line(top_meters(top, short=width < LONG_METERS_COLUMNS) if top else "")
        if name.cell_length + meters.cell_length + 3 < width:
            lines = [spread(name, meters, width - 1)]
        else:
            lines = [name, meters.pad_left(1)]
        if top and top.sessions and width - 3 >= ONE_LINE_COLUMNS:
            lines.append(heading_line(width - 3).pad_left(1))
        return lines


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
        verdict = (f" {advice_words(session, 25)}  ", VERDICT_STYLES[session.urgency])
        stuck = _STUCK.get(session.doing)
        lines = [
            Content.styled(f" {stuck}", WARN) if stuck else Content.assemble(verdict, session.reason),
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
        signals: Signals,
        title: str = "ctxtop top",
        *,
        is_picker: bool = False,
        without: Location | None = None,
    ) -> None:
        """A picker opens with the older sessions listed, and typing filters them."""
        super().__init__()
        self._project = project
        self.is_picker = is_picker
        self.awaits_session = False
        self._without = str(without or "")
        self.list = Rows()
        self._signals = signals
        self._banner = _Banner(title, signals)
        self._detail = _Detail()
        self._keys = KeyBar()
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
            if not self._signals.is_ringing:
                await self._is_shown.wait()

    def _take(self, top: Top) -> None:
        before = self._banner.top
        self._banner.top = top
        self._signal(top)
        if not top.sessions and not self._wants_older:
            self._list_older()
        if top != before or self._clock_words() != self._drawn:
            self._redraw()

    def _signal(self, top: Top) -> None:
        if self.is_current:
            self._signals.set_title(top_title(top))
        for session in top.sessions:
            is_due = is_time_to_compact(session.verdict, session.state)
            if not session.is_loading and self._signals.ring_once(session.path, is_due):
                self.app.notify(f"{folder_name(session.project)}: {advice_words(session)}", markup=False)

    def _clock_words(self) -> object:
        """What changes in the table with nothing but the time."""
        now = time.time()
        top = self._banner.top
        everyone = (row for session in (top.sessions if top else ()) for row in session.with_subagents())
        return [clock_words(row, now) for row in everyone]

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
        self._banner.styles.height = max(2, len(self._banner.draw(self.size.width)))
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
        rows += live_rows(live, self.list.size.width - 3, time.time())
        rows += (note(f"✗ {one_line(problem, 300)}", BAD) for problem in top.unreadable)
        if self.awaits_session:
            project = one_line(self._project.name, 30)
            rows.append(note(f"No session in {project} yet. Start your agent there, and it opens here."))
        elif not top.sessions:
            rows.append(note("No session is live."))
        if not self._wants_older:
            return [*rows, note(), Row(Content.styled("▸ Older sessions", DIM), _OLDER)]
        if self._older is None:
            return [*rows, note(), note("Looking…")]
        shown = {self._without, *(row.path for row in top.sessions)}
        for heading, listings in self._older.items():
            found = [
                older_row(listing)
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
        self._signals.is_ringing = not self._signals.is_ringing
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
