import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.analysis.advice.forecast import forecast_at, size_after
from ctxtop.core.analysis.advice.pace import calls_left
from ctxtop.core.session.limits import limits_at
from tests.advice.sessions import grow, grow_to
from tests.builders import Claude, Codex, Pi, prose


def last_limits(builder, folder):
    session = builder.load(folder)
    return limits_at(session, len(session.ledger.entries))


def released(builder, version):
    for record in builder.records:
        record["version"] = version
    return builder


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


@pytest.mark.parametrize(
    ("model", "version", "prefix", "expected"),
    [
        ("claude-opus-4-6", "2.1.80", 5000, (200_000, 167_000)),
        ("claude-opus-4-5", "2.1.17", 5000, (200_000, 155_000)),
        ("claude-opus-4-6", "2.1.80", 250_000, (1_000_000, 967_000)),
        ("claude-opus-5-5", "2.1.300", 5000, (1_000_000, 967_000)),
        ("claude-opus-5-6", "2.1.358", 5000, (400_000, 367_000)),
        ("claude-opus-5-6", "2.1.358", 450_000, (1_000_000, 967_000)),
        ("claude-opus-5-6", "2.1.358", 1_200_000, (None, None)),
        ("homemade-7b", "2.1.80", 5000, (None, None)),
    ],
)
def test_claude_code_windows(tmp_path, model, version, prefix, expected):
    assert last_limits(released(grow(Claude(prefix, model=model), 2), version), tmp_path)[:2] == expected


@pytest.mark.parametrize(
    ("settings", "trigger"),
    [
        ({"autoCompactWindow": 120_000}, 87_000),
        ({"modelSettings": {"claude-opus-4-6": {"autoCompactWindow": 150_000}}}, 117_000),
        ({"modelSettings": {"claude-opus-4": {"autoCompactWindow": 150_000}}}, 167_000),
        ({"env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}}, 90_000),
        ({"autoCompactEnabled": False}, 200_000),
        ({"autoCompactEnabled": ["broken"]}, 167_000),
    ],
)
def test_claude_code_settings(tmp_path, home, settings, trigger):
    write_json(home / ".claude/settings.json", settings)
    assert last_limits(grow(Claude(), 2), tmp_path).compacts_at_tokens == trigger


def test_codex_records_95_percent_of_its_window(tmp_path):
    assert last_limits(grow(Codex(), 2), tmp_path) == (258_400, 244_800, True)


def test_codex_counts_the_thinking_that_left(tmp_path):
    codex = Codex()
    codex.user("Start.")
    codex.run("ls", "a b", thinking=9000)
    codex.reply("Done.")
    codex.prompt -= 9000
    grow(codex, 1, 10)
    forecast = forecast_at(codex.load(tmp_path), 3)
    assert forecast.headroom_tokens == pytest.approx(244_800 - codex.prompts[-1] - 9000, abs=30)


def test_pi_models_and_settings(tmp_path, home):
    pi = grow(Pi(model="gpt-5.5"), 2)
    assert last_limits(pi, tmp_path)[:2] == (272_000, 255_616)
    write_json(home / ".pi/agent/models.json", {"providers": {"local": {"models": [{"id": "gpt-5.5"}]}}})
    assert last_limits(pi, tmp_path).window_tokens == 272_000
    pi.records[-1]["message"]["provider"] = "local"
    write_json(home / ".pi/agent/settings.json", {"compaction": {"reserveTokens": 8000}})
    assert last_limits(pi, tmp_path)[:2] == (128_000, 120_000)


@pytest.mark.parametrize(("trigger", "learnt"), [("auto", True), ("manual", False)])
def test_an_automatic_compaction_teaches_later_calls_only(tmp_path, trigger, learnt):
    claude = grow_to(Claude(), 90_000)
    before, size = len(claude.prompts), claude.prompt
    claude.compact("Summary.", 5000, trigger=trigger)
    session = grow(claude, 2).load(tmp_path)
    assert limits_at(session, before).compacts_at_tokens == 167_000
    assert limits_at(session, before + 1).compacts_at_tokens == (size if learnt else 167_000)


def test_a_compaction_shows_which_window_is_in_use(tmp_path):
    claude = grow_to(Claude(150_000, model="claude-opus-5"), 167_000)
    claude.compact("Summary.", 20_000)
    assert last_limits(grow(claude, 1), tmp_path)[:2] == (200_000, 167_000)


def test_overrides_in_order(tmp_path, home, monkeypatch, ctxtop):
    path = grow(Claude(), 2).write(tmp_path / "s.jsonl")

    def limits(*flags):
        report = ctxtop("advise", path, "--json", *flags).json
        return report["window_tokens"], report["compacts_at_tokens"]

    (home / "ctxtop").mkdir()
    (home / "ctxtop/models.toml").write_text('["claude-opus-*"]\nwindow = 500_000\n')
    assert limits() == (500_000, 467_000)
    monkeypatch.setenv("CTXTOP_WINDOW", "1m")
    assert limits() == (1_000_000, 967_000)
    assert limits("--window", "300,000") == (300_000, 267_000)
    assert limits("--window", "2k")[0] >= 5000


def test_bad_overrides_are_named(tmp_path, home, ctxtop):
    path = grow(Claude(), 2).write(tmp_path / "s.jsonl")
    assert "200k" in ctxtop("advise", path, "--window", "large").err
    for prices in ("5", "input=-1", "input=nan", "inptu=3", "window=5000"):
        assert ctxtop("advise", path, "--price", prices).code == 2
    (home / "ctxtop").mkdir()
    (home / "ctxtop/models.toml").write_text('["*"]\nwindoww = 5\n')
    result = ctxtop("advise", path)
    assert (result.code, "models.toml" in result.err, "windoww" in result.err) == (2, True, True)


def test_forecasts_use_nothing_from_later_calls(tmp_path):
    claude = grow(Claude(), 12)
    early = claude.load(tmp_path / "early")
    grow_to(claude, 230_000, 9000)
    claude.compact(prose(900), 5000)
    late = grow(claude, 3).load(tmp_path / "late")
    for number in range(1, 13):
        assert forecast_at(early, number) == forecast_at(late, number)
        assert size_after(early, number) == size_after(late, number)
    assert all(limits_at(late, e.number).window_tokens >= e.peak for e in late.ledger.entries)


@pytest.mark.parametrize("words", [300, 2000, 9000])
def test_even_growth_gets_a_narrow_range_that_holds(tmp_path, words):
    claude = grow_to(Claude(), 167_000, words)
    session, last = claude.load(tmp_path), len(claude.prompts)
    for number in range(10, last - 3):
        left = forecast_at(session, number).calls_left
        assert left.low <= last - number <= left.high
    left = forecast_at(session, last // 2 + 2).calls_left
    assert left.high <= 2 * left.low + 2


@given(st.integers(0, 10**6), st.lists(st.integers(-50_000, 200_000), max_size=60), st.integers(0, 10**5))
def test_a_range_is_in_order(headroom, growths, doubtful):
    left = calls_left(headroom, growths, doubtful)
    assert 0 <= left.low <= left.likely <= left.high
    assert (left.high == 0) == (headroom == 0)
