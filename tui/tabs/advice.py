"""The Advice tab: whether to compact, what that would lose, and what was wasted."""

from ctxtop.core.api.advice import advice_page
from ctxtop.core.session.session import Session
from ctxtop.core.views.layout import Section
from ctxtop.tui.jobs import BackgroundJob
from ctxtop.tui.tabs.analysis import AnalysisTab


class AdviceTab(AnalysisTab):
    ACTION = "advice"

    def hints(self) -> tuple[str, ...]:
        return ("next_compaction", "mark", "export")

    def analyse(self, session: Session, number: int | None, job: BackgroundJob) -> list[Section]:
        return list(advice_page(session, number, cancelled=job.cancelled).sections)
