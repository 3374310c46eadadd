"""What a release stored must open, whole, in every later one. Add a store here for each schema version."""

import gzip
from pathlib import Path

import pytest

from ctxtop.core.search.store.database import MIGRATIONS
from ctxtop.core.search.store.ingest import Text, index_texts
from ctxtop.core.search.store.store import Store


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS)))
def test_a_store_of_each_version_opens_whole(tmp_path, version):
    store = Store(tmp_path / "index.db")
    store.path.write_bytes(
        gzip.decompress((Path(__file__).parent / f"stores/version-{version}.db.gz").read_bytes())
    )
    index_texts(store, [Text("new", "added later")])
    assert store.check() == []
    assert store.get("wide") == "größe zebrafish\r\n".encode("utf-16")
    found = [store.search(word).hits[0] for word in ("checkout_failed", "支払", "ZEBRA", "draft")]
    assert [(hit.source[:5], hit.superseded) for hit in found] == [
        ("notes", False),
        ("notes", False),
        ("wide", False),
        ("notes", True),
    ]
