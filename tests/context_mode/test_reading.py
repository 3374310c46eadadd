import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxtop.core.base import foreign_database
from ctxtop.core.base.foreign_database import UnreadableStore
from ctxtop.core.integrations.doctor import program_and_stores
from ctxtop.core.search.context_mode import matches
from ctxtop.core.search.context_mode.matches import any_of
from ctxtop.core.search.context_mode.snapshot import read_store
from ctxtop.core.search.context_mode.store import ContextModeStore, find_stores, is_oversized
from ctxtop.core.search.matcher import within_edits
from ctxtop.core.search.store.store import Store
from tests.context_mode.handmade import make_store, store_path
from tests.context_mode.real import access_log


@pytest.fixture
def store(home, project):
    sources = {"log": [access_log()], "notes": ["order 88421 was paid", "a walrus"]}
    return ContextModeStore(make_store(store_path(home, project), sources))


def health(project):
    """What `doctor` says of the project's stores."""
    return list(program_and_stores(project))[1:]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.endswith("-shm")}


def test_stores_are_found_under_every_agent(home, project, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    monkeypatch.setenv("CONTEXT_MODE_DATA_DIR", str(tmp_path / "data"))
    for base, folder in [
        (home, ".claude"),
        (home, ".config/opencode"),
        (tmp_path, "moved"),
        (tmp_path, "data"),
        (project, ".github"),
    ]:
        make_store(store_path(base, project, folder), {})
    make_store(store_path(home, tmp_path / "unrelated"), {})
    agents = {store.agent for store in find_stores(project)}
    assert agents == {"Claude Code", "Codex", "OpenCode", "VS Code", "CONTEXT_MODE_DATA_DIR"}


def test_a_project_entered_through_a_link_has_its_store_under_that_name(home, project, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(project)
    monkeypatch.setenv("PWD", str(tmp_path / "link"))
    path = make_store(store_path(home, tmp_path / "link"), {})
    assert [store.path for store in find_stores(project)] == [path]


def test_sources_have_sizes_and_an_expiry(store):
    log, notes = store.sources()
    assert (log.chunks, log.largest_chunk, is_oversized(log)) == (1, len(access_log()), True)
    assert (notes.chunks, notes.size, is_oversized(notes)) == (2, 28, False)
    assert log.expires_at - log.indexed_at == timedelta(days=14)


def test_what_is_stored_differs_from_what_is_returned(store):
    line = "ERROR checkout_failed payment_timeout order 88421"
    assert store.compare("HTTP checkout_failed").stored.hits[0].text == line
    assert line in store.search("checkout_failed", route="mcp").hits[0].text
    assert line not in store.search("checkout_failed", route="cli").hits[0].text


def test_search_shows_what_is_stored_beside_each_route(store, ctxtop):
    answer = ctxtop("search", "checkout_failed", "--store", store.path, "--json").json
    assert [(hit["source"], hit["text"][:21]) for hit in answer["hits"]] == [("log", "ERROR checkout_failed")]
    assert {each["route"]: each["lacks"] for each in answer["routes"]} == {
        "mcp": [],
        "cli": ["checkout_failed"],
    }
    only_notes = ctxtop("search", "88421", "--store", store.path, "--source", "notes", "--json").json
    assert [hit["source"] for hit in only_notes["hits"]] == ["notes"]
    respelled = ctxtop("search", "88499", "--store", store.path)
    assert (respelled.code, "“88421” in place of “88499”" in respelled.out) == (1, True)


def test_store_may_name_ctxtops_own_index(ctxtop, project, tmp_path):
    (project / "notes.md").write_text("a walrus")
    ctxtop("index", "notes.md")
    elsewhere = ("--store", Store.of(project).path, "--project", tmp_path, "--json")
    assert ctxtop("search", "walrus", *elsewhere).json["hits"][0]["source"] == "notes.md"
    assert ctxtop("why", "walrus", *elsewhere).json["stage"] == "found"


def test_reading_changes_nothing_and_leaves_nothing(store, ctxtop, project):
    before = contents(store.path.parent)
    with ThreadPoolExecutor(4) as pool:
        assert all(
            pool.map(lambda query: store.trace(query).reply.hits, ["walrus", "HTTP", "walrsu", "order"])
        )
    assert [check.status for check in health(project)] == ["warning"]
    assert ctxtop("why", "nothing here").code == 0
    assert contents(store.path.parent) == before == {store.path.name: store.path.read_bytes()}


def test_rows_that_are_only_in_a_live_writers_log_are_read(store):
    with closing(sqlite3.connect(store.path, isolation_level=None)) as writer:
        writer.execute("UPDATE sources SET label = 'renamed' WHERE label = 'notes'")
        writer.execute("BEGIN IMMEDIATE")
        before = contents(store.path.parent)
        assert store.search("walrus").hits[0].source == "renamed"
        assert contents(store.path.parent) == before


def test_an_idle_store_that_is_written_during_the_read_is_read_again(store):
    def labels(connection):
        seen = [label for (label,) in connection.execute("SELECT label FROM sources")]
        if "log" in seen:
            with closing(sqlite3.connect(store.path, isolation_level=None)) as writer:
                writer.execute(
                    "UPDATE sources SET label = zeroblob(0) || 'new', chunk_count = zeroblob(9000)"
                )
        return seen

    assert foreign_database.read(store.path, labels) == ["new", "new"]


def test_a_store_deleted_while_open(store):
    with pytest.raises(UnreadableStore, match="was deleted"):
        read_store(store.path, lambda snapshot: (store.path.unlink(), snapshot.sources))
    assert not list(store.path.parent.iterdir())


def test_a_locked_store(store, ctxtop, monkeypatch):
    monkeypatch.setattr(foreign_database, "LOCK_WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(store.path, isolation_level=None)) as owner:
        owner.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        result = ctxtop("why", "walrus", "--store", store.path)
    assert (result.code, "is locked" in result.err) == (2, True)


def run_sql(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(statement)

    return change


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_text("plain text " * 100), "not a SQLite database"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "is corrupt"),
        (
            lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"x")),
            "is corrupt",
        ),
        (lambda path: path.write_bytes(b""), "not a context-mode content store"),
        (run_sql("DROP TABLE sources"), "not a context-mode content store"),
        (run_sql("DROP TABLE chunks_trigram"), "older schema"),
    ],
)
def test_a_bad_database_gets_a_clear_message_and_is_not_changed(store, ctxtop, project, damage, message):
    damage(store.path)
    before = contents(store.path.parent)
    for command in ("why", "search"):
        result = ctxtop(command, "walrus", "--store", store.path)
        assert (result.code, message in result.err, result.err.count("\n")) == (2, True, 1), result.err
    (check,) = health(project)
    assert check.status == "failed" and message in check.detail and check.remedy
    assert contents(store.path.parent) == before


