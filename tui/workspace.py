"""The state that all tabs share: the session on screen, its selected call, and what is marked."""

import bisect
import os
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctxtop.core.api.causes import Sizes, Turn
from ctxtop.core.api.outlook import Outlook, outlook
from ctxtop.core.api.session import Entry, Session
from ctxtop.core.api.top import SessionActivity
from ctxtop.core.model.listing import Listing, Location, SubAgent
from ctxtop.core.model.records import Block

if TYPE_CHECKING:  # The search engine loads after the session is on screen.
    from ctxtop.core.api.search import Hit


class MarkedSource(NamedTuple):
    label: str
    hit: "Hit | None" = None
    """Given when only this slice of it is marked."""


Markable = Block | Entry | MarkedSource
Marks = dict[Hashable, Session | None]
"""Each `Markable`, with the session that was open when it was marked."""


def first_call(turn: Turn) -> int:
    return turn.prompt.first_call


@dataclass
class Reading:
    """What the follower has found out about a session."""

    session: Session | None = None
    """It only grows. When the follower has to start over, this becomes another object."""
    calls: int = 0
    """How many calls the screen knows of. The ledger may be ahead of it."""
    revision: int = 0
    """Raised whenever the file has grown, even without a new call."""
    progress: float | None = 0.0
    """None once the file has been read to its end."""
    problem: str = ""
    next_window: Sizes = field(default_factory=dict)
    """What the next call will see, where no call has: after a compaction or rewind, or before the first."""
    present_outlook: Outlook | None = None
    """None until the prices have loaded, which is slow."""
    turns: Sequence[Turn] = ()
    cost_usd: float | None = None
    activity: SessionActivity | None = None
    subagents: Sequence[SubAgent] = ()


@dataclass
class SessionState(Reading):
    """The latest reading, and where the person is in it."""

    selected: int | None = None
    """None while following the newest call."""
    parents: Sequence[Location] = ()
    """The way back from a visit."""
    visiting: str = ""
    """What the session is to the one that it was reached from, such as `sub-agent`."""
    is_pinned: bool = False
    """The app stays on this session wherever the person goes."""
    other: Listing | None = None
    """Another session of the project, which the person has since typed in."""
    _past_outlook: tuple[Entry | None, Outlook] | None = None

    @property
    def number(self) -> int:
        return min(self.selected or self.calls, self.calls)

    @property
    def entry(self) -> Entry | None:
        return self.session.ledger.entries[self.number - 1] if self.session and self.number else None

    @property
    def shows_next_window(self) -> bool:
        return self.selected is None and bool(self.next_window)

    def turn_at(self, number: int) -> Turn | None:
        """The prompt that a call answers."""
        place = bisect.bisect_right(self.turns, number, key=first_call)
        return self.turns[place - 1] if place else None

    def turn_after(self, number: int) -> Turn | None:
        """The first prompt after a call that has a call of its own."""
        place = bisect.bisect_right(self.turns, number, key=first_call)
        return next((turn for turn in self.turns[place : place + 1] if first_call(turn) <= self.calls), None)

    @property
    def outlook(self) -> Outlook | None:
        """As of the selected call."""
        if not (self.session and self.selected and self.number and self.present_outlook):
            return self.present_outlook
        if not self._past_outlook or self._past_outlook[0] is not self.entry:
            self._past_outlook = self.entry, outlook(self.session, self.number)
        return self._past_outlook[1]

    def take(self, reading: Reading) -> None:
        """Replace what the follower had found out. The person stays where they are."""
        for found in fields(Reading):
            setattr(self, found.name, getattr(reading, found.name))

    def reset(self, parents: Sequence[Location]) -> None:
        """Forget the session and the person's place in it. A pin stays."""
        self.take(Reading())
        self.selected = None
        self.parents = parents
        self.visiting = ""
        self.other = None
        self._past_outlook = None

    def select(self, number: int) -> None:
        """The newest call is followed. Just after a compaction, what is followed lies beyond it."""
        newest = self.calls + 1 if self.next_window else self.calls
        self.selected = None if number >= newest else max(1, number)

    def step(self, calls: int) -> None:
        self.select(self.number + (1 if self.shows_next_window else 0) + calls)


@dataclass
class Workspace:
    project: Path
    watched: SessionState = field(default_factory=SessionState)
    marked: Marks = field(default_factory=dict)
    store_changes: int = 0
    last_path: str = ""
    came_from_table: bool = False

    def path_of(self, typed: str) -> Path:
        return self.project / os.path.expanduser(typed)

    @property
    def marked_sources(self) -> list[str]:
        return [key.label for key in self.marked if isinstance(key, MarkedSource) and not key.hit]

    def unmark_sources(self, labels: Collection[str]) -> None:
        """Unmarks those sources and the hits in them."""
        for key in list(self.marked):
            if isinstance(key, MarkedSource) and key.label in labels:
                del self.marked[key]
