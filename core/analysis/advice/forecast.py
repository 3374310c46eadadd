"""How much room is left before the agent compacts, for how many calls, and what will remain after."""

from msgspec import Struct

from ctxtop.core.analysis.advice import pace
from ctxtop.core.analysis.advice.pace import CallsLeft
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.session.limits import Limits, limits_at, limits_now, setup_of
from ctxtop.core.session.overrides import Overrides
from ctxtop.core.session.session import Session


class Forecast(Struct, frozen=True):
    limits: Limits
    prompt_tokens: int
    headroom_tokens: int | None
    """To the trigger, as the agent counts. None, like `calls_left`, when the window's size is unknown."""
    calls_left: CallsLeft | None
    reply_tokens: int
    """The last reply, which the next prompt will hold."""
    doubtful_tokens: int
    """Thinking that has left the prompt and that the agent still counts, perhaps as up to twice as much."""
    just_compacted: bool
    is_unseen: bool
    """No call has been made since a compaction or a rewind, so `prompt_tokens` is an estimate."""

    @property
    def compacts(self) -> bool:
        return self.limits.compacts_at_tokens != self.limits.window_tokens


def forecast_at(session: Session, number: int | None, overrides: Overrides) -> Forecast:
    """From what was known at a call, or else as things stand."""
    if not session.ledger.entries:
        raise NothingFound("The session has made no call yet, so there is nothing to advise on.")
    entry = session.ledger.entry(number or len(session.ledger.entries))
    limits = limits_at(session, number, overrides) if number else limits_now(session, overrides)
    is_unseen = not number and session.is_window_unseen
    prompt = entry.prompt_tokens
    reply = entry.call.usage.output
    doubtful = 0
    if is_unseen:
        prompt = sum(session.composition_now().values())
        reply = 0
    elif setup_of(session, entry.call.model).counts_dropped_thinking:
        doubtful = entry.dropped_thinking
    headroom = left = None
    if limits.compacts_at_tokens is not None:
        headroom = max(0, limits.compacts_at_tokens - prompt - reply - doubtful)
        left = pace.calls_left(headroom, recent_growths(session, entry.number), doubtful)
    return Forecast(
        limits=limits,
        prompt_tokens=prompt,
        headroom_tokens=headroom,
        calls_left=left,
        reply_tokens=reply,
        doubtful_tokens=doubtful,
        just_compacted=not number and session.just_compacted,
        is_unseen=is_unseen,
    )


def recent_growths(session: Session, number: int) -> list[int]:
    entries = session.ledger.entries[max(1, number - 2 * pace.REMEMBERED_CALLS) : number]
    fresh = {compaction.before_call for compaction in session.reader.compactions}
    return [
        entry.growth
        for entry in entries
        if entry.number not in fresh
        and entry.call.purpose == "work"
        and pace.is_ordinary(entry.growth, entry.prompt_tokens)
    ][-pace.REMEMBERED_CALLS :]
