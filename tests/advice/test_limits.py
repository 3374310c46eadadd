import json

import pytest

from ctxtop.core.agents.settings.stated_windows import record_window
from ctxtop.core.model.listing import Location
from ctxtop.core.session.limits import Limits, limits_at, limits_now, setup_of
from ctxtop.core.session.session import load_session
from tests.advice.sessions import grow, grow_to
from tests.builders import Claude, Codex, Pi

NOW, BY_PLAN, EARLY = "2.1.358", "2.1.126", "2.1.50"
OPUS = "claude-opus-5-6"


def claude(model="claude-opus-4-6", prefix=5000):
    return grow(Claude(prefix, model=model), 2)


def opened(builder, path, version=None, cwd=None):
    for record in builder.records:
        record.update({"version": version} if version else {})
        for holder in (record, record.get("payload", {})):
            holder.update({"cwd": str(cwd)} if cwd and "cwd" in holder else {})
    path.parent.mkdir(parents=True, exist_ok=True)
    return load_session(Location(builder.write(path)))


@pytest.fixture
def sizes(tmp_path, project):
    """The window and the trigger at a session's last call."""

    def measure(builder, version=None):
        limits = limits_now(opened(builder, tmp_path / "s.jsonl", version, project))
        return limits.window_tokens, limits.compacts_at_tokens

    return measure


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value))


