"""The log of what was read from each source.

It is a file for each source, beside the database: reading never waits for a writer, and a purge
removes a source's log whole. A search logs only the words that its hit holds, so no log can keep
a word that belongs to another source alone.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.base.private_files import append_line


class Retrieval(NamedTuple):
    at: int
    action: str
    size: int
    words: str
    address: str


def log_folder(store: Path) -> Path:
    return store.with_name("retrievals")


def record(
    store: Path, source: int, action: str, address: str, size: int, words: str = "", *, at: int | None = None
) -> None:
    """Call while the source is being read: a purge waits for readers before it removes logs."""
    line = "\t".join((f"{at or time.time():.0f}", action, str(size), " ".join(words.split()), address))
    with suppress(OSError):  # A full disk must not stop a read.
        log_folder(store).mkdir(mode=0o700, exist_ok=True)
        append_line(log_folder(store) / str(source), line)


def forget(store: Path, sources: Iterable[int]) -> None:
    for source in sources:
        with suppress(OSError):
            os.unlink(log_folder(store) / str(source))


def move(store: Path, source: int, new_store: Path, new_source: int) -> None:
    for at, action, size, words, address in read(store, source):
        record(new_store, new_source, action, address, size, words, at=at)


def read(store: Path, source: int) -> list[Retrieval]:
    """Oldest first. A line that was cut short is passed over."""
    try:
        lines = (log_folder(store) / str(source)).read_bytes().decode(errors="replace").split("\n")
    except FileNotFoundError:
        return []
    rows = [row for line in lines if len(row := line.split("\t", 4)) == 5]
    return [
        Retrieval(int(at), action, int(size), words, address)
        for at, action, size, words, address in rows
        if len(at) <= 10 and at.isdecimal() and size.isdecimal()
    ]
