"""The Search tab: one box over the index, transcripts and context-mode's stores, and why a word missed."""

from asyncio import sleep, to_thread
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input

from ctxtop.core.api.engines import Source, StorePreview, engines, preview_context_mode
from ctxtop.core.api.hits import SearchResults, hits_in_history, hits_in_index, with_hits_in_transcript
from ctxtop.core.api.search import Hit, highlights
from ctxtop.core.api.session import Session
from ctxtop.core.api.why import Question, WhyReport, apply_fix, why_page
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import one_line
from ctxtop.core.views.layout import Section
from ctxtop.core.views.report_tables import session_overview, stored_section
from ctxtop.tui.messages import GoTo, StoresChanged, Visit
from ctxtop.tui.tabs import search_rows
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.viewable import Viewable, viewable_block
from ctxtop.tui.widgets.base import Lines
from ctxtop.tui.widgets.dialogs import confirm_context_mode
from ctxtop.tui.widgets.rows import Row, choice_line, next_choice, subject_of
from ctxtop.tui.workspace import BackgroundJob, Markable, Workspace, background, describe_failure

_TYPING_PAUSE = 0.15
_HISTORY_TYPING_PAUSE = 0.5
_HITS = 15
_ONLY_IN = "in:"


class SearchArea(StrEnum):
    HERE = "index and session"
    PROJECT = "past sessions"
    EVERYWHERE = "all projects"
    CHOSEN = "chosen sources"

    @property
    def is_history(self) -> bool:
        return self in (SearchArea.PROJECT, SearchArea.EVERYWHERE)


_MISSES = {
    SearchArea.HERE: "No match in the index or session. {scope} tries past sessions; {why} says why.",
    SearchArea.PROJECT: "No match in this project's sessions. {scope} searches every project's.",
    SearchArea.EVERYWHERE: "No match in any session on this machine.",
    SearchArea.CHOSEN: "No match in the chosen sources. {scope} searches everything.",
}


class _ScopeLine(Lines):
    scope = SearchArea.HERE
    choices: Sequence[SearchArea] = (SearchArea.HERE, SearchArea.PROJECT, SearchArea.EVERYWHERE)
    press = "o"

    def draw(self, width: int) -> list[Content]:
        return [choice_line(" In", self.choices, self.scope, self.press, width)]


