"""The files that a search leaves out: stored ones that are now ignored, and those that could not be stored.

Indexing a path by name sets aside the rules that ignore it at that time. A rule that is added later applies.
What was stored of an ignored file is hidden and never deleted, since it may be the only copy.
"""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path

from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.ignore import IGNORE_FILES, Rules, is_private, is_repository, rules_above

_IGNORED_BY = "ignored by "
_IS_IGNORED = f"reason LIKE '{_IGNORED_BY}%'"
_STORED_FILES = "SELECT DISTINCT file_path FROM main.sources WHERE file_path NOT NULL"
_FOLDERS = "SELECT path FROM main.folders"
# Facts about the ignore files as they were when the ignored files were last recorded.
_RULES_DIGEST = "digest of the ignore files"
_GIT_FILES = "paths of git's ignore files"


class IgnoredPaths:
    """Which paths the ignore files leave out now. An instance reads each ignore file once."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._named = {
            _path(path): frozenset(digests.split())
            for path, digests in db.execute("SELECT path, rules FROM named_paths")
        }
        self._all_rules = cache(self._read_rules)
        self._rules = cache(lambda folder, set_aside: self._all_rules(folder).without(set_aside))
        self._ignoring_file = cache(self._find_ignoring_file)

    @cached_property
    def rules_changed(self) -> bool:
        """Whether an ignore file has changed since `record_ignored`."""
        return bool(_rules_digest(self._db) != catalog.fact(self._db, _RULES_DIGEST))

    @cached_property
    def stored(self) -> dict[bytes, str]:
        """The stored files that are ignored, each with the reason."""
        if self.rules_changed:
            return self._match_stored()
        return dict(self._db.execute(f"SELECT path, reason FROM left_out WHERE {_IS_IGNORED}"))

    def source_ids(self) -> set[int]:
        """Every version of the stored files that are ignored."""
        query = "SELECT id FROM main.sources WHERE file_path = ?"
        return {source for path in self.stored for (source,) in self._db.execute(query, (path,))}

    def has(self, file: bytes) -> bool:
        """Whether agents must not get a stored file. For them, nothing sets a `.ctxtopignore` aside."""
        if file in self.stored:
            return True
        return bool(self._named and self._set_aside(_path(file))) and is_private(_path(file))

    def reason(self, path: Path, *, is_folder: bool = False) -> str | None:
        """Why a path is ignored, or None if it is not."""
        name = self._ignoring_file(path, is_folder, self._set_aside(path))
        return f"{_IGNORED_BY}{name}" if name else None

    def rules_above(self, folder: Path) -> Rules:
        """The rules that an indexed folder inherits."""
        rules = self._rules(folder.parent, self._set_aside(folder))
        return rules.in_repository(folder) if is_repository(folder) else rules

    def overridden_by_naming(self, path: Path) -> set[str]:
        """The digests of the patterns that do not apply when this path is indexed by name."""
        digests = {digest for folder in path.parents for digest in self._all_rules(folder).digests}
        if path.is_dir():
            return digests - rules_above(path).digests
        return digests if self._ignoring_file(path, False, frozenset()) else set()

    def git_files(self) -> set[Path]:
        return {file for folder in _folders(self._db) for file in self._all_rules(_path(folder)).git_files}

    def _match_stored(self) -> dict[bytes, str]:
        paths = [path for (path,) in self._db.execute(_STORED_FILES)]
        return {path: reason for path in paths if (reason := self.reason(_path(path)))}

    def _set_aside(self, path: Path) -> frozenset[str]:
        if not self._named:
            return frozenset()
        return frozenset().union(*(self._named.get(step, ()) for step in (path, *path.parents)))

    def _read_rules(self, folder: Path) -> Rules:
        inherited = Rules() if folder == folder.parent else self._all_rules(folder.parent)
        if is_repository(folder):
            inherited = inherited.in_repository(folder)
        return inherited.inside(folder)

    def _find_ignoring_file(self, path: Path, is_folder: bool, set_aside: frozenset[str]) -> str | None:
        folder = path.parent
        if folder == path:
            return None
        rules = self._rules(folder, set_aside)
        return self._ignoring_file(folder, True, set_aside) or rules.ignored_by(str(path), is_folder)


def name_paths(db: sqlite3.Connection, paths: Iterable[Path]) -> None:
    """Records the rules that are set aside for files and folders that were indexed by name."""
    ignored = IgnoredPaths(db)
    for path in paths:
        digests = " ".join(sorted(ignored.overridden_by_naming(path)))
        before = db.execute("SELECT rules FROM named_paths WHERE path = ?", (bytes(path),)).fetchone()
        if digests and before != (digests,):
            db.execute("INSERT OR REPLACE INTO named_paths VALUES (?, ?)", (bytes(path), digests))
            db.execute("DELETE FROM facts WHERE name = ?", (_RULES_DIGEST,))


def named_paths(db: sqlite3.Connection) -> list[bytes]:
    return [path for (path,) in db.execute("SELECT path FROM named_paths")]


def name_indexed_paths(db: sqlite3.Connection) -> None:
    """Takes every indexed path as named, for a store that does not say which were. So all stay searched."""
    name_paths(db, [_path(path) for (path,) in db.execute(f"{_STORED_FILES} UNION {_FOLDERS}")])


def record_ignored(db: sqlite3.Connection) -> bool:
    """If the ignore files have changed, records which stored files they ignore, so that searches need not.

    Every folder then needs another look, since a file of it may have stopped being ignored.
    Returns whether they had changed.
    """
    ignored = IgnoredPaths(db)
    if not ignored.rules_changed:
        return False
    catalog.set_fact(db, _GIT_FILES, b"\0".join(sorted(map(bytes, ignored.git_files()))))
    catalog.set_fact(db, _RULES_DIGEST, _rules_digest(db))
    db.execute(f"DELETE FROM left_out WHERE {_IS_IGNORED}")
    db.executemany("INSERT OR REPLACE INTO left_out VALUES (?, ?, NULL)", ignored.stored.items())
    db.execute("UPDATE folders SET stamp = NULL")
    return True


def record_refusal(db: sqlite3.Connection, path: Path, reason: str, stamp: str | None) -> None:
    """Notes a folder's file that could not be stored, so that it is tried again when it changes."""
    if not db.execute("SELECT 1 FROM sources WHERE file_path = ?", (bytes(path),)).fetchone():
        db.execute("INSERT OR REPLACE INTO left_out VALUES (?, ?, ?)", (bytes(path), reason, stamp))


