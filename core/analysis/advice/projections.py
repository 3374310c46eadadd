"""What each course would cost from here on: call by call, and on coming back to a lapsed cache."""

from msgspec import Struct

from ctxtop.core.analysis.advice.decision import (
    Decision,
    Situation,
    carrying_price,
    restart_cost,
    rewrite_cost,
    summary_cost,
)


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
