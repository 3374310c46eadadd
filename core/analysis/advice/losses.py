"""What a compaction would lose, what one did lose, and what the agent then read again."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.analysis.advice.decision import USUAL_REREAD_TOKENS
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import PREFIX_CATEGORIES, Block, Category, Compaction
from ctxtop.core.session.limits import retention_at
from ctxtop.core.session.session import Session

# What a compaction would lose, and what one did lose.

_WORTH_LISTING_TOKENS = 200


class SizedBlock(Struct, frozen=True):
    block: Block
    tokens: int
    why: str = ""

    @property
    def label(self) -> str:
        return self.block.label

    @property
    def category(self) -> Category:
        return self.block.category


class Unmentioned(Struct, frozen=True):
    kind: Literal["instruction", "error", "file"]
    text: str
    block: Block


class Aftermath(Struct, frozen=True):
    before_call: int
    automatic: bool | None
    tokens_before: int
    tokens_after: int | None
    """None until a call has been made."""
    summary: Literal["readable", "opaque", "missing"]
    dropped: list[SizedBlock]
    survived: list[SizedBlock]
    """Leaving out the system prompt and the tool definitions, which always do."""
    unmentioned: list[Unmentioned] | None
    """None when the summary cannot be read."""
    read_again: list[SizedBlock]


def at_risk(session: Session, number: int) -> list[SizedBlock]:
    """The results that a compaction at this call would drop and that no file holds. Largest first."""
    ledger = session.ledger
    reader = session.reader
    window = session.window_now() if number == len(ledger.entries) else ledger.window(number)
    kept = retention_at(session, ledger.entry(number)).recent_tokens
    # A transcript from another machine says nothing about this one's files.
    is_here = os.path.isdir(reader.cwd)
    found = []
    for block, tokens in reversed(window.items()):
        kept -= tokens
        tool = block.tool
        if not tool or block.category is not Category.TOOL_RESULTS:
            continue
        if kept >= 0 or tokens < _WORTH_LISTING_TOKENS or tool.writes or block.address is None:
            continue
        if not tool.reads:
            found.append(SizedBlock(block, tokens, "output"))
        elif is_here and not all(os.path.exists(os.path.expanduser(read.path)) for read in tool.files_read):
            found.append(SizedBlock(block, tokens, "file is gone"))
    return _largest_first(found)


def aftermath_of(session: Session, compaction: Compaction, as_of: int) -> Aftermath:
    ledger = session.ledger
    first = compaction.before_call
    before = _window_before(session, first)
    seen = first <= len(ledger.entries)
    after = ledger.window(first) if seen else dict.fromkeys(session.reader.tip.window(), 0)
    # Instructions that the agent sends again are new blocks with the old text.
    resent = {(block.name, block.shape) for block in after if block.category is Category.INSTRUCTIONS}
    dropped = []
    survived = []
    for block, tokens in before.items():
        if block.category not in PREFIX_CATEGORIES:
            if block in after or (block.name, block.shape) in resent:
                survived.append(SizedBlock(block, tokens))
            else:
                dropped.append(SizedBlock(block, tokens))

    summary = compaction.summary
    unmentioned = None
    state: Literal["readable", "opaque", "missing"] = "opaque" if summary else "missing"
    if summary and not summary.opaque:
        state = "readable"
        lacking = _unmentioned(session, after, first - 1) if first > 1 else []
        unmentioned = [omission for omission in lacking if omission.block not in after]
    return Aftermath(
        before_call=first,
        automatic=compaction.automatic,
        tokens_before=compaction.tokens_before or sum(before.values()),
        tokens_after=sum(after.values()) if seen else None,
        summary=state,
        dropped=_largest_first(dropped),
        survived=_largest_first(survived),
        unmentioned=unmentioned,
        read_again=read_again(session, first, as_of),
    )


def read_again(session: Session, first: int, last: int) -> list[SizedBlock]:
    """Files that the compaction before call `first` dropped, and that were read again by call `last`."""
    ledger = session.ledger
    if first > last:
        return []
    for compaction in session.reader.compactions:  # After the next one, a read is that one's doing.
        if compaction.before_call > first:
            last = min(last, compaction.before_call - 1)
    kept = ledger.window(first)
    gone = {path for block in _window_before(session, first) if block not in kept for path in _read(block)}
    return [
        SizedBlock(block, tokens, f"at call {entry.number}")
        for entry in ledger.entries[first:last]
        for block, tokens in entry.entered.items()
        if not gone.isdisjoint(_read(block))
    ]


def _read(block: Block) -> list[str]:
    """The files whose text a result holds."""
    is_result = block.category in (Category.TOOL_RESULTS, Category.IMAGES) and not block.failed
    return [read.path for read in block.tool.files_read] if is_result and block.tool else []


def _window_before(session: Session, first: int) -> dict[Block, int]:
    """A summarising call may have been sent less than the work before it, so pass over those."""
    for entry in reversed(session.ledger.entries[max(0, first - 4) : first - 1]):
        if entry.call.purpose == "work":
            return session.ledger.window(entry.number)
    return {}


def _unmentioned(session: Session, after: Iterable[Block], call: int) -> list[Unmentioned]:
    """The rules, edited files and open errors, as of `call`, that the window `after` does not speak of.

    Besides the summary, that may hold the note with which the hook gave them back.
    """
    # These compile patterns for 15 ms, and most sessions have never been compacted.
    from ctxtop.core.analysis.brief.compose import carried_text, failure_line, omitted_from
    from ctxtop.core.analysis.brief.facts import facts_at
    from ctxtop.core.analysis.brief.words import TYPED

    facts = omitted_from(carried_text(session, after), facts_at(session, call))
    found = [
        *(Unmentioned("instruction", rule.text, rule.block) for rule in facts.rules if rule.weight >= TYPED),
        *(Unmentioned("file", file.path, file.block) for file in facts.files if file.edited),
        *(Unmentioned("error", failure_line(failing), failing.block) for failing in facts.failing),
    ]
    return [replace(omission, text=one_line(omission.text, 200)) for omission in found]


def _largest_first(items: list[SizedBlock]) -> list[SizedBlock]:
    return sorted(items, key=lambda item: item.tokens, reverse=True)


# What a session's compactions made it read again, and whether that has become a loop.

# A little re-reading follows most compactions. It is a loop when it keeps coming back, or is heavy.
_LOOP_ROUNDS = 5
_HEAVY_LOOP_ROUNDS = 3


class Rereading(Struct, frozen=True):
    compactions: int
    followed_by_rereads: int
    """How many of the compactions were."""
    calls_between: int
    """On average, from one compaction to the next."""
    reads: int
    tokens: int
    cost_usd: float | None
    """Of writing the text again and carrying it on."""
    files: tuple[tuple[str, int], ...]
    """Each with the number of compactions after which it was read again, most often first."""
    is_loop: bool


def find_rereading(session: Session, carrying: Carrying) -> Rereading | None:
    """The totals over every compaction up to the last call carried. None if there has been none."""
    starts = [compaction.before_call for compaction in session.compactions_before(carrying.number)]
    if not starts:
        return None
    rounds = [read_again(session, start, carrying.number) for start in dict.fromkeys(starts)]
    reads = [item for items in rounds for item in items]
    files = Counter(
        path
        for items in rounds
        for path in dict.fromkeys(
            read.path for item in items if item.block.tool for read in item.block.tool.files_read
        )
    )
    dollars = sum(carrying.blocks[item.block].dollars for item in reads if item.block in carrying.blocks)
    followed = sum(1 for items in rounds if items)
    tokens = sum(item.tokens for item in reads)
    least = _HEAVY_LOOP_ROUNDS if tokens >= 2 * USUAL_REREAD_TOKENS * len(starts) else _LOOP_ROUNDS
    return Rereading(
        compactions=len(starts),
        followed_by_rereads=followed,
        calls_between=round((starts[-1] - 1) / len(starts)),
        reads=len(reads),
        tokens=tokens,
        cost_usd=dollars if carrying.priced else None,
        files=tuple(files.most_common()),
        is_loop=followed >= least and followed * 2 > len(starts),
    )
