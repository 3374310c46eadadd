import json
import os
import tempfile
import threading
import tomllib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxtop.core.agents.settings.reading import parse_settings
from ctxtop.core.api.install import install, uninstall
from ctxtop.core.base.credential_files import is_credential_file
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.install import change as edits

THEIRS = {"matcher": "Read", "hooks": [{"type": "command", "command": "lint | ctxtop hook"}]}
ALLOWED = ["mcp__ctxtop__search", "mcp__ctxtop__get"]
LINE = {"type": "command", "command": "my-line", "padding": 1}


@pytest.fixture
def file(home):
    (home / ".claude").mkdir()
    return home / ".claude/settings.json"


def load(path):
    return json.loads(path.read_bytes())


def test_install_adds_three_parts_once_and_uninstall_leaves_no_settings(ctxtop, home, file):
    assert ctxtop("install", "--yes").code == 0
    assert set(load(file)["hooks"]) == {"PreToolUse", "PostToolUse", "PreCompact", "SessionStart"}
    assert load(file)["permissions"] == {"allow": ALLOWED}
    assert load(file)["statusLine"]["command"].endswith("ctxtop status")
    assert load(home / ".claude.json")["mcpServers"]["ctxtop"]["args"][-1] == "mcp"
    assert ctxtop("install", "--yes", "--json").json["changes"] == []
    assert ctxtop("uninstall", "--yes").code == 0
    assert not file.exists()
    assert not (home / ".claude.json").exists()


@pytest.mark.parametrize(
    "before",
    [
        b"",
        b"{}",
        b'{"hooks":{"PreCompact":[]},"a":1.50}',
        b'\xef\xbb\xbf{\r\n\t"caf\xc3\xa9": "\\ud800"\r\n}',
    ],
)
def test_the_very_bytes_come_back(ctxtop, file, before):
    file.write_bytes(before)
    file.chmod(0o640)
    backups = ctxtop("install", "--yes", "--json").json["backups"]
    assert [Path(backup).read_bytes() for backup in backups] == [before]
    assert all(map(is_credential_file, backups))
    ctxtop("uninstall", "--yes")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (before, 0o640)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
groups = st.lists(st.just(THEIRS) | values, max_size=2)
rules = st.fixed_dictionaries(
    {}, optional={"allow": st.lists(st.sampled_from([*ALLOWED, "Bash"]), unique=True)}
)
hooks = st.fixed_dictionaries({}, optional=dict.fromkeys(("PreToolUse", "PreCompact", "Stop"), groups))


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.fixed_dictionaries(
        {}, optional={"hooks": hooks, "permissions": rules, "statusLine": st.just(LINE), "x": values}
    ),
    st.booleans(),
)
def test_uninstall_undoes_install_and_keeps_later_changes(monkeypatch, before, replace):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", folder)
        file = Path(folder, "settings.json")
        file.write_text(json.dumps(before))
        install(replace_status_line=replace)
        assert Path(folder, ".claude.json").exists()
        file.write_text(json.dumps({**load(file), "model": "later"}))
        uninstall()
        assert load(file) == {**before, "model": "later"}


def test_a_status_line_is_replaced_only_when_asked(ctxtop, file):
    file.write_text(json.dumps({"statusLine": LINE}))
    assert "--replace-status-line" in ctxtop("install", "--yes").out
    assert load(file)["statusLine"] == LINE
    ctxtop("install", "--yes", "--replace-status-line")
    assert load(file)["statusLine"] != LINE
    ctxtop("uninstall", "--yes", "--only", "status")
    assert load(file)["statusLine"] == LINE
    assert "hooks" in load(file)


@pytest.mark.parametrize("name", [".claude/settings.json", ".claude.json"])
@pytest.mark.parametrize(
    "broken", [b'{"a": 1,}', b"// note\n{}", b"[]", b"\xff\xfe{\0}\0", b"[" * 100_000], ids=range(5)
)
@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_unparsable_settings_are_refused_and_nothing_is_written(ctxtop, home, file, name, broken, command):
    (home / name).write_bytes(broken)
    result = ctxtop(command, "--yes")
    assert result.code == 2
    assert name in result.err
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == {home / name: broken}


def test_settings_of_another_shape_are_refused(ctxtop, file):
    file.write_text('{"hooks": []}')
    assert "hooks is not an object" in ctxtop("install", "--yes").err


def test_nothing_changes_unconfirmed_and_the_preview_shows_no_other_value(ctxtop, home, file):
    state = '{"primaryApiKey": "walrus", "mcpServers": {"a": {"env": {"KEY": "walrus"}}}}'
    (home / ".claude.json").write_text(state)
    for words, code in ((["install"], 2), (["install", "--dry-run"], 0)):
        result = ctxtop(*words)
        assert (result.code, file.exists(), (home / ".claude.json").read_text()) == (code, False, state)
        assert "+ mcpServers.ctxtop" in result.out
        assert "walrus" not in result.out


def test_a_moved_installation_is_repointed_and_a_linked_file_stays_linked(ctxtop, home, file):
    old = {"type": "command", "command": "'/old place/ctxtop' hook", "timeout": 5}
    (home / "dotfile").write_text(json.dumps({"hooks": {"PreToolUse": [{"hooks": [old]}]}}))
    file.symlink_to(home / "dotfile")
    ctxtop("install", "--yes")
    ((hook,),) = (group["hooks"] for group in load(file)["hooks"]["PreToolUse"])
    assert "old place" not in hook["command"]
    assert hook["timeout"] == 5
    assert file.is_symlink()


