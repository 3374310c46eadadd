"""Choose a session, filtering as you type."""

import os
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from ctxtop.core.agents.discovery import sessions_here_and_elsewhere
from ctxtop.core.base.text import ago, one_line, short_count
from ctxtop.core.model.records import Listing, Location
from ctxtop.tui.colours import Colours, spread
from ctxtop.tui.jobs import BackgroundJob, run_job
from ctxtop.tui.widgets.rows import Row, Rows, note


class SessionPicker(ModalScreen[Location | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", show=False),
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("pagedown", "move(10)", show=False),
    ]

    def __init__(self, project: Path, title: str = "Sessions", without: Location | None = None) -> None:
        super().__init__()
        self._project, self._title, self._without = project, title, without
        self._groups: dict[str, list[Listing]] | None = None
        self._submitted = False
        self._filter = Input(placeholder="Title, project, agent, model, id, or a file's path", compact=True)
        self.list = Rows()
        self.list.can_focus = False

    def compose(self) -> ComposeResult:
        box = Vertical(self._filter, self.list, classes="dialog large")
        box.border_title, box.border_subtitle = self._title, "↑↓ choose · enter open · esc close"
        yield box

    def on_mount(self) -> None:
        def work(_: BackgroundJob) -> dict[str, list[Listing]]:
            here, elsewhere = sessions_here_and_elsewhere(self._project)
            return {"This project": here, "Other projects": elsewhere}

        def done(groups: dict[str, list[Listing]]) -> None:
            self._groups = {
                heading: [each for each in listings if each.location != self._without]
                for heading, listings in groups.items()
            }
            self.on_input_changed()
            if self._submitted:
                self.list.action_choose()

        self.list.set_rows([note("Looking…")])
        run_job(
            self, "sessions", work, done, lambda problem: self.list.set_rows([note(one_line(problem), "bad")])
        )

    def on_input_changed(self) -> None:
        words, rows = self._filter.value.casefold().split(), []
        if os.path.isfile(file := self._project / os.path.expanduser(self._filter.value.strip())):
            rows += [note("File"), Row(note(one_line(str(file), 200), "none").draw, Location(file))]
        for heading, listings in (self._groups or {}).items():
            if found := [each for each in listings if all(word in _searchable(each) for word in words)]:
                rows += [note(heading), *(Row(partial(_draw, each), each.location) for each in found)]
        self.list.reset()
        nothing = "No session matches." if words else "No other session was found."
        self.list.set_rows(rows or [note("Looking…" if self._groups is None else nothing)])

    def on_input_submitted(self) -> None:
        self._submitted = not self.list.current  # The list may still be on its way.
        self.list.action_choose()

    def on_rows_chosen(self, chosen: Rows.Chosen) -> None:
        assert isinstance(chosen.row.key, Location)
        if self.is_active:
            self.dismiss(chosen.row.key)

    def action_move(self, by: int) -> None:
        self.list.action_move(by)


def _searchable(listing: Listing) -> str:
    return f"{listing.title} {listing.cwd} {listing.agent} {listing.model} {listing.id}".casefold()


def _draw(listing: Listing, width: int, colours: Colours) -> Text:
    name = Text.assemble(
        (f"{listing.project_name[:20]} ", colours.accent), one_line(listing.title or listing.id)
    )
    agent = f"{listing.agent:>11} " if width > 70 else ""
    facts = Text.assemble(
        (agent, colours.dim),
        f"{short_count(listing.prompt_tokens):>6}",
        (f" {ago(listing.modified):>10}", colours.dim),
    )
    return spread(name, facts, width)
