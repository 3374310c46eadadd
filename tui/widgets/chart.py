"""The chart: each call's prompt as a column, stacked by category."""

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter

from textual import events
from textual.content import Content

from ctxtop.core.api.session import Entry, Ledger
from ctxtop.core.base.text import short_count
from ctxtop.core.model.records import Category, Prompt
from ctxtop.tui.colours import BAD, DIM, FAINT, KEY, WARN, Coloured, colour_of, joined_cells
from ctxtop.tui.messages import GoTo
from ctxtop.tui.widgets.base import Lines
from ctxtop.tui.workspace import SessionState

AXIS = 7
_WIDEST_CALL = 4
_MOST_PEAKS = 1024
_RISING = " ▁▂▃▄▅▆▇█"
_prompt = attrgetter("prompt_tokens")

Cell = tuple[str, str]


class _Peaks:
    """The fullest call of each run of `span` calls, so that drawing costs the same for any session."""

    def __init__(self, ledger: Ledger | None) -> None:
        self.ledger = ledger
        self.entries: list[Entry] = []
        self.span = 1
        self._seen = 0

    def extend(self, count: int) -> None:
        peaks = self.entries
        for entry in self.ledger.entries[self._seen : count] if self.ledger else ():
            if self._seen % self.span:
                peaks[-1] = max(peaks[-1], entry, key=_prompt)
            else:
                if len(peaks) == _MOST_PEAKS:
                    peaks[:] = [max(pair, key=_prompt) for pair in zip(peaks[::2], peaks[1::2], strict=True)]
                    self.span *= 2
                peaks.append(entry)
            self._seen += 1


@dataclass(frozen=True, slots=True)
class _Column:
    first: int
    last: int
    fullest: Entry
    cells: list[Cell]
    """From the bottom up, as far as the stack goes."""


