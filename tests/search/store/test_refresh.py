import gzip
import itertools
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxtop.core.api.store import plan_purge, purge
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store import refresh as refreshing
from ctxtop.core.search.store.ingest import Text, index_paths, index_texts
from ctxtop.core.search.store.purge import carry_out, plan_for
from ctxtop.core.search.store.selection import select
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.survey import Stale
from ctxtop.core.search.store.writer import DISPOSABLE_VERSIONS, transaction
from tests.search.store.finding import holders, labels, refresh


@pytest.fixture
def logs(project):
    (project / "logs").mkdir()
    (project / "logs" / "a.log").write_text("started\n")
    return project / "logs"


@pytest.fixture
def store(project, logs):
    store = Store.of(project)
    index_paths(store, [logs], keep=3600)
    return store


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_appended_and_new_files_keep_the_deadline(store, logs):
    deadline = store.sources()[0].expires_at
    append(logs / "a.log", "FATAL disk\n")
    (logs / "deep").mkdir()
    (logs / "deep" / "b.log.gz").write_bytes(gzip.compress(b"FATAL fan\n"))
    (logs / ".env").write_text("FATAL\n")
    assert refresh(store) == []
    assert holders(store, "fatal") == ["logs/a.log", "logs/deep/b.log.gz"]
    (logs / "a.log").write_text("rewritten\n")
    refresh(store)
    assert {source.expires_at for source in store.sources()} == {deadline}


def test_versions_are_bounded_but_the_one_that_was_asked_for_stays(store, logs):
    for number in range(10):
        (logs / "a.log").write_text(f"take{number}\n")
        refresh(store)
    assert len(store.sources()) == DISPOSABLE_VERSIONS + 2
    assert holders(store, "started") and holders(store, "take8") and not holders(store, "take1")


def test_what_is_too_large_is_named_until_it_is_indexed(store, logs, monkeypatch):
    monkeypatch.setattr(refreshing, "QUICK_BYTES", 20)
    append(logs / "a.log", "small\n")
    (logs / "b.log").write_text("large " * 9)
    for _ in range(2):
        assert refresh(store) == [Stale("logs/b.log", "new; too much to index during a search")]
    assert holders(store, "small")
    index_paths(store, [logs])
    assert refresh(store) == []


def test_a_busy_store_names_the_changed_file(store, logs, monkeypatch):
    monkeypatch.setattr(refreshing, "_PATIENCE_SECONDS", 0)
    append(logs / "a.log", "late\n")
    with transaction(store, Job()):
        assert [each.name for each in refresh(store)] == ["logs/a.log"]


def test_a_link_in_a_files_place_is_not_followed(store, logs, project):
    (project / "private.txt").write_text("hunter2\n")
    (logs / "a.log").unlink()
    (logs / "a.log").symlink_to(project / "private.txt")
    assert [each.name for each in refresh(store)] == ["logs/a.log"]
    assert not holders(store, "hunter2")


def test_an_agents_search_neither_reads_nor_names_what_it_may_not(store, logs):
    append(logs / "a.log", "hunter2\n")
    (logs / "b.log").write_text("hunter2\n")
    assert refresh(store.for_agent(lambda path: False)) == []
    assert not holders(store, "hunter2")
    refresh(store)
    assert holders(store, "hunter2") == ["logs/a.log", "logs/b.log"]


def test_a_purged_file_does_not_come_back_until_it_is_indexed_again(store, logs):
    (logs / "b.log").write_text("private\n")
    refresh(store)
    purge("logs/b.log")
    (logs / "c.log").write_text("fresh\n")
    refresh(store)
    assert labels(store) == ["logs/a.log", "logs/c.log"]
    index_paths(store, [logs])
    assert holders(store, "private")


def test_a_purged_file_does_not_come_back_by_a_rotation(store, logs):
    (logs / "b.log").write_text("private\n")
    refresh(store)
    purge("logs/b.log")
    (logs / "b.log").rename(logs / "b.log.1")
    refresh(store)
    assert labels(store) == ["logs/a.log"]
    index_paths(store, [logs])
    assert holders(store, "private")


def test_a_folder_is_forgotten_with_its_last_file(store, logs):
    purge(plan_purge(everything=True))
    (logs / "b.log").write_text("later\n")
    refresh(store)
    assert labels(store) == []


def miss(store, **options):
    reply = Index([store]).search("ibis", **options)
    assert not reply.hits
    return reply.text


@pytest.fixture(params=["purged", "expired", "expired and deleted"])
def unwatched(request, store, logs):
    """The folder's only file has gone one way or another, and a new one has come."""
    if request.param == "purged":
        index_texts(store, [Text("other", "text")])
        purge("logs/a.log")
    else:
        index_paths(store, [logs], keep=0.001)
        time.sleep(0.01)
        if request.param == "expired and deleted":
            index_texts(store, [Text("other", "text")])
    (logs / "b.log").write_text("ibis\n")


