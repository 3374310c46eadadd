"""The Probe tab: the planted-word test."""

from asyncio import to_thread
from collections.abc import Sequence

from ctxtop.core.api.why import probe_page
from ctxtop.core.views.layout import Section
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.widgets.dialogs import FormDialog, FormField
from ctxtop.tui.workspace import BackgroundJob, Workspace, background, describe_failure

_INTRODUCTION = (
    "",
    "Would a search find a word in the middle of your file? Press p to plant words through a copy, index "
    "the copy in a scratch store, and see which come back.",
    "",
    "Your file and your index are not touched.",
)
_ENGINES = {"ctxtop": "ctxtop's index", "context-mode": "ctxtop and the installed context-mode, side by side"}


class ProbeTab(Tab):
    ACTION = "probe"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.sections: Sequence[Section] = ()

    def hints(self) -> tuple[str, ...]:
        return ("run_probe", "find", "index")

    def redraw(self) -> None:
        self.list.set_rows(self.section_rows(self.sections) or self.text_rows(*_INTRODUCTION))

    @background()
    async def action_run_probe(self) -> None:
        project = self.workspace.project
        fields = [
            FormField("File", self.workspace.last_path, project, required=True),
            FormField("Your own words to plant, if any"),
            FormField("Or a file of your own questions and their answers", "", project),
        ]
        if answer := await self.app.push_screen_wait(FormDialog("Probe", fields, list(_ENGINES.values()))):
            name, words, questions = answer.values
            self.workspace.last_path = name
            self._probe(name, words.split(), questions, engine=list(_ENGINES)[answer.choice])

    @background("probe")
    async def _probe(self, name: str, words: list[str], questions: str, engine: str) -> None:
        self._present([Section("Probing…")])
        try:
            with BackgroundJob(self, "Probing", stoppable=True) as job:
                page = await to_thread(
                    probe_page,
                    self.workspace.path_of(name),
                    words=words,
                    questions=self.workspace.path_of(questions) if questions else None,
                    engine=engine,
                    map_width=32,
                    progress=job.progress,
                    cancelled=job.cancelled,
                )
            self._present(page.sections)
        except Exception as error:
            self._present([Section("✗ Not probed", (describe_failure(error),))])

    def _present(self, sections: Sequence[Section]) -> None:
        self.sections = sections
        self.list.reset()
        self.redraw()
