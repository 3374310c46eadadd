"""The Advice tab: the verdict, what it is worth and what to type, and below that the details."""

from collections.abc import Iterator

from textual.content import Content

from ctxtop.core.api.advice import advice_page
from ctxtop.core.api.session import Session
from ctxtop.core.base.text import short_count
from ctxtop.core.views.advice import AdviceReport
from ctxtop.core.views.layout import Page
from ctxtop.core.views.top import money
from ctxtop.core.views.verdict import verdict_label
from ctxtop.tui.colours import DIM, GOOD, VERDICT_STYLES, WARN
from ctxtop.tui.tabs.base import AnalysisTab
from ctxtop.tui.viewable import Viewable, plain
from ctxtop.tui.widgets.rows import Row, Series, note, paste_line, plot_rows
from ctxtop.tui.workspace import BackgroundJob

_CLOCK_SECONDS = 5
_VERDICT = "verdict"
_PASTE = "paste"


class AdviceTab(AnalysisTab[AdviceReport]):
    ACTION = "advice"

    def on_mount(self) -> None:
        self.set_interval(_CLOCK_SECONDS, lambda: self.sync() if self.is_on_screen else None)

    def hints(self) -> tuple[str, ...]:
        return ("copy", "read", "next_compaction", "mark", "export")

    def revision(self) -> object:
        """The verdict also changes as the cache runs out."""
        outlook = self.watched.present_outlook
        return super().revision(), outlook and outlook.reason

    def analyse(self, session: Session, number: int | None, job: BackgroundJob) -> Page[AdviceReport]:
        return advice_page(session, number, cancelled=job.cancelled)

    def rows_of(self, page: Page[AdviceReport]) -> list[Row]:
        return [*self._decision_rows(page.document), note(), *self.section_rows(page.sections[1:])]

    def viewable_for(self, row: Row) -> Viewable | None:
        if self.page and row.key == _VERDICT:
            return plain("How the verdict was reached", "\n\n".join(self.page.document.reasons))
        if self.page and row.key == _PASTE:
            return plain("To paste · y copies it", self.page.document.send_first or self.page.document.paste)
        return super().viewable_for(row)

    def _decision_rows(self, advice: AdviceReport) -> Iterator[Row]:
        style = f"bold {VERDICT_STYLES[advice.urgency]}"
        words = [*self.text_rows(advice.reason, style="")]
        if advice.urgency:
            words += self.text_rows(advice.figures, style="bold")
        spare = self.size.height - len(words) - 4
        yield Row(
            Content.assemble((verdict_label(advice.verdict), style), ("  enter explains", DIM)), _VERDICT
        )
        yield from words
        # The curves leave out that the session may end or fill up, which is what the other verdicts rest on.
        if advice.cause == "saving":
            yield from [note()] if spare > 10 else ()
            yield from plot_rows(
                [
                    Series("carry on", advice.curves.carry_on, WARN),
                    Series("compact", advice.curves.compact, GOOD),
                ],
                money if advice.unit == "usd" else short_count,
                advice.pays_after_calls,
                width=min(self.size.width - 4, 90),
                height=max(3, min(8, spare - 2)),
            )
        if advice.paste:
            yield from [note()] if spare > 10 else ()
            yield Row(paste_line(advice.send_first or advice.paste), _PASTE)
            yield from self.text_rows(f"Send that, then type {advice.paste}") if advice.send_first else ()
