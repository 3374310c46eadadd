"""What a session would have cost had it been compacted at other calls.

The agent's later steps are taken as they were, and so are the compactions that really happened. A replay
counts only the difference that a habit makes: the history that later calls no longer carry, less the summary,
the cache rewrite, the re-reading and the extra calls. What today's release of the agent would have saved by
itself, where the session ran on an older one, is not the habit's.
"""

import functools
import itertools
from collections.abc import Callable

from msgspec import Struct

from ctxtop.core.agents.settings.setup import Setting
from ctxtop.core.analysis.advice import decision
from ctxtop.core.analysis.advice.decision import Situation
from ctxtop.core.analysis.advice.situation import forecast_at, situation_at
from ctxtop.core.analysis.costs.cache import idle_seconds, missed_tokens
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.whatif.applied import ChangeKind
from ctxtop.core.session.limits import setup_of
from ctxtop.core.session.overrides import Overrides
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session

# A change of habit or setting, and what it would have saved.


class SettingChange(Struct):
    """What it does to one session or, once added up, to all the sessions of one agent."""

    kind: ChangeKind
    saving_usd: float = 0.0
    saving_tokens: int = 0
    """Prompt tokens, summed over calls."""
    times: int = 0
    """The compactions added, the results cut or the cache misses avoided."""
    size: int = 0
    """The trigger, the cap, or the tokens that `subjects` add to a call."""
    window_tokens: int = 0
    """For a trigger, which some agents take as a share of the window. 0 if that is unknown."""
    compact_before_calls: list[int] = []
    """In a single session."""
    sessions: int = 1
    subjects: tuple[str, ...] = ()
    """The servers, tools, skills or files to leave out, dearest first."""
    agent: str = ""
    agent_title: str = ""
    project: str = ""
    """The one that the setting is for. Empty if it holds in every project."""
    setting: Setting | None = None

    def add(self, other: "SettingChange") -> None:
        self.saving_usd += other.saving_usd
        self.saving_tokens += other.saving_tokens
        self.times += other.times
        self.sessions += other.sessions

    def worth(self) -> tuple[float, int]:
        """To rank by. Tokens decide where there is no price."""
        return self.saving_usd, self.saving_tokens


# The replay.

# No model has a higher price for prompts below this size.
_LOWEST_TIER_TOKENS = 128_000

Habit = Callable[[Entry, Entry | None, int], Situation | None]
"""Takes a call, the next if any, and the first one's replayed size. Gives the situation if it compacts."""


