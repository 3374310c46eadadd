"""Finds the files to index, and says why each of the others is left out."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from ctxtop.core.base.credential_files import is_credential_file
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.ignore import Rules, rules_above

_TOOL_FOLDERS = frozenset((".git", ".hg", ".svn", ".jj", "node_modules", "__pycache__", ".venv"))


class Skipped(Struct, frozen=True):
    path: str
    reason: str


def walk(
    root: Path,
    own_data: Path,
    *,
    stamps: dict[Path, str | None] | None = None,
    known: Callable[[bytes], bool] | None = None,
    inherited: Rules | None = None,
) -> Iterator[Path | Skipped]:
    """The files under a folder. A folder that is left out is listed once, and not entered.

    `stamps` receives each folder that is entered. Files and folders that are `known` are passed over.
    Without `inherited` rules, the folder is taken to have been named just now.
    """
    pending = [(root, rules_above(root) if inherited is None else inherited)]
    while pending:
        folder, rules = pending.pop()
        try:
            stamp = catalog.stamp(folder.stat())  # First, so that no file can arrive unnoticed in between.
            children = sorted(os.scandir(folder), key=lambda child: child.name)
        except OSError as error:
            yield Skipped(str(folder), f"unreadable: {error.strerror}")
            continue
        if stamps is not None:
            stamps[folder] = stamp
        if folder != root and any(child.name == ".git" for child in children):
            rules = rules_above(folder)  # Another repository, with rules of its own.
        rules = rules.inside(folder)
        folders = []
        for child in children:
            if known and known(os.fsencode(child.path)):
                continue
            if reason := _reason_to_skip(child, rules, own_data):
                yield Skipped(child.path, reason)
            elif child.is_dir():
                folders.append((Path(child.path), rules))
            else:
                yield Path(child.path)
        pending += reversed(folders)


def _reason_to_skip(child: os.DirEntry[str], rules: Rules, own_data: Path) -> str | None:
    if child.is_symlink():
        return "symbolic link"
    if child.name in _TOOL_FOLDERS:
        return "version control or dependencies"
    if child.path == str(own_data):
        return "ctxtop's own data"
    if not child.is_dir() and is_credential_file(child.path):
        return "credential file"
    file = rules.ignored_by(child.path, child.is_dir())
    return f"ignored by {file}" if file else None
