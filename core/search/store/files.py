"""Reads the files that are to be stored. A compressed one stands for the bytes that it unpacks to."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import zstandard

from ctxtop.core.base.credential_files import KEY_HEAD_BYTES, holds_private_key
from ctxtop.core.base.decoding import detect
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.text import byte_size

PAGE_BYTES = 1 << 18
MAX_SOURCE_BYTES = 8 * 10**9
TOO_LARGE = f"larger than the limit of {byte_size(MAX_SOURCE_BYTES)}"

_GZIP, _ZSTANDARD = b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd"
_ZSTANDARD_STEP = 1024  # A step of input unpacks to at most 32,768 times its size.


def size_of(path: Path) -> int | str:
    """A file's size, or the reason that it cannot be stored."""
    try:
        status = path.stat()
    except OSError as error:
        return f"unreadable: {error.strerror}"
    if not stat.S_ISREG(status.st_mode):
        return "not a regular file; pipe it to `ctxtop index -`"
    return TOO_LARGE if status.st_size > MAX_SOURCE_BYTES else status.st_size


def is_text(path: Path) -> bool:
    """Whether `index` would take a file for text."""
    try:
        if isinstance(size_of(path), str):
            return False
        with path.open("rb") as file:
            head = next(unpacked_pages(file), b"")
    except OSError:
        return False
    return bool(head and detect([head])) and not holds_private_key(head[:KEY_HEAD_BYTES])


def is_compressed(file: BinaryIO) -> bool:
    """By its first bytes, whatever it is called."""
    file.seek(0)
    return file.read(4).startswith((_GZIP, _ZSTANDARD))


def pages(file: BinaryIO) -> Iterator[bytes]:
    """The file's bytes from its start."""
    file.seek(0)
    return iter(lambda: file.read(PAGE_BYTES), b"")


def unpacked_pages(file: BinaryIO) -> Iterator[bytes]:
    """The bytes that a file stands for. Raises OSError if it is compressed, and damaged or cut short."""
    if not is_compressed(file):
        yield from pages(file)
        return
    import gzip
    import zlib

    file.seek(0)
    is_gzip = file.read(len(_GZIP)) == _GZIP
    file.seek(0)
    try:
        if is_gzip:
            with gzip.GzipFile(fileobj=file) as reader:
                yield from iter(lambda: reader.read(PAGE_BYTES), b"")
        else:
            yield from _zstandard_frames(file)
    except (EOFError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
        raise OSError(0, "its compressed data is damaged or cut short") from error


def _zstandard_frames(file: BinaryIO) -> Iterator[bytes]:
    """Frame by frame, since the library's stream reader ends in silence where a file is cut short."""
    frame = None
    while data := file.read(_ZSTANDARD_STEP):
        while data:
            frame = frame or zstandard.ZstdDecompressor().decompressobj()
            if unpacked := frame.decompress(data):
                yield unpacked
            data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError


@contextmanager
def spooled(pieces: Iterator[bytes], most: int, job: Job) -> Iterator[BinaryIO]:
    """The pieces in a file that has no name, so that not even a kill leaves it behind.

    It stops once it has more than `most` bytes.
    """
    import tempfile

    with tempfile.TemporaryFile() as file:
        for piece in pieces:
            file.write(piece)
            job.step("Reading", file.tell())
            if file.tell() > most:
                break
        yield cast(BinaryIO, file)  # On Windows it is a wrapper with the same methods.
