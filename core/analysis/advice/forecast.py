"""How much room is left before the agent compacts, for how many calls, and what will remain after."""

from dataclasses import dataclass, replace

from ctxtop.core.analysis.advice import pace
from ctxtop.core.analysis.advice.pace import CallsLeft
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.session.limits import Limits, limits_at, setup_of
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.session import Session


@dataclass(frozen=True, slots=True)
class Forecast:
    limits: Limits
    prompt_tokens: int
    headroom_tokens: int | None
    """To the trigger, as the agent counts. None, like `calls_left`, when the window's size is unknown."""
    calls_left: CallsLeft | None
    reply_tokens: int = 0
    """The last reply, which the next prompt will hold."""
    doubtful_tokens: int = 0
    """Thinking that has left the prompt and that the agent still counts, perhaps as up to twice as much."""
    just_compacted: bool = False
    """No call has been made since, so `prompt_tokens` is an estimate."""

    @property
    def compacts(self) -> bool:
        return self.limits.compacts_at_tokens != self.limits.window_tokens


def forecast_for(session: Session, number: int | None, given: Override = NO_OVERRIDE) -> Forecast:
    """The forecast at a call, or else as things stand."""
    if not session.ledger.entries:
        raise NothingFound("The session has made no call yet, so there is nothing to advise on.")
    return forecast_at(session, number, given) if number else forecast_now(session, given)


def forecast_at(session: Session, number: int, given: Override = NO_OVERRIDE) -> Forecast:
    """From what was known at that call."""
    entry, limits = session.ledger.entry(number), limits_at(session, number, given)
    dropped = entry.dropped_thinking if setup_of(session, entry.call.model).counts_dropped_thinking else 0
    growths = recent_growths(session, number)
    return _forecast(limits, entry.prompt_tokens, growths, reply=entry.call.usage.output, doubtful=dropped)


def forecast_now(session: Session, given: Override = NO_OVERRIDE) -> Forecast:
    """At the last call, or from the fresh window if the session has been compacted since."""
    last = len(session.ledger.entries)
    if not session.just_compacted:
        return forecast_at(session, last, given)
    size = sum(session.composition_now().values())
    forecast = _forecast(limits_at(session, last, given), size, recent_growths(session, last))
    return replace(forecast, just_compacted=True)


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


def window_start(session: Session, number: int) -> int:
    """The first call since the last compaction."""
    return max((c.before_call for c in session.reader.compactions if c.before_call <= number), default=1)


def _forecast(
    limits: Limits, prompt: int, growths: list[int], *, reply: int = 0, doubtful: int = 0
) -> Forecast:
    if limits.compacts_at_tokens is None:
        return Forecast(limits, prompt, headroom_tokens=None, calls_left=None)
    headroom = max(0, limits.compacts_at_tokens - prompt - reply - doubtful)
    return Forecast(
        limits,
        prompt,
        headroom_tokens=headroom,
        calls_left=pace.calls_left(headroom, growths, doubtful),
        reply_tokens=reply,
        doubtful_tokens=doubtful,
    )
