"""Finding sessions: all of them, a project's, or the one that a person named."""

import functools
import itertools
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ctxtop.core.agents.reading.reader import Reader
from ctxtop.core.agents.registry import READERS, readers_in_use
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.paths import find_project
from ctxtop.core.model.records import Listing, Location


def list_sessions(project: Path | None = None) -> list[Listing]:
    """Newest first. With no project, everyone's."""
    found = (
        listing for reader, listing in _listings() if project is None or _belongs(reader, listing, project)
    )
    return _newest_first(found)


def sessions_here_and_elsewhere(project: Path) -> tuple[list[Listing], list[Listing]]:
    here, elsewhere = list[Listing](), list[Listing]()
    for reader, listing in _listings():
        (here if _belongs(reader, listing, project) else elsewhere).append(listing)
    return _newest_first(here), _newest_first(elsewhere)


def find_session(name: str | None, project: Path) -> Location:
    """`name` is a path or an id prefix. Without one, the project's newest session."""
    if not name:
        return _newest(project)
    for path, thread in ((name, ""), name.rpartition("#")[::2]):
        if path and os.path.exists(os.path.expanduser(path)):
            return Location(Path(path).expanduser().absolute(), thread)
    if os.sep in name or name.endswith((".json", ".jsonl", ".zst", ".db")):
        raise CtxtopError(f"{name} does not exist.")
    matches = [listing for listing in _named(name.lower()) if listing.id.lower().startswith(name.lower())]
    ids = sorted({listing.id for listing in matches})
    if len(ids) > 1 and name not in ids:
        raise CtxtopError(
            f"{len(ids)} sessions start with {name}: {', '.join(ids[:3])}. Give more of the id."
        )
    if not matches:
        raise CtxtopError(
            f"{name} is no command, file or session id. Try `ctxtop sessions --all` or `--help`."
        )
    return max(matches, key=lambda listing: (listing.id == name, listing.modified)).location


def short_ids(sessions: list[Listing]) -> dict[str, str]:
    """For each id, a start that no other shares. Ids that begin with a time need more than usual."""
    ids = sorted({listing.id for listing in sessions})
    shared = [0, *(len(os.path.commonprefix(pair)) for pair in itertools.pairwise(ids)), 0]  # noqa: RUF071
    return {id: id[: max(8, shared[place] + 1, shared[place + 1] + 1)] for place, id in enumerate(ids)}


def nothing_found(project: Path | None) -> NothingFound:
    places = "".join(f"\n  {reader.title}: {folder}" for reader in READERS for folder in reader.folders())
    wider = "`ctxtop sessions --all` lists other projects' sessions, and " if project else ""
    scope = f" for {project}" if project else ""
    return NothingFound(
        f"No sessions{scope}. Looked in:{places}\n{wider}`ctxtop demo` shows an invented one."
    )


class SessionWatch:
    """Notices sessions that start in a project, opening only files that it has not seen before."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._known = {location for reader in readers_in_use() for location in reader.locations()}

    def started(self) -> list[Listing]:
        found = []
        for reader in readers_in_use():
            for location in set(reader.locations()) - self._known:
                # A file with no call yet may not name its folder either, so look at it again next time.
                if (listing := _glance(reader, location)) and listing.prompt_tokens:
                    self._known.add(location)
                    if not listing.is_subagent and _belongs(reader, listing, self._project):
                        found.append(listing)
        return _newest_first(found)


def _newest_first(listings: Iterable[Listing]) -> list[Listing]:
    return sorted(listings, key=lambda listing: listing.modified, reverse=True)


def _glance(reader: type[Reader], location: Location) -> Listing | None:
    try:
        return reader.glance(location)
    except (OSError, CtxtopError):  # Deleted since it was listed, or not ours to read.
        return None


def _listings() -> Iterator[tuple[type[Reader], Listing]]:
    for reader in readers_in_use():
        for location in reader.locations():
            if (listing := _glance(reader, location)) and not listing.is_subagent:
                yield reader, listing


def _named(prefix: str) -> list[Listing]:
    """Most agents put the id in the file's name, which saves opening every file."""
    everything = [(reader, location) for reader in readers_in_use() for location in reader.locations()]
    likely = [pair for pair in everything if prefix in f"{pair[1].path.name}{pair[1].thread}".lower()]
    return [listing for pair in likely or everything if (listing := _glance(*pair))]


def _newest(project: Path) -> Location:
    """Files are opened newest first, and only until the rest are too old to matter."""
    files = []
    for reader in readers_in_use():
        for location in reader.locations():
            with suppress(OSError):
                # A database's own time lags behind its log, so its sessions are always looked at.
                files.append(
                    (math.inf if location.thread else location.path.stat().st_mtime, reader, location)
                )
    best: Listing | None = None
    for modified, reader, location in sorted(files, key=lambda file: file[0], reverse=True):
        if best and best.modified >= modified:
            break
        listing = _glance(reader, location)
        if listing and not listing.is_subagent and _belongs(reader, listing, project):
            best = listing if best is None or listing.modified > best.modified else best
    if best is None:
        raise nothing_found(project)
    return best.location


def _belongs(reader: type[Reader], listing: Listing, project: Path) -> bool:
    if _is_inside(listing.cwd, project):
        return True
    # Folder names drop punctuation, so two projects can share one. Trust it only if the project moved.
    return reader.is_filed_under(listing.location, project) and not os.path.isdir(listing.cwd)


@functools.lru_cache(4096)
def _is_inside(cwd: str, project: Path) -> bool:
    """In the project, and not in a repository of its own below it."""
    if not os.path.isabs(cwd) or "\0" in cwd:
        return False
    folder = Path(os.path.realpath(cwd))
    if not folder.is_relative_to(project):
        return False
    root = find_project(start=folder)
    return project.is_relative_to(root) or not os.path.exists(root / ".git")
