import json
import os
import time
import tomllib
from datetime import timedelta

import pytest

from ctxtop.core.agents.settings.setup import Setting
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.whatif.ranking import ChangeRanking
from ctxtop.core.analysis.whatif.replay import SettingChange
from ctxtop.core.analysis.whatif.trial import ReplayedSession
from ctxtop.core.api.advice import advise
from ctxtop.core.api.whatif import whatif
from ctxtop.core.session.limits import setup_of
from ctxtop.core.session.overrides import Override
from ctxtop.core.views.whatif import whatif_report, whatif_sections
from tests.advice.sessions import Cached, grow, grow_to
from tests.builders import Codex, Pi, definition, prose

MILLION = Override(window=1_000_000)


def working(turns, **options):
    """Each turn is five calls, and adds about 12K tokens."""
    claude = Cached(20_000, **options)
    for turn in range(turns):
        claude.user("Go on.")
        for step in range(4):
            claude.run("make", prose(2500, f"{turn} {step}"))
        claude.reply("Done.")
    return claude


def by_kind(report):
    return {change.kind: change for change in report.changes}


def test_the_schedule_follows_the_verdict_and_knows_nothing_of_later_calls(tmp_path):
    session = working(30).load(tmp_path / "whole")
    schedule = whatif(session, given=MILLION).sessions[0].compact_before_calls
    assert len(schedule) > 1
    assert all(session.ledger.entry(number).call.after_prompt for number in schedule if number <= 150)
    verdicts = [advise(session, number, given=MILLION).verdict for number in range(5, schedule[0], 5)]
    assert verdicts == ["carry_on"] * (len(verdicts) - 1) + ["compact_now"]
    for turns in (12, 19, 26):
        early = whatif(working(turns).load(tmp_path / str(turns)), given=MILLION).sessions[0]
        assert early.compact_before_calls == [number for number in schedule if number <= 5 * turns + 1]


def test_with_no_change_the_replay_gives_the_real_bill(tmp_path):
    claude = working(2)
    session = claude.load(tmp_path)
    (row,) = whatif(session).sessions
    assert (row.compact_before_calls, row.saving_usd) == ([], 0)
    assert row.cost_usd == advise(session).cost_usd > 0


def test_a_replayed_compaction_saves_what_a_real_one_does(tmp_path):
    def run(compact_before=None, after=0):
        claude = Cached(20_000)
        grow(grow(claude, 1, 1), 1, 180_000)
        for _ in range(40):
            if len(claude.prompts) + 1 == compact_before:
                claude.compact(prose(10), after)
            grow(claude, 1, 100)
        return claude.load(tmp_path / str(compact_before))

    plain = run()
    (row,) = whatif(plain, given=MILLION).sessions
    (number,) = row.compact_before_calls
    then = advise(plain, number - 1, given=MILLION)
    real = PriceList().session_cost(run(number, then.size_after_tokens))
    # The transcript has no summarising call or extra calls, and this provider also forgets the prefix.
    later = run(number, then.size_after_tokens).ledger.entries[number - 1 :]
    extra_calls = sum(0.3 * (0.5 * entry.prompt_tokens + 25 * 300) for entry in later)
    unrecorded = 0.5 * (then.prompt_tokens + then.size_after_tokens) + 25 * 4000 + extra_calls
    assert row.cost_usd - row.saving_usd == pytest.approx(real + (unrecorded - 5.75 * 20_000) / 1e6, rel=0.01)


def test_the_break_after_the_last_call_is_scheduled_and_only_costs(tmp_path):
    (row,) = whatif(working(8).load(tmp_path), given=MILLION).sessions
    assert (row.calls, row.compact_before_calls, row.saving_usd < 0) == (40, [41], True)


def test_what_todays_release_would_save_by_itself_is_not_claimed(tmp_path, home):
    claude = working(60, model="claude-opus-4-8")
    for record in claude.records:
        record["version"] = "2.1.150"
    path = claude.write(tmp_path / "s.jsonl")
    against_today = whatif(path).sessions[0].saving_usd
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"autoCompactWindow": 1000000}')
    assert 0 < against_today < 0.6 * whatif(path).sessions[0].saving_usd


