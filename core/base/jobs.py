"""Long jobs: reporting progress, cancelling, and running one over many sessions on every core."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ctxtop.core.base.errors import Cancelled

if TYPE_CHECKING:
    from concurrent.futures import Future


# Progress reports and cancelling, for work that takes a while.


class Progress(NamedTuple):
    doing: str
    done: int
    total: int | None


OnProgress = Callable[[Progress], None]
IsCancelled = Callable[[], bool]  # Once it returns True, the job raises `Cancelled` and changes nothing.


class Job(NamedTuple):
    """The caller's hold on long work."""

    progress: OnProgress | None = None
    cancelled: IsCancelled | None = None

    def check(self) -> None:
        if self.cancelled and self.cancelled():
            raise Cancelled

    def step(self, doing: str, done: int = 0, total: int | None = None) -> None:
        self.check()
        if self.progress:
            self.progress(Progress(doing, done, total))


# Running one job over many sessions on every core, with only a few in memory at a time.

Task = TypeVar("Task")
Result = TypeVar("Result")

_BATCH = 16
_BATCHES_AHEAD = 4
# Starting workers is not worth it for less than this many seconds of work.
_WORTH_WORKERS = 0.5


def in_parallel(
    job: Callable[[Task], Result],
    tasks: Sequence[Task],
    doing: str,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> Iterator[Result]:
    """Results in the order of their tasks. `job` must be importable, as any worker's is."""
    for done, result in enumerate(_results(job, tasks, cancelled or (lambda: False)), 1):
        if cancelled and cancelled():
            raise Cancelled
        if progress:
            progress(Progress(doing, done, len(tasks)))
        yield result


def _results(
    job: Callable[[Task], Result], tasks: Sequence[Task], cancelled: IsCancelled
) -> Iterator[Result]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # The first task loads the prices and the vocabulary, which forked workers then share.
    yield from map(job, tasks[:1])
    start = time.monotonic()
    for done in range(1, len(tasks)):
        left = len(tasks) - done
        if cores > 1 and left > 1 and (time.monotonic() - start) / done * left > _WORTH_WORKERS:
            yield from _pooled(job, tasks[done:], min(cores, left), cancelled)
            return
        yield job(tasks[done])


def _pooled(
    job: Callable[[Task], Result], tasks: Sequence[Task], cores: int, cancelled: IsCancelled
) -> Iterator[Result]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor, wait

    can_fork = sys.platform == "linux" and threading.active_count() == 1
    context = multiprocessing.get_context("fork" if can_fork else "spawn")
    # Spawning hands stderr to a helper process, and a full-screen app's stand-in has no descriptor.
    with redirect_stderr(sys.__stderr__):
        pool = ProcessPoolExecutor(cores, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    size = max(1, min(_BATCH, len(tasks) // (cores * _BATCHES_AHEAD)))
    starts = deque(range(0, len(tasks), size))
    running: deque[Future[list[Result]]] = deque()
    try:
        while starts or running:
            while starts and len(running) < cores * _BATCHES_AHEAD:
                first = starts.popleft()
                running.append(pool.submit(_batch, job, tasks[first : first + size]))
            while not wait([running[0]], 0.1).done:
                if cancelled():
                    raise Cancelled
            yield from running.popleft().result()
    finally:
        # `shutdown(cancel_futures=True)` can wait for ever once a task has failed to pickle.
        for future in running:
            future.cancel()
        pool.shutdown()


def _batch(job: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    return [job(task) for task in tasks]
