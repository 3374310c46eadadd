"""The Search tab: one box over the index, the transcript and context-mode's stores, and why a word missed."""

from collections.abc import Sequence
from dataclasses import replace

from textual.app import ComposeResult
from textual.timer import Timer
from textual.widgets import Input

from ctxtop.core.analysis.why.audit import AuditedSearch, audit
from ctxtop.core.analysis.why.explain import explain
from ctxtop.core.analysis.why.fixes import Applied, apply
from ctxtop.core.analysis.why.model import Explanation, Question
from ctxtop.core.analysis.why.previews import StorePreview, preview_stores
from ctxtop.core.api.export import hit_item
from ctxtop.core.base.text import one_line
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.stores import project_stores
from ctxtop.core.search.transcripts.search import Located, locate, merged, search_transcript
from ctxtop.core.views.layout import Section
from ctxtop.core.views.why import audit_sections, explanation_sections
from ctxtop.tui.jobs import BackgroundJob, run_job
from ctxtop.tui.screens.dialogs import MessageDialog
from ctxtop.tui.tabs import search_rows
from ctxtop.tui.tabs.base import GoTo, StoresChanged, Tab
from ctxtop.tui.viewable import Viewable, plain, viewable_block
from ctxtop.tui.widgets.rows import Row
from ctxtop.tui.widgets.sections import TableRow
from ctxtop.tui.workspace import Exportable, Workspace

_TYPING_PAUSE = 0.15
_HITS = 15
_INTRODUCTION = (
    "",
    "Press / to search the index and this session's transcript at once. Each hit says whether the model "
    "can still see it.",
    "",
    "i  index a file, a folder or this session's results",
    "w  explain why a search missed",
    "u  check the searches that the agent made",
)