def test_changes_are_ranked_with_the_text_to_paste(ctxtop, tmp_path):
    path = working(30).write(tmp_path / "s.jsonl")
    report = ctxtop("whatif", path, "--window", "1m", "--compact-at", "167k", "--json").json
    savings = [change["saving_usd"] for change in report["changes"]]
    assert savings == sorted(savings, reverse=True)
    assert 0 < savings[-1] < savings[0] < report["cost_usd"]
    sized = next(change for change in report["changes"] if change["kind"] == "auto_compact_size")
    assert json.loads(sized["paste"]) == {"autoCompactWindow": 200_000}
    assert sized["paste"] in sized["how"]
    out = ctxtop("whatif", path, "--window", "1m").out
    assert all(words in out for words in ("1. ", "do not add", "unchanged", "worse answers"))


@pytest.mark.parametrize(
    ("saving", "kinds"), [(5.5, ["auto_compact_size"]), (9.0, ["follow_verdict", "auto_compact_size"])]
)
def test_a_habit_must_save_clearly_more_than_a_setting_and_nothing_under_1_percent_is_listed(saving, kinds):
    changes = [
        SettingChange("follow_verdict", saving, setting=Setting("/compact")),
        SettingChange("auto_compact_size", 5.0, size=130_000, setting=Setting("limit = 130000", "a.toml")),
        SettingChange("output_cap", 0.19, size=2000, setting=Setting("cap = 2000", "a.toml")),
    ]
    session = ReplayedSession("s.jsonl", "codex", 200, 9_000_000, 20.0, [], saving)
    report = whatif_report(ChangeRanking([session], changes, []))
    assert [change.kind for change in report.changes] == kinds
    printed = [section for section in whatif_sections(report, None) if section.paste]
    assert [section.paste for section in printed] == [change.paste for change in report.changes]
    assert ("would have saved 27.5%" in printed[-1].lines[0]) == ("follow_verdict" not in kinds)


def test_compacting_at_breaks_is_listed_beside_a_setting_where_ctxtop_can_do_it_unasked():
    unasked = Setting("ctxtop install --auto-compact", step="to have that done for you, run")
    changes = [
        SettingChange("follow_verdict", 5.5, setting=unasked),
        SettingChange("auto_compact_size", 5.0, size=130_000, setting=Setting("limit = 130000", "a.json")),
    ]
    session = ReplayedSession("s.jsonl", "claude-code", 200, 9_000_000, 20.0, [], 5.5)
    report = whatif_report(ChangeRanking([session], changes, []))
    assert [change.paste for change in report.changes] == [unasked.text, "limit = 130000"]


def test_a_trigger_is_set_for_the_window_of_the_model_that_the_setting_names(ctxtop, tmp_path):
    large, small = grow_to(Pi(model="claude-opus-4-8"), 200_000), Pi(model="gpt-5.5")
    small.clock += timedelta(days=1)
    paths = large.write(tmp_path / "a.jsonl"), grow_to(small, 200_000).write(tmp_path / "b.jsonl")
    report = ctxtop("whatif", *paths, "--compact-at", "100k", "--json").json
    (paste,) = (c["paste"] for c in report["changes"] + report["no_gain"] if c["kind"] == "auto_compact_size")
    ((model, budget),) = json.loads(paste)["compaction"]["modelOverrides"].items()
    assert (model.endswith("/gpt-5.5"), budget) == (True, {"reserveTokens": 172_000})


def test_pauses_are_priced_both_ways(tmp_path):
    claude = grow_to(Cached(20_000), 120_000, 20_000)
    claude.clock += timedelta(minutes=20)
    claude.cold = True
    lost = claude.prompts[-1]
    changes = by_kind(whatif(grow(claude, 2, 10).load(tmp_path)))
    assert changes["compact_before_idle"].saving_usd > 0.1
    written = claude.prompts[-1]
    assert changes["long_cache"].saving_usd * 1e6 == pytest.approx(lost * 5.75 - written * 3.75)


