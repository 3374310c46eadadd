"""A list with a cursor that draws only the rows in view, and sections and plots as its rows."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar

from rich.cells import cell_len
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from ctxtop.core.base.text import one_line, visible
from ctxtop.core.model.records import Block
from ctxtop.core.views.layout import Section, fit_label
from ctxtop.tui.colours import ACCENT, BAD, DIM, GOOD, KEY, WARN, in_column, joined_cells
from ctxtop.tui.widgets.base import CALL_KEYS, strip_of

# The rows and their list.

Choice = TypeVar("Choice")


@dataclass(frozen=True, slots=True)
class Row:
    line: Content | Callable[[int], Content]
    """A function is given the width, once the row is in view. The line must already be safe to show."""
    key: Hashable | None = None
    """Keeps the cursor on this row when the list changes. The cursor passes over rows with none."""
    item: Any = None
    ticked: bool = False
    """Marked for export."""

    def draw(self, width: int) -> Content:
        return self.line if isinstance(self.line, Content) else self.line(width)


def note(text: str = "", style: str = DIM) -> Row:
    return Row(Content.styled(text, style))


def choice_line(title: str, choices: Sequence[str], chosen: str, press: str, width: int) -> Content:
    """Shows which of several choices holds, and the key to press for the next."""
    has_room = len("  ".join([title, *choices, press])) <= width
    shown = (
        Content.styled(choice, "bold underline" if choice == chosen else DIM)
        for choice in (choices if has_room else [chosen])
    )
    return Content("  ").join([Content.styled(title, DIM), *shown, Content.styled(press, KEY)])


def next_choice(choices: Sequence[Choice], chosen: Choice) -> Choice:
    return choices[(choices.index(chosen) + 1) % len(choices)]


class Rows(ScrollView, can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "page(-1000000)", show=False),
        Binding("end", "page(1000000)", show=False),
        Binding("enter,space", "choose", show=False),
        *CALL_KEYS,
    ]

    class Moved(Message):
        pass

    @dataclass
    class Chosen(Message):
        row: Row

    class Resized(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.rows: Sequence[Row] = ()
        self.cursor = 0
        self._is_placed = False
        self._known_size = Size()

    @property
    def current(self) -> Row | None:
        row = self.rows[self.cursor] if self.cursor < len(self.rows) else None
        return row if row and row.key is not None else None

    @property
    def item(self) -> Any:
        """What the row under the cursor stands for."""
        return self.current.item if self.current else None

    def set_rows(self, rows: Sequence[Row], cursor_on: Hashable | None = None) -> None:
        """The cursor goes to `cursor_on`, or stays on its row. Until it is moved, it stays at the top."""
        self._is_placed |= cursor_on is not None
        if cursor_on is None and self._is_placed and self.current:
            key: Hashable | None = self.current.key
        else:
            key = cursor_on
        found = next((index for index, row in enumerate(rows) if row.key == key), None) if key else None
        self.rows = rows
        self.cursor = found if found is not None else self._nearest(self.cursor if self._is_placed else 0, 1)
        self.virtual_size = Size(0, len(rows))
        self.refresh()
        if cursor_on is not None:
            self.call_after_refresh(self._reveal)

    def on_resize(self) -> None:
        if self.size != self._known_size:  # It also comes when only the number of rows has changed.
            self._known_size = self.size
            self.post_message(self.Resized())
            if self._is_placed:
                self._reveal()

    def reset(self) -> None:
        self.rows = ()
        self.cursor = 0
        self._is_placed = False
        self.scroll_to(y=0, animate=False, immediate=True)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        width = self.scrollable_content_region.width
        if index >= len(self.rows):
            return strip_of(self, Content(), width)
        row = self.rows[index]
        at_cursor = index == self.cursor and row.key is not None
        margin = ("✔", GOOD) if row.ticked else ("▌" if at_cursor else " ", ACCENT)
        line = Content.assemble(margin, row.draw(width - 2)).truncate(width, ellipsis=True, pad=True)
        if at_cursor:
            line = line.stylize_before(self.get_visual_style("rows--cursor"))
        return strip_of(self, line, width)

    def action_move(self, by: int) -> None:
        target = self._nearest(self.cursor + by, by)
        # The cursor passes over text, but not over more than a screen of it, which could then not be read.
        is_far = abs(by) == 1 and abs(target - self.cursor) >= self.size.height - 1
        is_in_view = 0 <= target - self.scroll_offset.y < self.size.height
        if target == self.cursor or (is_far and not is_in_view):
            self.scroll_relative(y=by, animate=False)
        else:
            self._move_to(target)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 1))

    def action_choose(self) -> None:
        if self.current:
            self._is_placed = True
            self.post_message(self.Chosen(self.current))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        index = offset.y + self.scroll_offset.y if offset else len(self.rows)
        if index < len(self.rows) and self.rows[index].key is not None:
            again = index == self.cursor
            self._move_to(index)
            if again:
                self.action_choose()

    def _nearest(self, index: int, direction: int) -> int:
        """The first row with a key from `index` onwards in that direction, or failing that backwards."""
        index = max(0, min(index, len(self.rows) - 1))
        down = range(index, len(self.rows))
        up = range(index, -1, -1) if self.rows else ()
        for indexes in (down, up) if direction > 0 else (up, down):
            for candidate in indexes:
                if self.rows[candidate].key is not None:
                    return candidate
        return 0

    def _move_to(self, index: int) -> None:
        self.cursor = index
        self._is_placed = True
        self._reveal()
        self.refresh()
        self.post_message(self.Moved())

    def _reveal(self) -> None:
        self.scroll_to_region(
            Region(0, max(0, self.cursor - 1), 1, 3), animate=False, immediate=True, force=True
        )


# Draws the sections that core composes as rows: wrapped sentences, and tables that fit the width.

_FOLDED_ROWS = 6
_GAP = 2
_LONGEST_CELL = 500
_NARROWEST = 20
_MARK_COLOURS = {"✓": GOOD, "✗": BAD, "!": WARN}


class TableRow(NamedTuple):
    section: Section
    place: int

    @property
    def subject(self) -> object:
        return self.section.subjects[self.place] if self.section.subjects else None

    def in_full(self) -> str:
        pairs = zip(self.section.headings, self.section.rows[self.place], strict=True)
        return "\n".join(
            f"{name.lstrip('>')}: {cell}" if name.lstrip(">") else cell for name, cell in pairs if cell
        )


class Unfold(NamedTuple):
    """The row that shows the rest of a long table."""

    title: str


def subject_of(row: Row) -> object:
    """What a table's row is about, or what any other row stands for."""
    return row.item.subject if isinstance(row.item, TableRow) else row.item


