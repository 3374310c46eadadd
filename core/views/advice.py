"""The advice on one session, as a document and in words."""

from msgspec import Struct, convert

from ctxtop.core.analysis.advice.advice import Advice
from ctxtop.core.analysis.advice.break_even import BreakEven
from ctxtop.core.analysis.advice.losses import Aftermath, SizedBlock
from ctxtop.core.analysis.advice.verdict import Verdict
from ctxtop.core.analysis.costs.cache import CacheMiss
from ctxtop.core.analysis.prices.money import money, total
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.model.records import Category
from ctxtop.core.views.document import Document
from ctxtop.core.views.layout import Section, table

_LABEL = 60


class LostRow(Struct):
    label: str
    category: Category
    tokens: int
    why: str


class WasteRow(Struct):
    kind: str
    label: str
    call: int
    tokens: int
    calls: int
    token_calls: int
    cost_usd: float | None
    why: str


class PastCompaction(Document):
    before_call: int
    automatic: bool | None
    tokens_before: int
    tokens_after: int | None
    summary: str
    dropped: list[LostRow]
    survived: list[LostRow]
    unmentioned: list[dict[str, str]] | None
    read_again: list[LostRow]


class AdviceReport(Document):
    verdict: Verdict
    reasons: tuple[str, ...]
    call: int
    prompt_tokens: int
    just_compacted: bool
    window_tokens: int | None
    window_recorded: bool
    compacts_at_tokens: int | None
    headroom_tokens: int | None
    calls_left: int | None
    calls_left_range: tuple[int, int] | None
    growth_per_call_tokens: int | None
    size_after_tokens: int
    break_even: BreakEven | None
    cost_usd: float | None
    at_risk: list[LostRow]
    waste: list[WasteRow]
    cache_misses: tuple[CacheMiss, ...]
    last_compaction: PastCompaction | None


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


def advice_report(advice: Advice) -> AdviceReport:
    judgement = advice.judgement
    forecast = judgement.forecast
    left = forecast.calls_left
    return AdviceReport(
        verdict=judgement.verdict,
        reasons=advice.reasons,
        call=judgement.call,
        prompt_tokens=forecast.prompt_tokens,
        just_compacted=forecast.just_compacted,
        window_tokens=forecast.limits.window_tokens,
        window_recorded=forecast.limits.recorded,
        compacts_at_tokens=forecast.limits.compacts_at_tokens,
        headroom_tokens=forecast.headroom_tokens,
        calls_left=left.likely if left else None,
        calls_left_range=(left.low, left.high) if left else None,
        growth_per_call_tokens=left.growth_per_call if left else None,
        size_after_tokens=judgement.size_after_tokens,
        break_even=advice.break_even,
        cost_usd=advice.cost_usd,
        at_risk=_lost_rows(judgement.at_risk),
        waste=convert(advice.waste, list[WasteRow], from_attributes=True),
        cache_misses=advice.cache_misses,
        last_compaction=aftermath_report(advice.last_compaction) if advice.last_compaction else None,
    )


def aftermath_report(aftermath: Aftermath) -> PastCompaction:
    gone = aftermath.unmentioned
    return PastCompaction(
        before_call=aftermath.before_call,
        automatic=aftermath.automatic,
        tokens_before=aftermath.tokens_before,
        tokens_after=aftermath.tokens_after,
        summary=aftermath.summary,
        dropped=_lost_rows(aftermath.dropped),
        survived=_lost_rows(aftermath.survived),
        unmentioned=None if gone is None else [{"kind": each.kind, "text": each.text} for each in gone],
        read_again=_lost_rows(aftermath.read_again),
    )


def _lost_rows(items: tuple[SizedBlock, ...]) -> list[LostRow]:
    return [LostRow(each.block.label, each.block.category, each.tokens, each.why) for each in items]
