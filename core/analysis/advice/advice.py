"""All the facts behind `advise` and the Advice tab."""

from ctxtop.core.analysis.advice.decision import decide
from ctxtop.core.analysis.advice.forecast import forecast_at
from ctxtop.core.analysis.advice.losses import aftermath_of, at_risk
from ctxtop.core.analysis.advice.rereading import find_rereading
from ctxtop.core.analysis.advice.situation import situation_at
from ctxtop.core.analysis.advice.waste import find_waste
from ctxtop.core.analysis.costs.cache import find_misses
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.prices.prices import PriceList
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
        """Of the session's own calls so far. Sub-agents are sessions of their own."""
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
        self.last_compaction = aftermath_of(session, compactions[-1], call) if compactions else None
