"""context-mode's stores in words: what they hold beside what they return, and what a purge does."""

from pathlib import Path
from textwrap import indent

from msgspec import Struct

from ctxtop.core.base.text import byte_size, one_line, plural
from ctxtop.core.search.context_mode.locate import store_name
from ctxtop.core.search.context_mode.store import (
    ProgramIndexed,
    ProgramPurge,
    ProgramReceipt,
    RouteComparison,
)
from ctxtop.core.search.engine import Reply
from ctxtop.core.search.store.purge import PurgePlan, Receipt
from ctxtop.core.views import sources
from ctxtop.core.views.layout import Section, table, tick

_PURGE_LIMITS = (
    "context-mode unlinks its files without overwriting them, "
    "and a server that is already running keeps answering from its open copy until it stops."
)


class Preview(Struct, frozen=True):
    reply: Reply
    has_word: bool
    summary: str


class StorePreview(Struct, frozen=True):
    store: str
    findings: tuple[Preview, ...] = ()
    problem: str = ""


def previews(comparison: RouteComparison) -> tuple[Preview, ...]:
    best = comparison.stored.hits[0] if comparison.stored.hits else None
    lacks = f", without {' '.join(best.missing)}" if best and best.missing else ""
    found = [
        Preview(comparison.stored, bool(best), f"Stored in {best.source}{lacks}" if best else "Not stored")
    ]
    for route in comparison.routes:
        if not route.reply.hits:
            outcome = "nothing"
        elif route.lacks:
            outcome = f"a slice without {' '.join(route.lacks)}"
        else:
            outcome = "it" if best else "something else"
        summary = f"Its {route.reply.route.upper()} search would return {outcome}"
        found.append(Preview(route.reply, bool(best and route.reply.hits and not route.lacks), summary))
    return tuple(found)


def comparison_text(comparison: RouteComparison) -> str:
    return "\n\n".join(
        "\n".join(
            [
                f"{tick(preview.has_word)} {preview.summary}",
                *preview.reply.notes,
                indent(preview.reply.text, "  "),
            ]
        )
        for preview in previews(comparison)
    )


def indexed_sections(done: ProgramIndexed) -> list[Section]:
    held = (
        f"{one_line(source.label)}: {plural(source.chunks, 'chunk')}, "
        f"the largest {byte_size(source.largest_chunk)}"
        for source in done.sources
    )
    return [Section(f"✓ Read back from {store_name(done.database)}", tuple(held))]


def purge_sections(record: object) -> list[Section]:
    """The plan or the receipt of either engine's purge."""
    match record:
        case ProgramPurge():
            return _plan_sections(record)
        case ProgramReceipt():
            return _receipt_sections(record)
        case PurgePlan():
            return sources.plan_sections(record)
        case Receipt():
            return sources.receipt_sections(sources.purge_receipt(record))
    raise TypeError(record)


def _plan_sections(plan: ProgramPurge) -> list[Section]:
    rows = ((source.label, byte_size(source.size)) for source in plan.sources)
    lead = (
        "It cannot delete one source, so this runs its purge of the whole project, session events included."
    )
    title = f"{store_name(plan.database)} will delete"
    return [table(title, ("Source", ">Size"), rows, lead, notes=[_PURGE_LIMITS]), *_copies(plan.copies)]


def _receipt_sections(receipt: ProgramReceipt) -> list[Section]:
    title = "✗ Not verified: these files remain" if receipt.left else "✓ Verified: these files are gone"
    files = tuple(map(str, receipt.left or receipt.removed))
    return [Section(title, files, notes=(_PURGE_LIMITS,)), *_copies(receipt.copies)]


def _copies(copies: dict[Path, str]) -> list[Section]:
    lines = tuple(f"{path} ({what})" for path, what in copies.items())
    return [Section("Copies that the purge does not touch", lines)] if lines else []
