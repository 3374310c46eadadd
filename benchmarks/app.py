"""The app, on a pseudo-terminal: the time from a key or an appended call to the text that answers it."""

import fcntl
import os
import pty
import re
import select
import shutil
import statistics
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

from inputs import GrowingSession, log_file
from measure import CTXTOP, Cost, environment, heading, medians, row, run_once

BARE_APP = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("ctxtop")
Bare().run()
"""
LEFT = b"\x1b[D"
IDLE_SECONDS = 10
PATIENCE_SECONDS = 60


class Terminal:
    def __init__(self, command, home, **variables):
        self._screen, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", 45, 160, 0, 0))
        self._since = time.perf_counter()
        self._process = subprocess.Popen(
            command, stdin=child, stdout=child, stderr=child, cwd=home, env=environment(home) | variables
        )
        os.close(child)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._screen)

    def wait_for(self, pattern):
        """The time since the last `send`, or since the start."""
        seen = b""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not re.search(pattern.encode(), re.sub(rb"\x1b\[[0-9;]*m", b"", seen)):
            if not select.select([self._screen], [], [], max(0, deadline - time.monotonic()))[0]:
                raise SystemExit(f"The app never showed {pattern!r}")
            seen = seen[-4000:] + os.read(self._screen, 1 << 20)
        return Cost(time.perf_counter() - self._since)

    def rest(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if select.select([self._screen], [], [], left)[0]:
                os.read(self._screen, 1 << 20)

    def send(self, keys):
        self._since = time.perf_counter()
        os.write(self._screen, keys)

    def cpu_seconds(self):
        threads = Path(f"/proc/{self._process.pid}/task").glob("*/schedstat")
        return sum(int(file.read_text().split()[0]) for file in threads) / 1e9

    def megabytes(self):
        """Resident now, on Linux."""
        pages = int(Path(f"/proc/{self._process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def run(folder, sizes):
    heading("The app")
    baseline = {}
    for calls in sizes.calls:
        home = folder / "app"
        session = GrowingSession(home, home)
        for _ in range(calls // 50):
            session.add(50)
        run_once([CTXTOP, "index", log_file(home / "access.log", 20)], home)
        size = f"{calls:,} calls, {session.path.stat().st_size / 1e6:,.1f} MB"

        def first_frame(command, home=home):
            with Terminal(command, home) as terminal:
                return terminal.wait_for("ctxtop")

        command = [CTXTOP, str(session.path)]
        ours, bare = medians(
            lambda c=command: first_frame(c), lambda: first_frame([sys.executable, "-c", BARE_APP]), runs=7
        )
        row(f"First frame, {size}", ours, "bare Textual app", bare, 1.3)
        with Terminal(command, home) as terminal:
            row(f"Loaded, {size}", terminal.wait_for("Largest causes"))
            for work, cost in _interactions(terminal, session, calls + 9):
                smallest = baseline.setdefault(work, cost)
                beside = (f"{sizes.calls[0]} calls", smallest, 2) if smallest is not cost else ()
                row(f"{work}, {size}", cost, *beside)
            if sys.platform == "linux":
                terminal.rest(5)
                before = terminal.cpu_seconds()
                terminal.rest(IDLE_SECONDS)
                row(f"Idle, {size}", f"{(terminal.cpu_seconds() - before) / IDLE_SECONDS:.2%} of a core")
                row(f"Memory, {size}", f"{terminal.megabytes():.0f} MB")
            row(f"Search of a 20 MB log, {size}", _search(terminal))
        shutil.rmtree(home)


def _interactions(terminal, session, last):
    def median(costs):
        return Cost(statistics.median(cost.seconds for cost in costs))

    terminal.rest(4)
    appended = []
    for number in range(last + 1, last + 16):
        session.add(1)
        terminal.send(b"")
        appended.append(terminal.wait_for(f"Call {number} "))
        terminal.rest(0.37)
    yield "An appended call on screen", median(appended)

    terminal.rest(4)
    presses = []
    for number in range(last + 14, last - 16, -1):
        terminal.send(LEFT)
        presses.append(terminal.wait_for(f"Call {number} "))
        terminal.rest(0.15)
    yield "A key press", median(presses)


def _search(terminal):
    """Most of it is the pause that the box waits for after typing."""
    terminal.send(b"/")
    terminal.rest(0.5)
    terminal.send(b"\x1b[200~checkout_failed\x1b[201~")
    return terminal.wait_for("on disk only")