class SearchTab(Tab):
    ACTION = "search"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.box = Input(placeholder="/ search", compact=True)
        self.box.cursor_blink = False
        self.hits: list[Located] = []
        self._store = Store.of(workspace.project)
        self._previews: list[StorePreview] = []
        self._notes: Sequence[str] = ()
        self._findings: Sequence[Section] = ()
        self._explained: tuple[Question, Explanation] | None = None
        self._missed = False
        self._asked: object = None
        self._timer: Timer | None = None

    @property
    def _words(self) -> list[str]:
        return self.box.value.split()

    def compose(self) -> ComposeResult:
        yield from (self.box, self.list)

    def hints(self) -> tuple[str, ...]:
        fix = ("apply_fix",) * bool(self._explained and self._explained[1].action)
        return (*fix, "find", "why", "index", "mark", "export", "audit")

    def forget_session(self) -> None:
        for group in ("index", "transcript", "findings"):
            self.workers.cancel_group(self, group)
        self._asked = self._explained = None
        self.hits, self._notes, self._findings, self._missed = [], (), (), False
        self.redraw()

    def sync(self) -> None:
        """Hits are looked up again when a store changes or something leaves the window, not on every call."""
        session = self.watched.session if self.watched.progress is None else None
        compactions = len(session.reader.compactions) if session else 0
        if (asked := (self.box.value, session, compactions, self.workspace.store_changes)) != self._asked:
            self._asked = asked
            self._search()

    def redraw(self) -> None:
        rows = self.section_rows(self._findings)
        if self._words:
            rows += search_rows.hit_rows(self.hits, self._words, self.workspace.marked)
            keys = "enter, then w," if self.box.has_focus else "w"
            missed = f"No match in ctxtop's index or the transcript. Press {keys} to see why."
            rows += self.text_rows(*[missed] * (self._missed and not self._findings), *self._notes)
            rows += search_rows.preview_rows(self._previews, self._words)
        self.list.set_rows(rows or self.text_rows(*_INTRODUCTION))

    def on_input_changed(self) -> None:
        if self._timer:
            self._timer.stop()
        self._timer = self.set_timer(_TYPING_PAUSE, self.sync)
        if self.box.has_focus:
            self._findings, self._explained, self._asked = (), None, None
            self.workers.cancel_group(self, "findings")
            self.list.reset()

    def on_input_submitted(self) -> None:
        self._asked = None
        self.sync()
        self.list.focus()

    def on_descendant_focus(self) -> None:
        self.redraw()

    def key_down(self) -> None:
        self.list.focus()

    def _search(self) -> None:
        query, session, project = self.box.value, self.watched.session, self.workspace.project
        self.workers.cancel_group(self, "transcript")
        self._previews = []
        if not self._words:
            self.workers.cancel_group(self, "index")
            self.workers.cancel_group(self, "previews")
            return self._present([], ())

        def in_index(job: BackgroundJob) -> tuple[list[Located], Sequence[str]]:
            reply = self._store.search(query, limit=_HITS, parts=True, log=False, cancelled=job.cancelled)
            return locate(reply.hits, session), reply.notes if self._store.path.exists() else ()

        def go_on(stored: list[Located], notes: Sequence[str], *problems: str) -> None:
            """The index answers at once. A long transcript takes a moment more."""
            if session is None:
                return self._present(stored, [*problems, *notes], finished=True)
            self._present(stored, ["Searching the transcript…"])
            run_job(
                self,
                "transcript",
                lambda job: merged(
                    stored, search_transcript(session, query, _HITS, job.cancelled), session, 2 * _HITS
                ),
                lambda hits: self._present(
                    hits, [*problems, *(() if len(hits) > len(stored) else notes)], finished=True
                ),
                lambda problem: self._present(stored, [*problems, f"✗ {problem}"]),
            )

        def show_previews(previews: list[StorePreview]) -> None:
            self._previews = previews
            self._present(self.hits, self._notes, self._missed)

        run_job(
            self,
            "index",
            in_index,
            lambda found: go_on(*found),
            lambda problem: go_on([], (), f"✗ {problem}"),
        )
        run_job(self, "previews", lambda _: preview_stores(project, query), show_previews, lambda _: None)

    def _present(self, hits: list[Located], notes: Sequence[str], finished: bool = False) -> None:
        self.hits, self._notes, self._missed = hits, notes, finished and not hits
        self.redraw()
        if self.has_focus_within:
            self.show_current()

    def viewable_for(self, row: Row) -> Viewable | None:
        item, session = row.item, self.watched.session
        if isinstance(item, Located):
            if item.in_transcript and item.block and session:
                return self._in_block(item)
            return search_rows.viewable_hit(self._store, item.hit, self._words)
        if isinstance(item, TableRow) and isinstance(item.subject, AuditedSearch):
            return plain(f"The reply at call {item.subject.call}", item.subject.reply)
        return item if isinstance(item, Viewable) else super().viewable_for(row)

    def _in_block(self, located: Located) -> Viewable:
        assert self.watched.session and located.block
        focus = search_rows.matching_line(located.hit, self._words)
        return replace(viewable_block(self.watched.session, located.block), find=self._words, focus=focus)

    def exportable(self, row: Row) -> Exportable:
        located = row.item
        return (
            {located.hit.address: lambda: [hit_item(self.workspace.project, located.hit)]}
            if isinstance(located, Located)
            else {}
        )

    def choose(self, row: Row) -> None:
        item = row.item
        if isinstance(item, Located) and item.block and item.stay and self.watched.session:
            self.post_message(GoTo(item.stay.entered, item.block, self._in_block(item)))
        elif isinstance(item, TableRow) and isinstance(item.subject, AuditedSearch):
            self.box.value = " ".join(item.subject.query.split())
            self.action_why()
        else:
            super().choose(row)

    def action_find(self) -> None:
        self.box.focus()

    def action_why(self, question: Question | None = None) -> None:
        if not self._words:
            self.notify("Type the words that were searched for, press enter, then w.")
            return self.action_find()
        asked, session = question or Question(self.box.value, self.workspace.project), self.watched.session

        def done(explanation: Explanation) -> None:
            self._explained = asked, explanation
            self._show_findings(explanation_sections(explanation, "Press a to do that now."))

        # After a fix, what matters is what a search would return now, not what the session once got.
        run_job(
            self,
            "findings",
            lambda job: explain(asked, None if question else session, job.cancelled),
            done,
            doing="Explaining",
        )

    def action_apply_fix(self) -> None:
        if not self._explained or not (action := self._explained[1].action):
            return self.notify("There is no fix to apply. Press w to explain a search first.")
        question = self._explained[0]

        def done(applied: Applied) -> None:
            self.notify(one_line(applied.message, 200), markup=False)
            self.post_message(StoresChanged())
            if self.box.value == question.query:  # Unless the person has moved on to another search.
                self.box.value = applied.question.query
                self.action_why(applied.question)

        def start(confirmed: bool | None = True) -> None:
            if confirmed:
                self._explained = None
                run_job(
                    self,
                    "fix",
                    lambda job: apply(action, question, progress=job.progress, cancelled=job.cancelled),
                    done,
                    doing="Fixing",
                    writes=True,
                    stoppable=True,
                )

        if action.needs_confirmation:
            warning = Section(action.title, ("This runs context-mode, which changes its own store.",))
            self.app.push_screen(MessageDialog("Apply the fix", [warning], "Run it"), start)
        else:
            start()

    def action_audit(self) -> None:
        session, project = self.watched.session, self.workspace.project
        if session is None:
            return self.notify("Open a session first.")
        run_job(
            self,
            "findings",
            lambda job: audit_sections(
                audit(session, project_stores(project), job.cancelled), "Enter explains one."
            ),
            self._show_findings,
            doing="Checking",
        )

    def _show_findings(self, sections: Sequence[Section]) -> None:
        self._findings = sections
        self.list.reset()
        self.redraw()
