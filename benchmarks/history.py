"""Searching past sessions, beside agentsview, and keeping a large store fresh and clean."""

import shutil

from inputs import GrowingSession, log_file
from measure import CTXTOP, Cost, heading, installed, medians, race, row, run_once

PEER = "agentsview"
WORD = "zqplantedword"


def run(folder, sizes):
    heading("Past sessions")
    count = sizes.session_counts[0]
    _history(folder / "history", count)
    heading("Keeping a store")
    _purge(folder / "purge", min(2 * sizes.logs[-1], 200))
    _changes(folder / "files", 50 * count)


def _history(home, count):
    """The word is in the oldest session, so that every transcript has to be looked at."""
    for seed in range(count):
        session = GrowingSession(home, home, seed, f"project-{seed % 20}")
        if not seed:
            session.story.writer.call("", ("Bash", {"command": "make"}, f"built {WORD}"))
        session.add(20 + seed % 30)
    megabytes = sum(file.stat().st_size for file in home.rglob("*.jsonl")) / 1e6
    size = f"{count:,} sessions, {megabytes:,.0f} MB"
    words = ["search", "--sessions", "--all"]
    theirs = [PEER, "session", "search", "--json", "--include-one-shot", "--include-automated"]
    try:
        first, their_first = medians(
            lambda: run_once([CTXTOP, *words, WORD], home),
            installed([PEER])
            and (
                lambda: Cost(
                    sum(run_once(command, home).seconds for command in ([PEER, "sync"], [*theirs, WORD]))
                )
            ),
            runs=1,
        )
        row(f"The first `search --sessions`, {size}", first, f"{PEER} sync and search", their_first, 0.1)
        common = run_once([CTXTOP, *words, "error"], home)
        row(
            "The first for a word that every session has", common, f"{PEER} sync and search", their_first, 0.5
        )
        for name, word, target in (
            ("A later one", WORD, 1),
            ("A common word", "error", 1),
            ("A miss", "zqabsent", None),
        ):
            race(
                f"{name}, {size}",
                home,
                [*words, word],
                f"{PEER}'s daemon",
                [*theirs, word],
                target,
                codes=(0, 1),
            )
    finally:
        if installed([PEER]):
            run_once([PEER, "daemon", "stop"], home)
    shutil.rmtree(home)


def _purge(home, megabytes):
    home.mkdir()
    small = home / "small.txt"
    small.write_text("".join(f"Remark{number} stands on a line of its own.\n" for number in range(1250)))
    indexing = run_once([CTXTOP, "index", log_file(home / "access.log", megabytes)], home)
    run_once([CTXTOP, "index", small], home)
    purging = run_once([CTXTOP, "purge", small, "--yes"], home)
    row(f"`purge` of 49 KB from {megabytes:g} MB", purging, "indexing the rest again", indexing, 0.25)
    shutil.rmtree(home)


def _changes(home, count):
    project = home / "files"
    for number in range(count):
        file = project / f"part{number // 1000}" / f"module{number // 20}" / f"file{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"The entry {number} is here.\n")
    row(f"`index`, {count:,} small files", run_once([CTXTOP, "index", project], home))
    race(f"`search` of {count:,} files, none changed", home, ["search", "777"], runs=3)

    def change():
        with file.open("a") as log:
            log.write("A late line.\n")

    race(f"`search` of {count:,} files, one changed", home, ["search", "late"], runs=3, before=change)
    shutil.rmtree(home)
