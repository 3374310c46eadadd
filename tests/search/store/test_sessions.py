import os
import subprocess
import sys
import time

import pytest

from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.search.store import sessions, sharing
from ctxtop.core.search.store.ingest import Text, index_paths, index_texts
from ctxtop.core.search.store.sessions import agent_stores, holder, keep_text, owner_stores, session_store
from ctxtop.core.search.store.store import Store
from tests.search.samples import access_log
from tests.search.store.finding import holders, labels

ONE, TWO = "1a2b3c4d-0000-4000-8000-000000000001", "9f8e7d6c-0000-4000-8000-000000000002"


def anything(path):
    return True


def seen(stores):
    return [label for store in stores for label in labels(store)]


def test_a_kept_text_goes_back_to_its_session_and_its_owner_alone(project):
    label = keep_text(project, ONE, "Bash", "zebrafish\n").label
    assert label == "session-1a2b3c4d/Bash"
    assert seen(agent_stores(project, ONE, anything)) == seen(owner_stores(project)) == [label]
    for other in (TWO, f"{ONE}/agent7", None):
        assert seen(agent_stores(project, other, anything)) == []
    assert holder(owner_stores(project), f"{label}:1").get(f"{label}:1") == b"zebrafish\n"
    assert not Store.of(project).path.exists()


def test_a_resumed_session_with_stricter_rules_loses_what_they_forbid(project):
    keep_text(project, ONE, "c.log", "one\n", origin="/logs/c.log")
    keep_text(project, ONE, "d.log", "one\n", origin="/logs/d.log")
    stores = agent_stores(project, ONE, anything, lambda origin: origin != "/logs/c.log")
    assert seen(stores) == ["session-1a2b3c4d/d.log"]


def test_the_same_text_is_kept_once_and_another_gets_a_number(project):
    kept = [keep_text(project, ONE, "Bash", text).label[17:] for text in ("a", "a", "b")]
    assert kept == ["Bash", "Bash", "Bash-2"]


def test_a_changing_file_read_many_times_stays_under_the_cap(project, monkeypatch):
    monkeypatch.setattr(sessions, "SESSION_BYTES", 200_000)
    store, sizes = session_store(project, ONE), []
    for number in range(60):
        keep_text(project, ONE, "a.log", f"take{number}x\n{access_log()}")
        sizes.append(store.path.stat().st_size)
    assert sum(source.size for source in store.sources()) <= 200_000
    assert sizes[-1] < 1.5 * sizes[19]
    assert (holders(store, "take0x"), holders(store, "take59x")) == ([], ["session-1a2b3c4d/a.log-60"])


def test_old_sessions_of_any_project_are_deleted_by_the_next_call(project, tmp_path):
    keep_text(tmp_path, TWO, "Bash", "old")
    old = session_store(tmp_path, TWO).path
    os.utime(old, (time.time() - sessions.KEEP_SECONDS - 1,) * 2)
    keep_text(project, ONE, "Bash", "new")
    assert not old.parent.exists()


def test_the_oldest_sessions_go_when_all_are_too_large(project, monkeypatch):
    keep_text(project, TWO, "Bash", "old")
    monkeypatch.setattr(sessions, "ALL_SESSIONS_BYTES", 1000)
    keep_text(project, ONE, "Bash", "new")
    assert seen(owner_stores(project)) == ["session-1a2b3c4d/Bash"]


@pytest.mark.parametrize("session", ["..", "../../x", "a\0b", "ses_41b2c/д"])
def test_any_id_stays_inside_the_data_folder(project, home, session):
    keep_text(project, session, "Bash", "text")
    (store,) = owner_stores(project)[1:]
    assert store.session == session and store.path.resolve().parents[2] == home / "ctxtop" / "sessions"


def test_sessions_that_start_in_the_same_minute_get_different_labels():
    ids = [f"019d2c4e-{part}-7000-8000-000000000000" for part in ("1111", "2222")]
    assert len(set(map(sessions.session_label, ids))) == 2


def test_an_oversized_text_is_refused(project, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_KEPT_BYTES", 3)
    with pytest.raises(CtxtopError, match="limit"):
        keep_text(project, ONE, "Bash", "four")


def test_an_agent_sees_neither_forbidden_files_nor_other_sessions_results(project):
    store = Store.of(project)
    for name in ("open.log", "shut.log"):
        (project / name).write_text("zebrafish\n")
    index_paths(store, [project])
    index_texts(store, [Text("results", "zebrafish\n")], audience=TWO)
    view = store.for_agent(lambda path: not path.endswith("shut.log"), ONE)
    sharing.approve_files(view, store.sources())
    assert holders(view, "zebrafish") == ["open.log"]
    for hidden in ("shut.log", "results"):
        with pytest.raises(NothingFound, match="No source is stored as"):
            view.get(hidden)
    assert "results" in labels(store.for_agent(anything, TWO))


def test_a_search_can_open_the_stores_of_many_sessions(project):
    resource = pytest.importorskip("resource")
    for number in range(25):
        keep_text(project, f"id{number}", "Bash", f"take{number}x")
    done = subprocess.run(
        [sys.executable, "-m", "ctxtop", "search", "take0x"],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, 1024)),
    )
    assert b"session-id0/Bash" in done.stdout