def test_a_subagents_misses_count_only_towards_its_own_setting(tmp_path):
    claude = grow_to(Cached(20_000), 120_000, 20_000)
    claude.clock += timedelta(minutes=20)
    claude.cold = True
    for record in grow(claude, 2, 10).records:
        record["isSidechain"] = True
    report = whatif(claude.write(tmp_path / "session/subagents/agent-a1.jsonl"))
    (change,) = (c for c in report.changes + report.no_gain if c.kind != "auto_compact_size")
    assert (change.kind, json.loads(change.paste)) == (
        "long_subagent_cache",
        {"subagentPromptCacheTtl": "1h"},
    )


def test_what_makes_the_prompt_larger_is_never_turned_off(tmp_path):
    setup = setup_of(working(1).load(tmp_path))
    assert setup.tool_off_setting("Workflow") and setup.skill_off_setting("dataviz")
    assert not any(setup.tool_off_setting(tool) for tool in ("ToolSearch", "Skill", "Bash"))
    assert setup.skill_off_setting("workflow-authoring") is None


def test_an_output_cap_for_codex(tmp_path):
    codex = Codex()
    codex.user("Go.")
    codex.run("make", prose(12_000))
    change = by_kind(whatif(grow(codex, 10, 10).load(tmp_path)))["output_cap"]
    assert change.paste == "tool_output_token_limit = 2000"
    assert change.how.startswith("Put at the top of ~/.codex/config.toml")
    cut = prose(12_000)[8000:]  # Codex takes a token to be four bytes.
    assert change.saving_tokens == pytest.approx(10 * codex.tokens(cut), rel=0.01)


def equipped(server, skill):
    claude = Cached(0)
    claude.shape("Be brief.", [definition(f"mcp__{name}__find", 2000) for name in ("shop", "mail", "docs")])
    listing = "".join(f"- {name}: {prose(300, name)}\n" for name in ("deploy", "review", "audit"))
    claude.add(
        "attachment",
        attachment={"type": "skill_listing", "content": listing},
        rendered=[{"content": listing}],
    )
    claude.prompt += claude.tokens(listing)
    claude.user("Go.")
    for use in claude.reply(tools=[(f"mcp__{server}__find", {}), ("Skill", {"skill": skill})]):
        claude.result(use, "Found.")
    return grow(claude, 9, 10)


def test_only_what_no_session_used_is_offered_for_dropping(tmp_path):
    sessions = [
        equipped("shop", "deploy").load(tmp_path / "a"),
        equipped("mail", "review").load(tmp_path / "b"),
    ]
    changes = [change for change in whatif(sessions).changes if change.kind.startswith("drop")]
    server, skills = changes
    assert ("docs" in server.paste, server.sessions) == (True, 2)
    assert server.saving_usd * 1e6 == pytest.approx(server.saving_tokens / 10 * (6.25 + 9 * 0.5), rel=0.01)
    assert list(json.loads(skills.paste)["skillOverrides"]) == ["audit"]


def test_the_default_is_the_projects_last_30_days_with_subagents(ctxtop, home, project):
    folder = home / ".claude/projects/shop"
    recent = working(1, cwd=project).write(folder / "recent.jsonl")
    child = working(1, cwd=project, id="3").write(folder / "recent/subagents/agent-1.jsonl")
    old = working(1, cwd=project, id="1").write(folder / "old.jsonl")
    other = working(1, cwd="/elsewhere", id="2").write(home / ".claude/projects/other/s.jsonl")
    os.utime(old, (0, time.time() - 40 * 86_400))

    def replayed(*flags):
        return {session["path"] for session in ctxtop("whatif", *flags, "--json").json["sessions"]}

    assert replayed() == {str(recent), str(child)}
    assert replayed("--days", 50) == {str(recent), str(child), str(old)}
    assert replayed("--all") == {str(recent), str(child), str(other)}


