"""Progress reports and cancelling, for work that takes a while."""

from collections.abc import Callable
from typing import NamedTuple

from ctxtop.core.base.errors import Cancelled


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
