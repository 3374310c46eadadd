"""The index, through the command line."""

import shutil

from inputs import log_file
from measure import heading, installed, race, row

from ctxtop.core.base.text import byte_size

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
        shutil.rmtree(home)


def _command_line(home, log, megabytes, rival):
    size = byte_size(megabytes * 1e6)
    runs = 5 if megabytes < 1 else 3 if megabytes < 50 else 1
    peer = PEER * rival
    judged = rival and megabytes >= 20
    ours = home / ".local"
    theirs = home / ".claude"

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
