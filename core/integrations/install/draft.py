"""Collecting the changes that the agents' integrations ask for, as edits of whole files."""

import copy
import json
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ctxtop.core.agents.integration import Part
from ctxtop.core.agents.json_values import Settings
from ctxtop.core.agents.settings import parse_settings, read_bytes
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.install.edits import Backup, FileEdit, backups_of
from ctxtop.core.integrations.install.layouts import ABSENT, Keys, changes, is_plain_json, rewritten, same


class _DraftedFile(NamedTuple):
    path: Path
    data: bytes | None
    old: Settings
    new: Settings


class SettingsDraft:
    """The `Draft` of one `install` or `uninstall`."""

    def __init__(self, parts: Collection[Part], *, replace_status_line: bool = False) -> None:
        self.parts = parts
        self.replace_status_line = replace_status_line
        self.notes: list[str] = []
        self._files: dict[object, _DraftedFile] = {}
        self._own_files: dict[Path, bytes | None] = {}

    def settings(self, path: Path, *, comments: bool = False) -> Settings:
        identity = _identity(path)
        if identity not in self._files:
            data = read_bytes(path)
            old = parse_settings(data or b"", path)
            if not json.detect_encoding(data or b"").startswith("utf-8"):
                raise CtxtopError(f"{path} is not UTF-8 text.")
            text = (data or b"").decode("utf-8-sig")
            if not (comments or path.suffix == ".toml" or is_plain_json(text)):
                raise CtxtopError(f"{path} is not valid JSON: it has a comment or a trailing comma.")
            self._files[identity] = _DraftedFile(path, data, old, copy.deepcopy(old))
        return self._files[identity].new

    def earlier(self, path: Path, has_ours: Callable[[Settings], bool]) -> Settings:
        return next((found for _, _, found in _earlier_versions(path) if not has_ours(found)), {})

    def own_file(self, path: Path, text: str | None) -> None:
        self._own_files[path] = None if text is None else text.encode()

    def note(self, text: str) -> None:
        self.notes.append(text)

    def edits(self) -> list[FileEdit]:
        """One for each file that would change."""
        edits = [_edit(file) for file in self._files.values() if not same(file.old, file.new)]
        for path, data in self._own_files.items():
            if data != (before := read_bytes(path)):
                line = f"{'-' if data is None else '+'} ctxtop's own file"
                edits.append(FileEdit(path, before, data, [line]))
        for edit in edits:
            if edit.before is not None and not os.access(edit.path, os.W_OK):
                raise CtxtopError(f"{edit.path} is read-only.")
        return edits


def _identity(path: Path) -> object:
    """What is equal for all names of one file. Two agents may share their settings through a link."""
    if not path.exists():
        return os.path.realpath(path)
    status = path.stat()
    return status.st_dev, status.st_ino


def _edit(file: _DraftedFile) -> FileEdit:
    """The file's next bytes, and the lines that show the change. Both come from one list of changes."""
    wanted = list(changes(file.old, file.new))
    lines = [
        line
        for change in wanted
        for sign, value in (("-", change.old), ("+", change.new))
        for line in _shown(sign, change.keys, value)
    ]
    after = rewritten(file.data or b"", wanted, file.path)
    if not _holds(after, file):
        raise CtxtopError(f"{file.path} has a layout that ctxtop cannot change safely.")

    was_there = False  # Whether the file is older than ctxtop's entries.
    for backup, data, earlier in _earlier_versions(file.path):
        was_there = was_there or b"ctxtop" not in data
        if not same(earlier, file.new):
            continue
        # Removing an entry cannot tell `{ }` from `{}`. If nobody has touched the file, the backup can.
        if rewritten(data, list(changes(earlier, file.old)), file.path) == file.data:
            return FileEdit(file.path, file.data, data, lines)
        if backup.is_from_old_release and data != after and _differs_only_in_layout(data, after, file.new):
            return FileEdit(file.path, file.data, data, [*lines, f"~ the layout of {backup.path.name}"])
    is_empty = _without_blanks(after) in ("", "{}")
    if is_empty and not (was_there or file.path.is_symlink() or file.path.stat().st_nlink > 1):
        return FileEdit(file.path, file.data, None, lines)
    return FileEdit(file.path, file.data, after, lines)


def _holds(data: bytes, file: _DraftedFile) -> bool:
    """Whether the bytes give the drafted settings. A TOML table with no header goes with its last value."""
    try:
        written = parse_settings(data, file.path)
    except CtxtopError:
        return False
    return all(change.old is ABSENT and change.new == {} for change in changes(written, file.new))


def _earlier_versions(path: Path) -> Iterator[tuple[Backup, bytes, Settings]]:
    for backup in backups_of(path):
        with suppress(CtxtopError, OSError):
            data = backup.path.read_bytes()
            yield backup, data, parse_settings(data, path)


def _differs_only_in_layout(backup: bytes, after: bytes, settings: Settings) -> bool:
    """Whether a backup with these settings also has their order, and the comments of `after`."""
    texts = [data.decode("utf-8-sig") for data in (backup, after)]
    if all(map(is_plain_json, texts)):
        return json.dumps(json.loads(texts[0].strip() or "{}")) == json.dumps(settings)
    return _without_blanks(backup) == _without_blanks(after)


def _without_blanks(data: bytes) -> str:
    return "".join(data.decode("utf-8-sig").split())


def _shown(sign: str, keys: Keys, value: Any) -> Iterator[str]:
    """A line for each entry in a value. Neighbouring values are never shown, as they may be credentials."""
    if value is ABSENT:
        return
    if value and isinstance(value, dict) and len(keys) == 1 and "command" not in value:
        for key, member in value.items():
            yield from _shown(sign, (*keys, key), member)
    elif value and isinstance(value, list) and len(keys) <= 2:
        for position, item in enumerate(value):
            yield from _shown(sign, (*keys, position), item)
    else:
        name = ".".join(key for key in keys if isinstance(key, str))
        yield f"{sign} {name}: {json.dumps(value, ensure_ascii=False, default=str)}"
