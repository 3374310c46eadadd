"""Whether context-mode is installed, and the health of its stores for the project."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ctxtop.core.base.foreign_database import UnreadableStore
from ctxtop.core.base.text import byte_size, plural
from ctxtop.core.integrations.doctor.check import Check
from ctxtop.core.search.context_mode.program import find_program
from ctxtop.core.search.context_mode.snapshot import Snapshot, read_store, unlink_risk
from ctxtop.core.search.context_mode.store import find_stores, is_oversized

_EXPIRY_NOTICE = timedelta(days=3)


def program_and_stores(project: Path) -> Iterator[Check]:
    program = find_program()
    yield Check("context-mode", "ok" if program else "absent", program or "not installed")
    for store in find_stores(project):
        try:
            sources, problems = read_store(
                store.path, lambda snapshot: (len(snapshot.sources), dict(_problems(snapshot)))
            )
        except UnreadableStore as error:
            yield Check(store.name, "failed", f"{store.path}: It {error.problem}.", error.remedy)
            continue
        for problem, remedy in problems.items():
            yield Check(store.name, "warning", f"{store.path}: {problem}", remedy)
        if not problems:
            size = byte_size(store.path.stat().st_size)
            yield Check(store.name, "ok", f"{plural(sources, 'source')}, {size}, intact: {store.path}")


def _problems(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """Each with its remedy."""
    snapshot.check_pages()
    sources = snapshot.sized_sources()
    if large := [source.largest_chunk for source in sources if is_oversized(source)]:
        problem = f"Oversized chunks in {plural(len(large), 'source')}, up to {byte_size(max(large))}."
        yield problem, "Replies show little of them. Use `ctxtop index` for those files."
    soon = datetime.now(UTC) + _EXPIRY_NOTICE
    if expiring := sum(source.expires_at < soon for source in snapshot.sources.values()):
        yield (
            f"{plural(expiring, 'source')} expired, or will within 3 days.",
            "Index them again to keep them.",
        )
    if risk := unlink_risk(snapshot.path):
        problem = f"The next context-mode server to start will delete the store, because {risk}."
        yield problem, "Index anything into it to keep it."
    if snapshot.older_schema:
        problem = "It has an older schema, which records neither files nor sessions."
        yield problem, "Index its sources again with a current context-mode."
