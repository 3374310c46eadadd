"""What a person is told before and after context-mode purges a project."""

from collections.abc import Iterable

from ctxtop.core.base.text import byte_size
from ctxtop.core.search.context_mode.manage import PURGE_LIMITS, PurgePlan, PurgeReceipt, StoreCopy
from ctxtop.core.views.layout import Section, table


def purge_plan_sections(plan: PurgePlan) -> list[Section]:
    rows = ((source.label, byte_size(source.size)) for source in plan.sources)
    lead = (
        "It cannot delete one source, so this runs its purge of the whole project, session events included."
    )
    title = f"{plan.store.name} will delete"
    return [table(title, ("Source", ">Size"), rows, lead, notes=[PURGE_LIMITS]), *_copies(plan.copies)]


def purge_receipt_sections(receipt: PurgeReceipt) -> list[Section]:
    title = "✓ Verified: these files are gone" if receipt.verified else "✗ Not verified: these files remain"
    files = tuple(map(str, receipt.left or receipt.removed))
    return [Section(title, files, notes=(PURGE_LIMITS,)), *_copies(receipt.copies)]


def _copies(copies: Iterable[StoreCopy]) -> list[Section]:
    lines = tuple(f"{copy.path} ({copy.what})" for copy in copies)
    return [Section("Copies that the purge does not touch", lines)] if lines else []
