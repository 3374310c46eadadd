"""The hook's slow work: storing a large file in place of a read, and results before a compaction."""

import os
import time
from functools import cache
from pathlib import Path

from ctxtop.core.base.paths import find_project
from ctxtop.core.integrations.access import Access
from ctxtop.core.integrations.hook.hook import SEARCH_TOOL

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

    from ctxtop.core.integrations.install.plan import has_server, own_command
    from ctxtop.core.search.index.replies import source_record
    from ctxtop.core.search.store.ingest import index_paths
    from ctxtop.core.search.store.store import Store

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
    from ctxtop.core.integrations.savings import is_ours, is_stopped_read
    from ctxtop.core.model.records import Location
    from ctxtop.core.search.store.store import Store
    from ctxtop.core.search.transcripts.indexing import index_results
    from ctxtop.core.session.session import load_session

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
