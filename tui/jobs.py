"""Running core functions off the UI thread."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from textual.message import Message
from textual.widget import Widget
from textual.worker import get_current_worker

from ctxtop.core.display import one_line, visible
from ctxtop.core.errors import Cancelled, CtxtopError, describe_bug

if TYPE_CHECKING:
    from ctxtop.core.index.engine import Progress

Result = TypeVar("Result")

_PROGRESS_SECONDS = 0.1


@dataclass
class Busy(Message):
    """What a job is doing, or nothing when it has ended."""

    group: str
    doing: str


class Job:
    """Handed to the work, to pass on to core's long functions."""

    def __init__(self, owner: Widget, group: str) -> None:
        self._owner, self._group = owner, group
        self._worker = get_current_worker()
        self.reported_at = 0.0

    def cancelled(self) -> bool:
        return self._worker.is_cancelled

    def progress(self, progress: "Progress") -> None:
        if time.monotonic() - self.reported_at > _PROGRESS_SECONDS:
            self.reported_at = time.monotonic()
            share = f" {progress.done / progress.total:.0%}" if progress.total else "…"
            self._owner.post_message(Busy(self._group, one_line(progress.doing, 40) + share))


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
    exclusive: bool = True,
) -> None:
    """`done` and `failed` run on the UI thread, unless a newer job of the group has taken over."""

    def deliver(job: Job, callback: Callable[..., object], value: object) -> None:
        owner.call_later(lambda: None if job.cancelled() else callback(value))

    def complain(message: str) -> None:
        owner.notify(message, severity="error", markup=False, timeout=10)

    def run() -> None:
        job = Job(owner, group)
        try:
            deliver(job, done, work(job))
        except Cancelled:
            pass
        except Exception as error:
            deliver(job, failed or complain, describe_failure(error))
        finally:
            if job.reported_at:
                owner.post_message(Busy(group, ""))

    owner.run_worker(run, group=group, thread=True, exclusive=exclusive, exit_on_error=False)
