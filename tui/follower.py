"""The thread that loads a session, follows it as it grows, and looks out for new ones."""

import copy
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.discovery import SessionWatch, find_session
from ctxtop.core.analysis.advice.forecast import forecast_at
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Listing, Location, SubAgent
from ctxtop.core.session.session import Session
from ctxtop.tui.jobs import describe_failure

_POLL_SECONDS = 0.15
_REDRAW_SECONDS = 0.15
_CHORE_SECONDS = 1.5


class Advanced(NamedTuple):
    session: Session | None
    calls: int
    progress: float | None
    subagents: list[SubAgent]
    problem: str


class Judged(NamedTuple):
    verdict: str
    urgent: bool


News = Advanced | Judged | Listing
"""A listing is a session that has just started."""


class _PeriodicTask:
    """Runs now and then, and less often where it is slow, so that it keeps to its share of a core."""

    def __init__(self, work: Callable[[], None], share: float) -> None:
        self._work, self._share, self._due = work, share, 0.0

    def run_if_due(self) -> None:
        if time.monotonic() >= self._due:
            started, self._due = time.thread_time(), time.monotonic() + _CHORE_SECONDS
            self._work()
            self._due = max(self._due, time.monotonic() + (time.thread_time() - started) / self._share)


class Follower(threading.Thread):
    def __init__(self, location: Location | None, project: Path, post: Callable[[News], object]) -> None:
        """With no location it takes the project's newest session."""
        super().__init__(daemon=True)
        self._location, self._project, self._post = location, project, post
        self._session: Session | None = None
        self._shared: Session | None = None
        self._subagents: list[SubAgent] = []
        self._problem = ""
        self._stopping, self._stale = threading.Event(), threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def judge_again(self) -> None:
        """What is indexed bears on the verdict."""
        self._stale.set()

    def run(self) -> None:
        watch = None if self._location else SessionWatch(self._project)
        chores = [_PeriodicTask(self._review, 0.2), _PeriodicTask(self._look_around, 0.003)]
        self._try_to_catch_up()
        self._watch = watch or SessionWatch(self._project)
        while not self._stopping.is_set():
            for chore in chores:
                try:
                    chore.run_if_due()
                except (OSError, CtxtopError):
                    pass  # A file can go while it is being listed. The next round will do.
                except Exception as error:
                    self._report(None, describe_failure(error))
            if not self._stopping.wait(_POLL_SECONDS) and (self._session or self._location):
                self._try_to_catch_up()

    def _try_to_catch_up(self) -> None:
        try:
            self._catch_up()
        except Exception as error:
            if (problem := describe_failure(error)) != self._problem:
                self._problem = problem
                self._report(None)

    def _catch_up(self) -> None:
        changed = self._session is None
        if self._session is None:
            self._session = Session(self._location or find_session(None, self._project))
        reported_at = time.monotonic()
        while not self._stopping.is_set() and self._session.advance():
            changed = True
            if time.monotonic() - reported_at > _REDRAW_SECONDS:
                self._report(self._session.reader.progress)
                reported_at = time.monotonic()
        if changed or self._problem:
            self._problem = ""
            self._stale.set()
            self._report(None)

    def _look_around(self) -> None:
        for listing in self._watch.started()[:1]:
            self._post(listing)

    def _review(self) -> None:
        """What costs more than taking in a call, and can trail it by a moment."""
        if self._session and self._stale.is_set():
            self._stale.clear()
            if (found := self._session.reader.subagents()) != self._subagents:
                self._subagents = found
                self._report(None)
            self._judge(self._session)

    def _judge(self, session: Session) -> None:
        from ctxtop.core.analysis.advice.verdict import Verdict, judge
        from ctxtop.core.search.store.store import Store
        from ctxtop.core.search.transcripts.indexing import indexed_in

        judgement = judge(session, is_indexed=indexed_in(Store.of(self._project), session))
        self._post(Judged(judgement.verdict.label, judgement.verdict is not Verdict.CARRY_ON))

    def _report(self, progress: float | None, problem: str = "") -> None:
        session, shared = self._session, self._shared
        # A session swaps its reader and ledger when it starts over, which must not happen under the screen
        # or a worker. They get a copy, which keeps the pair that it was made with.
        if session and not (shared and shared.reader is session.reader and shared.ledger is session.ledger):
            shared = self._shared = copy.copy(session)
        calls = len(shared.ledger.entries) if shared else 0
        if shared and calls:
            forecast_at(shared, calls)  # Any slow import happens here, off the UI thread.
        self._post(Advanced(shared, calls, progress, self._subagents, problem or self._problem))
