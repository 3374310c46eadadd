"""What the person's newest sessions show of the window that their plan gives."""

import contextlib
import functools
import heapq
import itertools
import time
from pathlib import Path

import msgspec

from ctxtop.core.agents.claude_code.files import FIELD_BYTES, tail_records
from ctxtop.core.agents.claude_code.schema import RECORD
from ctxtop.core.agents.json_values import at
from ctxtop.core.agents.reading.ends import last_lines
from ctxtop.core.agents.reading.lines import decode_lines
from ctxtop.core.agents.session_files import entries_of
from ctxtop.core.base.cache_files import cache_file, read_cache, write_cache
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import stamp_of

_PROJECTS_COMPARED, _SESSIONS_COMPARED, _LINES_COMPARED = 10, 20, 2000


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
    return _recent_ends(str(projects), int(time.monotonic() // 10)) if projects.name == "projects" else []


@functools.lru_cache(4)
def _recent_ends(projects: str, _period: int) -> list[SessionEnd]:
    """Kept on disk too, for ten minutes or until a session starts, since `status` asks on every run."""
    stamps = sorted(((stamp_of(entry.path), entry.path) for entry in entries_of(projects)), reverse=True)
    newest = stamps[:_PROJECTS_COMPARED]
    file, state = cache_file("plans", projects), ascii((newest, time.time() // 600))
    with contextlib.suppress(ValueError):
        kept_state, kept = msgspec.json.decode(read_cache(file), type=tuple[str, list[SessionEnd]])
        if kept_state == state:
            return kept
    paths = [each.path for _, folder in newest for each in entries_of(folder) if each.name.endswith(".jsonl")]
    chosen = heapq.nlargest(_SESSIONS_COMPARED, paths, key=stamp_of)
    ends = [end for path in chosen if (end := _end_of(Path(path)))]
    write_cache(file, msgspec.json.encode((state, ends)))
    return ends


def _end_of(path: Path) -> SessionEnd | None:
    try:
        replies = (each for each in tail_records(path) if each.type == "assistant" and not each.is_sidechain)
        reply = next(replies, None)
        lines = itertools.islice(last_lines(path), _LINES_COMPARED)
        boundary = next((line for line in lines if b'"compact_boundary"' in line[:FIELD_BYTES]), b"")
    except (OSError, CtxtopError):
        return None
    if not reply or not reply.message or not reply.message.usage or not path.name.isprintable():
        return None
    figures = next((each.compact_metadata for each in decode_lines([boundary], RECORD)), None)
    before = size if isinstance(size := at(figures, "preTokens"), int) else 0
    return SessionEnd(
        file_name=path.name,
        model=reply.message.model or "",
        version=reply.version or "",
        largest_tokens=max(before, reply.message.usage.prompt_usage().prompt),
        compacted_at_tokens=before if at(figures, "trigger") == "auto" else 0,
    )
