"""Work behind the screen: a `background` method asks what it must, and awaits core in a thread."""

import functools
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, Self, TypeVar

from textual.message import Message
from textual.widget import Widget

from ctxtop.core.base.errors import Cancelled, CtxtopError, describe_bug, describe_os_error
from ctxtop.core.base.jobs import Progress
from ctxtop.core.base.text import visible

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
        self._share = "…"

    def __enter__(self) -> Self:
        self._announce()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_awaited = False
        self._announce()

    @property
    def status(self) -> str:
        return self.doing + self._share + (" · S stops" if self.stoppable else "")

    def cancelled(self) -> bool:
        return self.is_stopped or not self.is_awaited

    def progress(self, progress: Progress) -> None:
        if time.monotonic() - self._reported_at > _PROGRESS_SECONDS:
            self._reported_at = time.monotonic()
            self._share = f" {progress.done / progress.total:.0%}" if progress.total else "…"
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
