"""The state that all tabs share, and the work that is done on it behind the screen."""

import bisect
import functools
import os
import time
from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

from textual.message import Message
from textual.widget import Widget

from ctxtop.core.api.causes import Sizes, Turn
from ctxtop.core.api.session import Entry, Session
from ctxtop.core.api.top import Outlook, SessionActivity, State, outlook
from ctxtop.core.base.errors import Cancelled, CtxtopError, describe_bug, describe_os_error
from ctxtop.core.base.jobs import Progress
from ctxtop.core.base.text import visible
from ctxtop.core.model.listing import Listing, Location, SubAgent
from ctxtop.core.model.quota import QuotaReading
from ctxtop.core.model.records import Block

if TYPE_CHECKING:
    from ctxtop.core.api.search import Hit
    from ctxtop.core.api.usage import PromptPoints


# The state that all tabs share: the session on screen, its selected call, and what is marked.


class MarkedSource(NamedTuple):
    label: str
    hit: "Hit | None" = None
    """Given when only this slice of it is marked."""


Markable = Block | Entry | MarkedSource
Marks = dict[Hashable, Session | None]
"""Each `Markable`, with the session that was open when it was marked."""


class FlaggedSearch(NamedTuple):
    """A search of the agent's that missed what was there."""

    call: int
    words: str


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
    """With its sub-agents' and its compactions' own requests."""
    meters: Sequence[QuotaReading] = ()
    repetition: str = ""
    """`polling` or `looping`, if that is all that the last few calls did."""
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
    flagged: Sequence[FlaggedSearch] = ()
    points: "PromptPoints | None" = None
    """What each prompt took of a plan's limit."""
    _past_outlook: tuple[Entry | None, Outlook] | None = None

    @property
    def number(self) -> int:
        return min(self.selected or self.calls, self.calls)

    @property
    def entry(self) -> Entry | None:
        return self.session.ledger.entries[self.number - 1] if self.session and self.number else None

    @property
    def state(self) -> State:
        return self.activity.state_at(time.time())[0] if self.activity else State.IDLE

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
        self.flagged = ()
        self.points = None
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


# Work behind the screen: a `background` method asks what it must, and awaits core in a thread.

Owner = TypeVar("Owner", bound=Widget)
Arguments = ParamSpec("Arguments")
Steps = Callable[Concatenate[Owner, Arguments], Awaitable[None]]
Starter = Callable[Concatenate[Owner, Arguments], None]

_PROGRESS_SECONDS = 0.1


@dataclass
class JobChanged(Message):
    """A job has begun, got further or ended."""

    job: "BackgroundJob"


class BackgroundJob:
    """A `with` block around long work. It is cancelled when the block is left, and shows what it is `doing`.

    Quitting asks first while a job `writes`. `progress` and `cancelled` are for core's long functions.
    """

    def __init__(
        self, owner: Widget, doing: str = "", *, writes: bool = False, stoppable: bool = False
    ) -> None:
        self.doing = doing
        self.writes = writes
        self.stoppable = stoppable
        self.is_awaited = True
        self.is_stopped = False
        self._screen = owner.screen
        self._reported_at = 0.0
        self.share: float | None = None
        """How much of it is done, where that is known."""

    def __enter__(self) -> Self:
        self._announce()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_awaited = False
        self._announce()

    @property
    def status(self) -> str:
        if self.is_stopped:
            return "Stopping…"
        share = "…" if self.share is None else f" {self.share:.0%}"
        return self.doing + share + (" · S stops" if self.stoppable else "")

    def cancelled(self) -> bool:
        return self.is_stopped or not self.is_awaited

    def progress(self, progress: Progress) -> None:
        if time.monotonic() - self._reported_at > _PROGRESS_SECONDS:
            self._reported_at = time.monotonic()
            self.share = progress.done / progress.total if progress.total else None
            self._announce()

    def _announce(self) -> None:
        if self.doing:
            self._screen.post_message(JobChanged(self))


def background(group: str = "") -> Callable[[Steps[Owner, Arguments]], Starter[Owner, Arguments]]:
    """Like Textual's `work`, but a failure is told to the person. A call cancels the last of its `group`."""

    def decorate(steps: Steps[Owner, Arguments]) -> Starter[Owner, Arguments]:
        @functools.wraps(steps)
        def start(owner: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
            async def run() -> None:
                try:
                    await steps(owner, *args, **kwargs)
                except Cancelled as error:
                    owner.notify(describe_failure(error))
                except Exception as error:
                    owner.notify(describe_failure(error), severity="error", timeout=10, markup=False)

            owner.run_worker(run, group=group, exclusive=bool(group))  # type: ignore[arg-type]

        return start

    return decorate


def describe_failure(error: Exception) -> str:
    """A sentence that is safe to show."""
    if isinstance(error, Cancelled):
        return "Stopped."
    if isinstance(error, OSError):
        return visible(describe_os_error(error))
    return visible(str(error)) if isinstance(error, CtxtopError) else describe_bug(error)
