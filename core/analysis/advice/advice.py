"""All the facts behind `advise` and the Advice tab."""

from dataclasses import dataclass

from ctxtop.core.analysis.advice.decision import Decision, decide
from ctxtop.core.analysis.advice.forecast import Forecast, forecast_at
from ctxtop.core.analysis.advice.losses import Aftermath, SizedBlock, aftermath_of, at_risk
from ctxtop.core.analysis.advice.rereading import Rereading, find_rereading
from ctxtop.core.analysis.advice.situation import situation_at
from ctxtop.core.analysis.advice.waste import Waste, find_waste
from ctxtop.core.analysis.costs.cache import CacheMiss, find_misses
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.session.overrides import Override
from ctxtop.core.session.session import Session


@dataclass(frozen=True, slots=True)
class Advice:
    session: Session
    call: int
    now: float | None
    """The Unix time that the advice is for. None for a past call."""
    forecast: Forecast
    decision: Decision
    cost_usd: float | None
    """Of the session's own calls so far. Sub-agents are sessions of their own."""
    at_risk: tuple[SizedBlock, ...]
    waste: tuple[Waste, ...]
    is_priced: bool
    cache_misses: tuple[CacheMiss, ...]
    rereading: Rereading | None
    last_compaction: Aftermath | None


def gather_advice(
    session: Session, number: int | None, given: Override, *, now: float, cancelled: IsCancelled | None = None
) -> Advice:
    """The advice as of a call, or else at the time `now`. It reads the whole ledger and some text."""
    forecast, prices = forecast_at(session, number, given), PriceList(given)
    situation = situation_at(session, number, given, forecast=forecast, prices=prices)
    call, clock = situation.calls, None if number else now
    carrying = Carrying(session.ledger, call, prices, cancelled)
    compactions = [each for each in session.reader.compactions if not number or each.before_call <= number]
    return Advice(
        session=session,
        call=call,
        now=clock,
        forecast=forecast,
        decision=decide(situation, clock),
        cost_usd=prices.session_cost(session, number),
        at_risk=() if forecast.just_compacted else at_risk(session, call),
        waste=find_waste(session, carrying, cancelled),
        is_priced=carrying.priced,
        cache_misses=find_misses(session, call, prices),
        rereading=find_rereading(session, carrying),
        last_compaction=aftermath_of(session, compactions[-1], call, cancelled) if compactions else None,
    )
