"""What `index`, `get`, `sources` and `purge` return, and how it is put to a person."""

import shlex
import sqlite3
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, convert, field

from ctxtop.core.base.document import Document
from ctxtop.core.base.text import byte_size, plural
from ctxtop.core.integrations.run import CommandRun
from ctxtop.core.search.engine import FileState, Reply, Source
from ctxtop.core.search.index import replies
from ctxtop.core.search.index.replies import source_record
from ctxtop.core.search.store import catalog, retrievals
from ctxtop.core.search.store.agent_view import Secrets
from ctxtop.core.search.store.catalog import SHORT_DIGEST, SourceRow, file_state, moment, storable
from ctxtop.core.search.store.store import Store
from ctxtop.core.views.layout import Section, table
from ctxtop.core.views.search import SearchHit
from ctxtop.core.views.sharing import SharingChange, sharing_lines

if TYPE_CHECKING:
    from ctxtop.core.search.store.ingest import IndexReport
    from ctxtop.core.search.store.projects import ProjectData
    from ctxtop.core.search.store.purge import Copy, PurgePlan, Receipt

_LISTED = 20


class StoredSource(Struct, kw_only=True):
    label: str
    """Its address. An earlier version's is LABEL@DIGEST."""
    size: int
    chunks: int
    largest_chunk: int
    indexed_at: datetime
    expires_at: datetime | None
    file_path: str | None
    sha256: str | None
    lines: int | None
    origin: str | None
    """Where text with no file of its own came from: a transcript, a command."""
    superseded: bool


class IndexedSource(Struct, kw_only=True):
    source: StoredSource
    outcome: Literal["new", "unchanged", "grown", "replaced", "reread"]
    earlier: str | None
    """The address of the content that had this label before."""
    guessed_encoding: str | None


class SkippedPath(Struct, kw_only=True):
    path: str
    reason: str


class IndexResult(Document):
    indexed: list[IndexedSource]
    skipped: list[SkippedPath]
    expired: list[str]
    """Sources past their deadline, which were deleted on the way."""
    sharing: SharingChange | None = None
    """What `--share` did."""


class LoggedRetrieval(Struct, kw_only=True):
    at: datetime
    action: str
    size: int
    words: str
    address: str


class CustodyRecord(StoredSource, kw_only=True):
    location: str
    scope: str
    """The project."""
    visible_to: Literal["agents", "session", "owner"]
    """Every agent in the project, only the `sessions`, or no agent."""
    session: str | None
    """The session for which it was stored."""
    sessions: list[str]
    """That session, or those that indexed the file."""
    withheld: str | None
    """Why no agent may see it, even if it is shared."""
    encoding: str
    encoding_guessed: bool
    file_state: FileState
    expired: bool
    delete_command: str
    retrievals: list[LoggedRetrieval]


class Cache(Struct, kw_only=True):
    """Files that only save time. They serve every project, and hold no text of a session or a source."""

    name: str
    holds: str
    path: str
    files: int
    size: int


class CacheList(Document):
    caches: list[Cache]


class SourceList(Document):
    store: str
    project: str | None
    sources: list[CustodyRecord]
    caches: list[Cache]


class ProjectStore(Struct, kw_only=True):
    name: str
    """What `--store` and `--adopt` take."""
    path: str
    project: str | None
    stranded: bool
    """The project's folder is no longer there."""
    sources: int
    size: int
    """On disk, with the stores of the project's sessions."""
    problem: str | None


class StoreList(Document):
    stores: list[ProjectStore]
    caches: list[Cache]


class RemainingCopy(Struct, kw_only=True):
    source: str
    where: str
    kind: str


class PurgeReceipt(Document):
    removed: list[StoredSource]
    copies: list[RemainingCopy]
    verified: bool
    problems: list[str]
    markers: int
    """Words and digests that only the removed sources had, which were looked for in every byte."""
    bytes_scanned: int
    sources_left: int
    caches: list[Cache] = field(default_factory=list)
    """Those that were deleted too."""


def index_result(report: "IndexReport") -> IndexResult:
    return convert(report, IndexResult, from_attributes=True)


