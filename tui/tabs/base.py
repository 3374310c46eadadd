"""What the main screen expects of a tab."""

from collections.abc import Hashable, Iterable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.widget import Widget

from ctxtop.core.model.records import Block, Prompt
from ctxtop.core.views.layout import Section
from ctxtop.tui.colours import DIM
from ctxtop.tui.messages import GoTo, ShowInViewer
from ctxtop.tui.viewable import Viewable, plain, viewable_block
from ctxtop.tui.widgets.rows import Row, Rows
from ctxtop.tui.widgets.sections import TableRow, Unfold, paragraphs, section_rows, subject_of
from ctxtop.tui.workspace import Markable, Workspace


class Tab(Widget):
    ACTION: ClassVar[str]
    """The action that brings it forward."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.watched = workspace.watched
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

    def redraw(self) -> None:
        """Build the rows again from what is already known."""
        raise NotImplementedError

    def viewable_for(self, row: Row) -> Viewable | None:
        session = self.watched.session
        subject = subject_of(row)
        if session and isinstance(subject, Block | Prompt):
            return viewable_block(session, subject.block if isinstance(subject, Prompt) else subject)
        if isinstance(subject, Section) and subject.paste:
            return plain(f"{subject.title} · y copies this", subject.paste)
        return plain(row.item.section.title, row.item.in_full()) if isinstance(row.item, TableRow) else None

    def markable(self, row: Row) -> Sequence[Markable]:
        return [subject] if isinstance(subject := subject_of(row), Block) else []

    def text_to_paste(self) -> str:
        """The setting or command that the selected row offers, if any."""
        subject = subject_of(self.list.current) if self.list.current else None
        if isinstance(subject, Section):
            return subject.paste
        return subject if isinstance(subject, str) else ""

    def choose(self, row: Row) -> None:
        """What Enter does."""
        session = self.watched.session
        subject = subject_of(row)
        if session and isinstance(subject, Block) and (lifetime := session.ledger.lifetimes().get(subject)):
            self.post_message(GoTo(lifetime.entered, subject))
        elif isinstance(subject, int):
            self.post_message(GoTo(subject))
        elif isinstance(subject, Prompt):
            self.post_message(GoTo(subject.first_call))
        else:
            self.show_current(full_size=True)

    def show_current(self, full_size: bool = False) -> bool:
        """False if there is nothing to show."""
        viewable = self.viewable_for(self.list.current) if self.list.current else None
        return viewable is not None and self.post_message(ShowInViewer(viewable, full_size))

    def text_rows(self, *texts: str, style: str = DIM) -> list[Row]:
        return list(paragraphs(texts, self.size.width, style))

    def section_rows(self, sections: Iterable[Section]) -> list[Row]:
        rest = "More columns in the viewer"
        return list(section_rows(sections, self.size.width, self._unfolded, self.workspace.marked, rest))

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
