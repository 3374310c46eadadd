"""What ctxtop says to paste. docs/whatif.md says how it was checked against the agents."""

import json

import pytest

from ctxtop.core.agents.reading.tool_uses import server_of
from ctxtop.core.agents.registry import agent_named
from ctxtop.core.agents.setup import Origin
from ctxtop.core.model.listing import Location
from tests.advice.test_limits import write

OFF = "enabled = false"


@pytest.fixture
def setup(home, project):
    return lambda agent: agent_named(agent).setup(Origin(Location(home / "s.jsonl"), str(project)))


@pytest.mark.parametrize(
    ("tool", "server"),
    [
        ("mcp__shop__find", "shop"),
        ("mcp__shop____IMPORTANT", "shop"),
        ("mcp__shop__cart__add", "shop"),
        ("mcp__codex_apps__github___fetch_pr", "codex_apps__github"),
        ("mcp__codex_apps__search", "codex_apps"),
    ],
)
def test_a_tools_underscores_are_not_its_servers(tool, server):
    assert server_of(tool) == server


def test_codex_is_never_given_a_table_for_a_server_that_it_does_not_define(setup):
    assert setup("codex").server_off_setting("codex_apps__github").text == "/apps"
    assert setup("codex").server_off_setting("shop") is None


def test_a_codex_server_is_turned_off_in_its_own_table(setup, home, project):
    trust = f"[projects.'{project}']\ntrust_level = 'trusted'\n"
    write(home / ".codex/config.toml", f"{trust}[mcp_servers.my-shop]\ncommand = 'shop'")
    write(project / ".codex/config.toml", "[mcp_servers.db]\ncommand = 'db'")
    own, local = map(setup("codex").server_off_setting, ("my_shop", "db"))
    assert (own.text, local.text) == (OFF, OFF)
    assert "under [mcp_servers.my-shop] in ~/.codex/config.toml" in own.step
    assert local.file.replace("\\", "/").endswith(f"{project.name}/.codex/config.toml")


def test_a_codex_plugins_server_is_turned_off_under_the_plugin(setup, home):
    plugin, table = '[plugins."kit@market"]\n', '[plugins."kit@market".mcp_servers.my-shop]'
    write(home / ".codex/plugins/cache/market/kit/1.0.0/.mcp.json", {"mcpServers": {"my-shop": {}}})
    write(home / ".codex/config.toml", plugin)
    assert setup("codex").server_off_setting("my_shop").text == f"{table}\n{OFF}"
    write(home / ".codex/config.toml", plugin + table)
    assert setup("codex").server_off_setting("my_shop").text == OFF


@pytest.mark.parametrize(
    ("agent", "file", "key", "paste"),
    [
        ("pi", ".pi/agent/mcp.json", "mcpServers", {"mcpServers": {"my-shop": {"enabled": False}}}),
        ("opencode", "PROJECT/opencode.json", "mcp", {"mcp": {"my-shop": {"enabled": False}}}),
        ("gemini", ".gemini/settings.json", "mcpServers", {"mcp": {"excluded": ["my-shop"]}}),
        ("qwen", ".qwen/settings.json", "mcpServers", {"mcp": {"excluded": ["my-shop"]}}),
    ],
)
def test_a_server_is_spelt_as_in_the_file_that_defines_it(setup, home, project, agent, file, key, paste):
    write(home / file.replace("PROJECT", str(project)), {key: {"my-shop": {"enabled": True}}})
    setting = setup(agent).server_off_setting("my_shop")
    assert json.loads(setting.text) == paste
    assert setting.file.replace("\\", "/").endswith(file.replace("PROJECT", project.name))


def test_pi_has_no_setting_for_what_an_extension_brings(setup):
    assert setup("pi").server_off_setting("context-mode") is None
    assert setup("pi").tool_off_setting("web_search") is None
    assert json.loads(setup("pi").tool_off_setting("write").text) == {"defaultTools": ["-write"]}


def test_each_kind_of_claude_code_memory_has_its_own_setting(setup):
    turn_off = setup("claude-code").memory_off_setting
    assert json.loads(turn_off("/shop/CLAUDE.md").text) == {"claudeMdExcludes": ["/shop/CLAUDE.md"]}
    assert json.loads(turn_off("/me/.claude/projects/a/memory/MEMORY.md").text) == {
        "autoMemoryEnabled": False
    }
    assert turn_off("/etc/claude-code/CLAUDE.md") is None
