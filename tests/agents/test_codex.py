import pytest

from ctxtop.core.model.listing import Location
from ctxtop.core.model.quota import QuotaReading
from ctxtop.core.model.records import Category
from ctxtop.core.model.tokens.counting import Basis
from ctxtop.core.model.tools import Todo
from ctxtop.core.session.session import load_session
from tests.agents.following import last, prompts
from tests.builders import Codex, compact, labels, prose, short_session

CHILD = "1f3a9c1e-5b7d-7e2f-8a6b-1c2d3e4f5a6b"


@pytest.mark.parametrize("usage_records", [False, True])
def test_each_response_is_one_call(tmp_path, usage_records):
    log = short_session(Codex(usage_records=usage_records))
    log.records.append(log.records[-1])
    log.add("event_msg", type="token_count", info=None)
    estimate = {"last_token_usage": {"input_tokens": 0}, "total_token_usage": {"total_tokens": 5}}
    log.add("event_msg", type="token_count", info=estimate)
    session = log.load(tmp_path)
    assert prompts(session) == log.prompts
    assert last(session)[Category.SYSTEM] == pytest.approx(log.tokens(prose(300, "base")), rel=0.1)
    assert last(session)[Category.UNRECORDED_PREFIX] == pytest.approx(5000, rel=0.01)
    assert session.ledger.entries[0].call.window_tokens == 258_400
    assert session.ledger.basis(session.reader.prefix.blocks[0], log.model) is Basis.ESTIMATED


@pytest.mark.parametrize("order", ["item usage output", "item output usage", "usage item output"])
def test_usage_may_be_logged_anywhere_in_its_response(tmp_path, order):
    log = Codex()
    log.user("Look.")
    for seed in range(3):
        log.run(f"cat {seed}", prose(300, seed))
        named = dict(zip(("item", "usage", "output"), log.records[-3:], strict=True))
        log.records[-3:] = [named[name] for name in order.split()]
    session = log.load(tmp_path)
    assert [len(labels(session, n, Category.TOOL_RESULTS)) for n in (1, 2, 3)] == [0, 1, 2]
    assert last(session)[Category.UNEXPLAINED] == 0


def test_injected_text_is_not_the_users(tmp_path):
    log = Codex()
    for text in (
        "# AGENTS.md instructions\nBe brief.",
        "<environment_context>x</environment_context>",
        "<b> is bold?",
    ):
        log.user(text)
    log.reply("Yes.")
    session = log.load(tmp_path)
    assert labels(session, 1, Category.INSTRUCTIONS) == ["AGENTS.md", "Environment context"]
    assert labels(session, 1, Category.USER) == ["<b> is bold?"]


def test_recorded_tools_and_instructions_count_once(tmp_path):
    log = Codex(prefix=0)
    tool = {"type": "function", "name": "find", "description": prose(400)}
    log.add(
        "response_item",
        type="additional_tools",
        tools=[{"type": "namespace", "name": "mcp__docs", "tools": [tool]}],
    )
    labelled = {
        "internal_chat_message_metadata_passthrough": {"content_item_kinds": ["model.base_instructions"]}
    }
    log.add("response_item", **log.message("developer", prose(300, "base")), **labelled)
    log.prompt += log.tokens(compact(tool))
    session = short_session(log).load(tmp_path)
    assert labels(session, 3, Category.SYSTEM) == ["Base instructions"]
    assert session.reader.prefix.blocks[1].tool.name == "mcp__docs__find"
    assert last(session)[Category.TOOL_DEFINITIONS] == pytest.approx(log.tokens(compact(tool)), rel=0.05)
    assert last(session)[Category.UNRECORDED_PREFIX] == last(session)[Category.UNEXPLAINED] == 0


