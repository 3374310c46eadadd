"""What ctxtop's own widgets share."""

from textual.binding import Binding
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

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
