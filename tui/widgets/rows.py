"""A list with a cursor that draws only the rows in view, however many there are."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from ctxtop.tui.colours import ACCENT, DIM, GOOD, KEY
from ctxtop.tui.widgets.base import CALL_KEYS, strip_of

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
