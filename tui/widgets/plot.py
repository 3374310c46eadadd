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
    top = max(curve.values[-1] for curve in series)
    calls = len(series[0].values) - 1
    margin = len(unit(top)) + 1
    name_width = max(len(f"{curve.name} {unit(curve.values[-1])}") for curve in series)
    room = width - margin - name_width - 2
    if top <= 0 or calls < 1 or room < 10:
        return
    cells = [[(0, "")] * room for _ in range(height)]
    names: dict[int, Series] = {}
    dots_across = 2 * room
    dots_up = 4 * height
    for curve in sorted(series, key=lambda curve: -curve.values[-1]):
        for x in range(dots_across):
            value = _value_at(curve.values, x / (dots_across - 1))
            y = min(dots_up - 1, int(value / top * dots_up))
            row, dot_row = divmod(y, 4)
            column, dot_column = divmod(x, 2)
            bits, _ = cells[row][column]
            cells[row][column] = bits | _DOTS[dot_column][dot_row], curve.colour
        # Its name goes where it ends, but below those of the higher curves.
        names[min(row, min(names) - 1) if names else row] = curve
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
    before = values[int(whole)]
    after = values[min(int(whole) + 1, len(values) - 1)]
    return before + (after - before) * part


def _axis(room: int, calls: int, crossing: int | None) -> str:
    axis = "─" * room
    if crossing is not None and crossing <= calls:
        at = min(room - 1, room * crossing // calls)
        mark = f"┴ pays after {crossing} "
        axis = (axis[:at] + (mark if at + len(mark) < room else "┴")).ljust(room, "─")
    return axis
