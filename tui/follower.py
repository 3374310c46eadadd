"""The thread that loads a session, follows it as it grows, and looks out for where the person goes."""

import copy
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from textual.message import Message

from ctxtop.core.api.causes import Turns, priced_turns
from ctxtop.core.api.session import Session, locate_session
from ctxtop.core.api.sessions import ActiveSessions, list_sessions
from ctxtop.core.api.top import Move, Whereabouts, outlook
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location
from ctxtop.core.model.quota import QuotaReading
from ctxtop.tui.workspace import FlaggedSearch, Reading, describe_failure

if TYPE_CHECKING:
    from ctxtop.core.api.audit import SearchLog
    from ctxtop.core.api.usage import PromptPoints

_POLL_SECONDS = 0.15
# A file that has been quiet for a while is polled less often.
_QUIET_SECONDS = 10
_QUIET_POLL_SECONDS = 0.5
_REDRAW_SECONDS = 0.15
_LOOK_SECONDS = 1.0
_MOVING_SECONDS = 2
# Sub-agents and a plan's meters move without the session's own file growing.
_COSTS_SECONDS = 5


class Follower(threading.Thread):
    @dataclass
    class News(Message):
        follower: "Follower"
        reading: Reading
        move: Move | None
        only_elsewhere: bool
        """The project has no session, but the machine has."""

    def __init__(
        self,
        location: Location | None,
        project: Path,
        whereabouts: Whereabouts,
        post: Callable[[News], object],
    ) -> None:
        """With no location it takes the project's newest session."""
        super().__init__(daemon=True)
        self._location = location
        self._project = project
        self._whereabouts = whereabouts
        self._post = post
        self._session: Session | None = None
        self._reading = Reading()
        self._turns: Turns | None = None
        self._subagents_for: object = None
        self._failing_since = 0.0
        self._priced_at = 0.0
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        look_at = quiet_at = 0.0
        while not self._stopping.is_set():
            grown = self._try_to_catch_up() if self._session or self._location or not look_at else False
            if (grown or time.monotonic() >= look_at) and not self._stopping.is_set():
                look_at = time.monotonic() + _LOOK_SECONDS
                try:
                    self._look_around()
                except (OSError, CtxtopError):
                    pass  # A file can go while it is being listed. The next round will do.
                except Exception as error:
                    self._fail(error)
            if grown:
                quiet_at = time.monotonic() + _QUIET_SECONDS
            self._stopping.wait(_POLL_SECONDS if time.monotonic() < quiet_at else _QUIET_POLL_SECONDS)

    def _try_to_catch_up(self) -> bool:
        """Returns whether there was anything new."""
        try:
            grown = self._catch_up()
        except NothingFound as error:
            self._fail(error)
            if ActiveSessions().poll() or list_sessions(None):
                self._report(only_elsewhere=True)
            return False
        except Exception as error:
            # A file that has gone may only have moved, which takes a moment to show.
            self._failing_since = self._failing_since or time.monotonic()
            if not self._reading.session or time.monotonic() - self._failing_since > _MOVING_SECONDS:
                self._fail(error)
            return False
        self._failing_since = 0.0
        return grown

    def _fail(self, error: Exception) -> None:
        if (problem := describe_failure(error)) != self._reading.problem:
            self._reading.problem = problem
            self._report_growth()

    def _catch_up(self) -> bool:
        reading = self._reading
        changed = self._session is None or bool(reading.problem)
        session = self._session = self._session or Session(
            self._location or locate_session(None, self._project)
        )
        reported_at = time.monotonic()
        while not self._stopping.is_set() and session.advance():
            changed = True
            if self._turns is None and time.monotonic() - reported_at > _REDRAW_SECONDS:
                self._report_growth(session.reader.progress)
                reported_at = time.monotonic()
        if not changed or self._stopping.is_set():
            return False
        reading.problem = ""
        self._subagents_for = None
        if self._turns is None:  # The chart does not wait for the prices to load.
            self._report_growth()
        self._price(session)
        reading.present_outlook = outlook(session) if session.ledger.entries else None
        self._report_growth()
        return True

    def _price(self, session: Session) -> None:
        from ctxtop.core.api.usage import meters, repetition  # The chart does not wait for these.

        reading = self._reading
        self._turns = priced_turns(session, self._turns)
        self._priced_at = time.monotonic()
        reading.turns = self._turns.turns[:]
        reading.cost_usd = self._turns.cost_usd
        reading.meters = meters(session)
        reading.repetition = repetition(session)

    def _look_around(self) -> None:
        reading = self._reading
        before = copy.copy(reading)
        reading.activity, move, busy = self._whereabouts.poll(self._session)
        if self._session and busy != self._subagents_for:
            reading.subagents = self._session.reader.subagents()
            self._subagents_for = busy
        is_moving = busy or reading.meters or (reading.activity and reading.activity.is_open)
        if self._session and is_moving and time.monotonic() - self._priced_at > _COSTS_SECONDS:
            self._price(self._session)
        if move or reading != before:
            self._report(move)

    def _report_growth(self, progress: float | None = None) -> None:
        reading = self._reading
        session = self._session
        shared = self._reading.session
        reading.revision += 1
        reading.progress = progress
        if session:
            # A session swaps its reader and ledger when it starts over, which must not happen under the
            # screen or a worker. They get a copy, which keeps the pair that it was made with.
            if not (shared and shared.reader is session.reader and shared.ledger is session.ledger):
                reading.session = copy.copy(session)
            reading.calls = len(session.ledger.entries)
            is_unseen = progress is None and session.is_window_unseen
            reading.next_window = session.window_now() if is_unseen else {}
        self._report()

    def _report(self, move: Move | None = None, only_elsewhere: bool = False) -> None:
        self._post(self.News(self, copy.copy(self._reading), move, only_elsewhere))


class SlowFindings:
    """What takes too long for the follower to wait for, since it runs ripgrep or reads other sessions."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._searches: SearchLog | None = None
        self._points: PromptPoints | None = None
        self._points_for: object = None

    def flagged_searches(self, job: Job) -> list[FlaggedSearch]:
        from ctxtop.core.api.audit import search_log
        from ctxtop.core.views.audit import asked, in_brief

        self._searches = self._searches or search_log(self.session)
        flagged = (search for search in self._searches.catch_up(job) if search.flagged)
        return [FlaggedSearch(search.call, f"{asked(search)}: {in_brief(search)}") for search in flagged]

    def points(self, meters: Sequence[QuotaReading]) -> "PromptPoints | None":
        """They are shared out again only once a meter has moved."""
        from ctxtop.core.api.usage import prompt_points

        levels = [meter.used_percent for meter in meters]
        if levels != self._points_for:
            self._points = prompt_points(self.session)
            self._points_for = levels
        return self._points
