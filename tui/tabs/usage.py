"""The Usage tab: what a period cost, why, what to change, and what followed the changes that were made."""

import math
import os
import re
import time
from asyncio import to_thread
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from enum import StrEnum
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from textual.app import ComposeResult
from textual.content import Content

from ctxtop.core.api.session import Session
from ctxtop.core.api.usage import DAYS, By, Group, QuotaUse, Spending, scan_usage
from ctxtop.core.api.whatif import ChangeReport, apply_change, undo_change, whatif
from ctxtop.core.base.errors import Cancelled
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import folder_name, one_line
from ctxtop.core.views.layout import Section, relative_to_home
from ctxtop.core.views.top import money
from ctxtop.core.views.usage import (
    NEXT_STEPS,
    caveats,
    change_sections,
    group_note,
    headline,
    quota_sections,
    summary_line,
)
from ctxtop.core.views.whatif import CAVEAT, LEAST_SHARE, ChangeRow
from ctxtop.tui.colours import ACCENT, DIM, KEY, WARN, legend_lines, spread
from ctxtop.tui.messages import Visit
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.tabs.usage_rows import (
    Costs,
    DayChart,
    GroupTable,
    change_row,
    day_words,
    effect_rows,
    heading_row,
    in_stacking_order,
    label_of,
    limit_row,
)
from ctxtop.tui.viewable import Viewable, plain
from ctxtop.tui.widgets.base import Lines, clickable
from ctxtop.tui.widgets.dialogs import confirm
from ctxtop.tui.widgets.rows import Row, Unfold, choice_line, next_choice, note
from ctxtop.tui.workspace import BackgroundJob, Workspace, background, describe_failure

Result = TypeVar("Result")

_PERIODS = (DAYS, 7, 1, 90)
_REFRESH_SECONDS = 30
_FEWEST_GROUPS = 3
_MOST_GROUPS = 13
_MOST_CHANGES = 4
_ROOMY_ROWS = 18
_EFFECTS_HEADING_ROWS = 12
_MORE_GROUPS = Unfold("groups")
_MORE_CHANGES = Unfold("changes")
_IN_THE_APP = {
    "ctxtop whatif": "“What to change”",
    "ctxtop tools --all": "The Tools tab",
    "ctxtop advise SESSION": "A session's Advice tab",
}


class Scope(StrEnum):
    PROJECT = "this project"
    ALL = "all projects"
    SESSION = "this session"


