"""Draws the sections that core composes as rows: wrapped sentences, and tables that fit the width."""

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ctxtop.core.base.text import one_line, visible
from ctxtop.core.model.records import Block
from ctxtop.core.views.labels import fit_label
from ctxtop.core.views.layout import Section
from ctxtop.tui.colours import Colours
from ctxtop.tui.widgets.rows import Row, note

_FOLDED_ROWS = 6
_GAP = 2
_LONGEST_CELL = 500
_NARROWEST = 20
_TONES = {"✓": "good", "✗": "bad", "!": "warn"}
_WRAPPER = Console()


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


def paragraphs(texts: Iterable[str], width: int, tone: str = "dim", bullet: str = "") -> Iterator[Row]:
    for text in texts:
        mark = text[:2] if text[:1] in _TONES else bullet
        lines = Text(visible(text.removeprefix(mark))).wrap(_WRAPPER, max(20, width - 4 - len(mark)))
        for place, line in enumerate(lines):
            yield Row(partial(_draw_line, " " * len(mark) if place else mark, line.plain, tone))


def section_rows(
    sections: Iterable[Section],
    width: int,
    unfolded: Container[Hashable] = (),
    marked: Container[object] = (),
    rest: str = "",
) -> Iterator[Row]:
    """`rest` says where to find the columns that do not fit."""
    for section in sections:
        yield Row(partial(_draw_title, section.title), ("title", section.title), section)
        yield from paragraphs(section.lines, width, "none", "• " if len(section.lines) > 1 else "")
        if section.rows:
            folded = Unfold(section.title) not in unfolded and len(section.rows) > _FOLDED_ROWS + 4
            shown = section.rows[: _FOLDED_ROWS if folded else None]
            widths = _fitted([[name.lstrip(">") for name in section.headings], *shown], width - 4)
            draw = partial(_draw_cells, section.headings, widths)
            if any(name.lstrip(">") for name in section.headings):
                yield Row(partial(draw, [name.lstrip(">") for name in section.headings], True))
            for place, cells in enumerate(shown):
                row = TableRow(section, place)
                ticked = isinstance(row.subject, Block) and row.subject in marked
                yield Row(partial(draw, cells, False), (section.title, place), row, ticked)
            if folded:
                more = note(f"▸ {len(section.rows) - len(shown):,} more", "accent")
                yield Row(more.draw, Unfold(section.title), Unfold(section.title))
            if left_out := ", ".join(
                filter(None, (name.lstrip(">") for name in section.headings[len(widths) :]))
            ):
                yield from paragraphs([f"{rest}: {left_out}."] if rest else [], width)
        yield from paragraphs(section.notes, width)
        if section.paste:
            yield Row(partial(draw_paste, section.paste), ("paste", section.title), section)
        yield note()


def draw_paste(text: str, _: int, colours: Colours) -> Text:
    """The start of a text to paste. The viewer shows all of it."""
    return Text.assemble(("y", f"bold {colours.accent}"), (" copies  ", colours.dim), one_line(text, 300))


def _fitted(rows: Sequence[Sequence[str]], room: int) -> list[int]:
    """The widest column gives way first, and then the last ones go. The viewer shows a row in full."""
    widths = [min(room, max(map(cell_len, column))) for column in zip(*rows, strict=True)]
    while len(widths) > 2 and sum(min(width, _NARROWEST) + _GAP for width in widths) - _GAP > room:
        widths.pop()
    while sum(widths) + _GAP * (len(widths) - 1) > room and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1
    return widths


def _draw_title(title: str, _: int, colours: Colours) -> Text:
    return Text(visible(title), f"bold {getattr(colours, _TONES.get(title[:1], 'accent'))}")


def _draw_line(mark: str, line: str, tone: str, _: int, colours: Colours) -> Text:
    return Text.assemble(
        (mark, getattr(colours, _TONES.get(mark[:1], "dim"))), (line, getattr(colours, tone, tone))
    )


def _draw_cells(
    headings: Sequence[str], widths: list[int], cells: Sequence[str], dim: bool, _: int, colours: Colours
) -> Text:
    parts = []
    for heading, width, cell in zip(headings, widths, cells, strict=False):
        tone = "dim" if dim else _TONES.get(cell[:1], "")
        part = Text(
            fit_label(visible(cell[:_LONGEST_CELL]).replace("\n", " ").replace("\t", " "), width),
            getattr(colours, tone, ""),
        )
        part.truncate(width, overflow="ellipsis")
        part.align("right" if heading.startswith(">") else "left", width)
        parts.append(part)
    return Text(" " * _GAP).join(parts)
