"""The person's prompts, each with what it added to the window and cost: a tab, and a strip for one pane."""

from asyncio import to_thread
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from textual import events
from textual.app import ComposeResult
from textual.content import Content

from ctxtop.core.api.causes import Turn, prompt_label
from ctxtop.core.base.text import byte_size, plural, short_count
from ctxtop.core.model.records import Category
from ctxtop.core.views.report_tables import session_overview
from ctxtop.core.views.top import money
from ctxtop.core.views.usage import points_words, window_words
from ctxtop.tui.actions import ACTIONS
from ctxtop.tui.colours import ACCENT, DIM, KEY, WARN, colour_of, spread, stacked_bar
from ctxtop.tui.messages import GoTo
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.widgets.base import Lines
from ctxtop.tui.widgets.rows import Row, note
from ctxtop.tui.workspace import SessionState, Workspace, background, describe_failure

_BAR_WIDTH = 6
_ALL_COLUMNS_WIDTH = 68
_FEWEST_OVERVIEW_ROWS = 6


def _weight(turn: Turn) -> float:
    """What prompts are ranked by: their cost, or their calls where the model has no price."""
    return turn.calls if turn.cost_usd is None else turn.cost_usd


class _PromptTable:
    """Draws the prompts of a session, as it stands, in columns."""

    def __init__(self, watched: SessionState) -> None:
        self._current = watched.turn_at(watched.number)
        self._heaviest = max(map(_weight, watched.turns), default=0)
        self._points = watched.points
        self._digits = len(str(len(watched.turns)))

    def heading(self, title: Content, width: int) -> Content:
        limit = f"Of {window_words(self._points.window_minutes, short=True)}" if self._points else ""
        figures = self._figures("Calls", "Added", "Cost", Content(limit.rjust(_BAR_WIDTH)), width)
        return spread(title, figures.stylize(DIM), width)

    def line(self, turn: Turn, width: int) -> Content:
        is_current = turn is self._current
        name = Content.assemble(
            (f"{turn.number:>{self._digits}} ", KEY if is_current else colour_of(Category.USER)),
            (prompt_label(turn.prompt), "bold" if is_current else ""),
        )
        figures = self._figures(
            calls=f"{turn.calls:,}",
            added=f"+{short_count(turn.added_tokens)}",
            cost="" if turn.cost_usd is None else money(turn.cost_usd),
            share=self._share(turn),
            width=width,
        )
        return spread(name, Content.assemble(("↓" if turn.compactions else "", WARN), figures), width)

    def _share(self, turn: Turn) -> Content:
        """Of a plan's limit where that is known, and else of the dearest prompt."""
        if not self._points:
            return stacked_bar({Category.USER: _weight(turn)}, self._heaviest, _BAR_WIDTH)
        points = self._points.points.get(turn.number)
        words = points_words(points, self._points.window_minutes).split()[0] if points else ""
        return Content(words.rjust(_BAR_WIDTH))

    def _figures(self, calls: str, added: str, cost: str, share: Content, width: int) -> Content:
        figures = Content(f"{added:>7} {cost:>7}")
        if width >= _ALL_COLUMNS_WIDTH:
            return Content.assemble((f"{calls:>5} ", DIM), figures, " ", share)
        return Content.assemble(figures, " ", share) if self._points else figures


class PromptStrip(Lines):
    """The prompts up to the selected call's, for a screen that has no room for a second pane."""

    def __init__(self, watched: SessionState) -> None:
        super().__init__()
        self._watched = watched

    def draw(self, width: int) -> list[Content]:
        table = _PromptTable(self._watched)
        title = Content.assemble(
            ("Your prompts  ", f"bold {ACCENT}"), (ACTIONS["prompts"].shown_as, KEY), (" lists all", DIM)
        )
        lines = [table.heading(title, width - 3), *(table.line(turn, width - 3) for turn in self._shown())]
        return [line.pad_left(1) for line in lines]

    def on_click(self, event: events.Click) -> None:
        shown = self._shown()
        if 1 <= event.y <= len(shown):
            self.post_message(GoTo(shown[event.y - 1].prompt.first_call))

    def _shown(self) -> Sequence[Turn]:
        watched = self._watched
        room = max(0, self.size.height - 1)
        current = watched.turn_at(watched.number) if watched.selected else None
        end = max(room, current.number if current else len(watched.turns))
        return watched.turns[end - room : end]


