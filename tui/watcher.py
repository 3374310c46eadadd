"""Opens sessions, and takes in the follower's news. It runs on the UI thread and fills `SessionState`."""

from collections.abc import Callable, Sequence
from typing import Protocol

from ctxtop.core.model.records import Location
from ctxtop.tui.follower import Follower, Grown, News, Observed, Reviewed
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
        self._watched.is_pinned = location is not None
        self.follower = self._follow(location)

    def open(self, location: Location, parents: Sequence[Location] = (), *, pin: bool | None = None) -> None:
        """Shows another session. Without `pin`, it is pinned if the last one was."""
        self.follower.stop()
        self._watched.reset(parents, self._watched.is_pinned if pin is None else pin)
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

    def _take(self, sender: Follower, news: list[News]) -> None:
        watched = self._watched
        for each in news:
            if sender is not self.follower:
                return
            if isinstance(each, Grown):
                self._grow(each)
            elif isinstance(each, Reviewed):
                watched.present_outlook, watched.turns, watched.cost_usd = each
            elif isinstance(each, Observed):
                watched.activity, watched.subagents = each
            elif watched.session is None:
                self.open(each.location)
            elif each.location != watched.session.location:
                watched.other = each
        self._screen.sync()

    def _grow(self, news: Grown) -> None:
        watched, session = self._watched, news.session
        if session and news.problem not in ("", watched.problem):
            self._screen.tell(news.problem)
        if session and watched.session and session.reader is not watched.session.reader:
            watched.reset(watched.parents, watched.is_pinned)  # The file was replaced.
            self._screen.forget_session()
        watched.session, watched.calls, watched.next_window, watched.progress, watched.problem = news
        watched.revision += 1
