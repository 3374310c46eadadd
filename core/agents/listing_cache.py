"""Listing sessions again without reading the ends of the files that have not changed.

A title is a session's text, which the cache must not hold. It holds where in the file the title lies.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.agents.session_cache import Derived, SessionCache, derive
from ctxtop.core.model.listing import Listing, Location

# A title is the first prompt or a name that was given lately, so it is looked for this near either end.
_END_BYTES = 1 << 18
_JSON_WHITESPACE = rb"(?: |\\[nrt])+"
_ELLIPSIS = "…"


class _TitlePlace(Struct, array_like=True, gc=False):
    """A part of a JSON string in a transcript."""

    offset: int
    length: int
    is_cut: bool
    """The title is that part with an ellipsis after it."""


class _CachedListing(Struct, array_like=True, gc=False):
    untitled: Listing
    title_place: _TitlePlace | None
    """None if the title is not in the file word for word."""


class ListingCache(SessionCache[_CachedListing]):
    def __init__(self) -> None:
        super().__init__("listings", _CachedListing)

    def listings(self, locations: Iterable[Location], *, titles: bool) -> dict[Location, Listing]:
        """The listings that are cached. With `titles`, only those whose title can be fetched."""
        found = {}
        for location, cached in self.get_many(locations).items():
            title = _title_at(location.path, cached.title_place) if titles else ""
            if title is not None:
                cached.untitled.title = title
                found[location] = cached.untitled
        return found

    def read(self, location: Location, peek: Callable[[Location], Listing | None]) -> Listing | None:
        """A listing from the file itself, which is cached for the next time."""
        derived = derive(peek, location)
        listing = derived.result
        if listing:
            cached = _CachedListing(replace(listing, title=""), _place_of(listing.title, location.path))
            self.add(location, Derived(cached, derived.dependencies))
        return listing


def _place_of(title: str, path: Path) -> _TitlePlace | None:
    """Where a title is in a file. Its words may be apart there by line breaks and runs of spaces."""
    if not title:
        return _TitlePlace(0, 0, is_cut=False)
    if path.suffix not in (".json", ".jsonl"):
        return None
    try:
        words = [msgspec.json.encode(word)[1:-1] for word in title.removesuffix(_ELLIPSIS).split(" ")]
        pattern = re.compile(_JSON_WHITESPACE.join(map(re.escape, words)))
        for offset in (0, max(0, path.stat().st_size - _END_BYTES)):
            if found := pattern.search(_read(path, offset, _END_BYTES)):
                place = _TitlePlace(offset + found.start(), len(found[0]), title.endswith(_ELLIPSIS))
                return place if _title_at(path, place) == title else None
    except (OSError, UnicodeError):
        pass
    return None


def _title_at(path: Path, place: _TitlePlace | None) -> str | None:
    if place is None:
        return None
    try:
        text = msgspec.json.decode(b'"%b"' % _read(path, place.offset, place.length), type=str)
    except (OSError, ValueError):
        return None
    return re.sub(r"[ \n\r\t]+", " ", text) + (_ELLIPSIS if place.is_cut else "")


def _read(path: Path, offset: int, length: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        file.seek(offset)
        return file.read(length)