class _Caption(Lines):
    """A line that stays in place while the list scrolls."""

    row = note()

    def draw(self, width: int) -> list[Content]:
        return [self.row.draw(width - 3).pad_left(1)]

    def show(self, row: Row) -> None:
        self.row = row
        self.redraw()


class PromptsTab(Tab):
    ACTION = "prompts"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._heading = _Caption()
        self._index_line = _Caption()
        self._is_ranked = False
        self._drawn_for: object = None
        self._counted_for: object = None

    def compose(self) -> ComposeResult:
        yield from (self._heading, self.list, self._index_line)

    def hints(self) -> tuple[str, ...]:
        return ("regroup", "find", "read", "pick_session", "maximise")

    def forget_session(self) -> None:
        self._drawn_for = None
        self.list.reset()

    def sync(self) -> None:
        watched = self.watched
        current = watched.turn_at(watched.number)
        shown = (watched.session, watched.revision, watched.cost_usd, watched.points, current)
        if shown != self._drawn_for:
            self._drawn_for = shown
            self.redraw()
        if (stores := (self.workspace.project, self.workspace.store_changes)) != self._counted_for:
            self._counted_for = stores
            self._count_sources(self.workspace.project)

    def redraw(self) -> None:
        watched = self.watched
        table = _PromptTable(watched)
        order = ", dearest first" if self._is_ranked else ""
        title = Content.assemble(("Your prompts", f"bold {ACCENT}"), (order, DIM))
        self._heading.show(Row(partial(table.heading, title)))
        turns = sorted(watched.turns, key=_weight, reverse=True) if self._is_ranked else watched.turns
        rows = [Row(partial(table.line, turn), turn.prompt, turn.prompt) for turn in turns]
        rows = rows or [note("None yet.")]
        # The list goes along with the chart, unless the person is moving in it.
        current = watched.turn_at(watched.number)
        goes_along = current and not self._is_ranked and not (self.list.has_focus and self.list.current)
        self.list.set_rows(
            [*rows, *self._overview_rows(room=self.size.height - len(rows) - 4)],
            cursor_on=current.prompt if current and goes_along else None,
        )

    def action_regroup(self) -> None:
        self._is_ranked = not self._is_ranked
        self.list.reset()
        self.redraw()

    def _overview_rows(self, room: int) -> list[Row]:
        watched = self.watched
        is_loaded = watched.calls and watched.progress is None
        if room < _FEWEST_OVERVIEW_ROWS or not watched.session or not is_loaded:
            return []
        sections = session_overview(watched.session, watched.calls, watched.next_window, room - 1)
        return [note(), *self.section_rows(sections)]

    @background("sources")
    async def _count_sources(self, project: Path) -> None:
        try:
            sizes = await to_thread(_source_sizes, project)
        except Exception as error:
            return self._index_line.show(note(f"✗ {describe_failure(error)}"))
        stored = f"{plural(len(sizes), 'source')}, {byte_size(sum(sizes))}" if sizes else "empty"
        line = Content.assemble(
            ("Index  ", f"bold {ACCENT}"),
            f"{stored}  ",
            ("/", KEY),
            (" searches  ", DIM),
            ("i", KEY),
            (" adds", DIM),
        )
        self._index_line.show(Row(line))


def _source_sizes(project: Path) -> list[int]:
    from ctxtop.core.api.engines import engines  # The chart does not wait for the search engine to load.

    return [source.size for engine in engines(project, "ctxtop") for source in engine.sources()]
