"""The small files that the hook keeps between calls. None holds any of a session's text."""

import os
import sys
import time

from ctxtop.core.base.private_files import append_line, make_private_folder

_KEEP_SECONDS = 90 * 86_400


def note_path(kind: str, name: str) -> str:
    """Where a note belongs. It is in ctxtop's data folder, found without the cost of importing pathlib."""
    if not (home := os.environ.get("CTXTOP_HOME")):
        usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
        variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_DATA_HOME"
        home = os.path.join(os.environ.get(variable) or usual, "ctxtop")
    plain = "".join(
        character if character.isascii() and character.isalnum() else "-" for character in name[-200:]
    )
    return os.path.join(os.path.expanduser(home), "hook", kind, plain)


def append(path: str, line: str) -> None:
    """Add a line to a note. Starting a new note deletes the old ones of its kind."""
    if not os.path.exists(path):
        make_private_folder(os.path.dirname(path))
        _delete_old(os.path.dirname(path))
    append_line(path, line)


def record_window_once(transcript: str, model: str, window_tokens: int) -> None:
    """Record the window that the agent states, unless it is what this session stated last."""
    marker = note_path("windows", transcript)
    statement = f"{model} {window_tokens}"
    try:
        with open(marker, "rb") as file:
            if file.read().endswith(f"{statement}\n".encode()):
                return
    except OSError:
        pass
    from contextlib import suppress

    from ctxtop.core.agents.settings.stated_windows import record_window

    with suppress(OSError):  # A full disk must not stop the rest of the hook.
        record_window(transcript, model, window_tokens)
        append(marker, statement)


def _delete_old(folder: str) -> None:
    from contextlib import suppress

    for entry in list(os.scandir(folder)):
        with suppress(FileNotFoundError):
            if entry.stat().st_mtime < time.time() - _KEEP_SECONDS:
                os.unlink(entry.path)
