"""Indexes files, folders, streams and texts. Each call is one transaction."""

import io
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ctxtop.core.base.credential_files import KEY_HEAD_BYTES, holds_private_key
from ctxtop.core.base.decoding import Encoding, detect_encoding
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.text import byte_size
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.catalog import PAGE_BYTES
from ctxtop.core.search.store.chunker import has_headings
from ctxtop.core.search.store.database import writing
from ctxtop.core.search.store.purge import tidy
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.walk import Skipped, walk
from ctxtop.core.search.store.writer import MAX_SOURCE_BYTES, Incoming, Indexed, Writer

_TOO_LARGE = f"larger than the limit of {byte_size(MAX_SOURCE_BYTES)}"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True, slots=True)
class Text:
    label: str
    content: str | bytes
    origin: str | None = None  # Where another copy lives, for the purge receipt.


@dataclass(frozen=True, slots=True)
class IndexReport:
    indexed: tuple[Indexed, ...]
    skipped: tuple[Skipped, ...] = ()
    expired: tuple[str, ...] = ()  # Sources past their deadline, deleted on the way.


def parse_keep(text: str) -> float:
    """`7d` as seconds."""
    found = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    if not found or not float(found[1]):
        raise CtxtopError(f"{text!r} is not a time to keep. Give a number and s, m, h, d or w, such as 7d.")
    return float(found[1]) * _SECONDS[found[2]]


def index_paths(
    store: Store,
    paths: Sequence[str | os.PathLike[str]],
    *,
    label: str | None = None,
    keep: float | None = None,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> IndexReport:
    """Ignore files and the credential rule apply inside folders. A file that is named is taken as meant.

    A file's label is its path in the project. `label` replaces that, or for several files goes before it.
    """
    job = Job(progress, cancelled)
    files, skipped = _gather(store, paths, job)
    if not files:
        return IndexReport((), tuple(skipped))
    indexed = []
    expired = tidy(store, job)
    with writing(store.path, job) as db:
        writer = Writer(db, job, sum(size for size, _ in files.values()), keep)
        for path, (_, was_named) in files.items():
            name = _label(store, path)
            if label is not None:
                name = label if was_named and len(files) == 1 else f"{label}/{name.lstrip('/')}"
            try:
                file = path.open("rb")
            except OSError as error:
                skipped.append(Skipped(_label(store, path), f"unreadable: {error.strerror}"))
                continue
            with file:
                new = _examine(file, path, name, was_named)
                if isinstance(new, str):
                    skipped.append(Skipped(_label(store, path), new))
                else:
                    indexed.append(writer.add(new))
    return IndexReport(tuple(indexed), tuple(skipped), expired)


def _gather(
    store: Store, paths: Sequence[str | os.PathLike[str]], job: Job
) -> tuple[dict[Path, tuple[int, bool]], list[Skipped]]:
    """Each file's size and whether it was named itself, and what is left out."""
    files: dict[Path, tuple[int, bool]] = {}
    skipped = []
    for given in paths:
        if not os.path.exists(given):
            raise CtxtopError(f"{given}: no such file or folder. Nothing was indexed.")
        root = Path(given).resolve()
        for found in walk(root, store.path.parents[1].resolve()) if root.is_dir() else [root]:
            job.step("Finding files")
            if isinstance(found, Skipped):
                skipped.append(Skipped(_label(store, Path(found.path)), found.reason))
            elif isinstance(size := _size(found), str):
                skipped.append(Skipped(_label(store, found), size))
            elif found == root or found not in files:
                files[found] = (size, found == root)
    return files, skipped


def _size(path: Path) -> int | str:
    try:
        status = path.stat()
    except OSError as error:
        return f"unreadable: {error.strerror}"
    if not stat.S_ISREG(status.st_mode):
        return "not a regular file; pipe it to `ctxtop index -`"
    return _TOO_LARGE if status.st_size > MAX_SOURCE_BYTES else status.st_size


def _examine(file: BinaryIO, path: Path, label: str, was_named: bool) -> Incoming | str:
    """The file ready to be written, or the reason to skip it."""
    try:
        status = os.fstat(file.fileno())
        head = file.read(PAGE_BYTES)
    except OSError as error:
        return f"unreadable: {error.strerror}"
    if not was_named and holds_private_key(head[:KEY_HEAD_BYTES]):
        return "credential file"
    if (encoding := detect_encoding(head)) is None:
        return "binary file"
    size = max(status.st_size, len(head))
    return Incoming(
        label, file, size, encoding, has_headings(path.suffix), bytes(path), catalog.stamp(status)
    )


def _label(store: Store, path: Path) -> str:
    inside = store.project and path.is_relative_to(store.project)
    name = path.relative_to(store.project) if store.project and inside else path
    return catalog.storable(name.as_posix()).replace("\n", "\\n")


def index_texts(
    store: Store,
    texts: Iterable[Text],
    *,
    keep: float | None = None,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> IndexReport:
    """A text that its label already holds is not stored again. `texts` is read one at a time."""
    job = Job(progress, cancelled)
    expired = tidy(store, job)
    with writing(store.path, job) as db:
        writer = Writer(db, job, None, keep)
        indexed = []
        for text in texts:
            data = text.content.encode(errors="replace") if isinstance(text.content, str) else text.content
            indexed.append(writer.add(_unnamed(io.BytesIO(data), text.label, text.origin)))
    return IndexReport(tuple(indexed), (), expired)


def index_stream(
    store: Store,
    stream: BinaryIO,
    *,
    label: str | None = None,
    stem: str = "stdin",
    origin: str | None = None,
    keep: float | None = None,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> IndexReport:
    """With no label it gets an unused one: `stdin`, `stdin-2` and so on."""
    job = Job(progress, cancelled)
    with _whole(stream, job) as file:
        expired = tidy(store, job)
        with writing(store.path, job) as db:
            writer = Writer(db, job, file.seek(0, os.SEEK_END), keep)
            indexed = writer.add(
                _unnamed(file, writer.unused_label(stem) if label is None else label, origin)
            )
    return IndexReport((indexed,), (), expired)


@contextmanager
def _whole(stream: BinaryIO, job: Job) -> Iterator[BinaryIO]:
    """Read a pipe to its end first, so that a slow one does not hold up other writers."""
    if stream.seekable() and not stream.tell() and stream.seek(0, os.SEEK_END):
        if stream.tell() > MAX_SOURCE_BYTES:
            raise CtxtopError(f"The input is {_TOO_LARGE}. Nothing was indexed.")
        yield stream
        return
    with tempfile.TemporaryFile() as file:  # It has no name, so not even a kill leaves it behind.
        while piece := stream.read(PAGE_BYTES):
            file.write(piece)
            if file.tell() > MAX_SOURCE_BYTES:
                raise CtxtopError(f"The input is {_TOO_LARGE}. Nothing was indexed.")
            job.step("Reading", file.tell())
        yield file


def _unnamed(file: BinaryIO, label: str, origin: str | None) -> Incoming:
    """Stored even if it looks binary: it may be the only copy."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return Incoming(
        label, file, size, detect_encoding(file.read(PAGE_BYTES)) or Encoding(), True, origin=origin
    )
