"""A cached Bloom filter for each large transcript, so that a search need not read those that lack its words.

A filter holds no text. It has one bit for each hash of four bytes in a row, so it also rules out parts of
words. The bit is set where the transcript has no such bytes: a filter that a crash left short or zeroed
then rules out less, and never too much.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ctxtop.core.base.cache_files import cache_name, prepare_folder, replace_file
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.transcripts.probes import Probes, folded_pieces

_VERSION = 2  # Raise it when the hash or `folded_pieces` changes.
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

    def __init__(self, probes: Probes) -> None:
        self._probes = probes
        self._folder = data_home() / "history"
        self._possible: dict[str, int | None] = {}
        self._wanted: dict[str, int] = {}  # Sizes, by path.

    def rule_out(self, path: str, least: int) -> bool:
        """Whether the file certainly has fewer than so many of the keywords."""
        if path not in self._possible:
            self._possible[path] = self._count_possible(path)
        possible = self._possible[path]
        return possible is not None and possible < least

    def _count_possible(self, path: str) -> int | None:
        """None if the file has no filter of its present content."""
        try:
            status = os.stat(path)
        except OSError:
            return None
        if status.st_size < _SMALLEST_FILE:
            return None
        with suppress(OSError), open(self._file_for(path), "rb", buffering=0) as file:
            header = _header(path, status)
            start = file.read(len(header) + 1)
            if start[:-1] == header:
                return self._probes.count_possible(partial(_may_hold, file, len(start), start[-1]))
            if time.time() - status.st_mtime < _STILL_GROWING_SECONDS:
                return None  # A new filter would be out of date again at its next call.
        self._wanted[path] = status.st_size
        return None

    def build_missing(self, job: Job) -> None:
        """Writes the filters that this search lacked, on every core, for a limited time."""
        if sum(self._wanted.values()) < _WORTH_BUILDING:
            return
        try:
            prepare_folder(self._folder)
        except OSError:
            return  # The search has its answer all the same.
        from ctxtop.core.base.workers import in_parallel

        deadline = time.monotonic() + _BUILD_SECONDS
        tasks = [(path, self._file_for(path)) for path in self._wanted]
        for _ in in_parallel(_build, tasks, "Preparing for later searches", job.progress, job.cancelled):
            if time.monotonic() > deadline:
                break

    def _file_for(self, path: str) -> str:
        return f"{self._folder}{os.sep}{cache_name(path)}"


def _build(task: tuple[str, str]) -> None:
    """Writes the filter of the first file to the second."""
    path, filter_file = task
    with suppress(OSError, CtxtopError):  # Each search names what it cannot read.
        status = os.stat(path)  # Before reading, so that a write in between outdates the filter.
        replace_file(Path(filter_file), _header(path, status) + _filter(folded_pieces(path), status.st_size))


def _header(path: str, status: os.stat_result) -> bytes:
    """What a filter starts with while its file is unchanged. A copy can keep the time of writing."""
    stamp = f"{_VERSION} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} "
    return stamp.encode() + os.fsencode(path) + b"\0"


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
        found, hash_bits = found.view(numpy.uint16) != 0, hash_bits - 1
    return bytes([hash_bits]) + numpy.packbits(~found, bitorder="little").tobytes()


def _may_hold(file: BinaryIO, start: int, hash_bits: int, text: bytes) -> bool:
    """Looks up each four bytes of a text in the filter whose bits begin at `start`."""
    for at in range(len(text) - _GRAM + 1):
        product = int.from_bytes(text[at : at + _GRAM], "little") * _MULTIPLIER & 0xFFFFFFFF
        byte, bit = divmod(product << hash_bits >> 32, 8)
        file.seek(start + byte)
        if int.from_bytes(file.read(1)) >> bit & 1:
            return False
    return True
