"""Installing the mod, the extension and Codex's hooks, and the entries that Windows needs."""

import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from ctxtop.core.agents.install import entries
from ctxtop.core.api.install import doctor, install, uninstall
from ctxtop.core.base.paths import data_home

MOD = ".claude/skills/ctxtop/hooks/register.jsx"
EXTENSION = ".pi/agent/extensions/ctxtop.js"


@pytest.fixture(autouse=True)
def agents(home, project):
    for folder in (".claude", ".pi/agent", ".codex"):
        (home / folder).mkdir(parents=True)


def tree(home):
    paths = (path for path in home.rglob("*") if not path.is_relative_to(data_home()))
    return {path: path.is_file() and path.read_bytes() for path in paths}


def load(path):
    return json.loads(path.read_bytes())


def checks(*names):
    found = {check.name: check for check in doctor().checks}
    return [found[name] for name in names]


def compacts_unasked(home):
    (setting,) = {"AUTO_COMPACT = true" in (home / name).read_text() for name in (MOD, EXTENSION)}
    return setting


def test_auto_compact_is_off_until_it_is_turned_on_and_then_outlasts_an_install(ctxtop, home):
    assert "unasked" not in ctxtop("install", "--yes").out
    assert not compacts_unasked(home)
    output = ctxtop("install", "--yes", "--auto-compact").out
    assert (output.count("/ctxtop pause"), "No hook can compact Codex" in output) == (1, True)
    assert install().changes == []
    assert compacts_unasked(home)
    assert all(check.detail.endswith("unasked is on") for check in checks("Mod", "Pi extension"))
    ctxtop("install", "--yes", "--no-auto-compact")
    assert not compacts_unasked(home)
    assert ctxtop("install", "--yes", "--auto-compact", "--only", "mcp").code == 2


def test_uninstall_leaves_no_file_folder_or_backup(home):
    (home / ".claude/settings.json").write_text('{"model": "opus"}')
    (home / ".claude/skills/mine").mkdir(parents=True)
    before = tree(home)
    install()
    install(auto_compact=True)
    assert uninstall().backups == list(data_home().glob("*")) == []
    assert tree(home) == before


def test_the_backups_of_a_file_that_has_changed_since_move_to_the_data_folder(home):
    file = home / ".claude/settings.json"
    file.write_text('{"model": "opus"}')
    before = tree(home)
    install()
    file.write_text(json.dumps(load(file) | {"model": "sonnet"}))
    first, last = map(Path, uninstall().backups)
    assert tree(home) == before | {file: b'{"model": "sonnet"}'}
    assert (load(first), "hooks" in load(last)) == ({"model": "opus"}, True)
    assert first.is_relative_to(data_home()) and first.parent.stat().st_mode & 0o77 == 0


def test_the_backups_that_an_earlier_releases_uninstall_left_move_too(ctxtop, home):
    before = tree(home)
    (home / EXTENSION).parent.mkdir()
    names = (EXTENSION, ".claude.json", ".claude/settings.json", ".codex/hooks.json", ".codex/config.toml")
    for text in ("first", "second"):  # The second has a number that is taken.
        for name in names:
            (home / f"{name}.ctxtop-backup-1").write_text(f"{text} {name}")
        assert ctxtop("uninstall", "--dry-run").out.count("goes to ctxtop's data folder") == len(names)
        ctxtop("uninstall", "--yes")
        assert tree(home) == before
        (home / EXTENSION).parent.mkdir()
    kept = {path.read_text() for path in data_home().rglob("*.ctxtop-backup-*")}
    assert kept == {f"{text} {name}" for text in ("first", "second") for name in names}


def test_a_replaced_status_line_comes_back_without_the_data_folder_and_after_other_parts(home, monkeypatch):
    file = home / ".claude/settings.json"
    file.write_text(before := '{"statusLine": {"command": "mine"}}')
    install(replace_status_line=True)
    monkeypatch.setenv("CTXTOP_HOME", str(home / "another"))
    uninstall(only=["mcp"])
    uninstall()
    assert file.read_text() == before


def test_nothing_comes_back_from_settings_that_the_person_deleted(home):
    file = home / ".claude/settings.json"
    file.write_text('{"statusLine": {"command": "mine"}}')
    install()
    file.write_text(json.dumps(load(file) | {"model": "sonnet"}))
    kept = len(uninstall().backups)
    file.unlink()
    install()
    uninstall()
    assert not file.exists()
    assert len(list(data_home().rglob("*.ctxtop-backup-*"))) == kept


def test_what_the_agents_noted_of_ctxtop_goes_too(home):
    theirs = {"hooks": [{"type": "command", "command": "notify"}]}
    hooks, config, state = home / ".codex/hooks.json", home / ".codex/config.toml", home / ".claude.json"
    hooks.write_text(json.dumps({"hooks": {"Stop": [theirs]}}))
    install()
    with config.open("a") as file:
        for place in ("stop:0:0", "stop:1:0", "session_start:0:0"):
            file.write(f'[hooks.state."{hooks}:{place}"]\ntrusted_hash = "{place}"\n')
    state.write_text(json.dumps(load(state) | {"pluginUsage": {"ctxtop@skills-dir": {}, "other": {}}}))
    uninstall()
    assert config.read_text().strip() == f'[hooks.state."{hooks}:stop:0:0"]\ntrusted_hash = "stop:0:0"'
    assert load(state) == {"pluginUsage": {"other": {}}}


