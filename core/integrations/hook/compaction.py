"""Steering a compaction with the brief, and telling the agent afterwards what it lost."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ctxtop.core.agents.hooks.events import BEFORE_COMPACTION, HookEvent
from ctxtop.core.agents.prompt_text import BRIEF_OPENING
from ctxtop.core.agents.registry import integration_of
from ctxtop.core.analysis.brief.compose import brief_text, carried_text, note_text
from ctxtop.core.integrations.hook.journal import JournalEntry, add_entry, project_of
from ctxtop.core.model.listing import Location
from ctxtop.core.model.tokens.families import shape_of
from ctxtop.core.session.session import Session, load_session


def speak(agent: str, event: HookEvent) -> str:
    """The answer to the event before a compaction, or to the one after it."""
    # A brief that came by a paste or a key may be shorter or older than the hook's, so any brief will do.
    if event.kind == BEFORE_COMPACTION and BRIEF_OPENING in event.instruction:
        return ""
    session = load_session(Location(Path(event.transcript)))
    kind: Literal["brief", "note"]
    if event.kind == BEFORE_COMPACTION:
        kind = "brief"
        _take_last_batch(session)
        text = brief_text(session)
    else:
        route = integration_of(agent).search_route(event, project_of(event))
        hint = (
            f"Output from before the compaction can be searched with {route.tool}."
            if route and route.tool
            else ""
        )
        kind = "note"
        text = "\n".join(filter(None, (note_text(session, _carried(session)), hint)))
    if not text:
        return ""
    with suppress(OSError):  # The text matters more than the record of its cost.
        add_entry(event, JournalEntry(kind=kind, time=time.time(), shape=shape_of(text)))
    return event.informing(text)


def _take_last_batch(session: Session) -> None:
    """Reads on to the records that the agent was still holding back when it ran the hook."""
    # Starting and reading have taken at least their processor time, which is often all of the wait.
    time.sleep(max(0, session.reader.flush_seconds - time.thread_time()))
    while session.advance():
        pass


def _carried(session: Session) -> str:
    """What the compaction carried over. Empty for an agent that records it only after the hook has run."""
    return carried_text(session, session.reader.tip.window()) if session.just_compacted else ""
