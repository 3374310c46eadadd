"""The thread that loads a session, follows it as it grows, and looks out for new ones."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from textual.message import Message

from ctxtop.core.advice.limits import limits_at
from ctxtop.core.errors import CtxtopError
from ctxtop.core.session import Session
from ctxtop.core.transcripts.discovery import SessionWatch, find_session
from ctxtop.core.transcripts.records import Listing, Location, SubAgent
from ctxtop.tui.jobs import describe_failure

_POLL_SECONDS = 0.25
_REDRAW_SECONDS = 0.15
_LOOK_AROUND_SECONDS = 3.0


@dataclass
class Advanced(Message):
    follower: "Follower"
    session: Session | None
    progress: float | None
    subagents: list[SubAgent]
    problem: str = ""


@dataclass
class SessionStarted(Message):
    listing: Listing


class Follower(threading.Thread):
    def __init__(self, location: Location | None, project: Path, post: Callable[[Message], object]) -> None:
        """With no location it takes the project's newest session."""
        super().__init__(daemon=True)
        self._location, self._project, self._post = location, project, post
        self._session: Session | None = None
        self._subagents: list[SubAgent] = []
        self._problem = ""
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        watch: SessionWatch | None = None
        looked_at, grown = 0.0, False
        while not self._stopping.is_set():
            try:
                if self._session or self._location or watch is None:
                    grown |= self._catch_up()
            except Exception as error:
                if (problem := describe_failure(error)) != self._problem:
                    self._problem = problem
                    self._report(None)
            if time.monotonic() - looked_at > _LOOK_AROUND_SECONDS:
                watch = watch or SessionWatch(self._project)
                self._look_around(watch, grown)
                looked_at, grown = time.monotonic(), False
            self._stopping.wait(_POLL_SECONDS)

    def _catch_up(self) -> bool:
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
            self._report(None)
        return changed

    def _look_around(self, watch: SessionWatch, grown: bool) -> None:
        try:
            for listing in watch.started()[:1]:
                self._post(SessionStarted(listing))
            if self._session and grown and (found := self._session.reader.subagents()) != self._subagents:
                self._subagents = found
                self._report(None)
        except (OSError, CtxtopError):
            pass  # A file went while it was being listed. The next look will do.

    def _report(self, progress: float | None) -> None:
        if (session := self._session) and session.ledger.entries:
            limits_at(
                session, len(session.ledger.entries)
            )  # Any slow import happens here, off the UI thread.
        self._post(Advanced(self, session, progress, self._subagents, self._problem))