def test_a_missing_database_is_not_created(ctxtop, tmp_path):
    for path, message in [(tmp_path / "none.db", "does not exist"), (tmp_path, "not a database file")]:
        result = ctxtop("why", "walrus", "--store", path)
        assert (result.code, message in result.err) == (2, True)
    assert not (tmp_path / "none.db").exists()


def test_the_older_schema_is_read(tmp_path, ctxtop, home, project):
    path = make_store(tmp_path / "odd name?#%.db", {"notes": ["a walrus"]}, old=True)
    answer = ctxtop("why", "walrus", "--store", path, "--json").json
    assert (answer["stage"], "older schema" in answer["routes"][0]["notes"][0]) == ("found", True)
    make_store(store_path(home, project), {}, old=True)
    assert "older schema" in health(project)[0].detail


def test_health_warns_of_oversized_chunks_and_expiry(store, project):
    run_sql("UPDATE sources SET indexed_at = datetime('now', '-12 days') WHERE label = 'notes'")(store.path)
    assert [check.detail.removeprefix(f"{store.path}: ") for check in health(project)] == [
        "Oversized chunks in 1 source, up to 70 KB.",
        "1 source expired, or will within 3 days.",
    ]


def test_any_query_is_plain_text(store):
    @given(st.text(st.sampled_from('ao8 "*:^-(){}\\\0é支🚀'), min_size=1).filter(lambda q: q.strip("\0 ")))
    @settings(max_examples=60)
    def check(query):
        for term in store.trace(query).terms:
            assert not term.in_reply or term.place

    check()


WORDS = [
    "happy",
    "happiness",
    "possibility",
    "possible",
    "Café",
    "cafe",
    "hoping",
    "hope",
    "a_b",
    "a b",
    "ß",
    "x",
]


@given(st.lists(st.sampled_from(WORDS), max_size=120), st.sampled_from(WORDS))
def test_matches_found_piece_by_piece_are_those_that_sqlite_finds(words, term):
    text = " ".join(word + " ." * 150 for word in words)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE t USING fts5(text, tokenize='porter unicode61')")
        db.execute("INSERT INTO t VALUES (?)", (text,))
        row = db.execute("SELECT highlight(t, 0, '<', '>') FROM t(?)", (any_of([term]),)).fetchone()
    for start, end in reversed(list(matches.spans(text, matches.WORDS, [term]))):
        text = f"{text[:start]}<{text[start:end]}>{text[end:]}"
    assert text == row[0] if row else "<" not in text


@given(st.text("abc", max_size=6), st.text("abc", max_size=6), st.integers(0, 3))
def test_within_edits_is_levenshtein(one, other, edits):
    row = list(range(len(other) + 1))
    for i, a in enumerate(one, 1):
        last, row = row, [i]
        for j, b in enumerate(other, 1):
            row.append(min(last[j] + 1, row[-1] + 1, last[j - 1] + (a != b)))
    assert within_edits(one, other, edits) == (row[-1] <= edits)
