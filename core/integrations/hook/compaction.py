"""Steering a compaction with the brief, and telling the agent afterwards what it lost."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ctxtop.core.agents.hooks.events import BEFORE_COMPACTION, HookEvent
from ctxtop.core.agents.registry import integration_of
from ctxtop.core.analysis.brief.compose import brief_text, note_text
from ctxtop.core.integrations.hook.journal import JournalEntry, add_entry, project_of
from ctxtop.core.model.listing import Location
from ctxtop.core.model.tokens.families import shape_of
from ctxtop.core.session.session import Session, load_session

# An agent may write its transcript in timed batches, and call the hook before the last one is on disk.
_FLUSH_SECONDS = 0.3


def speak(agent: str, event: HookEvent) -> str:
    """The answer to the event before a compaction, or to the one after it."""
    transcript = Path(event.transcript)
    time.sleep(_FLUSH_SECONDS)
    session = load_session(Location(transcript))
    kind: Literal["brief", "note"]
    if event.kind == BEFORE_COMPACTION:
        kind = "brief"
        text = brief_text(session)
    else:
        route = integration_of(agent).search_route(event, project_of(event))
        hint = (
            f"Output from before the compaction can be searched with {route.tool}."
            if route and route.tool
            else ""
        )
        kind = "note"
        text = "\n".join(filter(None, (note_text(session, _summary(session)), hint)))
    if text in event.instruction:  # There is nothing to say, or the person has pasted the brief.
        return ""
    with suppress(OSError):  # The text matters more than the record of its cost.
        add_entry(event, JournalEntry(kind=kind, time=time.time(), shape=shape_of(text)))
    return event.informing(text)


def _summary(session: Session) -> str | None:
    """The summary that was just written. None for an agent that records it only after the hook has run."""
    block = session.reader.compactions[-1].summary if session.just_compacted else None
    return session.reader.text(block) if block and not block.opaque else None
