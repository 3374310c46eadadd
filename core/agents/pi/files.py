"""Finding Pi's session files, and what the ends of one say."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ctxtop.core.agents.pi.settings import project_session_folders, session_folders
from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.agents.reading.lines import decode_line, first_lines, last_lines
from ctxtop.core.agents.reading.reader import provider_usage
from ctxtop.core.agents.session_files import files_under
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Listing, Location

_HEAD_LINES = 20


class _ListedUsage(Struct, rename="camel", gc=False):
    input: int | None = 0
    cache_read: int | None = 0
    cache_write: int | None = 0


class _ListedMessage(Struct, rename="camel", gc=False):
    role: str = ""
    content: Any = None
    model: str | None = None
    usage: _ListedUsage | None = None
    stop_reason: str | None = None


class _ListedEntry(Struct, gc=False):
    type: str = ""
    id: str | None = None
    cwd: str = ""
    message: _ListedMessage | None = None


_DECODER = msgspec.json.Decoder(_ListedEntry, strict=False)


def locations() -> Iterator[Location]:
    return map(Location, files_under(session_folders(), range(2), (".jsonl",)))


def project_locations(project: Path) -> list[Location]:
    listed = session_folders()
    folders = [folder for folder in project_session_folders(project) if folder not in listed]
    found: list[Location] = []
    with contextlib.suppress(CtxtopError):
        found.extend(map(Location, files_under(folders, range(1), (".jsonl",))))
    return found


def glance(location: Location, agent: str) -> Listing:
    path = location.path
    listing = Listing(path.stem, agent, location, path.stat().st_mtime)
    for entry in _entries(first_lines(path, _HEAD_LINES)):
        if entry.type == "session":
            listing.id, listing.cwd = entry.id or listing.id, entry.cwd
        elif entry.message and entry.message.role == "user":
            listing.title = text_of(entry.message.content)[:200]
            break
    for entry in _entries(line for line in last_lines(path) if b'"usage"' in line):
        if entry.message and (prompt_tokens := _prompt_tokens(entry.message)):
            listing.model, listing.prompt_tokens = entry.message.model or "", prompt_tokens
            break
    return listing


def _entries(lines: Iterator[bytes]) -> Iterator[_ListedEntry]:
    return (entry for line in lines for entry in decode_line(line, _DECODER))


def _prompt_tokens(message: _ListedMessage) -> int:
    usage = message.usage
    if usage is None or message.role != "assistant" or message.stop_reason in ("error", "aborted"):
        return 0
    return provider_usage(usage.input or 0, 0, usage.cache_read or 0, usage.cache_write or 0).prompt
