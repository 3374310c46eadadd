"""What ctxtop's own widgets share."""

from rich.text import Text
from textual.binding import Binding
from textual.strip import Strip
from textual.widget import Widget

from ctxtop.tui.colours import DARK, LIGHT, Colours

# A scroll view would keep these for itself, but they step through calls.
CALL_KEYS = (
    Binding("left", "screen.previous_call", show=False),
    Binding("right", "screen.next_call", show=False),
)


def colours_of(widget: Widget) -> Colours:
    return DARK if widget.app.current_theme.dark else LIGHT


def strip_of(widget: Widget, text: Text, width: int) -> Strip:
    """One line of exactly `width` cells, on the widget's own background."""
    style = widget.rich_style
    segments = Text.assemble(text).render(widget.app.console)
    return Strip(segments).apply_style(style).adjust_cell_length(width, style)


class Lines(Widget):
    """A few lines drawn to the widget's width. Redrawing them never lays the screen out again."""

    _lines: list[Text] | None = None

    def draw(self, width: int, colours: Colours) -> list[Text]:
        raise NotImplementedError

    def redraw(self) -> None:
        self._lines = None
        self.refresh()

    def redraw_if_changed(self) -> None:
        """Spares the terminal, and the processor, a repaint of the same lines."""
        if self.is_on_screen and self.draw(self.size.width, colours_of(self)) != self._lines:
            self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._lines = None

    def render_line(self, y: int) -> Strip:
        if self._lines is None:
            self._lines = self.draw(self.size.width, colours_of(self))
        return strip_of(self, self._lines[y] if y < len(self._lines) else Text(), self.size.width)
