"""The hook's slow work: storing a large file in place of a read, and results before a compaction."""

import os
import time
from functools import cache
from pathlib import Path

from ctxtop.core.agent.access import Access
from ctxtop.core.agent.hook import SEARCH_TOOL
from ctxtop.core.places import find_project

# The agent waits while we index. Past these it is better served by its own read.
LARGEST_BYTES = 250_000_000
_PATIENCE_SECONDS = 25
# Claude Code writes its transcript in timed batches, and calls the hook before the last one is on disk.
_FLUSH_SECONDS = 0.3


def keep_out(path: str, cwd: str | None) -> str:
    """Store the file and return what the model is told instead. Nothing if it must not be stored."""
    access = _access(cwd)
    # Claude Code checks a link's target only after the hook, by rules that may be on its command line.
    if os.path.getsize(path) > LARGEST_BYTES or access.is_linked(path) or access.refusal(path):
        return ""
    import shlex
    import shutil

    from ctxtop.core.agent.setup import has_server, own_command
    from ctxtop.core.index.ingest import index_paths
    from ctxtop.core.index.records import source_record
    from ctxtop.core.index.store import Store

    deadline = time.monotonic() + _PATIENCE_SECONDS
    store = Store.of(find_project(start=access.folder))
    report = index_paths(store, [path], cancelled=lambda: time.monotonic() > deadline)
    if not report.indexed:
        return ""
    program = "ctxtop" if shutil.which("ctxtop") else shlex.join(own_command())
    how = SEARCH_TOOL if has_server(access.folder) else f"`{program} search WORDS`"
    return (
        f"{source_record(report.indexed[0].source)}\n"
        f"Too large to show whole. Search it with {how}. "
        "To see lines or to edit it, Read with offset and limit."
    )


def keep_results(transcript: str, cwd: str | None) -> None:
    """Store the tool results that are in the window, so that a search finds them after the compaction."""
    from ctxtop.core.agent.savings import is_ours, is_stopped_read
    from ctxtop.core.index.store import Store
    from ctxtop.core.recall.indexing import index_results
    from ctxtop.core.session import load_session
    from ctxtop.core.transcripts.records import Location

    access = _access(cwd)
    time.sleep(_FLUSH_SECONDS)
    session = load_session(Location(Path(transcript).expanduser()))
    blocks = [
        block for block in session.reader.tip.window() if not (is_ours(block) or is_stopped_read(block))
    ]

    @cache
    def private(word: str) -> bool:
        path = access.folder / os.path.expanduser(word)
        return ("." in word or "/" in word or os.path.lexists(path)) and bool(access.ban(path))

    index_results(Store.of(find_project(start=access.folder)), session, blocks, private=private)


def _access(cwd: str | None) -> Access:
    """The session's first folder decides the project, as it does for the MCP server."""
    here = Path(cwd or ".").absolute()
    return Access(Path(os.environ.get("CLAUDE_PROJECT_DIR") or find_project(start=here)), here)
