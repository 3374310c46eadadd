"""Running core functions off the UI thread."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from textual.message import Message
from textual.widget import Widget
from textual.worker import Worker, WorkerCancelled

from ctxtop.core.base.errors import Cancelled, CtxtopError, describe_bug, describe_os_error
from ctxtop.core.base.jobs import Progress
from ctxtop.core.base.text import visible

Result = TypeVar("Result")

_PROGRESS_SECONDS = 0.1


@dataclass
class JobChanged(Message):
    """A job has begun, got further or ended."""

    job: "BackgroundJob"


class BackgroundJob:
    """Handed to the work, to pass on to core's long functions."""

    def __init__(self, owner: Widget, doing: str, writes: bool, stoppable: bool) -> None:
        self.doing, self.writes, self.stoppable = doing, writes, stoppable
        self._owner = owner
        self.worker: Worker[None] | None = None
        self._reported_at = 0.0
        self._share = "…"
        self._stopped = False

    @property
    def running(self) -> bool:
        return self.worker is not None and not self.worker.is_finished

    @property
    def status(self) -> str:
        return self.doing + self._share + (" · S stops" if self.stoppable else "")

    def stop(self) -> None:
        """Unlike a job that another takes over from, it still says what came of it."""
        self._stopped = True

    @property
    def superseded(self) -> bool:
        return self.worker is not None and self.worker.is_cancelled

    def cancelled(self) -> bool:
        return self._stopped or self.superseded

    def progress(self, progress: Progress) -> None:
        if time.monotonic() - self._reported_at > _PROGRESS_SECONDS:
            self._reported_at = time.monotonic()
            self._share = f" {progress.done / progress.total:.0%}" if progress.total else "…"
            self._owner.post_message(JobChanged(self))


def describe_failure(error: Exception) -> str:
    if isinstance(error, OSError):
        return visible(describe_os_error(error))
    return visible(str(error)) if isinstance(error, CtxtopError) else describe_bug(error)


def run_job(
    owner: Widget,
    group: str,
    work: Callable[[BackgroundJob], Result],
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

    job = BackgroundJob(owner, doing, writes, stoppable)

    def deliver(callback: Callable[..., object], value: object) -> None:
        owner.call_later(lambda: None if job.superseded else callback(value))

    def complain(message: str) -> None:
        owner.notify(message, severity="error", markup=False, timeout=10)

    def run() -> None:
        try:
            deliver(done, work(job))
        except Cancelled:
            deliver(failed or owner.notify, "Stopped.")
        except Exception as error:
            deliver(failed or complain, describe_failure(error))

    async def announce_end(worker: Worker[None]) -> None:
        with suppress(WorkerCancelled):  # Even before its thread had started.
            await worker.wait()
        owner.post_message(JobChanged(job))

    job.worker = owner.run_worker(run, group=group, thread=True, exclusive=not writes, exit_on_error=False)
    if doing:  # Said from here, so that the very next key already finds the job running.
        owner.screen.post_message(JobChanged(job))
        owner.run_worker(announce_end(job.worker), exit_on_error=False)
