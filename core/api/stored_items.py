"""Stored text and hits as items to export. Exporting a session does not wait for these imports."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ctxtop.core.analysis.export_items import ExportItem
from ctxtop.core.api.visibility import visible_stores
from ctxtop.core.base.masking import LONGEST_SECRET
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store.selection import locate
from ctxtop.core.search.store.sessions import holder
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.transcripts.addresses import read_address

__all__ = ["address_item", "hit_item"]


def stored_items(
    project: str | os.PathLike[str] | None, addresses: Sequence[str], search: str | None, limit: int | None
) -> Iterator[ExportItem]:
    """The text at each address, and then the hits of a search."""
    stores = visible_stores(project)
    for address in addresses:
        located = locate(stores, address)
        yield _address_item(stores, located[1] if located else address)
    if search:
        for hit in Index(stores).search(search, limit=limit).hits:
            yield _hit_item(stores, hit)


def address_item(project: Path, address: str) -> ExportItem:
    return _address_item(visible_stores(project), address)


def hit_item(project: Path, hit: Hit) -> ExportItem:
    return _hit_item(visible_stores(project), hit)


def _hit_item(stores: Sequence[Store], hit: Hit) -> ExportItem:
    stored = _address_item(stores, hit.address, log=False)
    before, after = stored.surroundings
    if stored.text.endswith("\n"):  # A hit's text lacks its last line end.
        after = f"\n{after}"
    return ExportItem(f"Slice of {hit.source}", hit.address, hit.sha256 or "", hit.text, (before, after))


def _address_item(stores: Sequence[Store], address: str, *, log: bool = True) -> ExportItem:
    """A stored source, a slice of one, or a block of a transcript."""
    store = holder(stores, address)
    if (source := store.source_at(address)) is None and not store.agent and (found := read_address(address)):
        parts = (found.block[: found.start], found.data, found.block[found.end :])
        before, text, after = (part.decode(errors="replace") for part in parts)
        return ExportItem("From a transcript", address, found.sha256, text, (before, after))
    text = "".join(store.stream_text(address, log=log))
    assert source  # Or else reading it would have failed.
    return ExportItem(
        source.label, address, source.sha256 or "", text, store.surroundings(address, LONGEST_SECRET)
    )