def test_an_applied_change_is_marked_and_not_offered_again(ctxtop, home, project):
    working(30, cwd=project).write(home / ".claude/projects/shop/s.jsonl")
    words = ("whatif", "--compact-at", "100k")
    kinds = [change["kind"] for change in ctxtop(*words, "--json").json["changes"]]
    number = kinds.index("auto_compact_size") + 1
    ctxtop(*words, "--apply", number, "--yes")
    out = ctxtop(*words).out
    assert ". Already applied: Auto-compact at 100K" in out
    assert "autoCompactWindow" not in out


def test_a_session_named_by_two_paths_counts_once(ctxtop, tmp_path):
    (tmp_path / "runs").mkdir()
    path = working(2).write(tmp_path / "runs/s.jsonl")
    names = (path, tmp_path / "runs/../runs")
    assert len(ctxtop("whatif", *names, "--json").json["sessions"]) == 1
    assert ctxtop("tools", *names, "--json").json["sessions"] == 1


def test_any_number_of_days_can_be_looked_back(ctxtop):
    assert ctxtop("whatif", "--days", 10**400).code == 1


def test_a_model_with_no_price_is_replayed_in_tokens(ctxtop, tmp_path):
    path = working(30, model="homemade-7b").write(tmp_path / "s.jsonl")
    best = ctxtop("whatif", path, "--json").json["changes"][0]
    assert (best["saving_usd"], best["saving_tokens"] > 0) == (None, True)
    assert "$" not in ctxtop("whatif", path).out


def test_an_unreadable_file_is_named_and_the_rest_replayed(ctxtop, tmp_path):
    (bad := tmp_path / "bad.jsonl").write_text("not a transcript\n")
    report = ctxtop("whatif", working(1).write(tmp_path / "s.jsonl"), bad, "--json").json
    assert (len(report["sessions"]), "bad.jsonl" in report["skipped"][0]) == (1, True)
    assert ctxtop("whatif", bad).code == 2


@pytest.mark.parametrize(("calls", "offered"), [(10, []), (500, ["Notebook"])])
def test_a_built_in_tool_is_called_unused_only_after_many_calls(tmp_path, calls, offered):
    claude = Cached(0)
    claude.shape("Be brief.", [definition("Bash"), definition("Notebook", 900)])
    claude.user("Go.")
    claude.run("ls", "a b")
    change = by_kind(whatif(grow(claude, calls, 5).load(tmp_path))).get("drop_tools")
    assert (json.loads(change.paste)["permissions"]["deny"] if change else []) == offered


def test_a_setting_of_several_lines_is_printed_as_it_is(ctxtop, tmp_path):
    codex = Codex()
    listing = f"<skills_instructions>\n- deploy: {prose(900)}\n</skills_instructions>"
    codex.add("response_item", **codex.message("developer", listing))
    codex.prompt += codex.tokens(listing)
    path = grow(codex, 5).write(tmp_path / "s.jsonl")
    (change,) = ctxtop("whatif", path, "--json").json["changes"]
    assert tomllib.loads(change["paste"]) == {"skills": {"config": [{"name": "deploy", "enabled": False}]}}
    assert change["paste"] in ctxtop("whatif", path).out


def test_a_store_that_cannot_be_read_is_named(ctxtop, home):
    working(1).write(home / ".claude/projects/shop/s.jsonl")
    (store := home / ".local/share/opencode").mkdir(parents=True)
    (store / "opencode.db").write_bytes(b"SQLite format 3\0" + bytes(range(256)) * 20)
    assert "opencode.db" in ctxtop("whatif", "--all").out


def test_a_setting_is_for_todays_version_of_the_agent(tmp_path):
    claude = working(12)
    for record in claude.records:
        record["version"] = "2.0.55"
    change = by_kind(whatif(claude.load(tmp_path), compact_at="100k"))["auto_compact_size"]
    assert json.loads(change.paste) == {"autoCompactWindow": 133_000}
