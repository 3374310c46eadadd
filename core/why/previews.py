"""For one query, what each of context-mode's stores holds beside what its searches would return."""

from dataclasses import dataclass
from pathlib import Path

from ctxtop.core.context_mode.store import STORED, ContextModeStore, find_stores
from ctxtop.core.context_mode.words import holds, query_words
from ctxtop.core.errors import CtxtopError
from ctxtop.core.index.engine import Reply


@dataclass(frozen=True)
class Preview:
    route: str
    reply: Reply
    has_word: bool
    summary: str


@dataclass(frozen=True)
class StorePreview:
    store: str
    findings: tuple[Preview, ...] = ()
    problem: str = ""


def preview_stores(project: Path, query: str) -> list[StorePreview]:
    previews = []
    for store in find_stores(project):
        try:
            previews.append(StorePreview(store.name, _findings(store, query)))
        except CtxtopError as error:
            previews.append(StorePreview(store.name, problem=str(error)))
    return previews


def _findings(store: ContextModeStore, query: str) -> tuple[Preview, ...]:
    stored = store.search(query, route=STORED)
    best = stored.hits[0] if stored.hits else None
    # The stored slice is cut around the rarest word, so its words are those that a good reply has.
    wanted = [word for word in query_words(query) if best and holds(best.text, word)]
    lacks = f", without {' '.join(best.missing)}" if best and best.missing else ""
    findings = [
        Preview(STORED, stored, bool(best), f"stored in {best.source}{lacks}" if best else "not stored")
    ]
    for route in store.routes:
        reply = store.search(query, route=route)
        shown = "\n".join(f"{hit.title}\n{hit.text}" for hit in reply.hits)
        missing = [word for word in wanted if not holds(shown, word)]
        if not reply.hits:
            outcome = "nothing"
        elif not best:
            outcome = "something else"
        else:
            outcome = f"a slice without {' '.join(missing)}" if missing else "it"
        findings.append(
            Preview(
                route,
                reply,
                bool(best and reply.hits and not missing),
                f"its {route.upper()} search would return {outcome}",
            )
        )
    return tuple(findings)