def custody_records(store: Store, entries: Iterable[SourceRow], *, by_store: bool) -> list[CustodyRecord]:
    """`by_store` is for a store that is not reached through its project."""
    with store.reading() as db:
        secrets = Secrets(db)
        return [_custody_record(store, db, entry, secrets, by_store) for entry in entries]


def _custody_record(
    store: Store, db: sqlite3.Connection, entry: SourceRow, secrets: Secrets, by_store: bool
) -> CustodyRecord:
    source = catalog.describe(db, entry)
    state = file_state(entry)
    sessions = [entry.audience] if entry.audience else catalog.approved_sessions(db, entry.id)
    withheld = secrets.reason(entry.id, entry.file_path, entry.named_files)
    if entry.superseded or state == "gone":
        withheld = "it is an earlier version" if entry.superseded else "its file is gone"
    scope = storable(str(store.project or ""))
    folder = store.path.parents[1 if store.session else 0].name
    place = ["--store", folder] if by_store or not scope else ["--project", scope]
    visible_to: Literal["agents", "session", "owner"] = "owner"
    if entry.shared and not withheld:
        visible_to = "agents"
    elif sessions and not withheld:
        visible_to = "session"
    name = ["--", entry.name] if entry.name.startswith("-") else [entry.name]
    return CustodyRecord(
        **{name: getattr(source, name) for name in StoredSource.__struct_fields__},
        location=storable(str(store.path)),
        scope=scope,
        visible_to=visible_to,
        session=entry.audience,
        sessions=sessions,
        withheld=withheld,
        encoding=entry.encoding_name,
        encoding_guessed=entry.codec_basis == "guessed",
        file_state=state,
        expired=entry.expired,
        delete_command=shlex.join(["ctxtop", "purge", *place, *name]),
        retrievals=[
            convert(read._asdict() | {"at": moment(read.at)}, LoggedRetrieval)
            for read in retrievals.read(store.path, entry.id)
        ],
    )


def project_store(data: "ProjectData") -> ProjectStore:
    return ProjectStore(
        name=data.name,
        path=storable(str(data.stores[0].path)),
        project=storable(str(data.project)) if data.project else None,
        stranded=data.stranded,
        sources=data.sources,
        size=data.size,
        problem=data.problem,
    )


def purge_receipt(receipt: "Receipt") -> PurgeReceipt:
    copies = [*map(_remaining_copy, receipt.copies)]
    fields = receipt._asdict() | {"verified": receipt.verified, "copies": copies}
    return convert(fields, PurgeReceipt, from_attributes=True)


def _remaining_copy(copy: "Copy") -> RemainingCopy:
    another = f"in the store {copy.other_store}" if copy.other_store else "another source in this store"
    kind = {
        "file": "the original file",
        "origin": "where it came from",
        "transcript": "a transcript, with the lines that the model was shown",
        "saved": "the agent's own copy of a result",
        "read": "a file that the call read",
        "retrieved": f"retrievals of {copy.source}: {copy.count}",
        "same_text": another,
        "same_file": another,
        "shared_lines": f"{another}, with {copy.count:,} of the lines that were compared",
    }[copy.kind]
    where = "the transcript of any agent that read it" if copy.kind == "retrieved" else copy.where
    return RemainingCopy(source=copy.source, where=where, kind=kind)


def index_summary(result: IndexResult) -> str:
    stored = [item.source.size for item in result.indexed if item.outcome != "unchanged"]
    return (
        f"Indexed {plural(len(stored), 'source')} ({byte_size(sum(stored))}), "
        f"{len(result.indexed) - len(stored):,} unchanged, {len(result.skipped):,} skipped"
    )


def index_lines(result: IndexResult) -> list[str]:
    """What `ctxtop index` prints."""
    lines = [f"Deleted {label}: it had expired" for label in result.expired]
    for item in result.indexed:
        if item.earlier or item.guessed_encoding or len(result.indexed) <= _LISTED:
            record = source_record(convert(item.source, Source, from_attributes=True))
            lines.append(f"Skipped {item.source.label}: unchanged" if item.outcome == "unchanged" else record)
        if item.earlier:
            lines.append(f"  The earlier content is kept as {item.earlier}")
        if item.guessed_encoding:
            lines.append(f"  Read as {item.guessed_encoding}, which is a guess; --encoding NAME settles it")
    lines += [f"Skipped {skipped.path}: {skipped.reason}" for skipped in result.skipped]
    if len(result.indexed) + len(result.skipped) > 1:
        lines.append(index_summary(result))
    return [*lines, *sharing_lines(result.sharing)] if result.sharing else lines


