"""Results that cost more than they had to, ranked by tokens times the calls that carried them."""

import os
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.model.records import Block, Category, ToolUse

LARGE_TOKENS = 4000
# Below this a result is a receipt, such as "file updated".
LEAST_TOKENS = 200


@dataclass(frozen=True, slots=True)
class Waste:
    kind: Literal["large", "repeated", "superseded"]
    block: Block
    call: int
    """The first call that carried it."""
    tokens: int
    calls: int
    """The calls on which it was waste: for a superseded read, those since."""
    token_calls: int
    cost_usd: float | None
    why: str

    @property
    def label(self) -> str:
        return self.block.label


def file_of(tool: ToolUse, cwd: str) -> str:
    """One name for a file, whether a tool was given its whole path or not."""
    return os.path.normpath(os.path.join(cwd, tool.file)) if tool.file else ""


def find_waste(carrying: Carrying, cwd: str) -> tuple[Waste, ...]:
    """Each result is listed once, so the figures add up."""
    repeated, superseded = _rereads(carrying, cwd)
    found = []
    for block, carried in carrying.blocks.items():
        if block.category is Category.TOOL_DEFINITIONS or carried.tokens < LEAST_TOKENS:
            continue
        calls, token_calls, dollars = carried.calls, carried.token_calls, carried.dollars
        since, how = superseded.get(block, (0, ""))
        kind: Literal["large", "repeated", "superseded"]
        if block in repeated:
            kind, why = "repeated", f"same as at call {repeated[block]}"
        elif carried.tokens >= LARGE_TOKENS:
            kind, why = "large", f"large, and {how} at call {since}" if since else "large"
        elif since:
            kind, why = "superseded", f"{how} at call {since}"
            calls = min(calls, (carried.left or carrying.number + 1) - since)
            token_calls, dollars = carried.tokens * calls, carrying.cost_since(carried, since)
        else:
            continue
        cost = dollars if carrying.priced else None
        found.append(Waste(kind, block, carried.entered, carried.tokens, calls, token_calls, cost, why))
    return tuple(sorted(found, key=lambda waste: waste.token_calls, reverse=True))


def _rereads(carrying: Carrying, cwd: str) -> tuple[dict[Block, int], dict[Block, tuple[int, str]]]:
    """Reads whose text the window already held, and reads that a later step made out of date."""
    repeated: dict[Block, int] = {}
    superseded: dict[Block, tuple[int, str]] = {}
    current: dict[str, dict[str, Block]] = defaultdict(dict)  # By file, then by the part that was read.

    def is_held(block: Block, call: int) -> bool:
        return (carrying.blocks[block].left or call + 1) > call

    def supersede(blocks: list[Block], call: int, how: str) -> None:
        superseded.update({block: (call, how) for block in blocks if is_held(block, call)})

    for block, carried in carrying.blocks.items():
        tool, call = block.tool, carried.entered
        if not tool or not tool.file or block.failed or block.category is Category.TOOL_DEFINITIONS:
            continue
        reads = current[file_of(tool, cwd)]
        if tool.writes:
            supersede(list(reads.values()), call, "edited")
            reads.clear()
        elif tool.reads and carried.tokens >= LEAST_TOKENS:
            earlier = reads.get(tool.part)
            if earlier and earlier.tool and tool.id and earlier.tool.id == tool.id:
                continue  # Another piece of the same result.
            same = earlier and (earlier.shape, earlier.pixels) == (block.shape, block.pixels)
            if earlier and same and is_held(earlier, call):
                repeated[block] = carrying.blocks[earlier].entered
                continue
            stale = [part for part in reads if part == tool.part or not tool.part]
            supersede([reads.pop(part) for part in stale], call, "read again")
            reads[tool.part] = block
    return repeated, superseded
