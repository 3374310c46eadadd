"""What ctxtop's own widgets share, and the one-line strips of tabs and keys."""

from collections.abc import Sequence

from textual.binding import Binding
from textual.content import Content
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget

from ctxtop.tui.actions import ACTIONS, Hint
from ctxtop.tui.colours import DIM, KEY, WARN, spread

# What ctxtop's own widgets share.

# A scroll view would keep these for itself, but they step through calls.
CALL_KEYS = (
    Binding("left", "screen.previous_call", show=False),
    Binding("right", "screen.next_call", show=False),
)


def strip_of(widget: Widget, line: Content, width: int) -> Strip:
    """One line of exactly `width` cells, on the widget's own background."""
    style = widget.visual_style
    return Strip(line.render_segments(style)).adjust_cell_length(width, style.rich_style)


class Lines(Widget):
    """A few lines drawn to the widget's width. Redrawing them never lays the screen out again."""

    _lines: list[Content] | None = None

    def draw(self, width: int) -> list[Content]:
        raise NotImplementedError

    def redraw(self) -> None:
        """Repaints only if the lines have changed, since painting costs more than drawing."""
        before = self._lines
        self._lines = self.draw(self.size.width) if before is not None and self.size.width else None
        if not (before and self._lines and _joined(before).is_same(_joined(self._lines))):
            self.refresh()

    def on_resize(self) -> None:
        self._lines = None
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if self._lines is None:
            self._lines = self.draw(self.size.width)
        return strip_of(self, self._lines[y] if y < len(self._lines) else Content(), self.size.width)


def _joined(lines: list[Content]) -> Content:
    return Content("\n").join(lines)


# The one-line strips of things to click: a pane's tabs, and the keys at the foot of the screen.

_RAISED = str.maketrans("123456789", "¹²³⁴⁵⁶⁷⁸⁹")


class TabBar(Lines):
    actions: Sequence[str] = ()
    """Those that bring each tab forward."""
    active = ""

    def draw(self, width: int) -> list[Content]:
        """With little room the keys are raised, and then the last tabs show only their keys."""
        named = list(self.actions)
        is_tight = sum(len(name) + 4 for name in named) > width
        for name in reversed(self.actions):
            if name != self.active and 2 * len(self.actions) + sum(map(len, named)) > width:
                named.remove(name)
        line = Content()
        for name in self.actions:
            key = ACTIONS[name].shown_as
            tab = Content.assemble(
                " ",
                (key.translate(_RAISED) if is_tight else f"{key} ", DIM),
                (
                    name.capitalize() if name in named else "",
                    "bold underline" if name == self.active else DIM,
                ),
                "" if is_tight else " ",
            )
            line += clickable(tab, name)
        return [line]


class KeyBar(Lines):
    _hints: Sequence[Hint] = ()
    _status = ""

    def show(self, hints: Sequence[Hint], status: str = "") -> None:
        """Hints that do not fit are left out from the end, but for the very last."""
        self._hints = hints
        self._status = status
        self.redraw()

    def draw(self, width: int) -> list[Content]:
        status = Content.styled(self._status, WARN).truncate(width * 2 // 3, ellipsis=True)
        parts = [
            clickable(Content.assemble(" ", (key, KEY), " ", (words, DIM), " "), action)
            for action, key, words in self._hints
        ]
        while len(parts) > 1 and sum(part.cell_length for part in parts) + status.cell_length + 1 >= width:
            del parts[-2]
        return [spread(Content.assemble(*parts), status, width - 1)]


def clickable(words: Content, action: str) -> Content:
    return words.stylize(Style.from_meta({"@click": f"screen.{action}"}))
