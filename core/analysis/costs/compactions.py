"""The request that wrote a compaction's summary, where the transcript does not record one."""

from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.model.records import Category, Charge, Compaction, Usage
from ctxtop.core.session.session import Session


def own_cost(session: Session, prices: PriceList) -> float | None:
    """What one transcript records, and the summaries that it does not. None if it has no price."""
    recorded = prices.session_cost(session)
    if recorded is None:
        return None
    return recorded + sum(prices.charge_cost(charge) or 0 for charge in unrecorded_summaries(session))


def unrecorded_summaries(session: Session) -> list[Charge]:
    """An estimate for each: it reads the window from the cache, and writes the summary.

    That is on the low side, since the cache may have been cold and the model may have thought.
    """
    entries = session.ledger.entries
    recorded = {charge.after_call for charge in session.reader.side_charges if charge.purpose == "summary"}
    charges = []
    for compaction in session.reader.compactions:
        after_call = compaction.before_call - 1
        if not 0 < after_call <= len(entries) or after_call in recorded:
            continue
        last = entries[after_call - 1].call
        if last.purpose == "summary" or not last.usage.reported:
            continue
        has_cache = last.usage.cache_read or last.usage.cache_write
        usage = Usage(
            prompt=max(compaction.tokens_before, last.usage.prompt),
            output=_summary_tokens(session, compaction),
            cache_read=last.usage.prompt if has_cache else 0,
        )
        charges.append(Charge(last.model, last.timestamp, usage, purpose="summary", after_call=after_call))
    return charges


def _summary_tokens(session: Session, compaction: Compaction) -> int:
    entries = session.ledger.entries
    if compaction.before_call <= len(entries):
        return entries[compaction.before_call - 1].composition[Category.SUMMARY]
    return session.composition_now().get(Category.SUMMARY, 0)
