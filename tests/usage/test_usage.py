import json
import shutil
import time
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ctxtop as package
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.whatif.applied import AppliedChange, record_file, save_applied_changes
from ctxtop.core.api.causes import priced_turns
from ctxtop.core.api.usage import By, Period, repetition, scan_usage
from ctxtop.core.model.causes import CauseKind
from ctxtop.core.model.records import Category
from tests.advice.sessions import Cached
from tests.builders import Codex, Pi, prose, short_session

SEPTEMBER = ("--since", "2026-09-01", "--until", "2026-09-30")
WRITE_USD = 6.25e-6
READ_USD = 0.5e-6


@pytest.fixture(autouse=True)
def utc(monkeypatch):
    yield from in_zone(monkeypatch, "UTC")


def in_zone(monkeypatch, zone):
    if not hasattr(time, "tzset"):
        pytest.skip("The time zone cannot be set here.")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        yield
    time.tzset()


def worker(cwd="/home/dev/shop", name="a", day=1):
    claude = Cached(cwd=cwd, id=f"{name * 8}-5b7d-7e2f-8a6b-1c2d3e4f5a6b")
    claude.clock = datetime(2026, 9, day, tzinfo=UTC)
    claude.serial = ord(name) * 1000
    claude.user("Mend the zebrafish checkout.")
    (read,) = claude.reply(tools=[("Read", {"file_path": f"{cwd}/src/okapi.py"})], thinking=300)
    claude.result(read, prose(3000))
    claude.run("./narwhal.sh --all", prose(2000))
    claude.reply("Done.")
    return claude


def filed(home, builder):
    return builder.write(home / ".claude/projects/p" / f"{builder.id}.jsonl")


def with_subagent(home):
    claude = worker()
    claude.user("Review it.")
    (task,) = claude.reply(tools=[("Agent", {"description": "Review", "prompt": "Review it."})])
    helper = Cached(id=claude.id, model="claude-haiku-4-5")
    helper.serial = 500
    helper.clock = claude.clock
    short_session(helper)
    for record in helper.records:
        record["isSidechain"] = True
    claude.result(task, "Fine.")
    claude.reply("It is fine.")
    path = filed(home, claude)
    return claude, path, helper.write(path.with_suffix("") / "subagents/agent-a1.jsonl")


def listed_cost(path):
    return PriceList().session_cost(package.open_session(path))


def costs(document):
    return {group["label"]: group["cost_usd"] for group in document["groups"]}


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.sampled_from(["run", "read", "ask", "poll", "cold", "night", "model", "compact"]), max_size=14
    )
)
def test_every_grouping_adds_up_to_the_bill(tmp_path, steps):
    claude = worker()
    for place, step in enumerate(steps):
        if step == "ask":
            claude.user(prose(20, place))
        elif step == "compact":
            claude.compact(prose(200, place), 5000)
        elif step == "model":
            claude.model = "claude-sonnet-4-6"
        claude.clock += timedelta(hours=20 if step == "night" else 0)
        claude.cold = step in ("cold", "night", "model")
        command = {"read": f"cat {place % 3}.py", "poll": "sleep 30"}.get(step, "make test")
        claude.run(command, prose(50 * place + 1, place), thinking=place % 2 * 100)
    session = claude.load(tmp_path)
    spending = scan_usage(session)
    assert spending.cost_usd - spending.estimated_usd == pytest.approx(PriceList().session_cost(session))
    assert priced_turns(session).cost_usd == pytest.approx(spending.cost_usd)
    for by in By:
        groups = spending.groups(by)
        assert sum(group.cost_usd for group in groups) == pytest.approx(spending.cost_usd)
        assert all(group.cost_usd >= 0 for group in groups)
    for cause in spending.groups(By.CAUSE):
        days = spending.groups(By.DAY, cause=cause.key)
        assert sum(day.cost_usd for day in days) == pytest.approx(cause.cost_usd)


