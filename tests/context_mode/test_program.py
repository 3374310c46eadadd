import socket
import subprocess

import pytest
from msgspec.structs import replace

from ctxtop.core.base.errors import Cancelled, CtxtopError
from ctxtop.core.search.context_mode.program import PROGRAM_VARIABLE
from ctxtop.core.search.context_mode.snapshot import Snapshot, read_store
from ctxtop.core.search.context_mode.store import (
    find_stores,
    index_path,
    plan_purge,
    purge_project,
    scratch_store,
)
from tests.context_mode.handmade import make_store, store_path
from tests.context_mode.real import access_log


@pytest.fixture
def notes(project):
    (project / "docs").mkdir()
    (project / "docs/notes.md").write_text("a walrus")
    return project / "docs/notes.md"


def pretend_program(script, tmp_path, monkeypatch):
    path = tmp_path / "pretend"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv(PROGRAM_VARIABLE, str(path))


def test_indexing_goes_to_the_projects_store_and_is_read_back(program, project, notes):
    done = index_path(notes, project)
    assert [store.path for store in find_stores(project)] == [done.database]
    assert [(source.file_path, source.chunks) for source in done.sources] == [(str(notes), 1)]


def test_indexing_that_stores_nothing_is_an_error(program, project):
    (project / "logs").mkdir()
    (project / "logs/a.log").write_text("a walrus")
    with pytest.raises(CtxtopError, match="stored nothing"):
        index_path(project / "logs", project)


def test_a_damaged_store_is_never_handed_to_the_program(home, project, notes):
    path = make_store(store_path(home, project), {})
    path.write_text("damaged " * 100)
    with pytest.raises(CtxtopError, match="corrupt"):
        index_path(notes, project)
    assert path.read_text() == "damaged " * 100


def test_a_purge_is_verified_and_names_the_copies(program, home, project, notes):
    database = index_path(notes, project).database
    replace(program, root=home / ".codex/context-mode").index(notes)
    replace(program, project=notes.parent).index(notes)
    plan = plan_purge(database, project)
    assert database.exists() and [source.file_path for source in plan.sources] == [str(notes)]
    receipt = purge_project(plan)
    assert not receipt.left and database in receipt.removed and not database.exists()
    still_there = {path for path in home.rglob("*") if path.is_file() and b"walrus" in path.read_bytes()}
    assert len(still_there) == 2
    assert set(receipt.copies) == {notes, *still_there}


def test_a_purge_that_only_claims_success_is_caught(home, project, tmp_path, monkeypatch):
    answer = """echo '{"id":%d,"result":{"content":[{"text":"Purged"}]}}'"""
    pretend_program(f"read a; {answer % 1}; read b; read c; {answer % 2}", tmp_path, monkeypatch)
    database = make_store(store_path(home, project), {"notes": ["a walrus"]})
    receipt = purge_project(plan_purge(database, project))
    assert (receipt.removed, receipt.left) == ([], [database])


def test_a_copy_of_a_store_cannot_be_purged(project, tmp_path):
    with pytest.raises(CtxtopError, match="it is a copy"):
        plan_purge(make_store(tmp_path / "copy.db", {}), project)


def test_a_broken_program_gets_a_message(home, project, notes, tmp_path, monkeypatch):
    pretend_program("echo no node here >&2; exit 3", tmp_path, monkeypatch)
    with pytest.raises(CtxtopError, match="index failed: no node here"):
        index_path(notes, project)
    plan = plan_purge(make_store(store_path(home, project), {}), project)
    with pytest.raises(CtxtopError, match="server stopped"):
        purge_project(plan)


def test_indexing_can_be_cancelled(project, notes, tmp_path, monkeypatch):
    pretend_program("exec sleep 60", tmp_path, monkeypatch)
    with pytest.raises(Cancelled):
        index_path(notes, project, cancelled=lambda: True)


def test_a_missing_program_is_named(notes, ctxtop, monkeypatch):
    monkeypatch.setenv(PROGRAM_VARIABLE, str(notes.parent / "none"))
    result = ctxtop("probe", notes, "--engine", "context-mode")
    assert (result.code, "context-mode is not installed" in result.err) == (2, True)


def test_the_scratch_store_leaves_nothing(program, home, project):
    (project / "access.log").write_text(access_log())
    with scratch_store(project / "access.log") as engine:
        assert [engine.trace("checkout_failed", route=way).terms[0].in_reply for way in ("mcp", "cli")] == [
            True,
            False,
        ]
    assert not engine.path.exists() and not list(home.iterdir())


def test_the_probe_runs_the_real_program_beside_ours(program, project, ctxtop):
    (project / "access.log").write_text(access_log())
    result = ctxtop("probe", "access.log", "--engine", "context-mode", "--json")
    assert (result.code, result.json["engine"], result.json["beside"][0]["passed"]) == (
        1,
        "context-mode",
        True,
    )
    mcp, cli = (
        [each for each in route["trials"] if each["plant"]["place"] == "middle"]
        for route in result.json["routes"]
    )
    assert [each["in_reply"] for each in (*mcp, *cli)] == [True, False, False, False]
    assert all(each["stored"] and each["matched"] for each in (*mcp, *cli))


@pytest.mark.parametrize(
    "client", ["fetch(url).catch(() => {})", "require('https').get(url).on('error', () => {})"]
)
def test_node_cannot_connect_when_ctxtop_starts_it(program, client):
    def connects(environment):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"https://127.0.0.1:{listener.getsockname()[1]}/"
            script = f"const url = '{url}'; {client}; setTimeout(process.exit, 300)"
            subprocess.run(["node", "-e", script], env=environment, check=True)
            listener.setblocking(False)
            try:
                listener.accept()[0].close()
            except BlockingIOError:
                return False
            return True

    assert not connects(program.environment())
    assert connects({**program.environment(), "NODE_OPTIONS": ""})


def test_reading_beside_the_live_server(program, project):
    with program.server() as server:
        for word in ("walrus", "narwhal"):
            server.call("ctx_index", content=f"a {word}", source=word)
            (store,) = find_stores(project)
            assert store.search(word).hits[0].source == word
            read_store(store.path, Snapshot.check_pages)
        server.call("ctx_purge", confirm=True, scope="project")
        with pytest.raises(CtxtopError, match="was deleted"):
            store.search("walrus")
