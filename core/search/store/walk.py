"""Finds the files to index, and says why each of the others is left out."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.core.base.credential_files import is_credential_file

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILES = (".gitignore", ".ignore", ".ctxtopignore")
_TOOL_FOLDERS = frozenset((".git", ".hg", ".svn", ".jj", "node_modules", "__pycache__", ".venv"))

_Rules = tuple[tuple[str, str, "GitIgnoreSpec"], ...]  # Folder, file name and patterns, outermost first.


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str


def walk(root: Path, own_data: Path) -> Iterator[Path | Skipped]:
    """A folder that is left out is listed once, and not entered."""
    pending = [(root, _inherited(root))]
    while pending:
        folder, rules = pending.pop()
        rules += _rules_in(folder)
        try:
            children = sorted(os.scandir(folder), key=lambda child: child.name)
        except OSError as error:
            yield Skipped(str(folder), f"unreadable: {error.strerror}")
            continue
        folders = []
        for child in children:
            if reason := _reason_to_skip(child, rules, own_data):
                yield Skipped(child.path, reason)
            elif child.is_dir():
                folders.append((Path(child.path), rules))
            else:
                yield Path(child.path)
        pending += reversed(folders)


def _reason_to_skip(child: os.DirEntry[str], rules: _Rules, own_data: Path) -> str | None:
    if child.is_symlink():
        return "symbolic link"
    if child.name in _TOOL_FOLDERS:
        return "version control or dependencies"
    if child.path == str(own_data):
        return "ctxtop's own data"
    if not child.is_dir() and is_credential_file(child.path):
        return "credential file"
    return _ignored(child.path + "/" * child.is_dir(), rules)


def _ignored(path: str, rules: _Rules) -> str | None:
    for folder, name, patterns in reversed(rules):
        verdict = patterns.check_file(path[len(folder) :].lstrip("/")).include
        if verdict is not None:
            return f"ignored by {name}" if verdict else None
    return None


def _inherited(root: Path) -> _Rules:
    """The repository's rules from above the folder. Naming an ignored folder overrides them."""
    line = [root, *root.parents]
    top = next((depth for depth, folder in enumerate(line) if (folder / ".git").exists()), None)
    if top is None:
        return ()
    rules = _rules_in(line[top], (".git/info/exclude",))
    for folder in reversed(line[1 : top + 1]):
        rules += _rules_in(folder)
    return () if top and _ignored(f"{root}/", rules) else rules


def _rules_in(folder: Path, names: tuple[str, ...] = IGNORE_FILES) -> _Rules:
    from pathspec import GitIgnoreSpec

    rules = []
    for name in names:
        if os.path.isfile(folder / name) and os.access(folder / name, os.R_OK):
            patterns = GitIgnoreSpec([])
            for line in (folder / name).read_text("utf-8-sig", "surrogateescape").splitlines():
                try:
                    patterns += GitIgnoreSpec.from_lines([line])
                except ValueError:
                    continue  # As in git, a malformed pattern matches nothing.
            rules.append((str(folder), name, patterns))
    return tuple(rules)