@pytest.mark.parametrize("builder", [Codex, Pi])
def test_other_agents_add_up_too(ctxtop, tmp_path, builder):
    path = short_session(builder()).write(tmp_path / "s.jsonl")
    document = ctxtop("usage", path, "--json").json
    assert document["cost_usd"] == pytest.approx(listed_cost(path))
    assert sum(costs(document).values()) == pytest.approx(document["cost_usd"])
    assert max(costs(document), key=costs(document).get) in ("System prompt and tools", "Reading access.log")


def test_a_call_with_a_tier_and_a_provider_is_billed_once(ctxtop, tmp_path):
    codex = Codex(meta={"model_provider": "openai"})
    codex.add("event_msg", type="thread_settings_applied", thread_settings={"service_tier": "priority"})
    path = short_session(codex).write(tmp_path / "s.jsonl")
    assert package.open_session(path).reader.calls[0].billed
    assert ctxtop("usage", path, "--json").json["cost_usd"] == pytest.approx(listed_cost(path))


def test_a_result_pays_for_being_written_and_then_carried(ctxtop, tmp_path):
    claude = Cached()
    claude.user("Go.")
    claude.run("make test", prose(10_000))
    for _ in range(10):
        claude.reply("Still here.")
    groups = costs(ctxtop("usage", claude.write(tmp_path / "s.jsonl"), "--json").json)
    expected = claude.tokens(prose(10_000)) * (WRITE_USD + 9 * READ_USD)
    assert groups["Results of make test"] == pytest.approx(expected, rel=0.03)


def test_a_cold_cache_costs_what_a_hit_would_have_saved(ctxtop, tmp_path):
    claude = worker()
    lost = claude.prompts[-1]
    claude.clock += timedelta(hours=2)
    claude.cold = True
    claude.user("And now?")
    claude.reply("Nothing.")
    document = ctxtop("usage", claude.write(tmp_path / "s.jsonl"), "--json").json
    (cold,) = (group for group in document["groups"] if group["kind"] == "cold_cache")
    assert cold["cost_usd"] == pytest.approx(lost * (WRITE_USD - READ_USD))
    assert (cold["note"], cold["call"]) == ("1 pause", 4)


def test_only_a_call_that_does_nothing_else_is_a_poll(ctxtop, tmp_path):
    codex = Codex()
    codex.user("Build it.")
    codex.run("make", "Process running with session ID 7\nOutput:\n")
    poll = ("write_stdin", {"session_id": 7, "chars": ""})
    typing = ("write_stdin", {"session_id": 7, "chars": "y\n"})
    for tools in ([typing], [poll, ("exec_command", {"cmd": "ls"})], [poll], [poll], [poll]):
        for use in codex.reply(tools=tools):
            codex.result(use, "Process running with session ID 7\nOutput:\n")
    session = codex.load(tmp_path)
    groups = costs(ctxtop("usage", session.location.path, "--json").json)
    polls = [PriceList().cost(entry.call) for entry in session.ledger.entries[-3:]]
    assert groups["Calls that only poll"] == pytest.approx(sum(polls))
    assert repetition(session) == "polling"


@pytest.mark.parametrize(
    ("outputs", "expected"), [(["failed"] * 8, "looping"), (map(prose, range(1, 9)), "")]
)
def test_a_loop_gets_the_same_result_each_time(tmp_path, outputs, expected):
    claude = worker()
    for output in outputs:
        claude.run("make test", output)
    assert repetition(claude.load(tmp_path)) == expected


def test_a_call_counts_once_however_many_files_copy_it(ctxtop, home):
    claude = worker()
    first = listed_cost(filed(home, claude))
    claude.id = "b" * 8 + claude.id[8:]
    for record in claude.records:
        record["sessionId"] = claude.id
    claude.clock += timedelta(days=2)
    claude.user("Go on.")
    claude.run("make", prose(100))
    resumed = filed(home, claude)
    shutil.copytree(resumed.parent, resumed.parent.with_name("backup"))
    whole = listed_cost(resumed)
    for by in ("day", "session"):
        document = ctxtop("usage", "--all", *SEPTEMBER, "--by", by, "--json").json
        assert sorted(costs(document).values()) == pytest.approx(sorted([first, whole - first]))
    by_cause = ctxtop("usage", "--all", *SEPTEMBER, "--json").json
    assert (sum(costs(by_cause).values()), by_cause["calls"]) == (pytest.approx(whole), 4)