class SearchTab(Tab):
    ACTION = "search"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "scope", show=False)]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.box = Input(placeholder="/ search; in:FOLDER or in:*.log narrows it", compact=True)
        self.box.cursor_blink = False
        self.found = SearchResults()
        self._line = _ScopeLine()
        self._chosen: Sequence[str] = ()
        self._stored: Section | None = None
        self._previews: list[StorePreview] = []
        self._findings: Sequence[Section] = ()
        self._explained: tuple[Question, WhyReport] | None = None
        self._missed = False
        self._asked: object = None
        self._overview_of: object = None

    @property
    def _query(self) -> str:
        return " ".join(word for word in self.box.value.split() if not word.startswith(_ONLY_IN))

    @property
    def _sources(self) -> list[str]:
        """The labels, folders and patterns that the search is held to."""
        typed = [word.removeprefix(_ONLY_IN) for word in self.box.value.split() if word.startswith(_ONLY_IN)]
        chosen = self._chosen if self._line.scope is SearchArea.CHOSEN else ()
        return [*filter(None, typed), *chosen]

    def compose(self) -> ComposeResult:
        yield from (self.box, self._line, self.list)

    def hints(self) -> tuple[str, ...]:
        fix = ("apply_fix",) if self._explained and self._explained[1].action else ()
        return (*fix, "find", "scope", "why", "index", "mark", "export")

    def forget_session(self) -> None:
        """Hits in past sessions stay, since opening one of them is a way to look at it."""
        if not self._line.scope.is_history:
            for group in ("search", "previews", "findings"):
                self.workers.cancel_group(self, group)
            self._asked = None
            self._explained = None
            self._clear_results()
            self.redraw()

    def _clear_results(self) -> None:
        self.found = SearchResults()
        self._findings = ()
        self._missed = False

    def sync(self) -> None:
        """Hits are looked up again when a store changes or something leaves the window, not on every call."""
        watched = self.watched
        scope = self._line.scope
        session = watched.session if watched.progress is None and not scope.is_history else None
        compactions = len(session.reader.compactions) if session else 0
        asked = (self.box.value, scope, session, compactions, self.workspace.store_changes)
        if asked != self._asked:
            self._asked = asked
            self._search()
        elif not self._query and self._overview_of != (watched.session, watched.revision):
            self.redraw()

    def redraw(self) -> None:
        rows = self.section_rows(self._findings)
        scope = self._line.scope
        typing = self.box.has_focus
        self._line.press = "tab" if typing else "o"
        self._line.redraw()
        if query := self._query:
            rows += search_rows.hit_rows(
                self.found.hits, query, self.workspace.marked, in_history=scope.is_history
            )
            if self._missed and not self._findings:
                miss = _MISSES[SearchArea.CHOSEN if self._sources and not scope.is_history else scope]
                rows += self.text_rows(miss.format(scope=self._line.press, why="enter, w" if typing else "w"))
            rows += self.text_rows(*self.found.notes)
            rows += search_rows.preview_rows(self._previews, query.split())
        self.list.set_rows(rows or self.section_rows(self._overview()))

    def _overview(self) -> list[Section]:
        watched = self.watched
        stored = [self._stored] if self._stored else []
        self._overview_of = watched.session, watched.revision
        if not (watched.session and watched.calls and watched.progress is None):
            return stored
        room = self.size.height - 13
        return [
            *session_overview(watched.session, watched.calls, watched.next_window, room),
            *stored,
        ]

    # Typing.

    def on_input_changed(self) -> None:
        self._sync_after_pause()
        if self.box.has_focus:
            self._findings = ()
            self._explained = None
            self._asked = None
            self.workers.cancel_group(self, "findings")
            self.list.reset()

    @background("typing")
    async def _sync_after_pause(self) -> None:
        await sleep(_HISTORY_TYPING_PAUSE if self._line.scope.is_history else _TYPING_PAUSE)
        self.sync()

    def on_input_submitted(self) -> None:
        self._asked = None
        self.sync()
        self.list.focus()

    def on_descendant_focus(self) -> None:
        self.redraw()

    def key_down(self) -> None:
        self.list.focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "scope" or self.box.has_focus

    def action_scope(self) -> None:
        self._search_in(next_choice(self._line.choices, self._line.scope))

    def action_find(self, sources: Sequence[str] = ()) -> None:
        """Puts the cursor in the box. With `sources`, only those are searched."""
        if sources:
            self._chosen = sources
            self._line.choices = tuple(SearchArea)
            self._search_in(SearchArea.CHOSEN)
        self.box.focus()

    def _search_in(self, scope: SearchArea) -> None:
        self._line.scope = scope
        self._clear_results()
        self.list.reset()
        self.sync()

    # Searching.

    @background("search")
    async def _search(self) -> None:
        self.workers.cancel_group(self, "previews")
        self._previews = []
        if not self._query:
            self._present(SearchResults())
            await self._count_stored(self.workspace.project)
        elif self._line.scope.is_history:
            await self._search_history(self._query)
        else:
            await self._search_here(self._query, self._sources)

    async def _count_stored(self, project: Path) -> None:
        def work() -> list[Source]:
            return [source for engine in engines(project, "ctxtop") for source in engine.sources()]

        try:
            self._stored = stored_section(await to_thread(work))
        except Exception as error:
            self._stored = Section("✗ Stored", (describe_failure(error),))
        self.redraw()

    async def _search_history(self, query: str) -> None:
        project = self.workspace.project if self._line.scope is SearchArea.PROJECT else None
        self._present(SearchResults(notes=["Searching…"]))
        try:
            with BackgroundJob(self, "Searching", stoppable=True) as job:
                found = await to_thread(
                    hits_in_history,
                    query,
                    project,
                    limit=2 * _HITS,
                    progress=job.progress,
                    cancelled=job.cancelled,
                )
            self._present(found, finished=True)
        except Exception as error:
            self._present(_with_failure(SearchResults(), error))

    async def _search_here(self, query: str, sources: list[str]) -> None:
        """The index answers at once. A long transcript takes a moment more."""
        session = self.watched.session
        project = self.workspace.project
        if not sources:
            self._preview(query, project)
        finished = True
        with BackgroundJob(self) as job:
            try:
                found = await to_thread(
                    hits_in_index,
                    query,
                    project,
                    session,
                    sources=sources,
                    limit=_HITS,
                    cancelled=job.cancelled,
                )
            except Exception as error:
                found = _with_failure(SearchResults(), error)
                finished = False
            try:
                if session and not sources:
                    self._present(SearchResults(found.hits, ["Searching the transcript…"]))
                    found = await to_thread(
                        with_hits_in_transcript, found, query, session, limit=_HITS, cancelled=job.cancelled
                    )
            except Exception as error:
                found = _with_failure(found, error)
                finished = False
        self._present(found, finished)

    @background("previews")
    async def _preview(self, query: str, project: Path) -> None:
        """Shows what context-mode would return. The Sources tab reports a store that cannot be read."""
        with suppress(CtxtopError, OSError):
            self._previews = await to_thread(preview_context_mode, query, project)
            self._present(self.found, self._missed)

    def _present(self, found: SearchResults, finished: bool = False) -> None:
        self.found = found
        self._missed = finished and not found.hits
        self.redraw()
        if self.has_focus_within and self._query:
            self.show_current()

    # Rows.

    def viewable_for(self, row: Row) -> Viewable | None:
        item = subject_of(row)
        project = self.workspace.project
        if isinstance(item, Hit):
            is_here = item.transcript and item.fate != "cut" and not self._line.scope.is_history
            return self._in_block(item) if is_here else search_rows.viewable_hit(project, item, self._query)
        if isinstance(item, Source):
            return search_rows.viewable_source(project, item.label)
        return item if isinstance(item, Viewable) else super().viewable_for(row)

    def _in_block(self, hit: Hit) -> Viewable | None:
        if not (self.watched.session and hit.block):
            return None
        words = highlights(self._query, hit.text)
        focus = search_rows.matching_line(hit, words)
        return replace(viewable_block(self.watched.session, hit.block), find=words, focus=focus)

    def text_to_paste(self) -> str:
        hit = self.list.item
        return hit.resume if isinstance(hit, Hit) else super().text_to_paste()

    def markable(self, row: Row) -> Sequence[Markable]:
        return [search_rows.mark_of(row.item)] if isinstance(row.item, Hit) else super().markable(row)

    def choose(self, row: Row) -> None:
        item = subject_of(row)
        if isinstance(item, Hit) and item.transcript and self._line.scope.is_history:
            self.post_message(Visit(item.transcript, "past session", item.call, self.viewable_for(row)))
        elif isinstance(item, Hit) and item.block and item.entered_at_call:
            self.post_message(GoTo(item.entered_at_call, item.block, self._in_block(item)))
        else:
            super().choose(row)

    # Explaining.

    def action_why(self) -> None:
        if self._query:
            self._explain(Question(query=self._query, project=self.workspace.project), self.watched.session)
        else:
            self.notify("Type the words that were searched for, press enter, then w.")
            self.action_find()

    @background("findings")
    async def _explain(self, question: Question, session: Session | None) -> None:
        with BackgroundJob(self, "Explaining") as job:
            page = await to_thread(
                why_page, question, session, how_to_apply="Press a to do that now.", cancelled=job.cancelled
            )
        self._explained = question, page.document
        self._show_findings(page.sections)

    @background()
    async def action_apply_fix(self) -> None:
        if not self._explained or not (action := self._explained[1].action):
            return self.notify("There is no fix to apply. Press w to explain a search first.")
        question, report = self._explained
        if action.needs_confirmation and not await confirm_context_mode(self, "Apply the fix", action.title):
            return
        self._explained = None
        with BackgroundJob(self, "Fixing", writes=True, stoppable=True) as job:
            applied = await to_thread(
                apply_fix, report, question, progress=job.progress, cancelled=job.cancelled
            )
        self.notify(one_line(applied.message, 200), markup=False)
        self.post_message(StoresChanged())
        if self._query == question.query:  # Unless the person has moved on to another search.
            self.box.value = applied.question.query
            # What matters now is what a search would return, not what the session once got.
            self._explain(applied.question, None)

    def _show_findings(self, sections: Sequence[Section]) -> None:
        self._findings = sections
        self.list.reset()
        self.redraw()


def _with_failure(found: SearchResults, error: Exception) -> SearchResults:
    return SearchResults(found.hits, [*found.notes, f"✗ {describe_failure(error)}"])
