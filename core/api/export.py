"""Exporting calls, blocks and hits, with credentials masked."""

from ctxtop.core.analysis.export.destinations import copy_to_clipboard, save
from ctxtop.core.analysis.export.formats import Export, form_for, render_items, render_ledger
from ctxtop.core.analysis.export.items import ExportItem, address_item, block_item, call_items, hit_item

__all__ = [
    "Export",
    "ExportItem",
    "address_item",
    "block_item",
    "call_items",
    "copy_to_clipboard",
    "form_for",
    "hit_item",
    "render_items",
    "render_ledger",
    "save",
]
