"""The three tools that an agent gets. Their definitions ride on every call, so they are kept short."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from ctxtop.core.base.decoding import clean
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.text import byte_size, one_line, plural
from ctxtop.core.integrations.access import Access
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.index import replies
from ctxtop.core.search.index.search import DEFAULT_LIMIT
from ctxtop.core.search.store import addresses, catalog
from ctxtop.core.search.store.catalog import SHORT_DIGEST, SourceRow
from ctxtop.core.search.store.database import reading
from ctxtop.core.search.store.ingest import index_paths
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.walk import Skipped, walk

PAGE_BYTES = 12_000
RESOURCE_BYTES = 16_000_000
MOST_HITS = 20
SCHEME = "ctxtop:///"

_TEXT = {"type": "string"}
_CUT_CHARACTER = "\ufffd" + "".join(map(chr, range(0xDC80, 0xDD00)))


def _definition(name: str, description: str, hints: dict[str, bool], **inputs: Any) -> dict[str, Any]:
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": inputs, "required": [next(iter(inputs))]},
        "outputSchema": {"type": "object", "properties": {"text": _TEXT}},
        "annotations": hints,
    }


DEFINITIONS = [
    _definition(
        "index",
        "Store a large project file or folder to search it without reading it whole.",
        {"destructiveHint": False, "openWorldHint": False},
        path=_TEXT,
    ),
    _definition(
        "search",
        "Find plain words in stored files and results lost to compaction.",
        {"readOnlyHint": True},
        query=_TEXT,
        source=_TEXT,
        limit={"type": "integer"},
    ),
    _definition("get", "Fetch stored text, e.g. app.log:10-40.", {"readOnlyHint": True}, address=_TEXT),
]


class Link(NamedTuple):
    name: str
    uri: str


class ToolReply(NamedTuple):
    text: str
    links: tuple[Link, ...] = ()


class Tools:
    """One project's tools. The permission rules are read anew for each call."""

    def __init__(self, project: Path, folder: Path | None = None) -> None:
        """`folder` is where the agent runs, if that is below the project."""
        self._project = project
        self._folder = folder if folder and folder.is_relative_to(project) else project
        self._store = Store.of(project)

    def call(self, name: str, arguments: dict[str, Any], cancelled: IsCancelled | None = None) -> ToolReply:
        given = _checked(name, arguments)
        if name == "index":
            return self.index(given["path"], cancelled)
        return self.get(**given) if name == "get" else self.search(**given, cancelled=cancelled)

    def index(self, path: str, cancelled: IsCancelled | None = None) -> ToolReply:
        choices = [folder / os.path.expanduser(path) for folder in (self._folder, self._project)]
        root = next(filter(os.path.lexists, choices), choices[0])
        real = Path(os.path.realpath(root))
        if not real.is_relative_to(self._project):
            raise CtxtopError(f"{path} is outside the project, {self._project}.")
        if not os.path.exists(real):
            raise CtxtopError(f"{path}: no such file or folder.")
        access = self._access()
        files, skipped = [], Counter[str]()
        for found in walk(real, self._store.path.parents[1].resolve()) if real.is_dir() else [real]:
            if isinstance(found, Skipped):
                skipped[found.reason] += 1
            elif reason := access.refusal(found) or access.ban(root / found.relative_to(real)):
                skipped[reason] += 1
            else:
                files.append(found)
        report = index_paths(self._store, files, cancelled=cancelled)
        skipped.update(each.reason for each in report.skipped)
        sources = [each.source for each in report.indexed]
        if not sources:
            raise CtxtopError(f"{path} was not stored: {'; '.join(skipped) or 'it holds no files'}.")
        if not real.is_dir():
            link = _link(sources[0].label, sources[0].sha256)
            return ToolReply(f"{replies.source_record(sources[0])}\nMore: search, or get LABEL:1-40", (link,))
        lines = [f"Stored {plural(len(sources), 'file')}, {byte_size(sum(each.size for each in sources))}"]
        lines += [f"Skipped {count:,}: {reason}" for reason, count in skipped.most_common(5)]
        largest = max(sources, key=lambda source: source.size)
        return ToolReply("\n".join(lines), (_link(largest.label, largest.sha256),))

    def search(
        self,
        query: str,
        source: str | None = None,
        limit: int = DEFAULT_LIMIT,
        cancelled: IsCancelled | None = None,
    ) -> ToolReply:
        if not 1 <= limit <= MOST_HITS:
            raise CtxtopError(f"limit must be from 1 to {MOST_HITS}.")
        access = self._access()
        reply = self._store.search(query, source=source or None, limit=limit, cancelled=cancelled)
        hits = self._permitted(reply.hits, access)
        notes, matched = reply.notes, reply.matched_chunks or 0
        if len(hits) < len(reply.hits):  # Look further down, for hits that the withheld ones pushed out.
            reply = self._store.search(
                query, source=source or None, limit=200, log=False, cancelled=cancelled
            )
            hits = self._permitted(reply.hits, access)
            notes, matched, hits = ("Files that you may not read were left out.",), len(hits), hits[:limit]
        more = matched > len(hits) == limit < MOST_HITS
        text = replies.search_record(reply.query, hits, matched, more, notes, as_tool=True)
        return ToolReply(text, tuple(dict.fromkeys(_link(hit.source, hit.sha256) for hit in hits)))

    def get(self, address: str) -> ToolReply:
        """At most a page, so that fetching cannot undo the saving by accident."""
        entry, start, end = self._resolve(address)
        name = entry.pinned
        stop = min(end, start + PAGE_BYTES)
        text = entry.encoding.decode(self._store.get(f"{name}:b{start}-{stop}")) if stop > start else ""
        rest = ""
        if stop < end:
            # End on a line. In one endless line, step back over a character that may have been cut.
            text = text[: text.rfind("\n") + 1] or text.rstrip(_CUT_CHARACTER) or text
            stop = start + entry.encoding.size(text)
            rest = f"\nCut here, {byte_size(end - stop)} before the end. More: get {entry.name}:b{stop}-{end}"
        head = f"[{one_line(address, 1100)} | sha256 {entry.sha256[:8]}]"
        return ToolReply(f"{head}\n{clean(text)}{rest}", (_link(entry.name, entry.sha256),))

    def resource(self, uri: str) -> str:
        """The whole text behind a link."""
        if not uri.startswith(SCHEME):
            raise CtxtopError(f"{uri} is not one of ctxtop's links.")
        address = unquote(uri.removeprefix(SCHEME))
        _, start, end = self._resolve(address)
        if end - start > RESOURCE_BYTES:
            raise CtxtopError(f"That is {byte_size(end - start)}. Add a range of lines: {uri}:1-1000")
        return "".join(self._store.stream_text(address))

    def _access(self) -> Access:
        return Access(self._project, self._folder)

    def _resolve(self, address: str) -> tuple[SourceRow, int, int]:
        with reading(self._store.path) as db:
            entry, start, end = addresses.resolve(db, address)
        if ban := _ban(entry, self._access()):
            raise CtxtopError(f"{entry.name} is withheld: {ban}.")
        return entry, start, end

    def _permitted(self, hits: tuple[Hit, ...], access: Access) -> list[Hit]:
        """The person may have indexed files that the agent is not allowed to read."""
        with reading(self._store.path) as db:
            names = {hit.source for hit in hits}
            banned = {name for name in names if any(_ban(each, access) for each in catalog.named(db, name))}
        return [hit for hit in hits if hit.source not in banned]


