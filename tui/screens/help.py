"""The keys, and how to read the screen."""

from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from ctxtop.tui.actions import GROUPS
from ctxtop.tui.viewable import MEANINGS

_LIST_KEYS = {
    "↑ ↓": "Move in a list",
    "enter": "Open or close a row, or read it",
    "ctrl+p": "Command palette",
}
_MARKS = {
    "~": "Estimated. Other figures are measured by the provider or counted by the model's tokenizer.",
    "┄ │": "Where the agent is expected to compact, on the chart and on the gauge.",
    "↓ ▲": "A compaction, and the selected call. In Usage, a change that was applied, and the selected day.",
    "•": "One of your prompts, under the chart.",
    "✗": "A search of the agent's that missed what was there, under the chart and in the header.",
    "?": "After the window's size: your plan may give this model another.",
    "● ◆ ○": "The agent is working, waiting for you, or idle.",
    "! ↻": "It has stopped until you allow a tool, or its last calls only poll or repeat.",
    "+ −": "A block that entered, or left, at the selected call.",
}


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark", "dismiss", show=False)]

    def compose(self) -> ComposeResult:
        colours = self.app.theme_variables
        sections = {name: {a.shown_as: a.title for a in actions} for name, actions in GROUPS.items()}
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True, justify="right", style=f"bold {colours['accent']}")
        for name, entries in {**sections, "Lists": _LIST_KEYS, "Marks": _MARKS}.items():
            table.add_row("", Text(name, "bold"))
            for key, meaning in entries.items():
                table.add_row(Text(key), Text(meaning))
            table.add_row()
        table.add_row("", Text("Colours", "bold"))
        for category, meaning in MEANINGS.items():
            words = Text.assemble((f"{category.label}. ", "bold"), meaning)
            table.add_row(Text("██", colours[category]), words)
        box = VerticalScroll(Static(table), classes="dialog large")
        box.border_title = "Help"
        box.border_subtitle = "↑↓ scroll · esc close"
        yield box
