"""`why` starts from the searches of files that the agent made, and needs no index."""

import os
import re
import shlex
import subprocess

import pytest

from ctxtop.core.analysis.searches.project import ripgrep
from tests.why.transcript import Recording, codex_transcript

NOTHING = "No matches found"


@pytest.fixture(autouse=True)
def cart(project):
    (project / "src").mkdir()
    (project / "docs").mkdir()
    (project / "docs/guide.md").write_text("Hello.\n")
    (project / "src/cart.py").write_text("import os\ndef CondenseCart(): ...\n")
    for file in project.rglob("*.*"):
        os.utime(file, (1e9, 1e9))


@pytest.fixture
def record(home, project):
    folder = home / ".claude/projects" / re.sub(r"\W|_", "-", str(project))
    return lambda name="newest": Recording(folder / f"{name}.jsonl", project)


@pytest.fixture
def why(ctxtop):
    return lambda *words: ctxtop("why", "--json", *words).json


def verdict(answer):
    return answer["stage"], answer["reason"]


def grep(session, reply=NOTHING, **arguments):
    return session.tool("Grep", {"output_mode": "content", **arguments}, reply).say()


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Grep", {"pattern": "condensecart"}, ("no_match", "case")),
        ("Grep", {"pattern": "CondenseCart", "glob": '"*.py"'}, ("wrong_scope", "bad_filter")),
        ("Grep", {"pattern": r"CondenseCart\|other"}, ("no_match", "syntax")),
        ("Bash", {"command": "rg CondenseCart docs"}, ("wrong_scope", "path")),
        ("Bash", {"command": "grep -r --include=*.md CondenseCart ."}, ("wrong_scope", "filter")),
    ],
)
def test_a_real_miss_leads_and_its_fix_finds_the_line(
    ctxtop, why, record, project, indexed, tool, arguments, expected
):
    record().tool(tool, arguments, NOTHING if tool == "Grep" else "").say()
    if indexed:
        ctxtop("index", project)
    answer = why("CondenseCart")
    assert verdict(answer) == expected
    assert answer["cause"].startswith("At call 1 the agent's")
    _, *words = shlex.split(re.search("`(.*)`", answer["fix"])[1])
    again = subprocess.run([ripgrep(), *words], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert "cart.py" in again.stdout
    text = ctxtop("why", "CondenseCart").out
    assert "src/cart.py:2" in text and "No store" not in text and "made no search" not in text
    assert "ctxtop search: found" not in text  # The agent did not ask the index.


def test_a_search_in_a_codex_shell(why, project):
    path = codex_transcript(project / "rollout.jsonl", "exec_command", {"cmd": "rg CondenseCart docs"}, "")
    (search,) = why("CondenseCart", "--session", path)["searches"]
    assert (search["engine"], search["reason"]) == ("rg", "path")


def test_the_last_search_decides_and_an_earlier_miss_is_still_explained(why, record):
    session = grep(record(), pattern="condensecart")
    grep(session, "src/cart.py:2:def CondenseCart(): ...", pattern="CondenseCart")
    answer = why("CondenseCart")
    assert (answer["stage"], [search["reason"] for search in answer["searches"]]) == ("found", [None, "case"])
    assert "in nothing" not in str(answer)
    session.compact().say()
    assert why("CondenseCart")["stage"] == "dropped"


def test_a_search_for_names_had_hits_without_showing_the_word(why, record):
    grep(record(), "Found 1 file\nsrc/cart.py", pattern="CondenseCart", output_mode="files_with_matches")
    assert verdict(why("CondenseCart")) == ("found", "names_only")


def test_hits_for_another_word_of_the_pattern_are_not_hits_for_this_one(why, record):
    grep(record(), "src/cart.py:1:import os", pattern="walrus|import")
    assert why("walrus")["stage"] == "absent"


def test_a_sound_miss_is_absent_and_a_slip_is_corrected(why, record):
    grep(grep(record(), pattern="walrus"), pattern="CondesneCrat")
    answer = why("walrus")
    assert (answer["stage"], answer["unknown"], "found nothing" in answer["cause"]) == ("absent", "", True)
    assert verdict(why("CondesneCrat")) == ("no_match", "typo")


def test_an_older_sessions_search_is_found(why, record):
    older = grep(record("older"), pattern="CondenseCart", path="docs")
    os.utime(older.path, (1.7e9, 1.7e9))
    record().say()
    answer = why("CondenseCart")
    assert (verdict(answer), "Session older" in answer["notes"][0]) == (("wrong_scope", "path"), True)


def test_a_question_about_an_index_is_not_about_grep(ctxtop, why, record, project):
    grep(record(), pattern="condensecart")
    ctxtop("index", project)
    assert verdict(why("CondenseCart", "--engine", "ctxtop")) == ("found", "found")


def test_a_word_that_nobody_searched_for_is_placed(ctxtop, why, record, project):
    record().say()
    (project / ".config").mkdir()
    (project / ".config/app.toml").write_text("walrus = 1\n")
    assert "line 1 of app.toml" in why("walrus")["cause"]
    text = ctxtop("why", "CondenseCart").out
    assert "line 2 of cart.py" in text and "made no search" in text and "store" not in text


def test_an_agent_gets_its_own_searches_and_no_ignored_file(why, record, project, monkeypatch):
    subprocess.run(["git", "init", "-q", project], check=True)
    (project / ".gitignore").write_text("secret.txt\n")
    (project / "secret.txt").write_text("walrus\n")
    grep(record("own"), pattern="walrus")
    grep(record("other"), pattern="condensecart")
    assert "secret.txt" in str(why("walrus", "--session", "own"))
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "own")
    answer = why("walrus")
    assert (len(answer["searches"]), "secret.txt" in str(answer)) == (1, False)
    assert why("CondenseCart")["searches"] == []


def test_a_word_that_the_model_said_does_not_make_its_empty_search_found(why, record):
    grep(record().say("I will look for the walrus."), pattern="walrus")
    assert verdict(why("walrus")) == ("absent", "absent")


def test_a_search_for_the_word_itself_outranks_a_later_one_for_a_longer_word(why, record):
    grep(grep(record(), pattern=r"\bwalrus\b"), "a.py:1:walrusCount", pattern="walrusCount")
    assert [search["call"] for search in why("walrus")["searches"]] == [1]


def test_the_cause_and_the_command_are_given_once(ctxtop, record):
    grep(record(), pattern="CondenseCart", glob='"*.py"')
    text = ctxtop("why", "CondenseCart").out
    assert (text.count("selects no file"), text.count("rg -n")) == (1, 1)
    assert "def CondenseCart()" in text
