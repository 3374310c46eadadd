"""Caching a listing or another result for each session, for as long as nothing that it came from changes.

A title is a session's text, which the cache must not hold. It holds where in the file the title lies.
"""

import bisect
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.base.cache import Cache, Entry
from ctxtop.core.base.dependencies import Dependencies, DependencyChecker, recording
from ctxtop.core.base.paths import database_stamp, file_stamp
from ctxtop.core.model.listing import Listing, Location

# Caching a result for each session, for as long as nothing that it was worked out from has changed.

Result = TypeVar("Result")

# Prefixes of the environment variables that hold agents' settings, or say where those are.
SETTING_VARIABLES = (
    *("ANTHROPIC_", "BASH_", "CLAUDE_", "DISABLE_", "ENABLE_", "FORCE_", "MAX_"),
    *("CLINE_", "CODEX_", "COPILOT_", "GEMINI_", "OPENCODE_", "PI_", "QWEN_"),
    *("HOME", "XDG_CACHE_", "XDG_CONFIG_", "XDG_DATA_"),
)
_ENTRIES_PER_WRITE = 200


class Derived(NamedTuple, Generic[Result]):
    """A result, with what was read to work it out."""

    result: Result
    dependencies: Dependencies


def derive(work: Callable[[Location], Result], location: Location) -> Derived[Result]:
    """Does the work on a session, and notes the files and settings that it reads."""
    with recording() as dependencies:
        stamp = database_stamp if location.thread else file_stamp
        stamp(location.path)  # The call is what makes it a dependency.
        return Derived(work(location), dependencies)


class SessionCache(Generic[Result]):
    """One kind of result. Use it in a `with` block, at whose end the last results are saved.

    `result_type` is any type that msgspec can decode, and must hold no text of a session. `options` is
    whatever else the results depend on, and needs a `repr` that is the same in every process.
    """

    def __init__(self, kind: str, result_type: Any, options: object = None) -> None:
        self._cache = Cache(kind)
        self._decoder = msgspec.msgpack.Decoder(tuple[result_type, Dependencies], dec_hook=_decode_path)
        self._encoder = msgspec.msgpack.Encoder(enc_hook=os.fspath)
        variables = sorted(item for item in os.environ.items() if item[0].startswith(SETTING_VARIABLES))
        self._state = ascii((options, variables))
        self._unsaved: list[Entry] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._save()

    def get_many(self, locations: Iterable[Location]) -> dict[Location, Result]:
        """The results that are cached for these sessions and still hold."""
        by_key = {str(location): location for location in locations}
        checker = DependencyChecker()
        results = {}
        for key, value in self._cache.get_many(dict.fromkeys(by_key, self._state)).items():
            try:
                result, dependencies = self._decoder.decode(value)
            except msgspec.ValidationError:  # An odd transcript gave a field a value of another type.
                continue
            if checker.still_hold(dependencies):
                results[by_key[key]] = result
        return results

    def add(self, location: Location, derived: Derived[Result]) -> None:
        try:
            value = self._encoder.encode(derived)
        except (UnicodeError, OverflowError):  # MessagePack takes only UTF-8, and numbers of up to 64 bits.
            return
        self._unsaved.append(Entry(str(location), self._state, value))
        if len(self._unsaved) >= _ENTRIES_PER_WRITE:
            self._save()

    def _save(self) -> None:
        self._cache.put_many(self._unsaved)
        self._unsaved.clear()


def _decode_path(_type: type, text: str) -> Path:
    """A path is the one type in a result that msgspec does not know."""
    return Path(text)


# Listing sessions again without reading the ends of the files that have not changed.

# A title is the first prompt or a name that was given lately, so it is looked for this near either end.
_END_BYTES = 1 << 18
_USUAL_END_BYTES = 1 << 15
_ELLIPSIS = "…"


class _TitlePlace(Struct, array_like=True, gc=False):
    """Where a title's words are in a transcript. Line breaks or markup may stand between them there."""

    spans: list[tuple[int, int]]
    """The offset and length of each run of words, as JSON writes it."""
    is_cut: bool
    """The title ends in an ellipsis that the transcript lacks."""


class _CachedListing(Struct, array_like=True, gc=False):
    untitled: Listing
    title_place: _TitlePlace | None
    """None if a word of the title is not in the file."""


class ListingCache(SessionCache[_CachedListing]):
    def __init__(self) -> None:
        super().__init__("listings", _CachedListing)

    def listings(
        self, locations: Iterable[Location], needs_title: Callable[[Listing], bool]
    ) -> dict[Location, Listing]:
        """The listings that are cached. One that needs its title is left out if that cannot be fetched."""
        found = {}
        for location, cached in self.get_many(locations).items():
            title = _title_at(location.path, cached.title_place) if needs_title(cached.untitled) else ""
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
    if not title:
        return _TitlePlace([], is_cut=False)
    if path.suffix not in (".json", ".jsonl"):
        return None
    try:
        words = msgspec.json.encode(title.removesuffix(_ELLIPSIS))[1:-1].split(b" ")
        ends = _FileEnds(path, _USUAL_END_BYTES)
        if ends.find(b" ".join(words)) < 0:
            ends = _FileEnds(path, _END_BYTES)
    except (OSError, UnicodeError):
        return None
    spans = []
    while words:
        count = ends.longest_run(words)
        if not count:
            return None
        run = b" ".join(words[:count])
        spans.append((ends.find(run), len(run)))
        del words[:count]
    return _TitlePlace(spans, is_cut=title.endswith(_ELLIPSIS))


class _FileEnds:
    """The first and last bytes of a file."""

    def __init__(self, path: Path, length: int) -> None:
        with open(path, "rb", buffering=0) as file:
            self._start = file.read(length)
            self._end_offset = max(0, file.seek(0, os.SEEK_END) - length)
            file.seek(self._end_offset)
            self._end = file.read(length) if self._end_offset else b""

    def find(self, text: bytes) -> int:
        """The text's offset in the file, or -1."""
        if (place := self._start.find(text)) >= 0:
            return place
        place = self._end.find(text)
        return self._end_offset + place if place >= 0 else -1

    def longest_run(self, words: list[bytes]) -> int:
        """How many of the first words stand together in the file."""

        def is_missing(count: int) -> bool:
            return self.find(b" ".join(words[:count])) < 0

        if not is_missing(len(words)):  # The usual case.
            return len(words)
        return bisect.bisect_left(range(1, len(words)), True, key=is_missing)


def _title_at(path: Path, place: _TitlePlace | None) -> str | None:
    if place is None:
        return None
    try:
        runs = []
        with open(path, "rb", buffering=0) as file:
            for offset, length in place.spans:
                file.seek(offset)
                runs.append(file.read(length))
        title = msgspec.json.decode(b'"%b"' % b" ".join(runs), type=str)
    except (OSError, ValueError):
        return None
    return title + _ELLIPSIS if place.is_cut else title
