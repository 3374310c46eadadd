"""The thread that loads a session, follows it as it grows, and looks out for where the person goes."""

import copy
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.api.causes import Sizes, Turn, Turns, priced_turns
from ctxtop.core.api.outlook import Outlook, outlook
from ctxtop.core.api.session import Session, locate_session
from ctxtop.core.api.sessions import ActiveSessions, list_sessions
from ctxtop.core.api.top import Move, SessionActivity, Whereabouts
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.model.records import Location, SubAgent
from ctxtop.tui.jobs import describe_failure

_POLL_SECONDS = 0.15
_REDRAW_SECONDS = 0.15
_LOOK_SECONDS = 0.7
_MOVING_SECONDS = 2


class Grown(NamedTuple):
    session: Session | None
    calls: int
    next_window: Sizes
    progress: float | None
    problem: str


class Reviewed(NamedTuple):
    """What needs the prices. The first trails the calls by the time that those take to load."""

    outlook: Outlook | None
    turns: Sequence[Turn]
    cost_usd: float | None


class Observed(NamedTuple):
    activity: SessionActivity
    subagents: list[SubAgent]


class OnlyElsewhere:
    """The project has no session, but the machine has."""


News = Grown | Reviewed | Observed | Move | OnlyElsewhere


class Follower(threading.Thread):
    def __init__(
        self,
        location: Location | None,
        project: Path,
        whereabouts: Whereabouts,
        post: Callable[[list[News]], object],
    ) -> None:
        """With no location it takes the project's newest session."""
        super().__init__(daemon=True)
        self._location, self._project, self._post = location, project, post
        self._session: Session | None = None
        self._shared: Session | None = None
        self._turns: Turns | None = None
        self._observed: Observed | None = None
        self._whereabouts = whereabouts
        self._subagents: list[SubAgent] = []
        self._subagents_for: object = None
        self._failing_since = 0.0
        self._problem = ""
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        look_at = 0.0
        while not self._stopping.is_set():
            grown = self._try_to_catch_up() if self._session or self._location or not look_at else False
            if grown or time.monotonic() >= look_at:
                look_at = time.monotonic() + _LOOK_SECONDS
                try:
                    self._look_around()
                except (OSError, CtxtopError):
                    pass  # A file can go while it is being listed. The next round will do.
                except Exception as error:
                    self._fail(error)
            self._stopping.wait(_POLL_SECONDS)

    def _try_to_catch_up(self) -> bool:
        """Returns whether there was anything new."""
        try:
            grown = self._catch_up()
        except NothingFound as error:
            self._fail(error)
            if ActiveSessions().poll() or list_sessions(None):
                self._post([OnlyElsewhere()])
            return False
        except Exception as error:
            # A file that has gone may only have moved, which takes a moment to show.
            self._failing_since = self._failing_since or time.monotonic()
            if not self._shared or time.monotonic() - self._failing_since > _MOVING_SECONDS:
                self._fail(error)
            return False
        self._failing_since = 0.0
        return grown

    def _fail(self, error: Exception) -> None:
        if (problem := describe_failure(error)) != self._problem:
            self._problem = problem
            self._post([self._grown(None)])

    def _catch_up(self) -> bool:
        changed = self._session is None or bool(self._problem)
        if self._session is None:
            self._session = Session(self._location or locate_session(None, self._project))
        reported_at = time.monotonic()
        while not self._stopping.is_set() and self._session.advance():
            changed = True
            if time.monotonic() - reported_at > _REDRAW_SECONDS:
                self._post([self._grown(self._session.reader.progress)])
                reported_at = time.monotonic()
        if changed and not self._stopping.is_set():
            self._problem, self._subagents_for = "", None
            if self._turns is None:
                self._post([self._grown(None)])
            self._post([self._grown(None), self._review(self._session)])
        return changed

    def _review(self, session: Session) -> Reviewed:
        turns = self._turns = priced_turns(session, self._turns)
        return Reviewed(outlook(session) if session.ledger.entries else None, turns.turns[:], turns.cost_usd)

    def _look_around(self) -> None:
        if self._stopping.is_set():
            return
        activity, move, busy = self._whereabouts.poll(self._session)
        news: list[News] = []
        if self._session and activity:
            if busy != self._subagents_for:
                self._subagents_for, self._subagents = busy, self._session.reader.subagents()
            if (observed := Observed(activity, self._subagents)) != self._observed:
                self._observed = observed
                news.append(observed)
        if move:
            news.append(move)
        if news:
            self._post(news)

    def _grown(self, progress: float | None) -> Grown:
        session, shared = self._session, self._shared
        # A session swaps its reader and ledger when it starts over, which must not happen under the screen
        # or a worker. They get a copy, which keeps the pair that it was made with.
        if session and not (shared and shared.reader is session.reader and shared.ledger is session.ledger):
            shared = self._shared = copy.copy(session)
        calls = len(shared.ledger.entries) if shared else 0
        unseen = session and progress is None and (session.just_compacted or not calls)
        return Grown(
            shared, calls, session.window_now() if session and unseen else {}, progress, self._problem
        )
