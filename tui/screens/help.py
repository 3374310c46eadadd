"""The keys, and how to read the screen."""

from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from ctxtop.tui.actions import GROUPS
from ctxtop.tui.colours import KEY, colour_of
from ctxtop.tui.viewable import MEANINGS

_KEY_WIDTH = 9
_LIST_KEYS = {
    "↑ ↓": "Move in a list",
    "enter": "Open or close a row, or read it",
    "ctrl+p": "Command palette",
}
_MARKS = {
    "~": "Estimated. Other figures are measured by the provider or counted by the model's tokenizer.",
    "┄ │": "Where the agent is expected to compact, on the chart and on the gauge.",
    "↓ ▲": "A compaction, and the selected call.",
    "•": "One of your prompts, under the chart.",
    "?": "After the window's size: your plan may give this model another.",
    "● ◆ ○": "The agent is working, waiting for you, or idle.",
    "+ −": "A block that entered, or left, at the selected call.",
}


class _Entries(Static):
    def on_resize(self) -> None:
        keys = {name: {each.shown_as: each.title for each in actions} for name, actions in GROUPS.items()}
        lines: list[Content] = []
        for name, entries in {**keys, "Lists": _LIST_KEYS, "Marks": _MARKS}.items():
            lines += self._entry("", "", Content.styled(name, "bold"))
            for key, meaning in entries.items():
                lines += self._entry(key, KEY, Content(meaning))
            lines.append(Content())
        lines += self._entry("", "", Content.styled("Colours", "bold"))
        for category, meaning in MEANINGS.items():
            words = Content.assemble((f"{category.label}. ", "bold"), meaning)
            lines += self._entry("██", colour_of(category), words)
        self.update(Content("\n").join(lines))

    def _entry(self, key: str, style: str, words: Content) -> Iterator[Content]:
        for line in words.wrap(max(10, self.size.width - _KEY_WIDTH - 2)):
            yield Content.assemble((key.rjust(_KEY_WIDTH), style), "  ", line)
            key = ""


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark", "dismiss", show=False)]

    def compose(self) -> ComposeResult:
        box = VerticalScroll(_Entries(), classes="dialog large")
        box.border_title, box.border_subtitle = "Help", "↑↓ scroll · esc close"
        yield box
