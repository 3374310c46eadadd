"""Guesses which folders version 0.1.0 was given, since it recorded only their files."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ctxtop.core.base.paths import data_home
from ctxtop.core.search.store.catalog import SourceRow
from ctxtop.core.search.store.files import is_text
from ctxtop.core.search.store.walk import walk


def likely_folders(entries: Sequence[SourceRow]) -> list[Path]:
    """The outermost folders that had at least half of their text files stored."""
    held: defaultdict[Path, dict[bytes, float]] = defaultdict(dict)
    for entry in entries:
        if entry.file_path:
            for folder in _folders_above(Path(os.fsdecode(entry.file_path)), entry.label):
                held[folder][entry.file_path] = entry.indexed_at
    likely: set[Path] = set()
    for folder, stored in sorted(held.items()):
        with suppress(OSError):  # A folder that cannot be read must not stop the upgrade.
            if likely.isdisjoint(folder.parents) and folder.is_dir():
                left_out = list(islice(_left_out(folder, stored), len(stored) + 1))
                if len(left_out) <= len(stored):
                    likely.add(folder)
    return sorted(likely)


def _folders_above(file: Path, label: str) -> Sequence[Path]:
    """As far as the project, if the label is the file's path in it. Otherwise only its own."""
    is_in_project = file.as_posix().endswith(f"/{label}")
    return file.parents[: len(Path(label).parts) if is_in_project else 1]


def _left_out(folder: Path, stored: dict[bytes, float]) -> Iterator[Path]:
    """The text files that were there when the others were stored."""
    indexed_at = max(stored.values())
    for path in walk(folder, data_home().resolve(), known=stored.__contains__):
        if isinstance(path, Path) and os.path.getmtime(path) <= indexed_at and is_text(path):
            yield path
