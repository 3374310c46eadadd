"""Opens sessions, and takes in the follower's news. It runs on the UI thread, and alone fills `Watched`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import Listing, Location
from ctxtop.core.session.session import Session
from ctxtop.tui.follower import Advanced, Follower, Judged, News

if TYPE_CHECKING:
    from ctxtop.tui.screens.main import MainScreen


class Watcher:
    def __init__(self, screen: "MainScreen", location: Location | None) -> None:
        self._screen, self._watched = screen, screen.watched
        self.follower = self._follow(location)

    def open(self, location: Location | None, parents: Sequence[Location] = ()) -> None:
        """With no location, the project's newest session."""
        self.follower.stop()
        self._watched.reset(list(parents))
        self._screen.forget_session()
        self.follower = self._follow(location)
        self._screen.sync()

    def _follow(self, location: Location | None) -> Follower:
        follower = Follower(
            location,
            self._screen.workspace.project,
            lambda news: self._screen.call_later(self._take, follower, news),
        )
        follower.start()
        return follower

    def _take(self, sender: Follower, news: News) -> None:
        if sender is not self.follower:
            return
        if isinstance(news, Advanced):
            self._advance(news)
        elif isinstance(news, Judged):
            self._watched.verdict, self._watched.urgent = news
            self._screen.header.redraw()
        else:
            self._offer(news)

    def _advance(self, news: Advanced) -> None:
        watched, session = self._watched, news.session
        if session and news.problem not in ("", watched.problem):
            self._screen.notify(news.problem, severity="error", markup=False)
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
            self._screen.notify(f"New session: {one_line(listing.title, 60)}", markup=False)
            self._screen.update_keys()


def _is_of(session: Session | None, listing: Listing) -> bool:
    return session is not None and session.location == listing.location
