"""What the main screen expects of a tab."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.message import Message
from textual.widget import Widget

from ctxtop.core.model.records import Block, Location, Prompt
from ctxtop.core.views.layout import Section
from ctxtop.tui.viewable import ShowInViewer, Viewable, plain, viewable_block
from ctxtop.tui.widgets.rows import Row, Rows
from ctxtop.tui.widgets.sections import TableRow, Unfold, paragraphs, section_rows
from ctxtop.tui.workspace import Markable, Workspace


@dataclass
class GoTo(Message):
    """Select a call, and show a block of it in the Window tab if one is given."""

    number: int
    block: Block | None = None
    viewable: Viewable | None = None


@dataclass
class Visit(Message):
    """Open another session, from which Escape leads back."""

    location: Location
    role: str
    call: int = 0
    viewable: Viewable | None = None


@dataclass
class StoresChanged(Message):
    purged: Collection[str] = ()
    """The labels of sources that are gone."""


class Tab(Widget):
    ACTION: ClassVar[str]
    """The action that brings it forward."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.watched = workspace, workspace.watched
        self.list = Rows()
        self._unfolded: set[Hashable] = set()

    def compose(self) -> ComposeResult:
        yield self.list

    def hints(self) -> tuple[str, ...]:
        """Actions for the key bar, the most useful first."""
        raise NotImplementedError

    def forget_session(self) -> None:
        """Another session is opening. Drop what was worked out from the last one, shown or under way."""

    def sync(self) -> None:
        """Catch up with the workspace. Called when the tab is on show and something may have changed."""

    def viewable_for(self, row: Row) -> Viewable | None:
        session = self.watched.session
        if session and (block := self._block_of(row)):
            return viewable_block(session, block)
        if isinstance(row.item, TableRow) and isinstance(prompt := row.item.subject, Prompt) and session:
            return viewable_block(session, prompt.block)
        if isinstance(row.item, Section) and row.item.paste:
            return plain(f"{row.item.title} · y copies this", row.item.paste)
        return plain(row.item.section.title, row.item.in_full()) if isinstance(row.item, TableRow) else None

    def markable(self, row: Row) -> Sequence[Markable]:
        return [block] if (block := self._block_of(row)) else []

    def text_to_paste(self) -> str:
        """The setting or command that the selected row offers, if any."""
        item = self.list.current.item if self.list.current else None
        if isinstance(item, Section):
            return item.paste
        return item.subject if isinstance(item, TableRow) and isinstance(item.subject, str) else ""

    def choose(self, row: Row) -> None:
        """What Enter does."""
        session, block = self.watched.session, self._block_of(row)
        if session and block and (stay := session.ledger.lifetimes().get(block)):
            self.post_message(GoTo(stay.entered, block))
        elif isinstance(row.item, TableRow) and isinstance(row.item.subject, int):
            self.post_message(GoTo(row.item.subject))
        elif isinstance(row.item, TableRow) and isinstance(prompt := row.item.subject, Prompt):
            self.post_message(GoTo(prompt.first_call))
        else:
            self.show_current(full_size=True)

    def show_current(self, full_size: bool = False) -> bool:
        """False if there is nothing to show."""
        viewable = self.viewable_for(self.list.current) if self.list.current else None
        return viewable is not None and self.post_message(ShowInViewer(viewable, full_size))

    def text_rows(self, *texts: str, tone: str = "dim") -> list[Row]:
        return list(paragraphs(texts, self.size.width, tone))

    def section_rows(self, sections: Iterable[Section]) -> list[Row]:
        return list(
            section_rows(
                sections, self.size.width, self._unfolded, self.workspace.marked, "More columns in the viewer"
            )
        )

    def on_rows_moved(self) -> None:
        self.show_current()

    def on_rows_chosen(self, chosen: Rows.Chosen) -> None:
        if isinstance(chosen.row.item, Unfold):
            self._unfolded.add(chosen.row.item)
            self.redraw()
        else:
            self.choose(chosen.row)

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        """Build the rows again from what is already known."""
        raise NotImplementedError

    @staticmethod
    def _block_of(row: Row) -> Block | None:
        subject = row.item.subject if isinstance(row.item, TableRow) else None
        return subject if isinstance(subject, Block) else None
