"""`report` in sentences and tables."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ctxtop.core.analysis.costs.money import money
from ctxtop.core.analysis.turns import Turn, Turns
from ctxtop.core.base.text import byte_size, one_line, plural, short_count
from ctxtop.core.model.records import Block, Category, Prompt
from ctxtop.core.session.breakdown import (
    Group,
    Grouping,
    Sizes,
    basis_of,
    by_category,
    group_window,
    largest_first,
    prompt_label,
    text_counts,
)
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session
from ctxtop.core.views.layout import Section, fit_label, table
from ctxtop.core.views.report import block_label, group_facts, group_label

if TYPE_CHECKING:
    from ctxtop.core.search.engine import Source

# The person's prompts, each with what it added and cost.


def turn_figures(turn: Turn) -> str:
    """`+52K · $4.10`."""
    cost = "" if turn.cost_usd is None else f" · {money(turn.cost_usd)}"
    return f"+{short_count(turn.added_tokens)}{cost}"


def prompts_section(title: str, turns: Sequence[Turn], most: int | None) -> Section:
    """The prompts in order. Where there are more than `most`, those that added most."""
    largest = set(sorted(turns, key=lambda turn: turn.added_tokens, reverse=True)[:most])
    shown = [turn for turn in turns if turn in largest]
    rest = [turn for turn in turns if turn not in largest]
    added = short_count(sum(turn.added_tokens for turn in rest))
    return table(
        title,
        [">#", ">Added", ">Cost", ">Calls", "Prompt"],
        (
            [
                str(turn.number),
                f"+{short_count(turn.added_tokens)}",
                money(turn.cost_usd),
                f"{turn.calls:,}",
                one_line(prompt_label(turn.prompt), 80),
            ]
            for turn in shown
        ),
        notes=[f"{plural(len(rest), 'smaller prompt')} added {added}."] if rest else [],
        subjects=(turn.prompt for turn in shown),
    )


# The sections.

_LABEL_WIDTH = 70
_BLOCK_WIDTH = 120
_MOST_PROMPTS = 20
_CAUSES = 3
_COLUMNS = {
    "Prefix": (Category.SYSTEM, Category.TOOL_DEFINITIONS, Category.UNRECORDED_PREFIX, Category.INSTRUCTIONS),
    "Talk": (Category.SUMMARY, Category.USER, Category.ASSISTANT, Category.THINKING, Category.IMAGES),
    "Tools": (Category.TOOL_CALLS, Category.TOOL_RESULTS),
    "Unexpl.": (Category.UNEXPLAINED,),
}


def summary_sections(session: Session, turns: Turns, every_call: bool) -> list[Section]:
    """The prompts first, then what fills the window now and what caused it."""
    reader = session.reader
    entries = session.ledger.entries
    facts = [plural(len(turns.turns), "prompt"), plural(len(entries), "call")]
    if reader.compactions:
        facts.append(plural(len(reader.compactions), "compaction"))
    facts.append(f"peak {session.ledger.peak:,} tokens")
    if turns.cost_usd is not None:
        facts.append(money(turns.cost_usd))
    title = f"{reader.title} session {reader.id}: {', '.join(facts)}"
    if not entries:
        return [
            Section(title),
            *group_sections(session, None, Grouping.CATEGORY, by_category(session.window_now()), ()),
        ]
    sections = [prompts_section(title, turns.turns, None if every_call else _MOST_PROMPTS)]
    if every_call:
        sections.append(_calls_section(session))
    sections.append(_window_section(session, entries[-1]))
    if (causes := _causes_section(session, entries[-1])).rows:
        sections.append(causes)
    if subagents := reader.subagents():
        rows = ([one_line(agent.title, 50), str(agent.location)] for agent in subagents)
        sections.append(table("Sub-agents", ["Task", "Session"], rows))
    return sections


def call_sections(session: Session, entry: Entry) -> list[Section]:
    """One call's blocks, and those that had just left."""
    sections = [_blocks_section(session, entry)]
    inferred = f"{entry.shortfall:,} tokens left with no record; which blocks they came from is inferred."
    if entry.left or entry.shortfall:
        sections.append(
            table(
                f"Left since the call before: {plural(len(entry.left), 'block')}",
                [">Tokens", "Block"],
                (
                    [f"{entry.left[block]:,}", _block_name(session, block)]
                    for block in largest_first(entry.left)
                ),
                notes=[inferred] if entry.shortfall else [],
            )
        )
    return sections


def group_sections(
    session: Session, entry: Entry | None, by: Grouping, groups: Sequence[Group], turns: Sequence[Turn]
) -> list[Section]:
    """With no `entry`, the groups are of the window that the session's first call will see."""
    if not groups:
        return [Section("The session has made no call yet.")]
    total = sum(group.tokens for group in groups)
    by_prompt = {turn.prompt: turn for turn in turns}
    rows = []
    for group in groups:
        row = _figures(session, entry, group, total)
        if by is Grouping.PROMPT:
            turn = by_prompt.get(group.cause) if isinstance(group.cause, Prompt) else None
            row += (
                [str(turn.number), f"+{short_count(turn.added_tokens)}", money(turn.cost_usd)]
                if turn
                else ["", "", ""]
            )
        rows.append([*row, _name(session, group, by)])
    extra = [">#", ">Added", ">Cost"] if by is Grouping.PROMPT else []
    inherited = (
        f", after {plural(len(session.reader.calls), 'inherited call')}" if session.reader.calls else ""
    )
    size = f"Call {entry.number}: {total:,}" if entry else f"Before its first call{inherited}: ~{total:,}"
    title = f"{size} tokens, by {by}"
    return [table(title, [">Tokens", ">Share", *extra, by.capitalize()], rows)]


