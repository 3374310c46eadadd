"""Behind `index`'s approval prompt, the plain deny rules and ignore files of each agent still hold."""

import json
import re
import subprocess
from contextlib import suppress

import pytest

from ctxtop.core.agents.claude_code import permissions
from ctxtop.core.agents.hooks.processes import CommandLine
from ctxtop.core.agents.install.integration import Caller
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.access import Access
from tests.builders import Claude

SALARY = "90000"


@pytest.fixture
def payroll(project, ctxtop):
    """A file that the person has indexed."""
    path = project / "x/private/pay roll.log"
    path.parent.mkdir(parents=True)
    path.write_text(f"walrus earns {SALARY}\n")
    assert ctxtop("index", path).code == 0
    return path


@pytest.fixture
def sees(call, payroll):
    """Whether the file's text comes back after the agent has asked to index it. Search and get must agree."""

    def run(**caller):
        with suppress(CtxtopError):
            call("index", caller, path=str(payroll))
        found = call("search", caller, query="walrus")
        try:
            fetched = call("get", caller, address="x/private/pay roll.log")
        except CtxtopError:
            fetched = ""
        assert (SALARY in found) == (SALARY in fetched) == ("pay roll" in found)
        return SALARY in found

    return run


@pytest.mark.parametrize("kind", ["deny", "ask"])
@pytest.mark.parametrize(
    "rule",
    [
        *(
            "Read",
            "*",
            "Read(*)",
            "Read(*.log)",
            "Read(./pay roll.log)",
            "Read(PAY ROLL.LOG)",
            "Read(private)",
        ),
        *("Read(private/**)", "Read(/x/private/**)", "Read(./x/**/*.log)", "Read(/{project}/x/**)"),
        *("Read(//**/*.log)", "Read(/x/private/)", "Read(x//private/*)", "Read(../shop/x/private/*)"),
    ],
)
def test_a_file_under_a_rule_is_withheld(sees, project, permit, kind, rule):
    permit(**{kind: [rule.format(project=project)]})
    assert not sees()


@pytest.mark.parametrize(
    "rule", ["Read(/*.log)", "Read(*.csv)", "Edit(*.log)", "Read(~/x/**)", "Bash(cat *)"]
)
def test_other_rules_withhold_nothing(sees, permit, rule):
    permit(deny=[rule])
    assert sees()


@pytest.mark.parametrize("pattern", ["caf?.log", "caf[éè].log", "caf[!a].log", "café.log ", "[x", "x\\"])
def test_a_rule_matches_characters_and_a_malformed_one_covers_everything(project, permit, pattern):
    permit(deny=[f"Read({pattern})"])
    assert Access(project, Caller(cwd=str(project))).ban(project / "café.log")


def test_rules_count_from_every_settings_file_and_for_every_client(sees, project, home, permit):
    for file in (home / ".claude/settings.json", project / ".claude/settings.local.json"):
        permit(file, deny=["Read(*.log)"])
        assert not sees()
        assert not sees(agent="")
        file.unlink()
    assert sees()


@pytest.mark.parametrize(
    "options",
    [
        ["--disallowedTools", "Read(./x/**)"],
        ["--disallowedTools=Edit,Read(**/pay roll.log)", "-p", "go"],
        ["-p", "go", "--disallowed-tools", "Bash(git *) Edit", "Read"],
        ["--settings", '{"permissions": {"ask": ["Read(./x/**)"]}}'],
        ["--settings", '{"sandbox": {"filesystem": {"denyRead": ["./x"]}}}'],
        ["--settings=strict.json"],
        ["--settings", "deleted.json"],
        ["--tools", "Edit,Write"],
        ["--tools", ""],
    ],
)
def test_rules_on_the_command_line_count(sees, launch, project, permit, options):
    permit(project / "strict.json", deny=["Read(*.log)"])
    launch(*options)
    assert not sees()


def test_harmless_options_withhold_nothing(sees, launch):
    launch("--disallowedTools", "Bash", "-p", "Read", "--tools", "Read", "Edit", "--settings", "{}")
    assert sees()


def test_a_model_with_no_read_tool_gets_no_files(sees):
    assert not sees(reads_files=False)