@pytest.mark.parametrize("trusted", [["0:0", "1:0", "2:0"], ["2:0"], ["0:0", "2:0"]])
def test_a_later_hook_of_the_persons_stays_trusted_by_codex(home, trusted):
    hooks = home / ".codex/hooks.json"
    config = home / ".codex/config.toml"
    install()
    found = load(hooks)
    found["hooks"]["Stop"] += [{"hooks": [{"type": "command", "command": name}]} for name in ("lint", "ring")]
    hooks.write_text(json.dumps(found))
    with config.open("a") as file:
        for place in trusted:
            file.write(f'[hooks.state."{hooks}:stop:{place}"]\ntrusted_hash = "was {place}"\n')
    uninstall()
    moves = {"1:0": "0:0", "2:0": "1:0"}
    assert tomllib.loads(config.read_text())["hooks"]["state"] == {
        f"{hooks}:stop:{new}": {"trusted_hash": f"was {old}"} for old, new in moves.items() if old in trusted
    }


@pytest.mark.parametrize("name", [MOD, ".claude/skills/ctxtop/.claude-plugin/plugin.json"])
def test_another_plugin_of_our_name_stays(home, name):
    (home / name).parent.mkdir(parents=True)
    (home / name).write_text("{}")
    before = tree(home / ".claude/skills")
    assert any("is not ctxtop's" in note for note in install().notes)
    uninstall()
    assert tree(home / ".claude/skills") == before


def test_an_earlier_releases_entries_are_named_by_doctor_and_upgraded(home):
    (home / EXTENSION).parent.mkdir()
    (home / EXTENSION).write_text("// ctxtop's extension for Pi. `ctxtop install` writes this file.\n")
    old = {"matcher": "compact", "hooks": [entries.shell_entry("hook", "--agent", "codex") | {"timeout": 60}]}
    (home / ".codex/hooks.json").write_text(json.dumps({"hooks": {"SessionStart": [old]}}))
    names = ("Mod", "Pi extension", "Codex hook")
    assert [check.status for check in checks(*names)] == ["absent", "warning", "warning"]
    assert any("trust it" in note for note in install().notes)
    assert [check.status for check in checks(*names)] == ["ok"] * 3
    assert not any("trust it" in note for note in install().notes)


@pytest.mark.parametrize("name", [".claude/settings.json", ".codex/hooks.json"])
def test_an_upgrade_shortens_the_wait_for_a_hung_hook_unless_the_person_chose_it(home, name):
    def hooks(found):
        return [hook for groups in found["hooks"].values() for group in groups for hook in group["hooks"]]

    install()
    installed = load(home / name)
    assert max(hook["timeout"] for hook in hooks(installed)) == 10
    for seconds in (60, 30):
        edited = load(home / name)
        for hook in hooks(edited):
            hook["timeout"] = seconds
        (home / name).write_text(json.dumps(edited))
        install()
        assert load(home / name) == (installed if seconds == 60 else edited)


# Windows.

AWKWARD_FOLDERS = ["Ana Silva", "José", "O'Brien", "R&D (old)", "pay$day"]


@pytest.fixture
def on_windows(monkeypatch):
    def place_program(path):
        monkeypatch.setattr(entries, "_IS_WINDOWS", True)
        monkeypatch.setattr(entries, "own_command", lambda *arguments: [path, *arguments])

    return place_program


@pytest.mark.parametrize(
    ("folder", "written"), [("Ana Silva", '"Ana Silva"'), ("José", "José"), ("R&D (old)", '"R&D (old)"')]
)
def test_each_agent_gets_the_notation_that_runs_on_windows(home, on_windows, folder, written):
    before = tree(home)
    program = f"C:/Users/{folder}/bin/ctxtop.exe"
    on_windows(program)
    install()
    claude = load(home / ".claude/settings.json")
    (hook,) = claude["hooks"]["PreCompact"][0]["hooks"]
    assert (hook["command"], hook["args"]) == (program, ["hook"])
    assert claude["statusLine"]["command"] == f"C:/Users/{written}/bin/ctxtop.exe status"
    (hook,) = load(home / ".codex/hooks.json")["hooks"]["Stop"][0]["hooks"]
    assert hook["commandWindows"] == rf"C:\Users\{written}\bin\ctxtop.exe hook --agent codex"
    assert install().changes == []
    uninstall()
    assert tree(home) == before


def test_a_line_that_an_earlier_release_quoted_for_posix_is_mended(home, on_windows):
    program = "C:/Users/Ana Silva/bin/ctxtop.exe"
    on_windows(program)
    old_line = {"type": "command", "command": f"'{program}' status --format fill"}
    old_hooks = {
        "PreCompact": [{"matcher": "", "hooks": [{"type": "command", "command": f"'{program}' hook"}]}]
    }
    (home / ".claude/settings.json").write_text(json.dumps({"statusLine": old_line, "hooks": old_hooks}))
    install()
    claude = load(home / ".claude/settings.json")
    assert claude["statusLine"]["command"] == 'C:/Users/"Ana Silva"/bin/ctxtop.exe status --format fill'
    assert [group["hooks"][0]["args"] for group in claude["hooks"]["PreCompact"]] == [["hook"]]


@pytest.mark.skipif(os.name != "posix", reason="The stand-in program is a shell script")
@pytest.mark.parametrize("shell", [["bash", "-c"], ["pwsh", "-NoProfile", "-Command"]], ids=["bash", "pwsh"])
@pytest.mark.parametrize("folder", AWKWARD_FOLDERS)
def test_the_line_for_windows_runs_in_real_shells(tmp_path, on_windows, shell, folder):
    if not shutil.which(shell[0]):
        pytest.skip(f"{shell[0]} is not on PATH")
    program = Path(tmp_path, folder, "ctxtop")
    program.parent.mkdir()
    program.write_text('#!/bin/sh\necho "$1"; cat\n')
    program.chmod(0o755)
    on_windows(str(program))
    line = entries.shell_entry("status")["command"]
    done = subprocess.run([*shell, line], input="event", capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["status", "event"]
