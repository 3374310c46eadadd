"""For one query, what each of context-mode's stores holds beside what its searches would return."""

from dataclasses import dataclass
from pathlib import Path

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.context_mode.store import RouteComparison, find_stores
from ctxtop.core.search.engine import Reply


@dataclass(frozen=True)
class Preview:
    reply: Reply
    has_word: bool
    summary: str


@dataclass(frozen=True)
class StorePreview:
    store: str
    findings: tuple[Preview, ...] = ()
    problem: str = ""


def preview_stores(project: Path, query: str) -> list[StorePreview]:
    found = []
    for store in find_stores(project):
        try:
            found.append(StorePreview(store.name, previews(store.compare(query))))
        except CtxtopError as error:
            found.append(StorePreview(store.name, problem=str(error)))
    return found


def previews(comparison: RouteComparison) -> tuple[Preview, ...]:
    best = comparison.stored.hits[0] if comparison.stored.hits else None
    lacks = f", without {' '.join(best.missing)}" if best and best.missing else ""
    found = [
        Preview(comparison.stored, bool(best), f"Stored in {best.source}{lacks}" if best else "Not stored")
    ]
    for route in comparison.routes:
        if not route.reply.hits:
            outcome = "nothing"
        else:
            outcome = (
                f"a slice without {' '.join(route.lacks)}"
                if route.lacks
                else "it"
                if best
                else "something else"
            )
        summary = f"Its {route.reply.route.upper()} search would return {outcome}"
        found.append(Preview(route.reply, bool(best and route.reply.hits and not route.lacks), summary))
    return tuple(found)
