"""Reads the files that are to be stored. A compressed one stands for the bytes that it unpacks to."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from ctxtop.core.base.compressed import unpacked_pages
from ctxtop.core.base.credential_files import holds_private_key
from ctxtop.core.base.decoding import detect
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.text import byte_size

MAX_SOURCE_BYTES = 8 * 10**9
TOO_LARGE = f"larger than the limit of {byte_size(MAX_SOURCE_BYTES)}"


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
    return bool(head and detect([head])) and not holds_private_key(head)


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