def refused_files(db: sqlite3.Connection) -> dict[bytes, str | None]:
    """The stamp that each file had when it could not be stored."""
    return dict(db.execute(f"SELECT path, stamp FROM left_out WHERE NOT {_IS_IGNORED}"))


def count_refused(db: sqlite3.Connection, reason: str) -> int:
    paths = db.execute("SELECT path FROM left_out WHERE reason = ?", (reason,))
    return sum(os.path.exists(path) for (path,) in paths)


def forget_outdated(db: sqlite3.Connection) -> None:
    """Drops what was noted about paths that are gone or no longer indexed, and refusals that were undone."""
    db.execute(f"DELETE FROM named_paths WHERE path NOT IN ({_STORED_FILES} UNION {_FOLDERS})")
    db.execute(f"DELETE FROM left_out WHERE ({_IS_IGNORED}) != (path IN ({_STORED_FILES}))")
    folders = {path for (path,) in db.execute(_FOLDERS)}
    for path in refused_files(db):
        if os.path.dirname(path) not in folders or not os.path.exists(path):
            db.execute("DELETE FROM left_out WHERE path = ?", (path,))


def _rules_digest(db: sqlite3.Connection) -> bytes:
    """A digest of every ignore file that bears on an indexed path."""
    names = [os.fsencode(name) for name in IGNORE_FILES]
    git_files = (catalog.fact(db, _GIT_FILES) or b"").split(b"\0")
    folders = sorted(_folders(db))
    digest = sha256(b"\0".join(top for top in folders if os.access(os.path.join(top, b".git"), os.F_OK)))
    for path in [*git_files, *(os.path.join(folder, name) for folder in folders for name in names)]:
        if os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                digest.update(b"\0%s\0%s" % (path, file.read()))
    return digest.digest()


def _folders(db: sqlite3.Connection) -> set[bytes]:
    """The indexed folders, the folders of the stored files, and all the folders above those."""
    separator = os.sep.encode()
    nearest = {path.rpartition(separator)[0] or separator for (path,) in db.execute(_STORED_FILES)}
    nearest.update(path for (path,) in db.execute(_FOLDERS))
    found: set[bytes] = set()
    for folder in nearest:
        while folder not in found:
            found.add(folder)
            folder = os.path.dirname(folder)
    return found


def _path(path: bytes) -> Path:
    return Path(os.fsdecode(path))
