"""How much room is left before the agent compacts, for how many calls, and what will remain after."""

import itertools
from dataclasses import dataclass, replace

from ctxtop.core.analysis.advice import pace
from ctxtop.core.analysis.advice.pace import CallsLeft
from ctxtop.core.model.records import Block, Category
from ctxtop.core.session.limits import Limits, limits_at
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session

PREFIX = (Category.SYSTEM, Category.TOOL_DEFINITIONS, Category.UNRECORDED_PREFIX)


@dataclass(frozen=True, slots=True)
class Forecast:
    limits: Limits
    prompt_tokens: int
    headroom_tokens: int | None
    """To the trigger, as the agent counts. None, like `calls_left`, when the window's size is unknown."""
    calls_left: CallsLeft | None
    doubtful_tokens: int = 0
    """Headroom that the agent may count as used."""
    just_compacted: bool = False
    """No call has been made since, so `prompt_tokens` is an estimate."""

    @property
    def compacts(self) -> bool:
        return self.limits.compacts_at_tokens != self.limits.window_tokens

    @property
    def words(self) -> str:
        """For a header: `auto-compacts in ~6–21 calls`."""
        return pace.in_words(self.calls_left, self.compacts)


def forecast_at(session: Session, number: int, given: Override = NO_OVERRIDE) -> Forecast:
    """From what was known at that call."""
    entry, limits = session.ledger.entry(number), limits_at(session, number, given)
    dropped = 0
    if session.reader.counts_dropped_thinking:
        window = session.ledger.entries[window_start(session, number) - 1 : number]
        held = (each.composition[Category.THINKING] for each in window)
        dropped = sum(max(0, before - after) for before, after in itertools.pairwise(held))
    counted = entry.prompt_tokens + entry.call.usage.output + dropped
    # The agent sizes that thinking from its encrypted form, and may take it for up to twice as much.
    return _forecast(limits, entry.prompt_tokens, counted, recent_growths(session, number), dropped)


def forecast_now(session: Session, given: Override = NO_OVERRIDE) -> Forecast:
    """At the last call, or from the fresh window if the session has been compacted since."""
    last = len(session.ledger.entries)
    if not session.just_compacted:
        return forecast_at(session, last, given)
    size = sum(session.composition_now().values())
    forecast = _forecast(limits_at(session, last, given), size, size, recent_growths(session, last))
    return replace(forecast, just_compacted=True)


def next_window(session: Session) -> dict[Block, int]:
    """The last call's window with what has come and gone since, oldest first."""
    ledger = session.ledger
    arrived, left = ledger.coming(session.reader.tip, session.model)
    window = ledger.window(len(ledger.entries)) | arrived
    for block in left:
        window.pop(block, None)
    return window


def fresh_composition(session: Session) -> dict[Category, int]:
    """The window after a compaction that no call has seen yet."""
    composition = dict.fromkeys(Category, 0)
    for block, tokens in next_window(session).items():
        composition[block.category] += 0 if block.category is Category.UNEXPLAINED else tokens
    for category in PREFIX:  # A summarising call may have gone without the tools.
        composition[category] = max(entry.composition[category] for entry in session.ledger.entries[-2:])
    return composition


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


def size_after(session: Session, number: int) -> int:
    """The prompt to expect after compacting at a call: the prefix, a summary, and what the agent keeps."""
    ledger = session.ledger
    entry, start = ledger.entry(number), window_start(session, number)
    if entry.call.purpose == "summary" and number > 1:
        entry = ledger.entry(number - 1)
    opening = ledger.entry(start)
    if any(compaction.before_call == start for compaction in session.reader.compactions):
        rest = opening.prompt_tokens - prefix_tokens(opening)  # What the last compaction left.
    else:
        kept = session.reader.retention(entry.prompt_tokens)
        instructions = min(each.composition[Category.INSTRUCTIONS] for each in (opening, entry))
        prompts = min(entry.composition[Category.USER], kept.user_tokens)
        # A short conversation gets a short summary.
        written = min(kept.summary_tokens, (entry.prompt_tokens - prefix_tokens(entry)) // 10)
        rest = instructions + prompts + kept.recent_tokens + written
    return min(prefix_tokens(entry) + rest, entry.prompt_tokens)


def prefix_tokens(entry: Entry) -> int:
    return sum(entry.composition[category] for category in PREFIX)


def window_start(session: Session, number: int) -> int:
    """The first call since the last compaction."""
    return max((c.before_call for c in session.reader.compactions if c.before_call <= number), default=1)


def _forecast(
    limits: Limits, prompt_tokens: int, counted: int, growths: list[int], doubtful: int = 0
) -> Forecast:
    if limits.compacts_at_tokens is None:
        return Forecast(limits, prompt_tokens, None, None)
    headroom = max(0, limits.compacts_at_tokens - counted)
    return Forecast(limits, prompt_tokens, headroom, pace.calls_left(headroom, growths, doubtful), doubtful)
