"""A call's window as a tree from category to tool to block, largest first."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tokens.counting import Basis
from ctxtop.core.session.ledger import Ledger

# A total keeps the standing of its parts unless more than this share of it is less well known.
_NEGLIGIBLE = 0.05


class Branch(NamedTuple):
    """A category, or one tool or server within it."""

    name: str
    tokens: int
    blocks: list[Block]


def by_category(window: dict[Block, int]) -> dict[Category, Branch]:
    branches = _grouped(list(window), window, lambda block: block.category)
    return {Category(branch.name): branch._replace(name=Category(branch.name).label) for branch in branches}


def by_tool(category: Category, blocks: list[Block], window: dict[Block, int]) -> list[Branch]:
    """Calls and results go by tool, and definitions by server. Other categories have no such level."""
    if category is Category.TOOL_DEFINITIONS:
        branches = _grouped(blocks, window, lambda block: (block.tool and block.tool.server) or "Built in")
    elif category in (Category.TOOL_CALLS, Category.TOOL_RESULTS):
        branches = _grouped(blocks, window, lambda block: block.tool.short_name if block.tool else "Other")
    else:
        return []
    return [branch._replace(name=one_line(branch.name)) for branch in branches]


def largest_first(blocks: list[Block], window: dict[Block, int]) -> list[Block]:
    return sorted(blocks, key=window.__getitem__, reverse=True)


def basis_of(blocks: list[Block], window: dict[Block, int], ledger: Ledger, model: str) -> Basis:
    tokens = dict.fromkeys(Basis, 0)
    for block in blocks:
        tokens[ledger.basis(block, model)] += window[block]
    floor = _NEGLIGIBLE * sum(tokens.values())
    return next(
        (basis for basis in (Basis.ESTIMATED, Basis.COUNTED) if tokens[basis] > floor), Basis.MEASURED
    )


def _grouped(blocks: list[Block], window: dict[Block, int], key: Callable[[Block], str]) -> list[Branch]:
    groups = defaultdict(list)
    for block in blocks:
        groups[key(block)].append(block)
    branches = (Branch(name, sum(map(window.__getitem__, group)), group) for name, group in groups.items())
    return sorted(branches, key=lambda branch: branch.tokens, reverse=True)
