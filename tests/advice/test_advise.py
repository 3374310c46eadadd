import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.advice.sessions import Cached, grow, grow_to, read
from tests.builders import Claude, Codex, prose

MILLION = ("--window", "1m")


@pytest.fixture
def advised(ctxtop, tmp_path):
    return lambda builder, *flags: (
        ctxtop("advise", builder.write(tmp_path / "s.jsonl"), "--json", *flags).json
    )


def long_session(minutes_ago=1, hour=False):
    """300K tokens, whose last call was made so long ago."""
    claude = Cached(20_000)
    claude.hour, claude.clock = hour, datetime.now(UTC) - timedelta(minutes=minutes_ago, seconds=200)
    claude.user("Never touch migrations/.")
    claude.run("make", prose(12_000))
    grow_to(claude, 300_000, 6000)
    claude.clock = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    return grow(claude, 1)


def test_a_short_session_carries_on(advised):
    report = advised(grow(Cached(), 10))
    low, high = report["calls_left_range"]
    assert (report["verdict"], report["paste"]) == ("carry_on", "")
    assert 50 < low <= report["calls_left"] <= high


def test_a_large_prompt_far_from_the_trigger_is_worth_compacting(advised):
    report = advised(long_session(), *MILLION)
    assert report["verdict"] == "compact_now"
    assert report["paste"].startswith("/compact ")
    assert "migrations/" in report["paste"]
    assert "the cache ends in 4 min" in report["reason"]
    # Opus 4.6 reads a million cached tokens for $0.50.
    freed = report["prompt_tokens"] - report["size_after_tokens"] - report["break_even"]["reread_tokens"]
    extra_calls = 0.3 * ((report["prompt_tokens"] - freed) * 0.5e-6 + 300 * 25e-6)
    assert report["saving_per_call"] == pytest.approx(freed * 0.5e-6 - extra_calls)
    assert report["reason"].startswith(f"Each call would cost {report['saving_share']:.0%} less.")
    carry_on, compact = report["curves"]["carry_on"], report["curves"]["compact"]
    crossing = next(call for call, cost in enumerate(compact) if cost <= carry_on[call])
    assert crossing == report["pays_after_calls"] == report["break_even"]["warm_calls"]


def test_in_mid_run_it_waits_for_the_break(advised):
    claude = long_session()
    claude.user("Go on.")
    claude.run("ls", "a b")
    assert advised(claude, *MILLION)["verdict"] == "compact_at_next_break"


def test_a_nearly_full_window_is_compacted_whatever_the_saving(advised):
    report = advised(grow_to(Cached(), 163_000))
    assert (report["verdict"], "middle of a task" in report["reason"]) == ("compact_now", True)


def test_no_alarm_while_two_window_sizes_are_possible(ctxtop, tmp_path):
    claude = grow_to(Cached(130_000), 163_000)
    for record in claude.records:
        record["version"] = "2.1.126"
    out = ctxtop("advise", claude.write(tmp_path / "s.jsonl")).out
    assert out.startswith("Carry on")
    assert "the window may be" in out


def test_the_countdown_and_what_to_do_before_leaving(advised):
    report = advised(long_session(minutes_ago=20, hour=True), *MILLION)
    assert report["cache_expires_at"] - time.time() == pytest.approx(40 * 60, abs=30)
    assert "The cache ends in 40 min" in report["cache_advice"]
    assert "compact first" in report["cache_advice"]
    assert report["return_costs"]["carry_on"] == pytest.approx(report["prompt_tokens"] * 9.5e-6)


def test_compacting_before_leaving_is_advised_only_where_it_is_clearly_cheaper(advised):
    shares = []
    for tokens in range(30_000, 130_000, 10_000):
        claude = Cached(20_000)
        report = advised(grow_to(claude, tokens), *MILLION, "--call", len(claude.prompts))
        shares.append(report["return_costs"]["compact"] / report["return_costs"]["carry_on"])
        assert ("compact first" in report["cache_advice"]) == (shares[-1] < 0.7)
    assert min(shares) < 0.7 and any(0.7 < share < 1 for share in shares)


def on_release(claude, version):
    for record in claude.records:
        record["version"] = version
    return claude


def test_the_idle_compaction_is_foreseen_unless_it_is_turned_off(advised, home):
    claude = on_release(long_session(minutes_ago=20, hour=True), "2.1.358")
    assert "compacts by itself in about 34 min" in advised(claude, *MILLION)["cache_advice"]
    assert advised(on_release(long_session(), "2.1.358"), *MILLION)["idle_compaction_at"] is None
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"idleCompaction": false}')
    assert "compact first" in advised(claude, *MILLION)["cache_advice"]


@pytest.mark.parametrize(("pause_minutes", "is_the_trigger"), [(0, True), (90, False)])
def test_an_idle_compaction_is_not_taken_for_the_trigger(advised, pause_minutes, is_the_trigger):
    claude = grow_to(Cached(20_000, model="claude-opus-4-8"), 220_000, 6000)
    claude.compact(prose(2000), 5000)
    claude.clock += timedelta(minutes=pause_minutes)
    trigger = advised(on_release(grow(claude, 2), "2.1.358"))["compacts_at_tokens"]
    assert trigger < 240_000 if is_the_trigger else trigger == 367_000


def test_a_fresh_session_beats_coming_back_cold(advised):
    claude = long_session(minutes_ago=200)
    advice = advised(claude, *MILLION)["cache_advice"]
    assert "lapsed 3 h ago" in advice
    assert "copy what `ctxtop brief s --handover` prints, type /clear" in advice
    assert "lapsed" not in advised(claude, *MILLION, "--call", len(claude.prompts))["cache_advice"]


