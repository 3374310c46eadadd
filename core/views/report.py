"""What `report` gives: every call's composition, one call's blocks, or a window in groups."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from ctxtop.core.base.document import Document
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.model.records import Block, Category, Prompt
from ctxtop.core.model.tokens.counting import Basis
from ctxtop.core.session.breakdown import (
    Group,
    Grouping,
    Sizes,
    basis_of,
    composition_of,
    largest_first,
    prompt_label,
    text_counts,
)
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session
from ctxtop.core.views.layout import relative

if TYPE_CHECKING:
    from ctxtop.core.analysis.turns import Turn


class ReportedBlock(Struct):
    category: Category
    label: str
    tool: str | None
    tokens: int
    basis: Basis
    byte_offset: int | None
    text_tokens: int | None
    """Its text alone by the model's own tokenizer, without the provider's framing. For OpenAI's models."""


class ReportedCall(Struct, omit_defaults=True, gc=False):
    number: int
    purpose: Literal["work", "summary"]
    model: str
    time: str
    prompt_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    left_unrecorded_tokens: int
    composition: dict[Category, int]
    usage_reported: bool
    """False where the provider's count is not on record, and `prompt_tokens` is ctxtop's own."""
    counted_prompt_tokens: int | None = None
    """ctxtop's own count, where the whole request is on record."""
    blocks: list[ReportedBlock] | None = None
    """This and the next two are given when one call is asked for."""
    entered: list[ReportedBlock] | None = None
    left: list[ReportedBlock] | None = None


class ReportedCompaction(Struct):
    before_call: int
    automatic: bool | None
    tokens_before: int


class ReportedSubAgent(Struct):
    title: str
    path: str


class Report(Document):
    agent: str
    id: str
    path: str
    calls: list[ReportedCall]
    compactions: list[ReportedCompaction]
    inherited_calls: int
    subagents: list[ReportedSubAgent]
    skipped_records: int
    skipped: dict[str, int]
    history_gaps: int


class ReportedPrompt(Struct):
    """One of the person's prompts, over the whole session."""

    number: int
    label: str
    time: str
    first_call: int
    calls: int
    added_tokens: int
    cost_usd: float | None


class ReportedGroup(Struct):
    label: str
    tokens: int
    kind: Grouping
    """`category` for what belongs to no prompt, command or file."""
    basis: Basis
    blocks: int
    tool_calls: int
    composition: dict[Category, int]
    prompt: int | None
    """The prompt's number."""


class GroupedReport(Document):
    """One call's window in groups, largest first. They add up to `prompt_tokens`."""

    agent: str
    id: str
    path: str
    by: Grouping
    call: int | None
    """None if the session has made no call. The groups are then of what its first will see."""
    prompt_tokens: int
    groups: list[ReportedGroup]
    prompts: list[ReportedPrompt]
    """By prompt only: all of them in order, those that have left the window too."""


def session_report(session: Session, only_call: int | None = None) -> Report:
    """Every call, or one call with its blocks."""
    reader = session.reader
    ledger = session.ledger
    if only_call is None:
        calls = [_reported_call(entry) for entry in ledger.entries]
    else:
        calls = [_call_with_blocks(session, ledger.entry(only_call))]
    return Report(
        agent=reader.agent,
        id=reader.id,
        path=str(session.location),
        calls=calls,
        compactions=[
            ReportedCompaction(compaction.before_call, compaction.automatic, compaction.tokens_before)
            for compaction in reader.compactions
        ],
        inherited_calls=len(reader.calls) - len(ledger.entries),
        subagents=[ReportedSubAgent(agent.title, str(agent.location)) for agent in reader.subagents()],
        skipped_records=reader.skipped.total(),
        skipped=dict(reader.skipped),
        history_gaps=reader.gaps,
    )