def paragraphs(texts: Iterable[str], width: int, style: str = DIM, bullet: str = "") -> Iterator[Row]:
    for text in texts:
        mark = text[:2] if text[:1] in _MARK_COLOURS else bullet
        words = visible(text.removeprefix(mark))
        for line in Content(words).wrap(max(20, width - 4 - len(mark))):
            yield Row(Content.assemble((mark, _MARK_COLOURS.get(mark[:1], DIM)), (line.plain, style)))
            mark = " " * len(mark)


def section_rows(
    sections: Iterable[Section],
    width: int,
    unfolded: Container[Hashable] = (),
    marked: Container[object] = (),
    rest: str = "",
) -> Iterator[Row]:
    """`rest` says where to find the columns that do not fit."""
    for section in sections:
        title = Content.styled(visible(section.title), f"bold {_MARK_COLOURS.get(section.title[:1], ACCENT)}")
        yield Row(title, ("title", section.title), section)
        yield from paragraphs(section.lines, width, "", "• " if len(section.lines) > 1 else "")
        if section.rows:
            yield from _table_rows(section, width, Unfold(section.title) in unfolded, marked, rest)
        yield from paragraphs(section.notes, width)
        if section.paste:
            yield Row(paste_line(section.paste), ("paste", section.title), section)
        yield note()


def paste_line(text: str) -> Content:
    """The start of a text to paste. The viewer shows all of it."""
    return Content.assemble(("y", KEY), (" copies  ", DIM), one_line(text, 300))


