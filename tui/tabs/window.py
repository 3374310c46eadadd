"""The Window tab: the chart, and what the selected call's prompt is made of."""

import bisect
from collections.abc import Hashable
from operator import attrgetter

from textual.app import ComposeResult
from textual.content import Content

from ctxtop.core.api.causes import Group, Grouping, Turn, largest_first, prompt_label
from ctxtop.core.api.session import Entry, Session
from ctxtop.core.base.text import plural, short_count
from ctxtop.core.model.listing import SubAgent
from ctxtop.core.model.records import Block, Category, Prompt
from ctxtop.core.views.labels import fit_label
from ctxtop.core.views.report import block_label
from ctxtop.core.views.turns import turn_figures
from ctxtop.tui.colours import ACCENT, DIM, GOOD, WARN, colour_of, spread
from ctxtop.tui.messages import ShowInViewer, Visit
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.tabs.window_tree import ENTERED, LargestCause, Leaf, WindowTree
from ctxtop.tui.viewable import MEANINGS, Viewable, viewable_block
from ctxtop.tui.widgets.base import Lines
from ctxtop.tui.widgets.chart import Chart
from ctxtop.tui.widgets.rows import Row, next_choice
from ctxtop.tui.workspace import Workspace

_LISTED_BLOCKS = 200


