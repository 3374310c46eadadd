"""Everything that `advise` and the Advice tab show."""

from dataclasses import dataclass

from ctxtop.core.analysis.advice.break_even import BreakEven
from ctxtop.core.analysis.advice.losses import Aftermath, aftermath_of
from ctxtop.core.analysis.advice.verdict import IsIndexed, Judgement, economics, judge, rule_of_thumb
from ctxtop.core.analysis.advice.waste import Waste, find_waste
from ctxtop.core.analysis.costs.cache import CacheMiss, find_misses
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.prices.money import total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.session import Session


@dataclass(frozen=True, slots=True)
class Advice:
    judgement: Judgement
    reasons: tuple[str, ...]
    """The judgement's, and then what compacting costs."""
    break_even: BreakEven | None
    cost_usd: float | None
    """Of the session's own calls so far. Sub-agents are sessions of their own."""
    waste: tuple[Waste, ...]
    cache_misses: tuple[CacheMiss, ...]
    last_compaction: Aftermath | None


def advise(
    session: Session,
    number: int | None = None,
    given: Override = NO_OVERRIDE,
    is_indexed: IsIndexed | None = None,
    cancelled: IsCancelled | None = None,
) -> Advice:
    """Reads the whole ledger and some text, so call it from a worker."""
    judgement, prices = judge(session, number, given, is_indexed), PriceList(given)
    call = judgement.call
    break_even, pays = economics(session, judgement, prices)
    compactions = [c for c in session.reader.compactions if not number or c.before_call <= number]
    return Advice(
        judgement,
        tuple(filter(None, (*judgement.reasons, pays, rule_of_thumb(judgement)))),
        break_even,
        total(prices.cost(entry.call) for entry in session.ledger.entries[:call]),
        find_waste(Carrying(session.ledger, call, prices, cancelled), session.reader.cwd),
        find_misses(session, call, prices),
        aftermath_of(session, compactions[-1], call, cancelled) if compactions else None,
    )
