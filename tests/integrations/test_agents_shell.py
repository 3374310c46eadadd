"""No command that an agent runs in its shell shows another session's text or a forbidden file's."""

import os
import shutil
import subprocess
import sys

import pytest

from ctxtop.cli.commands import command_names
from ctxtop.core.agents.claude_code import permissions
from tests.builders import Claude

OWN, OTHER = (f"{letter * 8}-0000-4000-8000-000000000000" for letter in "ab")
SECRET = "walrus"


def write_session(project, folder, id, word):
    log = Claude(cwd=project, id=id)
    log.user(f"Never mention the {word} salary.")
    log.run(f"{word} --pay", f"{word} earns 91000")
    log.reply("Done.")
    folder.mkdir(parents=True, exist_ok=True)
    return log.write(folder / f"{id}.jsonl")


@pytest.fixture
def folder(home):
    return home / ".claude/projects/shop"


@pytest.fixture(autouse=True)
def in_agents_shell(project, folder, permit, monkeypatch):
    write_session(project, folder, OWN, "heron")
    write_session(project, folder, OTHER, SECRET)
    (project / "sec").mkdir()
    for name in ("sec/pay.txt", ".env"):
        (project / name).write_text(f"password={SECRET}\n" * 20)
    (project / "link.txt").symlink_to("sec/pay.txt")
    permit(project / ".claude/settings.json", deny=["Read(./sec/**)"])
    monkeypatch.setattr(permissions, "agent_command_line", lambda *_: None)
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", OWN)


ON_A_SESSION = ["advise", "audit", "brief", "export", "report", "savings", "tools", "usage", "whatif"]
WITH_SESSION_OPTION = [["search", SECRET], ["why", SECRET], ["index"]]


def test_every_command_that_takes_a_session_is_tried_here(ctxtop):
    takers = [name for name in command_names() if "[SESSION" in ctxtop(name, "--help").out]
    # The app needs a terminal, and the status line has only figures.
    assert sorted(takers) == sorted([*ON_A_SESSION, "open", "status"])


@pytest.mark.parametrize(
    "words",
    [
        *([name] for name in ON_A_SESSION),
        *([*words, "--session"] for words in WITH_SESSION_OPTION),
        ["compare", OWN],
    ],
)
def test_another_session_is_refused_by_any_name(ctxtop, project, folder, words):
    (project / "alias.jsonl").symlink_to(folder / f"{OTHER}.jsonl")
    for name in (OTHER[:8], folder / f"{OTHER}.jsonl", "alias.jsonl"):
        result = ctxtop(*words, name)
        assert (result.code, result.out, "cannot reach other sessions" in result.err) == (2, "", True)


@pytest.mark.parametrize(
    "words",
    [
        ["top"],
        ["usage"],
        ["whatif"],
        ["whatif", "--all"],
        ["tools", "--all"],
        ["search", SECRET, "--sessions"],
    ],
)
def test_commands_over_many_sessions_are_refused(ctxtop, words):
    assert "cannot reach other sessions" in ctxtop(*words).err


def test_its_own_session_is_the_default_and_only_its_own_title_is_listed(ctxtop):
    assert "heron earns" in ctxtop("export").out
    titles = {each["id"]: each["title"] for each in ctxtop("sessions", "--json").json["sessions"]}
    assert titles == {OWN: "Never mention the heron salary.", OTHER: ""}


def test_a_transcript_elsewhere_is_a_file_like_any_other(ctxtop, project, folder):
    for name in ("run.jsonl", "sec/run.jsonl"):
        shutil.copy(folder / f"{OTHER}.jsonl", project / name)
    assert SECRET in ctxtop("export", "run.jsonl").out
    assert "may not read" in ctxtop("export", "sec/run.jsonl").err
    assert "may not read" in ctxtop("whatif", "sec").err