def test_a_copy_does_not_bill_a_sub_agents_last_requests_again(ctxtop, home):
    claude = worker()
    message = {"id": "m1", "model": claude.model, "usage": {"input_tokens": 70_000}}
    claude.add("progress", data={"agentId": "a1", "message": {"timestamp": claude.now(), "message": message}})
    claude.write(home / ".claude/projects/p/first.jsonl")
    claude.user("Go on.")
    claude.reply("Done again.")
    whole = listed_cost(filed(home, claude))
    for command in ("usage", "whatif"):
        assert ctxtop(command, home / ".claude/projects/p", "--json").json["cost_usd"] == pytest.approx(whole)


def test_a_call_counts_on_its_own_local_day(ctxtop, home, monkeypatch):
    filed(home, worker(day=2))
    assert list(costs(ctxtop("usage", "--all", *SEPTEMBER, "--by", "day", "--json").json)) == ["2026-09-02"]
    for _ in in_zone(monkeypatch, "XST8"):
        by_day = costs(ctxtop("usage", "--all", *SEPTEMBER, "--by", "day", "--json").json)
    assert list(by_day) == ["2026-09-01"]


def test_a_project_beside_the_period_before(ctxtop, home, project):
    before = listed_cost(filed(home, worker(project, "a", day=3)))
    now = sum(listed_cost(filed(home, worker(project, name, day=12))) for name in "bc")
    filed(home, worker("/home/dev/other", "d", day=12))
    words = ("usage", "--until", "2026-09-14", "--days", "7")
    document = ctxtop(*words, "--json").json
    assert (document["cost_usd"], document["previous_cost_usd"]) == pytest.approx((now, before))
    assert "up 100%" in ctxtop(*words).out
    assert list(costs(ctxtop(*words, "--all", "--by", "project", "--json").json)) == ["shop", "other"]


def test_a_period_that_has_not_ended_is_compared_with_as_many_days_as_it_has_had():
    first = date.today() - timedelta(3)
    assert Period(first, first + timedelta(30)).before == Period(first - timedelta(4), first - timedelta(1))
    assert Period(first, first + timedelta(1)).before.days == 2


def test_every_command_gives_one_total_with_sub_agents_and_compactions(ctxtop, home):
    claude, path, helper = with_subagent(home)
    last_prompt = claude.prompts[-1]
    claude.compact(prose(1000), 5000)
    claude.reply("Going on.")
    claude.write(path)
    document = ctxtop("usage", path, "--json").json
    summary_usd = last_prompt * READ_USD + claude.tokens(prose(1000)) * 25e-6
    assert document["estimated_usd"] == pytest.approx(summary_usd, rel=0.1)
    whole = listed_cost(path) + listed_cost(helper) + document["estimated_usd"]
    assert costs(document)["Sub-agents"] == pytest.approx(listed_cost(helper))
    turns = priced_turns(package.open_session(path))
    totals = [
        document["cost_usd"],
        ctxtop("usage", "--all", *SEPTEMBER, "--json").json["cost_usd"],
        ctxtop("tools", path, "--json").json["cost_usd"],
        ctxtop("advise", path, "--json").json["cost_usd"],
        ctxtop("whatif", path, "--json").json["cost_usd"],
        ctxtop("whatif", path, helper, "--json").json["cost_usd"],
        ctxtop("whatif", "--all", "--json").json["cost_usd"],
        package.whatif(package.open_session(path)).cost_usd,
        turns.cost_usd,
        sum(turn.cost_usd for turn in turns.turns),
        turns.usd_since(0),
    ]
    assert totals == pytest.approx([whole] * len(totals))
    assert f"${whole:.2f}" in ctxtop("report", path).out.splitlines()[0]
    assert f"${whole:.2f}" in ctxtop("status", path, "--format", "{cost}").out
    by_prompt = costs(ctxtop("usage", path, "--by", "prompt", "--json").json)
    assert by_prompt["Review it."] == pytest.approx(turns.turns[1].cost_usd)