def grouped_report(
    session: Session, entry: Entry | None, by: Grouping, groups: Sequence[Group], turns: "Sequence[Turn]"
) -> GroupedReport:
    numbers = {turn.prompt: turn.number for turn in turns}
    return GroupedReport(
        agent=session.reader.agent,
        id=session.reader.id,
        path=str(session.location),
        by=by,
        call=entry.number if entry else None,
        prompt_tokens=entry.prompt_tokens if entry else sum(group.tokens for group in groups),
        groups=[
            ReportedGroup(
                label=group_label(session, group, by),
                tokens=group.tokens,
                kind=Grouping.CATEGORY if isinstance(group.cause, Category) else by,
                basis=basis_of(group.sizes, session, entry.call.model if entry else ""),
                blocks=len(group.sizes),
                tool_calls=len(group.uses),
                composition={
                    category: tokens for category, tokens in composition_of(group.sizes).items() if tokens
                },
                prompt=numbers.get(group.cause) if isinstance(group.cause, Prompt) else None,
            )
            for group in groups
        ],
        prompts=[
            ReportedPrompt(
                number=turn.number,
                label=prompt_label(turn.prompt),
                time=turn.prompt.timestamp,
                first_call=turn.prompt.first_call,
                calls=turn.calls,
                added_tokens=turn.added_tokens,
                cost_usd=turn.cost_usd,
            )
            for turn in turns
        ],
    )


def group_label(session: Session, group: Group, by: Grouping) -> str:
    """A group's name. Where some of a category has gone to other groups, what is left is called `Other`."""
    if by is Grouping.FILE and group.cause in (Category.TOOL_CALLS, Category.TOOL_RESULTS, Category.IMAGES):
        return f"Other {group.label.lower()}"
    return relative(group.label, session.reader.cwd)


def block_label(session: Session, block: Block) -> str:
    """`Block.label` with the whole of a long path, for `fit_label` to shorten."""
    tool = block.tool
    label = one_line(f"{tool.short_name} {tool.subject} {block.name}", 400) if tool else block.label
    return relative(label, session.reader.cwd)


def group_facts(group: Group, by: Grouping) -> str:
    """How often its cause occurs: `×37`, or for a file `3 reads, 1 edit`."""
    if isinstance(group.cause, Category):
        return f"×{len(group.sizes):,}" if len(group.sizes) > 1 else ""
    if isinstance(group.cause, Prompt):
        return ""
    uses = group.uses
    if by is not Grouping.FILE:
        count = len(uses) or len(group.sizes)
        return f"×{count:,}" if count > 1 else ""
    edits = sum(group.cause in use.files_written for use in uses)
    counts = {"read": len(uses) - edits, "edit": edits}
    return ", ".join(plural(count, noun) for noun, count in counts.items() if count)


def _reported_call(entry: Entry) -> ReportedCall:
    call = entry.call
    usage = call.usage
    return ReportedCall(
        number=entry.number,
        purpose=call.purpose,
        model=call.model,
        time=call.timestamp,
        prompt_tokens=usage.prompt,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        left_unrecorded_tokens=entry.shortfall,
        composition=entry.composition,
        usage_reported=usage.reported,
        counted_prompt_tokens=call.own_count,
    )


def _call_with_blocks(session: Session, entry: Entry) -> ReportedCall:
    model = entry.call.model
    window = session.ledger.window(entry.number)
    counts = text_counts(session, window | entry.left, model)

    def listed(sizes: Sizes) -> list[ReportedBlock]:
        return [
            ReportedBlock(
                category=block.category,
                label=block.label,
                tool=block.tool.name if block.tool else None,
                tokens=sizes[block],
                basis=session.ledger.basis(block, model),
                byte_offset=block.address.offset if block.address else None,
                text_tokens=counts.get(block),
            )
            for block in largest_first(sizes)
        ]

    call = _reported_call(entry)
    call.blocks = listed(window)
    call.entered = listed(entry.entered)
    call.left = listed(entry.left)
    return call
