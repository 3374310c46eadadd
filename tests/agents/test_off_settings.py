"""What ctxtop says to paste. core/analysis/whatif/README.md says how it was checked against the agents."""

import json

import pytest

from ctxtop.core.agents.reading.content import server_of
from ctxtop.core.agents.registry import agent_named
from ctxtop.core.agents.settings.setup import Origin
from ctxtop.core.model.listing import Location
from tests.advice.test_limits import write

OFF = "enabled = false"
WINDOW = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"


@pytest.fixture
def setup(home, project):
    def setup_of(agent, model=""):
        return agent_named(agent).setup(Origin(Location(home / "s.jsonl"), str(project), model))

    return setup_of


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


def pasted(setting):
    return setting and json.loads(setting.text)


@pytest.mark.parametrize(
    ("present", "paste"),
    [
        ({}, {"autoCompactWindow": 193_000}),
        ({"env": {WINDOW: "300k"}}, {"env": {WINDOW: "193000"}}),
        ({"env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}}, {"autoCompactWindow": 340_000}),
        (
            {"modelSettings": {"opus": {"autoCompactWindow": 300_000}}},
            {"modelSettings": {"opus": {"autoCompactWindow": 193_000}}},
        ),
        ({"autoCompactEnabled": False}, None),
    ],
)
def test_claude_codes_trigger_is_set_with_whatever_wins(setup, project, present, paste):
    write(project / ".claude/settings.local.json", present)
    assert pasted(setup("claude-code", "claude-opus-5-6").auto_compact_setting(160_000, 400_000)) == paste


def test_claude_code_is_offered_nothing_that_an_organisation_overrides(setup, home):
    managed = {"autoCompactWindow": 300_000, "promptCacheTtl": "5m", "permissions": {"deny": ["Edit"]}}
    write(home / ".claude/remote-settings.json", managed)
    claude = setup("claude-code", "claude-opus-5-6")
    assert claude.auto_compact_setting(160_000, 300_000) is None
    assert claude.long_cache_setting() is None
    assert pasted(claude.tool_off_setting("Write")) == {"permissions": {"deny": ["Write"]}}


def test_claude_codes_cap_is_only_for_the_shell(setup):
    assert pasted(setup("claude-code").output_cap_setting(2000)) == {"bashOutputMaxChars": 8000}
    assert setup("claude-code").output_cap_setting(10_000) is None


@pytest.mark.parametrize("agent", ["copilot", "cline", "qwen"])
def test_a_cap_that_also_cuts_file_reads_is_not_offered(setup, agent):
    assert setup(agent).output_cap_setting(1000) is None


@pytest.mark.parametrize(
    ("agent", "file", "present"),
    [
        ("claude-code", ".claude/settings.local.json", '{"bashOutputMaxChars": 12000}'),
        ("codex", ".codex/config.toml", "tool_output_token_limit = 3000"),
        ("gemini", ".gemini/settings.json", '{"tools": {"truncateToolOutputThreshold": 12000}}'),
        ("opencode", "opencode.jsonc", '{"tool_output": {"max_bytes": 12000}}'),
    ],
)
def test_a_cap_goes_in_the_file_that_wins_and_never_raises_one(setup, home, project, agent, file, present):
    write(home / ".codex/config.toml", f"[projects.'{project}']\ntrust_level = 'trusted'\n")
    write(project / file, present)
    assert setup(agent).output_cap_setting(2000).file.replace("\\", "/").endswith(f"{project.name}/{file}")
    assert setup(agent).output_cap_setting(4000) is None


@pytest.mark.parametrize(
    ("model", "window", "trigger"), [("claude-opus-4-5", 200_000, 180_000), ("gpt-5", 400_000, 244_800)]
)
def test_cline_compacts_at_nine_tenths_of_the_limit_on_input(setup, model, window, trigger):
    assert setup("cline", model).compacts_at(window) == trigger
