"""A small line plot in Braille dots, as rows of a list."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rich.text import Text

from ctxtop.tui.colours import Colours
from ctxtop.tui.widgets.rows import Row

_BLANK = 0x2800
_DOTS = ((0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08))  # By column, from the bottom up.


class Series(NamedTuple):
    name: str
    values: Sequence[float]
    """One for each call from now. They never fall."""
    tone: str


def plot_rows(
    series: Sequence[Series], unit: Callable[[float], str], crossing: int | None, width: int, height: int
) -> Iterator[Row]:
    """Each line is named at its end. `crossing` is marked on the axis."""
    top, calls = max(each.values[-1] for each in series), len(series[0].values) - 1
    margin = len(unit(top)) + 1
    room = width - margin - max(len(f"{each.name} {unit(each.values[-1])}") for each in series) - 2
    if top <= 0 or calls < 1 or room < 10:
        return
    cells = [[(0, "")] * room for _ in range(height)]
    names: dict[int, Series] = {}
    for each in sorted(series, key=lambda each: -each.values[-1]):
        for x in range(2 * room):
            y = min(4 * height - 1, int(_value_at(each.values, x / (2 * room - 1)) / top * 4 * height))
            cells[y // 4][x // 2] = cells[y // 4][x // 2][0] | _DOTS[x % 2][y % 4], each.tone
        names[min([y // 4, *(row - 1 for row in names)])] = each
    for row in reversed(range(height)):
        label = unit(top) if row == height - 1 else ""
        end = (f" {named.name} {unit(named.values[-1])}", named.tone) if (named := names.get(row)) else None
        yield Row(partial(_draw_row, f"{label:>{margin - 1}} ", cells[row], end))
    yield Row(partial(_draw_axis, margin, room, calls, crossing))


def _value_at(values: Sequence[float], share: float) -> float:
    whole, part = divmod(share * (len(values) - 1), 1)
    before, after = values[int(whole)], values[min(int(whole) + 1, len(values) - 1)]
    return before + (after - before) * part


def _draw_row(
    label: str, cells: list[tuple[int, str]], end: tuple[str, str] | None, _: int, colours: Colours
) -> Text:
    line = Text.assemble((f"{label}│", colours.dim))
    for dots, tone in cells:
        line.append(chr(_BLANK + dots) if dots else " ", getattr(colours, tone, ""))
    return line.append(end[0], getattr(colours, end[1])) if end else line


def _draw_axis(margin: int, room: int, calls: int, crossing: int | None, _: int, colours: Colours) -> Text:
    axis = "─" * room
    if crossing is not None and crossing <= calls:
        at, mark = min(room - 1, room * crossing // calls), f"┴ pays after {crossing} "
        axis = (axis[:at] + (mark if at + len(mark) < room else "┴")).ljust(room, "─")
    return Text(f"{'now':>{margin - 1}} └{axis} +{calls} calls", colours.dim)
