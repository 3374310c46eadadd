"""Tells from a transcript's raw bytes, without parsing them, which of a query's keywords it can hold."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from stringzilla import find, utf8_uncased_fold, utf8_uncased_search  # type: ignore[import-not-found]

from ctxtop.core.base.decoding import fold
from ctxtop.core.search.matcher import Query

Data = bytes | memoryview

_PIECE_BYTES = 1 << 18  # Small enough to stay in the processor's cache while each probe goes over it.
_OVERLAP = 1024
_LONGEST_PROBE = 40  # Characters. Spelled with escapes, that still fits in the overlap.
_REACH = 2 * _LONGEST_PROBE  # How far from an escape the rest of a word can lie.
# JSON writers may escape these, and a tool's arguments are sometimes JSON inside JSON.
_ESCAPABLE = r"""[\x00-\x20"\\/<>&'=+`\x7f]"""
_DISGUISES = (b"\\u", b"\xef\xbc", b"\xef\xbd")  # How escapes and full-width letters start.
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
_COLOUR_CODE = re.compile(rb"\\u001[bB]\[[0-9;?]*[A-Za-z]")


class _Spelling(NamedTuple):
    text: bytes
    search: Callable[[Data, bytes], int]


class Probes:
    """A keyword that these do not find in some bytes is not in the text that the bytes stand for.

    Only if `thorough` does that hold of a word in full-width letters, split by a colour code, or
    escaped in a rare way.
    """

    def __init__(self, query: Query, *, thorough: bool, as_typed: bool = False) -> None:
        """With `as_typed`, a keyword with another ending does not count."""
        self._thorough = thorough
        spellings = (_spellings(term.needle if as_typed else term.root) for term in query.keywords)
        # The longest first, as it is the likeliest to be missing.
        self._keywords = sorted(spellings, key=lambda each: -len(each[0].text))
        self._buffer = _new_buffer()

    def in_record(self, data: Data, least: int) -> bool:
        """Whether at least so many keywords are in one piece of data."""
        return self.in_pieces([data], least)

    def in_pieces(self, pieces: Iterable[Data], least: int) -> bool:
        """Whether at least so many keywords are in some piece or other."""
        return self._has(pieces, self._keywords, least)

    def _has(self, pieces: Iterable[Data], wanted: list[list[_Spelling]], least: int) -> bool:
        spare = len(wanted) - least
        for piece in pieces:
            wanted = [spellings for spellings in wanted if not _has_any(piece, spellings)]
            if self._thorough and wanted and (plain := _undisguised(piece)):
                wanted = [spellings for spellings in wanted if not _has_any(plain, spellings)]
            if len(wanted) <= spare:
                return True
        return False

    def in_file(self, path: str, least: int) -> bool:
        """In a JSON Lines file, the keywords must be on one line. Raises OSError."""
        if path.endswith(".zst"):
            return self.in_pieces(_pieces(path, self._buffer), least)
        # Most files lack the longest keywords, and then the others need no search.
        if not self._has(_pieces(path, self._buffer), self._keywords[: len(self._keywords) - least + 1], 1):
            return False
        if least > 1 and not self.in_pieces(_pieces(path, self._buffer), least):
            return False
        if least == 1 or not path.endswith(".jsonl"):
            return True
        with open(path, "rb") as file:
            return any(self.in_record(line, least) for line in file)

    def in_output(self, path: str, least: int) -> bool:
        """The same for a tool's saved output, which its agent may have cleared away."""
        try:
            return self.in_pieces(_pieces(path, self._buffer), least)
        except OSError:
            return False

    def count_possible(self, may_hold: Callable[[bytes], bool]) -> int:
        """How many keywords a file can have, given a test of what is in its `folded_pieces`."""
        return sum(
            any(may_hold(utf8_uncased_fold(spelling.text)) for spelling in spellings)
            for spellings in self._keywords
        )


def folded_pieces(path: str) -> Iterator[bytes]:
    """All that a thorough look searches in a file, in one letter case. Raises OSError."""
    for piece in _pieces(path, _new_buffer()):
        yield utf8_uncased_fold(piece)
        yield utf8_uncased_fold(_undisguised(piece))


def _new_buffer() -> bytearray:
    return bytearray(_OVERLAP + _PIECE_BYTES + 8)


def _pieces(path: str, buffer: bytearray) -> Iterator[Data]:
    """Overlapping pieces of a file, in one buffer that is used again and again."""
    if path.endswith(".zst"):
        yield from _unpacked(path)
        return
    view, kept = memoryview(buffer), 0
    with open(path, "rb", buffering=0) as file:
        while size := file.readinto(view[kept : kept + _PIECE_BYTES]):
            end = kept + size
            if not kept and buffer.startswith(_UTF_16):  # A document that PowerShell saved.
                yield (bytes(view[:end]) + file.read()).decode("utf_16", "replace").encode()
                return
            yield view[:end]
            kept = min(end, _OVERLAP)
            view[:kept] = view[end - kept : end]


def _undisguised(data: Data) -> bytes:
    """The stretches around the data's escapes and full-width letters, folded as the matcher folds text."""
    stretches: list[list[int]] = []
    for mark in _DISGUISES:
        at, end = find(data, mark), -2 * _REACH
        while at >= 0:
            if at - _REACH > end:
                stretches.append([max(at - _REACH, 0), 0])
            stretches[-1][1] = end = at + 2 * _REACH
            at = find(data, mark, at + _REACH)
    if not stretches:
        return b""
    near = _COLOUR_CODE.sub(b"", b" ".join(data[start:end] for start, end in stretches))
    return fold(near.decode(errors="ignore"))


def _has_any(data: Data, spellings: list[_Spelling]) -> bool:
    for text, search in spellings:  # noqa: SIM110 - This runs for every piece of every file.
        if not text or search(data, text) >= 0:
            return True
    return False


def _spellings(keyword: bytes) -> list[_Spelling]:
    """The ways in which a file can spell the longest plain stretch of a keyword. Empty if it has none."""
    word = max(re.split(_ESCAPABLE, keyword.decode(errors="ignore")), key=len)[:_LONGEST_PROBE]
    forms = [word]
    if not word.isascii():
        forms.append(unicodedata.normalize("NFD", word))
        # Escapes differ by letter case, so one letter has to stand for the word.
        letter = next(letter for letter in word if not letter.isascii())
        forms += [json.dumps(each)[1:-1] for each in (letter, letter.upper())]
    # Scripts without letter case would take the slow path of the search that ignores it.
    return [
        _Spelling(form.encode(), find if form == form.upper() else utf8_uncased_search)
        for form in dict.fromkeys(forms)
    ]


def _unpacked(path: str) -> Iterator[bytes]:
    """As much as can be unpacked. The reader reports the damage."""
    import zstandard

    with open(path, "rb") as file:
        stream, tail = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True), b""
        try:
            while piece := stream.read1(_PIECE_BYTES):
                yield tail + piece
                tail = piece[-_OVERLAP:]
        except zstandard.ZstdError:
            return
