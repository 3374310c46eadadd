"""Searching many small files against one file of the same size, and the searches that read every line."""

import random
import time
from types import SimpleNamespace

from inputs import log_file
from measure import CTXTOP, Cost, heading, medians, race, row, run_once, timed

from ctxtop.core.analysis.probe import plant_and_search
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.index.engine import scratch_index
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.survey import survey_files

FILES_A_FOLDER = 100


def run(folder, sizes):
    heading("Searching")
    full = max(sizes.logs) > 1
    _many_files(folder, 50_000 if full else 500)
    _log(folder / "log", 20 if full else 0.069)


def _many_files(folder, count):
    many = folder / "many"
    one = folder / "one"
    letters = random.Random(1)
    words = ["".join(letters.choices("abcdefghilmnoprstu", k=letters.randint(3, 9))) for _ in range(20_000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    lines = [
        " ".join(line) + "\n"
        for line in zip(*[iter(letters.choices(words, weights, k=count * 60))] * 10, strict=True)
    ]
    lines[len(lines) // 2] = "checkout_failed\n"
    files = [many / "src" / f"{number // FILES_A_FOLDER}" / f"{number}.txt" for number in range(count)]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(lines[number * 6 : number * 6 + 6]))
    (one / "src").mkdir(parents=True)
    (one / "src/all.txt").write_text("".join(lines))
    time.sleep(0.1)  # A file that has only just changed is looked at again.
    for home in (many, one):
        run_once([CTXTOP, "index", "src"], home)
    (database,) = (many / ".local").rglob("index.db")
    with (store := Store(database, many)).reading() as db:
        (check,) = medians(lambda: timed(lambda: survey_files(store, db)), runs=5)
    row(f"Checking {count:,} files for changes", check)
    for work, words in (
        ("A rare word", ["search", "checkout_failed"]),
        ("`why` of an absent word", ["why", "zebrawood"]),
    ):
        trials = [lambda home=home, words=words: run_once([CTXTOP, *words], home) for home in (many, one)]
        ours, theirs = medians(*trials, runs=5)
        row(f"{work}, {count:,} files", ours, "one file", theirs)
        row("The same, less that check", Cost(ours.seconds - check.seconds), "one file", theirs, 2)


def _log(home, megabytes):
    home.mkdir()
    log = log_file(home / "access.log", megabytes)
    run_once([CTXTOP, "index", log], home)
    for work, words in {
        "A question": ["why did the checkout fail for order 88421"],
        "A digit that is on every line": ["0"],
        "File order, counting every line": ["GET HTTP", "--order", "file"],
        "`--regex`": [r"order \d{5}", "--regex"],
    }.items():
        race(f"{work}, {megabytes} MB", home, ["search", *words], runs=3)
    (route,) = plant_and_search(log_file(home / "small.log", 0.069), scratch_index, job=Job()).routes
    found = f"{len(route.trials) - route.misses} of {len(route.trials)}"
    row("Planted words, and the median reply", f"{found}, {route.median_reply_bytes} bytes")


if __name__ == "__main__":
    import tempfile
    from pathlib import Path

    with tempfile.TemporaryDirectory(prefix="ctxtop-bench-") as scratch:
        run(Path(scratch).resolve(), SimpleNamespace(logs=(20,)))
