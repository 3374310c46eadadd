"""What an agent has told the hook or the status line of a model's window, which its transcript lacks.

It cannot be worked out again, so it is kept apart from the cache.
"""

import json
import os
import re
from pathlib import Path

from ctxtop.core.base.dependencies import tracked
from ctxtop.core.base.notes import note_file, read_note, write_note
from ctxtop.core.base.paths import file_stamp

_ANY_SESSION = ""


def record_window(transcript: str, model: str, window_tokens: int) -> None:
    """Remember the model's limit in the session at that path. Writes only what is news."""
    if not transcript or not model or window_tokens <= 0:
        return
    for path in window_files(transcript):
        windows = _read(path)
        if windows.get(_bare(model)) != window_tokens:
            write_note(path, json.dumps(windows | {_bare(model): window_tokens}).encode())


def window_files(transcript: str) -> list[Path]:
    """Where the limits of that session are recorded, and those of any session."""
    return [_file_of(transcript), _file_of(_ANY_SESSION)]


def stated_window(transcript: str, model: str) -> int:
    """The limit last recorded for the model in that session, or 0."""
    path = _file_of(transcript)
    file_stamp(path)  # A cached result then depends on the stamp, which is far quicker to check than this.
    return _read(path).get(_bare(model), 0)


@tracked
def last_stated_window(model: str) -> int:
    """The limit last recorded for the model in any session, or 0."""
    return stated_window(_ANY_SESSION, model)


def is_same_model(stated: str, called: str) -> bool:
    """Whether an agent's name for a model and a provider's are of the same one."""
    return _bare(stated) == _bare(called)


def _file_of(transcript: str) -> Path:
    return note_file("windows", transcript and os.path.realpath(transcript))


def _bare(model: str) -> str:
    """The maker's id, without what an agent or a cloud adds: `us.anthropic.claude-opus-4-6-v1[1m]`."""
    return re.sub(r"^.*(/|anthropic\.)|([-@]\d{8})?(-v\d(:\d)?)?(\[.*)?$", "", model.lower())


def _read(path: Path) -> dict[str, int]:
    try:
        return {model: size for model, size in json.loads(read_note(path)).items() if type(size) is int}
    except (ValueError, AttributeError):
        return {}
