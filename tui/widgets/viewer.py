"""Shows the text behind whatever is selected."""

from asyncio import sleep, to_thread
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from ctxtop.core.base.text import one_line
from ctxtop.core.model.tokens.counting import Basis
from ctxtop.tui.colours import BAD
from ctxtop.tui.viewable import Viewable, lay_out
from ctxtop.tui.widgets.base import CALL_KEYS, strip_of
from ctxtop.tui.workspace import background, describe_failure

# A held key passes many blocks. Only the one that it stops on is read.
_LOAD_DELAY = 0.04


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
        self.rows: list[Content] = []
        self._laid_out_for: object = None

    def show(self, viewable: Viewable | None) -> None:
        self.viewable = viewable
        self.set_class(viewable is not None, "open")
        if viewable is None or not self.size.width:  # Or the last text would show when the viewer next opens.
            self.workers.cancel_node(self)
            self.rows = []
            self.border_title = self.border_subtitle = None
            self._laid_out_for = None
            self.refresh()
        self.on_resize()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """As many rows as the text has. The stylesheet sets the most."""
        return max(1, len(self.rows))

    def on_resize(self) -> None:
        # What was searched for must stay in sight when the viewer shrinks.
        height = self.size.height if self.viewable and self.viewable.find else 0
        state = (self.viewable, self.size.width, height)
        if state != self._laid_out_for and self.size.width and self.viewable:
            self._laid_out_for = state
            self.workers.cancel_group(self, "count")
            self._load(self.viewable, self.size.width - 2)

    def on_focus(self) -> None:
        self._add_count()

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        return strip_of(self, self.rows[index] if index < len(self.rows) else Content(), self.size.width)

    @background("viewer")
    async def _load(self, viewable: Viewable, width: int) -> None:
        await sleep(_LOAD_DELAY)
        try:
            self.rows, found_at = await to_thread(lay_out, viewable, width)
        except Exception as error:
            self.rows = Content.styled(describe_failure(error), BAD).wrap(width)
            found_at = 0
        self.border_title = Content(one_line(viewable.title, 160))
        self.border_subtitle = Content(viewable.footnote) if viewable.footnote else None
        self.virtual_size = Size(0, len(self.rows))
        self.scroll_to(y=max(0, found_at - self.size.height // 2), animate=False, force=True)
        self.refresh(layout=True)
        if self.has_focus:
            self._add_count()

    @background("count")
    async def _add_count(self) -> None:
        viewable = self.viewable
        if viewable is None or viewable.count is None:
            return
        try:
            count = await to_thread(viewable.count)
        except Exception as error:
            self.border_subtitle = Content(one_line(describe_failure(error)))
            return
        if count.basis is Basis.COUNTED:
            self.border_subtitle = Content(f"{viewable.footnote} · its text alone counts {count.tokens:,}")
