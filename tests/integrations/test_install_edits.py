"""Whatever the person does to a settings file, `install` and `uninstall` change only ctxtop's entries."""

import codecs
import json
import os
import random
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxtop.core.agents.settings.reading import parse_settings
from ctxtop.core.api.install import install, uninstall
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.install.layouts import changes, rewritten, same

# The person's lines are those with `mine`. None is the last of its container, so any can move or go.
CLAUDE = """{
    "mine1" : 1.50,
    "permissions": {
        "allow": [
            "Bash(mine2)",
            "Bash(mine3)",
            "Read"
        ]
    },
    "hooks": {
        "PreCompact": [
            { "matcher": "mine4", "hooks": [{"type": "command", "command": "ctxtop hook | tee"}] },
            { "hooks": [] }
        ]
    },
    "mine5": "caf\\u00e9 }",
    "env": {"A":"1"}
}"""
OPENCODE = """// Settings.
{
\t"mine1": "a // b", // Why.
\t"permission": {
\t\t"mine2": "allow",
\t\t"mine3": "deny",
\t\t"*": "ask",
\t},
\t"mcp": {
\t\t"mine4": {"command": ["db"]}, /* } */
\t\t"last": {"command": ["x"]} // Keep.
\t}
}
"""
CODEX = '''mine1 = "a # b"  # Why.
mine2 = [1,2]
prompt = """
[mcp_servers.ctxtop]
"""

[mcp_servers.db]
mine3 = 'c:\\'
command = "db"

# Profiles.
[profiles."a.b"]
mine4 = 1.50
'''
FILES = {
    "claude-code": (".claude/settings.json", CLAUDE),
    "opencode": (".config/opencode/opencode.jsonc", OPENCODE),
    "codex": (".codex/config.toml", CODEX),
}
SAVED_AS = {"plain": (b"", "\n"), "windows": (codecs.BOM_UTF8, "\r\n")}


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def encoded(text, saved_as):
    mark, newline = SAVED_AS[saved_as]
    return mark + text.replace("\n", newline).encode()


def edited(text, agent, seed):
    """The same edits for the same seed, with or without ctxtop's entries in the text."""
    chance = random.Random(seed)
    lines = text.split("\n")
    for number in range(10, 10 + chance.randint(1, 3)):
        own = [place for place, line in enumerate(lines) if "mine" in line]
        place = chance.choice(own)
        edit = chance.choice(["copy", "delete", "swap", "indent", "comment", "append"])
        if edit == "copy":
            lines.insert(place, re.sub(r"mine\d+", f"mine{number}", lines[place]))
        elif edit == "delete":
            del lines[place]
        elif edit == "swap" and place + 1 in own:
            lines[place : place + 2] = reversed(lines[place : place + 2])
        elif edit == "comment" and agent != "claude-code":
            lines.insert(place, "# Later." if agent == "codex" else "// Later.")
        elif edit == "append" and agent == "codex":
            lines[-1:] = [chance.choice(["# After.", "\n# Above.\n" + f"[table{number}]\nkey = 1"]), ""]
        else:
            lines[place] = " " + lines[place]
    return "\n".join(lines)


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("agent", FILES)
def test_the_file_ends_as_if_ctxtop_had_never_been_there(home, agent, saved_as):
    name, text = FILES[agent]
    for seed in range(25):
        for backup in home.rglob("*.ctxtop-backup-*"):
            backup.unlink()
        file = put(home / name, encoded(text, saved_as))
        install(agents=[agent])
        installed = file.read_text("utf-8-sig")
        assert file.read_bytes() == encoded(installed, saved_as) != encoded(text, saved_as)
        file.write_bytes(encoded(edited(installed, agent, seed), saved_as))
        uninstall(agents=[agent])
        assert file.read_bytes() == encoded(edited(text, agent, seed), saved_as), seed


