"""The advice on one session, as a document and in words."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct, convert

from ctxtop.core.analysis.advice.advice import Advice, CostCurves, ReturnCostsRow, cost_curves, return_costs
from ctxtop.core.analysis.advice.decision import (
    DecisionCause,
    Moment,
    Situation,
    Verdict,
    decide,
    rewrite_cost,
)
from ctxtop.core.analysis.advice.losses import Aftermath, Rereading, SizedBlock, Unmentioned
from ctxtop.core.analysis.advice.situation import Forecast
from ctxtop.core.analysis.advice.waste import SHORT_OUTPUT_TOKENS, GroupKind, Waste
from ctxtop.core.analysis.costs.money import money
from ctxtop.core.base.document import Document
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.model.records import Category
from ctxtop.core.views import verdict as words
from ctxtop.core.views.cache import CacheMissRow, cache_advice, miss_row, misses_section
from ctxtop.core.views.layout import Section, fit_path, relative, table
from ctxtop.core.views.verdict import share_of_bill

# The report on a past compaction.

_LABEL_WIDTH = 60
_NOUNS = {"instruction": "rule", "file": "edited file", "error": "open error"}


class LostRow(Struct):
    label: str
    category: Category
    tokens: int
    why: str


class UnmentionedRow(Struct):
    kind: Literal["instruction", "error", "file"]
    text: str


class PastCompaction(Document):
    before_call: int
    automatic: bool | None
    tokens_before: int
    tokens_after: int | None
    summary: Literal["readable", "opaque", "missing"]
    unmentioned: list[UnmentionedRow] | None
    dropped: list[LostRow]
    survived: list[LostRow]
    read_again: list[LostRow]


def compaction_sections(aftermath: Aftermath, most: int | None = None) -> list[Section]:
    """What the summary lacks comes first. With a limit on rows, the long lists are left out."""
    kind = {True: "Automatic compaction", False: "Manual compaction", None: "Compaction"}[aftermath.automatic]
    after = f" to {short_count(aftermath.tokens_after)}" if aftermath.tokens_after else ""
    gone = aftermath.unmentioned or ()
    lead = table(
        f"{kind} before call {aftermath.before_call}",
        ("Lacks", "What"),
        ((_NOUNS[omission.kind], omission.text) for omission in gone),
        f"From {short_count(aftermath.tokens_before)} tokens{after}. {_finding(aftermath)}",
        most=most,
        notes=["Tell the agent what still matters. `ctxtop install` has that done at every compaction."]
        if gone
        else (),
        subjects=(omission.block for omission in gone),
    )
    lists = {"Read again": aftermath.read_again}
    if most is None:
        lists |= {"Dropped": aftermath.dropped, "Survived": aftermath.survived}
    return [lead, *(blocks_section(title, items, most) for title, items in lists.items() if items)]


def blocks_section(title: str, items: Sequence[SizedBlock], most: int | None, which: str = "") -> Section:
    """`which` narrows what they are, as in "3 results that no file holds"."""
    rows = (
        (
            short_count(item.tokens),
            one_line(item.label, _LABEL_WIDTH),
            item.why or item.category.label.lower(),
        )
        for item in items
    )
    count = f"{plural(len(items), 'result')} {which}" if which else plural(len(items), "block")
    lead = f"{count}, {short_count(sum(item.tokens for item in items))} tokens."
    return table(
        title, (">Tokens", "What", ""), rows, lead, most=most, subjects=(item.block for item in items)
    )


def _finding(aftermath: Aftermath) -> str:
    if not aftermath.dropped and not aftermath.survived:
        return "The calls before it are not in this file, so what it dropped is unknown."
    if aftermath.summary == "opaque":
        return "The summary is opaque: it is encrypted, so what it mentions cannot be checked."
    if aftermath.summary == "missing":
        return "The transcript does not hold the summary, so what it mentions cannot be checked."
    if not aftermath.unmentioned:
        return "Every rule, edited file and open error that ctxtop found was carried over."
    return f"Going by its words, the summary lacks {_counts(aftermath.unmentioned)}."


def _counts(gone: Sequence[Unmentioned]) -> str:
    kinds = [omission.kind for omission in gone]
    return ", ".join(plural(kinds.count(kind), _NOUNS[kind]) for kind in dict.fromkeys(kinds))


# Avoidable output and re-reading after compactions, in words.

_LABEL = 40
_FILES_NAMED = 3
_PATH_IN_A_SENTENCE = 60
# For large results. Repeated lines have no fix, since the agent cannot know what it will be sent.
_FIXES: dict[GroupKind, str] = {
    "file": "Search {} for what you need; do not read it whole.",
    "command": "Run `{}` through `ctxtop run --`, or narrow its output.",
    "tool": "Ask {} for less at a time, or leave it to a sub-agent.",
}


class WasteRow(Struct):
    """The results of one command, file or tool."""

    by: GroupKind
    label: str
    runs: int
    total_tokens: int
    window_share: float
    repeated_tokens: int
    """Lines that the window already held."""
    over_cap_tokens: int
    """What a cap on each result would have kept out. The agent may have needed some of it."""
    kind: Literal["repeated", "large"]
    tokens: int
    """Both together, as in the keys below."""
    call: int
    """The first call that carried the worst of the results."""
    calls: int
    token_calls: int
    cost_usd: float | None
    why: str
    fix: str
    """A rule to give the agent, or to put in its memory file. Empty if none would help."""


def waste_row(advice: Advice, waste: Waste) -> WasteRow:
    label = _shown_path(advice, waste.name) if waste.by == "file" else one_line(waste.name)
    is_repeated = waste.repeated_tokens >= waste.excess_tokens
    return WasteRow(
        by=waste.by,
        label=label,
        runs=waste.runs,
        total_tokens=waste.total_tokens,
        window_share=waste.held_tokens / max(1, advice.session.ledger.entry(advice.call).prompt_tokens),
        repeated_tokens=waste.repeated_tokens,
        over_cap_tokens=waste.excess_tokens,
        kind="repeated" if is_repeated else "large",
        tokens=waste.tokens,
        call=waste.worst_call,
        calls=round(waste.token_calls / waste.tokens),
        token_calls=waste.token_calls,
        cost_usd=waste.cost_usd if advice.is_priced else None,
        why="already in the window" if is_repeated else f"past {SHORT_OUTPUT_TOKENS:,} tokens a result",
        fix="" if is_repeated else _FIXES[waste.by].format(label),
    )


def waste_section(advice: Advice, rows: list[WasteRow], most: int | None) -> Section:
    lines = []

    def worth(dollars: Iterable[float]) -> str:
        return share_of_bill(sum(dollars) if advice.is_priced else None, advice.cost_usd)

    if repeated := sum(row.repeated_tokens for row in rows):
        dollars = worth(waste.repeated_usd for waste in advice.waste)
        lines.append(f"{short_count(repeated)} tokens were lines that the window already held{dollars}.")
    if excess := sum(row.over_cap_tokens for row in rows):
        lines.append(
            f"Code and diffs aside, a cap of {SHORT_OUTPUT_TOKENS:,} tokens a result would have kept out"
            f" {short_count(excess)}{worth(waste.excess_usd for waste in advice.waste)}."
            " The agent may have needed some of it."
        )
    return table(
        "Waste",
        ("Command or file", ">Cost", ">Repeated", ">Over cap", ">Runs", ">Tokens", ">Of window"),
        (
            (
                row.label if len(row.label) <= _LABEL else f"…{row.label[1 - _LABEL :]}",
                money(row.cost_usd),
                *(
                    short_count(tokens) if tokens else "-"
                    for tokens in (row.repeated_tokens, row.over_cap_tokens)
                ),
                f"{row.runs:,}",
                short_count(row.total_tokens),
                f"{row.window_share:.0%}",
            )
            for row in rows
        ),
        *lines,
        most=most,
        notes=[_next_step(row) for row in rows if row.fix][:1],
        subjects=(waste.worst for waste in advice.waste),
    )


def _next_step(row: WasteRow) -> str:
    gain = f"{short_count(row.tokens)} tokens a call" if row.cost_usd is None else money(row.cost_usd)
    return f'Next, for up to {gain}: tell the agent "{row.fix}"'


def rereading_section(advice: Advice, rereading: Rereading) -> Section:
    """For a session with several compactions."""
    every = plural(rereading.calls_between, "call")
    lines = [f"{plural(rereading.compactions, 'compaction')}, about one every {every}."]
    if not rereading.reads:
        return Section("Compactions", (f"{lines[0]} No file was read again afterwards.",))
    often = ", ".join(
        f"{fit_path(_shown_path(advice, path), _PATH_IN_A_SENTENCE)} ({plural(times, 'time')})"
        for path, times in rereading.files[:_FILES_NAMED]
    )
    lines.append(
        f"After {rereading.followed_by_rereads:,} of them the agent read files again:"
        f" {plural(rereading.reads, 'read')} of {plural(len(rereading.files), 'file')},"
        f" {short_count(rereading.tokens)} tokens in all"
        f"{share_of_bill(rereading.cost_usd, advice.cost_usd)}. Most often: {often}."
    )
    if not rereading.is_loop:
        return Section("Compactions", tuple(lines))
    reread = rereading.tokens // rereading.compactions
    if reread > 2 * advice.decision.situation.reread_tokens:
        lines.append(
            f"That is {short_count(reread)} a time, "
            "so compacting again saves less than the figures above say."
        )
    step = (
        "Next: split the task so that each part needs fewer files, or tell the agent"
        ' "After a compaction, search for the lines that you need; do not read whole files again."'
    )
    return Section("! In a loop of compacting and re-reading", tuple(lines), notes=(step,))


def _shown_path(advice: Advice, path: str) -> str:
    return one_line(relative(path, advice.session.reader.cwd), 200)


# The report.

_WORTH_SHOWING = 0.02
_CURVE_CALLS = (40, 60, 80, 120)
# A headroom this close to the trigger less the prompt looks the same once both are rounded.
_ROUNDING_TOKENS = 100


class BreakEven(Struct):
    warm_calls: int
    cold_calls: int
    warm_cost_usd: float
    cold_cost_usd: float
    """Part of this would be paid anyway: carrying on with a cold cache writes the whole prompt again."""
    saving_per_call_usd: float
    reread_tokens: int


class AdviceReport(Document):
    verdict: Verdict
    cause: DecisionCause
    urgency: int
    """0 to carry on, 1 for a notice, and 2 to compact now for a saving that matters."""
    reason: str
    figures: str
    paste: str
    """The line that compacts the session. Empty unless the verdict is to compact."""
    send_first: str
    """The brief, for an agent whose compact command takes no instruction."""
    reasons: list[str]
    """`reason`, and then the working behind it."""
    moment: Moment
    call: int
    prompt_tokens: int
    size_after_tokens: int
    just_compacted: bool

    saving_share: float
    """How much less each later call would cost, net of the extra calls that follow a compaction."""
    unit: Literal["usd", "tokens"]
    """Of the next four keys. For a model with no price, they are in uncached input tokens."""
    saving_per_call: float
    compaction_cost: float
    curves: CostCurves
    return_costs: ReturnCostsRow | None
    pays_after_calls: int | None
    expected_calls: int
    break_even: BreakEven | None
    cost_usd: float | None

    window_tokens: int | None
    window_recorded: bool
    compacts_at_tokens: int | None
    headroom_tokens: int | None
    calls_left: int | None
    calls_left_range: tuple[int, int] | None
    growth_per_call_tokens: int | None

    cache_expires_at: float | None
    """A Unix time."""
    idle_compaction_at: float | None
    """The Unix time at which the agent will compact by itself if it is left waiting."""
    cache_advice: str
    cache_misses: list[CacheMissRow]
    waste: list[WasteRow]
    at_risk: list[LostRow]
    compactions: int
    rereading: Rereading | None
    last_compaction: PastCompaction | None


def advice_report(advice: Advice, paste: str, send_first: str) -> AdviceReport:
    decision = advice.decision
    forecast = advice.forecast
    situation = decision.situation
    left = forecast.calls_left
    horizon = next((n for n in _CURVE_CALLS if n >= 2 * (decision.pays_after_calls or 0)), _CURVE_CALLS[-1])
    has_cache = situation.cache_expires_at is not None
    return AdviceReport(
        verdict=decision.verdict,
        cause=decision.cause,
        urgency=decision.urgency,
        reason=_reason(advice),
        figures=words.figures(decision),
        paste=paste,
        send_first=send_first,
        reasons=[_reason(advice), *_working(advice)],
        moment=situation.moment,
        call=advice.call,
        prompt_tokens=forecast.prompt_tokens,
        size_after_tokens=situation.after_tokens,
        just_compacted=forecast.just_compacted,
        saving_share=decision.saving_share,
        unit="usd" if situation.in_dollars else "tokens",
        saving_per_call=decision.saving_per_call,
        compaction_cost=decision.cost,
        curves=cost_curves(decision, horizon),
        return_costs=return_costs(situation, is_cold=decision.is_cold) if has_cache else None,
        pays_after_calls=decision.pays_after_calls,
        expected_calls=decision.expected_calls,
        break_even=_break_even(situation),
        cost_usd=advice.cost_usd,
        window_tokens=forecast.limits.window_tokens,
        window_recorded=forecast.limits.recorded,
        compacts_at_tokens=forecast.limits.compacts_at_tokens,
        headroom_tokens=forecast.headroom_tokens,
        calls_left=left.likely if left else None,
        calls_left_range=(left.low, left.high) if left else None,
        growth_per_call_tokens=left.growth_per_call if left else None,
        cache_expires_at=situation.cache_expires_at,
        idle_compaction_at=situation.idle_compaction_at,
        cache_advice=" ".join(cache_advice(advice)),
        cache_misses=[miss_row(miss) for miss in advice.cache_misses],
        waste=[waste_row(advice, waste) for waste in advice.waste],
        at_risk=convert(advice.at_risk, list[LostRow], from_attributes=True),
        compactions=advice.compactions,
        rereading=advice.rereading,
        last_compaction=convert(advice.last_compaction, PastCompaction | None, from_attributes=True),
    )


def advice_sections(advice: Advice, report: AdviceReport, most: int | None) -> list[Section]:
    """The verdict, and then the details. With a limit on rows, those that matter little are left out."""
    lines = [report.reason]
    if report.verdict is not Verdict.CARRY_ON:
        lines.append(report.figures)
    if report.send_first:
        lines.append(f"Send the text below, and then type {report.paste}.")
    sections = [
        Section(words.verdict_label(report.verdict), tuple(lines), paste=report.send_first or report.paste)
    ]
    if report.rereading and report.rereading.compactions > 1:
        sections.append(rereading_section(advice, report.rereading))
    if cache := cache_advice(advice):
        sections.append(Section("Cache", cache))
    sections.append(Section("Window", _working(advice) if most is None else _standing(advice)))
    left_out = []
    if misses := report.cache_misses:
        if most is None or _matters(advice, misses):
            sections.append(misses_section(misses, report.cost_usd, most))
        else:
            left_out.append("cache misses")
    if waste := report.waste:
        if most is None or _matters(advice, [row for row in waste if row.fix]):
            sections.append(waste_section(advice, waste, most))
        else:
            left_out.append("waste")
    if advice.at_risk and most is None:
        sections.append(blocks_section("A compaction would drop", advice.at_risk, most, "that no file holds"))
    elif advice.at_risk:
        left_out.append(f"the {plural(len(advice.at_risk), 'result')} that only the transcript holds")
    if advice.last_compaction:
        sections += compaction_sections(advice.last_compaction, most)
    if left_out:
        sections.append(Section("More", (f"--full also lists: {'; '.join(left_out)}.",)))
    return sections


def _matters(advice: Advice, rows: list[CacheMissRow] | list[WasteRow]) -> bool:
    if not advice.cost_usd:
        return bool(rows)
    return sum(row.cost_usd or 0 for row in rows) >= advice.cost_usd * _WORTH_SHOWING


def _reason(advice: Advice) -> str:
    if advice.forecast.just_compacted:
        size = short_count(advice.forecast.prompt_tokens)
        return f"The session has just been compacted, to about {size} tokens."
    return words.reason(advice.decision, advice.now)


def _standing(advice: Advice) -> tuple[str, ...]:
    """How full the window is, and what the session has cost."""
    return tuple(filter(None, (_room(advice.forecast), _spent(advice))))


def _working(advice: Advice) -> tuple[str, ...]:
    """`_standing`, and the figures behind the verdict."""
    return tuple(filter(None, (*_standing(advice), _headroom(advice.forecast), _price(advice))))


def _room(forecast: Forecast) -> str:
    size = forecast.prompt_tokens
    limits = forecast.limits
    left = forecast.calls_left
    window = limits.window_tokens
    trigger = limits.compacts_at_tokens
    if not trigger or not left:
        return f"The prompt is {short_count(size)} tokens. The window's size is unknown; --window sets it."
    used = f"{short_count(size)} tokens are in use"
    if window:
        of = f"{'' if limits.recorded else '~'}{short_count(window)}"
        used = f"{short_count(size)} of {of} tokens are in use ({size / window:.0%})"
    if limits.other_window_tokens:
        return (
            f"{used}, but the window may be {short_count(limits.other_window_tokens)}; --window settles it."
        )
    limit = f"auto-compaction at ~{short_count(trigger)}" if forecast.compacts else "the window is full"
    if not forecast.headroom_tokens:
        return f"{used}, which leaves no room before {limit}."
    room = f"{used}. That leaves {short_count(forecast.headroom_tokens)} before {limit}"
    calls = words.calls_left_short(left)
    return f"{room}: {calls} at {short_count(left.growth_per_call)} a call." if calls else f"{room}."


def _headroom(forecast: Forecast) -> str:
    """Why the room left is less than the trigger less the prompt, where it is."""
    parts = []
    if forecast.reply_tokens >= _ROUNDING_TOKENS:
        parts.append(f"the last reply ({short_count(forecast.reply_tokens)})")
    if forecast.doubtful_tokens >= _ROUNDING_TOKENS:
        parts.append(f"thinking that has left the prompt ({short_count(forecast.doubtful_tokens)})")
    if not parts or forecast.headroom_tokens is None or forecast.limits.other_window_tokens:
        return ""
    return f"Besides the prompt, the agent counts {' and '.join(parts)} towards that limit."


def _spent(advice: Advice) -> str:
    call = advice.session.ledger.entry(advice.call).call
    if not call.usage.reported:
        return "The provider's usage is not on record, so this is in tokens only."
    if not advice.decision.situation.in_dollars:
        return f"No price is known for {one_line(call.model) or 'this model'}, so this is in tokens only."
    return f"{plural(advice.call, 'call')} so far cost {money(advice.cost_usd)}." if advice.cost_usd else ""


def _price(advice: Advice) -> str:
    decision = advice.decision
    if not decision.situation.in_dollars or decision.cause == "little_to_free" or decision.cost <= 0:
        return ""
    return (
        f"Compacting costs {money(decision.cost)} up front, for the summary, the cache rewrite and reading"
        " files again. The saving is net of the extra calls that the agent makes to find its place."
    )


def _break_even(situation: Situation) -> BreakEven | None:
    warm = decide(situation)
    cold = decide(situation, math.inf)
    if not situation.in_dollars or warm.pays_after_calls is None or cold.pays_after_calls is None:
        return None
    return BreakEven(
        warm_calls=warm.pays_after_calls,
        cold_calls=cold.pays_after_calls,
        warm_cost_usd=warm.cost,
        cold_cost_usd=cold.cost + (rewrite_cost(situation) if cold.is_cold else 0),
        saving_per_call_usd=warm.saving_per_call,
        reread_tokens=situation.reread_tokens,
    )
