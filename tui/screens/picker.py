"""Choose a session, filtering as you type."""

from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from ctxtop.core.display import ago, one_line, short_count
from ctxtop.core.transcripts.discovery import list_sessions
from ctxtop.core.transcripts.records import Listing, Location
from ctxtop.tui.jobs import Job, run_job
from ctxtop.tui.look import Look, spread
from ctxtop.tui.widgets.rows import Row, Rows, note


class SessionPicker(ModalScreen[Location | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", show=False),
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("pagedown", "move(10)", show=False),
    ]

    def __init__(self, project: Path, title: str = "Sessions") -> None:
        super().__init__()
        self._project, self._title = project, title
        self._groups: dict[str, list[Listing]] = {}
        self._filter = Input(placeholder="Filter by title, project, agent, model or id", compact=True)
        self.list = Rows()
        self.list.can_focus = False

    def compose(self) -> ComposeResult:
        box = Vertical(self._filter, self.list, classes="dialog large")
        box.border_title, box.border_subtitle = self._title, "↑↓ choose · enter open · esc close"
        yield box

    def on_mount(self) -> None:
        def work(_: Job) -> dict[str, list[Listing]]:
            here = list_sessions(self._project)
            known = {listing.location for listing in here}
            return {
                "This project": here,
                "Other projects": [s for s in list_sessions() if s.location not in known],
            }

        def done(groups: dict[str, list[Listing]]) -> None:
            self._groups = groups
            self.on_input_changed()

        self.list.set_rows([note("Looking…")])
        run_job(self, "sessions", work, done)

    def on_input_changed(self) -> None:
        words, rows = self._filter.value.casefold().split(), []
        for heading, listings in self._groups.items():
            if found := [each for each in listings if all(word in _searchable(each) for word in words)]:
                rows += [note(heading), *(Row(partial(_draw, each), each.location) for each in found)]
        self.list.reset()
        self.list.set_rows(rows or [note("No session matches." if words else "There are no sessions.")])

    def on_input_submitted(self) -> None:
        self.list.action_choose()

    def on_rows_chosen(self, chosen: Rows.Chosen) -> None:
        assert isinstance(chosen.row.key, Location)
        self.dismiss(chosen.row.key)

    def action_move(self, by: int) -> None:
        self.list.action_move(by)


def _searchable(listing: Listing) -> str:
    return f"{listing.title} {listing.cwd} {listing.agent} {listing.model} {listing.id}".casefold()


def _draw(listing: Listing, width: int, look: Look) -> Text:
    name = Text.assemble(
        (f"{listing.project_name[:20]} ", look.accent), one_line(listing.title or listing.id)
    )
    agent = f"{listing.agent:>11} " if width > 70 else ""
    facts = Text.assemble(
        (agent, look.dim),
        f"{short_count(listing.prompt_tokens):>6}",
        (f" {ago(listing.modified):>10}", look.dim),
    )
    return spread(name, facts, width)
