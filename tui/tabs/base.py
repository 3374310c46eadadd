"""What the main screen expects of a tab."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from rich.console import Console
from rich.text import Text
from textual.app import ComposeResult
from textual.message import Message
from textual.widget import Widget

from ctxtop.core.display import visible
from ctxtop.core.transcripts.records import Block, Location
from ctxtop.tui.documents import Document, View
from ctxtop.tui.watched import Watched
from ctxtop.tui.widgets.rows import Row, Rows, note


@dataclass
class Workspace:
    """The state that all tabs share."""

    project: Path
    watched: Watched = field(default_factory=Watched)
    marked: dict[Hashable, object] = field(default_factory=dict)
    """What the person has chosen for export, by row key."""


@dataclass
class GoTo(Message):
    """Select a call, and show a block of it in the Window tab if one is given."""

    number: int
    block: Block | None = None
    document: Document | None = None


@dataclass
class OpenSubAgent(Message):
    location: Location


class Tab(Widget):
    hints: ClassVar[tuple[str, ...]] = ()
    """Actions for the key bar, the most useful first."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.watched = workspace, workspace.watched
        self.list = Rows()

    def compose(self) -> ComposeResult:
        yield self.list

    def sync(self) -> None:
        """Catch up with the workspace. Called when the tab is on show and something may have changed."""

    def document_for(self, row: Row) -> Document | None:
        return None

    def take_focus(self) -> None:
        self.list.focus()

    def show_current(self, full_size: bool = False) -> None:
        if (row := self.list.current) and (document := self.document_for(row)):
            self.post_message(View(document, full_size))

    def on_rows_moved(self) -> None:
        self.show_current()

    def on_resize(self) -> None:
        self.sync()

    def paragraphs(self, texts: Iterable[str], tone: str = "dim", indent: str = "") -> list[Row]:
        """Text as rows, wrapped to the tab's width."""
        width, console = max(20, self.size.width - 4 - len(indent)), Console()
        return [
            note((" " * len(indent) if place else indent) + line.plain, tone)
            for text in texts
            for place, line in enumerate(Text(visible(text)).wrap(console, width))
        ]