def index_sections(result: IndexResult) -> list[Section]:
    expired = (f"Deleted {label}: it had expired." for label in result.expired)
    rows = ((skipped.path, skipped.reason) for skipped in result.skipped)
    return [table(index_summary(result), ("Skipped", "Why"), rows, *expired)]


def age_caution(source: Source, state: FileState) -> str | None:
    """Why a stored text is not what its file or its label holds now, if it is not."""
    stored = f"stored {local_time(source.indexed_at)}"
    if source.superseded:
        return f"{source.label} is an earlier version, {stored}."
    if state == "changed":
        return f"The file has changed since {source.label} was {stored}. A search or `index` updates it."
    return f"The file is gone; this is {source.label} as {stored}." if state == "gone" else None


def source_list_sections(listed: SourceList) -> list[Section]:
    if not listed.sources:
        return [Section("Nothing is indexed for this project.", (_HOW_TO_START,))]
    notes = [f"Stored in {listed.store}"]
    if any(record.location != listed.store for record in listed.sources):
        notes.append("What the hook kept for a session is stored apart, and goes back to that session alone.")
    if any(record.visible_to == "owner" and not record.withheld for record in listed.sources):
        notes.append("`ctxtop share LABEL` lets agents search a source that only you can see.")
    notes.append("`ctxtop sources LABEL` shows one in full; `ctxtop purge LABEL` deletes it.")
    headings = ("Source", ">Size", "SHA-256", "Indexed", "Expires", "File", ">Reads", "Seen by")
    title = f"Sources of {listed.project or 'an unknown project'}"
    return [table(title, headings, map(_source_row, listed.sources), notes=notes, subjects=listed.sources)]


_HOW_TO_START = "Add a file with `ctxtop index PATH`. If the project has moved, see `ctxtop sources --all`."
_AUDIENCES = {"agents": "you, agents", "session": "you, its session", "owner": "you"}


def _source_row(record: CustodyRecord) -> tuple[str, ...]:
    return (
        record.label,
        byte_size(record.size),
        (record.sha256 or "")[:SHORT_DIGEST],
        local_time(record.indexed_at),
        _deadline(record),
        "earlier version" if record.superseded else record.file_state.replace("no_file", "-"),
        str(len(record.retrievals)),
        _AUDIENCES[record.visible_to],
    )


def store_list_sections(listed: StoreList) -> list[Section]:
    if not listed.stores:
        return [Section("Nothing is stored on this machine.")]
    rows = (
        (
            store.name,
            f"{store.sources:,}",
            byte_size(store.size),
            f"! {store.project} is gone" if store.stranded else store.project or "unknown",
        )
        for store in listed.stores
    )
    notes = [store.problem for store in listed.stores if store.problem]
    notes.append("`ctxtop sources --store NAME` lists one; `ctxtop purge --store NAME --all` deletes it.")
    if any(store.stranded or not store.project for store in listed.stores):
        notes.append("If a project has moved, run `ctxtop sources --adopt NAME` in its new folder.")
    return [table("Stores", ("Name", ">Sources", ">On disk", "Project"), rows, notes=notes)]


def cache_sections(caches: Sequence[Cache]) -> list[Section]:
    note = "They hold no text, and `ctxtop purge --caches` deletes them."
    return [_cache_table("Caches", caches, [note])] if caches else []


def removed_cache_sections(removed: CacheList | PurgeReceipt) -> list[Section]:
    return [
        _cache_table("Removed caches", removed.caches) if removed.caches else Section("Nothing to purge.")
    ]


def _cache_table(title: str, caches: Sequence[Cache], notes: Sequence[str] = ()) -> Section:
    rows = ((cache.name, f"{cache.files:,}", byte_size(cache.size), cache.holds) for cache in caches)
    return table(title, ("Name", ">Files", ">Size", "Holds"), rows, notes=notes)


