"""Carrying on with a session in a new process, at a cost that does not grow with its file.

The usual reader reads the last few calls again, and the usual ledger goes on from saved totals. That is
exact while the session only grows. After anything else, such as a compaction, the file is read whole.
"""

import itertools
from typing import NoReturn, cast

import msgspec

from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.agents.reading.lines import Replaced
from ctxtop.core.agents.reading.reader import Reader
from ctxtop.core.model.fitting import Estimate
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Call, Category, Compaction, Step
from ctxtop.core.model.tokens.families import GPT, family_of
from ctxtop.core.session.changes import changes_between
from ctxtop.core.session.ledger import NotKept
from ctxtop.core.session.reconciler import Entry, Reconciler
from ctxtop.core.session.saved import VERSION, SavedSession, block_key, restored_entry, saved_entry
from ctxtop.core.session.session import Session, load_session

CALLS_WITH_BLOCKS = 21
CALLS_WITH_FIGURES = 128
# Reading starts a little earlier, since the first records that are read lack what came before them.
_LEAD_IN_CALLS = 3
_COMPACTIONS_WITH_FIGURES = 4
_MOST_TEXTLESS = 100


def resume_session(location: Location, saved: bytes | None) -> tuple[Session, bytes]:
    """Bring a session up to date from what an earlier call returned, and return what to keep for the next.

    Bytes that are missing, damaged or out of date cost a whole read. In a session that was resumed, only
    the last `CALLS_WITH_BLOCKS` calls have blocks and prompts, and the window is a block for each
    category. Figures are there for the last `CALLS_WITH_FIGURES` calls, the first, and those beside recent
    compactions. Asking for more raises `NotKept`.
    """
    try:
        session = _restored(location, msgspec.msgpack.decode(saved or b"", type=SavedSession))
        _take_in_growth(session)
    except (msgspec.DecodeError, NotKept, Replaced):
        session = load_session(location)
    return session, save_session(session)


def save_session(session: Session) -> bytes:
    """What `resume_session` needs. Empty if the session cannot be resumed as it stands."""
    reader, ledger, reconciler = session.reader, session.ledger, session.ledger.reconciler
    entries = ledger.entries
    if not entries or not isinstance(reader, JsonlReader) or not _has_only_grown(reader, entries[-1].call):
        return b""
    reread = CALLS_WITH_BLOCKS + _LEAD_IN_CALLS
    bookmark = reader.bookmark(entries[-reread].call.offset if len(entries) > reread else 0)
    if bookmark is None or reconciler.previous is not entries[-1].call:
        return b""
    sizes, recent = reconciler.window.sizes, len(entries) - CALLS_WITH_FIGURES
    textless = [
        (block.category, sizes[block]) for block in dict.fromkeys(reconciler.textless) if block in sizes
    ]
    saved = SavedSession(
        version=VERSION,
        agent=session.agent.name,
        bookmark=bookmark,
        calls=len(entries),
        entries=[
            saved_entry(entries[number - 1], with_blocks=number > len(entries) - CALLS_WITH_BLOCKS)
            for number in _numbers_kept(len(entries), reader.compactions)
        ],
        compactions=[(each.before_call, each.automatic, each.tokens_before) for each in reader.compactions],
        side_charges=[charge for charge in reader.side_charges if charge.after_call >= recent],
        peaks=ledger.model_peaks,
        unreported=ledger.unreported,
        textless=textless[-_MOST_TEXTLESS:],
        calibration=reconciler.calibration,
    )
    try:
        return msgspec.msgpack.encode(saved)
    except UnicodeEncodeError:  # An id taken from a file name that is not UTF-8.
        return b""


def _numbers_kept(calls: int, compactions: list[Compaction]) -> list[int]:
    automatic = [each for each in compactions if each.automatic]
    numbers = {1, *range(calls - CALLS_WITH_FIGURES + 1, calls + 1)}
    for compaction in compactions[-_COMPACTIONS_WITH_FIGURES:] + automatic[-_COMPACTIONS_WITH_FIGURES:]:
        numbers.update(range(compaction.before_call - 2, compaction.before_call + 1))
    return sorted(number for number in numbers if 1 <= number <= calls)


def _has_only_grown(reader: Reader, since: Call) -> bool:
    return reader.prefix is since.prefix and _only_adds(since.saw, reader.tip)