def test_a_worktree_is_under_its_main_checkouts_local_settings(project, tmp_path, permit, monkeypatch):
    worktree = tmp_path / "worktree"
    for words in (["init"], ["commit", "--allow-empty", "-m", "Start"], ["worktree", "add", worktree]):
        identity = ["-c", "user.name=dev", "-c", "user.email=dev@example.com"]
        subprocess.run(["git", *identity, *words], cwd=project, check=True, capture_output=True)
    caller = Caller(agent="claude-code", cwd=str(worktree))
    assert not Access(worktree, caller).refusal(worktree / "pay.log")
    permit(project / ".claude/settings.local.json", deny=["Read(*.log)"])
    assert "deny rule" in Access(worktree, caller).refusal(worktree / "pay.log")


def test_a_session_that_reads_only_in_its_working_folders_indexes_only_there(
    sees, project, home, permit, launch, monkeypatch
):
    (project / "app").mkdir()
    monkeypatch.chdir(project / "app")
    permit(home / ".claude/settings.json", blockReadsOutsideWorkingDirectories=True)
    launch()
    assert not sees()
    launch("--add-dir", "../x")
    assert sees()


def test_broken_settings_withhold_every_file(sees, call, payroll, project, permit):
    permit()
    (project / ".claude/settings.json").write_text('{"permissions": {"deny": ["Read(*.log)"')
    assert not sees()
    with pytest.raises(CtxtopError, match=r"settings\.json"):
        call("index", path=str(payroll))


@pytest.mark.parametrize(
    ("agent", "file", "text"),
    [
        (
            "codex",
            "~/.codex/config.toml",
            '[permissions.a.filesystem.":workspace_roots"]\n"**/*.log" = "deny"',
        ),
        ("gemini", ".geminiignore", "private/\n"),
        ("gemini", "~/.gemini/policies/a.toml", '[[rule]]\ntoolName = "read_file"\ndecision = "deny"'),
        ("qwen", ".aiignore", "private/\n"),
        (
            "opencode",
            ".opencode/agents/build.md",
            '---\r\ndescription: Builds: all\r\npermission:\r\n  read:\r\n    "*.log": deny\r\n---\r\nBuild.',
        ),
        ("cline", ".clineignore", "*.log\r\n"),
        ("qwen", ".qwen/settings.json", '{"permissions": {"deny": ["ReadFile(./x/**)"]}}'),
        ("opencode", "opencode.jsonc", '{"permission": {"read": {"x/*.log": "deny",}}}'),
        ("opencode", "opencode.json", '{"permission": {"read": {"*": "allow", "*/private/*": "ask"}}}'),
    ],
)
def test_each_agent_is_held_to_its_own_rules(sees, project, home, monkeypatch, agent, file, text):
    assert sees(agent=agent)
    path = home / file[2:] if file.startswith("~") else project / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    assert not sees(agent=agent)
    assert sees()


def test_geminis_custom_ignore_files_count(sees, project):
    (project / ".gemini").mkdir()
    (project / "hidden.list").write_text("private/\n")
    filtering = {"fileFiltering": {"customIgnoreFilePaths": ["hidden.list"]}}
    (project / ".gemini/settings.json").write_text(json.dumps({"context": filtering}))
    assert not sees(agent="gemini")
    assert sees()


@pytest.mark.parametrize(("rule", "is_seen"), [("read(*.log)", False), ("view", False), ("shell(cat)", True)])
def test_copilots_rules_are_on_its_command_line(sees, monkeypatch, rule, is_seen):
    line = CommandLine(("copilot", "--deny-tool", rule))
    monkeypatch.setattr("ctxtop.core.agents.copilot.install.agent_command_line", lambda *_: line)
    assert sees(agent="copilot") == is_seen


def test_a_kept_result_goes_back_only_to_its_session(read, log, call):
    address = read(log).split()[2].rstrip(":")
    assert "88421" in call("get", address=f"{address}:351")
    for other in ("two", "one/sub", ""):
        assert "88421" not in call("search", {"session": other}, query="checkout_failed")
        with pytest.raises(CtxtopError, match="No source"):
            call("get", {"session": other}, address=f"{address}:351")


def test_a_session_resumed_under_a_new_rule_loses_what_was_kept(read, shell, log, call, launch):
    assert read(log)
    assert shell("sort acc*.log", log.read_text() + "\nsorted")
    launch("--disallowedTools", "Read(./access.log)")
    assert "88421" not in call("search", query="checkout_failed")