class CallLine(Lines):
    """The selected call, under the prompt that it answers."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._watched = workspace.watched
        self._marked = workspace.marked

    def draw(self, width: int) -> list[Content]:
        watched = self._watched
        session = watched.session
        entry = watched.entry
        turn = watched.turn_at(watched.number)
        if not session or not entry:
            return []
        if watched.shows_next_window:
            change = "↓ compacted" if session.just_compacted else "← rewound"
            call = Content.assemble((" Now  ", "bold"), (f"{change} after call {entry.number}", WARN))
        else:
            call = self._call(session, entry, width - 1)
        prompt = _prompt(turn, len(watched.turns), width - 1) if turn else Content()
        if self.size.height > 1:
            return [prompt, call]
        return [prompt if turn and watched.selected == turn.prompt.first_call else call]

    def _call(self, session: Session, entry: Entry, width: int) -> Content:
        sign = "+" if entry.growth >= 0 else ""
        compactions = session.reader.compactions
        place = bisect.bisect_left(compactions, entry.number, key=attrgetter("before_call"))
        is_compacted = place < len(compactions) and compactions[place].before_call == entry.number
        line = Content.assemble(
            (f" Call {entry.number}", "bold"),
            f"  {sign}{short_count(entry.growth)}  ",
            ("✔ marked  " if entry in self._marked else "", GOOD),
            ("↓ compacted  " if is_compacted else "", WARN),
            ("summarising  " if entry.call.purpose == "summary" else "", WARN),
        )
        time = Content.styled(f"{moment.astimezone():%H:%M:%S}" if (moment := entry.call.time) else "", DIM)
        if arrival := entry.biggest_arrival:
            room = width - line.cell_length - time.cell_length - 1
            line = line.append_text(
                fit_label(block_label(session, arrival), room), colour_of(arrival.category)
            )
        return spread(line, time, width)


def _prompt(turn: Turn, count: int, width: int) -> Content:
    name = Content.assemble(
        (f" Prompt {turn.number}", "bold"),
        (f" of {count}  " if width > 70 else "  ", DIM),
        (prompt_label(turn.prompt), colour_of(Category.USER)),
    )
    calls = f"{plural(turn.calls, 'call')} · " if width > 70 else ""
    return spread(name, Content.styled(calls + turn_figures(turn), DIM), width)


class WindowTab(Tab):
    ACTION = "window"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.chart = Chart(self.watched)
        self._call_line = CallLine(workspace)
        self._by = Grouping.CATEGORY
        self._opened: set[Hashable] = {(ENTERED,)}
        self._shown: object = None
        self._has_chosen = False

    def compose(self) -> ComposeResult:
        yield from (self.chart, self._call_line, self.list)

    def hints(self) -> tuple[str, ...]:
        back = ("back",) if self.watched.parents or self.workspace.came_from_table else ()
        if not self.watched.calls:
            return (*back, *(() if self.watched.session else ("open_demo",)), "pick_session", "find", "index")
        rest = ("find", "biggest_step", "maximise", "read", "next_compaction", "mark", "export")
        return ("regroup", *back, "pick_session", *rest)

    def forget_session(self) -> None:
        self._opened = {(ENTERED,)}
        self._shown = None
        self._has_chosen = False
        self.list.reset()

    def sync(self, cursor_on: Hashable | None = None) -> None:
        watched = self.watched
        session = watched.session
        entry = watched.entry
        self.set_class(entry is None, "empty")
        self.chart.redraw()
        self._call_line.redraw()
        if not session or not (tree := self._tree()):
            self.list.set_rows(self._empty_rows())
            return
        width, height = self.list.size
        rows = tree.rows(watched.subagents, width, height, preview=not self._has_chosen)
        self.list.set_rows(
            [*rows, *self.text_rows(*(f"! {caveat}" for caveat in session.caveats()))], cursor_on
        )
        # A new call must not take away a block that the person is reading.
        row = self.list.current
        reading = watched.selected is None and self._shown and row and isinstance(row.item, Leaf)
        if entry and entry is not self._shown and not reading and (arrival := entry.biggest_arrival):
            shown = viewable_block(session, arrival, entry.entered[arrival])
            self.post_message(ShowInViewer(shown, passive=True))
        self._shown = entry

    def on_rows_resized(self) -> None:
        self.sync()

    def redraw(self) -> None:
        self.sync()

    def reveal(self, block: Block, viewable: Viewable | None) -> None:
        if tree := self._tree():
            path, key = tree.path_to(block)
            self._shown = self.watched.entry
            self._has_chosen = True
            self._opened.update(path)
            self.sync(cursor_on=key)
            if viewable:
                self.post_message(ShowInViewer(viewable))
            else:
                self.show_current()

    def action_zoom(self) -> None:
        self.chart.zoomed = not self.chart.zoomed
        self.chart.redraw()

    def action_regroup(self) -> None:
        self._group_by(next_choice(list(Grouping), self._by))
        self.sync()

    def _group_by(self, by: Grouping) -> None:
        self._by = by
        self._opened = {(ENTERED,)}
        self._has_chosen = by is not Grouping.CATEGORY
        self.list.reset()

    def viewable_for(self, row: Row) -> Viewable | None:
        session = self.watched.session
        item = row.item
        if session and isinstance(item, Leaf):
            return viewable_block(session, *item)
        item = item.group if isinstance(item, LargestCause) else item
        if not session or not isinstance(item, Group):
            return None
        sizes = item.sizes
        cause = item.cause

        def load() -> str:
            blocks = largest_first(sizes)[:_LISTED_BLOCKS]
            lines = [f"{sizes[block]:>9,}  {block_label(session, block)}" for block in blocks]
            if isinstance(cause, Category):
                lines[:0] = [MEANINGS[cause], ""]
            elif isinstance(cause, Prompt):
                lines[:0] = [cause.command or session.reader.text(cause.block), ""]
            return "\n".join(lines)

        return Viewable(f"{fit_label(item.label, 70)} · {item.tokens:,} tokens", load)

    def markable(self, row: Row) -> list[Block]:
        item = row.item.group if isinstance(row.item, LargestCause) else row.item
        if isinstance(item, Leaf):
            return [item.block]
        return list(item.sizes) if isinstance(item, Group) else []

    def choose(self, row: Row) -> None:
        item = row.item
        if isinstance(item, SubAgent):
            self.post_message(Visit(item.location, "sub-agent"))
        elif isinstance(item, Leaf):
            self.show_current(full_size=True)
        elif isinstance(item, LargestCause):
            self._group_by(item.by)
            self._opened.add((item.group.cause,))
            self.sync(cursor_on=(item.group.cause,))
        else:
            self._keep_preview_open(row)
            self._opened ^= {row.key}
            self.sync()

    def _keep_preview_open(self, chosen: Row) -> None:
        """The group that was open unasked stays so if the person chooses a row in it, and else closes."""
        if not self._has_chosen and isinstance(chosen.key, tuple):
            keys = (row.key for row in self.list.rows if isinstance(row.key, tuple))
            if any(len(key) > 1 and key[0] == chosen.key[0] for key in keys):
                self._opened.add(chosen.key[:1])
        self._has_chosen = True

    def _tree(self) -> WindowTree | None:
        watched = self.watched
        session = self.watched.session
        if session is None:
            return None
        number = watched.number
        if watched.shows_next_window:
            number = number + 1
            window = watched.next_window
        else:
            window = session.ledger.window(number) if number else {}
        if not window:
            return None
        return WindowTree(
            session,
            number,
            window,
            self._by,
            turns=watched.turns,
            opened=self._opened,
            marked=self.workspace.marked,
        )

    def _empty_rows(self) -> list[Row]:
        watched = self.watched
        if watched.problem:
            offer = "A session that starts here opens by itself. Press d for the demo, or s for all sessions."
            return [
                *self.text_rows("", watched.problem, style=""),
                *self.text_rows("", offer, style=ACCENT),
            ]
        if watched.progress is not None or not watched.session:
            return self.text_rows("", "Loading…")
        return self.text_rows("", "This session has made no model call yet. It will show when one is made.")
