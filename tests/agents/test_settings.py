import json

import pytest
from msgspec import Struct

from ctxtop.core.agents.agent import folders_in
from ctxtop.core.agents.claude_code import settings as claude
from ctxtop.core.agents.settings.reading import parse_settings, settings_in
from ctxtop.core.base.errors import CtxtopError


class Inner(Struct):
    size: int = 0
    enabled: bool = True


class Outer(Struct):
    name: str = ""
    models: dict[str, Inner] = {}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comments_and_trailing_commas_lose_nothing(tmp_path, encoding):
    path = tmp_path / "settings.json"
    path.write_text('{ // mine\r\n "name": "http://x", /* a */ "models": {"a": {"size": 5.0,},},}', encoding)
    assert settings_in(path, Outer) == Outer("http://x", {"a": Inner(5)})


def test_a_wrong_value_costs_only_itself(tmp_path):
    path = tmp_path / "settings.json"
    path.write_text('{"name": 3, "models": {"a": {"size": "big", "enabled": false}, "b": []}}')
    assert settings_in(path, Outer) == Outer("", {"a": Inner(0, False)})


def test_toml_and_later_edits_are_read(tmp_path):
    path = tmp_path / "config.toml"
    assert settings_in(path, Outer) == Outer()
    path.write_text('name = "x"\n[models.a]\nsize = 7\n')
    assert settings_in(path, Outer) == Outer("x", {"a": Inner(7)})


def test_a_broken_file_names_its_line(tmp_path):
    with pytest.raises(CtxtopError, match="line 2"):
        parse_settings(b'{"a": 1,\n"b" 2}', tmp_path / "settings.json")


def test_claude_code_settings_in_order(tmp_path, home, monkeypatch):
    files = [
        claude.user_settings(),
        *claude.project_settings(tmp_path),
        claude.user_settings().with_name("remote-settings.json"),
    ]
    monkeypatch.setenv("SIZE", "outside")
    assert claude.ClaudeCodeSettings(tmp_path).variable("SIZE") == "outside"
    for place, path in enumerate(files):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"env": {"SIZE": place}}))
        assert claude.ClaudeCodeSettings(tmp_path).variable("SIZE") == str(place)


def test_a_variable_may_list_several_folders(tmp_path, home, monkeypatch):
    assert folders_in("AGENT_HOME", ".agent") == [home / ".agent"]
    monkeypatch.setenv("AGENT_HOME", f"~/work, {tmp_path}")
    assert folders_in("AGENT_HOME", ".agent") == [home / "work", tmp_path]
    (tmp_path / "a,b").mkdir()
    monkeypatch.setenv("AGENT_HOME", str(tmp_path / "a,b"))
    assert folders_in("AGENT_HOME") == [tmp_path / "a,b"]


@pytest.mark.parametrize(
    ("start", "local_folders"),
    [
        ("repo", ["repo"]),
        ("repo/a/b", ["repo/a/b", "repo"]),
        ("worktree", ["worktree", "repo"]),
        ("worktree/a", ["worktree/a", "repo"]),
        ("repo/submodule/a", ["repo/submodule/a", "repo/submodule"]),
        ("plain/a", ["plain/a"]),
        ("dotfiles/a", ["dotfiles/a"]),
    ],
)
def test_claude_code_finds_local_settings_at_the_repositorys_root(
    tmp_path, monkeypatch, start, local_folders
):
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path / "dotfiles")
    for folder in ("repo/.git", "repo/submodule", "worktree", "dotfiles/.git"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "worktree/.git").write_text(f"gitdir: {tmp_path}/repo/.git/worktrees/worktree\n")
    (tmp_path / "repo/submodule/.git").write_text("gitdir: ../.git/modules/submodule\n")
    assert claude.project_settings(tmp_path / start) == [
        tmp_path / start / ".claude/settings.json",
        *(tmp_path / folder / ".claude/settings.local.json" for folder in local_folders),
    ]
