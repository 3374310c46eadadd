"""What the Usage tab draws: the chart by day, and rows for groups, changes and what followed them."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

from textual import events
from textual.content import Content
from textual.message import Message

from ctxtop.core.api.usage import By, ChangeEffect, Group, QuotaUse
from ctxtop.core.base.text import folder_name, one_line, plural, short_count
from ctxtop.core.model.causes import CauseKind
from ctxtop.core.views.layout import Section, fit_label, fit_path, relative_to_home
from ctxtop.core.views.top import money
from ctxtop.core.views.usage import change_words, group_label, group_note
from ctxtop.core.views.whatif import ChangeRow
from ctxtop.tui.colours import (
    ACCENT,
    DIM,
    FAINT,
    GOOD,
    KEY,
    WARN,
    colour_of,
    joined_cells,
    spread,
    stacked_bar,
)
from ctxtop.tui.widgets.base import Lines
from ctxtop.tui.widgets.chart import AXIS, Cell, stacked_column
from ctxtop.tui.widgets.rows import Row

Costs = Mapping[CauseKind, float]

_WIDEST_DAY = 8
_NARROWEST_WITH_GAP = 3
_TREND_COLUMNS = 72
_NOTE_COLUMNS = 94


def day_words(day: date) -> str:
    return f"{day:%b} {day.day}"


def in_stacking_order(costs: Costs) -> Costs:
    return {kind: costs[kind] for kind in CauseKind if costs.get(kind, 0) > 0}


class DayChart(Lines):
    """Each day's cost as a column, stacked by cause. Days share a column where there are too many."""

    @dataclass
    class Clicked(Message):
        day: date

    def __init__(self) -> None:
        super().__init__()
        self._costs: Mapping[date, Costs] = {}
        self._marked: Collection[date] = ()
        self._selected: date | None = None
        self._days_at: list[list[date]] = []

    def show(self, costs: Mapping[date, Costs], marked: Collection[date], selected: date | None) -> None:
        self._costs = costs
        self._marked = marked
        self._selected = selected
        self.display = len(costs) > 1
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        if 0 <= event.x - AXIS < len(self._days_at):
            days = self._days_at[event.x - AXIS]
            self.post_message(self.Clicked(max(days, key=lambda day: sum(self._costs[day].values()))))

    def draw(self, width: int) -> list[Content]:
        days = list(self._costs)
        room = width - AXIS - 1
        height = self.size.height - 1
        if not days or room < 1 or height < 1:
            return []
        together = math.ceil(len(days) / room)
        spans = [days[start : start + together] for start in range(0, len(days), together)]
        each = min(_WIDEST_DAY, room // len(spans))
        has_gaps = each >= _NARROWEST_WITH_GAP
        used = each * len(spans) if has_gaps else room
        places = [x * len(spans) // used for x in range(used)]
        self._days_at = [spans[place] for place in places]
        totals = [self._costs_of(span) for span in spans]
        top = max(sum(costs.values()) for costs in totals)
        columns = [stacked_column(costs, top, height) for costs in totals]
        lines = []
        for row in reversed(range(height)):
            label = _round_money(top) if row == height - 1 else ""
            cells = [self._cell(spans[place], columns[place], row) for place in places]
            if has_gaps:
                cells[each - 1 :: each] = [(" ", "")] * len(spans)
            lines.append(joined_cells([(f"{label:>{AXIS - 1}} ", DIM), *cells]))
        return [*lines, self._axis()]

    def _costs_of(self, days: Sequence[date]) -> Costs:
        total = Counter[CauseKind]()
        for day in days:
            total.update(self._costs[day])
        return in_stacking_order(total)

    def _cell(self, days: Sequence[date], column: Sequence[Cell], row: int) -> Cell:
        glyph, style = column[row] if row < len(column) else (" ", "")
        if self._selected in days and " on " not in style:
            style += f" on {FAINT}"
        return glyph, style

    def _axis(self) -> Content:
        """The changes, the selected day, and every Monday that there is room for."""
        marks = [(" ", DIM)] * len(self._days_at)
        starts = {day: self._days_at.index(span) for span in self._days_at for day in span}
        for day in self._marked:
            if day in starts:
                marks[starts[day]] = "↓", f"bold {WARN}"
        if self._selected in starts:
            marks[starts[self._selected]] = "▲", KEY
        for day, x in starts.items():
            words = day_words(day)
            around = marks[max(0, x - 1) : x + len(words) + 1]
            is_free = x + len(words) <= len(marks) and all(glyph == " " for glyph, _ in around)
            if is_free and (day.weekday() == 0 or len(starts) <= 7):
                marks[x : x + len(words)] = [(letter, DIM) for letter in words]
        return joined_cells([(" " * AXIS, DIM), *marks])


def _round_money(usd: float) -> str:
    """Short enough for the axis."""
    if usd >= 10_000:
        return f"${short_count(round(usd, -3))}"
    return f"${usd:,.0f}" if usd >= 10 else f"${usd:.2f}"


# Rows.


def label_of(group: Group) -> str:
    if group.by is By.DAY:
        return f"{group.key:%a} {day_words(group.key)}"
    return one_line(group.title) if group.title else group_label(group)


class GroupTable:
    """Draws groups against each other. A column is left out where it would say the same of all."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._total = sum(group.cost_usd for group in groups)
        self._largest = max((group.cost_usd for group in groups), default=0)
        self._is_compared = any(group.previous_usd for group in groups)
        self._has_many_projects = len({group.project for group in groups}) > 1
        self._project_names = Counter(label_of(group) for group in groups if group.by is By.PROJECT)

    def line(self, group: Group, width: int) -> Content:
        figures = self._figures(group, width)
        lead = Content()
        facts = ""
        if group.by is By.CAUSE and group.kind:
            lead = Content.styled("■ ", colour_of(group.kind))
        if group.by not in (By.SESSION, By.PROMPT):
            facts = f"  {group_note(group)}" if width >= _NOTE_COLUMNS else ""
        elif self._has_many_projects:
            lead = Content.styled(f"{one_line(folder_name(group.project), 14)} ", ACCENT)
        room = width - figures.cell_length - lead.cell_length - 1
        label = fit_label(label_of(group), room)
        if self._project_names[label_of(group)] > 1:
            label = fit_path(one_line(relative_to_home(group.key), 300), room)
        return spread(Content.assemble(lead, label, (facts, DIM)), figures, width)

    def _figures(self, group: Group, width: int) -> Content:
        share = group.cost_usd / self._total if self._total else 0
        percent = f"{share:.0%}" if share >= 0.005 else "<1%"
        has_trend = self._is_compared and width >= _TREND_COLUMNS
        return Content.assemble(
            f"{money(group.cost_usd):>8}",
            (f" {percent:>4} ", DIM),
            stacked_bar(in_stacking_order(group.by_kind), self._largest, width // 10),
            (f" {_trend(group.cost_usd, group.previous_usd):>8}" if has_trend else "", DIM),
        )


def _trend(now: float, before: float | None) -> str:
    """`up 12%`, or only `up` where it is many times more."""
    return change_words(now, before).partition(" from")[0]


def heading_row(title: str, aside: str = "") -> Row:
    return Row(Content.assemble((title, f"bold {ACCENT}"), (f"  {aside}", DIM)))


def change_row(change: ChangeRow, names_agent: bool) -> Row:
    agent = f"{change.agent}: " if names_agent else ""
    name = Content.assemble((agent, DIM), one_line(change.title))
    saving = short_count(change.saving_tokens) if change.saving_usd is None else money(change.saving_usd)
    if change.is_applied:
        step = Content.styled("✓ applied", GOOD)
    elif change.can_apply:
        step = Content.assemble(("a", KEY), (" applies", DIM))
    else:
        step = Content.assemble(("y", KEY), (" copies ", DIM))

    def draw(width: int) -> Content:
        share = f" {change.saving_share:>4.0%}" if width >= _TREND_COLUMNS else ""
        figures = Content.assemble((saving, GOOD), (share, DIM), "  ", step)
        return spread(name, figures, width)

    return Row(draw, (change.title, change.agent), change)


def effect_rows(
    effect: ChangeEffect, section: Section, *, can_undo: bool, has_heading: bool
) -> Iterator[Row]:
    """`section` has the figures before and after, of which the first is what the change should move.

    With no heading to say that the change need not be the cause, the row says so in place of the trend.
    """
    name = Content.assemble(
        ("↓ ", f"bold {WARN}"), (f"{day_words(effect.day)}  ", DIM), one_line(effect.title)
    )
    undo = Content.assemble(("U", KEY), (" undoes", DIM)) if can_undo else Content()
    yield Row(partial(spread, name, undo), ("effect", effect.change.time), section)
    if not effect.after:
        yield Row(Content.styled("  No session has been started since.", DIM))
        return
    measure, before, after = section.rows[0]
    trend = _trend(effect.after.value, effect.before.value if effect.before else None)
    aside = trend if has_heading else "work differed too"
    figures = Content.assemble((f"{before} → {after}", "bold"), (f"  {aside}".rstrip(), DIM))
    yield Row(partial(spread, Content.styled(f"  {measure}", DIM), figures))


def limit_row(use: QuotaUse, section: Section, is_open: bool) -> Row:
    """A plan's limit, which opens to show what its movement is put down to."""
    name = Content.assemble(("▾ " if is_open else "▸ ", DIM), section.title.replace(" limit:", ","))
    windows = f" in {use.windows:,} windows" if use.windows > 1 else ""
    moved = Content.assemble(
        ("moved ", DIM),
        plural(round(use.moved_points), "point"),
        (f"{windows}, last at {use.latest.used_percent:.0f}%", DIM),
    )
    return Row(partial(spread, name, moved), use.meter, use)
