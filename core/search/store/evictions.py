"""The names of the results that a session was told to search, and that its store has let go since.

They are kept apart from the store, which may have gone as a whole.
"""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from ctxtop.core.base.notes import note_file, read_note, write_note

EXPIRED = "expired"
EVICTED = "evicted to make room"
ADVICE = "If that is safe, repeat the call that made it."

_MOST_NAMES = 200


def record(session: str, losses: Iterable[tuple[str, str]]) -> None:
    """Notes labels, each with the reason why it went."""
    if new := list(losses):
        known = [*new, *of_session(session).items()]
        write_note(_file(session), msgspec.json.encode(known[:_MOST_NAMES]))


def of_session(session: str) -> dict[str, str]:
    """The reason for each label, the latest first."""
    try:
        return dict(msgspec.json.decode(read_note(_file(session)), type=list[tuple[str, str]]))
    except msgspec.DecodeError:
        return {}


def _file(session: str) -> Path:
    return note_file("evictions", session)
