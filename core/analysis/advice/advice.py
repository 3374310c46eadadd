"""All the facts behind `advise` and the Advice tab."""

from msgspec import Struct

from ctxtop.core.analysis.advice.decision import (
    Decision,
    Situation,
    carrying_price,
    decide,
    restart_cost,
    rewrite_cost,
    saving_per_call,
    summary_cost,
)
from ctxtop.core.analysis.advice.losses import aftermath_of, at_risk, find_rereading
from ctxtop.core.analysis.advice.situation import forecast_at, situation_at
from ctxtop.core.analysis.advice.waste import find_waste
from ctxtop.core.analysis.costs.cache import find_misses
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.session.overrides import Overrides
from ctxtop.core.session.session import Session


class Advice:
    """The advice as of a call, or else at the Unix time `now`. It reads the whole ledger and some text."""

    def __init__(
        self,
        session: Session,
        number: int | None,
        overrides: Overrides,
        now: float,
        cancelled: IsCancelled | None,
    ) -> None:
        prices = PriceList(overrides)
        job = Job(cancelled=cancelled)
        self.session = session
        self.call = call = number or len(session.ledger.entries)
        self.now = None if number else now
        self.forecast = forecast_at(session, number, overrides)
        self.decision = decide(situation_at(session, number, self.forecast, prices), self.now)
        self.cost_usd = prices.session_cost(session, number)
        """Of the session's own calls so far. For the present, the API makes it the whole bill."""
        self.at_risk = [] if self.forecast.just_compacted else at_risk(session, call)
        self.cache_misses = find_misses(session, call, prices)

        job.check()
        carrying = Carrying(session.ledger, call, prices)
        self.is_priced = carrying.priced
        self.waste = find_waste(session, carrying, job)
        self.rereading = find_rereading(session, carrying)

        job.check()
        compactions = [
            compaction
            for compaction in session.reader.compactions
            if not number or compaction.before_call <= number
        ]
        self.compactions = len(compactions)
        self.last_compaction = aftermath_of(session, compactions[-1], call) if compactions else None


# What each course would cost from here on: call by call, and on coming back to a lapsed cache.


class ReturnCostsRow(Struct):
    """What taking up the work after the cache has lapsed costs, in the advice's unit."""

    carry_on: float
    compact: float
    """While the cache is still warm, if it is."""
    fresh_session: float
    """Started from a brief, with the files read again."""


def return_costs(situation: Situation, *, is_cold: bool) -> ReturnCostsRow:
    """The three ways to come back to a lapsed cache, for someone who is leaving or has been away."""
    return ReturnCostsRow(
        carry_on=rewrite_cost(situation),
        compact=summary_cost(situation, is_cold=is_cold) + restart_cost(situation, situation.after_tokens),
        fresh_session=restart_cost(situation, situation.fresh_tokens),
    )


def pays_before_leaving(situation: Situation) -> bool:
    """Whether compacting while the cache is warm beats coming back to it cold, at once and afterwards."""
    costs = return_costs(situation, is_cold=False)
    return costs.compact < costs.carry_on and saving_per_call(situation) > 0


class CostCurves(Struct):
    """What carrying the prompt will have cost after 0, 1, 2... more calls."""

    carry_on: list[float]
    compact: list[float]


def cost_curves(decision: Decision, calls: int) -> CostCurves:
    """The cost of carrying the prompt from now through each of the next calls: as it is, and compacted.

    Both start with what is paid at once. New text and output cost the same either way, and are left out.
    """
    situation = decision.situation
    at_once = rewrite_cost(situation) if decision.is_cold else 0.0
    a_call = carrying_price(situation) * situation.tokens
    carry_on = [at_once + a_call * call for call in range(calls + 1)]
    compact = [cost + decision.cost - decision.saving_per_call * call for call, cost in enumerate(carry_on)]
    return CostCurves(carry_on, compact)
