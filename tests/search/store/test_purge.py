import sqlite3
import subprocess
import sys
from contextlib import closing
from unittest.mock import Mock

import pytest

from ctxtop.core.search.store.ingest import Text, index_texts
from ctxtop.core.search.store.sessions import keep_text
from ctxtop.core.search.store.store import Store
from tests.search.samples import NEEDLE, NOTE, access_log
from tests.search.store.finding import holders, labels, without_space

SESSION = "1a2b3c4d-0000-4000-8000-000000000001"


@pytest.fixture
def store(ctxtop, project):
    (project / "api").mkdir()
    files = {
        "app.log": "from the root\n",
        "api/app.log": "from the api\n",
        "api/b.log": access_log(),
        "note.md": NOTE,
    }
    for name, text in files.items():
        (project / name).write_text(text)
    assert ctxtop("index", ".").code == 0
    return Store.of(project)


def removed(result):
    return sorted(source["label"] for source in result.json["removed"])


def test_a_name_that_means_two_files_is_refused_by_every_command(ctxtop, store, monkeypatch):
    monkeypatch.chdir("api")
    for words in (
        ["purge", "app.log", "-y"],
        ["get", "app.log"],
        ["get", "app.log:1"],
        ["sources", "app.log"],
    ):
        result = ctxtop(*words)
        assert result.code == 2 and "./app.log" in result.err and "../app.log" in result.err
    assert [ctxtop("get", name).out for name in ("./app.log:1", "../app.log")] == [
        "from the api\n",
        "from the root\n",
    ]
    assert removed(ctxtop("purge", "./app.log", "b.log", "-y", "--json")) == ["api/app.log", "api/b.log"]


def test_a_file_that_is_not_stored_does_not_stand_for_its_namesake(ctxtop, store, project, monkeypatch):
    ctxtop("purge", "api/app.log", "-y")
    monkeypatch.chdir("api")
    assert ctxtop("purge", "app.log", "-y").code == 2
    assert "app.log" in labels(store)


@pytest.mark.parametrize(
    ("folder", "name", "gone"),
    [
        (".", "api", ["api/app.log", "api/b.log"]),
        (".", "api/", ["api/app.log", "api/b.log"]),
        ("api", ".", ["api/app.log", "api/b.log"]),
        (".", "*.log", ["api/app.log", "api/b.log", "app.log"]),
        ("api", "*.log", ["api/app.log", "api/b.log"]),
        ("api", "../*.md", ["note.md"]),
    ],
)
def test_groups(ctxtop, store, monkeypatch, folder, name, gone):
    monkeypatch.chdir(folder)
    assert removed(ctxtop("purge", name, "-y", "--json")) == gone


