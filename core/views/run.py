"""What `run` reports."""

import shlex
from pathlib import Path

from ctxtop.core.base.document import Document
from ctxtop.core.integrations.run.capture import CommandRun
from ctxtop.core.search.engine import Reply
from ctxtop.core.search.index import replies
from ctxtop.core.views.search import SearchHit
from ctxtop.core.views.sources import StoredSource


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
