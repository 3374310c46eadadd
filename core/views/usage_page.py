"""A period's bill as a whole page: the chart by day, and the Markdown to share."""

import copy
import math
import re
from collections import Counter
from datetime import date

from ctxtop.core.analysis.costs.money import money
from ctxtop.core.analysis.usage.groups import By
from ctxtop.core.analysis.usage.spending import Spending
from ctxtop.core.model.causes import CauseKind
from ctxtop.core.views import usage
from ctxtop.core.views.layout import Section

# Each layer has a glyph of its own, so that the chart reads without colour, in a pipe or on a page.
GLYPHS = "█▓▒░▚·"
_HEIGHT = 8
_WIDEST_COLUMN = 3
_CHANGE_MARK = "↓"
_MARKDOWN_WIDTH = 80
_MARKUP = re.compile(r"([\\`*_\[\]<>|&$~])")


def day_chart(spending: Spending, width: int) -> list[str]:
    """The cost of each day, stacked by the dearest kinds of cause. Days share a column if they must."""
    days = spending.by_day()
    if len(days) < 2 or not spending.cost_usd:
        return []
    margin = len(money(spending.cost_usd)) + 2
    days_per_column = math.ceil(len(days) / max(1, width - margin))
    columns = [Counter[CauseKind]() for _ in range(math.ceil(len(days) / days_per_column))]
    for place, kinds in enumerate(days.values()):
        columns[place // days_per_column].update(kinds)
    column_width = max(1, min(_WIDEST_COLUMN, (width - margin) // len(columns)))
    totals = sum(columns, Counter[CauseKind]())
    layers = [kind for kind, _ in totals.most_common(len(GLYPHS) - 1)]
    highest = max(column.total() for column in columns)
    stacks = [_stack(column, layers, highest) for column in columns]

    def drawn(cells: list[str]) -> str:
        filled = max(1, column_width - 1)
        return "".join((cell * filled).ljust(column_width) for cell in cells).rstrip()

    lines = []
    marked = {(effect.day - spending.period.first).days // days_per_column for effect in spending.changes}
    if marked:
        marks = (_CHANGE_MARK if place in marked else "" for place in range(len(columns)))
        lines.append(" " * margin + "".join(mark.ljust(column_width) for mark in marks).rstrip())
    for level in reversed(range(_HEIGHT)):
        scale = money(highest) if level == _HEIGHT - 1 else ""
        lines.append(f"{scale:>{margin - 2}} │" + drawn([stack[level] for stack in stacks]))
    lines.append(
        " " * margin + _axis(spending.period.first, spending.period.last, len(columns) * column_width)
    )
    legend = [f"{glyph} {kind.label}" for glyph, kind in zip(GLYPHS, layers, strict=False)]
    if len(totals) > len(layers):
        legend.append(f"{GLYPHS[-1]} The rest")
    if days_per_column > 1:
        legend.append(f"({days_per_column} days a column)")
    return lines + _wrapped(legend, margin, width)


def _stack(column: Counter[CauseKind], layers: list[CauseKind], highest: float) -> str:
    """A column's glyphs from the bottom up. Each cell goes to the layer that is shown least for its cost."""
    costs = [column[kind] for kind in layers]
    by_glyph = dict(zip(GLYPHS, costs, strict=False)) | {GLYPHS[-1]: column.total() - sum(costs)}
    height = round(column.total() / highest * _HEIGHT)
    if column.total() and not height:
        return "_".ljust(_HEIGHT)
    cells = dict.fromkeys(by_glyph, 0)
    for _ in range(height):
        cells[max(cells, key=lambda glyph: by_glyph[glyph] / (2 * cells[glyph] + 1))] += 1
    return "".join(glyph * count for glyph, count in cells.items()).ljust(_HEIGHT)


def _axis(first: date, last: date, width: int) -> str:
    start = str(first)
    return start + f" {last}".rjust(width - len(start) - 1)


def _wrapped(entries: list[str], margin: int, width: int) -> list[str]:
    lines: list[str] = []
    for entry in entries:
        if lines and len(lines[-1]) + len(entry) + 2 <= width:
            lines[-1] += f"  {entry}"
        else:
            lines.append(" " * margin + entry)
    return lines


def heading(spending: Spending, scope: str) -> Section:
    """`scope` says whose sessions they are."""
    title = " · ".join(filter(None, ("Usage", scope, usage.period_words(spending), usage.headline(spending))))
    return Section(title, (usage.summary_line(spending),))


def body(spending: Spending, by: By, most: int | None, *, names: bool = True) -> list[Section]:
    """What follows the chart. With `most`, tables are cut to their largest rows."""
    return [
        *([usage.bill_section(spending, by, most, names=names)] if spending.rows else []),
        *usage.quota_sections(spending, by, most and most // 2, names=names),
        *usage.change_sections(spending, names=names),
        *(usage.next_steps_section(spending) if by is By.CAUSE else []),
    ]


def markdown(spending: Spending, by: By, scope: str, most: int | None, *, names: bool) -> str:
    """One page to share. It never has a prompt's text, and has other names only with `names`."""
    untitled = copy.copy(spending)
    untitled.add_titles = lambda _: None
    blocks = _markdown_blocks(heading(spending, scope), "#")
    if chart := day_chart(spending, _MARKDOWN_WIDTH):
        blocks.append("\n".join(["```text", *chart, "```"]))
    for section in body(untitled, by, most, names=names):
        blocks += _markdown_blocks(section, "##")
    return "\n\n".join(blocks)


def _markdown_blocks(section: Section, level: str) -> list[str]:
    blocks = [f"{level} {_escaped(section.title)}", *map(_sentence, section.lines)]
    if section.rows:
        headings = [heading.lstrip(">") for heading in section.headings]
        rule = ["--:" if heading.startswith(">") else "---" for heading in section.headings]
        rows = [headings, rule, *(map(_escaped, row) for row in section.rows)]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return blocks + list(map(_escaped, section.notes))


def _sentence(text: str) -> str:
    """These are ctxtop's own words, in which a command is already marked as code."""
    return text.replace("$", "\\$")


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\1", text)
