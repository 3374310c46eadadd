"""`why` in a project where the hook has kept a result out, and nobody has indexed anything."""

import re

import pytest

from tests.why.transcript import Recording

OUTPUT = "".join(f"built target {n} of the shop\n" for n in range(1500)).replace("target 700", "walrus")


@pytest.fixture
def session(ctxtop, shell, home, project):
    ctxtop("install", "--yes")
    (project / "cart.py").write_text("def CondenseCart(): ...\n")
    record = shell("make", OUTPUT)
    assert "walrus" not in record
    path = home / ".claude/projects" / re.sub(r"\W|_", "-", str(project)) / "one.jsonl"
    return Recording(path, project).tool("Bash", {"command": "make"}, record).say()


@pytest.mark.parametrize("asked_by_agent", [False, True])
def test_a_word_that_the_hook_kept_out_was_not_sent(ctxtop, session, monkeypatch, asked_by_agent):
    if asked_by_agent:
        monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "one")
    answer = ctxtop("why", "walrus", "--json").json
    assert (answer["stage"], answer["reason"]) == ("not_sent", "kept_out")
    assert "Bash make (call 1)" in answer["cause"]


def test_once_the_agent_has_it_whole_it_is_found(ctxtop, session):
    session.tool("Bash", {"command": "make"}, OUTPUT).say()
    answer = ctxtop("why", "walrus", "--json").json
    assert (answer["stage"], "in the window now" in answer["cause"]) == ("found", True)


def test_other_words_are_about_the_project_and_the_session_not_an_index(ctxtop, session):
    session.tool("Grep", {"pattern": "condensecart"}, "No matches found").say()
    missed = ctxtop("why", "CondenseCart").out
    assert "cart.py:1" in missed and "ctxtop's index" not in missed
    assert "in none of the project's files" in ctxtop("why", "narwhal").out


def test_a_question_about_the_index_still_reaches_what_the_hook_kept(ctxtop, session):
    assert ctxtop("why", "walrus", "--engine", "ctxtop", "--json").json["stage"] == "found"