def custody_text(record: CustodyRecord) -> str:
    encoding = f"{record.encoding} (a guess)" if record.encoding_guessed else record.encoding
    parts = f"{plural(record.lines or 0, 'line')}, {plural(record.chunks, 'chunk')}, {encoding}"
    facts = {
        "Size": f"{plural(record.size, 'byte')}, {parts}",
        "SHA-256": record.sha256,
        "From": f"{record.file_path} ({record.file_state})" if record.file_path else record.origin,
        "Stored in": record.location,
        "Project": record.scope,
        "Seen by": _seen_by(record),
        "Indexed": local_time(record.indexed_at),
        "Expires": _deadline(record),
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


def _seen_by(record: CustodyRecord) -> str:
    if record.withheld:
        return f"you, and no agent, as {record.withheld}"
    if record.visible_to == "session":
        return ", ".join(["you", *(f"the session {session}" for session in record.sessions)])
    return _AUDIENCES[record.visible_to]


def _deadline(record: CustodyRecord) -> str:
    if record.expires_at is None:
        return "never"
    return f"{local_time(record.expires_at)} (expired)" if record.expired else local_time(record.expires_at)


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def plan_sections(plan: "PurgePlan") -> list[Section]:
    copies = [*map(_remaining_copy, plan.copies)]
    return [_sources("This will delete", plan.sources), *_copies("Copies that will remain", copies)]


def receipt_sections(receipt: PurgeReceipt) -> list[Section]:
    if not receipt.removed:
        return removed_cache_sections(receipt)
    markers = plural(receipt.markers, "sampled word or digest", "sampled words and digests")
    proof = f"The store was rewritten, and its {byte_size(receipt.bytes_scanned)} hold none of {markers}."
    if not receipt.bytes_scanned:
        proof = "The store's files were deleted."
    elif not receipt.markers:
        proof = "The store was rewritten. Every word that was sampled is in a remaining source too."
    left = f"{plural(receipt.sources_left, 'source')} left."
    problems = tuple(f"{problem}." for problem in receipt.problems)
    return [
        _sources("Removed", receipt.removed),
        Section("✓ Verified", (f"{proof} {left}",))
        if receipt.verified
        else Section("✗ Not verified", problems),
        *_copies("Copies that this purge did not touch", receipt.copies),
        *(removed_cache_sections(receipt) if receipt.caches else ()),
    ]


def _sources(title: str, sources: Iterable[Source | StoredSource]) -> Section:
    rows = (
        (source.label, byte_size(source.size), (source.sha256 or "")[:SHORT_DIGEST]) for source in sources
    )
    return table(title, ("Source", ">Size", "SHA-256"), rows)


def _copies(title: str, copies: Sequence[RemainingCopy]) -> list[Section]:
    lines = tuple(dict.fromkeys(f"{copy.where} ({copy.kind})" for copy in copies))
    return [Section(title, lines)] if lines else []


# What `run` reports.


class RunReport(Document, kw_only=True):
    exit_code: int
    source: StoredSource | None
    """Null if the output was short, or could not be stored. It is then in `stdout` and `stderr`."""
    record: str
    hits: tuple[SearchHit, ...]
    stdout: str
    stderr: str
    warning: str | None


def run_record(run: CommandRun, found: Reply | None, project: Path | None) -> str:
    """What stands in for a long output. `project` is named in the hint if a command would not find it."""
    if not (source := run.source):
        return ""
    lines = [f"Exit {run.exit_code}. {replies.source_record(source)}"]
    if run.earlier:
        lines.append(f"The earlier output is kept as {run.earlier}")
    if found:
        lines.append(found.text)
    if not found or not found.hits:
        where = f" --project {shlex.quote(str(project))}" if project else ""
        search = replies.command(f"search{where}", source.label, "--source")
        get = replies.command(f"get{where}", f"{source.label}:1-{min(source.lines or 1, 40)}")
        lines += [run.summary, f"More: {search} WORDS, or {get}"]
    return "\n".join(lines)