@pytest.mark.parametrize("reply", ["We looked at the log.", ""])
def test_local_compaction(tmp_path, reply):
    log = short_session(Codex())
    log.prompt -= 5000
    log.reply(reply)
    summary = "Another model wrote: We looked at the log."
    history = [log.message("user", "Find the failed checkout."), log.message("user", summary)]
    log.add("compacted", message=summary, replacement_history=history)
    log.prompt = log.prompts[0] + log.tokens(summary)
    log.reply("Going on.")
    session = log.load(tmp_path)
    assert [entry.call.purpose for entry in session.ledger.entries] == ["work"] * 3 + ["summary", "work"]
    (compaction,) = session.reader.compactions
    assert (compaction.before_call, session.reader.text(compaction.summary)) == (5, summary)
    summarising, after = session.ledger.entries[3:]
    assert (summarising.composition[Category.UNRECORDED_PREFIX], summarising.shortfall) == (0, 0)
    assert [block.category for block in after.entered] == [Category.UNRECORDED_PREFIX, Category.SUMMARY]


@pytest.mark.parametrize("items", [[{"type": "compaction", "encrypted_content": "Zm9v"}], []])
def test_encrypted_summary_is_sized_by_usage(tmp_path, items):
    log = short_session(Codex())
    log.add(
        "compacted",
        message="",
        replacement_history=[log.message("user", "Find the failed checkout."), *items],
    )
    log.prompt = log.prompts[0] + 1500
    log.reply("Going on.")
    session = log.load(tmp_path)
    assert last(session)[Category.SUMMARY] == 1500
    assert session.reader.compactions[0].summary.opaque


def test_rollback_drops_whole_turns(tmp_path):
    log = short_session(Codex())
    size = log.prompt
    log.user("Wrong turn.")
    log.run("cat wrong", prose(400))
    log.add("event_msg", type="thread_rolled_back", num_turns=1)
    log.prompt = size
    log.user("Right turn.")
    log.reply("Yes.")
    session = log.load(tmp_path)
    assert labels(session, 5, Category.USER) == ["Find the failed checkout.", "Right turn."]
    assert session.ledger.entries[4].shortfall == 0


def test_web_search_results_belong_to_the_call_that_searched(tmp_path):
    log = short_session(Codex())
    log.user("Search.")
    log.add("response_item", type="web_search_call", action={"query": "timeouts"})
    log.prompt += 3000
    log.reply("Found.")
    entry = log.load(tmp_path).ledger.entries[-1]
    assert entry.biggest_arrival.label == "web_search timeouts (kept by the provider)"
    assert entry.composition[Category.UNEXPLAINED] == 0
    log.prompt -= 3000
    log.user("Thanks.")
    log.reply("Welcome.")
    after = log.load(tmp_path).ledger.entries[-1]
    assert [block.tool.name for block in (*after.left, *after.resized)] == ["web_search"]


def test_old_fork_replays_calls_that_are_not_its_own(tmp_path):
    parent = short_session(Codex())
    spawn = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id, "agent_nickname": "Scout"}}}
    child = Codex(id=CHILD, meta={"forked_from_id": parent.id, "source": spawn})
    header = child.records[0]
    child.records = [header, *({**record, "timestamp": header["timestamp"]} for record in parent.records)]
    child.prompt, child.total = parent.prompt, parent.total
    child.user("Review it.")
    child.reply("Good.")
    child.write(tmp_path / f"rollout-2026-09-01T00-00-09-{CHILD}.jsonl")
    session = load_session(
        Location(parent.write(tmp_path / f"rollout-2026-09-01T00-00-00-{parent.id}.jsonl"))
    )
    (helper,) = session.reader.subagents()
    fork = load_session(helper.location)
    assert (helper.title, fork.reader.id, prompts(fork)) == ("Scout", CHILD, child.prompts)
    assert "exec_command cat access.log" in labels(fork, 1)


