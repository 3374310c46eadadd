"""The figures that `status` keeps for a session between runs. They hold none of its text."""

import contextlib
import json
import os
import time
import zlib
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.base.paths import data_home

_VERSION = 1
_KEPT_SECONDS = 30 * 86_400


class Note(NamedTuple):
    session: str
    agent: str
    model: str
    # The last call, and a place in the file at or just before its first line.
    timestamp: str
    prompt: int
    offset: int
    # What the line shows.
    composition: dict[str, int]
    window: int | None
    compacts_at: int | None
    headroom: int | None
    doubtful: int
    growths: list[int]
    just_compacted: bool
    # When all that stops being true.
    told_window: int
    file_state: list[int]
    read_to: int
    holds_to: int
    """The largest prompt for which the limits need no second look."""
    guessed: int
    """Tokens whose category was skimmed, and not settled by the ledger."""
    settings: dict[str, int]
    variables: int
    version: int = _VERSION


def note_path(session: str) -> Path:
    """`session` is the text of its location, with links resolved."""
    checksum = zlib.crc32(session.encode(errors="replace"))
    return data_home() / "status" / f"{Path(session).stem[-36:]}-{checksum:08x}.json"


def read_note(session: str) -> Note | None:
    try:
        note = Note(**json.loads(note_path(session).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    return note if (note.version, note.session) == (_VERSION, session) else None


def write_note(note: Note) -> None:
    """A note is only a shortcut, so it is not flushed to disk and failing to write one is no error."""
    path = note_path(note.session)
    scratch = path.with_suffix(f".{os.getpid()}")
    with contextlib.suppress(OSError):
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(json.dumps(note._asdict()))
        os.replace(scratch, path)


def forget_old_notes() -> None:
    with contextlib.suppress(OSError):
        for path in (data_home() / "status").iterdir():
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()


def file_state(path: str) -> list[int]:
    """A database's newest rows are in the log beside it."""
    status = os.stat(path)
    return [status.st_ino, status.st_size, status.st_mtime_ns, modified(f"{path}-wal")]


def modified(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except (OSError, ValueError):
        return 0


def variables_checksum() -> int:
    """Of the environment variables that can move a limit."""
    words = ("COMPACT", "_CONTEXT", "CTXTOP_WINDOW", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR")
    chosen = sorted(item for item in os.environ.items() if any(word in item[0] for word in words))
    return zlib.crc32(ascii(chosen).encode())
