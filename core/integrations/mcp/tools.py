"""What the three tools do, for one project."""

import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from msgspec.structs import replace

from ctxtop.core.agents.integration import Caller
from ctxtop.core.base.decoding import Encoding, clean
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.text import byte_size, one_line, plural
from ctxtop.core.integrations.access import Access
from ctxtop.core.integrations.mcp.definitions import checked_arguments
from ctxtop.core.integrations.mcp.dropped import DroppedText, masked
from ctxtop.core.search.engine import Reply
from ctxtop.core.search.index import replies
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.index.options import DEFAULT_LIMIT, SearchOptions
from ctxtop.core.search.store import addresses, catalog, evictions
from ctxtop.core.search.store.catalog import SHORT_DIGEST, SourceRow
from ctxtop.core.search.store.ingest import index_paths
from ctxtop.core.search.store.sessions import holder
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.transcripts.recall import is_recall_address

PAGE_BYTES = 12_000
# Of a search's hits. Claude Code rejects a reply of over 25,000 tokens, and a token is at least a byte.
SEARCH_BYTES = 20_000
_LONGEST_REPLY_BYTES = 24_000
RESOURCE_BYTES = 16_000_000
MOST_HITS = 20
MOST_CONTEXT_LINES = 50
SCHEME = "ctxtop:///"

_CUT_CHARACTER = "\ufffd" + "".join(map(chr, range(0xDC80, 0xDD00)))


class SourceLink(NamedTuple):
    name: str
    uri: str


class ToolReply(NamedTuple):
    text: str
    links: tuple[SourceLink, ...] = ()


class Tools:
    """One project's tools. The caller's permission rules are read anew for each call."""

    def __init__(self, project: Path, folder: Path | None = None) -> None:
        """`folder` is where the agent runs, if that is below the project."""
        self._project = project
        self.folder = folder if folder and folder.is_relative_to(project) else project
        self._indexed: defaultdict[str, set[str]] = defaultdict(set)  # By session.

    def call(
        self, name: str, arguments: dict[str, Any], caller: Caller, cancelled: IsCancelled | None = None
    ) -> ToolReply:
        given = checked_arguments(name, arguments)
        if name == "index":
            return self._index(caller, given["path"], cancelled)
        if caller.session and (label := given.get("address") or given.get("source")):
            _refuse_lost(caller.session, label)
        if name == "get":
            get = _get_dropped if is_recall_address(given["address"]) else _get_stored
            return get(self._access(caller), given["address"])
        return self._search(self._access(caller), **given, cancelled=cancelled)

    def resource(self, uri: str) -> str:
        """The whole text behind a link."""
        if not uri.startswith(SCHEME):
            raise CtxtopError(f"{uri} is not one of ctxtop's links.")
        address = unquote(uri.removeprefix(SCHEME))
        store, _, start, end = _resolve(self._access(Caller(cwd=str(self.folder))), address)
        if end - start > RESOURCE_BYTES:
            raise CtxtopError(f"That is {byte_size(end - start)}. Add a range of lines: {uri}:1-1000")
        return "".join(store.stream_text(address))

    def _access(self, caller: Caller) -> Access:
        return Access(self._project, caller, self._indexed[caller.session].__contains__)

    def _index(self, caller: Caller, path: str, cancelled: IsCancelled | None) -> ToolReply:
        choices = [folder / os.path.expanduser(path) for folder in (self.folder, self._project)]
        given = next(filter(os.path.lexists, choices), choices[0])
        real = Path(os.path.realpath(given))
        if not real.is_relative_to(self._project):
            raise CtxtopError(f"{path} is outside the project, {self._project}.")
        if not os.path.exists(real):
            raise CtxtopError(f"{path}: no such file or folder.")
        access = Access(self._project, caller, lambda each: each == str(real))
        if reason := access.fault or access.ban(given):
            raise CtxtopError(f"{path} was not stored: {reason}.")
        if access.unseen and real.is_dir():
            # The person who approves the call must see each file that ctxtop cannot judge.
            raise CtxtopError(f"{path} was not stored: {access.unseen}. Index one file at a time.")
        report = index_paths(access.stores()[0], [real], cancelled=cancelled)
        skipped = Counter(each.reason for each in report.skipped)
        sources = [each.source for each in report.indexed]
        if not sources:
            raise CtxtopError(f"{path} was not stored: {'; '.join(skipped) or 'it holds no files'}.")
        largest = max(sources, key=lambda source: source.size)
        if real.is_dir():
            size = byte_size(sum(each.size for each in sources))
            lines = [f"Stored {plural(len(sources), 'file')}, {size}"]
            lines += [f"Skipped {count:,}: {reason}" for reason, count in skipped.most_common(5)]
        else:
            self._indexed[caller.session].add(str(real))
            lines = [replies.source_record(largest), "More: search, or get LABEL:1-40"]
        return ToolReply("\n".join(lines), (_link(largest.label, largest.sha256),))

    def _search(
        self,
        access: Access,
        queries: list[str],
        source: str = "",
        limit: int = DEFAULT_LIMIT,
        context: int = 0,
        cancelled: IsCancelled | None = None,
    ) -> ToolReply:
        if not 1 <= limit <= MOST_HITS:
            raise CtxtopError(f"limit must be from 1 to {MOST_HITS}.")
        if not 0 <= context <= MOST_CONTEXT_LINES:
            raise CtxtopError(f"context must be from 0 to {MOST_CONTEXT_LINES}.")
        options, sources = SearchOptions(limit, context, most_bytes=SEARCH_BYTES), [source] if source else []
        dropped = DroppedText(access)
        found = Index(access.stores()).search_many(
            queries,
            options,
            sources=sources,
            also=None if source else lambda query, asked: dropped.search(query, asked, cancelled),
            cancelled=cancelled,
        )
        found = [_for_agent(reply, access, limit) for reply in found]
        hits = (hit for reply in found for hit in reply.hits)
        links = dict.fromkeys(_link(hit.source, hit.sha256) for hit in hits)
        return ToolReply(_capped(replies.reply_records(found, as_tool=True)), tuple(links))


