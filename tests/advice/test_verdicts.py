import pytest

from ctxtop.core.analysis.advice.advice import advise
from ctxtop.core.analysis.advice.break_even import break_even
from ctxtop.core.analysis.prices.prices import PriceList
from tests.advice.sessions import Cached, grow, grow_to, read
from tests.builders import Claude, definition, prose


@pytest.fixture
def advised(ctxtop, tmp_path):
    return lambda builder, *flags: (
        ctxtop("advise", builder.write(tmp_path / "s.jsonl"), "--json", *flags).json
    )


def test_carry_on(advised):
    report = advised(grow(Claude(), 10))
    low, high = report["calls_left_range"]
    assert report["verdict"] == "carry_on"
    assert 50 < low <= report["calls_left"] <= high


def test_compact_now(advised):
    report = advised(grow_to(Claude(), 162_000))
    assert report["verdict"] == "compact_now"
    assert report["headroom_tokens"] < 5000
    assert report["size_after_tokens"] < 20_000
    assert report["at_risk"] == []


def test_output_that_no_file_holds_is_at_risk(advised):
    claude = Claude()
    claude.user("Test it.")
    claude.run("pytest -x", prose(6000))
    read(claude, "cart.py", 3000, 1)
    report = advised(grow_to(claude, 162_000))
    assert report["verdict"] == "index_then_compact"
    assert [each["label"] for each in report["at_risk"]] == ["Bash pytest -x"]


def test_a_read_is_at_risk_once_its_file_is_gone(advised, project):
    (project / "cart.py").write_text("here")
    claude = Claude(cwd=project)
    claude.user("Look.")
    read(claude, "cart.py", 900)
    read(claude, "deleted.py", 900)
    assert [each["label"] for each in advised(claude)["at_risk"]] == ["Read deleted.py"]


def test_keep_big_reads_out(advised):
    claude = Claude()
    claude.user("Look.")
    for place in range(4):
        read(claude, f"log{place}.txt", 15_000, place)
    report = advised(grow(claude, 2))
    assert report["verdict"] == "keep_big_reads_out"
    assert "4 results" in report["reasons"][0]


def test_cut_tool_definitions(advised):
    claude = Claude(0)
    claude.shape("Be brief.", [definition(f"mcp__shop__tool{place}", 1000) for place in range(40)])
    report = advised(grow(claude, 5))
    assert report["verdict"] == "cut_tool_definitions"
    assert report["size_after_tokens"] > 40_000


def test_a_session_that_was_just_compacted_carries_on(advised):
    claude = grow_to(Claude(), 165_000)
    claude.compact(prose(2000), 5000)
    report = advised(claude)
    assert (report["verdict"], report["just_compacted"]) == ("carry_on", True)
    assert report["prompt_tokens"] == pytest.approx(claude.prompt, rel=0.1)
    assert report["last_compaction"]["tokens_after"] is None
    assert advised(claude, "--call", len(claude.prompts))["verdict"] == "compact_now"


def test_break_even_by_hand(tmp_path):
    claude = Cached(18_000)
    claude.hour = True
    session = grow_to(claude, 165_000).load(tmp_path)
    size, prefix = claude.prompts[-1], session.ledger.entries[-1].composition["unrecorded_prefix"]
    found = break_even(session, len(claude.prompts), 40_000, 0, PriceList())
    # Dollars a million: 0.50 to read, 10 to write for an hour, 25 for the 7,000 of a summary.
    assert found.warm_cost_usd * 1e6 == pytest.approx(0.5 * size + 25 * 7000 + 10 * (40_000 - prefix))
    assert found.cold_cost_usd * 1e6 == pytest.approx(10 * size + 25 * 7000 + 10 * 40_000)
    assert found.saving_per_call_usd * 1e6 == pytest.approx(0.5 * (size - 40_000))
    assert (found.warm_calls, found.cold_calls) == (8, 10)


def test_an_unknown_model_gets_tokens_without_money_until_priced(advised, tmp_path, ctxtop):
    claude = Claude(model="homemade-7b")
    claude.user("Go.")
    claude.run("make", prose(6000))
    report = advised(grow(claude, 40))
    assert (report["cost_usd"], report["break_even"], report["calls_left"]) == (None, None, None)
    assert report["waste"][0]["cost_usd"] is None
    assert "$" not in ctxtop("advise", tmp_path / "s.jsonl").out
    priced = advised(claude, "--price", "input=2,output=0")
    assert priced["cost_usd"] == pytest.approx(sum(claude.prompts) * 2e-6)


def test_quality_is_labelled_a_rule_of_thumb(tmp_path):
    assert advise(grow_to(Claude(), 120_000).load(tmp_path)).reasons[-1].startswith("Rule of thumb")


def test_a_session_with_no_call(ctxtop, tmp_path):
    claude = Claude()
    claude.user("Hello?")
    path = claude.write(tmp_path / "s.jsonl")
    assert [ctxtop(command, path).code for command in ("advise", "tools")] == [1, 1]


def test_transcript_text_cannot_drive_the_terminal(ctxtop, tmp_path):
    claude = Claude(model="odd\x1b[2Jmodel")
    claude.user("Go.")
    (use,) = claude.reply(tools=[("mcp__a\x1b]0;x__b\x9b", {"command": "echo \x1b[31m"})])
    claude.result(use, prose(6000))
    path = grow(claude, 2).write(tmp_path / "s.jsonl")
    for words in (("advise", path), ("tools", path), ("compare", path, path), ("status", path)):
        result = ctxtop(*words)
        assert (result.code, "\x1b" in result.out, "\x9b" in result.out) == (0, False, False)
