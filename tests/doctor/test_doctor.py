import json
import os

import pytest

from ctxtop.core.integrations import doctor as stores
from ctxtop.core.search.context_mode.locate import project_keys
from ctxtop.core.search.store.store import Store
from tests.builders import Claude


@pytest.fixture
def doctor(ctxtop):
    def run():
        result = ctxtop("doctor", "--json")
        checks = {check["name"]: check for check in result.json["checks"]}
        failed = {name for name, check in checks.items() if check["status"] == "failed"}
        assert result.code == bool(failed)
        assert all(checks[name]["remedy"] for name in failed)
        return checks, failed

    return run


def set_hook(file, command, events=("PreToolUse", "PostToolUse", "PreCompact", "SessionStart"), **more):
    file.parent.mkdir(parents=True, exist_ok=True)
    group = [{"hooks": [{"type": "command", "command": f"{command} hook"}]}]
    file.write_text(json.dumps({"hooks": dict.fromkeys(events, group), **more}))


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_a_new_machine_is_well_and_stays_untouched(doctor, home, ctxtop):
    checks, failed = doctor()
    assert not failed
    assert (checks["Round trip"]["status"], checks["Read hook"]["status"]) == ("ok", "absent")
    assert "All is well" in ctxtop("doctor").out
    assert os.listdir(home) == []


def test_what_install_wrote_is_run(doctor, ctxtop, home):
    ctxtop("install", "--yes")
    checks, _ = doctor()
    names = ("Read hook", "Compaction hook", "MCP server", "Status line")
    assert [checks[name]["status"] for name in names] == ["ok"] * 4
    assert not (home / "ctxtop").exists()


@pytest.mark.parametrize("body", [None, "exit 0", "exit 3"])
def test_a_hook_that_is_gone_idle_or_crashing_fails(doctor, home, body):
    program = home / "bin/ctxtop"
    program.parent.mkdir()
    set_hook(home / ".claude/settings.json", script(program, body) if body else program)
    assert doctor()[1] == {"Read hook", "Compaction hook"}


def test_a_dead_server_fails(doctor, home):
    (home / "bin").mkdir()
    server = {"command": str(script(home / "bin/ctxtop", "exit 1")), "args": ["mcp"]}
    (home / ".claude.json").write_text(json.dumps({"mcpServers": {"ctxtop": server}}))
    assert doctor()[1] == {"MCP server"}


def test_a_repository_cannot_make_doctor_run_its_program(project, doctor):
    program = script(project / "ctxtop", f"touch {project}/ran")
    set_hook(project / ".claude/settings.json", program, disableAllHooks=True)
    statuses = {name: check["status"] for name, check in doctor()[0].items()}
    assert (statuses["Hooks"], statuses["Read hook"]) == ("failed", "warning")
    assert not (project / "ran").exists()


def test_each_broken_file_is_named_and_left_alone(doctor, home, project):
    broken = [
        Store.of(project).path,
        home / ".claude/settings.json",
        home / f".claude/context-mode/content/{project_keys(project)[0]}.db",
        home / ".claude/projects/shop/new.jsonl",
    ]
    for path in broken:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"garbage " * 100)
    assert doctor()[1] == {"Index", "Claude Code settings", "context-mode (Claude Code)", "Claude Code"}
    assert {path.read_bytes() for path in broken} == {b"garbage " * 100}

    session = Claude()
    session.user("Hello")
    session.reply("Hello")
    os.utime(session.write(broken[-1].with_name("old.jsonl")), (1, 1))
    check = doctor()[0]["Claude Code"]
    assert check["status"] == "warning"
    assert "old.jsonl (1 call" in check["detail"]


def test_the_round_trip_can_fail(doctor, monkeypatch):
    monkeypatch.setattr(stores, "index_paths", lambda *_, **__: None)
    assert doctor()[1] == {"Round trip"}


def test_an_install_by_the_first_release_is_to_be_made_again(doctor, home):
    set_hook(home / ".claude/settings.json", "ctxtop", events=("PreToolUse", "PreCompact"))
    checks, _ = doctor()
    for name in ("Read hook", "Compaction hook"):
        assert (checks[name]["status"], checks[name]["remedy"]) == ("warning", "Run `ctxtop install` again.")


def test_a_session_store_that_cannot_be_read_fails(doctor, home):
    database = home / ".local/share/opencode/opencode.db"
    database.parent.mkdir(parents=True)
    database.write_bytes(b"garbage " * 100)
    checks, failed = doctor()
    assert failed == {"OpenCode"}
    assert str(database) in checks["OpenCode"]["detail"]
