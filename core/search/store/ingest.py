"""Indexes files, folders, streams and texts. Each call is one transaction."""

import os
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from ctxtop.core.base.compressed import PAGE_BYTES, is_compressed, pages, unpacked_pages
from ctxtop.core.base.credential_files import KEY_REACH, is_credential_file, pages_hold_private_key
from ctxtop.core.base.decoding import codec_named, detect
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.store import catalog, exclusions, folders, purged, reading
from ctxtop.core.search.store.catalog import SourceRow, Terms
from ctxtop.core.search.store.deletion import tidy
from ctxtop.core.search.store.ignore import PRIVATE_LIST, Skipped, is_private, walk
from ctxtop.core.search.store.passages import has_private_key
from ctxtop.core.search.store.reading import MAX_SOURCE_BYTES, TOO_LARGE, size_of
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.writer import MAX_LABEL, Incoming, Indexed, Refused, Writer, transaction
from ctxtop.core.search.store.writer import Text as Text

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DENIED = "the agent may not read it"
_BINARY = "binary file"
_CREDENTIALS = "credential file"
_LONG_PATH = "its path is too long for a label"
# The refusals that hold for as long as a file stays as it is.
LASTING_REFUSALS = (_BINARY, _CREDENTIALS, purged.REASON)


class IndexReport(Struct, frozen=True):
    indexed: tuple[Indexed, ...]
    skipped: tuple[Skipped, ...] = ()
    expired: tuple[str, ...] = ()  # Sources past their deadline, deleted on the way.


class _Gathered(NamedTuple):
    size: int
    named: bool  # By the person, not found in a folder.


def parse_keep(text: str) -> float:
    """`7d` as seconds."""
    found = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    if not found or not float(found[1]):
        raise CtxtopError(f"{text!r} is not a time to keep. Give a number and s, m, h, d or w, such as 7d.")
    return float(found[1]) * _SECONDS[found[2]]


def _terms(store: Store, keep: float | None, encoding: str | None, audience: str | None = None) -> Terms:
    return Terms(
        expires_at=None if keep is None else time.time() + keep,
        codec=None if encoding is None else codec_named(encoding),
        audience=audience,
        disposable=store.agent is not None,
    )


