"""Kills each kind of write at random, denies writes disk space, and runs eight writers beside the app.

    python benchmarks/faults.py [--kills 100] [--megabytes 4]

After each fault, every acknowledged source must be whole and searchable, and the store must pass its check.
"""

import argparse
import gzip
import hashlib
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import zstandard
from app import Terminal
from measure import CTXTOP

from ctxtop.core.base.compressed import PAGE_BYTES
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store.sessions import session_store
from ctxtop.core.search.store.store import Store

SCHEMA_1 = Path(__file__).parents[1] / "tests/search/stores/version-1.db.gz"
KEEP = """import pathlib, sys
from ctxtop.core.search.store.sessions import keep_text
keep_text(pathlib.Path.cwd(), "trial", sys.argv[1], pathlib.Path(sys.argv[1]).read_bytes())"""


class Bench:
    def __init__(self, folder, megabytes):
        self.folder = folder.resolve()
        self.random = random.Random(1)
        self.size = int(megabytes * 1e6)
        self.store = Store.of(self.folder)
        self.acknowledged = set()
        self.counts = Counter()
        self.usual = {}

    def start(self, *words, **options):
        command = [sys.executable, "-m", "ctxtop", *words, "--project", str(self.folder)]
        return subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL, **options)

    def run(self, *words):
        assert self.start(*words).wait() == 0, words

    def write(self, name, size):
        """A log that holds its own name as a word."""
        lines = [f"GET /item/{self.random.getrandbits(40):010x} HTTP/1.1\n" for _ in range(size // 30)]
        lines.insert(len(lines) // 2, f"ERROR {name}\n")
        (self.folder / name).write_text("".join(lines))
        return name

    def add(self, name, size):
        self.run("index", self.write(name, size))
        self.acknowledged.add(name)

    def search(self, word):
        return Index([self.store]).search(word, refresh=False).hits

    def verify(self):
        assert self.store.check() == []
        stored = {source.label for source in self.store.sources()}
        assert self.acknowledged <= stored, f"lost {self.acknowledged - stored}"
        for name in stored:
            assert self.store.get(name) == (self.folder / name).read_bytes()
            assert self.search(name)[0].source == name
        return stored

    def interrupt(self, *words):
        """Returns whether the signal came before the command had finished.

        A command that finishes first sets the time for the next, so the trial follows the machine's load.
        """
        began = time.monotonic()
        kind = (words[0], words[1].rstrip("0123456789abcdef"))
        process = self.start(*words, stderr=subprocess.DEVNULL)
        try:
            process.wait(self.random.uniform(0.2, 1.1) * self.usual.get(kind, 600))
            self.usual[kind] = time.monotonic() - began
        except subprocess.TimeoutExpired:
            process.send_signal(self.random.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
        return process.wait() != 0

    def upgrades(self, count):
        """Each round starts from a store of schema 1, which the first search upgrades."""
        old = self.old_store(self.write("oldsource", self.size))
        with closing(sqlite3.connect(old)) as db:
            digests = sorted(digest for (digest,) in db.execute("SELECT sha256 FROM sources"))
        while self.counts["upgrade killed"] < count:
            self.store.path.parent.mkdir(parents=True)
            shutil.copy(old, self.store.path)
            self.counts["upgrade killed"] += self.interrupt("search", "oldsource")
            with closing(sqlite3.connect(self.store.path)) as db:
                self.counts["upgrade killed before it was saved"] += db.execute(
                    "PRAGMA user_version"
                ).fetchone() == (1,)
            assert self.store.check() == [] and self.search("oldsource") and self.search("zebrafish")
            assert sorted(source.sha256 for source in self.store.sources()) == digests
            shutil.rmtree(self.store.path.parent)

    def old_store(self, name):
        """The tests' sample with a large source added. An upgrade reads only these two tables."""
        old = self.folder / "old.db"
        data = (self.folder / name).read_bytes()
        old.write_bytes(gzip.decompress(SCHEMA_1.read_bytes()))
        with closing(sqlite3.connect(old)) as db, db:
            source = db.execute(
                """INSERT INTO sources (label, sha256, size, lines, codec, newline, indexed_at)
                VALUES (?, ?, ?, ?, 'utf_8', char(10), 0)""",
                (name, hashlib.sha256(data).hexdigest(), len(data), data.count(b"\n")),
            ).lastrowid
            for start in range(0, len(data), PAGE_BYTES):
                page = zstandard.compress(data[start : start + PAGE_BYTES])
                db.execute("INSERT INTO pages VALUES (?, ?, ?)", (source, start, page))
        return old

    def refreshes(self, count):
        """A search is killed while it stores a rewritten file. The next must find the new text."""
        self.add("changingsource", self.size)
        while self.counts["refresh killed"] < count:
            self.write("changingsource", self.size)
            self.counts["refresh killed"] += self.interrupt("search", "changingsource")
            assert self.store.check() == []
            self.run("search", "changingsource")
            assert self.store.get("changingsource") == (self.folder / "changingsource").read_bytes()
        self.acknowledged.remove("changingsource")
        self.run("purge", "changingsource", "--yes")

    def kills(self, count):
        self.add("keptsource", self.size)
        while min(self.counts["index killed"], self.counts["purge killed"]) < count:
            name = self.write(f"victim{self.random.getrandbits(48):012x}", self.size)
            killed = self.interrupt("index", name)
            self.counts["index killed"] += killed
            assert name in self.verify() or killed
            self.run("index", name)
            self.verify()
            killed = self.interrupt("purge", name, "--yes")
            self.counts["purge killed"] += killed
            if name in self.verify():
                assert killed
                self.run("purge", name, "--yes")
            else:
                self.counts["purge killed after deleting"] += killed
                self.start("purge", "--expired", stderr=subprocess.DEVNULL).wait()
            files = [path for path in self.store.path.parent.rglob("*") if path.is_file()]
            assert not any(name[6:].encode() in path.read_bytes() for path in files), f"{name} is left"
            (self.folder / name).unlink()

    def no_space(self, count):
        """A cap on file size makes writes fail part-way, as a full disk does, and needs no privileges."""
        name = self.write("oversized", self.size)
        for _ in range(count):
            cap = self.random.randrange(40_000, self.size // 2)
            process = self.start(
                "index",
                name,
                stderr=subprocess.PIPE,
                preexec_fn=lambda cap=cap: resource.setrlimit(resource.RLIMIT_FSIZE, (cap, cap)),
            )
            assert b"full" in process.communicate()[1] and process.returncode == 2
            assert name not in self.verify()
            self.counts["writes refused for space"] += 1

    def writers(self, rounds):
        """Eight at once, with a purge among them and a reader throughout."""
        for number in range(rounds):
            self.run("index", self.write("doomedsource", 1000))
            names = [self.write(f"writer{number}x{part}y", self.size // 8) for part in range(8)]
            running = [self.start("index", name) for name in names]
            running.append(self.start("purge", "doomedsource", "--yes"))
            while any(process.poll() is None for process in running):
                assert self.search("keptsource")
                self.counts["searches beside writers"] += 1
                time.sleep(0.02)
            assert [process.returncode for process in running] == [0] * 9
            self.acknowledged.update(names)
            assert "doomedsource" not in self.verify()
            self.counts["concurrent writes"] += 8

    def hooks(self, rounds):
        """Eight calls at once, of one session. One that gives up waiting lets the result through."""
        store = session_store(self.folder, "trial")
        for number in range(rounds):
            names = [self.write(f"hook{number}x{part}y", 50_000) for part in range(8)]
            running = [
                subprocess.Popen([sys.executable, "-c", KEEP, name], cwd=self.folder) for name in names
            ]
            for name, process in zip(names, running, strict=True):
                if process.wait() == 0:
                    assert store.get(f"session-trial/{name}") == (self.folder / name).read_bytes()
                self.counts[
                    "concurrent hook writes" if process.returncode == 0 else "hook writes given up"
                ] += 1
            assert store.check() == []


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--kills", type=int, default=100, help="of indexing, and as many of purging")
    parser.add_argument("--megabytes", type=float, default=4, help="the size of each source")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CTXTOP_HOME"] = os.path.join(folder, "data")
        bench = Bench(Path(folder), args.megabytes)
        bench.upgrades(max(args.kills // 2, 1))
        bench.kills(args.kills)
        bench.refreshes(max(args.kills // 5, 1))
        bench.no_space(max(args.kills // 10, 1))
        with Terminal([CTXTOP, "--project", folder], folder, CTXTOP_HOME=os.environ["CTXTOP_HOME"]) as app:
            app.wait_for("No sessions")
            app.send(b"8")
            app.wait_for("keptsource")
            with ThreadPoolExecutor() as pool:
                writing = pool.submit(bench.writers, max(args.kills // 30, 1))
                while not writing.done():
                    app.rest(0.1)
                writing.result()
            app.send(b"/")
            app.rest(0.5)
            app.send(b"writer0x7y")
            app.wait_for("on disk only")
        bench.hooks(max(args.kills // 30, 1))
    for name, count in bench.counts.items():
        print(f"{count:6,}  {name}")
    print("No acknowledged source was lost.")


if __name__ == "__main__":
    main()
