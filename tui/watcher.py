"""Opens sessions, and takes in the follower's news. It runs on the UI thread and fills `SessionState`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from ctxtop.core.api.top import Move, MoveKind, Whereabouts
from ctxtop.core.model.records import Location
from ctxtop.core.views.top import move_words
from ctxtop.tui.follower import Follower, Grown, News, Observed, Reviewed
from ctxtop.tui.workspace import Workspace


class SessionView(Protocol):
    """What the watcher asks of the screen."""

    def sync(self) -> None: ...
    def forget_session(self) -> None: ...
    def call_later(self, callback: Callable[[], None]) -> bool: ...
    def tell(self, message: str) -> None: ...
    def offer_table(self) -> None: ...
    def come_forward(self) -> None: ...


class Watcher:
    def __init__(self, screen: SessionView, workspace: Workspace, location: Location | None) -> None:
        self._screen, self._workspace, self._watched = screen, workspace, workspace.watched
        self._whereabouts = Whereabouts(workspace.project)
        self.follower = self._follow(location)

    def look_in(self, project: Path) -> None:
        """Follows the person in that project, by what they do from now on."""
        self._whereabouts = Whereabouts(project)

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
            self._whereabouts,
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
            elif isinstance(each, Move):
                self._go(each)
            else:
                self._screen.offer_table()
        self._screen.sync()

    def _go(self, move: Move) -> None:
        """Goes where the person went, unless that would take away what they chose to look at."""
        watched, location = self._watched, move.listing.location
        is_held = watched.is_pinned or watched.selected or watched.parents
        if move.kind is MoveKind.FILE_MOVED:
            selected = watched.selected
            self.open(location, watched.parents)
            watched.selected = selected
        elif watched.session is None and not watched.is_pinned:
            self.open(location)
            return self._screen.come_forward()
        elif is_held or move.kind is MoveKind.ALSO:
            watched.other = watched.other if location in watched.parents else move.listing
            return
        else:
            self.open(location)
        self._screen.tell(move_words(move))

    def _grow(self, news: Grown) -> None:
        watched, session = self._watched, news.session
        if session and news.problem not in ("", watched.problem):
            self._screen.tell(news.problem)
        # Some agents write the whole file anew at each step. Only another session in its place starts over.
        shown = watched.session
        if (
            session
            and shown
            and watched.calls
            and (session.reader.id != shown.reader.id or news.calls < watched.calls)
        ):
            watched.reset(watched.parents, watched.is_pinned)
            self._screen.forget_session()
        watched.session, watched.calls, watched.next_window, watched.progress, watched.problem = news
        watched.revision += 1
