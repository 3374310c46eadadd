"""What a watched folder takes in and leaves out as its files, its ignore rules and its purges change."""

import base64
import gzip
import json
import os
import random
import shutil

import pytest
import zstandard

from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.exclusions import IgnoredPaths
from ctxtop.core.search.store.ingest import Text, index_paths, index_texts
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.survey import survey_files
from tests.search.samples import access_log
from tests.search.store.finding import holders, labels


@pytest.fixture
def store(project):
    write(project / "notes.md", "a note\n")
    write(project / "logs/a.log", "zebra crossing\n" + access_log(9000))
    write(project / "logs/short.log", "okapi seen\n")
    store = Store.of(project)
    index_paths(store, [project])
    return store


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def found(store, word):
    return sorted({hit.source for hit in Index([store]).search(word, limit=20).hits})


def is_hidden_from_agents(store, path):
    with store.reading() as db:
        return IgnoredPaths(db).has(bytes(path))


@pytest.fixture
def settled(monkeypatch):
    """Trusts the stamps of files that were written just now, so that no folder gets a second look by luck."""
    monkeypatch.setattr(catalog, "stamp", lambda status: str(catalog.FileStamp.of(status)))


pytestmark = pytest.mark.usefixtures("settled")


def test_a_purged_subfolder_stays_out_until_it_is_indexed_again(ctxtop, store, project):
    assert ctxtop("purge", "logs", "-y").code == 0
    write(project / "logs/a.log", "zebra again\n")
    write(project / "logs/deep/b.log", "zebra new\n")
    write(project / "other.md", "zebra elsewhere\n")
    assert found(store, "zebra") == ["other.md"]
    assert bytes(project / "logs") not in store.path.read_bytes()
    index_paths(store.for_agent(lambda path: True, "session"), [project])
    assert holders(store, "zebra") == ["other.md"]
    index_paths(store, [project / "logs"])
    write(project / "logs/c.log", "zebra later\n")
    assert found(store, "zebra") == ["logs/a.log", "logs/c.log", "logs/deep/b.log", "other.md"]


@pytest.mark.parametrize(("name", "word"), [("a.log", "zebra"), ("short.log", "okapi")])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
@pytest.mark.parametrize("later", [b"", b"written after the purge\n"])
def test_a_copy_of_a_purged_file_stays_out(ctxtop, store, project, name, word, pack, later):
    ctxtop("purge", f"logs/{name}", "-y")
    write(project / "backup/copy", pack((project / "logs" / name).read_bytes() + later))
    assert "1 file with text that was purged" in ctxtop("search", word).err
    assert not holders(store, word)
    index_paths(store, [project / "backup"])
    assert found(store, word) == ["backup/copy"]


def test_purged_text_does_not_come_back_over_a_stored_file(ctxtop, store, project):
    ctxtop("purge", "logs/a.log", "-y")
    (project / "logs/a.log").replace(project / "logs/short.log")
    assert "logs/short.log (changed; purged text)" in ctxtop("search", "zebra").err
    assert not holders(store, "zebra")


def test_a_twin_that_was_not_purged_stays_current(ctxtop, store, project):
    shutil.copy(project / "logs/short.log", project / "twin.log")
    assert found(store, "okapi") == ["logs/short.log", "twin.log"]
    ctxtop("purge", "logs/short.log", "-y")
    write(project / "twin.log", "heron\n")
    assert found(store, "heron") == ["twin.log"]


RULE_FILES = [".ctxtopignore", ".gitignore", ".ignore", ".git/info/exclude", "~/.config/git/ignore"]


@pytest.mark.parametrize("rule_file", RULE_FILES)
@pytest.mark.parametrize("rule", ["a.log", "logs/"])
def test_a_path_that_is_ignored_later_is_neither_served_nor_stored(ctxtop, store, project, rule_file, rule):
    rules = project / os.path.expanduser(rule_file)
    before = ctxtop("get", "logs/a.log").raw
    write(rules, f"{rule}\n")
    assert is_hidden_from_agents(store, project / "logs/a.log")
    write(project / "logs/a.log", "heron\n")
    assert found(store, "zebra") == found(store, "heron") == holders(store, "heron") == []
    assert is_hidden_from_agents(store, project / "logs/a.log")
    assert "logs/a.log (ignored by " in ctxtop("search", "zebra").err
    assert "(ignored by " in ctxtop("why", "zebra", "--file", "logs/a.log", "--json").json["cause"]
    assert ctxtop("get", "logs/a.log").raw == before
    rules.write_text("")
    assert found(store, "heron") == ["logs/a.log"]


@pytest.mark.parametrize("named", ["logs", "logs/a.log"])
@pytest.mark.parametrize("is_repository", [True, False])
def test_naming_a_path_sets_aside_only_the_rules_of_that_time(project, named, is_repository):
    if not is_repository:
        (project / ".git").rmdir()
    write(project / ".gitignore", "logs/\n*.log\n")
    write(project / "logs/a.log", "zebra\n")
    store = Store.of(project)
    index_paths(store, [project / named])
    write(project / ".gitignore", "build/\n")
    write(project / "logs/a.log", "heron\n")
    assert found(store, "heron") == ["logs/a.log"]
    assert not is_hidden_from_agents(store, project / "logs/a.log")
    write(project / ".gitignore", "logs/a.log\n")
    assert found(store, "heron") == []
    index_paths(store, [project / named])
    assert found(store, "heron") == ["logs/a.log"]


