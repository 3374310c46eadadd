"""What the three tools do, for one project."""

import os
import secrets
import shlex
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from msgspec.structs import replace

from ctxtop.core.agents.hooks.events import SERVER
from ctxtop.core.agents.install.integration import Caller
from ctxtop.core.base.decoding import Encoding, clean
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.masking import mask_credentials
from ctxtop.core.base.text import byte_size, one_line
from ctxtop.core.integrations.access import Access
from ctxtop.core.integrations.mcp.definitions import checked_arguments
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tools import ToolUse
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.index import replies
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.index.options import DEFAULT_LIMIT, SearchOptions
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.store import addresses, catalog, evictions
from ctxtop.core.search.store.catalog import SHORT_DIGEST, SourceRow
from ctxtop.core.search.store.ingest import index_paths
from ctxtop.core.search.store.sessions import holder
from ctxtop.core.search.store.sharing import approve_files
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.transcripts.addresses import TranscriptText
from ctxtop.core.search.transcripts.search import OwnTranscript, is_recall_address

# The text that has left a session's window, as far as that session may have it back.

# Files that the agent attached are left out: no call names them, so no rule could be applied.
_SPOKEN = (Category.USER, Category.ASSISTANT, Category.SUMMARY)
_REACH_BYTES = 4000  # How far around a slice a credential's name or its end may be.


class DroppedText:
    """Credentials come back masked, since the session may have been resumed under stricter rules."""

    def __init__(self, access: Access) -> None:
        transcript = access.caller.transcript
        self._transcript = _followed(transcript) if transcript and not access.fault else None
        self._may_recall = cache(access.may_recall)

    def search(self, query: Query, options: SearchOptions, cancelled: IsCancelled | None) -> list[Hit]:
        if self._transcript is None:
            return []
        hits = self._transcript.search(
            query, options.limit, context=options.context, skip=self._is_withheld, cancelled=cancelled
        )
        return [self._masked(hit) for hit in hits]

    def read(self, address: str) -> TranscriptText:
        if self._transcript is None:
            raise NothingFound(f"Nothing that has left this session's window has the address {address}.")
        return self._transcript.read(address, skip=self._is_withheld)

    def _masked(self, hit: Hit) -> Hit:
        found = self.read(hit.address)
        text = masked(hit.text, found.block, found.start, found.end)
        return replace(hit, text=text, title=mask_credentials(hit.title).text)

    def _is_withheld(self, block: Block) -> bool:
        if block.tool is None:
            return block.category not in _SPOKEN
        return not all(map(self._is_recallable, (block.tool, *block.tool.inner)))

    def _is_recallable(self, tool: ToolUse) -> bool:
        # What ctxtop returned is searched at its source, under the rules of today.
        if tool.server == SERVER or tool.program.startswith(SERVER):
            return False
        files = shlex.join([*(read.path for read in tool.files_read), *tool.files_written])
        return self._may_recall(f"{tool.command or tool.subject} {files}")


def masked(text: str, block: bytes, start: int, end: int) -> str:
    """`text`, which is those bytes of `block`, without its credentials."""
    before = block[max(start - _REACH_BYTES, 0) : start]
    after = block[end : end + _REACH_BYTES]
    return mask_credentials(text, before.decode(errors="replace"), after.decode(errors="replace")).text


@lru_cache(maxsize=8)
def _followed(transcript: str) -> OwnTranscript:
    return OwnTranscript(Location(Path(transcript)))


# The tools, and the limits of their replies.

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
        # Stands for the session of an agent that does not say which it is. It ends with this server.
        self._unnamed_session = f"server-{secrets.token_hex(8)}"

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
        return Access(self._project, replace(caller, session=caller.session or self._unnamed_session))

    def _index(self, caller: Caller, path: str, cancelled: IsCancelled | None) -> ToolReply:
        choices = [folder / os.path.expanduser(path) for folder in (self.folder, self._project)]
        given = next(filter(os.path.lexists, choices), choices[0])
        real = Path(os.path.realpath(given))
        if not real.is_relative_to(self._project):
            raise CtxtopError(f"{path} is outside the project, {self._project}.")
        if not os.path.exists(real):
            raise CtxtopError(f"{path}: no such file or folder.")
        access = self._access(caller)
        if reason := access.refusal(given):
            raise CtxtopError(f"{path} was not stored: {reason}.")
        if real.is_dir():
            # The person who approves the call must see each file, since ctxtop cannot know every rule.
            raise CtxtopError(
                f"{path} is a folder. Index one file at a time, "
                "or ask the user to run `ctxtop index --share` on it."
            )
        store = access.stores(refresh=False)[0]
        report = index_paths(store, [real], cancelled=cancelled)
        if not report.indexed:
            raise CtxtopError(f"{path} was not stored: {report.skipped[0].reason}.")
        source = report.indexed[0].source
        approve_files(store, [source])
        text = f"{replies.source_record(source)}\nMore: search, or get LABEL:1-40"
        return ToolReply(text, (_link(source.label, source.sha256),))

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
        options = SearchOptions(limit, context, most_bytes=SEARCH_BYTES)
        sources = [source] if source else []
        dropped = DroppedText(access)
        found = Index(access.stores()).search_many(
            queries,
            options,
            sources=sources,
            also=None if source else lambda query, asked: dropped.search(query, asked, cancelled),
            cancelled=cancelled,
        )
        found = [replace(reply, more=reply.more and limit < MOST_HITS) for reply in found]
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
    if catalog.file_state(entry) == "changed":
        facts.append("the file has grown since")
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


def _resolve(access: Access, address: str) -> tuple[Store, SourceRow, int, int]:
    store = holder(access.stores(), address)
    with store.reading() as db:
        return store, *addresses.resolve(db, address)


def _link(name: str, sha256: str | None) -> SourceLink:
    """A link that never leads to other content, even after its label has moved on."""
    digest = f"@{sha256[:SHORT_DIGEST]}" if sha256 else ""
    return SourceLink(name, SCHEME + quote(name.removesuffix(digest) + digest, safe="@"))
