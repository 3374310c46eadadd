"""The health of the project's index, and a trial of a new one."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import data_home
from ctxtop.core.base.text import byte_size, plural
from ctxtop.core.integrations.doctor.check import Check
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store.ingest import index_paths
from ctxtop.core.search.store.purge import carry_out, plan_for
from ctxtop.core.search.store.selection import select_all
from ctxtop.core.search.store.store import FILE_NAME, Store

PLANTED = "checkout_failed"


def write_trial_log(folder: Path) -> Path:
    """Large enough for the hook to keep out, with one line to find."""
    lines = [f'10.0.0.{number % 250} "GET /item/{number} HTTP/1.1" 200 {number * 7}' for number in range(700)]
    lines[350] = f"ERROR {PLANTED} payment_timeout order 88421"
    log = folder / "trial.log"
    log.write_text("\n".join(lines))
    return log


def round_trip() -> Iterator[Check]:
    with tempfile.TemporaryDirectory(prefix="ctxtop-") as folder:
        log = write_trial_log(Path(folder))
        store = Store(Path(folder, "store", FILE_NAME))
        index_paths(store, [log], label=log.name)
        if not any(PLANTED in hit.text for hit in Index([store]).search(PLANTED).hits):
            raise CtxtopError("A search missed a word that had just been indexed.")
        if store.get(log.name) != log.read_bytes():
            raise CtxtopError("The stored bytes differ from the file's.")
        if (
            not carry_out(plan_for(select_all([store]), [store])).verified
            or Index([store]).search(PLANTED).hits
        ):
            raise CtxtopError("A purge left some of the text behind.")
    yield Check("Round trip", "ok", "indexed a log, found its planted word, fetched it and purged it")


def data_folder() -> Iterator[Check]:
    home = data_home()
    nearest = next(folder for folder in (home, *home.parents) if os.path.exists(folder))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        yield Check("Data folder", "ok", str(home))
    else:
        remedy = "Make it a folder that you may write to, or set CTXTOP_HOME to one."
        yield Check("Data folder", "failed", f"{nearest} cannot be written to", remedy)


def own_store(project: Path) -> Iterator[Check]:
    store = Store.of(project)
    if not os.path.exists(store.path):
        yield Check("Index", "absent", f"nothing is indexed for {project}")
    elif problems := store.check():
        remedy = f"Save what `ctxtop get` still gives, delete {store.path.parent}, and index again."
        yield Check("Index", "failed", f"{store.path}: {'; '.join(problems[:3])}", remedy)
    else:
        size = byte_size(store.path.stat().st_size)
        yield Check("Index", "ok", f"{plural(len(store.sources()), 'source')}, {size}, intact: {store.path}")
