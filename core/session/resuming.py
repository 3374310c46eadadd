"""Carrying on with a session in a new process, without reading its whole file again.

What is saved is each call's figures, and none of the session's text. The usual reader reads the last few
calls again, and the usual ledger goes on from the saved totals. That is exact while the session only
grows. After anything else, such as a compaction, the file is read whole.
"""

import itertools
import operator
from typing import Literal

import msgspec
from msgspec import Struct

from ctxtop.core.agents.reading.jsonl import Bookmark, JsonlReader, Replaced
from ctxtop.core.agents.reading.reader import Reader
from ctxtop.core.model.fitting import Estimate
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import (
    NO_STEP,
    Block,
    Call,
    CallSetup,
    Category,
    Charge,
    Compaction,
    Prefix,
    Step,
    Usage,
)
from ctxtop.core.model.tokens.families import family_of
from ctxtop.core.session.reconciler import NO_BLOCKS, Entry, Reconciler
from ctxtop.core.session.session import Session, load_session
from ctxtop.core.session.window import changes_between

CALLS_WITH_BLOCKS = 21
"""The advice looks at the blocks of no more recent calls than this."""
# Reading starts a little earlier, since the first records that are read lack what came before them.
_LEAD_IN_CALLS = 3

_CATEGORIES = tuple(Category)
_NO_PREFIX = Prefix()


class SavedCall(Struct, array_like=True, gc=False):
    """The fields of a `Call` that are no blocks, under the same names."""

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


class SavedEntry(Struct, array_like=True, gc=False):
    call: SavedCall
    growth: int
    composition: list[int]
    """In the order of `Category`."""
    shortfall: int
    dropped_thinking: int


class SavedSession(Struct, gc=False):
    agent: str
    bookmark: Bookmark
    entries: list[SavedEntry]
    recent_arrivals: list[dict[int, int]]
    """For each of the last `CALLS_WITH_BLOCKS` calls, the tokens that entered, by `_block_key`."""
    compactions: list[tuple[int, bool | None, int]]
    side_charges: list[Charge]
    textless: list[tuple[Category, int]]
    """The category and tokens of each of the reconciler's textless blocks."""
    calibration: tuple[int, int]


_saved_fields_of = operator.attrgetter(*SavedCall.__struct_fields__)


def resume_session(location: Location, saved: bytes | None) -> tuple[Session, bytes]:
    """Bring a session up to date from what an earlier call returned, and return what to keep for the next.

    Bytes that are missing, damaged or out of date cost a whole read. A session that was resumed has the
    figures of every call, but blocks and prompts only for the last `CALLS_WITH_BLOCKS`. So it serves for
    totals and advice, and not for listing a window.
    """
    session = _resumed(location, saved) if saved else None
    if session is None:
        session = load_session(location)
    return session, save_session(session)


def _resumed(location: Location, data: bytes) -> Session | None:
    """None if the saved figures are not this file's, or if it has done anything but grow since."""
    session = Session(location)
    try:
        saved = msgspec.msgpack.decode(data, type=SavedSession)
        is_resumed = _restore(session, saved) and _take_in_growth(session)
    except (ValueError, Replaced):
        return None
    return session if is_resumed else None


# Saving.


def save_session(session: Session) -> bytes:
    """What `resume_session` needs. Empty if the session cannot be resumed as it stands."""
    reader = session.reader
    entries = session.ledger.entries
    reconciler = session.ledger.reconciler
    if not entries or not isinstance(reader, JsonlReader):
        return b""
    last_call = entries[-1].call
    if reconciler.previous is not last_call or not _has_only_grown(reader, last_call):
        return b""
    reread = CALLS_WITH_BLOCKS + _LEAD_IN_CALLS
    bookmark = reader.bookmark(entries[-reread].call.offset if len(entries) > reread else 0)
    if bookmark is None:
        return b""
    sizes = reconciler.window.sizes
    textless = [block for block in dict.fromkeys(reconciler.textless) if block in sizes]
    saved = SavedSession(
        agent=session.agent.name,
        bookmark=bookmark,
        entries=[_saved_entry(entry) for entry in entries],
        recent_arrivals=[_by_key(entry.entered) for entry in entries[-CALLS_WITH_BLOCKS:]],
        compactions=[
            (compaction.before_call, compaction.automatic, compaction.tokens_before)
            for compaction in reader.compactions
        ],
        side_charges=reader.side_charges,
        textless=[(block.category, sizes[block]) for block in textless],
        calibration=reconciler.calibration,
    )
    try:
        return msgspec.msgpack.encode(saved)
    except UnicodeEncodeError:  # An id taken from a file name that is not UTF-8.
        return b""


def _saved_entry(entry: Entry) -> SavedEntry:
    call = SavedCall(*_saved_fields_of(entry.call))
    composition = list(entry.composition.values())
    return SavedEntry(call, entry.growth, composition, entry.shortfall, entry.dropped_thinking)


def _by_key(sizes: dict[Block, int]) -> dict[int, int]:
    return {key: tokens for block, tokens in sizes.items() if (key := _block_key(block)) is not None}


def _block_key(block: Block) -> int | None:
    """A number that is the same for a block whenever its file is read. None if it has no text."""
    if block.address is None:
        return None
    indexes = [key for key in block.pointer if isinstance(key, int)]
    return hash((block.address.offset, block.address.piece, *indexes))


