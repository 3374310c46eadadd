import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.install import edits
from ctxtop.core.integrations.install.plan import plan_install, plan_uninstall

THEIRS = {"matcher": "Read", "hooks": [{"type": "command", "command": "lint | ctxtop hook"}]}
LINE = {"type": "command", "command": "my-line", "padding": 1}


@pytest.fixture
def file(home):
    (home / ".claude").mkdir()
    return home / ".claude/settings.json"


def load(path):
    return json.loads(path.read_bytes())


def test_install_adds_three_parts_once_and_uninstall_leaves_no_settings(ctxtop, home, file):
    assert ctxtop("install", "--yes").code == 0
    assert set(load(file)["hooks"]) == {"PreToolUse", "PreCompact"}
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
    ctxtop("uninstall", "--yes")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (before, 0o640)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
groups = st.lists(st.just(THEIRS) | values, max_size=2)
hooks = st.fixed_dictionaries({}, optional=dict.fromkeys(("PreToolUse", "PreCompact", "Stop"), groups))


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.fixed_dictionaries({}, optional={"hooks": hooks, "statusLine": st.just(LINE), "x": values}),
    st.booleans(),
)
def test_uninstall_undoes_install_and_keeps_later_changes(monkeypatch, before, replace):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", folder)
        file = Path(folder, "settings.json")
        file.write_text(json.dumps(before))
        edits.apply(plan_install(replace_status_line=replace).edits)
        assert Path(folder, ".claude.json").exists()
        file.write_text(json.dumps({**load(file), "model": "later"}))
        edits.apply(plan_uninstall().edits)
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
    plan = plan_install()
    file.write_text('{"a": 1}')
    with pytest.raises(CtxtopError, match="changed just now"):
        edits.apply(plan.edits)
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
        edits.apply(plan_install().edits)
    assert file.read_text() == '{"a": 1}'
