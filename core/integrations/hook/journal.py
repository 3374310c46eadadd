"""What the hook did for a session: for telling when the agent asks again, and for `savings`."""

import os
from contextlib import suppress
from typing import Literal

import msgspec

from ctxtop.core.agents.hook_events import HookEvent
from ctxtop.core.integrations.hook import notes
from ctxtop.core.model.tokens.estimate import Shape


class JournalEntry(msgspec.Struct, kw_only=True, omit_defaults=True):
    kind: Literal["kept_out", "brief", "note"]
    time: float
    shape: Shape
    """What the token estimate needs to know of the text that was kept out or added."""
    call_id: str = ""
    request: str = ""
    """A digest of what was asked for."""
    content: str = ""
    """A digest of the text."""


def add_entry(event: HookEvent, entry: JournalEntry) -> None:
    notes.append(_path(event.transcript or event.session), msgspec.json.encode(entry).decode())


def journal_entries(transcript: str) -> list[JournalEntry]:
    """The entries for the session with this transcript, oldest first. One that was cut short is left out."""
    found = []
    with suppress(FileNotFoundError), open(_path(transcript), "rb") as file:
        for line in file:
            with suppress(msgspec.DecodeError):
                found.append(msgspec.json.decode(line, type=JournalEntry))
    return found


def _path(transcript: str) -> str:
    return notes.note_path("journals", os.path.basename(transcript))
