"""Tool output that was wasted, by command and by file.

Lines that the window already held could have been avoided. The part of a long output that a cap would have
kept out is counted apart, since the agent may have needed it. A source file or a diff read once is neither.
"""

import re
from collections import Counter, defaultdict
from typing import Literal

from msgspec import Struct

from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.records import TOOL_RESULTS, Block
from ctxtop.core.model.shell import parse_command
from ctxtop.core.model.tools import ToolKind, ToolUse
from ctxtop.core.session.session import Session

# Below this a result is a receipt, such as "file updated".
_LEAST_TOKENS = 200
# What `ctxtop run` lets through whole.
SHORT_OUTPUT_TOKENS = 1000
# A program that prints files is a row of its own from this many runs, since no one file would show it.
_HABIT_RUNS = 10
# Only the newest results are compared line by line, so that a huge session stays quick.
_COMPARED_CHARACTERS = 6 << 20
# Single lines recur by chance, in code above all.
_LINES_IN_A_ROW = 3
_LINE_NUMBER = re.compile(r"^[ \t]*(?:\d+[\t→:|-]?)?[ \t]*", re.M)
_DATA_FILE = re.compile(r"\.(log(\.\d+)?|out|output|[ct]sv|jsonl|ndjson|lock|map|min\.js)$|-lock\.\w+$", re.I)
_DIFFS = re.compile(r"(git|jj|hg) (diff|show)|gh pr diff|diff")
_FILTERABLE = (ToolKind.SHELL, ToolKind.MCP, ToolKind.WEB, ToolKind.SEARCH)

GroupKind = Literal["command", "file", "tool"]


class Waste(Struct):
    """All the results of one command, file or tool."""

    by: GroupKind
    name: str
    runs: int = 0
    total_tokens: int = 0
    held_tokens: int = 0
    """Those of `total_tokens` that are in the window at the call asked about."""
    repeated_tokens: int = 0
    excess_tokens: int = 0
    token_calls: int = 0
    """The repeated and excess tokens, times the calls that carried them."""
    repeated_usd: float = 0
    excess_usd: float = 0
    worst: Block | None = None
    """The result that wasted most."""
    worst_call: int = 0
    worst_token_calls: int = -1

    @property
    def tokens(self) -> int:
        return self.repeated_tokens + self.excess_tokens

    @property
    def cost_usd(self) -> float:
        return self.repeated_usd + self.excess_usd


def find_waste(session: Session, carrying: Carrying, job: Job) -> list[Waste]:
    """Worst first. Each result is in one group, so the figures add up."""
    results = {
        block: block.tool
        for block in carrying.blocks
        if block.tool and block.category is TOOL_RESULTS and not block.tool.writes
    }
    repeats = _repeated_shares(session, carrying, results, job)
    runs = Counter(tool.program for tool in results.values())
    groups: dict[tuple[GroupKind, str], Waste] = {}
    for block, tool in results.items():
        key = _group_of(tool, is_habit=runs[tool.program] >= _HABIT_RUNS)
        group = groups.setdefault(key, Waste(*key))
        carried = carrying.blocks[block]
        group.runs += 1
        group.total_tokens += carried.tokens
        group.held_tokens += carried.tokens if carried.left is None else 0
        repeated = round(carried.tokens * repeats.get(block, 0))
        excess = max(0, carried.tokens - repeated - SHORT_OUTPUT_TOKENS) if _could_be_filtered(tool) else 0
        if not repeated and not excess:
            continue
        token_calls = carried.token_calls * (repeated + excess) // carried.tokens
        group.repeated_tokens += repeated
        group.excess_tokens += excess
        group.token_calls += token_calls
        group.repeated_usd += carried.dollars * repeated / carried.tokens
        group.excess_usd += carried.dollars * excess / carried.tokens
        if token_calls > group.worst_token_calls:
            group.worst = block
            group.worst_call = carried.entered
            group.worst_token_calls = token_calls
    found = (group for group in groups.values() if group.tokens >= _LEAST_TOKENS)
    return sorted(found, key=lambda group: (group.cost_usd, group.token_calls), reverse=True)


def _group_of(tool: ToolUse, *, is_habit: bool) -> tuple[GroupKind, str]:
    if tool.program and (is_habit or not tool.reads):
        return "command", tool.program
    return ("file", tool.file) if tool.reads else ("tool", tool.short_name)


def _could_be_filtered(tool: ToolUse) -> bool:
    """Whether the agent needed only part of the output. It needs all of the code that it asks for."""
    if files := tool.files_read:
        return all(_DATA_FILE.search(read.path) for read in files)
    commands = [use.command for use in tool.inner or (tool,) if use.command]
    if any(_DIFFS.fullmatch(name) for command in commands for name in parse_command(command).names):
        return False
    return bool(commands) or tool.kind in _FILTERABLE


def _repeated_shares(
    session: Session, carrying: Carrying, results: dict[Block, ToolUse], job: Job
) -> dict[Block, float]:
    """The share of each result that the window already held, from the same file or command."""
    series: dict[str, list[Block]] = defaultdict(list)
    room = _COMPARED_CHARACTERS
    for block, tool in reversed(results.items()):
        if carrying.blocks[block].tokens >= _LEAST_TOKENS and room > 0:
            room -= block.size
            series[tool.file or tool.program or tool.name].append(block)
    shares = {}
    for blocks in (blocks for blocks in series.values() if len(blocks) > 1):
        job.check()
        holders: dict[tuple[str, ...], Block] = {}
        for block in reversed(blocks):
            call = carrying.blocks[block].entered
            lines = [line for line in _LINE_NUMBER.sub("", session.reader.text(block)).splitlines() if line]
            length = min(_LINES_IN_A_ROW, len(lines))
            passages = list(zip(*(lines[start:] for start in range(length)), strict=False))
            held = {
                place + offset
                for place, passage in enumerate(passages)
                if passage in holders and carrying.blocks[holders[passage]].is_held_at(call)
                for offset in range(length)
            }
            if held:
                shares[block] = sum(len(lines[place]) for place in held) / sum(map(len, lines))
            holders.update(dict.fromkeys(passages, block))
    return shares
