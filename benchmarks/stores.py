"""The index, through the command line, the hook and MCP."""

import json
import shutil
import subprocess
from contextlib import contextmanager, nullcontext

from inputs import log_file
from measure import BARE_PYTHON, CTXTOP, environment, heading, installed, medians, race, row, run_once, timed

from ctxtop.core.base.text import byte_size
from ctxtop.core.search.context_mode.program import Server

PEER = "context-mode"
QUERIES = {
    "a rare word": "checkout_failed",
    "with a common word": "HTTP checkout_failed",
    "common words": "GET HTTP",
    "an absent word": "deadlock",
}


def run(folder, sizes):
    heading("The index")
    for megabytes in sizes.logs:
        home = folder / "logs"
        home.mkdir()
        log = log_file(home / "access.log", megabytes)
        # The peer needs gigabytes of memory at 100 MB, so it is not given more.
        rival = installed([PEER]) and megabytes <= 100
        _command_line(home, log, megabytes, rival)
        _mcp(home, log, megabytes, rival)
        _hook(home, log, megabytes)
        shutil.rmtree(home)


def _command_line(home, log, megabytes, rival):
    size, runs = byte_size(megabytes * 1e6), 5 if megabytes < 1 else 3 if megabytes < 50 else 1
    peer, judged = PEER * rival, rival and megabytes >= 20
    ours, theirs = home / ".local", home / ".claude"

    def their(*words):
        return [PEER, *words, "--project", home] if rival else None

    def empty():
        for store in (ours, theirs):
            shutil.rmtree(store, ignore_errors=True)

    race(
        f"`index`, {size}",
        home,
        ["index", log],
        peer,
        their("index", log),
        0.5 if judged else None,
        runs,
        empty,
    )
    used = [
        sum(file.stat().st_size for file in store.rglob("*") if file.is_file()) for store in (ours, theirs)
    ]
    row(
        f"Disk, {size}",
        byte_size(used[0]),
        peer,
        rival and byte_size(used[1]),
        0.5 if judged else None,
        rival and used[0] / used[1],
    )
    for name, query in QUERIES.items():
        # With a common word, the peer's search of one huge chunk takes too long to wait for.
        words = their("search", query) if "HTTP" not in query or megabytes < 1 else None
        target = 0.2 if judged and words else None
        race(
            f"`search`, {name}, {size}",
            home,
            ["search", query],
            peer * bool(words),
            words,
            target,
            runs,
            codes=(0, 1),
        )
    if rival:
        why = ["why", "checkout_failed", "--store", next(theirs.rglob("content/*.db"))]
        race(
            f"`why` in its store, {size}",
            home,
            why,
            f"{PEER} search",
            their("search", "checkout_failed"),
            1 if judged else None,
            runs,
        )
    shutil.rmtree(theirs, ignore_errors=True)
    if megabytes == 20:
        return
    for words in (
        ["why", "checkout_failed"],
        ["get", "access.log:351"],
        ["sources"],
        ["run", "--", "cat", log],
        ["probe", log],
    ):
        race(f"`{words[0]}`, {size}", home, words, runs=runs)
    if megabytes < 1:
        race("`doctor`", home, ["doctor"], runs=1, codes=(0, 1))
        for command in ("install", "uninstall"):
            race(f"`{command}`", home, [command, "--yes"], runs=1)
    race(f"`purge`, {size}", home, ["purge", "--all", "--yes"], runs=1)


@contextmanager
def _server(command, home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    env = environment(home) | {"CONTEXT_MODE_SEARCH_BLOCK_AFTER": "1000"}
    with subprocess.Popen(command, cwd=home, env=env, **pipes) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


def _mcp(home, log, megabytes, rival):
    size, query = byte_size(megabytes * 1e6), "HTTP checkout_failed"
    shutil.rmtree(home / ".local")
    with _server([CTXTOP, "mcp"], home) as ours, _server([PEER], home) if rival else nullcontext() as theirs:
        # Its quickest searches are of output that it stored for an `intent`.
        indexing = medians(
            lambda: timed(lambda: ours.call("index", path=log.name)),
            rival
            and (
                lambda: timed(
                    lambda: theirs.call("ctx_execute", language="shell", code=f"cat {log}", intent="failures")
                )
            ),
            runs=1,
        )
        row(f"MCP index, {size}", indexing[0], PEER * rival, indexing[1])
        assert "88421" in ours.call("search", query=query)
        searching = medians(
            lambda: timed(lambda: ours.call("search", query=query)),
            rival and (lambda: timed(lambda: theirs.call("ctx_search", queries=[query]))),
            runs=5,
        )
        row(
            f"MCP search with a common word, {size}",
            searching[0],
            PEER * rival,
            searching[1],
            0.5 if rival and megabytes == 100 else None,
        )
        row(f"MCP get, {size}", timed(lambda: ours.call("get", address="access.log:340-360")))


def _hook(home, log, megabytes):
    def event(**read):
        fields = {"hook_event_name": "PreToolUse", "tool_name": "Read", "cwd": str(home), "session_id": "s"}
        return json.dumps({**fields, "tool_input": {"file_path": str(log), **read}}).encode()

    if megabytes < 1:
        race(
            "Hook, a read that passes",
            home,
            ["hook"],
            "bare Python",
            BARE_PYTHON,
            3,
            21,
            stdin=event(limit=50),
        )
    if megabytes <= 20:
        shutil.rmtree(home / ".local")
        row(
            f"Hook, a read that is kept out, {byte_size(megabytes * 1e6)}",
            run_once([CTXTOP, "hook"], home, event()),
        )
