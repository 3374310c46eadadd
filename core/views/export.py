"""Writes items as Markdown, JSON or plain text, and the ledger as CSV. Whatever they hold stays text."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from ctxtop.core.analysis.export_items import ExportItem
from ctxtop.core.base.document import Document
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.masking import mask_credentials
from ctxtop.core.base.text import plural, safe_json, visible
from ctxtop.core.model.records import Category
from ctxtop.core.session.session import Session

_SUFFIXES = {".md": "markdown", ".markdown": "markdown", ".json": "json", ".txt": "text", ".csv": "csv"}


class ExportRow(Struct):
    title: str
    address: str
    sha256: str
    """Of the whole block or source, before masking."""
    text: str


class ExportReport(Document):
    items: list[ExportRow]
    masked_credentials: int | None
    """Null if masking was off."""


class Export(Struct, frozen=True):
    """The text of a file to write."""

    text: str
    contents: str
    """How many of what."""
    masked: int | None
    """How many credentials were hidden; None if masking was off."""

    @property
    def summary(self) -> str:
        masking = "not masked" if self.masked is None else f"{plural(self.masked, 'credential')} masked"
        return f"{self.contents}, {masking}"


def form_for(path: Path | None) -> str:
    """The format that a file's name asks for. Markdown if it asks for none."""
    return _SUFFIXES.get(path.suffix.lower() if path else "", "markdown")


def export_report(items: Iterable[ExportItem], *, mask: bool = True) -> ExportReport:
    hide = _Masker(active=mask)
    rows = [
        ExportRow(hide(item.title), hide(item.address), item.sha256, hide(item.text, *item.surroundings))
        for item in items
    ]
    return ExportReport(items=rows, masked_credentials=hide.count)


def render_report(report: ExportReport, form: str) -> Export:
    if form == "csv":
        raise CtxtopError("CSV is for the whole ledger. Export blocks and hits as Markdown, JSON or text.")
    text = (
        safe_json(report).decode() + "\n"
        if form == "json"
        else visible("\n".join(map(_SECTIONS[form], report.items)))
    )
    return Export(text, plural(len(report.items), "item"), report.masked_credentials)


def render_ledger(session: Session, *, mask: bool = True) -> Export:
    hide = _Masker(active=mask)
    out = io.StringIO()
    table = csv.writer(out)
    figures = ["prompt_tokens", "growth", "output_tokens", "cache_read_tokens", "cache_write_tokens"]
    table.writerow(["call", "time", "model", "purpose", *figures, *Category, "largest_arrival"])
    for entry in session.ledger.entries:
        call = entry.call
        arrival = entry.biggest_arrival
        usage = (
            entry.prompt_tokens,
            entry.growth,
            call.usage.output,
            call.usage.cache_read,
            call.usage.cache_write,
        )
        words = map(_cell, (call.timestamp, call.model, call.purpose))
        label = _cell(hide(arrival.label)) if arrival else ""
        table.writerow([entry.number, *words, *usage, *entry.composition.values(), label])
    return Export(out.getvalue(), plural(len(session.ledger.entries), "call"), hide.count)


class _Masker:
    def __init__(self, active: bool) -> None:
        self.count = 0 if active else None

    def __call__(self, text: str, *surroundings: str) -> str:
        if self.count is None:
            return text
        masked = mask_credentials(text, *surroundings)
        self.count += masked.hidden
        return masked.text


def _cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and some split cells at a semicolon or tab."""
    return re.sub(r"(^|[;\t\n])(?=[\s\"]*[=+@-])", r"\1'", visible(text))


def _ticks(text: str, fewest: int) -> str:
    """More backticks than the text has in a row, so that it cannot close its own fence."""
    return "`" * max(fewest, 1 + max(map(len, re.findall("`+", text)), default=0))


def _code(text: str) -> str:
    ticks = _ticks(text, 1)
    return f"{ticks} {' '.join(text.splitlines())} {ticks}"


def _markdown(item: ExportRow) -> str:
    fence = _ticks(item.text, 3)
    facts = f"- Address: {_code(item.address)}\n- SHA-256: {_code(item.sha256)}"
    return f"## {_code(item.title)}\n\n{facts}\n\n{fence}\n{item.text.removesuffix(chr(10))}\n{fence}\n"


def _plain(item: ExportRow) -> str:
    return f"== {item.title}\n== {item.address}\n== sha256 {item.sha256}\n{item.text.removesuffix(chr(10))}\n"


_SECTIONS: dict[str, Callable[[ExportRow], str]] = {"markdown": _markdown, "text": _plain}
