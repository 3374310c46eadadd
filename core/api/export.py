"""Exporting calls, blocks and hits, with credentials masked."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ctxtop.core.analysis.export_items import ExportItem, block_item, blocks_of, call_items
from ctxtop.core.api.session import SessionOrName, opened
from ctxtop.core.base.atomic import write_atomically
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.model.records import Category
from ctxtop.core.views.export import Export, ExportReport, export_report, render_report

__all__ = ["ExportItem", "block_item", "call_items", "copy_to_clipboard", "export", "render_items", "save"]


def export(
    session: SessionOrName | None = None,
    *,
    calls: Sequence[int] = (),
    new: bool = False,
    categories: Sequence[str] = (),
    label: str = "",
    search: str | None = None,
    limit: int | None = None,
    addresses: Sequence[str] = (),
    project: str | os.PathLike[str] | None = None,
    mask: bool = True,
) -> ExportReport:
    """The text at some addresses, the hits of a search, and the windows of a session's calls.

    With no `calls` it takes the last. `new` keeps the blocks that entered at each call, and `categories`
    and `label` narrow them further.
    """
    items: list[ExportItem] = []
    if addresses or search:
        from ctxtop.core.api.stored_items import stored_items

        items += stored_items(project, addresses, search, limit)
    if session:
        session = opened(session)
        for number in calls or [entry.number for entry in session.ledger.entries[-1:]]:
            if categories or label:
                blocks = blocks_of(session, number, new, map(Category, categories), label)
                items += (block_item(session, block) for block in blocks)
            else:
                items += call_items(session, number, new)
    if not items:
        raise NothingFound("Nothing matches, so nothing was exported.")
    return export_report(items, mask=mask)


def render_items(items: Iterable[ExportItem], form: str) -> Export:
    return render_report(export_report(items), form)


def save(rendered: Export, path: Path) -> None:
    """Writes a file that only its owner can read. The caller asks before replacing one."""
    if not path.parent.is_dir():
        raise CtxtopError(f"The folder {path.parent} does not exist.")
    if path.exists() and not path.is_file():
        raise CtxtopError(f"{path} is not a file.")
    # Without the mark, Excel reads a CSV file in the system's old code page.
    is_csv = path.suffix.lower() == ".csv" and not rendered.text.isascii()
    write_atomically(path, rendered.text.encode("utf-8-sig" if is_csv else "utf-8"))


def copy_to_clipboard(text: str) -> bool:
    """Returns False if the system has no clipboard to reach."""
    import pyperclip  # It takes longer to import than a small export takes to write.

    try:
        pyperclip.copy(text)
    except pyperclip.PyperclipException:
        return False
    return True
