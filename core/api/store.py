"""Storing text, getting it back, listing it and deleting it.

Every function covers the project's store and what the hook has kept for the project's sessions.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

from ctxtop.core.api.caches import list_caches
from ctxtop.core.api.visibility import refuse_agent, refuse_agent_sharing, visible_stores
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.paths import PathName, database_stamp, find_project
from ctxtop.core.search.store import addresses, catalog, selection, sessions
from ctxtop.core.views import sources as views
from ctxtop.core.views.sources import CustodyRecord, IndexResult, PurgeReceipt, SourceList, StoreList

if TYPE_CHECKING:
    from ctxtop.core.model.records import Block
    from ctxtop.core.search.store.purge import PurgePlan
    from ctxtop.core.session.session import Session

__all__ = [
    "CustodyRecord",
    "IndexResult",
    "PurgeReceipt",
    "SourceList",
    "StoreList",
    "StoredText",
    "adopt",
    "finish_purge",
    "get",
    "index",
    "plan_purge",
    "purge",
    "sources",
    "sources_stamp",
    "stores",
]


def index(
    paths: PathName | Sequence[PathName] = (),
    project: PathName | None = None,
    *,
    stream: BinaryIO | None = None,
    session: "Session | None" = None,
    blocks: "Sequence[Block] | None" = None,
    source: str | None = None,
    keep: str | None = None,
    encoding: str | None = None,
    share: bool = False,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> IndexResult:
    """Stores and indexes files and folders, or a `stream`, or a `session`'s tool results.

    `blocks` picks some of those results. `source` is the label to use, `keep` a time such as "7d" after
    which it is deleted, and `encoding` settles how the bytes are read. What a person indexes is private,
    unless they `share` it with the project's agents, which overrides those agents' own rules.
    """
    from ctxtop.core.api.share import share_stored
    from ctxtop.core.search.store import ingest, sharing

    if share:
        refuse_agent_sharing()
    store = visible_stores(project, to_read=False)[0]
    seconds = None if keep is None else ingest.parse_keep(keep)
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    if [bool(paths), stream is not None, session is not None].count(True) != 1:
        raise CtxtopError("Say what to index: paths, or - for standard input, or --session.")
    if session is not None:
        from ctxtop.core.search.transcripts.indexing import index_results

        report = index_results(
            store, session, blocks, label=source, keep=seconds, progress=progress, cancelled=cancelled
        )
    elif stream is not None:
        report = ingest.index_stream(
            store,
            stream,
            label=source,
            keep=seconds,
            encoding=encoding,
            progress=progress,
            cancelled=cancelled,
        )
    else:
        report = ingest.index_paths(
            store,
            paths,
            label=source,
            keep=seconds,
            encoding=encoding,
            progress=progress,
            cancelled=cancelled,
        )
    result = views.index_result(report)
    stored = [item.source for item in report.indexed]
    if store.agent:
        sharing.approve_files(store, stored)
    elif share:
        result.sharing = share_stored(store, stored, paths)
    return result


@dataclass(frozen=True, slots=True)
class StoredText:
    """What an address leads to. Nothing is read, or logged as retrieved, until one of these is called."""

    stream: Callable[[], Iterator[bytes]]
    """The exact bytes, a piece at a time."""
    stream_text: Callable[[], Iterator[str]]
    """The same, decoded and without colour codes."""
    caution: str | None = None
    """Says so if the text is older than its file or its label."""

    def read(self) -> bytes:
        return b"".join(self.stream())

    def text(self, most: int | None = None) -> str:
        """The decoded text. With `most`, it stops soon after that many characters."""
        pieces = []
        length = 0
        for piece in self.stream_text():
            pieces.append(piece)
            length += len(piece)
            if most is not None and length > most:
                break
        return "".join(pieces)


def get(address: str, project: PathName | None = None, *, log: bool = True, typed: bool = True) -> StoredText:
    """The text at an address: `LABEL`, `LABEL:349-353`, `LABEL:b1200-1440`, or one in a transcript.

    A path is relative to the current folder. Without `typed`, as for a hit's address, a label wins.
    """
    found = visible_stores(project)
    located = selection.locate(found, address, labels_only=not typed)
    if located is None:
        if "@" in address and not found[0].agent:
            from ctxtop.core.search.transcripts.addresses import read_address

            if passage := read_address(address):
                data = passage.data
                return StoredText(lambda: iter([data]), lambda: iter([data.decode(errors="replace")]))
        raise addresses.unknown(addresses.name_in(address))
    store, exact = located
    with store.reading() as db:
        entry = addresses.resolve(db, exact)[0]
        caution = views.age_caution(catalog.describe(db, entry), catalog.file_state(entry))
    return StoredText(
        lambda: store.stream(exact, log=log), lambda: store.stream_text(exact, log=log), caution
    )


def sources(
    names: str | Sequence[str] = (),
    project: PathName | None = None,
    *,
    store: str | None = None,
    typed: bool = True,
) -> SourceList:
    """The custody record of every source, or of those that labels, paths, folders or patterns name.

    `store` is another project's, as `stores` names it. Without `typed`, the names are only labels.
    """
    found = visible_stores(project, store)
    names = [names] if isinstance(names, str) else names
    chosen = selection.select(found, names, labels_only=not typed) if names else selection.select_all(found)
    records = []
    for holder, entries in chosen.items():
        records += views.custody_records(holder, entries, by_store=store is not None)
    return SourceList(
        store=catalog.storable(str(found[0].path)),
        project=catalog.storable(str(found[0].project)) if found[0].project else None,
        sources=records,
        caches=[] if names else list_caches(),
    )


def sources_stamp(project: PathName | None = None) -> object:
    """A cheap value that differs whenever the project's sources may have changed."""
    return [(store.path, database_stamp(store.path)) for store in visible_stores(project, to_read=False)]


