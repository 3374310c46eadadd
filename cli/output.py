"""Data goes to stdout and diagnostics to stderr. Everything printed here is made safe for a terminal."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import OnProgress, Progress
from ctxtop.core.base.text import one_line, safe_json, visible


def say(text: str = "") -> None:
    print(visible(text))


def warn(text: str) -> None:
    print(visible(text), file=sys.stderr)


def terminal_width() -> int:
    import shutil  # With the compression modules that it imports, it takes 2 ms. A pipe has no need of it.

    return shutil.get_terminal_size().columns


def abandon(stream: TextIO) -> None:
    """For a pipe whose reader has left. Python flushes once more at exit, so give that somewhere to go."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_json(value: Any) -> None:
    """Writes bytes, since a long session's report would otherwise be in memory three times."""
    sys.stdout.flush()
    sys.stdout.buffer.writelines((safe_json(value), b"\n"))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain aligned columns. A heading that starts with `>` aligns right.

    Rich's tables take about a millisecond a row, and a session can have 50,000 calls.
    """
    from rich.cells import cell_len, set_cell_size

    cells = [[heading.lstrip(">") for heading in headings]]
    cells += [[visible(cell).replace("\n", " ").replace("\t", " ") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    room = terminal_width() if sys.stdout.isatty() else sys.maxsize
    for row in cells:
        line = "  ".join(
            " " * (width - cell_len(cell)) + cell
            if heading.startswith(">")
            else cell + " " * (width - cell_len(cell))
            for heading, cell, width in zip(headings, row, widths, strict=True)
        ).rstrip()
        print(line if cell_len(line) <= room else set_cell_size(line, room - 1) + "…")


def confirm(question: str, flag: str = "--yes") -> bool:
    """Ask on the terminal. Without one there is nobody to ask, so name the flag that answers."""
    if not sys.stdin.isatty():
        raise CtxtopError(f"Nothing was changed: there is no terminal to confirm on. Add {flag} to go ahead.")
    print(f"{visible(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


# One line of progress on stderr, for people only, and only once a job has taken a moment.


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