def _table_rows(
    section: Section, width: int, is_unfolded: bool, marked: Container[object], rest: str
) -> Iterator[Row]:
    is_whole = is_unfolded or len(section.rows) <= _FOLDED_ROWS + 4
    shown = section.rows if is_whole else section.rows[:_FOLDED_ROWS]
    names = [heading.lstrip(">") for heading in section.headings]
    widths = _fitted([names, *shown], width - 4)

    def draw(cells: Sequence[str], style: str, _: int) -> Content:
        columns = zip(section.headings, widths, cells, strict=False)
        return Content(" " * _GAP).join(_cell(*column, style) for column in columns)

    if any(names):
        yield Row(partial(draw, names, DIM))
    for place, cells in enumerate(shown):
        row = TableRow(section, place)
        ticked = isinstance(row.subject, Block) and row.subject in marked
        yield Row(partial(draw, cells, ""), (section.title, place), row, ticked)
    if not is_whole:
        unfold = Unfold(section.title)
        yield Row(Content.styled(f"▸ {len(section.rows) - len(shown):,} more", ACCENT), unfold, unfold)
    if rest and (left_out := ", ".join(filter(None, names[len(widths) :]))):
        yield from paragraphs([f"{rest}: {left_out}."], width)


def _fitted(rows: Sequence[Sequence[str]], room: int) -> list[int]:
    """The widest column gives way first, and then the last ones go. The viewer shows a row in full."""
    widths = [min(room, max(map(cell_len, column))) for column in zip(*rows, strict=True)]
    while len(widths) > 2 and sum(min(width, _NARROWEST) + _GAP for width in widths) - _GAP > room:
        widths.pop()
    while sum(widths) + _GAP * (len(widths) - 1) > room and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1
    return widths


def _cell(heading: str, width: int, text: str, style: str) -> Content:
    words = visible(text[:_LONGEST_CELL]).replace("\n", " ").replace("\t", " ")
    cell = Content.styled(fit_label(words, width), style or _MARK_COLOURS.get(text[:1], ""))
    return in_column(cell, width, heading.startswith(">"))


# A small line plot in Braille dots, as rows of a list.

_BLANK = 0x2800
_DOTS = ((0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08))  # By column, from the bottom up.


class Series(NamedTuple):
    name: str
    values: Sequence[float]
    """One for each call from now. They never fall."""
    colour: str


def plot_rows(
    series: Sequence[Series], unit: Callable[[float], str], crossing: int | None, width: int, height: int
) -> Iterator[Row]:
    """Each line is named at its end. `crossing` is marked on the axis."""
    top = max(curve.values[-1] for curve in series)
    calls = len(series[0].values) - 1
    margin = len(unit(top)) + 1
    name_width = max(len(f"{curve.name} {unit(curve.values[-1])}") for curve in series)
    room = width - margin - name_width - 2
    if top <= 0 or calls < 1 or room < 10:
        return
    cells = [[(0, "")] * room for _ in range(height)]
    names: dict[int, Series] = {}
    dots_across = 2 * room
    dots_up = 4 * height
    for curve in sorted(series, key=lambda curve: -curve.values[-1]):
        for x in range(dots_across):
            value = _value_at(curve.values, x / (dots_across - 1))
            y = min(dots_up - 1, int(value / top * dots_up))
            row, dot_row = divmod(y, 4)
            column, dot_column = divmod(x, 2)
            bits, _ = cells[row][column]
            cells[row][column] = bits | _DOTS[dot_column][dot_row], curve.colour
        # Its name goes where it ends, but below those of the higher curves.
        names[min(row, min(names) - 1) if names else row] = curve
    for row in reversed(range(height)):
        label = unit(top) if row == height - 1 else ""
        dots = [(chr(_BLANK + bits) if bits else " ", colour) for bits, colour in cells[row]]
        line = Content.assemble((f"{label:>{margin - 1}} │", DIM), joined_cells(dots))
        if named := names.get(row):
            line = line.append_text(f" {named.name} {unit(named.values[-1])}", named.colour)
        yield Row(line)
    yield note(f"{'now':>{margin - 1}} └{_axis(room, calls, crossing)} +{calls} calls")


def _value_at(values: Sequence[float], share: float) -> float:
    whole, part = divmod(share * (len(values) - 1), 1)
    before = values[int(whole)]
    after = values[min(int(whole) + 1, len(values) - 1)]
    return before + (after - before) * part


def _axis(room: int, calls: int, crossing: int | None) -> str:
    axis = "─" * room
    if crossing is not None and crossing <= calls:
        at = min(room - 1, room * crossing // calls)
        mark = f"┴ pays after {crossing} "
        axis = (axis[:at] + (mark if at + len(mark) < room else "┴")).ljust(room, "─")
    return axis
