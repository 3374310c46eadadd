"""How large the window is at a call, and where the agent compacts."""

import os
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec import Struct

from ctxtop.core.agents.settings import settings_in
from ctxtop.core.integrations.status.notes import note_path
from ctxtop.core.model.catalogue import listing_of
from ctxtop.core.model.records import Compaction
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, override_for
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session

# A compaction this close to where it was expected confirms the rule, and does not replace it.
_AGREEMENT = 0.05


class Limits(NamedTuple):
    window_tokens: int | None
    compacts_at_tokens: int | None
    """Equal to the window when the agent is set not to compact."""
    recorded: bool
    """The transcript, the agent or the user gave the window's size. Otherwise it is inferred."""


class _Told(Struct):
    """What the agent's status line was last told."""

    model: str = ""
    told_window: int = 0


_told_now: WeakKeyDictionary[Session, _Told] = WeakKeyDictionary()


def tell_window(session: Session, window_tokens: int) -> None:
    """The size that the agent has just given for the session's present model; 0 if it gave none."""
    _told_now[session] = _Told(session.model, window_tokens)


def limits_at(session: Session, number: int, given: Override = NO_OVERRIDE) -> Limits:
    """From what was known at that call. The window is never smaller than a prompt already sent."""
    entry = session.ledger.entry(number)
    call, reader = entry.call, session.reader
    user = override_for(call.model, given)
    automatic = [c for c in reader.compactions if c.automatic and c.tokens_before and c.before_call <= number]
    # A compaction that opens the file is all that shows how large the prompts before it were.
    peak = max([entry.peak, *(c.tokens_before * 97 // 100 for c in automatic if c.before_call == 1)])
    lesson = _lesson(session, automatic[-1], entry) if automatic else None

    told = _told_now.get(session) or settings_in(note_path(os.path.realpath(str(session.location))), _Told)
    stated = (user.window or 0, told.told_window if told.model == call.model else 0, call.window_tokens)
    window = next((size for size in stated if size >= peak), 0)
    recorded = bool(window)
    if not window:
        fitting = (size for size in _likely_windows(session, call.model, lesson) if size >= peak)
        window = next(fitting, 0)
    if not window:
        return Limits(None, user.compacts_at, False)

    early = reader.compaction_window(call.model)
    trigger = reader.compacts_at(window)
    if trigger < window and peak <= early < window and window != user.window:
        trigger = reader.compacts_at(early)
    if lesson and trigger < window and window != user.window and not _explains(trigger, lesson):
        trigger = lesson[1]
    trigger = user.compacts_at or trigger
    return Limits(window, trigger if 0 < trigger < window else window, recorded)


def _lesson(session: Session, compaction: Compaction, now: Entry) -> tuple[int, int] | None:
    """The sizes that the trigger lay between, unless the model or the window has changed since."""
    size = compaction.tokens_before
    if compaction.before_call == 1:
        return size, size
    before = session.ledger.entry(compaction.before_call - 1)
    if (before.call.model, before.call.window_tokens) != (now.call.model, now.call.window_tokens):
        return None
    outgrown = now.peak > max(before.peak, size * (1 + _AGREEMENT))
    return None if outgrown else (min(before.prompt_tokens, size), size)


def _explains(trigger: int, lesson: tuple[int, int]) -> bool:
    return lesson[0] * (1 - _AGREEMENT) <= trigger <= lesson[1] * (1 + _AGREEMENT)


def _likely_windows(session: Session, model: str, lesson: tuple[int, int] | None) -> Iterator[int]:
    usual = session.reader.usual_windows(model)
    if lesson:
        yield from (size for size in usual if _explains(session.reader.compacts_at(size), lesson))
    yield from usual
    listing = listing_of(model)
    yield (listing and listing.context_window) or 0