def test_a_refresh_brings_in_no_credential_file_and_follows_no_new_link(ctxtop, call, project):
    (project / "logs").mkdir()
    (project / "logs/a.log").write_text("start")
    (project / "secret.txt").write_text("walrus 1111")
    ctxtop("index", "logs", "--share")
    (project / "logs/secrets.txt").write_text("walrus 2222")
    (project / "logs/new.log").write_text("walrus 3333")
    (project / "logs/a.log").unlink()
    (project / "logs/a.log").symlink_to(project / "secret.txt")
    found = call("search", query="walrus")
    assert "3333" in found
    assert not any(word in found for word in ("1111", "2222", "secret"))


def test_index_reads_only_inside_the_project(project, call, ctxtop):
    outside = project.parent / "outside.txt"
    outside.write_text("walrus")
    (project / "link.txt").symlink_to(outside)
    (project / "up").symlink_to(project.parent)
    for path in (str(outside), "../outside.txt", "link.txt", "up/outside.txt", "..", "~"):
        with pytest.raises(CtxtopError, match="outside the project"):
            call("index", path=path)
    assert ctxtop("search", "walrus").code == 1


def test_index_stores_no_forbidden_file_by_name_link_or_folder(log, project, permit, call, ctxtop):
    permit(deny=["Read(payroll.csv)", "Read(.c*)"])
    (project / ".ctxtopignore").write_text("diary.txt")
    for name in ("payroll.csv", ".env", "diary.txt"):
        (project / name).write_text("walrus")
    (project / "link.csv").symlink_to("payroll.csv")
    reasons = {
        "payroll.csv": "deny rule",
        "link.csv": "deny rule",
        ".env": "credential",
        "diary.txt": "ignore",
    }
    for name, reason in reasons.items():
        with pytest.raises(CtxtopError, match=reason):
            call("index", path=name)
    with pytest.raises(CtxtopError, match="one file at a time"):
        call("index", path=".")
    assert "access.log" in call("index", path="access.log")
    assert ctxtop("search", "walrus", "--source", "access.log").code == 1


@pytest.fixture
def compacted(project, tmp_path):
    """A session whose results have left its window."""
    (project / ".env").touch()
    (project / "payroll.csv").touch()
    session = Claude(cwd=project)
    session.user("Look around")
    session.run("tail -v .e*", "quokka lives in a private file")
    session.run("sort payroll.csv", "heron earns plenty")
    session.run("env", "OTTER=1\nDB_PASSWORD=tr0ub4dor-x81\n")
    session.run(
        "make test | grep -v process.env",
        "".join(f"line {number}\n" for number in range(3000)) + "zebra failed",
    )
    session.compact("Looked around", 6000)
    session.reply("Done")
    return {"transcript": str(session.write(tmp_path / "one.jsonl"))}


def test_dropped_output_comes_back_to_its_session_alone(call, compacted):
    found = call("search", compacted, query="zebra")
    address = re.search(r"transcript@\w+", found)[0]
    assert "zebra failed" in found
    first = call("get", compacted, address=address)
    assert ("line 0\n" in first, "zebra" in first) == (True, False)
    assert "line 1500" in call("get", compacted, address=first.rpartition(" ")[2])
    assert "zebra failed" not in call("search", query="zebra")
    with pytest.raises(CtxtopError):
        call("get", address=address)


def test_dropped_output_is_held_to_todays_rules_and_masked(call, compacted, launch):
    assert "private file" not in call("search", compacted, query="quokka")
    found = call("search", compacted, query="OTTER")
    address = re.search(r"transcript@\w+", found)[0]
    texts = (
        found,
        call("get", compacted, address=address),
        call("get", compacted, address=f"{address}:b22-33"),
    )
    assert ("DB_PASSWORD" in texts[1], any("ub4dor" in text for text in texts)) == (True, False)
    assert "earns plenty" in call("search", compacted, query="heron")
    launch("--disallowedTools", "Read(payroll.csv)")
    assert "earns plenty" not in call("search", compacted, query="heron")


def test_an_agents_shell_has_its_sessions_view(ctxtop, read, log, payroll, home, permit, monkeypatch):
    read(log)
    permit(deny=["Read(x)"])
    monkeypatch.setattr(permissions, "agent_command_line", lambda *_: None)  # As in a sandbox.
    (home / ".claude/projects/shop").mkdir(parents=True)
    for session, has_own in (("one", True), ("two", False)):
        (home / f".claude/projects/shop/{session}.jsonl").touch()
        monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", session)
        assert ("88421" in ctxtop("search", "checkout_failed").out) == has_own
        assert SALARY not in ctxtop("search", "walrus").out
    assert ctxtop("index", "access.log").code == 0
    assert "88421" in ctxtop("search", "checkout_failed").out
