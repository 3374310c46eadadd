"""What the app shows beside the chart until something is searched for."""

from collections import defaultdict
from collections.abc import Sequence

from ctxtop.core.analysis.turns import Turn
from ctxtop.core.base.text import byte_size, plural, short_count
from ctxtop.core.model.records import Block, Category
from ctxtop.core.search.engine import Source
from ctxtop.core.session.breakdown import Sizes, largest_first
from ctxtop.core.session.session import Session
from ctxtop.core.views.layout import Section, table
from ctxtop.core.views.report import block_label
from ctxtop.core.views.turns import prompts_section


def session_overview(
    session: Session, calls: int, next_window: Sizes, turns: Sequence[Turn], rows: int
) -> list[Section]:
    """The prompts that added most, and what the last compaction took or the next would. About `rows` rows."""
    most_prompts = min(len(turns), max(3, rows * 3 // 5), 10)
    most = max(2, min(rows - most_prompts, 10))
    sections = [prompts_section("Your prompts", turns, most_prompts)] if turns else []
    ledger = session.ledger
    compacted_at = max(
        (c.before_call for c in session.reader.compactions if c.before_call <= calls), default=0
    )
    if next_window:
        left = {block: tokens for block, tokens in ledger.window(calls).items() if block not in next_window}
    else:
        left = ledger.entry(compacted_at).left if compacted_at else {}
    if left:
        when = "just now" if next_window else f"at call {compacted_at}"
        title = f"Left the window {when}: {short_count(sum(left.values()))}, still searchable"
        return [
            *sections,
            _blocks_section(session, title, {b: size for b, size in left.items() if b.size}, most),
        ]
    results = {b: tokens for b, tokens in ledger.window(calls).items() if b.category is Category.TOOL_RESULTS}
    title = "Largest results, which a compaction would drop"
    return [*sections, _blocks_section(session, title, results, most)] if results else sections


def stored_section(sources: Sequence[Source]) -> Section:
    """How much is stored, and the newest of it."""
    if not sources:
        return Section("Nothing is stored", notes=("i indexes a file, a folder or this session's results.",))
    newest = sorted(sources, key=lambda source: source.indexed_at, reverse=True)[:3]
    size = byte_size(sum(source.size for source in sources))
    rows = ([byte_size(source.size), source.label] for source in newest)
    return table(f"Stored: {plural(len(sources), 'source')}, {size}", [">", ""], rows, subjects=newest)


def _blocks_section(session: Session, title: str, sizes: Sizes, most: int) -> Section:
    """Blocks of one name, such as the runs of one command, share a row."""
    alike = defaultdict[object, list[Block]](list)
    for block in largest_first(sizes):
        alike[block.category, (block.tool.name, block.tool.subject) if block.tool else block.name].append(
            block
        )
    groups = sorted(alike.values(), key=lambda blocks: -sum(map(sizes.__getitem__, blocks)))[:most]
    rows = (
        [
            short_count(sum(map(sizes.__getitem__, blocks))),
            f"×{len(blocks)}" if len(blocks) > 1 else "",
            ("call: " if blocks[0].category is Category.TOOL_CALLS else "") + block_label(session, blocks[0]),
        ]
        for blocks in groups
    )
    return table(title, [">", ">", ""], rows, subjects=(blocks[0] for blocks in groups))
