"""The Window tab: the chart, and what the selected call's prompt is made of."""

from collections.abc import Hashable

from rich.text import Text
from textual.app import ComposeResult

from ctxtop.core.base.text import one_line, short_count
from ctxtop.core.model.records import Block, SubAgent
from ctxtop.core.session.breakdown import largest_first
from ctxtop.tui.colours import Colours, spread
from ctxtop.tui.tabs.base import GoTo, OpenSubAgent, Tab
from ctxtop.tui.tabs.window_tree import ENTERED, LEFT, Group, Leaf, WindowTree
from ctxtop.tui.viewable import MEANINGS, ShowInViewer, Viewable, plain, viewable_block
from ctxtop.tui.widgets.base import Lines
from ctxtop.tui.widgets.rows import Row
from ctxtop.tui.widgets.timeline import Timeline
from ctxtop.tui.workspace import Exportable, Workspace

_LISTED_BLOCKS = 200


class CallLine(Lines):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._watched, self._marked = workspace.watched, workspace.marked

    def draw(self, width: int, colours: Colours) -> list[Text]:
        session, entry = self._watched.session, self._watched.entry
        if not session or not entry:
            return []
        line = Text.assemble(
            (f" Call {entry.number}", "bold"), f"  {'+' * (entry.growth >= 0)}{short_count(entry.growth)}  "
        )
        if entry in self._marked:
            line.append("✔ marked  ", colours.good)
        if any(each.before_call == entry.number for each in session.reader.compactions):
            line.append("↓ compacted  ", colours.warn)
        if entry.call.purpose == "summary":
            line.append("summarising  ", colours.warn)
        if arrival := entry.biggest_arrival:
            line.append(arrival.label, colours.of(arrival.category))
        time = entry.call.time
        return [spread(line, Text(f"{time.astimezone():%H:%M:%S}" if time else "", colours.dim), width - 1)]


class WindowTab(Tab):
    ACTION = "window"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.timeline, self._call_line = Timeline(self.watched), CallLine(workspace)
        self._opened: set[Hashable] = {ENTERED}
        self._shown: object = None
        self._has_chosen = False

    def compose(self) -> ComposeResult:
        yield from (self.timeline, self._call_line, self.list)

    def hints(self) -> tuple[str, ...]:
        back = ("back",) * bool(self.watched.parents)
        if not self.watched.calls:
            return (*back, *("open_demo",) * (not self.watched.session), "pick_session", "find", "index")
        return (
            *back,
            "biggest_step",
            "find",
            "pick_session",
            "read",
            "next_compaction",
            "mark",
            "export",
            "index",
        )

    def forget_session(self) -> None:
        self._opened, self._shown, self._has_chosen = {ENTERED}, None, False
        self.list.reset()

    def sync(self, cursor_on: Hashable | None = None) -> None:
        watched = self.watched
        session, entry = watched.session, watched.entry
        self.set_class(entry is None, "empty")
        self.timeline.redraw()
        self._call_line.redraw()
        if not session or not entry:
            self.list.set_rows(self._empty_rows())
            return
        tree = self._tree()
        if not self._has_chosen:  # Until the person opens something, the largest category is open.
            self._opened &= {ENTERED}
            self._opened.add(next(iter(tree.categories), ENTERED))
        self.list.set_rows(list(tree.rows(watched.subagents)), cursor_on)
        # A new call must not take away a block that the person is reading.
        reading = (
            watched.pinned is None
            and self._shown
            and isinstance(getattr(self.list.current, "item", None), Leaf)
        )
        if entry is not self._shown and not reading and (arrival := entry.biggest_arrival):
            self.post_message(
                ShowInViewer(viewable_block(session, arrival, entry.entered[arrival]), passive=True)
            )
        self._shown = entry

    def reveal(self, block: Block, viewable: Viewable | None) -> None:
        if self.watched.entry:
            self._has_chosen = True
            self._opened.update(self._tree().path_to(block))
            self._shown = self.watched.entry
            self.sync(cursor_on=block)
            self.post_message(ShowInViewer(viewable)) if viewable else self.show_current()

    def action_zoom(self) -> None:
        self.timeline.zoomed = not self.timeline.zoomed
        self.timeline.redraw()

    def viewable_for(self, row: Row) -> Viewable | None:
        session = self.watched.session
        if isinstance(row.item, Leaf) and session:
            return viewable_block(session, *row.item)
        if not isinstance(row.item, Group):
            return None
        branch, sizes, category = row.item
        blocks = largest_first(branch.blocks, sizes)[:_LISTED_BLOCKS]
        listing = "".join(f"\n{sizes[block]:>9,}  {block.label}" for block in blocks)
        lead = (
            MEANINGS[category]
            if category
            else "No longer in the window."
            if row.key == LEFT
            else "New in this call."
        )
        return plain(f"{branch.name} · {branch.tokens:,} tokens", f"{lead}\n{listing}")

    def on_timeline_picked(self, picked: Timeline.Picked) -> None:
        self.post_message(GoTo(picked.number))

    def exportable(self, row: Row) -> Exportable:
        if isinstance(row.item, Group):
            return self.exportable_blocks(row.item.branch.blocks)
        return self.exportable_blocks([row.item.block] if isinstance(row.item, Leaf) else [])

    def redraw(self) -> None:
        self.sync()

    def choose(self, row: Row) -> None:
        if isinstance(row.item, SubAgent):
            self.post_message(OpenSubAgent(row.item.location))
        elif isinstance(row.item, Leaf):
            self.show_current(full_size=True)
        else:
            self._has_chosen = True
            self._opened ^= {row.key}
            self.sync()

    def _tree(self) -> WindowTree:
        session, entry = self.watched.session, self.watched.entry
        assert session and entry
        return WindowTree(session, entry, self._opened, self.workspace.marked)

    def _empty_rows(self) -> list[Row]:
        watched = self.watched
        if watched.problem:
            offer = "A session that starts here opens by itself. Press d for the demo, or s for all sessions."
            return [
                *self.text_rows("", watched.problem, tone="none"),
                *self.text_rows("", offer, tone="accent"),
            ]
        if watched.progress is not None or not watched.session:
            return self.text_rows("", "Loading…")
        name = one_line(watched.session.location.path.name)
        return self.text_rows("", f"{name} has no model call of its own yet. It will show when one is made.")
