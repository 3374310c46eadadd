"""What a release stored must open, whole, in every later one. Add a store here for each schema version."""

import gzip
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ctxtop.core.base.errors import Cancelled
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store.database import writing
from ctxtop.core.search.store.ingest import Text, index_paths, index_texts
from ctxtop.core.search.store.schema import MIGRATIONS
from ctxtop.core.search.store.store import Store
from tests.search.store.finding import holders, labels, without_space


def stored_by(version, project):
    store = Store.of(project)
    store.path.parent.mkdir(parents=True)
    sample = Path(__file__).parents[1] / f"stores/version-{version}.db.gz"
    store.path.write_bytes(gzip.decompress(sample.read_bytes()))
    return store


def version_of(store):
    with closing(sqlite3.connect(store.path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_a_store_of_each_version_opens_whole(project, version):
    store = stored_by(version, project)
    index_texts(store, [Text("new", "added later")])
    assert store.check() == []
    assert store.get("wide") == "größe zebrafish\r\n".encode("utf-16")
    words = ("checkout_failed", "支払", "ZEBRA", "drafts", "žluťoučký")
    found = [Index([store]).search(word).hits[0] for word in words]
    assert [(hit.source[:5], hit.superseded) for hit in found] == [
        ("notes", False),
        ("notes", False),
        ("wide", False),
        ("notes", True),
        ("czech", False),
    ]


def test_what_the_first_hook_could_have_stored_is_for_its_owner_alone(project):
    store = stored_by(1, project)
    view = store.for_agent(lambda path: True, "00000001")
    assert set(labels(store)) - set(labels(view)) == {"access.log", "notes", "session-00000001/2 Bash env"}
    assert holders(store, "hookresult")
    assert "1 file that an older ctxtop stored" in Index([view]).search("88421").text
    (project / "access.log").write_text("shared again\n")
    index_paths(store, [project / "access.log"])
    assert (holders(view, "shared"), holders(view, "hookfile")) == (["access.log"], [])


def test_an_old_store_that_cannot_be_written_to_gets_the_new_search(project):
    store = stored_by(1, project)
    before = store.path.read_bytes()
    assert "czech.txt" in without_space("search", "žluťoučký").stdout
    assert store.path.read_bytes() == before


@pytest.mark.parametrize(("left_out", "is_named"), [(0, True), (1, True), (2, False)])
def test_a_miss_names_a_folder_that_the_first_release_was_likely_given(project, left_out, is_named):
    store, logs = stored_by(1, project), project / "logs"
    logs.mkdir()
    for old in [project / "a.txt", project / "b.txt", *(logs / f"{n}.log" for n in range(left_out))]:
        old.write_text("never stored\n")
        os.utime(old, (0, 0))
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("UPDATE sources SET file_path = NULL")
        db.execute(
            "UPDATE sources SET label = ?, file_path = ?, indexed_at = 9 WHERE label = 'czech.txt'",
            ("logs/a.log", bytes(logs / "a.log")),
        )
    (logs / "new.log").write_text("ibis\n")
    reply = Index([store]).search("ibis")
    assert (reply.hits, "other files in logs/" in reply.text, "new.log" in reply.text) == (
        (),
        is_named,
        is_named,
    )


def test_an_upgrade_that_is_stopped_changes_nothing(project):
    store, steps = stored_by(1, project), []
    with pytest.raises(Cancelled), writing(store.path, Job(steps.append, lambda: len(steps) > 3)):
        pass
    assert version_of(store) == 1
    assert holders(store, "runoutput") == ["run"] and version_of(store) == len(MIGRATIONS)


def test_listing_every_store_upgrades_none_and_finds_the_project(ctxtop):
    store = stored_by(1, Path("/home/dev/shop"))
    (listed,) = ctxtop("sources", "--all", "--json").json["stores"]
    assert (listed["project"], version_of(store)) == ("/home/dev/shop", 1)
