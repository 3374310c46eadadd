"""`top` among many old sessions, and `report --by`."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import time
import uuid
from pathlib import Path

from app import IDLE_SECONDS, Terminal
from formats import CopilotWriter, GeminiWriter, QwenWriter
from inputs import GrowingSession
from measure import CTXTOP, Cost, environment, heading, medians, race, row
from status import ClaudeLog, CodexLog, PiLog

from ctxtop.core.api.top import LiveTable

LIVE = 20
APPENDED = {
    "Claude Code": ClaudeLog,
    "Codex": CodexLog,
    "Pi": PiLog,
    "Gemini": GeminiWriter,
    "Copilot": CopilotWriter,
    "Qwen": QwenWriter,
}
FOLDERS = {CodexLog: ".codex/sessions/2026/09/01", PiLog: ".pi/agent/sessions/p"}


def run(folder, sizes):
    heading("`top` and `report --by`")
    old = max(sizes.session_counts)
    largest = min(100, max(sizes.sessions))
    home = _machine(folder / "machine", old)
    crowd = f"{LIVE} live sessions of 1 MB among {old:,} old ones"
    race(f"`top --json`, {crowd}", home, ["top", "--json"])

    # The title has the whole cost only once every session has been read.
    total = subprocess.check_output([CTXTOP, "top"], env=environment(home), text=True).splitlines()[0]

    def full_table():
        with Terminal([CTXTOP, "top"], home) as terminal:
            return terminal.wait_for(re.escape(total))

    row(f"`top`, a full table, {crowd}", *medians(full_table, runs=5))
    if sys.platform == "linux":
        with Terminal([CTXTOP, "top"], home) as terminal:
            terminal.rest(5)
            before = terminal.cpu_seconds()
            terminal.rest(IDLE_SECONDS)
            row(f"`top`, idle, {crowd}", f"{(terminal.cpu_seconds() - before) / IDLE_SECONDS:.2%} of a core")
    shutil.rmtree(home)

    for title, kind in APPENDED.items():
        large = folder / "large"
        small = folder / "small"
        log = kind(large).grow_to(largest)
        ours = _appended_call(log, large)
        theirs = _appended_call(kind(small).grow_to(1), small)
        row(f"`top`, an appended call, {title}, {largest} MB", ours, "The same at 1 MB", theirs, 1.2)
        for by in ("prompt", "command", "file") if kind is ClaudeLog else ():
            rival = ["codeburn", "context", log.session.id, "--json"]
            words = ["report", log.path, "--by", by, "--json"]
            race(f"`report --by {by}`, {largest} MB", large, words, "codeburn", rival, 0.5, runs=3)
        shutil.rmtree(large)
        shutil.rmtree(small)


def _machine(home, old):
    for seed in range(LIVE):
        text = GrowingSession(home, home / f"live-{seed}", seed, f"live-{seed}").grow_to(1).path.read_text()
    prompt = text.splitlines(keepends=True)[1]
    for number in range(old):
        path = home / f".claude/projects/project-{number % 200}/{uuid.UUID(int=number)}.jsonl"
        path.parent.mkdir(exist_ok=True)
        path.write_text(prompt)
        os.utime(path, (time.time() - 7200 - 60 * number,) * 2)
    return home


def _appended_call(log, home):
    """The processor time of the poll that takes in one more call."""
    if place := FOLDERS.get(type(log)):
        (home / place).mkdir(parents=True)
        log.path = log.path.rename(home / place / "rollout-bench.jsonl")
    real = str(Path.home())
    os.environ["HOME"] = str(home)
    try:
        table = LiveTable()
        seconds = []
        (before,) = table.poll().sessions
        for _ in range(15):
            log.add(1)
            started = time.process_time()
            (after,) = table.poll().sessions
            seconds.append(time.process_time() - started)
        assert after.prompt_tokens != before.prompt_tokens
    finally:
        os.environ["HOME"] = real
    return Cost(statistics.median(seconds))
