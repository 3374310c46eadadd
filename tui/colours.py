"""The colours and bars that mean the same thing on every screen.

A colour is the name of a theme's variable, so nothing has to be drawn again for another theme.
"""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import TypeVar

from textual.content import Content

from ctxtop.core.model.causes import CauseKind
from ctxtop.core.model.records import Category

Coloured = TypeVar("Coloured", Category, CauseKind)

ACCENT = "$accent"
DIM = "$secondary"
FAINT = "$panel"
GOOD = "$success"
WARN = "$warning"
BAD = "$error"
KEY = f"bold {ACCENT}"
"""A key to press."""
VERDICT_STYLES = (GOOD, f"bold {WARN}", f"bold {BAD}")
"""By urgency."""
LONG_METERS_COLUMNS = 130
"""From this width a meter reads `5 hours 61%`, and not `5h 61%`."""

_STATE_MARKS = {
    "working": ("●", GOOD),
    "waiting": ("◆", ACCENT),
    "idle": ("○", DIM),
    "permission": ("!", f"bold {WARN}"),
    "polling": ("↻", WARN),
    "looping": ("↻", f"bold {BAD}"),
}
_METER_STYLES = ((90, f"bold {BAD}"), (75, WARN), (0, "$foreground"))
_EIGHTHS = " ▏▎▍▌▋▊▉"


def colour_of(category: Category | CauseKind) -> str:
    return f"${category}"


def legend_entry(category: Category | CauseKind) -> Content:
    return Content.assemble(("■ ", colour_of(category)), (f"{category.label} ", DIM))


def legend_lines(categories: Sequence[Coloured], width: int) -> list[Content]:
    """The names in their colours, on as few lines as hold them."""
    lines: list[Content] = []
    for entry in map(legend_entry, categories):
        if lines and lines[-1].cell_length + entry.cell_length <= width:
            lines[-1] += entry
        else:
            lines.append(entry)
    return lines


def state_mark(doing: str, words: str) -> Content:
    """What an agent is doing, in a shape and a colour of its own."""
    mark, colour = _STATE_MARKS[doing]
    return Content.styled(f"{mark} {words}", colour)


def meter_line(words: str) -> Content:
    """A plan's meters, with any that is nearly used up in a warning's colour."""
    line = Content.styled(words, DIM)
    for figure in re.finditer(r"(\d+)%", words):
        percent = int(figure[1])
        style = next(style for least, style in _METER_STYLES if percent >= least)
        line = line.stylize(style, *figure.span())
    return line


def stacked_bar(composition: Mapping[Coloured, float], whole: float, width: int) -> Content:
    """The sum against `whole`, its cells shared among the categories. Anything above nothing shows."""
    share = min(1, sum(composition.values()) / whole) if whole else 0
    eighths = max(share > 0, round(share * width * 8))
    glyphs = "█" * (eighths // 8) + _EIGHTHS[eighths % 8].strip()
    cells = {category: 0 for category, tokens in composition.items() if tokens}
    for _ in glyphs:  # Each cell goes to the category that is then shown least for its size.
        cells[max(cells, key=lambda category: composition[category] / (2 * cells[category] + 1))] += 1
    line = Content(glyphs.ljust(width))
    start = 0
    for category, count in cells.items():
        line = line.stylize(colour_of(category), start, start + count)
        start += count
    return line


def gauge(composition: Mapping[Category, int], window: int, trigger: int | None, width: int) -> Content:
    """The prompt against the window, with `│` where the agent will compact."""
    per_cell = max(window, sum(composition.values()), 1) / width
    cells: list[tuple[str, str]] = []
    total = 0
    for category, tokens in composition.items():
        total += tokens
        cells += [("▇", colour_of(category))] * (round(total / per_cell) - len(cells))
    mark = min(width - 1, int(trigger / per_cell)) if trigger else None
    cells += [("│", WARN) if place == mark else ("░", FAINT) for place in range(len(cells), width)]
    return joined_cells(cells).stylize(f"on {FAINT}")


def joined_cells(cells: Iterable[tuple[str, str]]) -> Content:
    """Glyphs with their styles as one line. Neighbours of one style share a span, which draws faster."""
    runs = itertools.groupby(cells, key=itemgetter(1))
    return Content.assemble(*(("".join(glyph for glyph, _ in run), style) for style, run in runs))


def in_column(cell: Content, width: int, to_the_right: bool) -> Content:
    cell = cell.truncate(width, ellipsis=True)
    spare = width - cell.cell_length
    return cell.pad_left(spare) if to_the_right else cell.pad_right(spare)


def spread(left: Content, right: Content, width: int) -> Content:
    """One line with `right` against its right edge. `left` gives way when there is no room."""
    gap = " " if right else ""
    room = max(0, width - right.cell_length - len(gap))
    return Content.assemble(left.truncate(room, ellipsis=True, pad=True), gap, right)