@pytest.mark.parametrize("words", [["session-1a2b3c4d"], ["--session", "1a2b"]])
def test_a_session_is_a_group(ctxtop, store, project, home, words):
    keep_text(project, SESSION, "Bash", "xylophonist\n")
    keep_text(project, f"{SESSION}/helper", "Read", "more\n")
    assert ctxtop("get", "session-1a2b3c4d/Bash").out == "xylophonist\n"
    result = ctxtop("purge", *words, "-y", "--json")
    assert removed(result) == ["session-1a2b3c4d/Bash", "session-1a2b3c4d/helper/Read"]
    assert result.json["verified"] and result.json["sources_left"] == 4
    assert not any(b"lophonist" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_the_receipt_lists_parts_of_the_text_under_other_labels(ctxtop, store, project):
    numbered = "".join(f"{number}\t{line}\n" for number, line in enumerate(access_log().splitlines()))
    index_texts(
        store, [Text("whole", access_log()), Text("grep", f"b.log:351:{NEEDLE}\n"), Text("other", "no")]
    )
    keep_text(project, SESSION, "Read", numbered)
    copies = {copy["where"] for copy in ctxtop("purge", "api/b.log", "-y", "--json").json["copies"]}
    assert copies == {str(project / "api/b.log"), "whole", "grep", "session-1a2b3c4d/Read"}


def test_the_receipt_finds_a_copy_in_a_script_without_spaces(ctxtop, store):
    index_texts(
        store, [Text("one", "今天的订单已经处理完成了\n"), Text("two", "前言\n今天的订单已经处理完成了\n")]
    )
    assert [copy["where"] for copy in ctxtop("purge", "one", "-y", "--json").json["copies"]] == ["two"]


def test_a_small_source_leaves_no_byte_in_a_larger_store(ctxtop, store, home):
    index_texts(store, [Text("private", "xylophonist\n", origin="/t/session.jsonl"), Text("after", NOTE)])
    with closing(sqlite3.connect(store.path)) as app:
        app.execute("SELECT * FROM sources").fetchall()
        assert ctxtop("get", "private").code == 0
        assert ctxtop("purge", "private").code == 2
        receipt = ctxtop("purge", "private", "--yes", "--json").json
        assert not any(b"lophonist" in path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert (
        receipt["verified"]
        and receipt["markers"] == 2
        and receipt["copies"][0]["where"] == "/t/session.jsonl"
    )
    assert holders(store, "invoices") == ["note.md", "after"] and store.check() == []


def test_a_leftover_is_noticed(ctxtop, store):
    store.path.with_name("backup").write_text(NOTE)
    assert ctxtop("purge", "note.md", "--yes").code == 1


def test_the_purged_words_are_on_no_command_line(ctxtop, store, monkeypatch):
    index_texts(store, [Text("private", "xylophonist\n")])
    monkeypatch.setattr(subprocess, "run", spy := Mock(wraps=subprocess.run))
    assert ctxtop("purge", "private", "--yes", "--json").json["markers"] == 2
    assert spy.called and "xylophonist" not in str(spy.call_args.args)


def test_a_word_inside_another_sources_word_is_no_leftover(ctxtop, store):
    index_texts(store, [Text("one", "xylophon\n"), Text("two", "bigxylophones\n")])
    assert ctxtop("purge", "one", "--yes").code == 0


def test_on_a_full_disk_reading_works_and_so_does_purging_everything(store):
    assert NEEDLE in without_space("search", "88421").stdout
    assert without_space("get", "app.log").stdout == "from the root\n"
    refused = without_space("purge", "app.log", "-y")
    assert refused.returncode == 2 and "purge --all" in refused.stderr and "app.log" in labels(store)
    assert without_space("purge", "--all", "-y").returncode == 0
    assert not store.path.parent.exists()


def test_on_a_full_disk_the_log_of_a_killed_writer_is_read(store):
    script = (
        "import os, pathlib, sqlite3, sys\n"
        "from ctxtop.core.search.store.ingest import Store, Text, index_texts\n"
        "held = sqlite3.connect(sys.argv[1]); held.execute('SELECT * FROM sources').fetchall()\n"
        "index_texts(Store(pathlib.Path(sys.argv[1])), [Text('late', 'only in the log')]); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, store.path], check=True)
    store.path.with_name("index.db-shm").unlink()
    assert without_space("get", "late").stdout == "only in the log"


def test_a_link_in_a_files_place_does_not_lead_the_purge_to_another_source(ctxtop, store, project):
    (project / "app.log").unlink()
    (project / "app.log").symlink_to("note.md")
    assert ctxtop("get", "app.log").out == "from the root\n"
    assert removed(ctxtop("purge", "./app.log", "-y", "--json")) == ["app.log"]


def test_in_a_subfolder_a_bare_name_never_purges_the_roots_file(ctxtop, store, project, monkeypatch):
    monkeypatch.chdir("api")
    assert "../note.md" in ctxtop("purge", "note.md", "-y").err
    assert removed(ctxtop("purge", "--project", project, "note.md", "-y", "--json")) == ["note.md"]
