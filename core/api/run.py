"""Running a command, and keeping its long output out of the window.

Most output is short, so what stores and searches it is imported only when it is needed.
"""

import os
from collections.abc import Sequence

from msgspec import convert

from ctxtop.core.api.visibility import check_command, refuse_agent_sharing, visible_stores
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project
from ctxtop.core.integrations.run import STDERR, STDOUT, PassOn, run_command
from ctxtop.core.search.matcher import Query
from ctxtop.core.views.search import search_hit
from ctxtop.core.views.sources import RunReport, StoredSource, run_record

__all__ = ["STDOUT", "RunReport", "run"]


def run(
    command: Sequence[str],
    project: str | os.PathLike[str] | None = None,
    *,
    find: str | None = None,
    source: str | None = None,
    keep: str | None = None,
    share: bool = False,
    pass_on: PassOn | None = None,
) -> RunReport:
    """Runs a command with no shell. Long output is stored under the label `source`, and summed up.

    With `find`, the record has that query's slices in place of the summary. Output that is not stored
    goes to `pass_on` if it is given, and else into the report. With `share`, output of any length is
    stored, and the project's agents may search it.
    """
    if not command:
        raise CtxtopError("Give a command to run: ctxtop run -- CMD...")
    # Bad arguments are refused before the command has any effect.
    query = None if find is None else Query(find)
    seconds = None
    if keep is not None:
        from ctxtop.core.search.store.ingest import parse_keep

        seconds = parse_keep(keep)
    if share:
        refuse_agent_sharing()
    folder = find_project(project)
    check_command(command, folder)
    store = visible_stores(folder, to_read=False)[0]
    passed = {STDOUT: bytearray(), STDERR: bytearray()}
    result = run_command(
        store,
        command,
        pass_on or (lambda stream, data: passed[stream].extend(data)),
        label=source,
        keep=seconds,
        store_short=share,
    )
    sharing_notes = []
    if share and result.source:
        from ctxtop.core.api.share import share_stored
        from ctxtop.core.views.sharing import sharing_lines

        sharing_notes = sharing_lines(share_stored(store, [result.source]))
    found = None
    if query and result.source:
        from ctxtop.core.search.index.engine import Index

        pinned = f"{result.source.label}@{result.source.sha256}"
        found = Index([store]).search(query.text, sources=[pinned], refresh=False)
    return RunReport(
        exit_code=result.exit_code,
        source=convert(result.source, StoredSource | None, from_attributes=True),
        record="\n".join([run_record(result, found, None if project is None else folder), *sharing_notes]),
        hits=tuple(map(search_hit, found.hits)) if found else (),
        stdout=passed[STDOUT].decode(errors="replace"),
        stderr=passed[STDERR].decode(errors="replace"),
        warning=result.warning,
    )
