"""Listing many sessions again without searching the ends of the files that have not changed.

The cache holds none of a transcript's text. For a title it keeps where in the file that text lies.
"""

import contextlib
import os

import msgspec
from msgspec import Struct

from ctxtop.core.agents.reading.ends import NAME_SEARCH_BYTES
from ctxtop.core.base.cache_files import cache_file, read_cache, write_cache
from ctxtop.core.model.listing import Listing, Location

_START_BYTES, _END_BYTES = 1 << 17, 1 << 16


class _SavedListing(Struct, array_like=True, gc=False):
    state: tuple[int, int, int]
    id: str
    cwd: str
    other_cwds: tuple[str, ...]
    model: str
    prompt_tokens: int
    is_subagent: bool
    parent_id: str
    is_scripted: bool
    title_at: tuple[int, int] | None
    """The offset and length of the title as JSON writes it. None if it is not in the file word for word."""


class ListingCache:
    """Serves one listing of all sessions. `save` keeps only the files that were asked about."""

    def __init__(self) -> None:
        # Another release may describe the same file differently.
        self._file = cache_file("listings", str(os.stat(__file__).st_mtime_ns))
        self._current: dict[str, _SavedListing] = {}
        try:
            self._earlier = msgspec.msgpack.decode(read_cache(self._file), type=dict[str, _SavedListing])
        except ValueError:
            self._earlier = {}

    def recall(self, agent: str, location: Location, status: os.stat_result) -> Listing | None:
        """The listing that was noted for a file, if the file is as it was then."""
        path = str(location.path)
        saved = self._earlier.get(path)
        if saved is None or saved.state != _state(status):
            return None
        self._current[path] = saved
        if saved.title_at is None:
            return None
        try:
            title = msgspec.json.decode(b'"%b"' % _read(path, *saved.title_at))
        except (OSError, ValueError):
            return None
        return Listing(
            id=saved.id,
            agent=agent,
            location=location,
            modified=status.st_mtime,
            cwd=saved.cwd,
            title=title,
            model=saved.model,
            prompt_tokens=saved.prompt_tokens,
            is_subagent=saved.is_subagent,
            other_cwds=saved.other_cwds,
            parent_id=saved.parent_id,
            is_scripted=saved.is_scripted,
        )

    def note(self, listing: Listing, status: os.stat_result) -> None:
        """Remember a listing that comes from a JSON Lines file, which had `status` before it was read."""
        path = str(listing.location.path)
        if path in self._current or not path.endswith(".jsonl"):
            return
        with contextlib.suppress(OSError):
            self._current[path] = _SavedListing(
                state=_state(status),
                id=listing.id,
                cwd=listing.cwd,
                other_cwds=listing.other_cwds,
                model=listing.model,
                prompt_tokens=listing.prompt_tokens,
                is_subagent=listing.is_subagent,
                parent_id=listing.parent_id,
                is_scripted=listing.is_scripted,
                title_at=_place_of(listing.title, path, status.st_size),
            )

    def save(self) -> None:
        if self._current != self._earlier:
            with contextlib.suppress(UnicodeError, OverflowError):  # That only costs the shortcut.
                write_cache(self._file, msgspec.msgpack.encode(self._current))


def _state(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _place_of(title: str, path: str, size: int) -> tuple[int, int] | None:
    text = msgspec.json.encode(title)[1:-1]
    ends = [(max(0, size - length), length) for length in (_END_BYTES, NAME_SEARCH_BYTES)]
    for offset, length in ((0, _START_BYTES), *ends):
        if (found := _read(path, offset, length).find(text)) >= 0:
            return offset + found, len(text)
    return None


def _read(path: str, offset: int, length: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        file.seek(offset)
        return file.read(length)
