"""What the main screen expects of a tab, and the pane that holds a row of them."""

from asyncio import sleep, to_thread
from collections.abc import Hashable, Iterable, Sequence
from typing import ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.widget import Widget

from ctxtop.core.api.session import Session
from ctxtop.core.model.records import Block, Prompt
from ctxtop.core.views.layout import Page, Section, Shown
from ctxtop.tui.colours import DIM
from ctxtop.tui.messages import GoTo, ShowInViewer
from ctxtop.tui.viewable import Viewable, plain, viewable_block
from ctxtop.tui.widgets.base import TabBar
from ctxtop.tui.widgets.rows import Row, Rows, TableRow, Unfold, paragraphs, section_rows, subject_of
from ctxtop.tui.workspace import BackgroundJob, Markable, Workspace, background, describe_failure

# What the main screen expects of a tab.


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


# One side of the screen: a bar of tabs, and the tab that is in front.

SomeTab = TypeVar("SomeTab", bound=Tab)


class Pane(Widget):
    def __init__(self, actions: Sequence[str], workspace: Workspace) -> None:
        """`actions` are those that bring each of its tabs forward."""
        super().__init__()
        self.actions = actions
        self.bar = TabBar()
        self.front: Tab | None = None
        self._workspace = workspace

    def compose(self) -> ComposeResult:
        yield self.bar

    async def bring_forward(self, kind: type[SomeTab]) -> SomeTab:
        """Shows the tab of that kind, which is made when it is first wanted."""
        if self.front:
            self.front.display = False
        tab = next((child for child in self.children if isinstance(child, kind)), None)
        if tab is None:
            tab = kind(self._workspace)
            await self.mount(tab)
        self.front = tab
        self.bar.active = kind.ACTION
        tab.display = True
        self.bar.redraw()
        tab.sync()
        return tab


# The base of tabs that work something out from the whole session, which takes a worker.

# A held key passes many calls. Only the one that it stops on is worked out.
_DELAY = 0.12


class AnalysisTab(Tab, Generic[Shown]):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.page: Page[Shown] | None = None
        self._message = ""
        self._asked: object = None
        self._revision: object = None
        self._working = False

    def analyse(self, session: Session, number: int | None, job: BackgroundJob) -> Page[Shown]:
        """Runs in a worker. `number` is None for the session as it is now."""
        raise NotImplementedError

    def rows_of(self, page: Page[Shown]) -> list[Row]:
        return self.section_rows(page.sections)

    def revision(self) -> object:
        """Differs whenever the answer for the session as it is now may."""
        return self.watched.revision

    def forget_session(self) -> None:
        self.workers.cancel_group(self, "analysis")
        self._asked = None
        self.list.reset()
        self._present(None, "Loading…")

    def sync(self) -> None:
        watched = self.watched
        session = watched.session
        number = watched.selected
        question = (session, number, self.workspace.store_changes)
        # Growth waits its turn, or a busy agent would restart the work before it ever finished.
        grown = number is None and self.revision() != self._revision and not self._working
        if not session or not watched.calls or (watched.progress is not None and not self.page):
            loading = watched.progress is not None
            return self._present(None, "Loading…" if loading else "There is no model call to go on yet.")
        if question == self._asked and not grown:
            return
        self._revision = self.revision()
        self._asked = question
        self._working = True
        if not self.page:
            self._present(None, "Working it out…")
        self._work_out(session, number)

    def redraw(self) -> None:
        self.list.set_rows(self.rows_of(self.page) if self.page else self.text_rows("", self._message))

    @background("analysis")
    async def _work_out(self, session: Session, number: int | None) -> None:
        await sleep(_DELAY)
        try:
            with BackgroundJob(self) as job:
                self._present(await to_thread(self.analyse, session, number, job))
        except Exception as error:
            self._present(None, describe_failure(error))
        self._working = False
        if self.is_on_screen:
            self.sync()

    def _present(self, page: Page[Shown] | None, message: str = "") -> None:
        self.page = page
        self._message = message
        self.redraw()