# Restoring.


def _restore(session: Session, saved: SavedSession) -> bool:
    """Put a new session where it was when saved. False if the figures are not this file's."""
    reader = session.reader
    if saved.agent != session.agent.name or not isinstance(reader, JsonlReader) or not saved.entries:
        return False
    reader.return_to(saved.bookmark, len(saved.entries))
    has_enough = len(reader.calls) >= min(len(saved.entries), CALLS_WITH_BLOCKS)
    if not has_enough or reader.calls[-1].offset != saved.entries[-1].call.offset:
        return False
    reader.compactions = [Compaction(*fields) for fields in saved.compactions]
    reader.side_charges = saved.side_charges
    entries = _restored_entries(saved, reader.calls)
    session.ledger.resume(entries, _restored_reconciler(saved, entries[-1]), len(reader.calls))
    return True


def _restored_entries(saved: SavedSession, read_again: list[Call]) -> list[Entry]:
    """Every call's entry. Those that were read again have their blocks too."""
    entries = [_restored_entry(entry, number) for number, entry in enumerate(saved.entries, 1)]
    entry_at = {entry.call.offset: entry for entry in entries[-len(read_again) :]}
    blocks: dict[int | None, Block] = {}
    step_before = None
    for call in read_again:
        blocks |= {_block_key(block): block for block in changes_between(step_before, call.saw).entering}
        step_before = call.saw
        if entry := entry_at.get(call.offset):
            # The reader keeps its own call, since a later record may add to it. But what it made of the
            # call's figures lacks the earlier records.
            for name in SavedCall.__struct_fields__:
                setattr(call, name, getattr(entry.call, name))
            call.settled = True
            entry.call = call
    for entry, arrivals in zip(entries[-CALLS_WITH_BLOCKS:], saved.recent_arrivals, strict=True):
        entry.entered = {blocks[key]: tokens for key, tokens in arrivals.items() if key in blocks}
    return entries


def _restored_entry(saved: SavedEntry, number: int) -> Entry:
    return Entry(
        call=Call(prefix=_NO_PREFIX, saw=NO_STEP, reply=[], **msgspec.structs.asdict(saved.call)),
        number=number,
        growth=saved.growth,
        composition=dict(zip(_CATEGORIES, saved.composition, strict=True)),
        entered=NO_BLOCKS,
        left=NO_BLOCKS,
        resized=NO_BLOCKS,
        shortfall=saved.shortfall,
        dropped_thinking=saved.dropped_thinking,
    )


def _restored_reconciler(saved: SavedSession, last: Entry) -> Reconciler:
    """Its window has the textless blocks, which may yet shrink, and one block for the rest of a category."""
    reconciler = Reconciler()
    reconciler.previous = last.call
    reconciler.family = family_of(last.call.model)
    reconciler.calibration = saved.calibration
    reconciler.dropped_thinking = last.dropped_thinking

    textless = {Block(category, "Earlier, with no text"): tokens for category, tokens in saved.textless}
    reconciler.textless = list(textless)
    rest = dict(last.composition)
    for block, tokens in textless.items():
        rest[block.category] -= tokens
    sizes = {reconciler.unrecorded: rest.pop(Category.UNRECORDED_PREFIX)}
    sizes |= {Block(category, "Earlier"): tokens for category, tokens in rest.items()}
    sizes |= textless
    reconciler.window.admit(Estimate(block, tokens, 0) for block, tokens in sizes.items())
    return reconciler


# Reading on.


def _take_in_growth(session: Session) -> bool:
    """Read what is new. False as soon as the transcript does anything but grow."""
    reader = session.reader
    ledger = session.ledger
    disruptions = _disruptions(reader)
    while reader.advance():
        calls = [ledger.entries[-1].call, *reader.calls[ledger.settled :]]
        if (
            _disruptions(reader) != disruptions
            or not all(_follows(call, before) for before, call in itertools.pairwise(calls))
            or not _has_only_grown(reader, calls[-1])
        ):
            return False
        known = len(ledger.entries)
        ledger.catch_up(reader.calls)
        # Tokens that left with no record are taken from older blocks, which were not read again.
        if any(entry.shortfall for entry in ledger.entries[known:]):
            return False
    return True


def _disruptions(reader: Reader) -> tuple[int, ...]:
    """Counts of what is not growth. A rewind to before the part that was read again is a gap or unplaced."""
    return reader.amendments, reader.gaps, reader.unplaced_records, len(reader.compactions)


def _follows(call: Call, before: Call) -> bool:
    """Whether a call can be settled with only the totals of the one before."""
    corrects_estimates = call.usage.reported and not before.usage.reported
    return (
        call.prefix is before.prefix
        and family_of(call.model) is family_of(before.model)
        and call.timestamp >= before.timestamp
        and not corrects_estimates
        and not call.inherited
        and _only_adds(before.saw, call.saw)
    )


def _has_only_grown(reader: Reader, since: Call) -> bool:
    return reader.prefix is since.prefix and _only_adds(since.saw, reader.tip)


def _only_adds(start: Step, end: Step) -> bool:
    """Whether `end` follows on from `start` with nothing dropped."""
    step: Step | None = end
    while step and step is not start and not step.drops:
        step = step.parent
    return step is start
