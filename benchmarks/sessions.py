"""The commands that read transcripts."""

import json
import shutil
import subprocess
from functools import partial

from inputs import GrowingSession, many_sessions
from measure import CTXTOP, environment, heading, installed, race, run_once


def run(folder, sizes):
    heading("Transcripts")
    for megabytes in sizes.sessions:
        home = folder / f"session-{megabytes}"
        session = GrowingSession(home, home).grow_to(megabytes)
        runs = 5 if megabytes < 500 else 1
        size = f"{megabytes:,} MB"
        codeburn = ["codeburn", "context", session.id, "--json"]
        race(
            f"`report --json`, {size}",
            home,
            ["report", session.id, "--json"],
            "codeburn context",
            codeburn,
            0.5,
            runs,
        )
        if megabytes < 500:
            _other_commands(home, session, size)
        shutil.rmtree(home)

    for count in sizes.huge_lines:
        home = folder / "huge-lines"
        session = GrowingSession(home, home).add_huge_results(count, 10)
        race(f"`report --json`, {count} lines of 10 MB", home, ["report", session.path, "--json"], runs=1)
        shutil.rmtree(home)

    for count in sizes.session_counts:
        home = many_sessions(folder / "many", folder / "many", count)
        ccusage = ["ccusage", "claude", "session", "--offline", "--json"]
        if installed(ccusage):  # It passes quickly over records that it does not like.
            listed = subprocess.check_output(ccusage, env=environment(home))
            assert len(json.loads(listed)["sessions"]) == count
        listing = ["sessions", "--all", "--json"]
        size = f"{count:,} sessions"
        forget = partial(run_once, [CTXTOP, "purge", "--caches"], home)
        race(f"The first `sessions --all`, {size}", home, listing, "ccusage", ccusage, 0.5, before=forget)
        race(f"A later one, {size}", home, listing, "ccusage", ccusage, 0.5)
        arms = [home / f".claude/projects/project-{number}" for number in (0, 1)]
        shutil.rmtree(arms[1])
        shutil.copytree(*arms)
        race(f"`compare`, {count // 20:,} pairs", home, ["compare", *arms, "--json"], runs=3)
        shutil.rmtree(home)


def _other_commands(home, session, size):
    path = session.path
    for name, *options in (
        ("report",),
        ("advise",),
        ("tools",),
        ("savings",),
        ("audit",),
        ("export", "--format", "csv"),
    ):
        race(f"`{name}`, {size}", home, [name, path, *options], runs=3)
    race(f"`search --session`, {size}", home, ["search", "checkout_failed", "--session", path], runs=3)
    race(f"`why --session`, {size}", home, ["why", "checkout_failed", "--session", path], runs=3)
    race(f"`index --session`, {size}", home, ["index", "--session", path], runs=1)
