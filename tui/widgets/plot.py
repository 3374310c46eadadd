"""A small line plot in Braille dots, as rows of a list."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from textual.content import Content

from ctxtop.tui.colours import DIM, joined_cells
from ctxtop.tui.widgets.rows import Row, note

_BLANK = 0x2800
_DOTS = ((0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08))  # By column, from the bottom up.


class Series(NamedTuple):
    name: str
    values: Sequence[float]
    """One for each call from now. They never fall."""
    colour: str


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
            cells[y // 4][x // 2] = cells[y // 4][x // 2][0] | _DOTS[x % 2][y % 4], each.colour
        names[min([y // 4, *(row - 1 for row in names)])] = each
    for row in reversed(range(height)):
        label = unit(top) if row == height - 1 else ""
        dots = [(chr(_BLANK + bits) if bits else " ", colour) for bits, colour in cells[row]]
        line = Content.assemble((f"{label:>{margin - 1}} │", DIM), joined_cells(dots))
        if named := names.get(row):
            line = line.append_text(f" {named.name} {unit(named.values[-1])}", named.colour)
        yield Row(line)
    yield note(f"{'now':>{margin - 1}} └{_axis(room, calls, crossing)} +{calls} calls")


def _value_at(values: Sequence[float], share: float) -> float:
    whole, part = divmod(share * (len(values) - 1), 1)
    before, after = values[int(whole)], values[min(int(whole) + 1, len(values) - 1)]
    return before + (after - before) * part


def _axis(room: int, calls: int, crossing: int | None) -> str:
    axis = "─" * room
    if crossing is not None and crossing <= calls:
        at, mark = min(room - 1, room * crossing // calls), f"┴ pays after {crossing} "
        axis = (axis[:at] + (mark if at + len(mark) < room else "┴")).ljust(room, "─")
    return axis
