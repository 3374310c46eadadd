"""Changing another program's JSON settings: previewed, backed up, and in the file's own layout."""

import codecs
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ctxtop.core.agents.claude_code import settings
from ctxtop.core.agents.claude_code.settings import Settings
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.files import write_atomically

_BACKUP = ".ctxtop-backup-"


class Edit(NamedTuple):
    path: Path
    before: bytes | None
    after: bytes | None  # None where there is no file.
    lines: list[str]  # Only the values that change: their neighbours may be credentials.


def edit_of(path: Path, change: Callable[[Settings, Path], None]) -> Edit | None:
    """What `change` would do to the file. None if nothing."""
    before = settings.read_bytes(path)
    try:
        old, new = settings.parse(before, path), settings.parse(before, path)
        change(new, path)
    except CtxtopError as error:
        raise CtxtopError(f"{error} Nothing was changed. Mend the file and try again.") from None
    if _same(old, new):
        return None
    if before is not None and not os.access(path, os.W_OK):
        raise CtxtopError(f"{path} is read-only. Nothing was changed.")
    return Edit(path, before, _bytes_for(new, before, path), list(_differences(old, new, "")))


def apply(edits: Sequence[Edit]) -> list[Path]:
    """Makes all of the edits or none, and returns the backups."""
    for edit in edits:
        if settings.read_bytes(edit.path) != edit.before:
            raise CtxtopError(f"{edit.path} was changed just now. Nothing was written; try again.")
    backups = [_back_up(edit.path, edit.before) for edit in edits if edit.before is not None]
    for done, edit in enumerate(edits):
        try:
            _write(edit.path, edit.after)
        except BaseException:
            for made in edits[:done]:
                _write(made.path, made.before)
            raise
    return backups


def earlier_versions(path: Path) -> Iterator[tuple[bytes, Settings]]:
    """The file's backups, newest first."""
    for _, backup in sorted(_backups(path).items(), reverse=True):
        with suppress(CtxtopError, OSError):
            data = backup.read_bytes()
            yield data, settings.parse(data, backup)


def _backups(path: Path) -> dict[int, Path]:
    numbered = ((each.name.rpartition("-")[2], each) for each in path.parent.glob(f"{path.name}{_BACKUP}*"))
    return {int(number): each for number, each in numbered if number.isdecimal()}


def _back_up(path: Path, data: bytes) -> Path:
    backup = path.with_name(f"{path.name}{_BACKUP}{max(_backups(path), default=0) + 1}")
    write_atomically(backup, data)
    return backup


def _write(path: Path, data: bytes | None) -> None:
    if data is None:
        path.resolve().unlink()
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data, path.stat().st_mode & 0o777 if path.exists() else 0o600)


def _bytes_for(new: Settings, before: bytes | None, path: Path) -> bytes | None:
    """Settings that are back to an earlier state get that state's very bytes, or its absence."""
    for data, earlier in earlier_versions(path):
        if _same(earlier, new):
            return data
    if not new and not path.is_symlink():
        return None
    before = before or b""
    indent = re.search(rb'\n([ \t]+)"', before)
    text = json.dumps(new, indent=indent[1].decode() if indent else 2, ensure_ascii=False)
    text += "" if before.endswith(b"}") else "\n"
    mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    return mark + text.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode(errors="backslashreplace")


def _same(one: Any, other: Any) -> bool:
    """To Python, but not to JSON, 1 equals true."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _differences(old: Any, new: Any, where: str) -> Iterator[str]:
    if _same(old, new):
        return
    if where.count(".") < (2 if where.startswith((".hooks", ".mcpServers")) else 1):
        old, new = old or {}, new or {}
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{where}.{key}")
        return
    olds, news = (each if isinstance(each, list) else [each] * (each is not None) for each in (old, new))
    for sign, these, those in (("-", olds, news), ("+", news, olds)):
        for each in these:
            if each not in those:
                yield f"{sign} {where[1:]}: {json.dumps(each, ensure_ascii=False)}"