@pytest.mark.parametrize(
    ("model", "version", "prefix", "expected"),
    [
        ("claude-opus-4-5", "2.1.17", 5000, (200_000, 155_000)),
        ("claude-opus-4-5", BY_PLAN, 190_000, (200_000, 167_000)),
        ("claude-opus-4-6", EARLY, 5000, (200_000, 167_000)),
        ("claude-opus-4-6", EARLY, 168_000, (200_000, 167_000)),
        ("claude-sonnet-4-6", BY_PLAN, 180_000, (1_000_000, 967_000)),
        ("claude-opus-4-6", NOW, 5000, (200_000, 167_000)),
        ("claude-opus-4-6", NOW, 250_000, (1_000_000, 1_000_000)),
        ("claude-opus-4-7", NOW, 5000, (400_000, 367_000)),
        ("claude-sonnet-4-5-20250929", NOW, 170_000, (200_000, 200_000)),
        ("claude-haiku-4-5", NOW, 170_000, (200_000, 200_000)),
        ("claude-opus-5-5", "2.1.300", 5000, (1_000_000, 967_000)),
        (OPUS, NOW, 450_000, (1_000_000, 967_000)),
        (OPUS, NOW, 1_200_000, (1_000_000, 967_000)),
        ("homemade-7b", EARLY, 5000, (200_000, 167_000)),
        ("homemade-7b", NOW, 5000, (1_000_000, 967_000)),
    ],
)
def test_claude_code_windows(sizes, model, version, prefix, expected):
    assert sizes(claude(model, prefix), version) == expected


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        (OPUS, {"autoCompactWindow": 6e5}, (600_000, 567_000)),
        (OPUS, {"autoCompactWindow": "300k"}, (400_000, 367_000)),
        (OPUS, {"autoCompactWindow": 50_000}, (400_000, 367_000)),
        (OPUS, '{"autoCompactWindow": 600000,}', (400_000, 367_000)),
        (OPUS, {"modelSettings": {"opus": {"autoCompactWindow": 150_000}}}, (150_000, 117_000)),
        (OPUS, {"modelSettings": {"claude-opus-5": {"autoCompactWindow": 150_000}}}, (400_000, 367_000)),
        (OPUS, {"env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}}, (1_000_000, 490_000)),
        (OPUS, {"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "50000"}}, (100_000, 67_000)),
        (OPUS, {"env": {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": 8000}}, (400_000, 379_000)),
        (OPUS, {"env": {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "150000"}}, (400_000, 367_000)),
        (OPUS, {"env": {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}}, (200_000, 167_000)),
        (OPUS, {"autoCompactEnabled": False, "autoCompactWindow": 600_000}, (1_000_000, 1_000_000)),
        (OPUS, {"autoCompactEnabled": ["broken"], "modelSettings": 3, "env": []}, (400_000, 367_000)),
        ("homemade-7b", {"env": {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "150000"}}, (150_000, 117_000)),
        ("claude-sonnet-4-5", {"autoCompactWindow": 300_000}, (200_000, 167_000)),
        ("claude-sonnet-4-6", {"model": "sonnet[1m]"}, (1_000_000, 1_000_000)),
        ("claude-sonnet-4-6", {"model": "opus[1m]"}, (200_000, 167_000)),
    ],
)
def test_claude_code_settings(sizes, home, model, settings, expected):
    write(home / ".claude/settings.json", settings)
    assert sizes(claude(model), NOW) == expected


def test_each_claude_code_file_wins_over_the_one_before(sizes, home, project):
    files = (".claude.json", ".claude/settings.json", project / ".claude/settings.json")
    files += (project / ".claude/settings.local.json", ".claude/remote-settings.json")
    for place, name in enumerate(files):
        write(home / name, {"autoCompactEnabled": place % 2 == 1})
        assert sizes(claude(OPUS), NOW)[1] == (367_000 if place % 2 else 1_000_000)


def test_two_sizes_remain_until_a_prompt_or_a_compaction_shows_which(tmp_path):
    session = opened(grow_to(claude(), 190_000), tmp_path / "large.jsonl", BY_PLAN)
    assert limits_at(session, 1) == Limits(1_000_000, 967_000, False, other_window_tokens=200_000)
    assert limits_now(session) == Limits(1_000_000, 967_000, False)
    builder = grow_to(claude(), 167_000)
    builder.compact("Summary.", 20_000)
    session = opened(grow(builder, 1), tmp_path / "small.jsonl", BY_PLAN)
    assert limits_at(session, 1).is_unsure
    assert limits_now(session) == Limits(200_000, 167_000, False)


def test_what_the_agent_says_settles_this_session_and_others_on_the_model(tmp_path):
    record_window(str(tmp_path / "told.jsonl"), "claude-opus-4-6[1m]", 200_000)
    assert limits_now(opened(claude(), tmp_path / "told.jsonl", BY_PLAN)) == Limits(200_000, 167_000, True)
    assert limits_now(opened(claude(), tmp_path / "other.jsonl", BY_PLAN)) == Limits(200_000, 167_000, False)
    assert limits_now(opened(claude("claude-opus-4-7"), tmp_path / "told.jsonl", BY_PLAN)).is_unsure


def test_a_stated_limit_is_not_the_window_that_the_agent_shows(tmp_path):
    record_window(str(tmp_path / "s.jsonl"), OPUS, 1_000_000)
    assert limits_now(opened(claude(OPUS), tmp_path / "s.jsonl", NOW)) == Limits(400_000, 367_000, True)


@pytest.mark.parametrize(
    ("size", "version", "expected"),
    [
        (167_000, BY_PLAN, (200_000, False)),
        (300_000, BY_PLAN, (1_000_000, False)),
        (167_000, EARLY, (1_000_000, True)),
    ],
)
def test_the_persons_other_sessions_show_the_plan(home, size, version, expected):
    other = grow_to(claude(), size, 9000)
    other.compact("Summary.", 20_000)
    opened(grow(other, 1), home / ".claude/projects/a/other.jsonl", version)
    limits = limits_now(opened(claude(), home / ".claude/projects/b/own.jsonl", BY_PLAN))
    assert (limits.window_tokens, limits.is_unsure) == expected


@pytest.mark.parametrize(("trigger", "learnt"), [("auto", True), ("manual", False)])
def test_an_automatic_compaction_teaches_later_calls_only(tmp_path, trigger, learnt):
    builder = grow_to(claude(), 90_000)
    before, size = len(builder.prompts), builder.prompt
    builder.compact("Summary.", 5000, trigger=trigger)
    session = opened(grow(builder, 2), tmp_path / "s.jsonl", EARLY)
    assert limits_at(session, before).compacts_at_tokens == 167_000
    assert limits_at(session, before + 1).compacts_at_tokens == (size if learnt else 167_000)


def test_a_compaction_shows_which_window_is_in_use(sizes):
    builder = grow_to(claude("claude-opus-5", 150_000), 167_000)
    builder.compact("Summary.", 20_000)
    assert sizes(grow(builder, 1), BY_PLAN) == (200_000, 167_000)


LIMIT = "model_auto_compact_token_limit = 50000\n"


@pytest.mark.parametrize(
    ("files", "trigger"),
    [
        ({}, 244_800),
        ({"config.toml": LIMIT}, 50_000),
        ({"config.toml": f'profile = "a"\n[profiles.a]\n{LIMIT}'}, 50_000),
        ({"config.toml": f"[profiles.a]\n{LIMIT}"}, 244_800),
        ({"config.toml": 'model = "other"', "a.config.toml": f'model = "MODEL"\n{LIMIT}'}, 50_000),
        ({"config.toml": 'model = "MODEL"', "a.config.toml": LIMIT}, 244_800),
        ({"PROJECT/.codex/config.toml": LIMIT}, 244_800),
        (
            {
                "PROJECT/.codex/config.toml": LIMIT,
                "config.toml": "[projects.'PROJECT']\ntrust_level='trusted'",
            },
            50_000,
        ),
    ],
)
def test_codex_settings(sizes, home, project, files, trigger):
    for name, text in files.items():
        text = text.replace("PROJECT", str(project)).replace("MODEL", Codex.model)
        write(home / ".codex" / name.replace("PROJECT", str(project)), text)
    assert sizes(grow(Codex(), 2)) == (258_400, trigger)


def test_codex_can_count_from_the_first_prompt(sizes, home):
    write(home / ".codex/config.toml", f'{LIMIT}model_auto_compact_token_limit_scope = "body_after_prefix"')
    codex = grow(Codex(), 2)
    assert sizes(codex)[1] == 50_000 + codex.prompts[0]


def test_pi_models_and_settings(sizes, home, project):
    pi = grow(Pi(model="gpt-5.5"), 2)
    assert sizes(pi) == (272_000, 255_616)
    write(
        home / ".pi/agent/models.json", '{"providers": {"local": {"models": [{"id": "gpt-5.5"},]}}} // Mine'
    )
    pi.records[-1]["message"]["provider"] = "local"
    write(home / ".pi/agent/settings.json", {"compaction": {"reserveTokens": 8000}})
    write(project / ".pi/settings.json", {"compaction": {"reserveTokens": 28_000}})
    assert sizes(pi) == (128_000, 120_000)
    write(home / ".pi/agent/trust.json", {str(project.parent): True})
    assert sizes(pi) == (128_000, 100_000)


def test_a_prompt_can_pass_the_window(sizes):
    assert sizes(grow(Pi(361_000, model="gpt-5.6-sol"), 1)) == (272_000, 255_616)


@pytest.mark.parametrize(
    ("builder", "file"),
    [
        (lambda: claude(OPUS), ".claude/settings.json"),
        (Codex, ".codex/config.toml"),
        (Pi, ".pi/agent/settings.json"),
    ],
)
def test_the_setting_to_paste_gives_the_trigger_asked_for(sizes, tmp_path, home, builder, file):
    built = grow(builder(), 2)
    version = NOW if "claude" in file else None
    setup = setup_of(opened(built, tmp_path / "first.jsonl", version))
    write(home / file, setup.auto_compact_setting(120_000, sizes(built, version)[0]).text)
    assert sizes(built, version)[1] == 120_000


def test_overrides_in_order(tmp_path, home, monkeypatch, ctxtop):
    path = opened(claude(), tmp_path / "s.jsonl", EARLY).location.path

    def limits(*flags):
        report = ctxtop("advise", path, "--json", *flags).json
        return report["window_tokens"], report["compacts_at_tokens"]

    write(home / "ctxtop/models.toml", '["claude-opus-*"]\nwindow = 500_000\n')
    assert limits() == (500_000, 467_000)
    monkeypatch.setenv("CTXTOP_WINDOW", "1m")
    assert limits() == (1_000_000, 967_000)
    assert limits("--window", "300,000") == (300_000, 267_000)
    assert limits("--window", "2k") == (2000, 2000)


def test_bad_overrides_are_named(tmp_path, home, ctxtop):
    path = claude().write(tmp_path / "s.jsonl")
    assert "200k" in ctxtop("advise", path, "--window", "large").err
    for prices in ("5", "input=-1", "input=nan", "inptu=3", "window=5000"):
        assert ctxtop("advise", path, "--price", prices).code == 2
    write(home / "ctxtop/models.toml", '["*"]\nwindoww = 5\n')
    result = ctxtop("advise", path)
    assert (result.code, "models.toml" in result.err, "windoww" in result.err) == (2, True, True)


@pytest.mark.parametrize("model", ["claude-sonnet-4.6", "gpt-5.5"])
def test_pi_behind_github_copilot_has_only_the_window_that_it_fetched(sizes, home, model):
    pi = grow(Pi(model=model), 2)
    pi.records[-1]["message"]["provider"] = "github-copilot"
    assert sizes(pi) == (None, None)
    offer = {"github-copilot": {"models": [{"id": model, "contextWindow": 160_000}]}}
    write(home / ".pi/agent/models-store.json", offer)
    assert sizes(pi) == (160_000, 143_616)
