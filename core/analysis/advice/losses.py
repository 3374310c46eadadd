"""What a compaction would lose, and what one did lose."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ctxtop.core.analysis.advice import mentions
from ctxtop.core.analysis.advice.forecast import PREFIX, next_window
from ctxtop.core.analysis.advice.waste import LEAST_TOKENS, file_of
from ctxtop.core.base.errors import Cancelled, CtxtopError
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import Block, Category, Compaction, ToolUse
from ctxtop.core.session.session import Session


@dataclass(frozen=True, slots=True)
class SizedBlock:
    block: Block
    tokens: int
    why: str = ""


@dataclass(frozen=True, slots=True)
class Unmentioned:
    kind: Literal["instruction", "error", "file"]
    text: str
    block: Block


@dataclass(frozen=True, slots=True)
class Aftermath:
    before_call: int
    automatic: bool | None
    tokens_before: int
    tokens_after: int | None
    """None until a call has been made."""
    summary: Literal["readable", "opaque", "missing"]
    dropped: tuple[SizedBlock, ...]
    survived: tuple[SizedBlock, ...]
    """Leaving out the system prompt and the tool definitions, which always do."""
    unmentioned: tuple[Unmentioned, ...] | None
    """None when the summary cannot be read."""
    read_again: tuple[SizedBlock, ...]


def at_risk(session: Session, number: int) -> tuple[SizedBlock, ...]:
    """The results that a compaction at this call would drop and that no file holds. Largest first."""
    ledger, reader = session.ledger, session.reader
    window = next_window(session) if number == len(ledger.entries) else ledger.window(number)
    kept = reader.retention(ledger.entry(number).prompt_tokens).recent_tokens
    # A transcript from another machine says nothing about this one's files.
    is_here = os.path.isdir(reader.cwd)
    found = []
    for block, tokens in reversed(window.items()):
        kept -= tokens
        tool = block.tool
        if not tool or block.category is not Category.TOOL_RESULTS:
            continue
        file = file_of(tool, reader.cwd)
        if kept >= 0 or tokens < LEAST_TOKENS or tool.writes or block.address is None:
            continue
        if not tool.reads:
            found.append(SizedBlock(block, tokens, "output"))
        elif is_here and not os.path.exists(os.path.expanduser(tool.file) if tool.file[:1] == "~" else file):
            found.append(SizedBlock(block, tokens, "file is gone"))
    return _largest_first(found)


def aftermath_of(
    session: Session, compaction: Compaction, as_of: int | None = None, cancelled: IsCancelled | None = None
) -> Aftermath:
    ledger, first = session.ledger, compaction.before_call
    before = _window_before(session, first)
    seen = first <= len(ledger.entries)
    after = ledger.window(first) if seen else dict.fromkeys(session.reader.tip.window(), 0)
    messages = [SizedBlock(block, tokens) for block, tokens in before.items() if block.category not in PREFIX]
    # Instructions that the agent sends again are new blocks with the old text.
    resent = {(block.name, block.shape) for block in after if block.category is Category.INSTRUCTIONS}
    dropped, survived = list[SizedBlock](), list[SizedBlock]()
    for item in messages:
        stays = item.block in after or (item.block.name, item.block.shape) in resent
        (survived if stays else dropped).append(item)

    summary = compaction.summary
    readable = summary is not None and not summary.opaque
    return Aftermath(
        first,
        compaction.automatic,
        compaction.tokens_before or sum(before.values()),
        sum(after.values()) if seen else None,
        "readable" if readable else "opaque" if summary else "missing",
        _largest_first(dropped),
        _largest_first(survived),
        _unmentioned(session, summary, dropped, after, cancelled) if summary and readable else None,
        read_again(session, first, as_of or len(ledger.entries)),
    )


def compaction_numbered(session: Session, place: int) -> Compaction:
    compactions = session.reader.compactions
    if not 1 <= place <= len(compactions):
        raise CtxtopError(f"There is no compaction {place}: the session has {len(compactions)}.")
    return compactions[place - 1]


def read_again(session: Session, first: int, last: int) -> tuple[SizedBlock, ...]:
    """Files that the compaction before call `first` dropped, and that were read again by call `last`."""
    ledger, cwd = session.ledger, session.reader.cwd
    if first > last:
        return ()
    later = (c.before_call - 1 for c in session.reader.compactions if c.before_call > first)
    kept = ledger.window(first)
    gone = {
        file_of(tool, cwd)
        for block in _window_before(session, first)
        if (tool := _read(block)) and block not in kept
    }
    return tuple(
        SizedBlock(block, tokens, f"at call {entry.number}")
        for entry in ledger.entries[first : min([last, *later])]
        for block, tokens in entry.entered.items()
        if (tool := _read(block)) and file_of(tool, cwd) in gone
    )


def _read(block: Block) -> ToolUse | None:
    is_result = block.category in (Category.TOOL_RESULTS, Category.IMAGES) and not block.failed
    return block.tool if is_result and block.tool and block.tool.reads else None


def _window_before(session: Session, first: int) -> dict[Block, int]:
    """A summarising call may have been sent less than the work before it, so pass over those."""
    for entry in reversed(session.ledger.entries[max(0, first - 4) : first - 1]):
        if entry.call.purpose == "work":
            return session.ledger.window(entry.number)
    return {}


def _unmentioned(
    session: Session,
    written: Block,
    dropped: list[SizedBlock],
    after: Iterable[Block],
    cancelled: IsCancelled | None,
) -> tuple[Unmentioned, ...]:
    reader = session.reader
    summary = mentions.Summary(reader.text(written))
    still_named = {file_of(block.tool, reader.cwd) for block in after if block.tool}
    found: dict[tuple[str, str], Unmentioned] = {}

    def note(kind: Literal["instruction", "error", "file"], text: str, block: Block) -> None:
        found.setdefault((kind, text), Unmentioned(kind, one_line(text, 200), block))

    for item in reversed(dropped):
        if cancelled and cancelled():
            raise Cancelled
        block, tool = item.block, item.block.tool
        if block.category is Category.USER and not block.name.startswith("! "):
            for sentence in mentions.instructions_in(reader.text(block)):
                if not summary.tells_of(sentence):
                    note("instruction", sentence, block)
        elif tool and block.category is Category.TOOL_RESULTS:
            if block.failed or not tool.reads:
                error = mentions.error_in(reader.text(block), block.failed)
                if error and not summary.tells_of(error):
                    note("error", error, block)
            file = file_of(tool, reader.cwd)
            if (tool.reads or tool.writes) and file not in still_named and not summary.names(file):
                note("file", file.removeprefix(f"{reader.cwd}/"), block)
    order = ("instruction", "error", "file")
    return tuple(sorted(found.values(), key=lambda each: order.index(each.kind)))


def _largest_first(items: list[SizedBlock]) -> tuple[SizedBlock, ...]:
    return tuple(sorted(items, key=lambda item: item.tokens, reverse=True))