def test_new_fork_reads_the_start_of_its_parents_file(tmp_path):
    parent = short_session(Codex())
    base = {"thread_id": parent.id, "end_byte_offset": len(parent.bytes())}
    child = Codex(id=CHILD, meta={"forked_from_id": parent.id, "history_base": base})
    child.prompt = parent.prompt
    parent.user("Later.")
    parent.reply("Not inherited.")
    path = parent.write(tmp_path / f"rollout-1-{parent.id}.jsonl")
    child.user("Review it.")
    child.reply("Good.")
    session = child.load(tmp_path)
    assert labels(session, 1, Category.USER) == ["Find the failed checkout.", "Review it."]
    result = next(block for block in session.ledger.window(1) if block.category is Category.TOOL_RESULTS)
    assert (prompts(session), session.reader.text(result)) == (child.prompts, prose(2000, 1))
    path.unlink()
    assert child.load(tmp_path).caveats() == ["history missing in 1 place"]


def run_script(log, script, events, *printed):
    """One `exec` call, with the events of the calls inside it."""
    log.reply(tools=[("exec", {})])
    call = log.records[-2]["payload"]
    del call["arguments"]
    call.update(type="custom_tool_call", input=script)
    for item in events:
        log.add(
            "event_msg", type="item_completed", item={"id": log.fresh("exec"), "status": "completed", **item}
        )
    texts = ["Script completed\nWall time 0.1 seconds\nOutput:\n", *printed]
    log.prompt += sum(map(log.tokens, texts))
    output = [{"type": "input_text", "text": text} for text in texts]
    log.add("response_item", type="custom_tool_call_output", call_id=call["call_id"], output=output)


def command(line, output, **fields):
    ran = {
        "type": "CommandExecution",
        "command": ["/bin/bash", "-lc", line],
        "cwd": "file:///home/dev/my%20shop",
    }
    return {**ran, "aggregated_output": output, **fields}


def test_the_calls_inside_a_script(tmp_path):
    log = Codex()
    log.user("Look.")
    both = [command("cat b.py", "beta"), command("make", "broken", exit_code=2)]
    run_script(log, "for (const cmd of all) text(await tools.exec_command({cmd}))", both, "broken", "beta")
    found = {"type": "McpToolCall", "server": "docs", "tool": "find", "arguments": {"query": "cart"}}
    run_script(log, "text(await tools.mcp__docs__find({query}))", [found], "{}")
    run_script(log, "await tools.update_plan({plan: [{step: 'Port', status: \"completed\"}]})", [], "ok")
    session = log.load(tmp_path)
    shell, mcp, _ = session.tool_runs()
    assert [use.program for use in shell.tool.inner] == ["cat", "make"]
    assert [(b.tool.command, b.tool.file, b.failed) for b in shell.results[1:]] == [
        ("make", "", True),
        ("cat b.py", "/home/dev/my shop/b.py", False),
    ]
    assert (mcp.tool.server, mcp.tool.via, [b.label for b in mcp.results]) == ("docs", "exec", ["find cart"])
    assert session.todos() == (Todo("Port", "completed"),)


def test_an_apps_tool_has_the_name_that_it_was_offered_under(tmp_path):
    log = Codex()
    log.user("Look.")
    found = {"type": "McpToolCall", "server": "codex_apps", "tool": "github.fetch_pr", "arguments": {}}
    run_script(log, "text(await tools.mcp__codex_apps__github_fetch_pr({}))", [found], "{}")
    (run,) = log.load(tmp_path).tool_runs()
    assert (run.tool.server, run.tool.short_name) == ("codex_apps__github", "fetch_pr")


def test_a_poll_is_named_by_its_command(tmp_path):
    log = Codex()
    log.user("Test.")
    log.run("go test ./...", "Chunk ID: a\nProcess running with session ID 41\nOutput:\n")
    (use,) = log.reply(tools=[("write_stdin", {"session_id": 41, "chars": ""})])
    log.result(use, "Chunk ID: b\nProcess exited with code 1\nOutput:\nFAIL")
    log.run("cat notes", "Chunk ID: c\nProcess exited with code 0\nOutput:\nExit code: 1")
    started, poll, read = log.load(tmp_path).tool_runs()
    assert (poll.request.label, poll.tool.program) == ("write_stdin go test ./...", "go test")
    assert [run.failed for run in (started, poll, read)] == [False, True, False]