def _capped(reply: str) -> str:
    """For what no lower limit shortens, such as notes that repeat the words of very long queries."""
    data = reply.encode(errors="replace")
    if len(data) <= _LONGEST_REPLY_BYTES:
        return reply
    start = data[:SEARCH_BYTES].decode(errors="ignore")
    return f"{start}\nCut here, so later queries may have no answer. Send fewer or shorter ones."


def _refuse_lost(session: str, name: str) -> None:
    """Says what became of a kept-out result, whose record in the window still gives its label."""
    label = addresses.name_in(name)
    if reason := evictions.of_session(session).get(label):
        raise NothingFound(f"{label} is no longer stored ({reason}). {evictions.ADVICE}")


def _get_stored(access: Access, address: str) -> ToolReply:
    store, entry, start, end = _resolve(access, address)
    data = store.get(f"{entry.pinned}:b{start}-{min(end, start + PAGE_BYTES)}") if end > start else b""
    text, stop = _page(data, entry.encoding, start, end)
    facts = [one_line(address, 1100), f"sha256 {entry.sha256[:8]}"]
    if entry.superseded or catalog.file_state(entry) in ("changed", "gone"):
        facts.append("old text: the file has changed or gone since")
    reply = f"[{' | '.join(facts)}]\n{clean(text)}{_rest(entry.name, stop, end)}"
    return ToolReply(reply, (_link(entry.name, entry.sha256),))


def _get_dropped(access: Access, address: str) -> ToolReply:
    block, _, start, end = DroppedText(access).read(address)
    text, stop = _page(block[start : min(end, start + PAGE_BYTES)], Encoding(), start, end)
    rest = _rest(address.partition(":")[0], stop, end)
    return ToolReply(f"[{one_line(address)}]\n{masked(text, block, start, stop)}{rest}")


def _page(data: bytes, encoding: Encoding, start: int, end: int) -> tuple[str, int]:
    """The first page of a range, and where it stops. A page keeps a fetch from undoing the saving."""
    text = encoding.decode(data)
    if start + len(data) >= end:
        return text, end
    # End on a line. In one endless line, step back over a character that may have been cut.
    text = text[: text.rfind("\n") + 1] or text.rstrip(_CUT_CHARACTER) or text
    return text, start + encoding.size(text)


def _rest(name: str, stop: int, end: int) -> str:
    if stop >= end:
        return ""
    return f"\nCut here, {byte_size(end - stop)} before the end. More: get {name}:b{stop}-{end}"


def _for_agent(reply: Reply, access: Access, limit: int) -> Reply:
    notes = reply.notes
    if access.unseen and not reply.hits:
        notes += (f"Only files that this session indexed were searched, because {access.unseen}.",)
    return replace(reply, notes=notes, more=reply.more and limit < MOST_HITS)


def _resolve(access: Access, address: str) -> tuple[Store, SourceRow, int, int]:
    store = holder(access.stores(), address)
    with store.reading() as db:
        return store, *addresses.resolve(db, address)


def _link(name: str, sha256: str | None) -> SourceLink:
    """A link that still means this content after its label has moved on."""
    digest = f"@{sha256[:SHORT_DIGEST]}" if sha256 else ""
    return SourceLink(name, SCHEME + quote(name.removesuffix(digest) + digest, safe="@"))
