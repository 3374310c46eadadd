"""Avoidable output and re-reading after compactions, in words."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from ctxtop.core.analysis.advice.advice import Advice
from ctxtop.core.analysis.advice.rereading import Rereading
from ctxtop.core.analysis.advice.waste import SHORT_OUTPUT_TOKENS, GroupKind, Waste
from ctxtop.core.analysis.prices.money import money
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.views.labels import fit_path, relative
from ctxtop.core.views.layout import Section, table
from ctxtop.core.views.verdict import share_of_bill

_LABEL = 40
_FILES_NAMED = 3
_PATH_IN_A_SENTENCE = 60
# By what the results are of, and by whether their waste is mostly repeated lines.
_FIXES = {
    ("file", True): "Do not read {} again; after an edit, read only the lines that changed.",
    ("file", False): "Search {} for what you need; do not read it whole.",
    ("command", True): "Do not use `{}` for lines that you have already seen.",
    ("command", False): "Run `{}` through `ctxtop run --`, or narrow its output.",
    ("tool", True): "Do not use `{}` for lines that you have already seen.",
    ("tool", False): "Ask {} for less at a time, or leave it to a sub-agent.",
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
    """A rule to give the agent, or to put in its memory file."""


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
        fix=_FIXES[waste.by, is_repeated].format(label),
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
    worst = rows[0]
    gain = money(worst.cost_usd)
    if worst.cost_usd is None:
        gain = f"{short_count(worst.tokens)} tokens a call"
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
        notes=[f'Next, for up to {gain}: tell the agent "{worst.fix}"'],
        subjects=(waste.worst for waste in advice.waste),
    )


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
