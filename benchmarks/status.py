"""The status line, and finding sessions among many."""

import itertools
import json
import os
import shutil
import uuid
from functools import partial

from inputs import GrowingSession, many_sessions
from measure import CTXTOP, heading, medians, race, row, run_once

from ctxtop.core.integrations import demo

OUTPUT = "".join(demo.access_log(60))
STEP_TOKENS = 2500
CALLS_A_WINDOW = 80


def run(folder, sizes):
    heading("Status line and listing")
    largest = min(100, max(sizes.sessions))
    for kind in (ClaudeLog, CodexLog, PiLog):
        small, large = (
            kind(folder / f"{kind.__name__}-{place}").grow_to(size) for place, size in enumerate((1, largest))
        )
        first = run_once([CTXTOP, "status", large.path], large.home)
        run_once([CTXTOP, "status", small.path], small.home)
        ours, theirs = medians(large.status_after_append, small.status_after_append, runs=9)
        row(f"`status`, first run, {kind.title}, {largest} MB", first)
        row(f"`status` after an append, {kind.title}, {largest} MB", ours, "The same at 1 MB", theirs, 1.2)
        shutil.rmtree(large.home)

    count = min(sizes.session_counts)
    few = _crowded_home(folder / "few", 20)
    many = _crowded_home(folder / "many", 20 * count)
    trials = [
        lambda home=home: run_once([CTXTOP, "status", "--project", home / "shop"], home)
        for home in (many, few)
    ]
    first, _ = medians(*trials, runs=1)
    ours, theirs = medians(*trials, runs=9)
    row(f"`status --project`, first run, {20 * count:,} sessions", first)
    row(f"`status --project`, {20 * count:,} sessions", ours, "The same among 20", theirs, 2)
    shutil.rmtree(many)

    home = many_sessions(folder / "progress", folder / "progress", count)
    for number, path in enumerate(home.glob(".claude/projects/*/*.jsonl")):
        _add_progress(path, lines=20 + number % 100)
    ccusage = ["ccusage", "claude", "session", "--offline", "--json"]
    listing = ["sessions", "--all", "--json"]
    size = f"{count:,} sessions that end in sub-agent progress"
    forget = partial(run_once, [CTXTOP, "purge", "--caches"], home)
    race(f"The first `sessions --all`, {size}", home, listing, "ccusage", ccusage, 0.5, before=forget)
    race(f"A later one, {size}", home, listing, "ccusage", ccusage, 0.5)


def _line(record):
    return json.dumps(record, separators=(",", ":")) + "\n"


def _crowded_home(home, count):
    """The project's session is older than a hundred others, and newer than the rest."""
    (home / "shop").mkdir(parents=True)
    own = GrowingSession(home, home / "shop", name="shop").add(10).path
    text = GrowingSession(home, home / "other", 2, "other").path.read_text()
    written = own.stat().st_mtime
    for number in range(count - 2):
        path = home / f".claude/projects/project-{number % 200}/{uuid.UUID(int=number)}.jsonl"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text[: text.index("\n", 2000) + 1] if number >= 100 else text)
        os.utime(path, (written - 3600 - 60 * number,) * 2)
    os.utime(own, (written - 3600 - 60 * 100,) * 2)
    return home


def _add_progress(path, lines):
    usage = {"input_tokens": 9000, "output_tokens": 50}
    message = {
        "type": "assistant",
        "message": {"model": "claude-haiku-4-5", "content": OUTPUT, "usage": usage},
    }
    record = {"type": "progress", "data": {"message": message}, "parentToolUseID": f"toolu_{path.stem}"}
    with path.open("a") as file:
        file.write(_line(record) * lines)


class Log:
    """A transcript that can be added to, a call at a time."""

    def __init__(self, home):
        home.mkdir()
        self.home = home
        self.path = home / "session.jsonl"
        self.numbers = itertools.count(1)

    def grow_to(self, megabytes):
        while not self.path.exists() or self.path.stat().st_size < megabytes * 1e6:
            self.add(CALLS_A_WINDOW)
        return self.add(CALLS_A_WINDOW // 2)

    def add(self, calls):
        with self.path.open("a") as file:
            for number in itertools.islice(self.numbers, calls):
                prompt = 9000 + (number - 1) % CALLS_A_WINDOW * STEP_TOKENS
                file.writelines(map(_line, self.records(number, prompt, (number - 1) % CALLS_A_WINDOW == 0)))
        return self

    def status_after_append(self):
        return run_once([CTXTOP, "status", self.add(1).path], self.home)


class ClaudeLog(Log):
    title = "Claude Code"

    def __init__(self, home):
        self.home = home
        self.session = GrowingSession(home, home)
        self.path = self.session.path

    def add(self, calls):
        self.session.add(calls)
        return self


class CodexLog(Log):
    title = "Codex"

    def records(self, number, prompt, opens_window):
        def record(kind, **payload):
            return {"timestamp": "2026-09-01T00:00:00Z", "type": kind, "payload": payload}

        said = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Go on."}]}
        if number == 1:
            yield record("session_meta", id="bench", cwd=str(self.home))
            yield record("turn_context", model="gpt-5.5")
            yield record("response_item", **said)
        elif opens_window:
            yield record("compacted", message="Summary.", replacement_history=[said])
        call = {"call_id": f"call_{number}", "name": "exec_command", "arguments": '{"cmd":"tail access.log"}'}
        yield record("response_item", type="function_call", **call)
        usage = {"input_tokens": prompt, "cached_input_tokens": prompt - STEP_TOKENS, "output_tokens": 20}
        yield record("token_usage_record", response_id=f"response_{number}", usage=usage)
        yield record("response_item", type="function_call_output", call_id=call["call_id"], output=OUTPUT)


class PiLog(Log):
    title = "Pi"
    head = None

    def records(self, number, prompt, opens_window):
        def entry(kind, name, **fields):
            parent = self.head
            self.head = f"{name}-{number}"
            return {
                "type": kind,
                "id": self.head,
                "parentId": parent,
                "timestamp": "2026-09-01T00:00:00Z",
                **fields,
            }

        if number == 1:
            yield {"type": "session", "version": 3, "id": "bench", "cwd": str(self.home)}
            yield entry("message", "prompt", message={"role": "user", "content": "Go on."})
        elif opens_window:
            yield entry("compaction", "summary", summary="Summary.", firstKeptEntryId=f"summary-{number}")
        call = {
            "type": "toolCall",
            "id": f"call_{number}",
            "name": "bash",
            "arguments": {"command": "tail access.log"},
        }
        usage = {"input": STEP_TOKENS, "cacheRead": prompt - STEP_TOKENS, "output": 20}
        reply = {
            "role": "assistant",
            "model": "gpt-5.5",
            "content": [call],
            "usage": usage,
            "stopReason": "toolUse",
        }
        yield entry("message", "reply", message=reply)
        result = {
            "role": "toolResult",
            "toolCallId": call["id"],
            "content": [{"type": "text", "text": OUTPUT}],
        }
        yield entry("message", "result", message=result)
