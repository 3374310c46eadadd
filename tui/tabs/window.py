"""The Window tab: the chart, and what the selected call's prompt is made of."""

import bisect
from collections import Counter
from collections.abc import Container, Hashable, Iterator, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

from textual.app import ComposeResult
from textual.content import Content

from ctxtop.core.api.causes import (
    Group,
    Grouping,
    Sizes,
    Turn,
    basis_of,
    composition_of,
    group_window,
    largest_first,
    prompt_label,
    subgroups,
)
from ctxtop.core.api.session import Entry, Session
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.model.listing import SubAgent
from ctxtop.core.model.records import Block, Category, Prompt
from ctxtop.core.views.layout import fit_label, fit_path
from ctxtop.core.views.report import block_label, group_facts, group_label
from ctxtop.core.views.report_tables import turn_figures
from ctxtop.tui.colours import ACCENT, BAD, DIM, GOOD, WARN, colour_of, legend_lines, spread, stacked_bar
from ctxtop.tui.messages import ShowInViewer, Visit
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.tabs.prompts import PromptStrip
from ctxtop.tui.viewable import MEANINGS, Viewable, viewable_block
from ctxtop.tui.widgets.base import Lines
from ctxtop.tui.widgets.chart import Chart
from ctxtop.tui.widgets.rows import Row, choice_line, next_choice, note
from ctxtop.tui.workspace import Workspace, first_call

# The rows of the Window tab: a window from group to block, its largest causes, and what just changed.

ENTERED = "entered"
LEFT = "left"
SUBAGENTS = "subagents"
SMALLER = "smaller"
# Framing alone makes steps differ by about this much.
_NOTABLE_SHORTFALL = 200
_TOOL_TRAFFIC = (Category.TOOL_CALLS, Category.TOOL_RESULTS)
_SMALL_SHARE = 0.01
_NEVER_FOLDED = 2
_CAUSE_KINDS = (Grouping.PROMPT, Grouping.COMMAND, Grouping.FILE)

Key = tuple[Hashable, ...]
"""A row's place in the tree: the keys of the rows above it, and its own."""


class Leaf(NamedTuple):
    block: Block
    tokens: int


class LargestCause(NamedTuple):
    by: Grouping
    group: Group