def test_a_change_made_since_the_plan_is_not_overwritten(file):
    file.write_text('{"a": 1}')
    with pytest.raises(CtxtopError, match="changed just now"):
        edits.apply([edits.FileEdit(file, None, b"{}", [])], backups_beside=True)
    assert load(file) == {"a": 1}


def test_a_failed_second_write_undoes_the_first(file, monkeypatch):
    write = edits.write_atomically

    def full_disk(path, *rest):
        if path.name == ".claude.json":
            raise OSError("full")
        write(path, *rest)

    file.write_text('{"a": 1}')
    monkeypatch.setattr(edits, "write_atomically", full_disk)
    with pytest.raises(OSError, match="full"):
        install()
    assert file.read_text() == '{"a": 1}'


def test_the_allow_rules_are_shown_and_come_only_with_the_hook_and_our_server(ctxtop, home, file):
    assert '+ permissions.allow: "mcp__ctxtop__search"' in ctxtop("install", "--dry-run").out
    install(only=["mcp", "status"])
    assert "permissions" not in load(file)
    for part in ("hook", "mcp"):
        install(only=["hook", part])
        assert load(file)["permissions"]["allow"] == ALLOWED
        uninstall(only=[part])
        assert "permissions" not in load(file)
    (home / ".claude.json").write_text('{"mcpServers": {"ctxtop": {"command": "node", "args": ["a.js"]}}}')
    assert "another MCP server" in ctxtop("install", "--yes").out
    assert "permissions" not in load(file)


def test_an_install_by_the_first_release_is_upgraded_and_then_removed(ctxtop, file):
    before = b'{ "model":"opus" }'
    file.with_name("settings.json.ctxtop-backup-1").write_bytes(before)
    ours = [{"type": "command", "command": "/old/bin/ctxtop hook", "timeout": 60}]
    old = {
        "PreToolUse": [{"matcher": "Read|mcp__ctxtop__search|mcp__ctxtop__get", "hooks": ours}],
        "PreCompact": [{"matcher": "", "hooks": ours}],
    }
    file.write_text(json.dumps({"model": "opus", "hooks": old}))
    install()
    assert [len(groups) for groups in load(file)["hooks"].values()] == [1, 1, 1, 1]
    assert "Read" not in load(file)["hooks"]["PreToolUse"][0]["matcher"]
    uninstall()
    assert file.read_bytes() == before


def test_install_waits_for_claude_codes_lock_and_breaks_a_dead_one(home):
    state, lock = home / ".claude.json", home / ".claude.json.lock"
    lock.mkdir()
    writer = threading.Timer(0.3, lambda: (state.write_text('{"theirs": 1}'), lock.rmdir()))
    writer.start()
    install()
    writer.join()
    assert set(load(state)) == {"theirs", "mcpServers"}
    lock.mkdir()
    os.utime(lock, (1, 1))
    uninstall()
    assert (load(state), lock.exists()) == ({"theirs": 1}, False)


OTHERS = {
    ".codex/config.toml": b'# Mine.\r\nmodel = "a"  # Fast.\r\n\r\n[mcp_servers.db]\r\ncommand = "db"\r\n',
    ".pi/agent/mcp.json": b'{"mcpServers":{}}',
    ".copilot/mcp-config.json": b"",
    ".cline/data/settings/cline_mcp_settings.json": b'{\n\t"mcpServers": {}\n}',
    ".gemini/settings.json": b'{\n  // Mine.\n  "theme": "a // b" /* Dark. */\n}\n',
    ".config/opencode/opencode.jsonc": b'// Mine.\n{"mcp": {"db": {"command": ["db"]},},}',
}


@pytest.fixture
def others(home):
    for name, data in OTHERS.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_bytes(data)
    return {home / name: data for name, data in OTHERS.items()}


def files_in(home):
    paths = (path for path in home.rglob("*") if path.is_file() and "ctxtop-backup" not in path.name)
    return {path: path.read_bytes() for path in paths}


def test_every_agent_that_is_present_gets_the_server_and_then_its_bytes_back(ctxtop, home, others):
    assert ctxtop("install", "--yes").code == 0
    for path, before in others.items():
        after = path.read_bytes()
        assert "ctxtop" in json.dumps(parse_settings(after, path))
        assert (b"Mine." in after) == (b"Mine." in before)
    assert tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]["db"] == {"command": "db"}
    assert "--agent codex" in (home / ".codex/hooks.json").read_text()
    assert '"--agent", "pi"]' in (home / ".pi/agent/extensions/ctxtop.js").read_text()
    assert not (home / ".qwen").exists()
    assert install().changes == []
    assert ctxtop("uninstall", "--yes").code == 0
    assert files_in(home) == others


def test_a_comment_written_since_the_install_outlives_it(home, others):
    install()
    commented = (path for path, data in others.items() if b"Mine." in data)
    comments = {path: b"# Later.\r\n" if path.suffix == ".toml" else b"// Later.\n" for path in commented}
    for path, comment in comments.items():
        path.write_bytes(comment + path.read_bytes())
    uninstall()
    for path, comment in comments.items():
        assert path.read_bytes().strip() == (comment + others[path]).strip()


def test_agents_can_be_picked(ctxtop, home, others):
    assert install(agents=["codex"]).agents == ["codex"]
    assert {path.parent.name for path, data in files_in(home).items() if data != others.get(path)} == {
        ".codex"
    }
    assert "There is no agent" in ctxtop("install", "--agent", "clippy").err


def test_the_first_install_says_once_that_large_results_will_be_replaced(ctxtop):
    both = ("--agent", "claude-code", "--agent", "pi")
    assert ctxtop("install", "--yes", *both).out.count("as a short record") == 1
    assert "as a short record" not in ctxtop("install", "--yes", "--auto-compact", *both).out
