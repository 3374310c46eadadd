"""The person's prompts, each with what it added and cost."""

from collections.abc import Sequence

from ctxtop.core.analysis.prices.money import money
from ctxtop.core.analysis.turns import Turn
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.session.breakdown import prompt_label
from ctxtop.core.views.layout import Section, table


def turn_figures(turn: Turn) -> str:
    """`+52K · $4.10`."""
    cost = "" if turn.cost_usd is None else f" · {money(turn.cost_usd)}"
    return f"+{short_count(turn.added_tokens)}{cost}"


def prompts_section(title: str, turns: Sequence[Turn], most: int | None) -> Section:
    """The prompts in order. Where there are more than `most`, those that added most."""
    largest = set(sorted(turns, key=lambda turn: turn.added_tokens, reverse=True)[:most])
    shown = [turn for turn in turns if turn in largest]
    rest = [turn for turn in turns if turn not in largest]
    added = short_count(sum(turn.added_tokens for turn in rest))
    return table(
        title,
        [">#", ">Added", ">Cost", ">Calls", "Prompt"],
        (
            [
                str(turn.number),
                f"+{short_count(turn.added_tokens)}",
                money(turn.cost_usd),
                f"{turn.calls:,}",
                one_line(prompt_label(turn.prompt), 80),
            ]
            for turn in shown
        ),
        notes=[f"{plural(len(rest), 'smaller prompt')} added {added}."] if rest else [],
        subjects=(turn.prompt for turn in shown),
    )
