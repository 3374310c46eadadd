"""The base of tabs that work something out from the whole session, which takes a worker."""

from asyncio import sleep, to_thread
from typing import Generic

from ctxtop.core.api.session import Session
from ctxtop.core.views.page import Page, Shown
from ctxtop.tui.jobs import BackgroundJob, background, describe_failure
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.widgets.rows import Row
from ctxtop.tui.workspace import Workspace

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