def _ban(entry: SourceRow, access: Access) -> str | None:
    return access.ban(os.fsdecode(entry.file_path)) if entry.file_path else None


def _pinned(name: str, sha256: str | None) -> str:
    """An address that still means this content after its label has moved on."""
    digest = f"@{(sha256 or '')[:SHORT_DIGEST]}"
    return name.removesuffix(digest) + digest


def _link(name: str, sha256: str | None) -> Link:
    return Link(name, SCHEME + quote(name if sha256 is None else _pinned(name, sha256), safe="@"))


def _checked(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    schema = next((each["inputSchema"] for each in DEFINITIONS if each["name"] == name), None)
    if schema is None:
        raise CtxtopError(f"There is no tool called {name}. There are index, search and get.")
    given = {key: value for key, value in arguments.items() if value is not None}
    if given.keys() - schema["properties"].keys() or schema["required"][0] not in given:
        raise CtxtopError(f"{name} takes {', '.join(schema['properties'])}, and needs the first.")
    for key, value in given.items():
        if schema["properties"][key] != _TEXT:
            if type(value) is not int:
                raise CtxtopError(f"{key} must be a whole number.")
        elif not isinstance(value, str) or "\0" in value or len(value) > 10_000:
            raise CtxtopError(f"{key} must be text, of at most 10,000 characters.")
    return given
