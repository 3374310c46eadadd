"""Small windows over the main screen: ask for something, confirm it, or show what came of it."""

import glob
import os
from asyncio import to_thread
from collections.abc import Container, Hashable, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.suggester import Suggester
from textual.widget import Widget
from textual.widgets import Button, Input, Static

from ctxtop.core.base.text import one_line
from ctxtop.core.views.layout import Section
from ctxtop.tui.widgets.rows import Row, Rows, Unfold, section_rows


class FormField(NamedTuple):
    label: str
    value: str = ""
    paths_from: Path | None = None
    """Complete it as a path from this folder. It must then exist."""
    required: bool = False


class FormValues(NamedTuple):
    choice: int
    values: list[str]


class _PathSuggester(Suggester):
    def __init__(self, folder: Path) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._folder = folder

    async def get_suggestion(self, value: str) -> str | None:
        return await to_thread(self._complete, value)

    def _complete(self, value: str) -> str | None:
        typed = os.path.expanduser(value)
        found = min(glob.iglob(glob.escape(typed) + "*", root_dir=self._folder), default="")
        if not found.isprintable() or not found.startswith(typed):
            return None
        return value + found[len(typed) :] + (os.sep if os.path.isdir(self._folder / found) else "")


def _fault(field: FormField, value: str) -> str:
    if not value:
        return "needed" if field.required else ""
    missing = field.paths_from and not os.path.exists(field.paths_from / os.path.expanduser(value))
    return "not found" if missing else ""


class FormDialog(ModalScreen[FormValues]):
    """Text fields, and a choice that the arrow keys make without leaving them."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", show=False),
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("tab", "complete", show=False),
    ]

    def __init__(
        self,
        title: str,
        fields: Sequence[FormField],
        choices: Sequence[str] = (),
        without_fields: Container[int] = (),
    ) -> None:
        super().__init__()
        self._title = title
        self._fields = fields
        self._without_fields = without_fields
        self._choices = Rows()
        self._choices.can_focus = False
        self._choices.styles.height = len(choices)
        self._choices.rows = [Row(Content(one_line(choice)), choice) for choice in choices]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = self._title
            keys = ["↑↓ choose"] if self._choices.rows else []
            if any(field.paths_from for field in self._fields):
                keys.append("tab complete")
            box.border_subtitle = " · ".join([*keys, "enter go", "esc cancel"])
            yield self._choices
            for field in self._fields:
                yield Static(field.label, markup=False, classes="label")
                suggester = _PathSuggester(field.paths_from) if field.paths_from else None
                yield Input(field.value, suggester=suggester, compact=True)

    def action_move(self, by: int) -> None:
        if self._choices.rows:
            self._choices.action_move(by)
        else:
            self.focus_next() if by > 0 else self.focus_previous()

    async def action_complete(self) -> None:
        """Completes a path that names nothing yet, or else goes to the next field."""
        for field, box in zip(self._fields, self.query(Input), strict=True):
            unfinished = box is self.focused and box.value and _fault(field, box.value)
            if unfinished and box.suggester and (whole := await box.suggester.get_suggestion(box.value)):
                box.value = whole
                box.cursor_position = len(whole)
                return
        self.focus_next()

    def on_input_submitted(self) -> None:
        """Stays open at a mistake, so that nothing has to be typed again."""
        boxes = list(self.query(Input))
        choice = self._choices.cursor
        # A terminal puts quotes around a file that is dropped on it.
        values = [box.value.strip().strip("'\"") for box in boxes]
        wrong = []
        for field, box, label, value in zip(
            self._fields, boxes, self.query(".label").results(Static), values, strict=True
        ):
            fault = "" if choice in self._without_fields else _fault(field, value)
            label.update(f"{field.label} ({fault})" if fault else field.label)
            label.set_class(bool(fault), "wrong")
            if fault:
                wrong.append(box)
        if wrong:
            wrong[0].focus()
        else:
            self.dismiss(FormValues(choice, values))

    def on_rows_chosen(self) -> None:
        self.on_input_submitted()


class MessageDialog(ModalScreen[bool]):
    """Shows sections. With a question, it is dismissed with True only by an explicit yes."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,n,q", "dismiss(False)", show=False),
        Binding("y", "dismiss(True)", show=False),
    ]

    def __init__(
        self, title: str, sections: Sequence[Section], question: str = "", large: bool = False
    ) -> None:
        super().__init__()
        self._title = title
        self._sections = sections
        self._question = question
        self._large = large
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


async def confirm(owner: Widget, title: str, sections: Sequence[Section], question: str) -> bool:
    """Shows the sections and waits for the answer. It can be awaited only in a worker."""
    return await owner.app.push_screen_wait(MessageDialog(title, sections, question))


async def confirm_context_mode(owner: Widget, title: str, what: str) -> bool:
    warning = Section(what, ("This runs context-mode, which changes its own store.",))
    return await confirm(owner, title, [warning], "Run it")
