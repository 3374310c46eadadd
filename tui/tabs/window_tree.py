"""The rows of the Window tab: a call's window from category to tool to block, and what just changed."""

from collections import Counter
from collections.abc import Container, Hashable, Iterator
from functools import partial
from typing import NamedTuple

from rich.text import Text

from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.model.records import Block, Category, SubAgent
from ctxtop.core.session.breakdown import Branch, basis_of, by_category, by_tool, largest_first
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session
from ctxtop.tui.colours import Colours, bar, spread
from ctxtop.tui.widgets.rows import Row, note

ENTERED, LEFT, SUBAGENTS = "entered", "left", "subagents"
# Framing alone makes steps differ by about this much.
_NOTABLE_SHORTFALL = 200


class Group(NamedTuple):
    branch: Branch
    sizes: dict[Block, int]
    category: Category | None


class Leaf(NamedTuple):
    block: Block
    tokens: int


class WindowTree:
    def __init__(
        self, session: Session, entry: Entry, opened: Container[Hashable], marked: Container[Hashable]
    ) -> None:
        self._ledger, self._entry, self._opened, self._marked = session.ledger, entry, opened, marked
        self._window = session.ledger.window(entry.number)
        self.categories = by_category(self._window)
        results = self.categories.get(Category.TOOL_RESULTS)
        uses = {block.tool for block in results.blocks} if results else set()
        self._reads = Counter((use.file, use.part) for use in uses if use and use.reads)

    def path_to(self, block: Block) -> list[Hashable]:
        """The keys of the rows that must be open for a block to show."""
        branch = self.categories.get(block.category)
        tools = by_tool(block.category, branch.blocks, self._window) if branch else []
        return [block.category, *((block.category, tool.name) for tool in tools if block in tool.blocks)]

    def rows(self, subagents: list[SubAgent]) -> Iterator[Row]:
        window, entry = self._window, self._entry
        for category, branch in self.categories.items():
            yield self._group_row(category, 0, Group(branch, window, category))
            if category not in self._opened:
                continue
            tools = by_tool(category, branch.blocks, window)
            if len(tools) < 2:
                yield from self._block_rows(branch.blocks, window, 1)
                continue
            for tool in tools:
                yield self._group_row((category, tool.name), 1, Group(tool, window, category))
                if (category, tool.name) in self._opened:
                    yield from self._block_rows(tool.blocks, window, 2)
        yield note()
        for key, sizes in ((ENTERED, entry.entered), (LEFT, entry.left)):
            if sizes and entry.number > 1:
                name = f"{key.capitalize()} since call {entry.number - 1}"
                yield self._group_row(
                    key, 0, Group(Branch(name, sum(sizes.values()), list(sizes)), sizes, None)
                )
                if key in self._opened:
                    yield from self._block_rows(list(sizes), sizes, 1, key)
        if entry.shortfall > _NOTABLE_SHORTFALL:
            yield note(
                f"! {short_count(entry.shortfall)} left with no record; which blocks is inferred", "warn"
            )
        if subagents:
            arrow = "▾" if SUBAGENTS in self._opened else "▸"
            yield Row(lambda *_: Text(f"{arrow} {plural(len(subagents), 'sub-agent')}", "bold"), SUBAGENTS)
            for agent in subagents if SUBAGENTS in self._opened else ():
                yield Row(partial(_draw_subagent, agent), agent, agent)

    def _group_row(self, key: Hashable, depth: int, group: Group) -> Row:
        def draw(width: int, colours: Colours) -> Text:
            branch, category = group.branch, group.category
            colour = colours.of(category) if category else colours.dim
            name = Text.assemble("  " * depth, ("▾ " if key in self._opened else "▸ ", colour))
            name.append(branch.name, "" if depth else "bold")
            name.append(f" ×{len(branch.blocks)}" if len(branch.blocks) > 1 else "", colours.dim)
            mark = basis_of(branch.blocks, group.sizes, self._ledger, self._entry.call.model).mark
            return spread(name, self._figures(mark, branch.tokens, colour, width, colours), width)

        return Row(draw, key, group)

    def _block_rows(
        self, blocks: list[Block], sizes: dict[Block, int], depth: int, section: str = ""
    ) -> Iterator[Row]:
        for block in largest_first(blocks, sizes):
            leaf = Leaf(block, sizes[block])
            yield Row(
                partial(self._draw_block, leaf, depth, section), (section, block) if section else block, leaf
            )

    def _draw_block(self, leaf: Leaf, depth: int, section: str, width: int, colours: Colours) -> Text:
        block, tool = leaf.block, leaf.block.tool
        colour = colours.of(block.category)
        sign = "−" if section == LEFT else "+" if block in self._entry.entered else "·"
        name = Text.assemble(
            "  " * depth, ("✔ ", colours.good) if block in self._marked else (f"{sign} ", colour)
        )
        if section and block.category is Category.TOOL_CALLS:
            name.append("call: ", colours.dim)
        name.append(block.label)
        reads = self._reads[tool.file, tool.part] if tool and block.category is Category.TOOL_RESULTS else 0
        flag = (
            ("failed ", colours.bad)
            if block.failed
            else (f"read {reads}× " if reads > 1 else "", colours.warn)
        )
        mark = self._ledger.basis(block, self._entry.call.model).mark
        return spread(
            name, Text.assemble(flag, self._figures(mark, leaf.tokens, colour, width, colours)), width
        )

    def _figures(self, mark: str, tokens: int, colour: str, width: int, colours: Colours) -> Text:
        share = tokens / self._entry.prompt_tokens
        percent = "" if share > 1 else f"{share:.0%}" if share >= 0.005 else "<1%"
        return Text.assemble(
            f"{mark + short_count(tokens):>7}",
            (f" {percent:>4} ", colours.dim),
            bar(share, width // 7, colour),
        )


def _draw_subagent(agent: SubAgent, width: int, colours: Colours) -> Text:
    return spread(Text(f"  → {one_line(agent.title)}"), Text("enter opens", colours.dim), width)