def _only_adds(start: Step, end: Step) -> bool:
    """Whether `end` follows on from `start` with nothing dropped."""
    step: Step | None = end
    while step and step is not start and not step.drops:
        step = step.parent
    return step is start


def _take_in_growth(session: Session) -> None:
    """Read what is new. Raises `NotKept` as soon as the transcript does anything but grow."""
    reader, ledger = session.reader, session.ledger
    upheavals = _upheavals(reader)
    while reader.advance():
        calls, known = [ledger.entries[-1].call, *reader.calls[ledger.settled :]], len(ledger.entries)
        if (
            _upheavals(reader) != upheavals
            or not all(_follows(call, before) for before, call in itertools.pairwise(calls))
            or not _has_only_grown(reader, calls[-1])
        ):
            raise NotKept
        ledger.catch_up(reader.calls)
        if any(map(_needs_whole_read, ledger.entries[known:])):
            raise NotKept


def _upheavals(reader: Reader) -> tuple[int, ...]:
    """A rewind to before the part that was read again shows as a gap or an unplaced record."""
    return reader.amendments, reader.gaps, reader.unplaced_records, len(reader.compactions)


def _follows(call: Call, before: Call) -> bool:
    """Whether a call can be settled with only the totals of the one before."""
    return (
        call.prefix is before.prefix
        and family_of(call.model) is family_of(before.model)
        and call.usage.reported <= before.usage.reported
        and call.timestamp >= before.timestamp
        and not call.inherited
        and _only_adds(before.saw, call.saw)
    )


def _needs_whole_read(entry: Entry) -> bool:
    """What left may be named among older blocks, and a tokenizer may explain what an estimate cannot."""
    is_unexplained = any(block.category is Category.UNEXPLAINED for block in entry.entered)
    return bool(entry.shortfall) or (is_unexplained and family_of(entry.call.model) is GPT)


def _restored(location: Location, saved: SavedSession) -> Session:
    """The session as it was when saved. Raises `NotKept` or `Replaced` if the figures are not this file's."""
    session = Session(location, exact=False)
    reader, ledger = session.reader, session.ledger
    if (saved.version, saved.agent) != (VERSION, session.agent.name) or not isinstance(reader, JsonlReader):
        raise NotKept
    reader.return_to(saved.bookmark, saved.calls)
    reader.compactions = [Compaction(*fields) for fields in saved.compactions]
    reader.side_charges = saved.side_charges
    entries = _restored_entries(saved, reader.calls)
    ledger.resume(entries, _restored_reconciler(saved, entries[-1]), len(reader.calls))
    ledger.model_peaks, ledger.unreported = saved.peaks, saved.unreported
    return session


class _EntryNotKept:
    def __getattr__(self, name: str) -> NoReturn:
        raise NotKept


def _restored_entries(saved: SavedSession, read_again: list[Call]) -> list[Entry]:
    has_enough = len(read_again) >= min(saved.calls, CALLS_WITH_BLOCKS)
    if not has_enough or read_again[-1].offset != saved.entries[-1].offset:
        raise NotKept
    calls = {call.offset: call for call in read_again}
    steps = [None, *(call.saw for call in read_again)]
    blocks = {
        block_key(block): block
        for before, call in zip(steps, read_again, strict=False)
        for block in changes_between(before, call.saw).entering
    }
    entries = [cast(Entry, _EntryNotKept())] * saved.calls
    for each in saved.entries:
        entries[each.number - 1] = restored_entry(each, calls.get(each.offset), blocks)
    return entries


def _restored_reconciler(saved: SavedSession, last: Entry) -> Reconciler:
    reconciler = Reconciler()
    reconciler.previous, reconciler.family = last.call, family_of(last.call.model)
    reconciler.calibration, reconciler.dropped_thinking = saved.calibration, last.dropped_thinking
    rest, textless = dict(last.composition), []
    for category, tokens in saved.textless:
        textless.append(Estimate(Block(category, "Earlier, with no text on record"), tokens, 0))
        rest[category] -= tokens
    folded = [
        Estimate(
            reconciler.unrecorded if category is Category.UNRECORDED_PREFIX else Block(category, "Earlier"),
            tokens,
            0,
        )
        for category, tokens in rest.items()
    ]
    reconciler.window.admit(folded + textless)
    reconciler.textless = [each.block for each in textless]
    return reconciler
