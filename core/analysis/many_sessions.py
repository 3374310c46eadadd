"""Finding the sessions that a command names, and analysing each without keeping it."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from ctxtop.core.agents.discovery import find_session
from ctxtop.core.agents.registry import agent_for
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.workers import in_parallel
from ctxtop.core.model.listing import Listing, Location
from ctxtop.core.session.session import Session, load_session

Result = TypeVar("Result")

LINES_SUFFIXES = (".jsonl", ".jsonl.zst")
_SUFFIXES = (".json", *LINES_SUFFIXES)


def sessions_named(name: str | Path, project: Path) -> list[Location]:
    """The session with that path or id prefix, or all the sessions under that folder."""
    if not (folder := Path(name).expanduser()).is_dir():
        return [find_session(str(name), project)]
    listings, _ = transcripts_in(folder.absolute(), Job())
    return [listing.location for listing in listings]


def transcripts_in(
    folder: Path, job: Job, suffixes: tuple[str, ...] = _SUFFIXES
) -> tuple[list[Listing], list[tuple[Path, str]]]:
    """The main sessions under a folder, and each JSON Lines file that is not one, with the reason."""
    runs, others = list[Listing](), list[tuple[Path, str]]()
    for parent, subfolders, files in os.walk(folder):
        stems = set()
        for name in sorted(name for name in files if name.lower().endswith(suffixes)):
            job.step(f"Finding runs in {folder.name}", len(runs))
            path = Path(parent, name)
            try:
                listing = agent_for(path).glance(Location(path))
            except (CtxtopError, OSError) as error:
                if path.suffix.lower() != ".json":
                    others.append((path, str(error).removeprefix(f"{path} ").partition(".")[0]))
                continue
            stems.add(path.stem)
            if not listing.is_subagent and listing.location.path == path:  # Not one of its other files.
                runs.append(listing)
        # A folder named after a session holds its sub-agents.
        subfolders[:] = sorted(set(subfolders) - stems - {".git", "node_modules"})
    return runs, others


def analyse_each(
    analyse: Callable[[Session], Result], locations: Sequence[Location], doing: str, job: Job
) -> Iterator[Result | str]:
    """Each session's result, or why it could not be read. It uses every core where that is quicker."""
    work = functools.partial(_analysed, analyse)
    return in_parallel(work, _distinct(locations), doing, job.progress, job.cancelled)


def _distinct(locations: Sequence[Location]) -> list[Location]:
    """A session counts once, even if it was named by two paths, as through a link."""
    found: dict[tuple[str, str], Location] = {}
    for location in locations:
        found.setdefault((os.path.realpath(location.path), location.thread), location)
    return list(found.values())


def _analysed(analyse: Callable[[Session], Result], location: Location) -> Result | str:
    try:
        return analyse(load_session(location))
    except (CtxtopError, OSError) as error:
        return str(error) if str(location.path) in str(error) else f"{location}: {error}"
