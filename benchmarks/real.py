"""Real transcripts of Claude Code, Codex and Pi: the commands for one session, and then for a month."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial

from app import Terminal
from measure import CTXTOP, Cost, environment, heading, installed, medians, race, row, run_once
from recorded import TITLES, Transcripts

# What ccusage and codeburn call each agent.
PEER_NAMES = {"claude-code": "claude", "codex": "codex", "pi": "pi"}
GROWING_SESSIONS = 5


def run(folder, sizes):
    if sizes.transcripts is None:
        print("\nThe tables of real sessions need --transcripts.")
        return
    agents = [Transcripts(sizes.transcripts, agent) for agent in TITLES]
    agents = [transcripts for transcripts in agents if transcripts.files]
    home = folder / "home"
    for megabytes in sizes.real_sessions:
        heading(f"One session of {megabytes:,} MB" if megabytes else "One session of median size")
        for transcripts in agents:
            session = transcripts.session(home, megabytes)
            what = f"{transcripts.title}, {session.path.stat().st_size / 1e6:,.1f} MB"
            runs = 3 if megabytes else 7
            _commands(session, what, runs)
            if sys.platform == "linux":
                _app(session, what)
            _inside_the_agent(session, what, runs)
            shutil.rmtree(home)
    for count in sizes.real_counts:
        heading(f"A month of {count:,} sessions")
        for transcripts in agents:
            sessions = transcripts.month(home, count)
            megabytes = sum(session.path.stat().st_size for session in sessions) / 1e6
            _month(sessions, f"{transcripts.title}, {megabytes:,.0f} MB")
            shutil.rmtree(home)


def _commands(session, what, runs):
    home = session.home
    path = session.path
    report = [CTXTOP, "report", path, "--json"]
    run_once([CTXTOP, "advise", path], home)  # Looks up the models' prices, once for good.
    peer = "codeburn context"
    rival = ["codeburn", "context", session.id, "--json", "--provider", PEER_NAMES[session.agent]]
    if session.agent == "pi":  # No peer breaks a window of Pi's down.
        peer = ""
        rival = None
    race(f"`report --json`, {what}", home, report[1:], peer, rival, 0.5 if peer else None, runs)

    # The session's own folder is not here, so searches are tried again in a copy of a real package.
    shutil.copytree(os.path.dirname(json.__file__), home / "json")
    for work, options in (("`audit`", ["--project", home]), ("`audit --no-rerun`", ["--no-rerun"])):
        race(f"{work}, {what}", home, ["audit", path, *options], "`report`", report, runs=runs, codes=(0, 1))

    export = ["export", path]
    run_once([CTXTOP, *export], home)  # Compiles the masking rules, once for good.
    race(f"Masked `export`, {what}", home, export, "unmasked", [CTXTOP, *export, "--unmasked"], runs=runs)


def _app(session, what):
    with Terminal([CTXTOP, str(session.path)], session.home) as terminal:
        drawn = terminal.wait_for("Largest causes")
        terminal.rest(3)
        row(f"The app's first chart, and its memory later, {what}", Cost(drawn.seconds, terminal.megabytes()))


def _inside_the_agent(session, what, runs):
    """What the agent runs by itself, each time after it has written a little more."""
    home = session.home
    hook = ["hook"] if session.agent == "claude-code" else ["hook", "--agent", session.agent]
    about = {"session_id": session.id, "transcript_path": str(session.path), "cwd": str(home)}
    run_once([CTXTOP, "install", "--yes", "--agent", session.agent], home)
    session.hold_back(80)
    run_once([CTXTOP, "status", session.path], home)
    race(f"`status` after an append, {what}", home, ["status", session.path], runs=9, before=session.grow)

    turn_ended = {"kind": "at_prompt", "event": "turn_ended", "hook_event_name": "Stop", "pid": os.getpid()}
    sent = json.dumps(about | turn_ended).encode()
    race(f"The verdict at a break, {what}", home, hook, runs=9, before=session.grow, stdin=sent)

    compaction = {
        "before": {"kind": "before_compaction", "hook_event_name": "PreCompact", "trigger": "auto"},
        "after": {"kind": "after_compaction", "hook_event_name": "SessionStart", "source": "compact"},
    }
    if session.agent == "codex":  # It has no hook that can steer a compaction.
        del compaction["before"]
    for moment, event in compaction.items():
        sent = json.dumps(about | event).encode()
        race(f"The hook {moment} a compaction, {what}", home, hook, runs=runs, stdin=sent)


def _month(sessions, what):
    home = sessions[0].home
    name = PEER_NAMES[sessions[0].agent]
    codeburn = ["codeburn", "optimize", "--provider", name]
    ccusage = ["ccusage", name, "daily", "--offline", "--json"]
    if installed(ccusage):  # It passes quickly over records that it does not like.
        assert json.loads(subprocess.check_output(ccusage, env=environment(home)))["daily"]
    by_size = sorted(sessions, key=lambda session: session.path.stat().st_size)
    growing = by_size[len(sessions) // 2 :][:GROWING_SESSIONS]
    for session in growing:
        session.hold_back(80)

    def grow():
        for session in growing:
            session.grow()

    def first_run(command):
        for folder in (".local", ".cache"):  # Both programs' caches.
            shutil.rmtree(home / folder, ignore_errors=True)
        return run_once(command, home)

    their_first = partial(first_run, codeburn) if installed(codeburn) else None
    (their_cost,) = medians(their_first, runs=1)
    for command, peer, rival in (("usage", "ccusage daily", ccusage), ("whatif", "", None)):
        words = [command, "--all"]
        first = first_run([CTXTOP, *words])
        row(f"The first `{command} --all`, {what}", first, "codeburn optimize", their_cost, 0.5)
        work = f"Again, after {GROWING_SESSIONS} have grown"
        if rival:
            race(work, home, words, peer, rival, 0.5, before=grow)
        else:
            (later,) = medians(lambda words=words: grow() or run_once([CTXTOP, *words], home), runs=3)
            row(work, later, "the first", first, 0.1)

    listing = ["sessions", "--all", "--json"]
    ccusage = ["ccusage", name, "session", "--offline", "--json"]
    forget = partial(run_once, [CTXTOP, "purge", "--caches"], home)
    race(f"The first `sessions --all`, {what}", home, listing, "ccusage session", ccusage, 0.5, 3, forget)
    race(
        f"Again, after {GROWING_SESSIONS} have grown", home, listing, "ccusage session", ccusage, 0.5, 3, grow
    )

    if name == "claude":
        session = growing[-1]
        stated = {
            "session_id": session.id,
            "transcript_path": str(session.path),
            "cwd": str(home),
            "model": {"id": "claude-opus-4-6", "display_name": "Opus 4.6"},
            "workspace": {"current_dir": str(home), "project_dir": str(home)},
        }
        rival = ["ccusage", "statusline", "--no-cache"]  # Or it repeats its last line for a second.
        sent = json.dumps(stated).encode()
        race(
            "`status` after an append",
            home,
            ["status"],
            "ccusage statusline",
            rival,
            0.5,
            5,
            grow,
            stdin=sent,
        )
