"""The Whatif tab: what other habits and settings would have saved."""

from asyncio import to_thread
from collections.abc import Sequence
from functools import partial

from ctxtop.core.api.session import Session
from ctxtop.core.api.whatif import DAYS, whatif
from ctxtop.core.views.layout import Section
from ctxtop.core.views.whatif import whatif_sections
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.widgets.rows import Row, choice_line, next_choice, note
from ctxtop.tui.workspace import BackgroundJob, Workspace, background, describe_failure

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
        is_wanted = self._scope == _SESSION and self.watched.progress is None
        session = self.watched.session if is_wanted else None
        if (asked := (self.workspace.project, self._scope, session)) != self._asked:
            self._asked = asked
            self._replay(self._scope, session)

    @background("whatif")
    async def _replay(self, scope: str, session: Session | None) -> None:
        if scope == _SESSION and not session:
            return self._present([Section("No session is open.")])
        self._present([Section("Replaying…")])
        try:
            with BackgroundJob(self, "Replaying", stoppable=True) as job:
                report = await to_thread(
                    whatif,
                    session or (),
                    project=self.workspace.project,
                    all_projects=scope == _EVERYWHERE,
                    progress=job.progress,
                    cancelled=job.cancelled,
                )
            self._present(whatif_sections(report, None if session else DAYS))
        except Exception as error:
            self._present([Section("Nothing was replayed", (describe_failure(error),))])

    def redraw(self) -> None:
        scope = Row(partial(choice_line, "Replay", _SCOPES, self._scope, "enter"), _SCOPE_ROW)
        self.list.set_rows([scope, note(), *self.section_rows(self.sections)])

    def choose(self, row: Row) -> None:
        if row.key == _SCOPE_ROW:
            self._scope = next_choice(_SCOPES, self._scope)
            self.sync()
        else:
            super().choose(row)

    def _present(self, sections: Sequence[Section]) -> None:
        self.sections = sections
        self.redraw()