def _name(session: Session, group: Group, by: Grouping) -> str:
    name = fit_label(group_label(session, group, by), _LABEL_WIDTH)
    if isinstance(group.cause, Category):
        return name if by is Grouping.CATEGORY else f"({name})"
    return f"{name}  {group_facts(group, by)}".rstrip()


def _block_name(session: Session, block: Block) -> str:
    return fit_label(block_label(session, block), _BLOCK_WIDTH)


def _figures(session: Session, entry: Entry | None, group: Group, total: int) -> list[str]:
    mark = basis_of(group.sizes, session, entry.call.model if entry else session.model).mark
    return [f"{mark}{group.tokens:,}", f"{group.tokens / max(1, total):.0%}"]


def _causes_section(session: Session, entry: Entry) -> Section:
    window = session.ledger.window(entry.number)
    rows = []
    for by in (Grouping.COMMAND, Grouping.FILE):
        groups = group_window(session, entry.number, window, by)
        causes = [group for group in groups if not isinstance(group.cause, Category)]
        for group in causes[:_CAUSES]:
            rows.append(
                [*_figures(session, entry, group, entry.prompt_tokens), by, _name(session, group, by)]
            )
    more = "`--by prompt`, `--by command` and `--by file` list every cause, and `--calls` every call."
    return table("Largest causes", [">Tokens", ">Share", "Kind", "What"], rows, notes=[more])


def _window_section(session: Session, entry: Entry) -> Section:
    groups = by_category(session.ledger.window(entry.number))
    rows = [[*_figures_and_basis(session, entry, group), group.label] for group in groups]
    return table(_call_title(entry), [">Tokens", ">Share", "Basis", "What"], rows)


def _blocks_section(session: Session, entry: Entry) -> Section:
    """Each category with its blocks, and their exact counts where the model's tokenizer gives them."""
    model = entry.call.model
    window = session.ledger.window(entry.number)
    counts = text_counts(session, window, model)
    rows = []
    for group in by_category(window):
        rows.append([*_figures_and_basis(session, entry, group), "", group.label])
        for block in largest_first(group.sizes):
            basis = session.ledger.basis(block, model)
            counted = f"{counts[block]:,}" if block in counts else ""
            name = f"{'+' if block in entry.entered else ' '} {_block_name(session, block)}"
            rows.append([f"{basis.mark}{window[block]:,}", "", basis, counted, name])
    headings = [">Tokens", ">Share", "Basis", ">Text", "What (+ is new in this call)"]
    if counts:
        note = "Text is the exact count of a block's text alone, without the provider's framing."
        return table(_call_title(entry), headings, rows, notes=[note])
    text_column = headings.index(">Text")
    for row in (headings, *rows):
        del row[text_column]
    return table(_call_title(entry), headings, rows)


def _figures_and_basis(session: Session, entry: Entry, group: Group) -> list[str]:
    basis = basis_of(group.sizes, session, entry.call.model)
    return [*_figures(session, entry, group, entry.prompt_tokens), basis]


def _call_title(entry: Entry) -> str:
    model = one_line(entry.call.model)
    return f"Call {entry.number} to {model}: {entry.prompt_tokens:,} tokens ({entry.growth:+,})"


def _calls_section(session: Session) -> Section:
    compacted = {compaction.before_call for compaction in session.reader.compactions}

    def row(entry: Entry) -> list[str]:
        totals = (sum(entry.composition[category] for category in group) for group in _COLUMNS.values())
        arrival = entry.biggest_arrival
        name = fit_label(block_label(session, arrival), _LABEL_WIDTH) if arrival else ""
        if entry.number in compacted:
            name = f"[compacted] {name}"
        elif entry.call.purpose == "summary":
            name = f"[summarising] {name}"
        return [
            str(entry.number),
            f"{entry.prompt_tokens:,}",
            f"{entry.growth:+,}",
            *(f"~{short_count(total)}" if total else "-" for total in totals),
            name,
        ]

    headings = [">Call", ">Prompt", ">Change", *(f">{name}" for name in _COLUMNS), "Largest arrival"]
    return table("Calls", headings, map(row, session.ledger.entries))


# What the app shows under the prompts, and until something is searched for.


def session_overview(session: Session, calls: int, next_window: Sizes, rows: int) -> list[Section]:
    """What the last compaction took, or the next would, in about `rows` rows."""
    most = max(2, min(rows, 10))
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
            _largest_blocks_section(session, title, {b: size for b, size in left.items() if b.size}, most)
        ]
    results = {b: tokens for b, tokens in ledger.window(calls).items() if b.category is Category.TOOL_RESULTS}
    title = "Largest results, which a compaction would drop"
    return [_largest_blocks_section(session, title, results, most)] if results else []


def stored_section(sources: "Sequence[Source]") -> Section:
    """How much is stored, and the newest of it."""
    if not sources:
        return Section("Nothing is stored", notes=("i indexes a file, a folder or this session's results.",))
    newest = sorted(sources, key=lambda source: source.indexed_at, reverse=True)[:3]
    size = byte_size(sum(source.size for source in sources))
    rows = ([byte_size(source.size), source.label] for source in newest)
    return table(f"Stored: {plural(len(sources), 'source')}, {size}", [">", ""], rows, subjects=newest)


def _largest_blocks_section(session: Session, title: str, sizes: Sizes, most: int) -> Section:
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
