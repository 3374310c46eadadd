"""Finding the sessions that a command names, and analysing each without keeping it."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from ctxtop.core.agents.discovery.caching import Derived, SessionCache, derive
from ctxtop.core.agents.discovery.finding import find_session
from ctxtop.core.agents.registry import agent_for
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job, in_parallel
from ctxtop.core.model.catalogue import catalogue_stamp
from ctxtop.core.model.listing import Listing, Location

if TYPE_CHECKING:
    from ctxtop.core.session.session import Session

Result = TypeVar("Result")

LINES_SUFFIXES = (".jsonl", ".jsonl.zst")
_SUFFIXES = (".json", *LINES_SUFFIXES)


class Analysis(NamedTuple, Generic[Result]):
    """Work to do on each of many sessions. Its results are cached, so they must hold no text of a session."""

    name: str
    """Tells its results from others in the cache."""
    doing: str
    """What the progress line says."""
    analyse: Callable[["Session"], Result]
    """It goes to worker processes, so it is a module's function or a `functools.partial` of one."""
    result_type: Any
    """What `analyse` returns, as a type that msgspec can decode."""
    options: object = None
    """The arguments and overrides that `analyse` was given. The files that it reads are noted unasked."""

    def cache(self) -> SessionCache[Result]:
        return SessionCache(self.name, self.result_type, (self.options, catalogue_stamp()))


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
    runs: list[Listing] = []
    others: list[tuple[Path, str]] = []
    for parent, subfolders, files in os.walk(folder):
        stems = set()
        for name in sorted(name for name in files if name.lower().endswith(suffixes)):
            job.step(f"Finding runs in {folder.name}", len(runs))
            path = Path(parent, name)
            try:
                listing = agent_for(path).peek(Location(path))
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
    analysis: Analysis[Result], locations: Sequence[Location], job: Job
) -> Iterator[Result | str]:
    """Each session's result in order, or why it could not be read.

    Only the sessions whose result is not cached are read, on every core where that is quicker.
    """
    locations = _distinct(locations)
    with analysis.cache() as cache:
        cached = cache.get_many(locations)
        unread = [location for location in locations if location not in cached]
        work = functools.partial(_analysed, analysis.analyse)
        fresh = in_parallel(work, unread, analysis.doing, job.progress, job.cancelled)
        for location in locations:
            job.check()
            if location in cached:
                yield cached.pop(location)
                continue
            derived = next(fresh)
            if isinstance(derived, str):
                yield derived
            else:
                cache.add(location, derived)
                yield derived.result


def _distinct(locations: Sequence[Location]) -> list[Location]:
    """A session counts once, even if it was named by two paths, as through a link."""
    real_folder = functools.cache(os.path.realpath)  # Many sessions share a folder.
    found: dict[tuple[str, str], Location] = {}
    for location in locations:
        folder, name = os.path.split(location.path)
        is_link = os.path.islink(location.path)
        real_path = os.path.realpath(location.path) if is_link else os.path.join(real_folder(folder), name)
        found.setdefault((real_path, location.thread), location)
    return list(found.values())


def _analysed(analyse: Callable[["Session"], Result], location: Location) -> Derived[Result] | str:
    # A run that finds everything cached needs no reader.
    from ctxtop.core.session.session import load_session

    try:
        return derive(lambda location: analyse(load_session(location)), location)
    except (CtxtopError, OSError) as error:
        return str(error) if str(location.path) in str(error) else f"{location}: {error}"
