"""Running core functions off the UI thread."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from textual.message import Message
from textual.widget import Widget
from textual.worker import get_current_worker

from ctxtop.core.display import visible
from ctxtop.core.errors import Cancelled, CtxtopError, describe_bug

if TYPE_CHECKING:
    from ctxtop.core.index.engine import Progress

Result = TypeVar("Result")

_PROGRESS_SECONDS = 0.1


@dataclass
class Busy(Message):
    """What a job is doing, or nothing when it has ended."""

    job: "Job"
    doing: str


class Job:
    """Handed to the work, to pass on to core's long functions."""

    def __init__(self, owner: Widget, doing: str, writes: bool, stoppable: bool) -> None:
        self.doing, self.writes, self.stoppable = doing, writes, stoppable
        self._owner, self._worker = owner, get_current_worker()
        self._reported_at = 0.0
        self._stopped = False

    def stop(self) -> None:
        """Unlike a job that another takes over from, it still says what came of it."""
        self._stopped = True

    @property
    def superseded(self) -> bool:
        return self._worker.is_cancelled

    def cancelled(self) -> bool:
        return self._stopped or self.superseded

    def progress(self, progress: "Progress") -> None:
        if time.monotonic() - self._reported_at > _PROGRESS_SECONDS:
            self._reported_at = time.monotonic()
            share = f" {progress.done / progress.total:.0%}" if progress.total else "…"
            self._owner.post_message(Busy(self, self.doing + share))


def describe_failure(error: Exception) -> str:
    if isinstance(error, OSError):
        return visible(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return visible(str(error)) if isinstance(error, CtxtopError) else describe_bug(error)


def run_job(
    owner: Widget,
    group: str,
    work: Callable[[Job], Result],
    done: Callable[[Result], object],
    failed: Callable[[str], object] | None = None,
    *,
    doing: str = "",
    writes: bool = False,
    stoppable: bool = False,
) -> None:
    """`done` and `failed` run on the UI thread, unless a newer job of the group has taken over.

    `doing` shows on the key bar meanwhile. Nothing takes over from a job that `writes`.
    """

    def deliver(job: Job, callback: Callable[..., object], value: object) -> None:
        owner.call_later(lambda: None if job.superseded else callback(value))

    def complain(message: str) -> None:
        owner.notify(message, severity="error", markup=False, timeout=10)

    def run() -> None:
        job = Job(owner, doing, writes, stoppable)
        if doing:
            owner.post_message(Busy(job, f"{doing}…"))
        try:
            deliver(job, done, work(job))
        except Cancelled:
            deliver(job, failed or owner.notify, "Stopped.")
        except Exception as error:
            deliver(job, failed or complain, describe_failure(error))
        finally:
            if doing:
                owner.post_message(Busy(job, ""))

    owner.run_worker(run, group=group, thread=True, exclusive=not writes, exit_on_error=False)