def test_a_growing_sub_agent_raises_its_sessions_cost(home):
    _, path, helper = with_subagent(home)
    lines = helper.read_bytes().splitlines(keepends=True)
    helper.write_bytes(b"".join(lines[:3]))
    session = package.open_session(path)
    turns = priced_turns(session)
    helper.write_bytes(b"".join(lines))
    assert (
        turns.subagents_usd < priced_turns(session, turns).subagents_usd == pytest.approx(listed_cost(helper))
    )


def test_a_cause_leads_to_its_sessions_and_the_call(home):
    filed(home, worker(name="a"))
    claude = worker(name="b")
    claude.run("cat src/okapi.py", prose(9000))
    claude.reply("Read again.")
    path = filed(home, claude)
    spending = scan_usage(all_projects=True, since=date(2026, 9, 1))
    (file,) = (group for group in spending.groups("cause") if group.kind is CauseKind.FILES)
    dearest, _ = spending.groups("session", cause=file.key)
    assert (file.name, file.count, file.sessions) == ("src/okapi.py", 3, 2)
    assert (dearest.location.path, dearest.call, dearest.title) == (path, 5, "Mend the zebrafish checkout.")


def test_a_sub_agents_report_is_a_result_and_no_instruction(tmp_path):
    claude = worker()
    (task,) = claude.reply(tools=[("Agent", {"description": "Review"})])
    claude.result(task, "Started.")
    claude.reply("Waiting.")
    header = f'<tool-use-id>{task[0]}</tool-use-id>\n<summary>Agent "Review" completed</summary>'
    claude.user(f"<task-notification>\n{header}\n<result>{prose(4000)}</result>\n</task-notification>")
    claude.reply("Read it.")
    session = claude.load(tmp_path)
    last = session.ledger.entries[-1]
    assert (last.biggest_arrival.label, last.composition[Category.INSTRUCTIONS]) == ("Agent Review", 0)
    assert len(session.reader.prompts) == 1


def test_neither_the_cache_nor_the_page_holds_text_or_names(ctxtop, home):
    filed(home, worker("/home/dev/quokka"))
    for by in By:
        words = ("usage", "--all", *SEPTEMBER, "--by", by, "--format", "markdown")
        page = ctxtop(*words).out
        assert page.startswith("# Usage") and "```text" in page
        assert not [word for word in ("zebrafish", "okapi", "narwhal", "quokka") if word in page]
        assert "zebrafish" not in ctxtop(*words, "--names").out
    assert "okapi" in ctxtop("usage", "--all", *SEPTEMBER, "--format", "markdown", "--names").out
    cached = (home / "ctxtop/cache.db").read_bytes()
    assert not [word for word in (b"zebrafish", b"okapi", b"narwhal") if word in cached]


def test_the_page_names_no_unknown_tool_and_no_models_folder(ctxtop, home):
    claude = worker()
    (use,) = claude.reply(tools=[("wombat_get_issue", {"id": 7})])
    claude.result(use, prose(9000))
    claude.reply("Read.")
    claude.model = "/home/dev/wombat/brew.gguf"
    claude.user("Again.")
    claude.reply("Done.")
    filed(home, claude)
    for by in ("cause", "model"):
        words = ("usage", "--all", *SEPTEMBER, "--by", by, "--format", "markdown")
        page = ctxtop(*words).out
        assert "wombat" not in page and "brew.gguf" in page
    assert "Results of wombat_get_issue" in costs(ctxtop("usage", "--all", *SEPTEMBER, "--json").json)


def test_the_page_names_a_common_program_but_not_its_subcommand(ctxtop, home):
    claude = worker()
    claude.run("pytest", prose(20_000))
    claude.run("git wombat", prose(20_000))
    claude.reply("Done.")
    filed(home, claude)
    page = ctxtop("usage", "--all", *SEPTEMBER, "--format", "markdown").out
    assert "| Results of pytest |" in page and "| Results of one git subcommand |" in page
    assert "wombat" not in page


