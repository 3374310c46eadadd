"""Looking over the files that agents keep sessions in, of which there may be tens of thousands."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import file_stamp
from ctxtop.core.model.listing import Listing, Location, SubAgent

_BLOCK_BYTES = 1 << 20


def files_under(roots: Iterable[Path], depths: range, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """The files that lie so many folders below a root. Raises at the end if a folder could not be read."""
    refused = None
    folders = [(root, 0) for root in roots]
    for folder, depth in folders:
        try:
            entries = list(os.scandir(folder))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            continue
        except OSError as error:
            refused = refused or f"{folder} cannot be read: {error.strerror}."
            continue
        for entry in entries:
            if depth in depths and entry.name.endswith(suffixes):
                yield folder / entry.name
            elif depth + 1 < depths.stop and os.path.isdir(entry):
                folders.append((folder / entry.name, depth + 1))
    if refused:
        raise CtxtopError(refused)


def folders_holding(files: Iterable[str], roots: Iterable[Path]) -> set[str]:
    """The roots and every folder between them and the files. A new session changes one of these."""
    folders = set(map(str, roots))
    for folder in {file.rpartition(os.sep)[0] for file in files}:
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition(os.sep)[0]
    return folders


def recorded_folders(path: Path, under: str) -> set[str]:
    """Each `cwd` in a JSON Lines file that starts with `under`, found without parsing the file."""
    start = json.dumps(under, ensure_ascii=False)[:-1].encode(errors="replace")
    pattern = re.compile(rb'"cwd": ?(%b[^"\n]*")' % re.escape(start))
    found = set[bytes]()
    try:
        with open(path, "rb") as file:
            while data := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
                found.update(pattern.findall(data) if start in data else ())
        return {json.loads(value) for value in found}
    except (OSError, ValueError):
        return set()


def written_since(paths: Iterable[str | Path], since: float) -> list[Location]:
    """Those of the files that were written at or after a Unix time."""
    return [Location(Path(path)) for path in paths if file_stamp(path).modified >= since]


def entries_of(folder: str) -> list[os.DirEntry[str]]:
    """What a folder holds. Nothing if it cannot be read."""
    try:
        return list(os.scandir(folder))
    except (OSError, ValueError):
        return []


def as_subagents(listings: Iterable[Listing]) -> list[SubAgent]:
    """In the order in which they were last written to."""
    ordered = sorted(listings, key=lambda listing: listing.modified)
    return [SubAgent(listing.location, listing.title or "Sub-agent") for listing in ordered]
