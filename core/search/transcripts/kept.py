"""Finds the results that the hook still keeps in the sessions' stores."""

import time
from collections import Counter
from collections.abc import Iterable

from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location
from ctxtop.core.search.index.chunks import open_corpus
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.store.selection import select_all
from ctxtop.core.search.store.sessions import every_session_store
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.transcripts.outputs import KeptText, is_store_of


def kept_texts(location: Location, among: Iterable[Store] | None = None) -> list[KeptText]:
    """All that the hook still keeps for a session and its sub-agents, in these stores or else in any."""
    candidates = every_session_store() if among is None else among
    stores = [store for store in candidates if store.session and is_store_of(store, str(location))]
    live = select_all(stores, "expires_at > ?", time.time())
    return [KeptText(store, entry) for store, entries in live.items() for entry in entries]


def kept_in(store: Store, query: Query, least: int, job: Job) -> list[KeptText]:
    """Those that have at least so many of the keywords."""
    with open_corpus({store: None}, job) as corpus:
        counts: Counter[int] = Counter()
        for term in query.keywords:
            holders = corpus.holders([term])[term]
            counts.update({chunk.source for chunk in corpus.chunks(holders.anywhere)})
        return [KeptText(store, corpus.source(source)) for source, count in counts.items() if count >= least]