def test_a_name_is_found_even_where_the_transcript_spells_it_otherwise(ctxtop, home):
    claude = worker()
    claude.run("cat café.py", prose(9000))
    claude.reply("Read.")
    filed(home, claude).write_text("".join(json.dumps(record) + "\n" for record in claude.records))
    assert "Reading café.py" in costs(ctxtop("usage", "--all", *SEPTEMBER, "--json").json)


def test_a_change_is_marked_with_its_before_and_after(ctxtop, home):
    before = worker(name="a", day=5)
    before.run("make", prose(20_000))
    before.reply("Built.")
    after = worker(name="b", day=20)
    filed(home, before)
    filed(home, after)
    moment = datetime(2026, 9, 10, tzinfo=UTC).timestamp()
    save_applied_changes(
        [AppliedChange(moment, "auto_compact_size", "Auto-compact at 160K", "claude-code", "", "")]
    )
    (change,) = ctxtop("usage", "--all", *SEPTEMBER, "--json").json["changes"]
    means = [sum(builder.prompts) / len(builder.prompts) for builder in (before, after)]
    assert (change["day"], change["measure"]) == ("2026-09-10", "prompt_tokens")
    assert [change["before"], change["after"]] == pytest.approx(means)
    out = ctxtop("usage", "--all", *SEPTEMBER).out
    assert out.count("↓") == 2 and "need not be the cause" in out


@pytest.mark.parametrize("damage", ["cut short", "no date"])
def test_a_damaged_record_of_changes_does_not_hide_the_bill(ctxtop, home, damage):
    filed(home, worker(name="a", day=5))
    save_applied_changes([AppliedChange(1e300, "output_cap", "Cap results", "claude-code", "", "")])
    if damage == "cut short":
        record_file().write_text("[{")
    done = ctxtop("usage", "--all", *SEPTEMBER)
    assert (done.code, "No applied change is marked" in done.out) == (0, True)


def test_a_model_with_no_price_is_left_out_and_named(ctxtop, tmp_path):
    path = short_session(Cached(model="home-brew-7b")).write(tmp_path / "s.jsonl")
    assert ctxtop("usage", path, "--json").json["unpriced_calls"] == 3
    out = ctxtop("usage", path).out
    assert "home-brew-7b" in out and "$0" not in out and out.splitlines()[0].endswith("no price")
    assert ctxtop("usage", path, "--price", "input=1,output=2", "--json").json["cost_usd"] > 0


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (("--since", "2026-09-09", "--until", "2026-09-01"), 2),
        (("--since", "2026-09-01", "--days", "3"), 2),
        (("--since", "0001-01-01"), 2),
        (("--since", "soon"), 2),
        (("--json", "--format", "markdown"), 2),
        (("--all", "--since", "2026-01-01", "--until", "2026-01-02"), 1),
        (("--all", "--days", "99999999999"), 0),
    ],
)
def test_odd_periods(ctxtop, home, words, code):
    filed(home, worker())
    result = ctxtop("usage", *words)
    assert (result.code, bool(result.err)) == (code, code != 0)


def test_tools_over_many_sessions_cost_what_they_cost_in_each(ctxtop, home):
    paths = [filed(home, worker(name=name)) for name in "ab"]

    def bash(document):
        return next(tool["cost_usd"] for tool in document["tools"] if tool["name"] == "Bash")

    each = sum(bash(ctxtop("tools", path, "--json").json) for path in paths)
    assert bash(ctxtop("tools", "--all", "--json").json) == pytest.approx(each)


def test_tools_over_many_sessions_count_what_sub_agents_used(ctxtop, home):
    _, path, helper = with_subagent(home)

    def calls(*words):
        return sum(tool["calls"] for tool in ctxtop("tools", *words, "--json").json["tools"])

    assert calls("--all") == calls(path.parent) == calls(path) + calls(helper) > calls(path)
    assert "Over 1 session and 1 sub-agent." in ctxtop("tools", "--all").out