@pytest.mark.parametrize(("agent", "mark"), [("opencode", "//"), ("codex", "#")])
def test_a_comment_on_any_line_outlives_the_uninstall(home, agent, mark):
    name, text = FILES[agent]
    file = put(home / name, text.replace('"""\n[mcp_servers.ctxtop]\n"""', "1"))
    before = parse_settings(file.read_bytes(), file)
    install(agents=[agent])
    lines = file.read_text().splitlines()
    file.write_text("".join(f"{line} {mark} <{n}>\n{mark} <{n}>\n" for n, line in enumerate(lines)))
    comments = re.findall(r"<\d+>", file.read_text())
    uninstall(agents=[agent])
    assert re.findall(r"<\d+>", file.read_text()) == comments
    assert parse_settings(file.read_bytes(), file) == before


@pytest.mark.parametrize("layout", [{"indent": 2}, {"indent": "\t", "sort_keys": True}, {}])
def test_a_layout_or_order_given_since_the_install_stays(home, layout):
    file = put(home / ".claude/settings.json", CLAUDE)
    install()
    file.write_text(json.dumps(json.loads(file.read_text()), **layout))
    uninstall()
    assert file.read_text() == json.dumps(json.loads(CLAUDE), **layout)


scalars = st.booleans() | st.integers(0, 2) | st.sampled_from(["", "a", '"}#//', "é\n"])
names = st.sampled_from(["a", "b", "c.d", '"'])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)
documents = st.dictionaries(names, values, max_size=3)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(documents, documents, st.sampled_from([None, 0, 2]))
def test_any_json_can_be_changed_into_any_other(old, new, indent):
    after = rewritten(json.dumps(old, indent=indent).encode(), list(changes(old, new)), Path("a.json"))
    assert same(json.loads(after), new)


@pytest.mark.parametrize(
    "text",
    [
        "",
        'model = "a"',
        "[mcp_servers]\n",
        'mcp_servers.db.command = "db"\n',
        'mcp_servers = { db = { command = "db" } }  # Inline.\n',
        '[mcp_servers]\ndb = { command = "db" }\n[[skills]]\nname = "a"\n[mcp_servers.web]\nurl = "b"\n',
    ],
)
def test_every_way_of_writing_codexs_servers_is_kept(home, text):
    file = put(home / ".codex/config.toml", text)
    install()
    assert tomllib.loads(file.read_text())["mcp_servers"]["ctxtop"]["args"][-1] == "mcp"
    file.write_text("# Later.\n" + file.read_text())
    uninstall()
    assert file.read_text().split() == f"# Later.\n{text}".split()


def test_codex_can_be_left_after_the_persons_last_server_has_gone(home):
    theirs = '[mcp_servers.db]\ncommand = "db"\n'
    file = put(home / ".codex/config.toml", f'model = "a"\n{theirs}')
    install()
    file.write_text(file.read_text().replace(theirs, ""))
    uninstall()
    assert file.read_text() == 'model = "a"\n'


def test_a_value_is_set_in_the_right_table_of_toml():
    text = '# Top.\na = 1  # One.\n\n[b]\nc = "x"\n'
    wanted = {"a": 2, "z": 3, "b": {"c": "x", "d": [1]}}
    after = rewritten(text.encode(), list(changes(tomllib.loads(text), wanted)), Path("a.toml"))
    assert after == b'# Top.\na = 2  # One.\nz = 3\n\n[b]\nc = "x"\nd = [1]\n'


COMPOUND_LINES = [
    "ctxtop status 2>/dev/null | cut -c1-60; echo mine",
    "/old/ctxtop status && mine.sh",
    "/old/ctxtop status\nmine.sh",
    '/old/ctxtop status --format "$(mine.sh)"',
    "/old/ctxtop status --format `mine.sh`",
    "/old/ctxtop status # Mine.",
    "mine.sh;/old/ctxtop status",
    "~/bin/ctxtop.sh status",
]


@pytest.mark.parametrize("command", COMPOUND_LINES)
def test_a_status_line_that_does_more_is_the_persons(home, command):
    line = {"type": "command", "command": command}
    file = put(home / ".claude/settings.json", json.dumps({"statusLine": line}))
    for step in (uninstall, install, uninstall):
        step()
        assert json.loads(file.read_text())["statusLine"] == line


