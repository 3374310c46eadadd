"""The one-line strips of things to click: a pane's tabs, and the keys at the foot of the screen."""

from collections.abc import Sequence

from textual.content import Content
from textual.style import Style

from ctxtop.tui.actions import ACTIONS, Hint
from ctxtop.tui.colours import DIM, KEY, WARN, spread
from ctxtop.tui.widgets.base import Lines

_RAISED = str.maketrans("123456789", "¹²³⁴⁵⁶⁷⁸⁹")


class TabBar(Lines):
    actions: Sequence[str] = ()
    """Those that bring each tab forward."""
    active = ""

    def draw(self, width: int) -> list[Content]:
        line = Content()
        tight = sum(len(name) + 4 for name in self.actions) > width
        for name in self.actions:
            key = ACTIONS[name].shown_as
            tab = Content.assemble(
                " ",
                (key.translate(_RAISED) if tight else f"{key} ", DIM),
                (name.capitalize(), "bold underline" if name == self.active else DIM),
                "" if tight else " ",
            )
            line += _clickable(tab, name)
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
            _clickable(Content.assemble(" ", (key, KEY), " ", (words, DIM), " "), action)
            for action, key, words in self._hints
        ]
        while len(parts) > 1 and sum(part.cell_length for part in parts) + status.cell_length + 1 >= width:
            del parts[-2]
        return [spread(Content.assemble(*parts), status, width - 1)]


def _clickable(words: Content, action: str) -> Content:
    return words.stylize(Style.from_meta({"@click": f"screen.{action}"}))
