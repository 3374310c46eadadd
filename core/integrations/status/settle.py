"""Making a note by reading the whole session, with the same functions that `advise` uses."""

from pathlib import Path

from ctxtop.core.agents.settings import files_consulted
from ctxtop.core.agents.stated_windows import record_window
from ctxtop.core.analysis.advice.forecast import forecast_now, fresh_composition, recent_growths
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.integrations.status import notes
from ctxtop.core.integrations.status.notes import Note
from ctxtop.core.model.records import Location
from ctxtop.core.session.overrides import overrides_file
from ctxtop.core.session.session import load_session

# Once past its trigger, a session may turn out to have another one.
_SECOND_LOOK_TOKENS = 10_000


def settled_note(path: str, thread: str, told_window: int, earlier: Note | None) -> Note:
    location = Location(Path(path), thread)
    state = notes.file_state(path)
    session = load_session(location)
    entries = session.ledger.entries
    if not entries:
        raise NothingFound("The session has made no call yet.")
    call = entries[-1].call
    if not told_window and earlier and earlier.model == call.model:
        told_window = earlier.told_window
    record_window(path, call.model, told_window)
    forecast = forecast_now(session)
    window, trigger = forecast.limits.window_tokens, forecast.limits.compacts_at_tokens
    composition = fresh_composition(session) if forecast.just_compacted else entries[-1].composition
    # The call before the last ended its reply before the last began.
    earlier_reply = (block.address for entry in entries[-3:-1] for block in entry.call.reply)
    consulted = {overrides_file(), *files_consulted()} - {notes.note_path(str(location))}
    second_look = max(trigger or 0, call.usage.prompt + _SECOND_LOOK_TOKENS)
    notes.forget_old_notes()
    return Note(
        session=str(location),
        agent=session.reader.agent,
        model=call.model,
        timestamp=call.timestamp,
        prompt=call.usage.prompt,
        offset=max((at.offset for at in earlier_reply if at and at.path == location.path), default=0),
        composition={category.value: tokens for category, tokens in composition.items()},
        window=window,
        compacts_at=trigger,
        headroom=forecast.headroom_tokens,
        doubtful=forecast.doubtful_tokens,
        growths=recent_growths(session, len(entries)),
        just_compacted=forecast.just_compacted,
        told_window=told_window,
        file_state=state,
        read_to=state[1],
        holds_to=min(window, second_look) if window else 1 << 60,
        guessed=0,
        settings={str(file): notes.modified(str(file)) for file in consulted},
        variables=notes.variables_checksum(),
    )
