"""Small charts made of characters, one row to a string, so that they fit in any table."""

import math
from collections.abc import Sequence

from ctxtop.core.analysis.compare.statistics import MedianEstimate

_EIGHTHS = " ▏▎▍▌▋▊▉"


class Axis:
    """A scale of relative changes that always shows zero."""

    def __init__(self, estimates: Sequence[MedianEstimate], width: int) -> None:
        ends = [
            end
            for estimate in estimates
            for end in (estimate.low, estimate.median, estimate.high)
            if end is not None
        ]
        reach = max([0.01, *map(abs, ends)])
        step = 10 ** math.floor(math.log10(reach)) / 2 if reach > 0.02 else 0.01
        self.low = math.floor(min([0, *ends]) / step) * step
        self.high = max(math.ceil(max([0, *ends]) / step) * step, self.low + step)
        self.width = width

    def labels(self) -> str:
        ends = [f"{end:+.0%}" if end else "0" for end in (self.low, self.high)]
        cells = list(ends[0] + ends[1].rjust(self.width - len(ends[0])))
        if len(ends[0]) < self._place(0) < self.width - len(ends[1]) - 1:
            cells[self._place(0)] = "0"
        return "".join(cells)

    def interval(self, estimate: MedianEstimate | None) -> str:
        """`├──●──┤` against a dotted line at zero."""
        cells = [" "] * self.width
        cells[self._place(0)] = "┊"
        if estimate and estimate.low is not None and estimate.high is not None:
            low = self._place(estimate.low)
            high = self._place(estimate.high)
            cells[low : high + 1] = ["┼" if cell == "┊" else "─" for cell in cells[low : high + 1]]
            cells[low] = "├"
            cells[high] = "┤"
        if estimate:
            cells[self._place(estimate.median)] = "●"
        return "".join(cells)

    def _place(self, value: float) -> int:
        return round((value - self.low) / (self.high - self.low) * (self.width - 1))


def bar(value: float, largest: float, width: int) -> str:
    """Solid for more, shaded for less."""
    cells = abs(value) / largest * width if largest else 0
    if value < 0:
        return "░" * round(cells)
    whole, eighths = divmod(round(cells * 8), 8)
    return ("█" * whole + _EIGHTHS[eighths]).rstrip()