class WindowTree:
    def __init__(
        self,
        session: Session,
        number: int,
        window: Sizes,
        by: Grouping,
        *,
        turns: Sequence[Turn],
        opened: Container[Hashable],
        marked: Container[Hashable],
    ) -> None:
        """`number` may be that of the call still to be made."""
        self._session = session
        self._number = number
        self._window = window
        self._by = by
        self._turns = turns
        self._opened = opened
        self._marked = marked
        entries = session.ledger.entries
        self._entry = entries[number - 1] if number <= len(entries) else None
        self._model = self._entry.call.model if self._entry else session.model
        self._total = max(1, sum(window.values()))
        self.groups = group_window(session, number, window, by)
        self._longest_bar = max(self.groups[0].tokens, self._total // 3)

    def path_to(self, block: Block) -> tuple[list[Key], Key]:
        """The keys of the rows that must be open for a block to show, and the key of its own row."""
        path: list[Key] = []
        key: Key = ()
        level = self.groups
        if self._by is Grouping.CATEGORY and not any(
            block in sibling.sizes for sibling in level[:_NEVER_FOLDED]
        ):
            path.append((SMALLER,))  # A low screen folds large categories too.
        while group := next((sibling for sibling in level if block in sibling.sizes), None):
            if self._is_small(group.tokens, key):
                path.append((*key, SMALLER))
            key = (*key, group.cause)
            path.append(key)
            level = subgroups(group) if len(key) == 1 else []
        if self._window.get(block, 0) < _SMALL_SHARE * self._total:
            path.append((*key, SMALLER))
        return path, (*key, block)

    def rows(self, subagents: Sequence[SubAgent], width: int, height: int, preview: bool) -> list[Row]:
        """With `preview`, the largest category that has causes to show is open, as far as there is room."""
        if self._by is Grouping.CATEGORY:
            causes = list(self._cause_rows())
            rows = self._category_rows(width, height - len(causes))
            if causes and len(rows) + len(causes) < height:
                causes.insert(0, note("Largest causes · r regroups"))
            if causes and len(rows) + len(causes) + 4 < height:
                causes.insert(0, note())
            rows += causes
        else:
            categories = [category for category, tokens in composition_of(self._window).items() if tokens]
            choice = Row(partial(choice_line, "By", list(Grouping), self._by, "r"))
            rows = [*_legend(categories, width), choice, *self._level(self.groups, ())]
        rows += self._subagent_rows(subagents)
        spare = min(height - len(rows) - 3, 10)
        if preview and self._by is Grouping.CATEGORY and spare > 1:
            for place, row in enumerate(rows):
                if isinstance(row.item, Group) and (row.item.cause in _TOOL_TRAFFIC or subgroups(row.item)):
                    rows[place : place + 1] = self._group_rows(row.item, (), most=spare)
                    break
        return [*rows, *self._change_rows()]

    # The parts of the list.

    def _category_rows(self, width: int, room: int) -> list[Row]:
        """Every category is named in its colour, on a row of its own or else under the folded one."""
        groups = self.groups
        own = sum(not self._is_small(group.tokens, ()) for group in groups)
        if own >= len(groups) - 1 and len(groups) <= room:
            return list(self._level(groups, ()))
        while True:
            legend = list(_legend([c for g in groups[own:] if isinstance(c := g.cause, Category)], width, 2))
            if own + 1 + len(legend) <= room or own <= _NEVER_FOLDED:
                break
            own -= 1
        return [*self._level(groups, (), own + 1), *([] if (SMALLER,) in self._opened else legend)]

    def _cause_rows(self) -> Iterator[Row]:
        for by in _CAUSE_KINDS:
            groups = group_window(self._session, self._number, self._window, by)
            group = next(
                (candidate for candidate in groups if not isinstance(candidate.cause, Category)), None
            )
            if group and not self._is_small(group.tokens, ()):
                lead = Content.styled(f"{by.capitalize():<8}", DIM)
                yield Row(partial(self._draw_group, group, by, lead, ""), by, LargestCause(by, group))

    def _subagent_rows(self, subagents: Sequence[SubAgent]) -> Iterator[Row]:
        if not subagents:
            return
        is_open = (SUBAGENTS,) in self._opened
        heading = f"{_arrow(is_open)}{plural(len(subagents), 'sub-agent')}"
        newest = "" if is_open else f"  {one_line(subagents[-1].title)}"
        yield Row(Content.assemble((heading, "bold"), (newest, DIM)), (SUBAGENTS,))
        for agent in subagents if is_open else ():
            yield Row(partial(_draw_subagent, agent), agent, agent)

    def _change_rows(self) -> Iterator[Row]:
        entry = self._entry
        if entry is None or entry.number == 1:
            return
        yield note()
        for name, sizes in ((ENTERED, entry.entered), (LEFT, entry.left)):
            if sizes:
                yield self._bundle_row(
                    f"{name.capitalize()} since call {entry.number - 1}", sizes, (name,), "bold"
                )
                if (name,) in self._opened:
                    yield from self._level(_leaves(sizes), (name,))
        if entry.shortfall > _NOTABLE_SHORTFALL:
            yield note(
                f"! {short_count(entry.shortfall)} left with no record; which blocks is inferred", WARN
            )

    # Walking down the tree.

    def _level(self, items: Sequence[Group | Leaf], parent: Key, most: int | None = None) -> Iterator[Row]:
        """At most `most` rows, the last of which holds the small items."""
        shown = sum(not self._is_small(item.tokens, parent) for item in items)
        if most is not None and len(items) > most:
            shown = min(shown, most - 1)
        elif shown == 0 or shown == len(items) - 1:  # Folding would hide everything, or save nothing.
            shown = len(items)
        yield from self._item_rows(items[:shown], parent)
        if rest := items[shown:]:
            key = (*parent, SMALLER)
            sizes = Counter[Block]()
            for item in rest:
                sizes.update(item.sizes if isinstance(item, Group) else {item.block: item.tokens})
            kind = "under 1%" if self._is_small(rest[0].tokens, parent) else "more"
            yield self._bundle_row(f"{len(rest):,} {kind}", sizes, key, DIM)
            if key in self._opened:
                yield from self._item_rows(rest, parent)

    def _item_rows(self, items: Sequence[Group | Leaf], parent: Key) -> Iterator[Row]:
        for item in items:
            if isinstance(item, Group):
                yield from self._group_rows(item, parent)
            else:
                yield Row(partial(self._draw_leaf, item, parent), (*parent, item.block), item)

    def _group_rows(self, group: Group, parent: Key, most: int | None = None) -> Iterator[Row]:
        """With `most`, the group is shown open with at most that many rows below it."""
        key = (*parent, group.cause)
        is_open = key in self._opened or most is not None
        lead = Content.styled("  " * len(parent) + _arrow(is_open), DIM)
        if isinstance(group.cause, Category):
            lead = lead.append_text("■ ", colour_of(group.cause))
        by = Grouping.COMMAND if parent else self._by
        # Among causes, what has none stands back.
        is_bold = not parent and (by is Grouping.CATEGORY or not isinstance(group.cause, Category))
        style = "bold" if is_bold else ""
        yield Row(partial(self._draw_group, group, by, lead, style), key, group)
        if is_open:
            yield from self._level(([] if parent else subgroups(group)) or _leaves(group.sizes), key, most)

    def _bundle_row(self, name: str, sizes: Sizes, key: Key, style: str) -> Row:
        """A row for blocks that share no cause: the small ones, or those that came or went."""
        label = Content.assemble(("  " * (len(key) - 1) + _arrow(key in self._opened), DIM), (name, style))
        group = Group(name, sum(sizes.values()), sizes)
        return Row(lambda width: spread(label, self._figures(sizes, width), width), key, group)

    def _is_small(self, tokens: int, parent: Key) -> bool:
        return parent != (ENTERED,) and tokens < _SMALL_SHARE * self._total

    def _turn_of(self, prompt: Prompt) -> Turn | None:
        start = bisect.bisect_left(self._turns, prompt.first_call, key=first_call)
        end = bisect.bisect_right(self._turns, prompt.first_call, key=first_call)
        return next((turn for turn in self._turns[start:end] if turn.prompt is prompt), None)

    @cached_property
    def _reads(self) -> Counter[tuple[str, str]]:
        uses = {block.tool for block in self._window if block.category is Category.TOOL_RESULTS}
        return Counter((use.file, use.part) for use in uses if use and use.reads)

    # Drawing one row.

    def _draw_group(self, group: Group, by: Grouping, lead: Content, style: str, width: int) -> Content:
        facts = group_facts(group, by)
        figures = self._figures(group.sizes, width)
        if isinstance(group.cause, Prompt) and (turn := self._turn_of(group.cause)):
            lead = lead.append_text(f"{turn.number} ", colour_of(Category.USER))
            facts = turn_figures(turn) if width > 70 and self._by is Grouping.PROMPT else ""
        room = width - figures.cell_length - lead.cell_length - 2
        label = group_label(self._session, group, by)
        fit = fit_path if by is Grouping.FILE else fit_label
        shortest = len(label.rpartition("/")[2]) + 2 if by is Grouping.FILE else min(len(label), 24)
        if room - len(facts) < shortest:
            facts = ""
        name = Content.assemble(lead, (fit(label, room - len(facts)), style), (f" {facts}".rstrip(), DIM))
        return spread(name, figures, width)

    def _draw_leaf(self, leaf: Leaf, parent: Key, width: int) -> Content:
        block = leaf.block
        tool = leaf.block.tool
        is_new = self._entry is not None and block in self._entry.entered
        sign = "+" if is_new else "·"
        if parent == (LEFT,):
            sign = "−"
        mark = ("✔ ", GOOD) if block in self._marked else (f"{sign} ", colour_of(block.category))
        name = Content.assemble("  " * len(parent), mark)
        if block.category is Category.TOOL_CALLS and parent[0] is not Category.TOOL_CALLS:
            name = name.append_text("call: ", DIM)
        reads = self._reads[tool.file, tool.part] if tool and block.category is Category.TOOL_RESULTS else 0
        figures = self._figures({block: leaf.tokens}, width)
        if block.failed:
            figures = Content.assemble(("failed", BAD), figures)
        elif reads > 1:
            figures = Content.assemble((f"read {reads}×", WARN), figures)
        room = width - figures.cell_length - name.cell_length - 1
        return spread(name.append(fit_label(block_label(self._session, block), room)), figures, width)

    def _figures(self, sizes: Sizes, width: int) -> Content:
        total = sum(sizes.values())
        share = total / self._total
        mark = basis_of(sizes, self._session, self._model).mark
        percent = f"{share:.0%}" if share >= 0.005 else "<1%"
        if share > 1:
            percent = ""
        return Content.assemble(
            f"{mark + short_count(total):>7}",
            (f" {percent:>4} ", DIM),
            stacked_bar(composition_of(sizes), self._longest_bar, width // 7),
        )


def _leaves(sizes: Sizes) -> list[Leaf]:
    return sorted(map(Leaf._make, sizes.items()), key=lambda leaf: leaf.tokens, reverse=True)


def _arrow(is_open: bool) -> str:
    return "▾ " if is_open else "▸ "


def _legend(categories: Sequence[Category], width: int, indent: int = 0) -> Iterator[Row]:
    return (Row(line.pad_left(indent)) for line in legend_lines(categories, width - 2 - indent))


def _draw_subagent(agent: SubAgent, width: int) -> Content:
    return spread(Content(f"  → {one_line(agent.title)}"), Content.styled("enter opens", DIM), width)


# The tab.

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
        self._prompts = PromptStrip(self.watched)
        self._by = Grouping.CATEGORY
        self._opened: set[Hashable] = {(ENTERED,)}
        self._shown: object = None
        self._has_chosen = False

    def compose(self) -> ComposeResult:
        yield from (self.chart, self._call_line, self.list, self._prompts)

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
        self._prompts.styles.height = 1 + len(watched.turns)
        self._prompts.redraw()
        if not session or not (tree := self._tree()):
            self.list.set_rows(self._empty_rows())
            return
        width, height = self.list.size
        rows = tree.rows(watched.subagents, width, height, preview=not self._has_chosen)
        self.list.set_rows(
            [*rows, *self.text_rows(*(f"! {caveat}" for caveat in session.caveats()))], cursor_on
        )
        if entry and entry is not self._shown and watched.selected:
            self._show_arrival(session, entry)
        self._shown = entry

    def _show_arrival(self, session: Session, entry: Entry) -> None:
        """Puts the largest text that came in with the call in the viewer, or closes it if none did."""
        block = next((block for block in largest_first(entry.entered) if block.size), None)
        viewable = viewable_block(session, block, entry.entered[block]) if block else None
        self.post_message(ShowInViewer(viewable, passive=True))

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

        return Viewable(f"{fit_label(item.label, 50)} · {item.tokens:,} tokens", load)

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
            offer = "A session that starts here opens by itself. Press D for the demo, or s for all sessions."
            return [
                *self.text_rows("", watched.problem, style=""),
                *self.text_rows("", offer, style=ACCENT),
            ]
        if watched.progress is not None or not watched.session:
            return self.text_rows("", "Loading…")
        return self.text_rows("", "This session has made no model call yet. It will show when one is made.")
