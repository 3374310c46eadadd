"""Transcripts that were put away with Zstandard. Offsets count the bytes of the unpacked text."""

import functools
import io
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.base.errors import CtxtopError

MAX_UNPACKED_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 17
_TAIL_CHUNKS = 64


def unpacked(path: Path) -> io.BytesIO:
    """The format cannot seek, so the last few files stay in memory for their blocks to be looked up."""
    status = os.stat(path)
    return io.BytesIO(_whole(path, status.st_size, status.st_mtime_ns))


def first_lines(path: Path) -> Iterator[bytes]:
    pending: list[bytes] = []
    for chunk in _chunks(path):
        for piece in io.BytesIO(chunk):
            pending.append(piece)
            if piece.endswith(b"\n"):
                yield b"".join(pending)
                pending.clear()


def last_lines(path: Path) -> Iterator[bytes]:
    """From last to first, within the last few megabytes."""
    return reversed(b"".join(deque(_chunks(path), _TAIL_CHUNKS)).split(b"\n"))


@functools.lru_cache(4)
def _whole(path: Path, *_version: int) -> bytes:
    whole = io.BytesIO()
    whole.writelines(_chunks(path))
    return whole.getvalue()


def _chunks(path: Path) -> Iterator[bytes]:
    """Damage ends the text with a line that is no record, so that it is counted."""
    import zstandard

    size = 0
    with open(path, "rb") as file:
        stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        try:
            while chunk := stream.read1(_CHUNK_BYTES):
                size += len(chunk)
                if size > MAX_UNPACKED_BYTES:
                    raise CtxtopError(f"{path} unpacks to over 1 GB. Unpack it with `zstd -d` and open that.")
                yield chunk
        except zstandard.ZstdError:
            yield b"?"
    if not size:
        raise CtxtopError(f"{path} is compressed, and is empty, cut short or damaged.")
    yield b"\n"
