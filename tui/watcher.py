"""Opens sessions, and takes in the follower's news. It runs on the UI thread and fills `SessionState`."""

from collections.abc import Callable, Sequence
from typing import Protocol

from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import Listing, Location
from ctxtop.core.session.session import Session
from ctxtop.tui.follower import Advanced, Follower, Judged, News
from ctxtop.tui.workspace import Workspace


class SessionView(Protocol):
    """What the watcher asks of the screen."""

    def sync(self) -> None: ...
    def forget_session(self) -> None: ...
    def call_later(self, callback: Callable[[], None]) -> bool: ...
    def tell(self, message: str) -> None: ...


class Watcher:
    def __init__(self, screen: SessionView, workspace: Workspace, location: Location | None) -> None:
        self._screen, self._workspace, self._watched = screen, workspace, workspace.watched
        self.follower = self._follow(location)

    def open(self, location: Location | None, parents: Sequence[Location] = ()) -> None:
        """With no location, the project's newest session."""
        self.follower.stop()
        self._watched.reset(list(parents))
        self._screen.forget_session()
        self.follower = self._follow(location)
        self.follower.start()
        self._screen.sync()

    def _follow(self, location: Location | None) -> Follower:
        follower = Follower(
            location,
            self._workspace.project,
            lambda news: self._screen.call_later(lambda: self._take(follower, news)),
        )
        return follower

    def _take(self, sender: Follower, news: News) -> None:
        if sender is not self.follower:
            return
        if isinstance(news, Advanced):
            self._advance(news)
        elif isinstance(news, Judged):
            self._watched.verdict, self._watched.urgent = news
            self._screen.sync()
        else:
            self._offer(news)

    def _advance(self, news: Advanced) -> None:
        watched, session = self._watched, news.session
        if session and news.problem not in ("", watched.problem):
            self._screen.tell(news.problem)
        if session and watched.session and session.reader is not watched.session.reader:
            watched.reset(watched.parents)  # The file was replaced.
            self._screen.forget_session()
        if watched.started and _is_of(session, watched.started):
            watched.started = None
        watched.session, watched.calls, watched.progress, watched.subagents, watched.problem = news
        watched.revision += 1
        self._screen.sync()

    def _offer(self, listing: Listing) -> None:
        if self._watched.session is None and self._watched.problem:
            self.open(listing.location)
        elif not _is_of(self._watched.session, listing):
            self._watched.started = listing
            self._screen.tell(f"New session: {one_line(listing.title, 60)}")
            self._screen.sync()


def _is_of(session: Session | None, listing: Listing) -> bool:
    return session is not None and session.location == listing.location
