"""A cached Bloom filter for each large transcript, so that a search need not read those that lack its words.

A filter holds no text. It has one bit for each hash of four bytes in a row, so it also rules out parts of
words.
"""

import time
from collections.abc import Iterator
from functools import partial

from ctxtop.core.base.cache import Cache, Entry
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.paths import file_stamp
from ctxtop.core.search.transcripts.prefilter import Prefilter, folded_pieces

_GRAM = 4
_MULTIPLIER = 0x9E3779B1  # Fibonacci hashing: the top bits of the 32-bit product are the hash.
_MOST_HASH_BITS = 23
_GRAMS_AT_ONCE = 1 << 15  # Larger arrays go back to the system each time, which doubles the cost.
_BITS_PER_GRAM = 4  # At least. Under a quarter of the hashes are then in use.

_SMALLEST_FILE = 32_000  # A smaller one is searched as quickly as its filter is opened.
_WORTH_BUILDING = 32_000_000  # Fewer bytes are searched long before NumPy is imported.
_BUILD_SECONDS = 3  # What one search may add. The next goes on with the rest.
_STILL_GROWING_SECONDS = 3600


class Filters:
    """Rules files out for one query, and notes those that had to be read for want of a filter."""

    def __init__(self, prefilter: Prefilter) -> None:
        self._prefilter = prefilter
        self._cache = Cache("history")
        self._possible: dict[str, int | None] = {}
        self._wanted: dict[str, int] = {}  # Sizes, by path.

    def rule_out(self, path: str, least: int) -> bool:
        """Whether the file certainly has fewer than so many of the keywords."""
        if path not in self._possible:
            self._possible[path] = self._count_possible(path)
        possible = self._possible[path]
        return possible is not None and possible < least

    def _count_possible(self, path: str) -> int | None:
        """Returns how many keywords a file may have, or None if it has no filter of its present content."""
        stamp = file_stamp(path)
        if stamp.size < _SMALLEST_FILE:
            return None
        if bloom_filter := self._cache.get(path, str(stamp)):
            return self._prefilter.count_possible(partial(_may_hold, bloom_filter))
        # The filter of a session that is in use would be out of date again at its next call.
        is_growing = time.time() - stamp.modified < _STILL_GROWING_SECONDS
        if not (is_growing and path in self._cache):
            self._wanted[path] = stamp.size
        return None

    def build_missing(self, job: Job) -> None:
        """Saves the filters that this search lacked. It builds them on every core, for a limited time."""
        if sum(self._wanted.values()) < _WORTH_BUILDING:
            return
        from ctxtop.core.base.workers import in_parallel

        deadline = time.monotonic() + _BUILD_SECONDS
        doing = "Preparing for later searches"
        for entry in in_parallel(_build, list(self._wanted), doing, job.progress, job.cancelled):
            if entry:
                self._cache.put(*entry)
            if time.monotonic() > deadline:
                break


def _build(path: str) -> Entry | None:
    """A file's filter, or None if it cannot be read. Each search names such files itself."""
    stamp = file_stamp(path)  # Before reading, so that a write in between outdates the filter.
    try:
        return Entry(path, str(stamp), _filter(folded_pieces(path), stamp.size))
    except (OSError, CtxtopError):
        return None


def _filter(pieces: Iterator[bytes], file_size: int) -> bytes:
    """A byte with the length of a hash in bits, and then a bit for each hash."""
    import numpy

    hash_bits = min(file_size.bit_length() + 1, _MOST_HASH_BITS)
    found = numpy.zeros(1 << hash_bits, bool)
    for piece in pieces:
        grams = numpy.ndarray(max(len(piece) - _GRAM + 1, 0), "<u4", piece, strides=(1,))
        for start in range(0, len(grams), _GRAMS_AT_ONCE):
            hashes = grams[start : start + _GRAMS_AT_ONCE] * numpy.uint32(_MULTIPLIER)
            hashes >>= 32 - hash_bits
            found[hashes.astype(numpy.intp)] = True
    # Text repeats itself, so shorter hashes are usually enough. Joining neighbours drops a hash's last bit.
    needed = max(int(numpy.count_nonzero(found)), 1) * _BITS_PER_GRAM
    while len(found) >= 2 * needed:
        found = found.view(numpy.uint16) != 0
        hash_bits -= 1
    return bytes([hash_bits]) + numpy.packbits(found, bitorder="little").tobytes()


def _may_hold(bloom_filter: bytes, text: bytes) -> bool:
    """Whether the filter has the bit of every four bytes in a row of the text."""
    hash_bits = bloom_filter[0]
    for at in range(len(text) - _GRAM + 1):
        product = int.from_bytes(text[at : at + _GRAM], "little") * _MULTIPLIER & 0xFFFFFFFF
        byte, bit = divmod(product >> (32 - hash_bits), 8)
        if not bloom_filter[1 + byte] >> bit & 1:
            return False
    return True
