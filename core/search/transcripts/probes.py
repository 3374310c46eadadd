"""Tells from a transcript's raw bytes, without parsing them, which of a query's keywords it can hold."""

import re
from collections.abc import Callable, Iterable, Iterator

from stringzilla import (  # type: ignore[import-not-found]
    find,
    utf8_find_denormalized,
    utf8_norm,
    utf8_uncased_fold,
    utf8_uncased_search,
)

from ctxtop.core.base.decoding import fold, unescape
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.matcher import Query

Data = bytes | memoryview

_PIECE_BYTES = 1 << 18  # Small enough to stay in the processor's cache while each probe goes over it.
_OVERLAP = 1024
_LONGEST_PROBE = 40  # Characters. Spelled with escapes, that still fits in the overlap.
_REACH = 4 * _LONGEST_PROBE  # How many bytes from an escape the rest of a word can lie.
# JSON writers may escape these, and a tool's arguments are sometimes JSON inside JSON.
_ESCAPABLE = r"""[\x00-\x20"\\/<>&'=+`\x7f]"""
_DISGUISES = (b"\\u", "\ufeff".encode())  # `fold` spells out escapes, and takes out byte order marks.
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")


class Probes:
    """A keyword that these do not find in some bytes is not in the text that the bytes stand for."""

    def __init__(self, query: Query, *, as_typed: bool = False) -> None:
        """With `as_typed`, a keyword with another ending does not count."""
        probes = (_probe(term.needle if as_typed else term.root) for term in query.keywords)
        # The longest first, as it is the likeliest to be missing.
        self._probes = sorted(probes, key=len, reverse=True)
        self._buffer = _new_buffer()

    def in_record(self, data: Data, least: int) -> bool:
        """Whether at least so many keywords are in one piece of data."""
        return self.in_pieces([data], least)

    def in_pieces(self, pieces: Iterable[Data], least: int) -> bool:
        """Whether at least so many keywords are in some piece or other."""
        return _has_enough(pieces, self._probes, least)

    def in_file(self, path: str, least: int) -> bool:
        """In a JSON Lines file, the keywords must be on one line. Raises OSError and CtxtopError."""
        if path.endswith(".zst"):
            return self.in_pieces(_pieces(path, self._buffer), least)
        # Most files lack the longest keywords, and then the others need no search.
        if not _has_enough(_pieces(path, self._buffer), self._probes[: len(self._probes) - least + 1], 1):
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
        except (OSError, CtxtopError):
            return False

    def count_possible(self, may_hold: Callable[[bytes], bool]) -> int:
        """How many keywords a file can have, given a test of what is in its `folded_pieces`."""
        return sum(map(may_hold, self._probes))


def folded_pieces(path: str) -> Iterator[bytes]:
    """All that the probes would search in a file, in one letter case. Raises OSError and CtxtopError."""
    for piece in _pieces(path, _new_buffer()):
        yield from map(utf8_uncased_fold, _readings(piece))


def _probe(keyword: bytes) -> bytes:
    """The longest stretch of a keyword that JSON need not escape. Empty if it has none."""
    return max(re.split(_ESCAPABLE, keyword.decode(errors="ignore")), key=len)[:_LONGEST_PROBE].encode()


def _has_enough(pieces: Iterable[Data], probes: list[bytes], least: int) -> bool:
    spare = len(probes) - least
    for piece in pieces:
        for data in _readings(piece):
            probes = [probe for probe in probes if not _has(data, probe)]
            if len(probes) <= spare:
                return True
    return False


def _has(data: Data, probe: bytes) -> bool:
    # Beyond ASCII, the search that ignores case is slower than folding first, and it misses some capitals.
    at: int = utf8_uncased_search(data, probe) if probe.isascii() else find(utf8_uncased_fold(data), probe)
    return at >= 0 or not probe


def _readings(data: Data) -> Iterator[Data]:
    """The data, and then its other spellings that `fold` would find a word in, such as `...` for `…`."""
    yield data
    if utf8_find_denormalized(data, "NFKC") is not None:
        yield utf8_norm(data, "NFKC")
    if stretches := _around_disguises(data):
        near = b"\n".join(data[start:end] for start, end in stretches).decode(errors="ignore")
        # An escape inside JSON inside JSON has more backslashes, and one may spell a colour code.
        yield fold(unescape(re.sub(r"\\+u", r"\\u", near)))


def _around_disguises(data: Data) -> list[list[int]]:
    """The start and end of each stretch of the data that is near a disguise."""
    stretches: list[list[int]] = []
    for mark in _DISGUISES:
        at, end = find(data, mark), -2 * _REACH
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


def _unpacked(path: str) -> Iterator[bytes]:
    """As much as can be unpacked, and then `CtxtopError` if that was not all."""
    import zstandard

    with open(path, "rb") as file:
        stream, tail = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True), b""
        try:
            while piece := stream.read1(_PIECE_BYTES):
                yield tail + piece
                tail = piece[-_OVERLAP:]
        except zstandard.ZstdError:
            tail = b""
    if not tail.endswith(b"\n"):  # A file that was cut short just ends, in the middle of a record.
        raise CtxtopError(f"{path} is compressed, and is cut short or damaged.")
