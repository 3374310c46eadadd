"""The figures that let a new process carry on with a session. They hold none of its text."""

from typing import Literal

from msgspec import Struct

from ctxtop.core.agents.reading.jsonl import Bookmark
from ctxtop.core.model.records import (
    ASSISTANT,
    NO_STEP,
    Block,
    Call,
    CallSetup,
    Category,
    Charge,
    Prefix,
    Usage,
)
from ctxtop.core.session.reconciler import NO_BLOCKS, Entry

VERSION = 1

_NO_PREFIX = Prefix()
_CATEGORIES = tuple(Category)
_CLOSING_TEXT = Block(ASSISTANT, "An earlier reply")


class SavedEntry(Struct, array_like=True, gc=False):
    number: int
    growth: int
    composition: list[int]
    shortfall: int
    peak: int
    model_peak: int
    dropped_thinking: int
    entered: dict[int, int]
    """Tokens by `block_key`, for the calls that will be read again."""
    ends_turn: bool
    # The call's own fields, under their own names.
    model: str
    timestamp: str
    usage: Usage
    after_gap: bool
    purpose: Literal["work", "summary"]
    window_tokens: int
    own_count: int | None
    after_prompt: bool
    resumed: bool
    setup: CallSetup
    model_window_tokens: int
    retried: bool
    miss_reason: str
    billed: tuple[Charge, ...]
    offset: int


_CALL_FIELDS = SavedEntry.__struct_fields__[SavedEntry.__struct_fields__.index("model") :]


class SavedSession(Struct, gc=False):
    version: int
    agent: str
    bookmark: Bookmark
    calls: int
    entries: list[SavedEntry]
    compactions: list[tuple[int, bool | None, int]]
    side_charges: list[Charge]
    peaks: dict[str, int]
    unreported: int
    textless: list[tuple[Category, int]]
    calibration: tuple[int, int]


def block_key(block: Block) -> int | None:
    """A number that is the same for a block whenever its file is read. None if it has no text."""
    if block.address is None:
        return None
    places = [block.address.piece, *(key for key in block.pointer if isinstance(key, int))]
    return hash((block.address.offset, *places))


def saved_entry(entry: Entry, *, with_blocks: bool) -> SavedEntry:
    keyed = ((block_key(block), tokens) for block, tokens in entry.entered.items()) if with_blocks else ()
    return SavedEntry(
        number=entry.number,
        growth=entry.growth,
        composition=[entry.composition[category] for category in _CATEGORIES],
        shortfall=entry.shortfall,
        peak=entry.peak,
        model_peak=entry.model_peak,
        dropped_thinking=entry.dropped_thinking,
        entered={key: tokens for key, tokens in keyed if key is not None},
        ends_turn=entry.call.ends_turn,
        **{name: getattr(entry.call, name) for name in _CALL_FIELDS},
    )


def restored_entry(saved: SavedEntry, read_again: Call | None, blocks: dict[int | None, Block]) -> Entry:
    """An entry with its real call and blocks if they were read again, and else with its figures alone."""
    reply = [_CLOSING_TEXT] if saved.ends_turn else []
    call = read_again or Call(saved.model, saved.timestamp, saved.usage, _NO_PREFIX, NO_STEP, reply)
    for name in _CALL_FIELDS:
        setattr(call, name, getattr(saved, name))
    call.settled = True
    return Entry(
        call=call,
        number=saved.number,
        growth=saved.growth,
        composition=dict(zip(_CATEGORIES, saved.composition, strict=True)),
        entered={blocks[key]: tokens for key, tokens in saved.entered.items() if key in blocks},
        left=NO_BLOCKS,
        resized=NO_BLOCKS,
        shortfall=saved.shortfall,
        peak=saved.peak,
        model_peak=saved.model_peak,
        dropped_thinking=saved.dropped_thinking,
    )