def index_paths(
    store: Store,
    paths: Sequence[str | os.PathLike[str]],
    *,
    label: str | None = None,
    keep: float | None = None,
    encoding: str | None = None,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> IndexReport:
    """Stores files, and the files of folders. Later searches keep both up to date.

    Ignore files and the credential rule apply inside folders. A file that the person names is taken as meant.
    A file's label is its path in the project. `label` replaces that, or for several files goes before it.
    """
    job = Job(progress, cancelled)
    terms = _terms(store, keep, encoding)
    if label is not None and len(label) > MAX_LABEL:
        raise CtxtopError(f"A label is one line of 1 to {MAX_LABEL:,} characters.")
    stamps: dict[Path, str | None] = {}
    found, skipped = _gather(store, paths, stamps, job)
    if not found and not stamps:
        return IndexReport((), tuple(skipped))
    indexed = []
    expired = tidy(store, job)
    with transaction(store, job) as writer:
        db = writer.db
        writer.total = sum(file.size for file in found.values())
        if store.agent:  # Only the person brings a purged folder back.
            stamps = {folder: stamp for folder, stamp in stamps.items() if not purged.covers(db, folder)}
        else:
            purged.remove_paths(db, stamps)
        for path, file in found.items():
            is_alone = file.named and len(found) == 1
            name = label if label is not None and is_alone else store.label_of(path, label or "")
            trusted = file.named and not store.agent
            readmit = file.named or not store.agent
            try:
                if not readmit and folders.is_purged(db, bytes(path)):
                    raise Refused(purged.REASON)
                indexed.append(store_file(writer, path, name, terms, trusted=trusted, readmit=readmit))
            except Refused as reason:
                skipped.append(Skipped(store.label_of(path), str(reason)))
        folders.note_links(db, paths)
        named = {Path(path).resolve() for path in paths}
        exclusions.name_paths(db, named.intersection([*found, *stamps]))
        folders.watch(db, dict.fromkeys(stamps), label or "", terms)
        exclusions.forget_outdated(db)
        exclusions.record_ignored(db)
        # What an agent may not read is still to be looked at by the next search.
        if not any(skip.reason == _DENIED for skip in skipped):
            folders.watch(db, stamps, label or "", terms)
    return IndexReport(tuple(indexed), tuple(skipped), expired)


def _gather(
    store: Store, paths: Sequence[str | os.PathLike[str]], stamps: dict[Path, str | None], job: Job
) -> tuple[dict[Path, _Gathered], list[Skipped]]:
    """The files to store, and what is left out."""
    chosen: dict[Path, _Gathered] = {}
    skipped = []
    for given in paths:
        if not os.path.exists(given):
            raise CtxtopError(f"{given}: no such file or folder. Nothing was indexed.")
        root = Path(given).resolve()
        if store.agent and (reason := _reason_to_refuse_agent(root)):
            skipped.append(Skipped(store.label_of(root), reason))
            continue
        for found in walk(root, data_home().resolve(), stamps=stamps) if root.is_dir() else [root]:
            job.step("Finding files")
            if isinstance(found, Skipped):
                skipped.append(Skipped(store.label_of(Path(found.path)), found.reason))
            elif not (store.may_read(found) and store.may_read(os.path.abspath(given))):
                skipped.append(Skipped(store.label_of(found), _DENIED))
            elif isinstance(size := size_of(found), str):
                skipped.append(Skipped(store.label_of(found), size))
            elif found == root or found not in chosen:
                chosen[found] = _Gathered(size, named=found == root)
    return chosen, skipped


def _reason_to_refuse_agent(path: Path) -> str | None:
    """Only the person can set these two rules aside by naming a path."""
    if path.is_file() and is_credential_file(path):
        return _CREDENTIALS
    return f"ignored by {PRIVATE_LIST}" if is_private(path) else None


def store_file(
    writer: Writer, path: Path, label: str, terms: Terms, *, trusted: bool = False, readmit: bool = False
) -> Indexed:
    """Raises `Refused` for a file that cannot be stored, and notes it so that a change to it is seen.

    A `trusted` file may hold a private key. With `readmit`, it may hold text that was purged.
    """
    stamp = None
    try:
        with _refusing_unreadable():
            stamp = catalog.stamp(path.stat())  # First, so that no write can go unnoticed.
        if len(catalog.storable(label)) > MAX_LABEL:
            raise Refused(_LONG_PATH)
        old = writer.current(catalog.storable(label))
        if old and old.file_path != bytes(path):
            old = None
        if old and stamp and old.file_stamp == stamp and not terms.codec:
            if not trusted and has_private_key(writer.db, old.id):
                raise Refused(_CREDENTIALS)
            return writer.keep_unchanged(old, terms)
        with _unpacked(path, terms.codec, writer) as (file, size):
            if size - (old.size if old else 0) > writer.room:
                raise Refused(TOO_LARGE)
            if not trusted:
                _refuse_private_key(file, size, writer.room)
            copied = _purged_texts_in(writer.db, file, old)
            if copied and not readmit:
                raise Refused(purged.REASON)
            indexed = writer.add(Incoming(label, file, size, terms, file_path=bytes(path), file_stamp=stamp))
    except Refused as reason:
        exclusions.record_refusal(writer.db, path, str(reason), stamp)
        raise
    if readmit:
        purged.remove_paths(writer.db, [path])
        purged.remove_texts(writer.db, copied)
    return indexed


@contextmanager
def _refusing_unreadable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refused(f"unreadable: {error.strerror}") from error


@contextmanager
def _unpacked(path: Path, codec: str | None, writer: Writer) -> Iterator[tuple[BinaryIO, int]]:
    """A file with the bytes that a path stands for, compressed or not, and their size."""
    with ExitStack() as stack:
        with _refusing_unreadable():
            file: BinaryIO = stack.enter_context(path.open("rb"))
            compressed = is_compressed(file)
            pieces = unpacked_pages(file)
            head = next(pieces, b"")
            if compressed:
                if not detect([head], codec):  # An archive, most likely, and not worth unpacking.
                    raise Refused(_BINARY)
                file = stack.enter_context(reading.spooled(chain([head], pieces), writer.room, writer.job))
            size = max(file.seek(0, os.SEEK_END), len(head))
        if compressed and size > writer.room:
            raise Refused(TOO_LARGE)
        yield file, size


def _refuse_private_key(file: BinaryIO, size: int, room: int) -> None:
    """At most `room` bytes can be new to the store, and they are the file's last, so only those are read."""
    start = max(size - room - KEY_REACH, 0)
    with _refusing_unreadable():
        file.seek(start)
        if pages_hold_private_key(file.read(PAGE_BYTES) for _ in range(start, size, PAGE_BYTES)):
            raise Refused(_CREDENTIALS)


def _purged_texts_in(db: sqlite3.Connection, file: BinaryIO, old: SourceRow | None) -> set[purged.PurgedText]:
    """The purged texts that a file starts with, less those that its stored version has had all along."""
    with _refusing_unreadable():
        texts = purged.texts_at_start(db, pages(file))
    if texts and old:
        texts -= purged.texts_at_start(db, catalog.stored_bytes(db, old.id, 0, old.size))
    return texts


def index_texts(
    store: Store,
    texts: Iterable[Text],
    *,
    keep: float | None = None,
    audience: str | None = None,
    cancelled: IsCancelled | None = None,
) -> IndexReport:
    """Stores texts, one at a time. `audience` is the only agent session that may see them."""
    job = Job(None, cancelled)
    terms = _terms(store, keep, None, audience)
    expired = tidy(store, job)
    with transaction(store, job) as writer:
        indexed = [writer.add(text.incoming(terms)) for text in texts]
    return IndexReport(tuple(indexed), (), expired)


def index_stream(
    store: Store,
    stream: BinaryIO,
    *,
    label: str | None = None,
    stem: str = "stdin",
    origin: str | None = None,
    keep: float | None = None,
    encoding: str | None = None,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> IndexReport:
    """Stores a stream. With no label it gets an unused one: `stdin`, `stdin-2` and so on.

    What an agent stores this way goes back to its own session alone.
    """
    job = Job(progress, cancelled)
    terms = _terms(store, keep, encoding, store.agent.session if store.agent else None)
    with ExitStack() as stack:
        file = stream
        if not (stream.seekable() and not stream.tell() and stream.seek(0, os.SEEK_END)):
            # A pipe is read to its end first, so that a slow one does not hold up other writers.
            pieces = iter(lambda: stream.read(PAGE_BYTES), b"")
            file = stack.enter_context(reading.spooled(pieces, MAX_SOURCE_BYTES, job))
        if (size := file.seek(0, os.SEEK_END)) > MAX_SOURCE_BYTES:
            raise CtxtopError(f"The input is {TOO_LARGE}. Nothing was indexed.")
        expired = tidy(store, job)
        with transaction(store, job) as writer:
            writer.total = size
            name = writer.unused_label(stem) if label is None else label
            indexed = writer.add(Incoming(name, file, size, terms, origin=origin))
    return IndexReport((indexed,), (), expired)
