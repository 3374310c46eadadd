import io
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from ctxtop.core.base.errors import Cancelled
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store.ingest import Text, index_paths, index_stream, index_texts
from ctxtop.core.search.store.store import Store
from tests.search.samples import NEEDLE, NOTE, access_log

RUN = [sys.executable, "-m", "ctxtop", "run", "--"]


def search(store, query):
    return Index([store]).search(query, refresh=False)


@pytest.fixture
def store(ctxtop, project):
    (project / "a.log").write_text(access_log())
    (project / "note.md").write_text(NOTE)
    assert ctxtop("index", ".").code == 0
    return Store.of(project)


def test_reading_creates_nothing(ctxtop, home):
    codes = [
        ctxtop(*words).code for words in (["search", "x"], ["get", "x"], ["sources"], ["purge", "--all"])
    ]
    assert codes == [1, 1, 0, 0]
    assert not (home / "ctxtop").exists()


def test_get_and_custody(ctxtop, store, home):
    assert ctxtop("get", "a.log:351").out == NEEDLE + "\n"
    assert ctxtop("get", "a.log:701").code == 2
    (record,) = ctxtop("sources", "a.log", "--json").json["sources"]
    assert [read["address"] for read in record["retrievals"]] == ["a.log:351"]
    assert not any(path.stat().st_mode & 0o077 for path in (home / "ctxtop").rglob("*"))


def test_folders_list_what_they_skip(ctxtop, project):
    files = {
        ".gitignore": "*.tmp\n!keep.tmp\n",
        "x.tmp": "x",
        "keep.tmp": "x",
        ".env": "x",
        "bin": "\1\2\0" * 99,
    }
    for name, text in files.items():
        (project / name).write_text(text)
    report = ctxtop("index", ".", "--json").json
    assert [item["source"]["label"] for item in report["indexed"]] == [".gitignore", "keep.tmp"]
    reasons = {item["path"]: item["reason"] for item in report["skipped"]}
    assert [reasons[name] for name in ("x.tmp", ".env", "bin")] == [
        "ignored by .gitignore",
        "credential file",
        "binary file",
    ]


def test_changed_grown_and_replaced_files(store, project):
    log = project / "a.log"
    assert index_paths(store, [log]).indexed[0].outcome == "unchanged"
    log.write_text(grown := access_log() + "lateword\n")
    assert search(store, "88421").hits[0].file_state == "changed"
    assert index_paths(store, [log]).indexed[0].outcome == "grown"
    assert [hit.line for word in ("88421", "lateword") for hit in search(store, word).hits] == [351, 701]
    log.write_text("rotated\n")
    assert store.get(index_paths(store, [log]).indexed[0].earlier).decode() == grown
    assert "earlier version" in search(store, "88421").text
    log.unlink()
    assert search(store, "rotated").hits[0].file_state == "gone"


def test_streams_get_their_own_labels(store):
    for data in (b"one", b"two"):
        index_stream(store, io.BytesIO(data))
    assert (store.get("stdin"), store.get("stdin-2")) == (b"one", b"two")


def test_cancelling_changes_nothing(store):
    before, handed_over = store.sources(), []

    def texts():
        for label in "abc":
            handed_over.append(label)
            yield Text(label, "x")

    with pytest.raises(Cancelled):
        index_texts(store, texts(), cancelled=lambda: "b" in handed_over)
    assert store.sources() == before


def test_expiry(ctxtop, store, monkeypatch):
    earlier = time.time() - 3601
    with monkeypatch.context() as past:
        past.setattr(time, "time", lambda: earlier)
        ctxtop("index", "note.md", "--keep", "1h")
    assert ctxtop("search", "invoices").code == 1
    assert [item["label"] for item in ctxtop("purge", "--expired", "-y", "--json").json["removed"]] == [
        "note.md"
    ]


@pytest.mark.parametrize(("at", "data", "cause"), [(0, b"junk" * 9, "corrupt"), (60, b"\0\0\0\x63", "newer")])
def test_a_bad_store_is_reported_and_kept(ctxtop, store, at, data, cause):
    with store.path.open("r+b") as file:
        file.seek(at)
        file.write(data)
    before = store.path.read_bytes()
    for words in (["search", "x"], ["index", "a.log"], ["purge", "--all", "-y"]):
        result = ctxtop(*words)
        assert result.code == 2 and cause in result.err
    assert ctxtop("run", "--", "cat", "a.log").out == access_log()
    assert store.path.read_bytes() == before


def test_a_label_that_reads_like_a_range_does_not_capture_a_hit(store):
    index_texts(store, [Text("b:1", "other\n"), Text("b", "kaboom\n")])
    assert store.get(search(store, "kaboom").hits[0].address) == b"kaboom\n"


@pytest.mark.parametrize("name", ["app.log", "syslog"])
def test_a_growing_log_costs_only_what_was_added(project, name):
    store, text = Store.of(project), "# Start\n" + access_log() * 2
    for size in range(1000, len(text) + 1000, 1000):
        (project / name).write_text(text[:size])
        index_paths(store, [project / name])
    with closing(sqlite3.connect(store.path)) as db:
        (indexed,) = db.execute("SELECT count(*) FROM words WHERE words MATCH 'http'").fetchone()
    assert indexed <= store.sources()[0].chunks + len(text) // 1000 + 1
    assert sorted(hit.line for hit in search(store, "checkout_failed").hits) == [352, 1052]
    assert store.get(name).decode() == text and store.check() == []


def test_kills_no_space_and_eight_writers():
    script = Path(__file__).parents[2] / "benchmarks" / "faults.py"
    done = subprocess.run([sys.executable, script, "--kills", "2", "--megabytes", "0.3"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize(
    ("words", "unneeded"),
    [
        (["search", "word"], ["agents.install.integration", "search.store.writer", "search.index.tracing"]),
        (["search", "word", "--sessions"], ["search.store", "search.index.engine"]),
        (["run", "--", sys.executable, "-V"], ["search.store.writer", "search.index.engine", "base.masking"]),
    ],
)
def test_a_command_imports_only_what_it_needs(project, words, unneeded):
    program = "import sys; from ctxtop.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True, check=True)
    imported = {name.removeprefix("ctxtop.core.") for name in done.stdout.split()}
    assert "search.matcher" in imported
    assert not imported & set(unneeded)
