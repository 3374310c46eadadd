"""What the hook records of a session: what it did, and which session is about to call the MCP server."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from ctxtop.core.agents.hooks.events import HookEvent
from ctxtop.core.agents.hooks.processes import is_ancestor
from ctxtop.core.agents.install.integration import Caller
from ctxtop.core.agents.registry import integration_of
from ctxtop.core.base.paths import find_project
from ctxtop.core.integrations.hook import notes
from ctxtop.core.model.tokens.families import Shape

# What the hook did for a session: for telling when the agent asks again, and for `savings`.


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


# How the MCP server learns which session, or sub-agent, is calling it.
# One server outlives `/clear` and serves every sub-agent, and the model must not be able to choose whose
# text it gets. So the hook, which the agent itself calls, leaves a ticket under the id of each call.


def announce(agent: str, event: HookEvent) -> str:
    """Leave the ticket for a call of one of ctxtop's tools, and return the hook's answer."""
    integration = integration_of(agent)
    answer = integration.vet_own_call(event, project_of(event))
    if event.call_id:
        with suppress(OSError, ValueError):  # Failing here would lose the answer, which may be a refusal.
            caller = integration.caller_of_event(event, agent)
            notes.append(notes.note_path("tickets", event.call_id), msgspec.json.encode(caller).decode())
    return answer


def redeem(call_id: str) -> Caller | None:
    """The caller that the hook announced. A ticket works once."""
    path = notes.note_path("tickets", call_id)
    try:
        newest = Path(path).read_bytes().splitlines()[-1]
        os.unlink(path)
        caller = msgspec.json.decode(newest, type=Caller)
    except (OSError, IndexError, msgspec.DecodeError):
        return None
    # Some gateways number calls from 0, so another session may have left a ticket under the same id.
    return caller if not caller.pid or is_ancestor(caller.pid) else None


def project_of(event: HookEvent) -> Path:
    """The session's first folder decides the project, as it does for the MCP server."""
    return find_project(start=Path(event.first_folder or event.cwd))
