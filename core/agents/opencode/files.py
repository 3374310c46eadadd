"""Finding OpenCode's sessions, and describing one without reading it."""

import os
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.agents.containers import is_database
from ctxtop.core.agents.opencode import tables
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Listing, Location


def locations(folder: Path) -> Iterator[Location]:
    """The sessions of every database that can be read. Then raises for one that cannot."""
    paths = sorted(folder.glob("opencode*.db"))  # Each release channel has its own.
    if (moved := os.environ.get("OPENCODE_DB")) and (folder / moved).is_file():
        paths.append(folder / moved)
    problems = []
    for path in dict.fromkeys(paths):
        try:
            yield from (Location(path, row.id) for row in tables.sessions(path))
        except (CtxtopError, OSError) as error:
            problems.append(error)
    if problems:
        raise problems[0]


def glance(location: Location, agent: str) -> Listing:
    path = location.path
    if not is_database(path):
        return Listing(path.stem, agent, location, path.stat().st_mtime)
    sessions = tables.overview(path, tables.version(path))
    own = (id for id, (row, *_) in sessions.items() if not row.parent_id)
    if (thread := location.thread or next(own, "")) not in sessions:
        raise CtxtopError(f"{path} has no session {thread}.")
    row, model, prompt_tokens = sessions[thread]
    return Listing(
        row.id,
        agent,
        location,
        modified=row.updated / 1000,
        cwd=row.directory,
        title=row.title,
        model=model,
        prompt_tokens=prompt_tokens,
        is_subagent=bool(row.parent_id),
    )