def test_a_session_that_was_just_compacted_carries_on(advised):
    claude = grow_to(Claude(), 165_000)
    claude.compact(prose(2000), 5000)
    report = advised(claude)
    assert (report["verdict"], report["just_compacted"]) == ("carry_on", True)
    assert report["prompt_tokens"] == pytest.approx(claude.prompt, rel=0.1)
    assert (report["compactions"], report["last_compaction"]["tokens_after"]) == (1, None)
    earlier = advised(claude, "--call", len(claude.prompts))
    assert (earlier["verdict"], earlier["compactions"]) == ("compact_now", 0)


def test_a_loop_of_compacting_and_rereading_is_totalled(advised, ctxtop, tmp_path):
    claude = Cached()
    claude.user("Go.")
    for round_ in range(6):
        if round_:
            claude.compact("Summary.", 5000)
        read(claude, "cart.py", 3000)
        read(claude, f"new{round_}.py", 500, round_)
        claude.reply("Seen.")
    report = advised(claude)
    loop = report["rereading"]
    assert (report["compactions"], loop["is_loop"], loop["reads"]) == (5, True, 5)
    assert loop["tokens"] == pytest.approx(5 * claude.tokens(prose(3000)), rel=0.02)
    assert loop["files"] == [["/home/dev/shop/cart.py", 5]]
    assert report["waste"] == []  # The window no longer held it.
    assert "loop of compacting" in ctxtop("advise", tmp_path / "s.jsonl").out


def test_a_headroom_below_trigger_less_prompt_is_explained(advised):
    codex = Codex()
    codex.user("Go.")
    codex.run("ls", "a b", thinking=9000)
    codex.reply("Done.")
    codex.prompt -= 9000
    codex.user("Again.")
    codex.reply(prose(2000))
    report = advised(codex)
    assert report["compacts_at_tokens"] - report["prompt_tokens"] - report["headroom_tokens"] > 10_000
    assert "the last reply (2K) and thinking that has left the prompt (9K)" in " ".join(report["reasons"])


def test_a_read_is_at_risk_once_its_file_is_gone(advised, project):
    (project / "cart.py").write_text("here")
    claude = Claude(cwd=project)
    claude.user("Look.")
    read(claude, "cart.py", 900)
    read(claude, "deleted.py", 900)
    assert [each["label"] for each in advised(claude)["at_risk"]] == ["Read deleted.py"]


def test_an_unknown_model_is_decided_in_tokens_until_priced(advised, tmp_path, ctxtop):
    claude = Cached(model="homemade-7b")
    claude.user("Go.")
    claude.run("make", prose(6000))
    report = advised(grow_to(claude, 300_000, 6000))
    assert (report["verdict"], report["unit"]) == ("compact_now", "tokens")
    assert (report["cost_usd"], report["break_even"], report["waste"][0]["cost_usd"]) == (None, None, None)
    assert "$" not in ctxtop("advise", tmp_path / "s.jsonl").out
    priced = advised(claude, "--price", "input=2,output=0")
    assert priced["cost_usd"] == pytest.approx(sum(claude.prompts) * 2e-6)


def test_a_free_model_is_decided_in_tokens_too(advised):
    report = advised(long_session(), *MILLION, "--price", "input=0,output=0,cache_read=0,cache_write=0")
    assert (report["verdict"], report["unit"]) == ("compact_now", "tokens")


def test_a_session_with_no_call(ctxtop, tmp_path):
    claude = Claude()
    claude.user("Hello?")
    path = claude.write(tmp_path / "s.jsonl")
    assert [ctxtop(command, path).code for command in ("advise", "tools", "whatif")] == [1, 1, 1]


def test_transcript_text_cannot_drive_the_terminal(ctxtop, tmp_path):
    claude = Claude(model="odd\x1b[2Jmodel")
    claude.user("Go.")
    (use,) = claude.reply(tools=[("mcp__a\x1b]0;x__b\x9b", {"command": "echo \x1b[31m"})])
    claude.result(use, prose(6000))
    path = grow(claude, 2).write(tmp_path / "s.jsonl")
    for words in (
        ("advise", path),
        ("tools", path),
        ("compare", path, path),
        ("status", path),
        ("whatif", path),
    ):
        result = ctxtop(*words)
        assert (result.code, "\x1b" in result.out, "\x9b" in result.out) == (0, False, False)


def test_an_agent_that_has_long_been_silent_is_not_at_work(advised):
    claude = long_session(minutes_ago=90)
    claude.user("Go on.")
    claude.run("ls", "a b")
    assert "The agent has stopped" in advised(claude, *MILLION)["reason"]
    assert advised(claude, *MILLION, "--call", len(claude.prompts))["verdict"] == "compact_at_next_break"


def test_the_brief_goes_first_where_the_command_takes_no_instruction(advised):
    codex = Codex()
    codex.user("Never touch migrations/.")
    report = advised(grow_to(codex, 200_000, 20_000))
    assert (report["paste"], "migrations/" in report["send_first"]) == ("/compact", True)


def test_small_findings_wait_for_full(ctxtop, tmp_path):
    claude = grow(Cached(50_000), 20)
    claude.run("make", prose(1500))
    path = grow(claude, 1).write(tmp_path / "s.jsonl")
    assert ["\nWaste\n" in ctxtop("advise", path, *flags).out for flags in ((), ("--full",))] == [False, True]


def test_a_subagent_is_not_told_to_compact(ctxtop, tmp_path):
    claude = long_session()
    for record in claude.records:
        record["isSidechain"] = True
    path = claude.write(tmp_path / "parent/subagents/agent-1.jsonl")
    report = ctxtop("advise", path, *MILLION, "--json").json
    assert (report["verdict"], report["paste"], "sub-agent" in report["reason"]) == ("carry_on", "", True)
