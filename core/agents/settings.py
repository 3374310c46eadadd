"""Reading an agent's settings file, cheaply enough to ask again on every key press."""

import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec

Settings = TypeVar("Settings")

_read: dict[tuple[Path, type], tuple[int, Any]] = {}


def settings_in(path: Path, kind: type[Settings]) -> Settings:
    """Only the fields that `kind` names are kept. A missing or broken file gives the defaults."""
    try:
        stamp = os.stat(path).st_mtime_ns
    except (OSError, ValueError):
        stamp = 0
    if (path, kind) not in _read or _read[path, kind][0] != stamp:
        decode = msgspec.toml.decode if path.suffix == ".toml" else msgspec.json.decode
        try:
            _read[path, kind] = stamp, decode(path.read_text("utf-8-sig"), type=kind) if stamp else kind()
        except (OSError, ValueError, RecursionError):
            _read[path, kind] = stamp, kind()
    settings: Settings = _read[path, kind][1]
    return settings


def files_consulted() -> list[Path]:
    """Every settings file asked for so far, present or not."""
    return [path for path, _ in _read]
