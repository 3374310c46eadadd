"""What the person's newest sessions show of the window that their plan gives."""

import functools
import heapq
import itertools
import time
from pathlib import Path

import msgspec

from ctxtop.core.agents.claude_code.schema import RECORD
from ctxtop.core.agents.json_values import at
from ctxtop.core.agents.reading.ends import last_lines, lines_with
from ctxtop.core.agents.reading.lines import decode_lines
from ctxtop.core.agents.session_files import entries_of
from ctxtop.core.base.cache import Cache
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import file_stamp

_PROJECTS_COMPARED = 10
_SESSIONS_COMPARED = 20
_LINES_COMPARED = 2000
_TYPE_FIELD_BYTES = 1024  # A record's type is this near its start.
_IN_MEMORY_SECONDS = 10
_CACHED_SECONDS = 600


class SessionEnd(msgspec.Struct):
    """What the end of a transcript shows of its window."""

    file_name: str
    model: str
    version: str
    largest_tokens: int
    """The last prompt, or the size before a late compaction if that is larger."""
    compacted_at_tokens: int
    """0 unless that compaction was automatic."""


def ends_of_recent_sessions(transcript: Path) -> list[SessionEnd]:
    """Of the newest sessions in the transcript's config folder, newest first.

    Nothing for a transcript that is not where Claude Code keeps them, since it may be anybody's.
    """
    projects = transcript.parent.parent
    if projects.name != "projects":
        return []
    return _cached_ends(str(projects), int(time.monotonic() // _IN_MEMORY_SECONDS))


@functools.lru_cache(4)
def _cached_ends(projects: str, _period: int) -> list[SessionEnd]:
    """`status` asks on every run, so the answer stands until a session starts or some minutes pass."""
    stamps = {entry.path: file_stamp(entry.path) for entry in entries_of(projects)}
    folders = heapq.nlargest(_PROJECTS_COMPARED, stamps, key=stamps.__getitem__)
    state = ascii(([stamps[folder] for folder in folders], time.time() // _CACHED_SECONDS))
    cache = Cache("plans")
    if saved := cache.get(projects, state):
        return msgspec.json.decode(saved, type=list[SessionEnd])
    paths = [file.path for folder in folders for file in entries_of(folder) if file.name.endswith(".jsonl")]
    newest = heapq.nlargest(_SESSIONS_COMPARED, paths, key=file_stamp)
    ends = [end for path in newest if (end := _end_of(Path(path)))]
    cache.put(projects, state, msgspec.json.encode(ends))
    return ends


def _end_of(path: Path) -> SessionEnd | None:
    try:
        records = decode_lines(lines_with(b'"usage"', path), RECORD)
        replies = (record for record in records if record.type == "assistant" and not record.is_sidechain)
        reply = next(replies, None)
        lines = itertools.islice(last_lines(path), _LINES_COMPARED)
        boundary = next((line for line in lines if b'"compact_boundary"' in line[:_TYPE_FIELD_BYTES]), b"")
    except (OSError, CtxtopError):
        return None
    if not reply or not reply.message or not reply.message.usage or not path.name.isprintable():
        return None
    figures = next((record.compact_metadata for record in decode_lines([boundary], RECORD)), None)
    stated_size = at(figures, "preTokens")
    before = stated_size if isinstance(stated_size, int) else 0
    return SessionEnd(
        file_name=path.name,
        model=reply.message.model or "",
        version=reply.version or "",
        largest_tokens=max(before, reply.message.usage.prompt_usage().prompt),
        compacted_at_tokens=before if at(figures, "trigger") == "auto" else 0,
    )