def stores() -> StoreList:
    """Every project's store on this machine."""
    from ctxtop.core.search.store.projects import all_projects

    refuse_agent("other projects' stores")
    sessions.sweep()
    return StoreList(stores=[*map(views.project_store, all_projects())], caches=list_caches())


def adopt(store: str, project: PathName | None = None, *, progress: OnProgress | None = None) -> SourceList:
    """Takes over the store of a project that has moved or been renamed, and lists the sources."""
    from ctxtop.core.search.store import projects

    refuse_agent("other projects' stores")
    projects.adopt(projects.find_data(store), find_project(project), Job(progress))
    return sources(project=project)


def plan_purge(
    names: str | Sequence[str] = (),
    project: PathName | None = None,
    *,
    everything: bool = False,
    expired: bool = False,
    session: str | None = None,
    store: str | None = None,
    typed: bool = True,
) -> "PurgePlan":
    """What a purge would delete, and the copies that would remain. It changes nothing.

    Give one of: labels, paths, folders or patterns; `everything`; `expired`; the start of a `session`'s id.
    A label takes its earlier versions with it.
    """
    from ctxtop.core.search.store.projects import other_stores
    from ctxtop.core.search.store.purge import plan_for

    found = visible_stores(project, store)
    names = [names] if isinstance(names, str) else names
    if [bool(names), everything, expired, bool(session)].count(True) != 1:
        raise CtxtopError("Say what to purge: labels, or --all, or --expired, or --session.")
    if names:
        chosen = selection.select(found, names, labels_only=not typed)
        if typed and project is None and store is None and not found[0].agent:
            selection.refuse_files_elsewhere(chosen, names)
    elif session:
        chosen = selection.select_session(found, session)
    elif expired:
        chosen = selection.select_all(found, "expires_at <= ?", time.time())
    else:
        chosen = selection.select_all(found)
    return plan_for(chosen, found, [] if found[0].agent else other_stores(found[0]), names if typed else ())


def purge(
    what: "str | Sequence[str] | PurgePlan",
    project: PathName | None = None,
    *,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> PurgeReceipt:
    """Deletes the named sources, or what a plan lists, and checks that no byte of them is left."""
    from ctxtop.core.search.store.purge import PurgePlan, carry_out

    plan = what if isinstance(what, PurgePlan) else plan_purge(what, project)
    return views.purge_receipt(carry_out(plan, progress=progress, cancelled=cancelled))


def finish_purge(project: PathName | None = None, *, store: str | None = None) -> bool:
    """Finishes a purge that was interrupted, and says whether there was one."""
    from ctxtop.core.search.store.purge import finish_interrupted

    sessions.sweep()
    return True in [finish_interrupted(opened) for opened in visible_stores(project, store)]
