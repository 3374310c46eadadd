"""What a session would have cost had it been compacted at other calls.

The agent's later steps are taken as they were, and so are the compactions that really happened. A replay
starts from the real bill and counts only the difference: the history that later calls no longer carry,
less the summary, the cache rewrite and the re-reading.
"""

from collections.abc import Callable

from msgspec import Struct

from ctxtop.core.agents.settings.setup import Setting
from ctxtop.core.analysis.advice import decision
from ctxtop.core.analysis.advice.decision import Situation
from ctxtop.core.analysis.advice.situation import forecast_at, situation_at
from ctxtop.core.analysis.costs.cache import missed_tokens
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.whatif.applied import ChangeKind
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


# What a session would have cost had it been compacted at other calls.

# No model has a higher price for prompts below this size.
_LOWEST_TIER_TOKENS = 128_000

Habit = Callable[[Entry, Entry, int], Situation | None]
"""Takes two calls in a row and the first one's replayed size. Gives the situation if it compacts there."""


class Replay:
    """One session, ready to be replayed under several habits."""

    def __init__(self, session: Session, overrides: Overrides, prices: PriceList) -> None:
        self.session = session
        self.prices = prices
        self.carrying = Carrying(session.ledger, len(session.ledger.entries), prices)
        self.overrides = overrides
        self._situations: dict[int, Situation] = {}
        self._compacted = {compaction.before_call for compaction in session.reader.compactions}

    def situation(self, number: int, tokens: int) -> Situation:
        """The situation after a call, had its prompt been `tokens`."""
        if number not in self._situations:
            forecast = forecast_at(self.session, number, self.overrides)
            self._situations[number] = situation_at(self.session, number, forecast, self.prices)
        return self._situations[number].with_tokens(tokens)

    def run(self, kind: ChangeKind, habit: Habit, *, before_leaving: bool = False) -> SettingChange:
        """`before_leaving` has each summary written while the cache is warm, however long the pause after."""
        entries = self.session.ledger.entries
        change = SettingChange(kind)
        removed = 0  # How much smaller the replayed prompt is than the real one.
        floor = 0  # What the replay's last compaction left.
        for before, entry, price in zip(entries, entries[1:], self.carrying.token_prices[1:], strict=False):
            if entry.number in self._compacted or entry.call.purpose == "summary":
                removed = 0
                continue
            real_tokens = before.call.usage.prompt
            reread = 0
            if situation := habit(before, entry, real_tokens - removed):
                floor = situation.after_tokens
                reread = situation.reread_tokens
                is_cold = missed_tokens(before, entry) > 0
                change.saving_usd -= _compaction_usd(
                    situation, cold_summary=is_cold and not before_leaving, cold_after=is_cold
                )
                change.saving_tokens -= situation.tokens + decision.REREAD_CALLS * (floor + reread)
                change.compact_before_calls.append(entry.number)
                change.times += 1
                removed = real_tokens - floor
            if removed:
                # A rewind or a clearing may have taken out what the replay already had.
                removed = max(0, min(removed, entry.call.usage.prompt - floor))
                change.saving_usd += removed * price.history + self._tier_saving(
                    entry, removed, price.history
                )
                change.saving_tokens += removed
                removed = max(0, removed - reread)
        return change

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
    return cost if situation.in_dollars else 0.0
