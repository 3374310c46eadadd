"""Indexes files, folders, streams and texts. Each call is one transaction."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from ctxtop.core.base.compressed import is_compressed, unpacked_pages
from ctxtop.core.base.credential_files import KEY_HEAD_BYTES, holds_private_key, is_credential_file
from ctxtop.core.base.decoding import codec_named, detect
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.store import catalog, files, folders
from ctxtop.core.search.store.catalog import Terms
from ctxtop.core.search.store.deletion import tidy
from ctxtop.core.search.store.files import MAX_SOURCE_BYTES, PAGE_BYTES, TOO_LARGE, size_of
from ctxtop.core.search.store.ignore import PRIVATE_LIST, is_private
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.walk import Skipped, walk
from ctxtop.core.search.store.writer import Incoming, Indexed, Refused, Writer, transaction
from ctxtop.core.search.store.writer import Text as Text

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DENIED = "the agent may not read it"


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
    job, terms = Job(progress, cancelled), _terms(store, keep, encoding)
    stamps: dict[Path, str | None] = {}
    found, skipped = _gather(store, paths, stamps, job)
    if not found and not stamps:
        return IndexReport((), tuple(skipped))
    indexed = []
    expired = tidy(store, job)
    with transaction(store, job) as writer:
        writer.total = sum(each.size for each in found.values())
        for path, (_, named) in found.items():
            is_alone = named and len(found) == 1
            name = label if label is not None and is_alone else store.label_of(path, label or "")
            try:
                indexed.append(store_file(writer, path, name, terms, trusted=named and not store.agent))
            except Refused as reason:
                skipped.append(Skipped(store.label_of(path), str(reason)))
        folders.note_links(writer.db, paths)
        folders.readmit(writer.db, found)
        # What an agent may not read is still to be looked at by the next search.
        unfinished = any(each.reason == _DENIED for each in skipped)
        folders.watch(writer.db, dict.fromkeys(stamps) if unfinished else stamps, label or "", terms)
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
        return "credential file"
    return f"ignored by {PRIVATE_LIST}" if is_private(path) else None


def store_file(writer: Writer, path: Path, label: str, terms: Terms, *, trusted: bool) -> Indexed:
    """Raises `Refused` for a file that is binary or unreadable, or that holds a key and is not `trusted`."""
    with ExitStack() as stack:
        try:
            file: BinaryIO = stack.enter_context(path.open("rb"))
            stamp = catalog.stamp(os.fstat(file.fileno()))
            compressed = is_compressed(file)
            pieces = unpacked_pages(file)
            head = next(pieces, b"")
            if not trusted and holds_private_key(head[:KEY_HEAD_BYTES]):
                raise Refused("credential file")
            old = writer.current(catalog.storable(label))
            if old and stamp and (old.file_path, old.file_stamp) == (bytes(path), stamp) and not terms.codec:
                return writer.keep_unchanged(old, terms)
            if compressed:
                if not detect([head], terms.codec):  # An archive, most likely, and not worth unpacking.
                    raise Refused("binary file")
                file = stack.enter_context(files.spooled(chain([head], pieces), writer.room, writer.job))
            size = max(file.seek(0, os.SEEK_END), len(head))
            if compressed and size > writer.room:
                raise Refused(TOO_LARGE)
        except OSError as error:
            raise Refused(f"unreadable: {error.strerror}") from error
        return writer.add(Incoming(label, file, size, terms, file_path=bytes(path), file_stamp=stamp))


def index_texts(
    store: Store,
    texts: Iterable[Text],
    *,
    keep: float | None = None,
    audience: str | None = None,
    cancelled: IsCancelled | None = None,
) -> IndexReport:
    """Stores texts, one at a time. `audience` is the only agent session that may see them."""
    job, terms = Job(None, cancelled), _terms(store, keep, None, audience)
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
            file = stack.enter_context(files.spooled(pieces, MAX_SOURCE_BYTES, job))
        if (size := file.seek(0, os.SEEK_END)) > MAX_SOURCE_BYTES:
            raise CtxtopError(f"The input is {TOO_LARGE}. Nothing was indexed.")
        expired = tidy(store, job)
        with transaction(store, job) as writer:
            writer.total = size
            name = writer.unused_label(stem) if label is None else label
            indexed = writer.add(Incoming(name, file, size, terms, origin=origin))
    return IndexReport((indexed,), (), expired)
