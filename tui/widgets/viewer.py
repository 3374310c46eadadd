"""Shows the text behind whatever is selected."""

from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.timer import Timer

from ctxtop.core.base.text import one_line
from ctxtop.tui.jobs import BackgroundJob, run_job
from ctxtop.tui.viewable import Viewable, lay_out, plain
from ctxtop.tui.widgets.base import CALL_KEYS, colours_of, strip_of

# A held key passes many blocks. Only the one that it stops on is read, and later counted.
_LOAD_DELAY = 0.04
_FOOTNOTE_DELAY = 0.5


class Viewer(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("k", "scroll_up", show=False),
        Binding("j", "scroll_down", show=False),
        Binding("space", "page_down", show=False),
        Binding("enter", "screen.read", show=False),
        *CALL_KEYS,
    ]

    def __init__(self) -> None:
        super().__init__()
        self.viewable: Viewable | None = None
        self.rows: list[Text | str] = []
        self.pending = False
        self._timer: Timer | None = None
        self._laid_out_for: object = None

    def show(self, viewable: Viewable | None) -> None:
        self.viewable = viewable
        if viewable is None or not self.size.width:  # Or the last text would show when the viewer next opens.
            self.rows, self.border_title, self.border_subtitle, self._laid_out_for = [], None, None, None
            self.refresh()
        self.reload()

    def reload(self) -> None:
        # What was searched for must stay in sight when the viewer shrinks.
        height = self.size.height if self.viewable and self.viewable.find else 0
        state = (self.viewable, self.size.width, height, colours_of(self))
        if state == self._laid_out_for or not self.size.width:
            return
        self._laid_out_for, self.pending = state, True
        if self._timer:
            self._timer.stop()
        self.workers.cancel_group(self, "viewer")
        self._timer = self.set_timer(_LOAD_DELAY, self._load)

    def on_resize(self) -> None:
        self.reload()

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        row = self.rows[index] if index < len(self.rows) else ""
        return strip_of(self, Text(row) if isinstance(row, str) else row, self.size.width)

    def _load(self) -> None:
        viewable, width, colours = self.viewable or plain("", ""), self.size.width - 2, colours_of(self)

        def work(_: BackgroundJob) -> tuple[list[Text | str], int]:
            return lay_out(viewable, viewable.load(), width, colours)

        def failed(problem: str) -> None:
            self._present(plain(viewable.title, ""), [Text(problem, colours.bad)], 0)

        run_job(self, "viewer", work, lambda result: self._present(viewable, *result), failed)

    def _present(self, viewable: Viewable, rows: list[Text | str], found_at: int) -> None:
        self.rows, self.pending = rows, False
        self.border_title, self.border_subtitle = Content(one_line(viewable.title, 160)), None
        self.virtual_size = Size(0, len(rows))
        self.scroll_to(y=max(0, found_at - self.size.height // 2), animate=False, force=True)
        self.refresh()
        if footnote := viewable.footnote:

            def show(words: str) -> None:
                self.border_subtitle = Content(one_line(words))

            self._timer = self.set_timer(
                _FOOTNOTE_DELAY, lambda: run_job(self, "viewer", lambda _: footnote(), show, show)
            )
