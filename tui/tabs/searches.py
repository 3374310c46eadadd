"""The Searches tab: every search that the agent made, and why the empty or cut ones were so."""

from functools import partial

from textual.content import Content

from ctxtop.core.api.audit import AuditReport, CheckedSearch, SearchLog, audit_page, search_log
from ctxtop.core.api.session import Session
from ctxtop.core.base.text import one_line
from ctxtop.core.views.audit import asked, headline, in_brief, search_section
from ctxtop.core.views.layout import Page, fit_label
from ctxtop.tui.colours import BAD, DIM, WARN
from ctxtop.tui.tabs.base import AnalysisTab
from ctxtop.tui.viewable import Viewable, plain
from ctxtop.tui.widgets.rows import Row, choice_line, next_choice, note
from ctxtop.tui.workspace import BackgroundJob, Workspace

_CHOICES = _MISSED, _ALL = ("those that missed", "all")
_CHOICE_ROW = "choice"
_NONE_YET = "The agent has made no search yet. Each Grep, Glob, rg, grep and find will be listed here."


class SearchesTab(AnalysisTab[AuditReport]):
    ACTION = "searches"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._log: SearchLog | None = None
        self._choice = _MISSED

    def hints(self) -> tuple[str, ...]:
        return ("copy", "read", "maximise", "pick_session")

    def analyse(self, session: Session, number: int | None, job: BackgroundJob) -> Page[AuditReport]:
        """The list is the whole session's, whichever call is selected."""
        if self._log is None or self._log.session is not session:
            self._log = search_log(session)
        return audit_page(self._log, self.workspace.project, cancelled=job.cancelled)

    def rows_of(self, page: Page[AuditReport]) -> list[Row]:
        """Flagged searches come first, and then the others from the newest back."""
        report = page.document
        if not report.searches:
            return self.text_rows("", _NONE_YET)
        numbered = [
            (place, search)
            for place, search in enumerate(report.searches)
            if self._choice == _ALL or search.flagged or search.result != "hits"
        ]
        numbered.sort(key=lambda pair: (pair[1].flagged, pair[0]), reverse=True)
        rows = [note(headline(report), "bold")]
        for place, search in numbered:
            rows.append(Row(partial(_line, search), ("search", place), search))
            if search.flagged:
                rows += self._indented(search)
        choice = Row(partial(choice_line, "Show", _CHOICES, self._choice, "enter"), _CHOICE_ROW)
        return [*rows, note(), choice, *self.text_rows(*report.notes)]

    def _indented(self, search: CheckedSearch) -> list[Row]:
        """A flagged search's cause, under its line."""
        missed = f" It missed {search.match.place}." if search.match else ""
        later = f" Found at call {search.found_later.call}." if search.found_later else ""
        lines = Content(one_line(search.cause + missed + later, 400)).wrap(max(20, self.size.width - 8))
        return [note(f"    {line.plain}", "") for line in lines]

    def viewable_for(self, row: Row) -> Viewable | None:
        if not isinstance(search := row.item, CheckedSearch):
            return None
        section = search_section(search)
        copies = [f"y copies: {search.tell_agent}"] if search.tell_agent else []
        reply = [f"The reply:\n{search.reply}"] if search.reply else []
        return plain(section.title, "\n\n".join([*section.lines, *copies, *reply]))

    def text_to_paste(self) -> str:
        return self.list.item.tell_agent if isinstance(self.list.item, CheckedSearch) else ""

    def choose(self, row: Row) -> None:
        if row.key == _CHOICE_ROW:
            self._choice = next_choice(_CHOICES, self._choice)
            self.redraw()
        else:
            self.show_current(full_size=True)


def _line(search: CheckedSearch, width: int) -> Content:
    start = Content.assemble(("✗ ", BAD) if search.flagged else ("· ", DIM), (f"call {search.call:<4}", DIM))
    room = width - start.cell_length - 1
    if search.flagged:
        return Content.assemble(start, " ", (asked(search, room), "bold"))
    name = Content(asked(search, room // 2)).truncate(room // 2, ellipsis=True, pad=True)
    style = WARN if search.result == "error" else DIM
    rest = room - room // 2 - 2
    return Content.assemble(start, " ", name, "  ", (fit_label(in_brief(search, rest), rest), style))
