"""Collecting the changes that the agents' integrations ask for, as edits of whole files."""

import copy
import json
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctxtop.core.agents.install_entries import words
from ctxtop.core.agents.integration import Part
from ctxtop.core.agents.json_values import Settings
from ctxtop.core.agents.settings import parse_settings, read_bytes
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.install.edits import FileEdit, backups_of
from ctxtop.core.integrations.install.layouts import is_plain_json, rewritten, same


class SettingsDraft:
    """The `Draft` of one `install` or `uninstall`."""

    def __init__(self, parts: Collection[Part], *, replace_status_line: bool = False) -> None:
        self.parts = parts
        self.replace_status_line = replace_status_line
        self.notes: list[str] = []
        self._files: dict[Path, tuple[bytes | None, Settings, Settings]] = {}
        self._own_files: dict[Path, bytes | None] = {}

    def settings(self, path: Path, *, comments: bool = False) -> Settings:
        if path not in self._files:
            data = read_bytes(path)
            old = parse_settings(data or b"", path)
            try:
                text = (data or b"").decode("utf-8-sig")
            except UnicodeDecodeError:
                raise CtxtopError(f"{path} is not UTF-8 text.") from None
            if not (comments or path.suffix == ".toml" or is_plain_json(text)):
                raise CtxtopError(f"{path} is not valid JSON: it has a comment or a trailing comma.")
            self._files[path] = data, old, copy.deepcopy(old)
        return self._files[path][2]

    def earlier(self, path: Path, has_ours: Callable[[Settings], bool]) -> Settings:
        return next((found for _, found in _earlier_versions(path) if not has_ours(found)), {})

    def own_file(self, path: Path, text: str | None) -> None:
        self._own_files[path] = None if text is None else text.encode()

    def note(self, text: str) -> None:
        self.notes.append(text)

    def edits(self) -> list[FileEdit]:
        """One for each file that would change."""
        edits = [
            FileEdit(path, data, _bytes_for(path, data, old, new), list(_differences(old, new)))
            for path, (data, old, new) in self._files.items()
            if not same(old, new)
        ]
        for path, data in self._own_files.items():
            if data != (before := read_bytes(path)):
                line = f"{'-' if data is None else '+'} ctxtop's own file"
                edits.append(FileEdit(path, before, data, [line], is_own=True))
        for edit in edits:
            if edit.before is not None and not os.access(edit.path, os.W_OK):
                raise CtxtopError(f"{edit.path} is read-only.")
        return edits


def _earlier_versions(path: Path) -> Iterator[tuple[bytes, Settings]]:
    for _, backup in sorted(backups_of(path).items(), reverse=True):
        with suppress(CtxtopError, OSError):
            data = backup.read_bytes()
            yield data, parse_settings(data, path)


def _bytes_for(path: Path, before: bytes | None, old: Settings, new: Settings) -> bytes | None:
    """Settings that are back to an earlier state get that state's very bytes, or its absence."""
    has_comments = path.suffix == ".toml" or not is_plain_json((before or b"").decode("utf-8-sig"))
    for data, earlier in _earlier_versions(path):
        # Comments are not among the settings, and one written since the backup must not be lost.
        if same(earlier, new) and (not has_comments or _comments(data) == _comments(before or b"")):
            return data
    if not (new or path.is_symlink() or (has_comments and _comments(before or b""))):
        return None
    after = rewritten(before or b"", old, new, path)
    if not same(parse_settings(after, path), new):
        raise CtxtopError(f"{path} has a layout that ctxtop cannot change safely.")
    return after


def _comments(data: bytes) -> list[bytes]:
    """The lines that may hold a comment."""
    lines = (line.strip() for line in data.splitlines())
    return [line.rstrip(b",") for line in lines if any(mark in line for mark in (b"#", b"//", b"/*"))]


def _differences(old: Settings, new: Settings) -> Iterator[str]:
    """Only the values that change, since their neighbours may be credentials."""
    for key in {**old, **new}:
        if words(old.get(key)) or words(new.get(key)):
            yield from _changed_values(key, old.get(key), new.get(key))
        elif not same(old.get(key), new.get(key)):
            olds, news = old.get(key) or {}, new.get(key) or {}
            for inner in {**olds, **news}:
                yield from _changed_values(f"{key}.{inner}", olds.get(inner), news.get(inner))


def _changed_values(name: str, old: Any, new: Any) -> Iterator[str]:
    olds, news = ([] if each is None else each if isinstance(each, list) else [each] for each in (old, new))
    for sign, these, those in (("-", olds, news), ("+", news, olds)):
        for each in these:
            if not any(same(each, other) for other in those):
                yield f"{sign} {name}: {json.dumps(each, ensure_ascii=False, default=str)}"
