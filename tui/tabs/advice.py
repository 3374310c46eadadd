"""The Advice tab: whether to compact, what that would lose, and what was wasted."""

from dataclasses import replace

from ctxtop.core.analysis.advice.advice import advice_sections, advise
from ctxtop.core.analysis.advice.losses import at_risk
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.transcripts.indexing import indexed_in
from ctxtop.core.session.session import Session
from ctxtop.core.views.layout import Section
from ctxtop.tui.handlers.store_changes import index_session
from ctxtop.tui.jobs import BackgroundJob, run_job
from ctxtop.tui.tabs.analysis import AnalysisTab


class AdviceTab(AnalysisTab):
    ACTION = "advice"

    def hints(self) -> tuple[str, ...]:
        return ("keep", "next_compaction", "mark", "export")

    def analyse(self, session: Session, number: int | None, job: BackgroundJob) -> list[Section]:
        is_indexed = indexed_in(Store.of(self.workspace.project), session)
        advice = advise(session, number, is_indexed=is_indexed, cancelled=job.cancelled)
        verdict, *rest = advice_sections(advice)
        offer = ("Press K to index the results that a compaction would lose.",) * bool(
            advice.judgement.at_risk
        )
        return [replace(verdict, notes=offer), *rest]

    def action_keep(self) -> None:
        session, number = self.watched.session, self.watched.number
        if not session or not number:
            return self.notify("Open a session first.")
        run_job(
            self,
            "keep",
            lambda _: [item.block for item in at_risk(session, number)],
            lambda blocks: (
                index_session(self, self.workspace, blocks) if blocks else self.notify("Nothing is at risk.")
            ),
        )
