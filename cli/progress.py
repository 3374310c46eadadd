"""One line of progress on stderr, for people only, and only once a job has taken a moment."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ctxtop.cli.output import terminal_width
from ctxtop.core.base.jobs import OnProgress, Progress
from ctxtop.core.base.text import one_line


@contextmanager
def progress_line() -> Iterator[OnProgress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    due = time.monotonic() + 0.3

    def show(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 0.1
            share = f"{min(progress.done / progress.total, 1):4.0%} " if progress.total else ""
            room = max(terminal_width() - 8, 10)
            print(f"\r\x1b[K{share}{one_line(progress.doing, room)}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