class Chart(Lines):
    def __init__(self, watched: SessionState) -> None:
        super().__init__()
        self.zoomed = False
        self._watched = watched
        self._peaks = _Peaks(None)
        self._columns: list[_Column] = []
        self._compacted: set[int] = set()
        self._prompted: set[int] = set()
        self._drawn_for: object = None

    def on_click(self, event: events.Click) -> None:
        if 0 <= event.x - AXIS < len(self._columns):
            self.post_message(GoTo(self._columns[event.x - AXIS].fullest.number))

    def draw(self, width: int) -> list[Content]:
        session = self._watched.session
        entry = self._watched.entry
        height = self.size.height - 1
        if not session or not entry or height < 1 or width <= AXIS + 1:
            return []
        ledger = session.ledger
        room = width - AXIS - 1
        calls = min(self._watched.calls, len(ledger.entries))
        peak = ledger.entries[calls - 1].peak
        outlook = self._watched.outlook
        trigger = (outlook.compacts_at_tokens or 0) if outlook else 0
        top = max(peak, trigger if trigger < 2 * peak else 0)
        page = (entry.number - 1) // room if self.zoomed and calls > room else None
        if (state := (ledger, calls, room, height, top, page)) != self._drawn_for:
            self._drawn_for = state
            spans = self._spans(ledger, calls, room, page)
            self._columns = [
                _Column(first, last, fullest, stacked_column(fullest.composition, top, height))
                for first, last, fullest in spans
            ]
            starts = {min(compaction.before_call, calls) for compaction in session.reader.compactions}
            self._compacted = {x for number in starts if (x := self._column_of(number)) is not None}
            self._prompted = self._columns_with_prompts(session.reader.prompts)
        trigger_row = min(height - 1, trigger * height // top) if 0 < trigger <= top else None
        lines = []
        for row in reversed(range(height)):
            if row == trigger_row:
                label = short_count(trigger)
                colour = WARN
            else:
                label = short_count(top) if row == height - 1 else ""
                colour = DIM
            cells = self._row(row, row == trigger_row, room)
            lines.append(joined_cells([(f"{label:>{AXIS - 1}} ", colour), *cells]))
        return [*lines, self._axis(entry.number, room)]

    def _spans(self, ledger: Ledger, calls: int, room: int, page: int | None) -> list[tuple[int, int, Entry]]:
        """For each column: its first call, its last call, and the fullest call between them."""
        if page is not None or calls <= room:
            start = min(page * room, calls - room) if page is not None else 0
            shown = ledger.entries[start : min(start + room, calls)]
            width = min(room, len(shown) * _WIDEST_CALL)
            stretched = [shown[x * len(shown) // width] for x in range(width)]
            return [(entry.number, entry.number, entry) for entry in stretched]
        if self._peaks.ledger is not ledger:
            self._peaks = _Peaks(ledger)
        self._peaks.extend(calls)
        peaks = self._peaks.entries
        span = self._peaks.span
        spans = []
        for x in range(room):
            start = x * len(peaks) // room
            end = max(start + 1, (x + 1) * len(peaks) // room)
            spans.append((start * span + 1, min(end * span, calls), max(peaks[start:end], key=_prompt)))
        return spans

    def _column_of(self, number: int) -> int | None:
        columns = self._columns
        index = bisect.bisect_left(columns, number, key=attrgetter("last"))
        return index if index < len(columns) and columns[index].first <= number else None

    def _columns_with_prompts(self, prompts: list[Prompt]) -> set[int]:
        found = set()
        previous = None
        for x, column in enumerate(self._columns):
            place = bisect.bisect_left(prompts, column.first, key=attrgetter("first_call"))
            if column.first != previous and place < len(prompts) and prompts[place].first_call <= column.last:
                found.add(x)
            previous = column.first
        return found

    def _row(self, row: int, is_trigger: bool, room: int) -> list[Cell]:
        number = self._watched.number
        empty = ("┄", WARN) if is_trigger else (" ", "")
        cells = []
        for x, column in enumerate(self._columns):
            glyph, style = column.cells[row] if row < len(column.cells) else empty
            if x in self._compacted and row >= len(column.cells):
                glyph = "┊"
                style = DIM
            if column.first <= number <= column.last and " on " not in style:
                style += f" on {FAINT}"
            cells.append((glyph, style))
        return cells + [empty] * (room - len(cells))

    def _axis(self, number: int, room: int) -> Content:
        columns = self._columns
        marks = [" "] * room
        first = str(columns[0].first)
        last = str(columns[-1].last)
        if len(columns) > len(last) + 1:
            marks[len(columns) - len(last) : len(columns)] = last
        for glyph, places in (("↓", self._compacted), ("•", self._prompted)):
            for x in places:
                if marks[x] == " ":
                    marks[x] = glyph
        for search in self._watched.flagged:
            if (flagged_at := self._column_of(search.call)) is not None:
                marks[flagged_at] = "✗"
        at = self._column_of(number) or 0
        marks[at] = "▲"
        if last not in "".join(marks):  # What is left of the number would be another.
            marks = [" " if mark.isdigit() else mark for mark in marks]
        styles = {"▲": KEY, "✗": f"bold {BAD}", "•": colour_of(Category.USER)}
        return joined_cells(
            [(f"{first:>{AXIS - 1}} ", DIM), *((mark, styles.get(mark, DIM)) for mark in marks)]
        )


def stacked_column(amounts: Mapping[Coloured, float], top: float, height: int) -> list[Cell]:
    """A cell can show two colours, so each takes the two categories that fill most of it."""
    layers: list[dict[str, float]] = [{} for _ in range(height)]
    level = 0.0
    for category, amount in amounts.items():
        end = min(height, level + amount * height / top)
        for row in range(int(level), math.ceil(end) if amount else 0):
            layers[row][colour_of(category)] = min(end, row + 1) - max(level, row)
        level = end
    cells: list[Cell] = []
    for shares in filter(None, layers):
        eighths = round(8 * sum(shares.values()))
        if not cells:  # Even the smallest amount is drawn.
            eighths = max(eighths, 1)
        if eighths == 8:
            cells.append(_full_cell(shares))
        elif eighths:
            cells.append((_RISING[eighths], _largest_two(shares)[-1]))
    return cells


def _full_cell(shares: dict[str, float]) -> Cell:
    """`shares` has the part of the cell that each colour fills, from the bottom up."""
    largest = _largest_two(shares)
    shown = [colour for colour in shares if colour in largest]
    if len(shown) == 1:
        return _solid_cell(shown[0])
    lower, upper = shown
    edge = round(8 * shares[lower] / (shares[lower] + shares[upper]))
    return (_RISING[edge], f"{lower} on {upper}") if edge else _solid_cell(upper)


def _solid_cell(colour: str) -> Cell:
    return "█", f"{colour} on {colour}"


def _largest_two(shares: dict[str, float]) -> list[str]:
    """The largest comes last."""
    return sorted(shares, key=shares.__getitem__)[-2:]