def test_a_moved_status_line_keeps_its_options_as_typed(home):
    options = """ --format "$FIELDS"' | {bar}'"""
    line = {"type": "command", "command": f"'/old status/ctxtop' status{options}"}
    file = put(home / ".claude/settings.json", json.dumps({"statusLine": line}))
    install()
    command = json.loads(file.read_text())["statusLine"]["command"]
    assert command.endswith(f"ctxtop status{options}")
    assert "old" not in command


def test_a_status_line_that_an_old_release_broke_fails_doctor_and_comes_back(ctxtop, home):
    theirs = json.dumps({"statusLine": {"command": "/old/ctxtop status | cut -c1-60"}})
    put(home / ".claude/settings.json.ctxtop-backup-1", theirs)
    file = put(home / ".claude/settings.json", theirs.replace("|", "'|'"))
    assert "shell operators in quotes" in " ".join(ctxtop("doctor").out.split())
    uninstall(only=["status"])
    assert file.read_text() == theirs


def test_an_old_releases_layout_is_undone_but_not_the_persons_order(home):
    before = '{"permission":{"*":"ask","read":"deny"}}'
    server = {"mcp": {"ctxtop": {"type": "local", "command": ["/old/ctxtop", "mcp"]}}}
    file = home / ".config/opencode/opencode.json"
    put(file.with_name("opencode.json.ctxtop-backup-1"), before)
    reordered = {"permission": {"read": "deny", "*": "ask"}}
    for rules, expected in ((json.loads(before), before), (reordered, json.dumps(reordered, indent=2))):
        file.write_text(json.dumps(rules | server, indent=2))
        install()
        uninstall()
        assert file.read_text() == expected


def test_the_allow_rules_go_even_if_the_hook_was_removed_by_hand(home):
    file = put(home / ".claude/settings.json", '{"model": "a"}')
    install()
    file.write_text(json.dumps({**json.loads(file.read_text()), "hooks": {}}))
    uninstall()
    assert json.loads(file.read_text()) == {"model": "a", "hooks": {}}


def test_hard_linked_files_stay_one_file_even_if_two_agents_share_it(home):
    file = put(home / ".gemini/settings.json", '{"theme": "dark"}')
    twin = home / ".config/opencode/opencode.json"
    twin.parent.mkdir(parents=True)
    os.link(file, twin)
    install()
    assert set(json.loads(twin.read_text())) == {"theme", "mcp", "mcpServers"}
    uninstall()
    assert file.samefile(twin)
    assert twin.read_text() == '{"theme": "dark"}'


def test_a_change_that_was_not_previewed_is_refused(home):
    file = put(home / ".claude/settings.json", '{"statusLine": {"command": "mine"}}')
    preview = install(replace_status_line=True, dry_run=True)
    assert '- statusLine.command: "mine"' in preview.changes[0].lines
    file.write_text('{"statusLine": {"command": "newer"}}')
    with pytest.raises(CtxtopError, match="since the preview"):
        install(replace_status_line=True, previewed=preview)
    assert file.read_text() == '{"statusLine": {"command": "newer"}}'


def test_only_the_command_of_a_replaced_status_line_changes(home):
    before = '{"statusLine": {"padding": 1, "type": "command", "command": "mine"}}'
    file = put(home / ".claude/settings.json", before)
    install(replace_status_line=True)
    file.write_text(file.read_text().replace('"padding": 1', '"padding": 2'))
    uninstall()
    assert file.read_text() == before.replace("1", "2")


def test_an_edit_to_pis_extension_is_backed_up(home):
    install(agents=["pi"])
    file = home / ".pi/agent/extensions/ctxtop.js"
    edited_bytes = file.read_bytes() + b"// Mine.\n"
    file.write_bytes(edited_bytes)
    assert edited_bytes in [Path(backup).read_bytes() for backup in uninstall(agents=["pi"]).backups]


def test_a_mistake_is_located_past_the_comments_before_it(home):
    put(home / ".gemini/settings.json", '{\n  // Größe.\n  "theme": "dark"\n  "vimMode": true\n}\n')
    with pytest.raises(CtxtopError, match="line 4 column 3"):
        install(agents=["gemini"])
