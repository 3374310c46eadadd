"""Draws the sections that core composes as rows: wrapped sentences, and tables that fit the width."""

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rich.cells import cell_len
from textual.content import Content

from ctxtop.core.base.text import one_line, visible
from ctxtop.core.model.records import Block
from ctxtop.core.views.labels import fit_label
from ctxtop.core.views.layout import Section
from ctxtop.tui.colours import ACCENT, BAD, DIM, GOOD, KEY, WARN, in_column
from ctxtop.tui.widgets.rows import Row, note

_FOLDED_ROWS = 6
_GAP = 2
_LONGEST_CELL = 500
_NARROWEST = 20
_MARK_COLOURS = {"✓": GOOD, "✗": BAD, "!": WARN}


class TableRow(NamedTuple):
    section: Section
    place: int

    @property
    def subject(self) -> object:
        return self.section.subjects[self.place] if self.section.subjects else None

    def in_full(self) -> str:
        pairs = zip(self.section.headings, self.section.rows[self.place], strict=True)
        return "\n".join(
            f"{name.lstrip('>')}: {cell}" if name.lstrip(">") else cell for name, cell in pairs if cell
        )


class Unfold(NamedTuple):
    """The row that shows the rest of a long table."""

    title: str


def subject_of(row: Row) -> object:
    """What a table's row is about, or what any other row stands for."""
    return row.item.subject if isinstance(row.item, TableRow) else row.item


def paragraphs(texts: Iterable[str], width: int, style: str = DIM, bullet: str = "") -> Iterator[Row]:
    for text in texts:
        mark = text[:2] if text[:1] in _MARK_COLOURS else bullet
        words = visible(text.removeprefix(mark))
        for line in Content(words).wrap(max(20, width - 4 - len(mark))):
            yield Row(Content.assemble((mark, _MARK_COLOURS.get(mark[:1], DIM)), (line.plain, style)))
            mark = " " * len(mark)


def section_rows(
    sections: Iterable[Section],
    width: int,
    unfolded: Container[Hashable] = (),
    marked: Container[object] = (),
    rest: str = "",
) -> Iterator[Row]:
    """`rest` says where to find the columns that do not fit."""
    for section in sections:
        title = Content.styled(visible(section.title), f"bold {_MARK_COLOURS.get(section.title[:1], ACCENT)}")
        yield Row(title, ("title", section.title), section)
        yield from paragraphs(section.lines, width, "", "• " if len(section.lines) > 1 else "")
        if section.rows:
            yield from _table_rows(section, width, Unfold(section.title) in unfolded, marked, rest)
        yield from paragraphs(section.notes, width)
        if section.paste:
            yield Row(paste_line(section.paste), ("paste", section.title), section)
        yield note()


def paste_line(text: str) -> Content:
    """The start of a text to paste. The viewer shows all of it."""
    return Content.assemble(("y", KEY), (" copies  ", DIM), one_line(text, 300))


def _table_rows(
    section: Section, width: int, is_unfolded: bool, marked: Container[object], rest: str
) -> Iterator[Row]:
    is_whole = is_unfolded or len(section.rows) <= _FOLDED_ROWS + 4
    shown = section.rows if is_whole else section.rows[:_FOLDED_ROWS]
    names = [heading.lstrip(">") for heading in section.headings]
    widths = _fitted([names, *shown], width - 4)

    def draw(cells: Sequence[str], style: str, _: int) -> Content:
        columns = zip(section.headings, widths, cells, strict=False)
        return Content(" " * _GAP).join(_cell(*column, style) for column in columns)

    if any(names):
        yield Row(partial(draw, names, DIM))
    for place, cells in enumerate(shown):
        row = TableRow(section, place)
        ticked = isinstance(row.subject, Block) and row.subject in marked
        yield Row(partial(draw, cells, ""), (section.title, place), row, ticked)
    if not is_whole:
        unfold = Unfold(section.title)
        yield Row(Content.styled(f"▸ {len(section.rows) - len(shown):,} more", ACCENT), unfold, unfold)
    if rest and (left_out := ", ".join(filter(None, names[len(widths) :]))):
        yield from paragraphs([f"{rest}: {left_out}."], width)


def _fitted(rows: Sequence[Sequence[str]], room: int) -> list[int]:
    """The widest column gives way first, and then the last ones go. The viewer shows a row in full."""
    widths = [min(room, max(map(cell_len, column))) for column in zip(*rows, strict=True)]
    while len(widths) > 2 and sum(min(width, _NARROWEST) + _GAP for width in widths) - _GAP > room:
        widths.pop()
    while sum(widths) + _GAP * (len(widths) - 1) > room and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1
    return widths


def _cell(heading: str, width: int, text: str, style: str) -> Content:
    words = visible(text[:_LONGEST_CELL]).replace("\n", " ").replace("\t", " ")
    cell = Content.styled(fit_label(words, width), style or _MARK_COLOURS.get(text[:1], ""))
    return in_column(cell, width, heading.startswith(">"))
