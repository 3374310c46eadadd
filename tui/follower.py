"""The thread that loads a session, follows it as it grows, and looks out for where the person goes."""

import copy
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.api.advice import Outlook, outlook
from ctxtop.core.api.report import Sizes, Turn, Turns, priced_turns
from ctxtop.core.api.session import Session, locate_session
from ctxtop.core.api.top import SessionActivity, SessionWatch, activity_of
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Listing, Location, SubAgent
from ctxtop.tui.jobs import describe_failure

_POLL_SECONDS = 0.15
_REDRAW_SECONDS = 0.15
_LOOK_SECONDS = 0.5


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


News = Grown | Reviewed | Observed | Listing


class Follower(threading.Thread):
    def __init__(
        self, location: Location | None, project: Path, post: Callable[[list[News]], object]
    ) -> None:
        """With no location it takes the project's newest session."""
        super().__init__(daemon=True)
        self._location, self._project, self._post = location, project, post
        self._session: Session | None = None
        self._shared: Session | None = None
        self._turns: Turns | None = None
        self._observed: Observed | None = None
        self._problem = ""
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        watch, look_at = SessionWatch(self._project), 0.0
        self._try_to_catch_up()
        while not self._stopping.wait(_POLL_SECONDS):
            if self._session or self._location:
                self._try_to_catch_up()
            if time.monotonic() >= look_at:
                look_at = time.monotonic() + _LOOK_SECONDS
                try:
                    news: list[News] = [*watch.started()[:1], *self._observe()]
                    if news:
                        self._post(news)
                except (OSError, CtxtopError):
                    pass  # A file can go while it is being listed. The next round will do.

    def _try_to_catch_up(self) -> None:
        try:
            self._catch_up()
        except Exception as error:
            if (problem := describe_failure(error)) != self._problem:
                self._problem = problem
                self._post([self._grown(None)])

    def _catch_up(self) -> None:
        changed = self._session is None
        if self._session is None:
            self._session = Session(self._location or locate_session(None, self._project))
        reported_at = time.monotonic()
        while not self._stopping.is_set() and self._session.advance():
            changed = True
            if time.monotonic() - reported_at > _REDRAW_SECONDS:
                self._post([self._grown(self._session.reader.progress)])
                reported_at = time.monotonic()
        if (changed or self._problem) and not self._stopping.is_set():
            self._problem = ""
            if self._turns is None:
                self._post([self._grown(None), *self._observe()])
            self._post([self._grown(None), self._review(self._session), *self._observe()])

    def _review(self, session: Session) -> Reviewed:
        turns = self._turns = priced_turns(session, self._turns)
        return Reviewed(outlook(session) if session.ledger.entries else None, turns.turns[:], turns.cost_usd)

    def _observe(self) -> list[Observed]:
        if not (session := self._session):
            return []
        before, self._observed = self._observed, Observed(activity_of(session), session.reader.subagents())
        return [] if before == self._observed else [self._observed]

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
