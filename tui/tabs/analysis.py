"""The base of tabs that work something out from the whole session, which takes a worker."""

from collections.abc import Sequence

from textual.timer import Timer

from ctxtop.core.sections import Section
from ctxtop.core.session import Session
from ctxtop.tui.jobs import Job, run_job
from ctxtop.tui.tabs.base import Tab, Workspace

# A held key passes many calls. Only the one that it stops on is worked out.
_DELAY = 0.12


class AnalysisTab(Tab):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.sections: Sequence[Section] = ()
        self._message = ""
        self._asked: object = None
        self._timer: Timer | None = None

    def analyse(self, session: Session, number: int | None, job: Job) -> Sequence[Section]:
        """Runs in a worker. `number` is None for the session as it is now."""
        raise NotImplementedError

    def sync(self) -> None:
        watched = self.watched
        session, number = watched.session, watched.pinned
        ready = session and watched.calls and watched.progress is None
        question = (ready and session, number, number or watched.revision, self.workspace.store_changes)
        if question == self._asked:
            return
        self._asked = question
        self.workers.cancel_group(self, "analysis")
        if self._timer:
            self._timer.stop()
        if not session or not ready:
            self._present(
                (), "Loading…" if watched.progress is not None else "There is no model call to go on yet."
            )
            return
        if not self.sections:
            self._present((), "Working it out…")

        def start() -> None:
            run_job(
                self,
                "analysis",
                lambda job: self.analyse(session, number, job),
                self._present,
                lambda problem: self._present((), problem),
            )

        self._timer = self.set_timer(_DELAY, start)

    def redraw(self) -> None:
        self.list.set_rows(self.section_rows(self.sections) or self.text_rows("", self._message))

    def _present(self, sections: Sequence[Section], message: str = "") -> None:
        self.sections, self._message = sections, message
        self.redraw()