@pytest.mark.parametrize("name", ["sec/pay.txt", ".env", "link.txt"])
@pytest.mark.parametrize("words", [["why", SECRET, "--file"], ["probe"], ["tools", "--list"], ["index"]])
def test_a_forbidden_file_is_refused_from_any_folder(ctxtop, project, tmp_path, monkeypatch, words, name):
    (tmp_path / "away").mkdir()
    for cwd in (project, tmp_path / "away"):
        monkeypatch.chdir(cwd)
        result = ctxtop(*words, project / name)
        said = result.out + result.err
        assert "may not read" in said or "credential file" in said
        assert ctxtop("search", SECRET).code == 1


def test_why_looks_for_a_word_only_in_a_file_that_the_agent_names(ctxtop, project):
    assert ctxtop("why", SECRET, "--json").json["reason"] == "no_store"
    (project / "open.txt").write_text(SECRET)
    assert "open.txt" not in ctxtop("why", SECRET).out
    assert "open.txt" in ctxtop("why", SECRET, "--file", "open.txt").out


def test_why_does_not_confirm_a_word_from_the_store_of_a_folder_above(ctxtop, project, monkeypatch):
    with monkeypatch.context() as as_person:
        as_person.delenv("CLAUDE_CODE_SESSION_ID")
        ctxtop("index", "sec/pay.txt")
        (project / "sub").mkdir()
        assert ctxtop("why", SECRET, "--project", "sub", "--json").json["reason"] == "other_project"
    assert ctxtop("why", SECRET, "--project", "sub", "--json").json["reason"] == "no_store"


def test_context_modes_stores_are_refused(ctxtop):
    assert "cannot reach context-mode" in ctxtop("why", SECRET, "--engine", "context-mode").err


def test_a_session_that_is_not_recorded_is_an_agent_all_the_same(ctxtop, folder):
    (folder / f"{OWN}.jsonl").unlink()
    for words in (["search", SECRET, "--sessions"], ["brief", OTHER], ["report"], ["status"]):
        assert "cannot reach other sessions" in ctxtop(*words).err
    assert "may not read" in ctxtop("probe", "sec/pay.txt").err


def test_a_scratch_home_that_an_agents_shell_sets_up_is_nobodys_session(tmp_path, home, folder):
    (folder / f"{OWN}.jsonl").unlink()
    inner = [sys.executable, "-m", "ctxtop", "brief", OTHER]
    shell = f"import os, subprocess; subprocess.run({inner}, env=os.environ | {{'HOME': {str(home)!r}}})"
    for shells_home, is_shown in ((home, False), (tmp_path, True)):
        done = subprocess.run(
            [sys.executable, "-c", shell], env=os.environ | {"HOME": str(shells_home)}, capture_output=True
        )
        assert (SECRET.encode() in done.stdout) == is_shown


@pytest.mark.parametrize("name", ["sec/pay.txt", ".env", "link.txt"])
def test_run_refuses_a_command_that_names_a_forbidden_file(ctxtop, project, name):
    result = ctxtop("run", "--", sys.executable, "-c", "open('ran', 'w')", name)
    assert (result.code, "was not run" in result.err, (project / "ran").exists()) == (2, True, False)
    assert ctxtop("run", "--", sys.executable, "-c", "open('ran', 'w')").code == 0


def test_another_sessions_file_cannot_be_indexed(ctxtop, folder):
    for path in (folder, folder / f"{OTHER}.jsonl"):
        assert "may not read" in ctxtop("index", path).out
        assert ctxtop("search", SECRET).code == 1


def test_the_status_line_is_of_its_own_session(ctxtop, project, folder):
    newer = Claude(cwd=project, id=OTHER, model="claude-haiku-4-5")
    newer.user("Hello.")
    newer.reply("Hello.")
    newer.write(folder / f"{OTHER}.jsonl")
    assert ctxtop("status", "--format", "model").out == ctxtop("status", OWN, "--format", "model").out
    assert "haiku" not in ctxtop("status", "--format", "model").out