def test_an_output_over_the_limit_is_sent_without_its_middle(tmp_path):
    log = Codex()
    log.user("Look.")
    log.run("make", f"{prose(500)} needle {prose(500)}")
    log.records[-1]["metadata"] = {"fallback_token_limit_override": 100}
    session = log.load(tmp_path)
    reader, (result,) = session.reader, session.tool_runs()[0].results
    assert "needle" in reader.stored_text(result)
    assert "needle" not in reader.text(result)
    assert reader.cut(result)
    assert result.size == len(reader.text(result).encode()) < 450


def test_a_sub_agents_answer_is_in_the_window(tmp_path):
    log = short_session(Codex())
    content = [{"type": "input_text", "text": prose(300)}]
    log.add("response_item", type="agent_message", author="/root/audit", recipient="/root", content=content)
    log.prompt += log.tokens(prose(300))
    log.reply("Thanks.")
    session = log.load(tmp_path)
    assert session.ledger.entries[-1].biggest_arrival.label == "spawn_agent report from /root/audit"
    assert len(session.reader.prompts) == 1


@pytest.mark.parametrize("usage_records", [False, True])
def test_a_local_model_with_no_usage_still_makes_calls(tmp_path, usage_records):
    log = short_session(Codex(usage_records=usage_records))
    log.add("event_msg", type="task_complete")
    for record in log.records:
        record["payload"].update(info=None, usage={"input_tokens": 0})
    session = log.load(tmp_path)
    assert [entry.call.usage.reported for entry in session.ledger.entries] == [False] * 3
    assert session.reader.activity.state == "waiting"


def test_the_priority_tier_is_billed(tmp_path):
    log = Codex()
    log.add("event_msg", type="thread_settings_applied", thread_settings={"service_tier": "priority"})
    assert {charge.tier for charge in short_session(log).load(tmp_path).charges()} == {"priority"}


@pytest.mark.parametrize(("follows", "automatic"), [("user", True), ("task_complete", False)])
def test_a_compaction_that_opens_a_turn_is_automatic_if_a_prompt_follows(tmp_path, follows, automatic):
    log = short_session(Codex())
    log.add("event_msg", type="task_complete")
    log.add("event_msg", type="task_started")
    log.add("compacted", message="So far.")
    log.user("Go on.") if follows == "user" else log.add("event_msg", type=follows)
    assert log.load(tmp_path).reader.compactions[0].automatic is automatic


def test_a_reply_with_no_usage_is_a_call_as_soon_as_its_tool_has_answered(tmp_path):
    log = Codex()
    log.user("Go.")
    log.run("make", "built")
    log.add("event_msg", type="token_count")
    for record in log.records:
        record["payload"].update(info=None)
    assert len(log.load(tmp_path).ledger.entries) == 1


@pytest.mark.parametrize(
    ("minutes", "reset"),
    [
        (300, {"resets_at": 1_788_260_400}),
        (299, {"resets_in_seconds": 7200}),
        (300, {"resets_at": "2026-09-01T11:00Z"}),
    ],
)
def test_the_plans_meter_is_read_in_each_of_its_forms(tmp_path, minutes, reset):
    log = short_session(Codex())
    meter = {"limit_id": "codex", "primary": {"used_percent": 61.0, "window_minutes": minutes, **reset}}
    log.add("event_msg", type="token_count", info=None, rate_limits=meter)
    log.records[-1]["timestamp"] = "2026-09-01T09:00:00Z"
    assert log.load(tmp_path).reader.quota_readings == [
        QuotaReading(1_788_253_200, 300, 61, 1_788_260_400, "")
    ]


def test_a_meter_of_unknown_form_does_not_cost_its_call(tmp_path):
    log = short_session(Codex())
    for record in log.records:
        record["payload"]["rate_limits"] = {"primary": [61]}
    session = log.load(tmp_path)
    assert (prompts(session), session.reader.quota_readings, session.caveats()) == (log.prompts, [], [])
