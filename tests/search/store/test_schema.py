"""What a release stored must open, whole, in every later one. Add a store here for each schema version."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ctxtop.core.base.errors import Cancelled
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store.database import MIGRATIONS, writing
from ctxtop.core.search.store.ingest import Text, index_texts
from ctxtop.core.search.store.store import Store
from tests.search.store.finding import holders, without_space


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


def test_an_old_store_that_cannot_be_written_to_gets_the_new_search(project):
    store = stored_by(1, project)
    before = store.path.read_bytes()
    assert "czech.txt" in without_space("search", "žluťoučký").stdout
    assert store.path.read_bytes() == before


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
