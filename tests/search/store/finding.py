"""What a store holds, read through its search tables."""

import subprocess
import sys

import pytest

from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.refresh import bring_up_to_date
from ctxtop.core.search.store.survey import survey_files


def holders(store, word):
    """The names of the sources that the full-text index gives for a word."""
    with store.reading() as db:
        query = "SELECT source FROM chunks WHERE id IN (SELECT docid FROM words WHERE words.text MATCH ?)"
        sources = {source for (source,) in db.execute(query, (word,))}
        return [entry.name for entry in catalog.entries(db) if entry.id in sources]


def labels(store):
    return sorted(source.label for source in store.sources())


def without_space(*words):
    """Runs a command that cannot write one byte to any file."""
    resource = pytest.importorskip("resource")
    return subprocess.run(
        [sys.executable, "-m", "ctxtop", *words],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
    )


def refresh(store):
    with store.reading() as db:
        survey = survey_files(store, db)
    return bring_up_to_date(store, survey)