def test_a_private_file_that_the_person_names_is_searched_but_not_by_agents(project):
    write(project / ".ctxtopignore", "diary.txt\n")
    write(project / "diary.txt", "zebra\n")
    store = Store.of(project)
    index_paths(store, [project / "diary.txt"])
    assert found(store, "zebra") == ["diary.txt"]
    assert is_hidden_from_agents(store, project / "diary.txt")


@pytest.mark.parametrize("rule_file", RULE_FILES)
def test_a_file_that_stops_being_ignored_is_found(project, rule_file):
    rules = project / os.path.expanduser(rule_file)
    write(rules, "*.log\nold/\n")
    write(project / "docs/deep/a.log", "zebra\n")
    write(project / "docs/old/b.txt", "zebra\n")
    store = Store.of(project)
    index_paths(store, [project / "docs"])
    assert found(store, "zebra") == []
    rules.unlink()
    assert found(store, "zebra") == ["docs/deep/a.log", "docs/old/b.txt"]


@pytest.mark.parametrize("seen_by", ["index", "search"])
def test_a_binary_file_that_becomes_text_is_found(store, project, seen_by):
    write(project / "logs/dump", bytes(range(256)))
    if seen_by == "index":
        index_paths(store, [project])
    assert found(store, "heron") == []
    with store.reading() as db:
        assert not survey_files(store, db).needs_writing
    (project / "logs/dump").write_text("heron\n")
    assert found(store, "heron") == ["logs/dump"]


ODD_NAMES = [" ", "\t", "\n", "\r", "\u3000", "-", "~", "*", "a:1", "a@abcdef", "\x1b[2J", "\udcff", " / "]


@pytest.mark.parametrize("name", ODD_NAMES, ids=ascii)
def test_a_file_with_an_odd_name_is_found(ctxtop, store, project, name):
    write(project / name, "heron\n")
    (hit,) = ctxtop("search", "heron", "--json").json["hits"]
    assert ctxtop("get", "--", hit["address"]).out == "heron\n"
    assert ctxtop("index", ".").code == 0


def test_a_path_too_long_for_a_label_is_named_and_stops_nothing(ctxtop, store, project):
    write(project.joinpath(*["\n" * 200] * 3), "heron\n")
    assert ctxtop("search", "zebra").code == 0
    assert "too long for a label" in ctxtop("search", "heron").err
    assert ctxtop("index", ".").code == 0


BODY = [base64.b64encode(random.Random(line).randbytes(48)).decode() for line in range(20)]
PEM_LINES = ["-----BEGIN RSA PRIVATE KEY-----", *BODY, "-----END RSA PRIVATE KEY-----"]
PEM = "\n".join(PEM_LINES)
WITH_KEYS = {
    "json": json.dumps({"key": PEM}),
    "far into json": json.dumps({"rows": access_log(9000), "key": PEM}),
    "json with crlf": json.dumps({"key": PEM.replace("\n", "\r\n")}),
    "json in json": json.dumps({"settings": json.dumps({"key": PEM}).replace("/", "\\/")}),
    "json array": json.dumps(PEM_LINES, indent=2),
    "web key": json.dumps({"kty": "EC", "crv": "P-256", "d": BODY[0].replace("+", "-").replace("/", "_")}),
    "yaml": "key: |\n" + "".join(f"  {line}\n" for line in PEM_LINES),
    "source": "String key =\n" + " +\n".join(f'    "{line}\\n"' for line in PEM_LINES),
    "xml": f"<key>{'&#10;'.join(PEM_LINES)}</key>",
    "log": "".join(f"2027-01-04 10:00:00 DEBUG {line}\n" for line in PEM_LINES),
    "utf-16": PEM.encode("utf_16"),
    **{
        f"base64 at {offset}": b"tls.key: " + base64.b64encode((" " * offset + PEM).encode())
        for offset in range(3)
    },
}


@pytest.mark.parametrize("kind", WITH_KEYS)
def test_a_private_key_is_not_indexed_for_an_agent_or_served_to_one(store, project, kind):
    path = project / "settings.data"
    write(path, WITH_KEYS[kind])
    agent = store.for_agent(lambda path: True, "session")
    assert found(store, "zebra") and "settings.data" not in labels(store)
    assert [skip.reason for skip in index_paths(agent, [path]).skipped] == ["credential file"]
    index_paths(store, [path])
    assert [skip.reason for skip in index_paths(agent, [path]).skipped] == ["credential file"]
    index_texts(store, [Text("piped", WITH_KEYS[kind]), Text("plain", "text")], audience="session")
    assert {"settings.data", "piped", "plain"}.intersection(labels(agent)) == {"plain"}


def test_a_key_that_is_added_to_a_stored_file_is_not_stored(ctxtop, store, project):
    write(project / "logs/a.log", f"heron {json.dumps(PEM)}\n")
    assert "logs/a.log (changed; credential file)" in ctxtop("search", "heron").err
    assert not holders(store, "heron")


def test_code_that_only_mentions_a_key_is_indexed(store, project):
    write(project / "pem.py", f'HEADER = "{PEM_LINES[0]}"\nFOOTER = "{PEM_LINES[-1]}"\nheron = "{BODY[0]}"\n')
    assert found(store, "heron") == ["pem.py"]