class Question(NamedTuple):
    """Whose bill, and of when. A session counts whole."""

    scope: Scope
    project: Path
    session: Session | None
    days: int
    until: date | None

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that the bill and the replay have in common."""
        if self.session:
            return {"sessions": self.session, "project": self.project}
        return {"project": self.project, "all_projects": self.scope is Scope.ALL, "days": self.days}

    @property
    def period_words(self) -> str:
        if self.until is None:
            return "today" if self.days == 1 else f"{self.days} days"
        first = self.until - timedelta(self.days - 1)
        return day_words(first) if self.days == 1 else f"{day_words(first)} – {day_words(self.until)}"


class _Breakdown(NamedTuple):
    """What is on show of a bill, once it has been narrowed."""

    by: By
    groups: list[Group]
    days: dict[date, Costs]
    quota: list[Section]


class _Text(Lines):
    """Lines that a function of the tab gives for a width."""

    def __init__(self, lines: Callable[[int], list[Content]], name: str) -> None:
        super().__init__(id=name)
        self._lines_for = lines

    def draw(self, width: int) -> list[Content]:
        return [line.pad_left(1) for line in self._lines_for(max(1, width - 3))]


class UsageTab(Tab):
    ACTION = "usage"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.chart = DayChart()
        self._title = _Text(self._title_lines, "usage-title")
        self._detail = _Text(self._detail_lines, "usage-detail")
        self._session: Session | None = None
        self._project: Path | None = workspace.project
        self._chosen_scope = Scope.PROJECT
        self._days = DAYS
        self._until: date | None = None
        self._by = By.CAUSE
        self._path: list[Group] = []
        """The groups that the person has gone into, which narrow the bill."""
        self._day: date | None = None
        self._question: Question | None = None
        self._read_for = (0, 0.0)
        self._job: BackgroundJob | None = None
        self._spending: Spending | None = None
        self._shown: _Breakdown | None = None
        self._changes: Sequence[ChangeRow] | None = None
        self._problem = ""
        self._replay_problem = ""

    def compose(self) -> ComposeResult:
        yield from (self._title, self.chart, self.list, self._detail)

    def on_mount(self) -> None:
        self.set_interval(0.2, lambda: self.redraw() if self._job and self.is_on_screen else None)

    def hints(self) -> tuple[str, ...]:
        back = ("back",) if self._path or self._day else ()
        undo = ("undo",) if self._spending and self._spending.changes else ()
        return (*back, "regroup", "period", "scope", "apply_fix", *undo, "read", "copy", "maximise")

    # Asking.

    def sync(self) -> None:
        """The bill keeps up with the session now and then. The replay is slow, and is made once."""
        watched = self.watched
        if not (watched.parents and self._question):  # A session that the bill led to does not change it.
            if watched.progress is not None and not watched.problem:
                return
            self._session = watched.session
            self._project = self._project_of(watched.session)
        question = self._ask()
        revision, read_at = self._read_for
        if question != self._question:
            self._question = question
            self._start_over()
            self._read(question, replays=True)
        elif revision != watched.revision and time.monotonic() - read_at > _REFRESH_SECONDS and not self._job:
            self._read(question, replays=self._spending is None)

    def _project_of(self, session: Session | None) -> Path | None:
        """The session's own, wherever ctxtop was started. None if it is not on this machine."""
        if not session or not session.folders:
            return self.workspace.project
        folder = next(filter(os.path.isdir, (session.reader.cwd, *reversed(session.folders))), None)
        return find_project(start=Path(folder)) if folder else None

    @property
    def _scopes(self) -> list[Scope]:
        if self._project is None:
            return [Scope.SESSION, Scope.ALL]
        return list(Scope) if self._session else [Scope.PROJECT, Scope.ALL]

    @property
    def _scope(self) -> Scope:
        return self._chosen_scope if self._chosen_scope in self._scopes else self._scopes[0]

    def _ask(self) -> Question:
        return Question(
            scope=self._scope,
            project=self._project or self.workspace.project,
            session=self._session if self._scope is Scope.SESSION else None,
            days=self._days,
            until=self._until,
        )

    def _start_over(self) -> None:
        self.workers.cancel_group(self, "grouping")
        by = self._path[0].by if self._path else self._by
        self._path = []
        self._day = None
        self._by = by if by in self._groupings() else By.CAUSE
        self._spending = None
        self._shown = None
        self._changes = None
        self._unfolded.clear()
        self.list.reset()

    @background("usage")
    async def _read(self, question: Question, replays: bool) -> None:
        self._read_for = self.watched.revision, time.monotonic()
        self._problem = ""
        until = None if question.session else question.until
        try:
            self._spending = await self._run(
                "Reading", partial(scan_usage, **question.arguments, until=until)
            )
        except Exception as error:
            if isinstance(error, Cancelled):  # What the person has stopped does not start again by itself.
                self._read_for = self.watched.revision, math.inf
            self._problem = describe_failure(error)
            return self.redraw()
        self._regroup()
        if replays and until is None:
            self._replay_problem = ""
            try:
                self._changes = (await self._run("Replaying", partial(whatif, **question.arguments))).changes
            except Exception as error:
                self._replay_problem = describe_failure(error)
            self.redraw()

    async def _run(self, doing: str, work: Callable[..., Result]) -> Result:
        with BackgroundJob(self, doing, stoppable=True) as job:
            self._job = job
            self.redraw()
            try:
                return await to_thread(work, progress=job.progress, cancelled=job.cancelled)
            finally:
                if self._job is job:
                    self._job = None

    @background("grouping")
    async def _regroup(self, cursor_on: Group | None = None) -> None:
        """Naming sessions and prompts reads their files, so this too is done behind the screen."""
        if self._spending:
            filters = {group.by.value: group.key for group in self._path}
            self._shown = await to_thread(_break_down, self._spending, self._by, filters, self._day)
            self.redraw()
            if cursor_on:
                self.list.set_rows(self.list.rows, (cursor_on.by, cursor_on.key))
                self._detail.redraw()

    # What the person does.

    def action_period(self) -> None:
        if self._scope is Scope.SESSION:
            return self.notify("A session counts whole. Press o for a project.")
        self._days = next_choice(_PERIODS, self._days)
        self._until = None
        self.sync()

    def shift_period(self, periods: int) -> None:
        if self._scope is not Scope.SESSION:
            until = (self._until or date.today()) + timedelta(periods * self._days)
            self._until = until if until < date.today() else None
            self.sync()

    def action_scope(self) -> None:
        self._chosen_scope = next_choice(self._scopes, self._scope)
        self.sync()

    def action_regroup(self) -> None:
        self._group_by(next_choice(self._groupings(), self._by))

    def step_day(self, days: int) -> None:
        """From the whole period to its last day, and back out past that day."""
        if self._spending:
            period = self._spending.period
            day = (self._day or period.last + timedelta(1)) + timedelta(days)
            self._select_day(None if day > period.last else max(day, period.first))

    def on_day_chart_clicked(self, clicked: DayChart.Clicked) -> None:
        self._select_day(None if clicked.day == self._day else clicked.day)

    def _select_day(self, day: date | None) -> None:
        self._day = day
        self._group_by(self._by)

    def go_back(self) -> bool:
        if self._path:
            group = self._path.pop()
            self._group_by(group.by, cursor_on=group)
        elif self._day:
            self._select_day(None)
        else:
            return False
        return True

    def choose(self, row: Row) -> None:
        if isinstance(row.item, Group):
            self._open(row.item)
        elif isinstance(row.item, QuotaUse):
            self._unfolded ^= {row.item.meter}
            self.redraw()
            self.list.scroll_to(y=self.list.cursor - 1, animate=False)
        elif isinstance(row.item, ChangeRow) and row.item.can_apply and not row.item.is_applied:
            self.action_apply()
        else:
            super().choose(row)

    def _open(self, group: Group) -> None:
        """Anything leads to its causes, a cause to its sessions, and both together to the call."""
        known = {group.by, *(outer.by for outer in self._path)}
        is_one_session = By.SESSION in known or self._scope is Scope.SESSION
        if group.by is By.PROMPT or (By.CAUSE in known and is_one_session):
            if group.location:
                self.post_message(Visit(group.location, "from Usage", group.call))
            return
        if group.by is By.DAY:
            self._day = group.key
        else:
            self._path.append(group)
        self._group_by(By.SESSION if By.CAUSE in known else By.CAUSE)

    def _groupings(self) -> list[By]:
        """Those that can still divide what is on show."""
        settled = {group.by for group in self._path}
        if self._day:
            settled.add(By.DAY)
        if self._scope is Scope.SESSION:
            settled.add(By.SESSION)
        if self._scope is not Scope.ALL or By.SESSION in settled:
            settled.add(By.PROJECT)
        return [by for by in By if by not in settled]

    def _group_by(self, by: By, cursor_on: Group | None = None) -> None:
        self._by = by if by in self._groupings() else self._groupings()[0]
        if cursor_on is None:
            self._unfolded.discard(_MORE_GROUPS)
        self.list.reset()
        self._regroup(cursor_on)

    # Applying a change, and taking it back.

    @background()
    async def action_apply(self) -> None:
        """The selected change, or else the best that can be made."""
        waiting = (change for change in self._changes or () if change.can_apply and not change.is_applied)
        change = self.list.item if isinstance(self.list.item, ChangeRow) else next(waiting, None)
        if change is None:
            return self.notify(
                "The replay is still running." if self._job else "There is no change to apply."
            )
        if change.is_applied or not change.can_apply:
            return self.notify("It is applied." if change.is_applied else "It is no setting: y copies it.")
        if await self._carry_out(partial(apply_change, change), "Apply", change.effect):
            self.notify("Applied, for sessions that start from now on. U takes it back.")

    @background()
    async def action_undo(self) -> None:
        question = self._question
        project = question.project if question and question.scope is not Scope.ALL else None
        if await self._carry_out(partial(undo_change, project=project), "Undo"):
            self.notify("Undone, for sessions that start from now on.")

    async def _carry_out(self, operation: Callable[..., ChangeReport], verb: str, *about: str) -> bool:
        """Shows the edit, and makes just that edit if the person agrees."""
        preview = await to_thread(operation, dry_run=True)
        if not await confirm(self, verb, _preview_sections(preview, about), verb):
            return False
        with BackgroundJob(self, "Writing the setting", writes=True):
            await to_thread(operation, previewed=preview)
        if self._question:
            self._read(self._question, replays=True)
        return True

    # Drawing.

    def show_current(self, full_size: bool = False) -> bool:
        """The lines under the list do the viewer's job, so that the rows keep their places."""
        self._detail.redraw()
        return full_size and super().show_current(full_size)

    def on_rows_resized(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        spending = self._spending
        shown = self._shown
        marked = [effect.day for effect in spending.changes] if spending else []
        self.chart.show(shown.days if shown else {}, marked, self._day)
        self.list.set_rows(self._rows(spending, shown) if spending and shown else self._waiting_rows())
        self._title.redraw()
        self._detail.redraw()

    def _title_lines(self, width: int) -> list[Content]:
        if not (question := self._question):
            return []
        scope = folder_name(str(question.project)) if question.scope is Scope.PROJECT else question.scope
        choices = clickable(Content.assemble(("o ", KEY), one_line(scope, 20)), "scope")
        if not question.session:
            choices += clickable(Content.assemble(("  d ", KEY), question.period_words), "period")
        total = headline(self._spending) if self._spending else ""
        return [spread(Content.styled(total, "bold"), choices, width)]

    def _waiting_rows(self) -> list[Row]:
        if self._problem:
            problem = self._problem.partition(" --days")[0]
            return self.text_rows("", problem, "", "d tries another period, and o other projects.")
        remark = "Each session is read once. After that only what is new is read."
        return [note(), self._progress_row("Reading sessions"), *self.text_rows(remark)]

    def _progress_row(self, doing: str) -> Row:
        share = self._job.share if self._job else None
        if share is None:
            return note(f"{doing}…")
        done = round(share * 20)
        return Row(
            Content.assemble(f"{doing}  ", ("━" * done, ACCENT), ("─" * (20 - done), DIM), f" {share:.0%}")
        )

    def _rows(self, spending: Spending, shown: _Breakdown) -> list[Row]:
        """The groups take the rows that the changes leave, so that all of the answer is in view."""
        height = self.list.size.height
        gap = [note()] if height >= _ROOMY_ROWS else []
        head = [Row(partial(choice_line, "By", self._groupings(), shown.by, "r"))]
        if shown.by is not By.CAUSE and gap:
            kinds = in_stacking_order({kind: 1 for group in shown.groups for kind in group.by_kind})
            head[:0] = map(Row, legend_lines(list(kinds), self.size.width - 3))
        if self._path or self._day:
            rows = self._group_rows(shown.groups, None) or [note("Nothing was spent.")]
            return [self._path_row(shown), *head, *rows]
        tail = list[Row]()
        effects = self._effect_rows(spending, has_heading=height >= _EFFECTS_HEADING_ROWS)
        most_changes = min(_MOST_CHANGES, max(1, (height - len(effects)) // 4))
        for rows in (self._change_rows(most_changes), effects):
            tail += [*gap, *rows] if rows else []
        limit_rows = len(shown.quota) + 2 if gap and shown.quota else 0
        room = max(_FEWEST_GROUPS + 1, min(_MOST_GROUPS, height - len(head) - len(tail) - limit_rows))
        if shown.by is not By.CAUSE:  # The person has asked for this list.
            room = max(room, height - len(head))
        return [
            *head,
            *self._group_rows(shown.groups, None if _MORE_GROUPS in self._unfolded else room),
            *tail,
            *self._limit_rows(spending, shown),
            note(),
            *self.text_rows(summary_line(spending), *caveats(spending)),
        ]

    def _limit_rows(self, spending: Spending, shown: _Breakdown) -> Iterator[Row]:
        if shown.quota:
            yield from (note(), heading_row("Your plan's limits"))
        for use, section in zip(spending.quota, shown.quota, strict=False):
            is_open = use.meter in self._unfolded
            yield limit_row(use, section, is_open)
            if is_open:
                yield from self.section_rows([section])[1:]

    def _path_row(self, shown: _Breakdown) -> Row:
        steps = [f"{self._day:%a} {day_words(self._day)}"] if self._day else []
        path = Content.styled(" › ".join([*steps, *map(label_of, self._path)]), f"bold {ACCENT}")
        total = money(sum(group.cost_usd for group in shown.groups))
        return Row(partial(spread, path, Content.assemble((total, "bold"), ("  esc", KEY), (" back", DIM))))

    def _group_rows(self, groups: Sequence[Group], most: int | None) -> list[Row]:
        count = len(groups) if most is None or len(groups) <= most else most - 1
        table = GroupTable(groups)
        rows = [Row(partial(table.line, group), (group.by, group.key), group) for group in groups[:count]]
        if rest := groups[count:]:
            words = f"▸ {len(rest):,} more, {money(sum(group.cost_usd for group in rest))}"
            rows.append(Row(Content.styled(words, DIM), _MORE_GROUPS, _MORE_GROUPS))
        return rows

    def _change_rows(self, most: int) -> list[Row]:
        if self._question and self._question.until and not self._question.session:
            return []
        if self._changes is None:
            waiting = note(self._replay_problem, WARN) if self._replay_problem else None
            return [heading_row("What to change"), waiting or self._progress_row("Replaying the sessions")]
        changes = self._changes
        if not changes:
            return [heading_row("What to change"), note(f"No change would have saved {LEAST_SHARE:.0%}.")]
        names_agent = len({change.agent for change in changes}) > 1
        rows = [change_row(change, names_agent) for change in sorted(changes, key=attrgetter("is_applied"))]
        heading = heading_row("What to change", "each alone would have saved")
        if _MORE_CHANGES in self._unfolded or len(rows) <= most:
            return [heading, *rows]
        more = Content.styled(f"▸ {len(rows) - most:,} more", DIM)
        return [Row(partial(spread, heading.draw(0), more), _MORE_CHANGES, _MORE_CHANGES), *rows[:most]]

    def _effect_rows(self, spending: Spending, has_heading: bool) -> list[Row]:
        pairs = list(zip(spending.changes, change_sections(spending), strict=True))
        rows = [heading_row("Before and after", "the work differed too")] if pairs and has_heading else []
        for effect, section in reversed(pairs):
            rows += effect_rows(
                effect, section, can_undo=effect is spending.changes[-1], has_heading=has_heading
            )
        return rows

    def _detail_lines(self, width: int) -> list[Content]:
        words = " ".join(self._explanation(self.list.item))
        lines = Content.styled(one_line(words, 1000), DIM).wrap(width)
        height = self._detail.size.height
        if len(lines) > height > 0:
            lines[height - 1] = spread(lines[height - 1], Content.assemble("… ", ("v", KEY)), width)
        return lines

    def _explanation(self, item: object) -> Iterator[str]:
        """Sentences on what a row stands for, and what to do about it."""
        if isinstance(item, ChangeRow):
            yield from (item.effect, item.how)
        elif isinstance(item, Group):
            facts = group_note(item)
            if item.previous_usd is not None:
                facts = f"{facts}; {money(item.previous_usd)} in the period before".removeprefix("; ")
            if facts:
                yield f"{facts[0].upper()}{facts[1:]}." if item.by is By.CAUSE else f"{facts}."
            if item.kind:
                yield re.sub(
                    r"`(.*?)`", lambda found: _IN_THE_APP.get(found[1], found[0]), NEXT_STEPS[item.kind]
                )
        elif isinstance(item, QuotaUse):
            yield "A point is 1% of one window. Enter shows what took them, in the grouping above."
        elif isinstance(item, Section):
            yield from (f"{cells[0]}: {' → '.join(cells[1:])}." for cells in item.rows)
            yield from item.notes

    def viewable_for(self, row: Row) -> Viewable | None:
        item = row.item
        sentences = list(self._explanation(item))
        if isinstance(item, ChangeRow):
            return plain(item.title, "\n\n".join([*sentences, CAVEAT]))
        if isinstance(item, Group | Section) and sentences:
            return plain(label_of(item) if isinstance(item, Group) else item.title, "\n\n".join(sentences))
        return super().viewable_for(row)

    def text_to_paste(self) -> str:
        return self.list.item.paste if isinstance(self.list.item, ChangeRow) else ""


def _break_down(spending: Spending, by: By, filters: dict[str, Any], day: date | None) -> _Breakdown:
    days: dict[date, Costs] = {day: {} for day in spending.by_day()}
    days |= {group.key: group.by_kind for group in spending.groups(By.DAY, **filters)}
    groups = spending.groups(by, day=day, **filters)
    return _Breakdown(
        by=by,
        groups=groups[::-1] if by is By.DAY else groups,
        days=days,
        quota=[] if filters or day else quota_sections(spending, by),
    )


def _preview_sections(preview: ChangeReport, about: tuple[str, ...]) -> list[Section]:
    """The change, and then each file with the lines that would change in it."""
    sections = [Section(preview.title, about, notes=tuple(preview.notes))]
    for edit in preview.changes:
        folder, name = os.path.split(edit.path)
        sections.append(Section(name, ("\n".join(edit.lines),), notes=(f"In {relative_to_home(folder)}",)))
    return sections
