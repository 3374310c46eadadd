"""Everything that `advise` and the Advice tab show."""

from dataclasses import dataclass

from ctxtop.core.analysis.advice.break_even import BreakEven
from ctxtop.core.analysis.advice.losses import Aftermath, SizedBlock, aftermath_of
from ctxtop.core.analysis.advice.verdict import IsIndexed, Judgement, economics, judge, rule_of_thumb
from ctxtop.core.analysis.advice.waste import Waste, find_waste
from ctxtop.core.analysis.costs.cache import CacheMiss, find_misses
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.prices.money import money, total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.session import Session
from ctxtop.core.views.layout import Section, table

_LABEL = 60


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


def advice_sections(advice: Advice, most: int | None = None) -> list[Section]:
    sections = [Section(advice.judgement.verdict.label, advice.reasons)]
    if risked := advice.judgement.at_risk:
        sections.append(_items("A compaction would lose", risked, most, "that no file holds"))
    if advice.waste:
        sections.append(waste_section(advice, most))
    if advice.cache_misses:
        sections.append(cache_section(advice, most))
    return sections + (aftermath_sections(advice.last_compaction, most) if advice.last_compaction else [])


def waste_section(advice: Advice, most: int | None = None) -> Section:
    waste = advice.waste
    carried = short_count(sum(each.token_calls for each in waste))
    return table(
        "Waste",
        (">Tokens", ">Calls", ">Carried", ">Cost", "Result", "Why"),
        (
            (
                short_count(w.tokens),
                f"{w.calls:,}",
                short_count(w.token_calls),
                money(w.cost_usd),
                one_line(w.block.label, _LABEL - 15),
                w.why,
            )
            for w in waste
        ),
        f"{plural(len(waste), 'large, repeated or superseded result')}: {carried} tokens carried"
        f"{_share(total(each.cost_usd for each in waste), advice.cost_usd)}.",
        most=most,
        subjects=(each.block for each in waste),
    )


def cache_section(advice: Advice, most: int | None = None) -> Section:
    misses = advice.cache_misses
    return table(
        "Cache misses",
        (">Call", ">Tokens", ">Extra", "Likely cause"),
        ((str(m.call), short_count(m.tokens), money(m.cost_usd), f"{m.cause}: {m.why}") for m in misses),
        f"{plural(len(misses), 'call')} paid afresh for {short_count(sum(m.tokens for m in misses))} tokens"
        f"{_share(total(miss.cost_usd for miss in misses), advice.cost_usd)}.",
        most=most,
        subjects=(miss.call for miss in misses),
    )


def aftermath_sections(aftermath: Aftermath, most: int | None = None) -> list[Section]:
    kind = {True: "Automatic compaction", False: "Manual compaction", None: "Compaction"}[aftermath.automatic]
    after = f" to {short_count(aftermath.tokens_after)}" if aftermath.tokens_after else ""
    lines = [f"From {short_count(aftermath.tokens_before)} tokens{after}."]
    if not aftermath.dropped and not aftermath.survived:
        lines.append("The calls before it are not in this file, so what it dropped is unknown.")
    elif aftermath.summary == "opaque":
        lines.append("The summary is opaque: it is encrypted, so what it mentions cannot be checked.")
    elif aftermath.summary == "missing":
        lines.append("The transcript does not hold the summary, so what it mentions cannot be checked.")
    elif not aftermath.unmentioned:
        lines.append("The summary mentions every file, error and instruction that was dropped.")
    sections = [Section(f"{kind} before call {aftermath.before_call}", tuple(lines))]
    if gone := aftermath.unmentioned:
        kinds = [each.kind for each in gone]
        counts = ", ".join(plural(kinds.count(kind), kind) for kind in dict.fromkeys(kinds))
        rows = ((each.kind, each.text) for each in gone)
        lead = f"{counts}, judged by the summary's words."
        blocks = (each.block for each in gone)
        sections.append(
            table("No longer mentioned", ("Kind", "What"), rows, lead, most=most, subjects=blocks)
        )
    lists = {"Dropped": aftermath.dropped, "Survived": aftermath.survived, "Read again": aftermath.read_again}
    return sections + [_items(title, items, most) for title, items in lists.items() if items]


def _items(title: str, items: tuple[SizedBlock, ...], most: int | None, which: str = "") -> Section:
    rows = (
        (
            short_count(each.tokens),
            one_line(each.block.label, _LABEL),
            each.why or each.block.category.label.lower(),
        )
        for each in items
    )
    count = f"{plural(len(items), 'result' if which else 'block')} {which}".strip()
    lead = f"{count}, {short_count(sum(item.tokens for item in items))} tokens."
    return table(title, (">Tokens", "What", ""), rows, lead, most=most, subjects=(i.block for i in items))


def _share(part: float | None, whole: float | None) -> str:
    return f", {money(part)} of the session's {money(whole)}" if part is not None and whole else ""
