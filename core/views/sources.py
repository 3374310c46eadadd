"""What a person is told of indexing, custody and purging. `records` has what a model is told."""

from collections.abc import Iterable
from datetime import datetime

from ctxtop.core.base.text import byte_size, plural
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store.catalog import SHORT_DIGEST
from ctxtop.core.search.store.custody import Custody
from ctxtop.core.search.store.ingest import IndexReport
from ctxtop.core.search.store.purge import Copy, PurgePlan, Receipt
from ctxtop.core.views.layout import Section, table


def index_summary(report: IndexReport) -> str:
    stored = [item.source.size for item in report.indexed if item.outcome != "unchanged"]
    return (
        f"Indexed {plural(len(stored), 'source')} ({byte_size(sum(stored))}), "
        f"{len(report.indexed) - len(stored):,} unchanged, {len(report.skipped):,} skipped"
    )


def index_sections(report: IndexReport) -> list[Section]:
    expired = (f"Deleted {label}: it had expired." for label in report.expired)
    rows = ((skipped.path, skipped.reason) for skipped in report.skipped)
    return [table(index_summary(report), ("Skipped", "Why"), rows, *expired)]


def custody_text(record: Custody) -> str:
    source = record.source
    parts = f"{plural(source.lines or 0, 'line')}, {plural(source.chunks, 'chunk')}, {record.encoding}"
    facts = {
        "Size": f"{plural(source.size, 'byte')}, {parts}",
        "SHA-256": source.sha256,
        "From": f"{source.file_path} ({record.file_state})" if source.file_path else source.origin,
        "Stored in": record.location,
        "Project": record.scope,
        "Indexed": local_time(source.indexed_at),
        "Kept until": deadline(record),
        "Delete": record.delete_command,
        "Retrievals": str(len(record.retrievals)),
    }
    reads = (
        f"  {local_time(read.at)}  {read.action:<6}  {byte_size(read.size):>6}  {read.address}  {read.words}"
        for read in record.retrievals
    )
    return "\n".join(
        [*(f"{name:<11} {fact}" for name, fact in facts.items() if fact), *map(str.rstrip, reads)]
    )


def deadline(record: Custody) -> str:
    if record.source.expires_at is None:
        return "purged"
    return local_time(record.source.expires_at) + " (expired)" * record.expired


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def plan_sections(plan: PurgePlan) -> list[Section]:
    return [_sources("This will delete", plan.sources), *_copies("Copies that will remain", plan.copies)]


def receipt_sections(receipt: Receipt) -> list[Section]:
    markers = plural(receipt.markers, "sampled word or digest", "sampled words and digests")
    proof = (
        f"The store was rewritten, and its {byte_size(receipt.bytes_scanned)} hold none of {markers}. "
        f"{plural(receipt.sources_left, 'source')} left."
    )
    problems = tuple(f"{problem}." for problem in receipt.problems)
    verdict = Section("✓ Verified", (proof,)) if receipt.verified else Section("✗ Not verified", problems)
    return [
        _sources("Removed", receipt.removed),
        verdict,
        *_copies("Copies that this purge did not touch", receipt.copies),
    ]


def _sources(title: str, sources: Iterable[Source]) -> Section:
    rows = (
        (source.label, byte_size(source.size), (source.sha256 or "")[:SHORT_DIGEST]) for source in sources
    )
    return table(title, ("Source", ">Size", "SHA-256"), rows)


def _copies(title: str, copies: Iterable[Copy]) -> list[Section]:
    lines = tuple(dict.fromkeys(f"{copy.where} ({copy.kind})" for copy in copies))
    return [Section(title, lines)] if lines else []
