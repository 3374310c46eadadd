"""The Whatif tab: what other habits and settings would have saved."""

from collections.abc import Sequence

from ctxtop.core.api.whatif import whatif_page
from ctxtop.core.views.layout import Section
from ctxtop.tui.jobs import BackgroundJob, run_job
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.widgets.rows import Row, choice_row, note
from ctxtop.tui.workspace import Workspace

_SCOPES = _PROJECT, _SESSION, _EVERYWHERE = ("this project, 30 days", "this session", "all projects")
_SCOPE_ROW = "scope"


class WhatifTab(Tab):
    ACTION = "whatif"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.sections: Sequence[Section] = ()
        self._scope = _PROJECT
        self._asked: object = None

    def hints(self) -> tuple[str, ...]:
        return ("copy", "read", "maximise")

    def sync(self) -> None:
        """A replay takes a while, so it is not made again for each new call."""
        project, scope = self.workspace.project, self._scope
        session = self.watched.session if scope == _SESSION and self.watched.progress is None else None
        if (asked := (project, scope, session)) == self._asked:
            return
        self._asked = asked
        if scope == _SESSION and not session:
            return self._present([Section("No session is open.")])

        def work(job: BackgroundJob) -> list[Section]:
            return whatif_page(
                [session] if session else (),
                project=project,
                all_projects=scope == _EVERYWHERE,
                progress=job.progress,
                cancelled=job.cancelled,
            ).sections

        self._present([Section("Replaying…")])
        run_job(
            self,
            "whatif",
            work,
            self._present,
            lambda problem: self._present([Section("Nothing was replayed", (problem,))]),
            doing="Replaying",
            stoppable=True,
        )

    def redraw(self) -> None:
        scope = choice_row("Replay", _SCOPES, self._scope, "enter", _SCOPE_ROW)
        self.list.set_rows([scope, note(), *self.section_rows(self.sections)])

    def choose(self, row: Row) -> None:
        if row.key == _SCOPE_ROW:
            self._scope = _SCOPES[(_SCOPES.index(self._scope) + 1) % len(_SCOPES)]
            self.sync()
        else:
            super().choose(row)

    def _present(self, sections: Sequence[Section]) -> None:
        self.sections = sections
        self.redraw()
