"""Whether an agent is working, waiting for the person or idle, and since when."""

from enum import StrEnum
from typing import NamedTuple

from ctxtop.core.agents.active_sessions import ActiveSession
from ctxtop.core.model.records import parse_time
from ctxtop.core.session.session import Session

# Shell tools time out within ten minutes, so an agent that is silent for longer has most likely gone.
_LONGEST_SILENT_WORK = 11 * 60
_LONGEST_WAIT = 30 * 60
# An agent can start work before it lists the session as open, and one in a container never lists it here.
_LISTING_DELAY = 30


class State(StrEnum):
    WORKING = "working"
    WAITING = "waiting"
    IDLE = "idle"


class SessionActivity(NamedTuple):
    """The facts that, with the clock, give a session's state. Times are Unix times."""

    is_working: bool
    since: float | None
    last_record: float | None
    is_open: bool | None
    """Whether a running process has the session open. None where the agent does not tell."""
    busy_subagents: int = 0

    def state_at(self, now: float) -> tuple[State, float | None]:
        """The state and when it began. A file's own time is no guide, since copying it changes that."""
        silence = now - (self.last_record or 0)
        if self.is_open is False and (not self.is_working or silence > _LISTING_DELAY):
            return State.IDLE, self.last_record
        if self.is_working and (self.is_open or self.busy_subagents or silence < _LONGEST_SILENT_WORK):
            return State.WORKING, self.since
        if silence < _LONGEST_WAIT and not self.is_working:
            return State.WAITING, self.since
        return State.IDLE, self.last_record


def activity_of(
    session: Session, found: ActiveSession | None = None, busy_subagents: int = 0
) -> SessionActivity:
    """The process has the last word: a permission prompt, for one, leaves no trace in the transcript."""
    recorded = session.reader.activity
    last_record = unix_time(session.reader.last_record)
    is_working = recorded.state == "working"
    since = recorded.since.timestamp() if recorded.since else None
    process = found.process if found else None
    if process and process.is_busy is not None and process.is_busy != is_working:
        is_working = process.is_busy
        since = last_record
    is_open = None
    if process:
        is_open = True
    elif found and (found.is_closed or (found.is_scripted and not is_working)):
        # A script that has its answer has ended, even where the agent does not list what is open.
        is_open = False
    return SessionActivity(is_working, since or last_record, last_record, is_open, busy_subagents)


def unix_time(timestamp: str) -> float | None:
    moment = parse_time(timestamp)
    return moment.timestamp() if moment else None
