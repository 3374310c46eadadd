"""Tells from a transcript's raw bytes, without parsing them, which of a query's keywords it can hold."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from stringzilla import (  # type: ignore[import-not-found]
    find,
    utf8_find_denormalized,
    utf8_norm,
    utf8_uncased_fold,
    utf8_uncased_search,
)

from ctxtop.core.agents.reading.opening import lines_of
from ctxtop.core.base.compressed import DamagedArchive, is_compressed, unpacked_pages
from ctxtop.core.base.decoding import fold, unescape
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.matcher import Query

Data = bytes | memoryview

_PIECE_BYTES = 1 << 18  # Small enough to stay in the processor's cache while each needle goes over it.
_OVERLAP = 1024
_LONGEST_NEEDLE = 40  # Characters. Spelled with escapes, that still fits in the overlap.
_REACH = 4 * _LONGEST_NEEDLE  # How many bytes from an escape the rest of a word can lie.
# JSON writers may escape these, and a tool's arguments are sometimes JSON inside JSON.
_ESCAPABLE = r"""[\x00-\x1f"\\/<>&'=+`\x7f]"""
_ESCAPE_MARKS = (b"\\u", "\ufeff".encode())  # `fold` spells out escapes, and takes out byte order marks.
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")


class Prefilter:
    """A keyword that this does not find in some bytes is not in the text that the bytes stand for."""

    def __init__(self, query: Query, *, as_typed: bool = False, as_phrase: bool = False) -> None:
        """With `as_typed`, a keyword with another ending does not count.

        With `as_phrase`, the whole query counts as one more keyword.
        """
        needles = [_needle(term.needle if as_typed else term.root) for term in query.keywords]
        if as_phrase:
            needles.append(_needle(fold(query.text)))
        # The longest first, as it is the likeliest to be missing.
        self._needles = sorted(needles, key=len, reverse=True)
        self._buffer = _new_buffer()

    def in_record(self, data: Data, least: int) -> bool:
        """Whether at least so many keywords are in one piece of data."""
        return self.in_pieces([data], least)

    def in_pieces(self, pieces: Iterable[Data], least: int) -> bool:
        """Whether at least so many keywords are in some piece or other."""
        return _has_enough(pieces, self._needles, least)

    def in_file(self, path: str, least: int) -> bool:
        """In a JSON Lines file, the keywords must be on one line. Raises OSError and CtxtopError."""
        # A file with enough keywords has one of the longest few. Most lack them all, which ends the search.
        longest = self._needles[: len(self._needles) - least + 1]
        if not _has_enough(_pieces(path, self._buffer), longest, 1):
            return False
        if least > 1 and not self.in_pieces(_pieces(path, self._buffer), least):
            return False
        if least == 1 or not path.endswith(".jsonl"):
            return True
        return any(self.in_record(line, least) for line in lines_of(Path(path)))

    def in_output(self, path: str, least: int) -> bool:
        """The same for a tool's saved output, which its agent may have cleared away."""
        try:
            return self.in_pieces(_pieces(path, self._buffer), least)
        except (OSError, CtxtopError):
            return False

    def count_possible(self, may_hold: Callable[[bytes], bool]) -> int:
        """How many keywords a file can have, given a test of what is in its `folded_pieces`."""
        return sum(map(may_hold, self._needles))


def folded_pieces(path: str) -> Iterator[bytes]:
    """All that a prefilter would search in a file, in one letter case. Raises OSError and CtxtopError."""
    for piece in _pieces(path, _new_buffer()):
        yield from map(utf8_uncased_fold, _spellings(piece))


def _needle(keyword: bytes) -> bytes:
    """The longest stretch of a keyword that JSON need not escape. Empty if it has none."""
    return max(re.split(_ESCAPABLE, keyword.decode(errors="ignore")), key=len)[:_LONGEST_NEEDLE].encode()


def _has_enough(pieces: Iterable[Data], needles: list[bytes], least: int) -> bool:
    spare = len(needles) - least
    for piece in pieces:
        for data in _spellings(piece):
            needles = [needle for needle in needles if not _has(data, needle)]
            if len(needles) <= spare:
                return True
    return False


def _has(data: Data, needle: bytes) -> bool:
    # Beyond ASCII, the search that ignores case is slower than folding first, and it misses some capitals.
    at: int = utf8_uncased_search(data, needle) if needle.isascii() else find(utf8_uncased_fold(data), needle)
    return at >= 0 or not needle


def _spellings(data: Data) -> Iterator[Data]:
    """The data, and then its other spellings that `fold` would find a word in, such as `...` for `…`."""
    yield data
    if utf8_find_denormalized(data, "NFKC") is not None:
        yield utf8_norm(data, "NFKC")
    if stretches := _around_escapes(data):
        near = b"\n".join(data[start:end] for start, end in stretches).decode(errors="ignore")
        # An escape inside JSON inside JSON has more backslashes, and one may spell a colour code.
        yield fold(unescape(re.sub(r"\\+u", r"\\u", near)))


def _around_escapes(data: Data) -> list[list[int]]:
    """The start and end of each stretch of the data that is near an escape or a byte order mark."""
    stretches: list[list[int]] = []
    for mark in _ESCAPE_MARKS:
        at = find(data, mark)
        end = -2 * _REACH
        while at >= 0:
            if at - _REACH > end:
                stretches.append([max(at - _REACH, 0), 0])
            stretches[-1][1] = end = at + 2 * _REACH
            at = find(data, mark, at + _REACH)
    return stretches


def _new_buffer() -> bytearray:
    return bytearray(_OVERLAP + _PIECE_BYTES + 8)


def _pieces(path: str, buffer: bytearray) -> Iterator[Data]:
    """Overlapping pieces of a file, in one buffer that is used again and again."""
    view = memoryview(buffer)
    kept = 0
    with open(path, "rb", buffering=0) as file:
        if is_compressed(file):
            yield from _unpacked_pieces(file, path)
            return
        while size := file.readinto(view[kept : kept + _PIECE_BYTES]):
            end = kept + size
            if not kept and buffer.startswith(_UTF_16):  # A document that PowerShell saved.
                yield (bytes(view[:end]) + file.read()).decode("utf_16", "replace").encode()
                return
            yield view[:end]
            kept = min(end, _OVERLAP)
            view[:kept] = view[end - kept : end]


def _unpacked_pieces(file: IO[bytes], path: str) -> Iterator[bytes]:
    """As much as can be unpacked, and then `CtxtopError` if that was not all."""
    overlap = b""
    try:
        for page in unpacked_pages(file):
            yield overlap + page
            overlap = page[-_OVERLAP:]
    except DamagedArchive:
        raise CtxtopError(f"{path} is compressed, and is cut short or damaged.") from None
