import pytest

from ctxtop.core.search.store.sessions import keep_text
from ctxtop.core.search.store.store import Store
from tests.search.store.finding import holders, labels, refresh


@pytest.fixture
def renamed(ctxtop, project, monkeypatch):
    for name in ("a.log", "private.log"):
        (project / name).write_text(f"first of {name}\n")
    ctxtop("index", ".")
    ctxtop("get", "a.log")
    ctxtop("purge", "private.log", "-y")
    keep_text(project, "abc", "Bash", "kept\n")
    folder = project.rename(project.with_name("market"))
    monkeypatch.chdir(folder)
    return folder


def test_a_stranded_store_is_listed_and_can_be_purged(ctxtop, project, renamed):
    (listed,) = ctxtop("sources", "--all", "--json").json["stores"]
    assert (listed["project"], listed["stranded"], listed["sources"]) == (str(project), True, 2)
    assert "--adopt" in ctxtop("sources", "--all").out
    assert len(ctxtop("sources", "--store", project, "--json").json["sources"]) == 2
    assert len(ctxtop("purge", "--store", listed["name"], "--all", "-y", "--json").json["removed"]) == 2
    assert ctxtop("sources", "--all", "--json").json["stores"] == []


def test_an_adopted_store_follows_the_files_in_their_new_place(ctxtop, project, renamed):
    adopted = ctxtop("sources", "--adopt", project, "--json").json["sources"]
    assert [(each["label"], each["file_state"], len(each["retrievals"])) for each in adopted] == [
        ("a.log", "unchanged", 1),
        ("session-abc/Bash", "no_file", 0),
    ]
    (renamed / "b.log").write_text("second\n")
    store = Store.of(renamed)
    refresh(store)
    assert labels(store) == ["a.log", "b.log"] and holders(store, "first") == ["a.log"]
    assert [each["project"] for each in ctxtop("sources", "--all", "--json").json["stores"]] == [str(renamed)]


def test_adopting_keeps_both_texts_of_a_label(ctxtop, project, renamed):
    (renamed / "a.log").write_text("newer\n")
    ctxtop("index", "a.log")
    ctxtop("sources", "--adopt", project)
    assert ctxtop("get", "a.log").out == "newer\n"
    assert holders(Store.of(renamed), "first")[0].startswith("a.log@")


def test_the_store_of_a_project_that_exists_is_not_adopted(ctxtop, project, renamed):
    project.mkdir()
    assert ctxtop("sources", "--adopt", project).code == 2