class Replay:
    """One session, ready to be replayed under several habits."""

    def __init__(self, session: Session, overrides: Overrides, prices: PriceList) -> None:
        self.session = session
        self.prices = prices
        self.carrying = Carrying(session.ledger, len(session.ledger.entries), prices)
        self.overrides = overrides
        self._situations: dict[int, Situation] = {}
        self._compacted = {compaction.before_call for compaction in session.reader.compactions}
        setup = setup_of(session)
        self._newer_idle = None if session.reader.is_subagent else setup.newer_idle_compaction()
        user = overrides.for_model(session.model)
        self.newer_trigger = 0 if user.window or user.compacts_at else setup.newer_trigger()
        """Where today's release would compact, if that is sooner than the session's did. Else 0."""

    def situation(self, number: int, tokens: int) -> Situation:
        """The situation after a call, had its prompt been `tokens`."""
        if number not in self._situations:
            forecast = forecast_at(self.session, number, self.overrides)
            self._situations[number] = situation_at(self.session, number, forecast, self.prices)
        return self._situations[number].with_tokens(tokens)

    def run(self, kind: ChangeKind, habit: Habit, *, at_breaks: bool = False) -> SettingChange:
        """`at_breaks` has each summary written as the turn ends, and so while the cache is warm."""
        change = self._against_the_real_bill(kind, habit, at_breaks=at_breaks)
        change.saving_usd -= self._by_itself.saving_usd
        change.saving_tokens -= self._by_itself.saving_tokens
        return change

    @functools.cached_property
    def _by_itself(self) -> SettingChange:
        """What today's release would have saved with no habit."""
        if not self._newer_idle and not self.newer_trigger:
            return SettingChange("auto_compact_size")
        return self._against_the_real_bill("auto_compact_size", lambda *_: None, at_breaks=False)

    def _against_the_real_bill(self, kind: ChangeKind, habit: Habit, *, at_breaks: bool) -> SettingChange:
        entries = self.session.ledger.entries
        change = SettingChange(kind)
        removed = 0  # How much smaller the replayed prompt is than the real one.
        compacted: Situation | None = None  # As the replay's last compaction found it.
        unsettled_calls = 0  # Those that are still to come with extra calls.
        for before, entry in itertools.zip_longest(entries, entries[1:]):
            if before.call.purpose == "summary":
                continue
            tokens = before.call.usage.prompt - removed
            chosen = habit(before, entry, tokens)
            if chosen:
                change.compact_before_calls.append(before.number + 1)
            if before.number + 1 in self._compacted or (entry and entry.call.purpose == "summary"):
                removed = unsettled_calls = 0  # The real compaction is on the bill already.
                continue
            change.times += chosen is not None
            if entry is None:
                if chosen:  # It is paid for, and gains nothing.
                    change.saving_usd -= _in_usd(chosen, decision.summary_cost(chosen, is_cold=False))
                    change.saving_tokens -= tokens
                break

            reread = 0
            is_idle = not chosen and self._compacts_when_idle(before, entry, tokens)
            if chosen or is_idle or 0 < self.newer_trigger <= tokens:
                compacted = chosen or self.situation(before.number, tokens)
                is_cold = missed_tokens(before, entry) > 0
                is_in_time = is_idle or (at_breaks and chosen is not None)
                change.saving_usd -= _compaction_usd(
                    compacted, cold_summary=is_cold and not is_in_time, cold_after=is_cold
                )
                change.saving_tokens -= tokens + compacted.after_tokens
                removed = before.call.usage.prompt - compacted.after_tokens
                reread = compacted.reread_tokens
                unsettled_calls = decision.EXTRA_CALLS_LAST
            if not compacted:
                continue
            # A rewind or a clearing may have taken out what the replay already had.
            removed = max(0, min(removed, entry.call.usage.prompt - compacted.after_tokens))
            if removed:
                price = self.carrying.token_prices[entry.number - 1].history
                change.saving_usd += removed * price + self._tier_saving(entry, removed, price)
                change.saving_tokens += removed
                removed = max(0, removed - reread)
            if unsettled_calls:
                unsettled_calls -= 1
                size = entry.call.usage.prompt - removed
                change.saving_usd -= _in_usd(compacted, decision.extra_calls_cost(compacted, size))
                change.saving_tokens -= round(decision.EXTRA_CALL_SHARE * size)
        return change

    def _compacts_when_idle(self, before: Entry, entry: Entry, tokens: int) -> bool:
        """Whether today's release would have compacted during the pause between two calls."""
        idle = self._newer_idle
        if not idle or tokens < idle.tokens or entry.call.resumed:
            return False
        has_long_cache = before.call.usage.cache_write_1h > 0
        return has_long_cache and idle_seconds(before.call, entry.call) > idle.seconds

    def _tier_saving(self, entry: Entry, removed: int, history_price: float) -> float:
        """What the rest of a call saves by falling below the size at which prices rise."""
        usage = entry.call.usage
        if usage.prompt < _LOWEST_TIER_TOKENS:
            return 0.0
        real = self.prices.rates(entry.call)
        lower = self.prices.rates(entry.call, usage.prompt - removed)
        if not real or not lower or lower.input >= real.input:
            return 0.0
        rest = real.prompt_cost(usage) - removed * history_price
        return rest * (1 - lower.input / real.input) + usage.output * (real.output - lower.output)


def _compaction_usd(situation: Situation, *, cold_summary: bool, cold_after: bool) -> float:
    """What one compaction spends. A call that really was cold has paid to write its prompt already."""
    after = situation.after_tokens
    cost = decision.summary_cost(situation, is_cold=cold_summary) + decision.restart_cost(
        situation, after, cached_tokens=after if cold_after else situation.kept_tokens
    )
    return _in_usd(situation, cost)


def _in_usd(situation: Situation, cost: float) -> float:
    return cost if situation.in_dollars else 0.0
