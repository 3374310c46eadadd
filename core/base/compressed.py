"""Reading a file that may be compressed with gzip or Zstandard, as the bytes that it unpacks to."""

from collections.abc import Iterator
from typing import IO

PAGE_BYTES = 1 << 18

_GZIP = b"\x1f\x8b\x08"
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_ZSTANDARD_STEP = 1024  # A step of input unpacks to at most 32,768 times its size.


class DamagedArchive(OSError):
    """A compressed file cannot be unpacked to its end."""

    def __init__(self) -> None:
        super().__init__(0, "its compressed data is damaged or cut short")


def is_compressed(file: IO[bytes]) -> bool:
    """Whether the file's first bytes show compression, whatever it is called."""
    return _signature(file).startswith((_GZIP, _ZSTANDARD))


def pages(file: IO[bytes]) -> Iterator[bytes]:
    """The file's own bytes, from its start."""
    file.seek(0)
    return iter(lambda: file.read(PAGE_BYTES), b"")


def unpacked_pages(file: IO[bytes]) -> Iterator[bytes]:
    """The bytes that a file stands for, compressed or not. `DamagedArchive` follows those that are sound."""
    signature = _signature(file)
    if signature.startswith(_GZIP):
        return _in_pages(_gzip_pieces(file))
    if signature == _ZSTANDARD:
        return _in_pages(_zstandard_pieces(file))
    return pages(file)


def _signature(file: IO[bytes]) -> bytes:
    """The first four bytes. The file is left at its start."""
    file.seek(0)
    signature = file.read(4)
    file.seek(0)
    return signature


def _gzip_pieces(file: IO[bytes]) -> Iterator[bytes]:
    import gzip
    import zlib

    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as reader:
            yield from iter(lambda: reader.read1(PAGE_BYTES), b"")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DamagedArchive from error


def _zstandard_pieces(file: IO[bytes]) -> Iterator[bytes]:
    """Goes frame by frame, since the library's stream reader ends in silence where a file is cut short."""
    import zstandard

    frame = None
    while data := file.read(_ZSTANDARD_STEP):
        while data:
            frame = frame or zstandard.ZstdDecompressor().decompressobj()
            try:
                yield frame.decompress(data)
            except zstandard.ZstdError as error:
                raise DamagedArchive from error
            data = frame.unused_data
            if frame.eof:
                frame = None
    if frame:
        raise DamagedArchive


def _in_pages(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Pieces of any size as pages of one size, as a plain file gives them."""
    pending = bytearray()
    damage = None
    try:
        for piece in pieces:
            pending += piece
            while len(pending) >= PAGE_BYTES:
                yield bytes(pending[:PAGE_BYTES])
                del pending[:PAGE_BYTES]
    except DamagedArchive as error:
        damage = error
    if pending:
        yield bytes(pending)
    if damage:
        raise damage
