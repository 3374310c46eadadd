"""What an agent waits for: the hook and the MCP server."""

import itertools
import json
import shutil
import subprocess
import time
from contextlib import contextmanager, nullcontext

from inputs import log_file
from measure import (
    BARE_PYTHON,
    CTXTOP,
    Cost,
    environment,
    heading,
    installed,
    medians,
    race,
    row,
    run_once,
    timed,
)

from ctxtop.core.base.text import byte_size
from ctxtop.core.search.context_mode.program import Server

PEER = "context-mode"
SOURCE = "def total(cart):\n    return sum(cart)\n" * 1000


def run(folder, sizes):
    heading("The hook and the MCP server")
    _handshake(folder)
    for megabytes in sizes.logs:
        home = folder / "agents"
        home.mkdir()
        log = log_file(home / "access.log", megabytes)
        # The peer needs gigabytes of memory at 100 MB, so it is not given more.
        _mcp(home, log, megabytes, rival=installed([PEER]) and megabytes <= 100)
        if megabytes < 1:
            _hook(home, log)
        shutil.rmtree(home)


@contextmanager
def _server(command, home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    env = environment(home) | {"CONTEXT_MODE_SEARCH_BLOCK_AFTER": "1000"}
    with subprocess.Popen(command, cwd=home, env=env, **pipes) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


def _handshake(home):
    """From starting the server to having its list of tools, which every session of an agent waits for."""

    def connect(command):
        started = time.perf_counter()
        with _server(command, home) as server:
            assert server._ask("tools/list", {})["tools"]
            return Cost(time.perf_counter() - started)

    theirs = (lambda: connect([PEER])) if installed([PEER]) else None
    cost, their_cost = medians(lambda: connect([CTXTOP, "mcp"]), theirs, runs=9)
    row("MCP handshake and list of tools", cost, PEER, their_cost, 0.5)


def _mcp(home, log, megabytes, rival):
    size = byte_size(megabytes * 1e6)
    query = "HTTP checkout_failed"
    peer = PEER if rival else ""
    with _server([CTXTOP, "mcp"], home) as ours, _server([PEER], home) if rival else nullcontext() as theirs:

        def compare(work, our_call, their_call, runs, target=None):
            cost, their_cost = medians(
                lambda: timed(our_call), rival and (lambda: timed(their_call)), runs=runs
            )
            row(f"{work}, {size}", cost, peer, their_cost, target if rival else None)

        # Its quickest searches are of output that it stored for an `intent`.
        compare(
            "MCP index",
            lambda: ours.call("index", path=log.name),
            lambda: theirs.call("ctx_execute", language="shell", code=f"cat {log}", intent="failures"),
            runs=1,
        )
        assert "88421" in ours.call("search", query=query)
        compare(
            "MCP search with a common word",
            lambda: ours.call("search", query=query),
            lambda: theirs.call("ctx_search", queries=[query]),
            runs=41 if megabytes < 1 else 5,
            target=1 if megabytes < 1 else 0.5,
        )
        row(f"MCP get, {size}", timed(lambda: ours.call("get", address="access.log:340-360")))


def _hook(home, log):
    sessions = itertools.count()
    run_once([CTXTOP, "install", "--yes"], home)

    def event(name, tool, session="s", **fields):
        stated = {"model": "claude-opus-5-6", "context_window": {"context_window_size": 1_000_000}}
        where = {"session_id": session, "transcript_path": str(home / f"{session}.jsonl"), "cwd": str(home)}
        return json.dumps({**where, **stated, "hook_event_name": name, "tool_name": tool, **fields}).encode()

    def read(name, text, **more):
        response = {"type": "text", "file": {"filePath": name, "content": text}}
        return event("PostToolUse", "Read", tool_input={"file_path": name}, tool_response=response, **more)

    def shell(text, **more):
        return event(
            "PostToolUse", "Bash", tool_input={"command": "make"}, tool_response={"stdout": text}, **more
        )

    for work, sent in (("a short result", shell("ok\n" * 50)), ("a source file", read("cart.py", SOURCE))):
        race(f"Hook, {work} that passes", home, ["hook"], "bare Python", BARE_PYTHON, 1.5, 41, stdin=sent)
    call = event("PreToolUse", "mcp__ctxtop__search", tool_use_id="call", mcp_server={"source": "user"})
    race("Hook, before a search", home, ["hook"], stdin=call)
    text = log.read_text()
    for work, make in (
        ("a read", lambda **more: read(str(log), text, **more)),
        ("a command", lambda **more: shell(text, **more)),
    ):
        # Each run is a new session's, since a result that is asked for again passes.
        (cost,) = medians(
            lambda make=make: run_once([CTXTOP, "hook"], home, make(session=f"s{next(sessions)}")), runs=5
        )
        row(f"Hook, {work} that is kept out, {byte_size(len(text))}", cost)
