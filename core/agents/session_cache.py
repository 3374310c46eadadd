"""Caching a result for each session, for as long as nothing that it was worked out from has changed."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

import msgspec

from ctxtop.core.base.cache import Cache, Entry
from ctxtop.core.base.dependencies import Dependencies, DependencyChecker, recording
from ctxtop.core.base.paths import database_stamp, file_stamp
from ctxtop.core.model.listing import Location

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
