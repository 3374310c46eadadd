"""Small windows over the main screen: ask for something, confirm it, or show what came of it."""

import glob
import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.suggester import Suggester
from textual.widgets import Button, Input, Static

from ctxtop.core.display import one_line
from ctxtop.core.sections import Section
from ctxtop.tui.widgets.rows import Row, Rows, note
from ctxtop.tui.widgets.sections import Unfold, section_rows


class Field(NamedTuple):
    label: str
    value: str = ""
    paths_from: Path | None = None
    """Complete it as a path from this folder."""


class Answer(NamedTuple):
    choice: int
    values: list[str]


class _PathSuggester(Suggester):
    def __init__(self, folder: Path) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._folder = folder

    async def get_suggestion(self, value: str) -> str | None:
        typed = os.path.expanduser(value)
        found = min(glob.iglob(glob.escape(typed) + "*", root_dir=self._folder), default="")
        if not found.isprintable() or not found.startswith(typed):
            return None
        return value + found[len(typed) :] + os.sep * os.path.isdir(self._folder / found)


class Ask(ModalScreen[Answer]):
    """Text fields, and a choice that the arrow keys make without leaving them."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", show=False),
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
    ]

    def __init__(self, title: str, fields: Sequence[Field], choices: Sequence[str] = ()) -> None:
        super().__init__()
        self._title, self._fields = title, fields
        self._choices = Rows()
        self._choices.can_focus = False
        self._choices.styles.height = len(choices)
        self._choices.rows = [Row(note(one_line(choice), "none").draw, choice) for choice in choices]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = self._title
            box.border_subtitle = (
                "↑↓ choose · " * bool(self._choices.rows) + "→ complete · enter go · esc cancel"
            )
            yield self._choices
            for field in self._fields:
                yield Static(field.label, markup=False, classes="label")
                suggester = _PathSuggester(field.paths_from) if field.paths_from else None
                yield Input(field.value, suggester=suggester, compact=True)

    def action_move(self, by: int) -> None:
        self._choices.action_move(by)

    def on_input_submitted(self) -> None:
        self.dismiss(Answer(self._choices.cursor, [field.value.strip() for field in self.query(Input)]))

    def on_rows_chosen(self) -> None:
        self.on_input_submitted()


class Notice(ModalScreen[bool]):
    """Shows sections. With a question, it is dismissed with True only by an explicit yes."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,n,q", "dismiss(False)", show=False),
        Binding("y", "dismiss(True)", show=False),
    ]

    def __init__(
        self, title: str, sections: Sequence[Section], question: str = "", large: bool = False
    ) -> None:
        super().__init__()
        self._title, self._sections, self._question, self._large = title, sections, question, large
        self._unfolded: set[Hashable] = set()
        self.list = Rows()

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog large" if self._large else "dialog") as box:
            box.border_title = Content(one_line(self._title))
            yield self.list
            with Horizontal(classes="buttons"):
                if self._question:
                    yield Button(Content(f"y  {self._question}"), "error", id="yes", compact=True)
                yield Button("n  Cancel" if self._question else "esc  Close", compact=True)

    def on_mount(self) -> None:
        self.call_after_refresh(self._fill)

    def on_resize(self) -> None:
        self.call_after_refresh(self._fill)

    def _fill(self) -> None:
        rows = list(section_rows(self._sections, self.list.size.width, self._unfolded))
        self.list.set_rows(rows)
        if not self._large:
            self.list.styles.height = max(1, min(len(rows), self.size.height - 3))

    def on_rows_chosen(self, chosen: Rows.Chosen) -> None:
        if isinstance(chosen.row.item, Unfold):
            self._unfolded.add(chosen.row.item)
            self._fill()
        elif not self._question:
            self.dismiss(False)

    def on_button_pressed(self, pressed: Button.Pressed) -> None:
        self.dismiss(pressed.button.id == "yes")
