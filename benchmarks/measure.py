"""Timing whole processes side by side, and printing the results as a table."""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

CTXTOP = str(Path(sys.executable).with_name("ctxtop"))
BARE_PYTHON = [sys.executable, "-c", "pass"]


@dataclass
class Cost:
    seconds: float
    megabytes: float = 0
    cpu_seconds: float = 0

    def __str__(self):
        text = (
            f"{self.seconds:.2f} s"
            if self.seconds >= 1
            else f"{self.seconds * 1000:.{int(self.seconds < 0.01)}f} ms"
        )
        return text + (f", {self.megabytes:,.0f} MB" if self.megabytes else "")


def environment(home):
    return {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TERM": "xterm-256color"}


def installed(command):
    return command is not None and shutil.which(command[0]) is not None


def run_once(command, home, stdin=b"", codes=(0,)):
    """`home` is the working folder too. The peak memory is that of the largest process."""
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        env=environment(home),
        cwd=home,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        process.stdin.write(stdin)
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in codes:
        raise SystemExit(f"{command} exited with {process.returncode}")
    # A child starts with its parent's peak, so below that nothing is known.
    known = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(
        seconds=time.perf_counter() - started,
        megabytes=usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3) * known,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
    )


def medians(*trials, runs):
    """Takes turns between the trials, so that a change in the machine's load falls on all alike."""
    rounds = [[trial and trial() for trial in trials] for _ in range(runs)]
    return [costs[0] and _median(costs) for costs in zip(*rounds, strict=True)]


def _median(costs):
    return Cost(
        seconds=statistics.median(cost.seconds for cost in costs),
        megabytes=max(cost.megabytes for cost in costs),
        cpu_seconds=statistics.median(cost.cpu_seconds for cost in costs),
    )


def timed(work):
    started = time.perf_counter()
    work()
    return Cost(time.perf_counter() - started)


def heading(title):
    columns = ("Work", "ctxtop", "Beside", "Its cost", "Ratio", "In CPU time", "Target")
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def row(work, ours, peer="", theirs=None, target=None, ratio=None):
    cpu_ratio = None
    if ratio is None and theirs:
        ratio = ours.seconds / theirs.seconds
        cpu_ratio = theirs.cpu_seconds and ours.cpu_seconds / theirs.cpu_seconds
    goal = "" if target is None else f"{target}" + " **missed**" * bool(ratio and ratio > target)
    their_cost = theirs or ("not installed" if peer else "")
    ratios = [f"{value:.2g}" if value else "" for value in (ratio, cpu_ratio)]
    print(f"| {work} | {ours} | {peer} | {their_cost} | {' | '.join(ratios)} | {goal} |", flush=True)


def race(work, home, words, peer="", rival=None, target=None, runs=5, before=lambda: None, **options):
    """Times one of our commands, beside a rival's if that is installed."""

    def ours():
        before()
        return run_once([CTXTOP, *words], home, **options)

    theirs = (lambda: run_once(rival, home, **options)) if installed(rival) else None
    cost, their_cost = medians(ours, theirs, runs=runs)
    row(work, cost, peer, their_cost, target)