def test_a_miss_names_the_new_files_of_a_folder_that_is_no_longer_watched(unwatched, store, logs):
    (logs / "deep").mkdir()
    (logs / "deep" / "c.log").write_text("ibis\n")
    (logs / ".env").write_text("ibis\n")
    (logs / "picture").write_bytes(bytes(range(256)))
    assert "other files in logs/ (b.log, deep/c.log)." in miss(store)
    assert not Index([store]).search("started").hits and not holders(store, "ibis")
    index_paths(store, [logs / "b.log"])
    assert "other files in logs/ (deep/c.log)." in Index([store]).search("heron", sources=["logs"]).text
    index_paths(store, [logs])
    assert "other files" not in Index([store]).search("heron").text


def test_an_unwatched_folder_is_not_named_to_an_agent_that_may_not_read_it(unwatched, store, project):
    assert "logs" not in miss(store.for_agent(lambda path: True))
    with transaction(store, Job()) as writer:
        writer.db.execute("UPDATE folders SET shared = 1")
    assert "logs" not in miss(store.for_agent(lambda path: False))
    assert "b.log" in miss(store.for_agent(lambda path: True))
    (project / ".ctxtopignore").write_text("logs/\n")
    assert "b.log" not in miss(store.for_agent(lambda path: True))


def test_an_unwatched_folder_is_not_named_in_a_search_of_other_sources(unwatched, store):
    index_texts(store, [Text("notes", "text")])
    assert "logs" not in miss(store, sources=["notes"])


def test_a_folder_that_is_purged_by_name_leaves_no_trace(store, logs):
    index_texts(store, [Text("other", "text")])
    carry_out(plan_for(select([store], ["logs"]), [store], names=["logs"]))
    (logs / "b.log").write_text("ibis\n")
    assert "logs" not in miss(store)
    assert bytes(logs) not in store.path.read_bytes()


def test_an_emptied_subfolder_still_brings_its_new_files(store, logs):
    (logs / "sub").mkdir()
    (logs / "sub" / "b.log").write_text("private\n")
    refresh(store)
    purge("logs/sub/b.log")
    (logs / "sub" / "c.log").write_text("fresh\n")
    refresh(store)
    assert labels(store) == ["logs/a.log", "logs/sub/c.log"]


def test_a_new_file_whose_label_is_taken_is_named(store, logs):
    index_texts(store, [Text("logs/b.log", "piped")])
    (logs / "b.log").write_text("written\n")
    assert refresh(store) == [Stale("logs/b.log", "new; another source has its label")]


def test_a_file_that_has_become_private_is_left_alone(store, logs, project):
    (project / ".ctxtopignore").write_text("a.log\n")
    append(logs / "a.log", "hunter2\n")
    assert "logs/a.log (ignored by .ctxtopignore)" in miss(store)
    assert not holders(store, "hunter2")


STEPS = st.tuples(
    st.sampled_from(["append", "append_much", "rewrite", "rotate", "truncate", "index", "search"]),
    st.sampled_from(["a.log", "b.md", "sub/c.log"]),
)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(STEPS, max_size=12), st.sampled_from([60, 10**6]))
def test_every_word_of_an_indexed_file_is_found_or_the_file_is_named(monkeypatch, steps, budget):
    monkeypatch.setattr(refreshing, "QUICK_BYTES", budget)
    with tempfile.TemporaryDirectory() as folder:
        root, words = Path(folder).resolve(), (f"word{number:04}" for number in itertools.count())
        (root / "sub").mkdir()
        store = Store.of(root)
        index_paths(store, [root])
        for action, name in [*steps, ("search", "")]:
            path = root / name
            if action == "append":
                append(path, f"{next(words)} ")
            elif action == "append_much":
                append(path, "- - -\n" * 900 + f"{next(words)}\n")
            elif action in ("rewrite", "truncate"):
                path.write_text(f"{next(words)} " if action == "rewrite" else "")
            elif action == "rotate" and path.exists():
                path.replace(f"{path}.1")
                path.write_text(f"{next(words)} ")
            elif action == "index":
                index_paths(store, [path if path.exists() else root])
            elif action == "search":
                for file in filter(Path.is_file, root.rglob("*")):
                    label = file.relative_to(root).as_posix()
                    for word in set(file.read_text().split()) - {"-"}:
                        reply = Index([store]).search(word, limit=20, log=False)
                        found = any(hit.source == label and word in hit.text for hit in reply.hits)
                        assert found or (budget == 60 and f"{label} (" in reply.text)
        assert store.check() == []
