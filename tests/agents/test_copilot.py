import contextlib
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.model.records import Category
from tests.agents import following
from tests.agents.following import last, lines, load, prompts, quick, texts
from tests.agents.reports import limits_of, listing_of, report_of, reported, setup_of, typed
from tests.builders import prose

RESULTS = Category.TOOL_RESULTS


class Copilot:
    def __init__(self, cwd="/home/dev/shop", with_usage=True):
        self.records, self.prompts, self.prompt, self.with_usage = [], [], 6000, with_usage
        self.agent = {}
        self.add("session.start", sessionId="c0p1-1", copilotVersion="1.0.102", context={"cwd": cwd})

    def add(self, kind, **data):
        self.records.append({"type": kind, "data": data, "timestamp": "2027-01-02T10:00:00Z", **self.agent})

    def user(self, text, **data):
        self.add("user.message", content=text, transformedContent=f"<now>noon</now>\n\n{text}", **data)
        self.add("system.message", role="system", content=prose(4000, 9))
        self.prompt += len(text) // 5

    def reply(self, text="", output=None, id=None, **usage):
        id = id or f"api-{len(self.records)}"
        counts = {"inputTokens": self.prompt, "outputTokens": 20, "cacheReadTokens": 900, "apiCallId": id}
        if self.with_usage:
            self.add(
                "session.usage_record",
                usage=counts | {"toolTokenCount": 2000, "maxPromptTokens": 40_000} | usage,
            )
        request = {
            "toolCallId": f"t{len(self.records)}",
            "name": "bash",
            "arguments": {"command": "cat a.py"},
        }
        requests = [] if output is None else [request]
        self.add(
            "assistant.message",
            model="some-1",
            content=text,
            toolRequests=requests,
            apiCallId=id,
            outputTokens=20,
        )
        self.prompts.append(self.prompt)
        self.prompt += 20
        if requests:
            self.add("tool.execution_start", **request)
            result = {"content": output, "detailedContent": "shown"}
            self.add("tool.execution_complete", toolCallId=request["toolCallId"], success=True, result=result)
            self.prompt += len(output) // 5


def chat(**options):
    log = Copilot(**options)
    log.user("Find the bug.")
    log.reply(output=prose(900, 1))
    log.reply("Looking.", prose(500, 2))
    log.reply("Found it.")
    return log


def compacted(success=True):
    log = chat()
    log.add("session.compaction_start", systemTokens=4000, conversationTokens=28_000, trigger="threshold")
    log.reply(output=prose(300, 3))
    used = {"inputTokens": log.prompts[-1] + 700, "outputTokens": 50}
    log.add(
        "session.compaction_complete",
        success=success,
        summaryContent="A bug.",
        compactionTokensUsed=used,
        trigger="threshold",
    )
    if success:
        log.prompt = 6040 + len(prose(300, 3)) // 5
    log.reply("Done.")
    return log


@pytest.fixture
def path(home):
    return home / ".copilot/session-state/c0p1-1/events.jsonl"


def test_calls_and_blocks(path):
    log = chat()
    session = load(path, lines(log.records))
    assert (report_of(session)["agent"], prompts(session), session.caveats()) == ("copilot", log.prompts, [])
    assert texts(session, 3, RESULTS) == [prose(900, 1), prose(500, 2)]
    assert (typed(session), texts(session, 3, Category.INSTRUCTIONS)) == (
        ["Find the bug."],
        ["<now>noon</now>"],
    )
    assert texts(session, 3, Category.SYSTEM) == [prose(4000, 9)]
    assert (last(session)[Category.UNRECORDED_PREFIX], session.reader.activity.state) == (0, "waiting")


def test_work_done_during_a_compaction_is_kept(path):
    session = load(path, lines(compacted().records))
    report = report_of(session)
    assert [call["purpose"] for call in report["calls"]] == ["work"] * 4 + ["summary", "work"]
    assert report["compactions"] == [{"before_call": 6, "automatic": True, "tokens_before": 32_000}]
    assert texts(session, 4, RESULTS) == [prose(900, 1), prose(500, 2)]
    assert (texts(session, 6, RESULTS), texts(session, 6, Category.USER)) == (
        [prose(300, 3)],
        ["Find the bug."],
    )
    assert texts(session, 6, Category.SUMMARY) == ["A bug."]


def test_a_failed_compaction_changes_nothing(path):
    session = load(path, lines(compacted(success=False).records))
    assert (session.reader.compactions, len(texts(session, 6, RESULTS))) == ([], 3)


def test_a_version_without_usage_is_sized_by_our_count_and_its_definitions(path):
    log = chat(with_usage=False)
    session = load(path, lines(log.records))
    before = prompts(session)
    assert reported(session) == [False] * 3
    assert before == sorted(set(before))
    log.add("session.shutdown", toolDefinitionsTokens=3000)
    path.write_bytes(lines(log.records))
    following.catch_up(session)
    assert prompts(session) == pytest.approx([size + 3000 for size in before], abs=2)


@pytest.mark.parametrize("tokens", [0, None])
def test_a_reply_with_no_input_count_is_a_call(path, tokens):
    log = chat()
    log.reply("More.", inputTokens=tokens, cacheReadTokens=0)
    session = load(path, lines(log.records))
    assert (reported(session), prompts(session)[-1] > log.prompts[2]) == ([True, True, True, False], True)


def test_one_id_for_every_reply_and_one_reply_in_chunks(path):
    log = Copilot()
    log.user("Go.")
    for _ in range(3):
        log.reply(output=prose(50), id="same")
    log.reply("First half.", id="same")
    log.add("assistant.message", content="Second half.", apiCallId="same", chunkIndex=1)
    session = load(path, lines(log.records))
    assert prompts(session) == log.prompts
    assert len(session.reader.calls[-1].reply) == 2


def test_usage_that_follows_its_reply_amends_it(path):
    log = chat(with_usage=False)
    log.reply("Late.", id="late")
    log.add("session.usage_record", usage={"apiCallId": "late", "inputTokens": 9000})
    session = load(path, lines(log.records))
    assert (len(prompts(session)), prompts(session)[-1]) == (4, 9000)


def test_each_sub_agent_has_its_own_window(path, ctxtop, project):
    log = chat(cwd=str(project))
    own, log.agent, log.prompt = list(log.prompts), {"agentId": "a1"}, 5800
    log.add("subagent.started", toolCallId="t4", agentDisplayName="Look around")
    log.user("Look.", source="agent-c0p1-1")
    log.reply("Seen.")
    session = load(path, lines(log.records))
    (child,) = session.reader.subagents()
    assert (prompts(session), child.title) == (own, "Look around")
    inner = load(path, thread="a1")
    assert (prompts(inner), typed(inner)) == (log.prompts[3:], ["Look."])
    assert session.agent.subagent_locations(session.location, 0) == [child.location]
    assert (listing_of(inner).title, listing_of(inner).parent_id) == ("Look around", "c0p1-1")
    (listed,) = ctxtop("sessions", "--json").json["sessions"]
    assert (listed["id"], listed["agent"], listed["prompt_tokens"]) == ("c0p1-1", "copilot", own[-1])
    assert "no sub-agent" in ctxtop("report", f"{path}#other").err


def test_a_skill_counts_once_and_injected_text_is_no_prompt(path):
    log = chat()
    log.add("skill.invoked", name="pdf", content="Use pdftotext.")
    log.add("skill.context_delivered", content="<skill>Use pdftotext.</skill>")
    log.add("user.message", content="Tools are deferred.", source="system")
    log.reply("Yes.")
    session = load(path, lines(log.records))
    assert texts(session, 4, Category.INSTRUCTIONS)[1:] == [
        "<skill>Use pdftotext.</skill>",
        "Tools are deferred.",
    ]
    assert typed(session) == ["Find the bug."]


def test_limits(path, monkeypatch):
    session = load(path, lines(chat().records))
    assert (session.reader.calls[-1].window_tokens, setup_of(session).compacts_at(40_000)) == (40_000, 32_000)
    monkeypatch.setenv("COPILOT_BACKGROUND_COMPACTION_THRESHOLD", "0.5")
    assert setup_of(session).compacts_at(40_000) == 20_000


@quick
@given(st.lists(st.integers(0, 10**6), max_size=6))
def test_following_equals_reading_at_the_end(path, cuts):
    following.assert_pieces_equal_whole(path, lines(compacted().records), cuts)


@quick
@given(following.mutations)
def test_junk_never_breaks_the_ledger(path, changes):
    following.assert_survives(path, lines(following.mutated(compacted().records, changes)))


@pytest.mark.parametrize("with_usage", [True, False])
def test_resuming_gives_the_figures_of_a_whole_read(path, with_usage):
    log = chat(with_usage=with_usage)
    for turn in range(4):
        log.user(f"Turn {turn}.")
        for step in range(9):
            log.reply(output=prose(40, step))
    log.add("session.shutdown", toolDefinitionsTokens=2000)
    assert following.assert_resumes(path, lines(log.records + compacted().records[1:]), step=5) > 0.7


def test_the_window_is_unknown_until_the_session_states_it(tmp_path):
    log = chat(with_usage=False)
    for record in log.records:
        record["data"] |= {"model": "claude-sonnet-4.6"}
    assert limits_of(load(tmp_path / "a.jsonl", lines(log.records))) == (None, None)
    log.add("session.truncation", tokenLimit=128_000)
    log.reply("More.")
    assert limits_of(load(tmp_path / "b.jsonl", lines(log.records))) == (128_000, 102_400)
    log.add("session.model_change", newModel="some-2")
    log.reply("More.")
    assert limits_of(load(tmp_path / "c.jsonl", lines(log.records))) == (None, None)


def test_a_compaction_in_mid_turn_shows_the_trigger(tmp_path):
    log = Copilot(with_usage=False)
    log.user("Find the bug.")
    log.reply(output=prose(900, 1))
    log.add("session.compaction_start", systemTokens=4000, conversationTokens=156_000)
    log.add("session.compaction_complete", success=True, summaryContent="A bug.")
    log.reply("Going on.")
    assert limits_of(load(tmp_path / "s.jsonl", lines(log.records))) == (None, 160_000)


def totals(model, requests, prompt, output, read=0):
    usage = {"inputTokens": prompt, "outputTokens": output, "cacheReadTokens": read}
    return {model: {"requests": {"count": requests}, "usage": usage}}


def cost_of(session):
    return PriceList().session_cost(session)


def test_calls_with_no_usage_are_billed_by_the_totals_of_all_runs(path):
    log = chat(with_usage=False)
    log.add("session.usage_checkpoint", totalNanoAiu=5e10)
    session = load(path, lines(log.records))
    assert cost_of(session) == pytest.approx(0.5)

    # Together they are over the 200,000 tokens from which one request would cost double.
    log.add("session.shutdown", modelMetrics=totals("claude-sonnet-4.5", 3, 300_000, 0), totalNanoAiu=5e10)
    log.add("session.resume")
    log.user("Go on.")
    log.reply("Done.")
    log.add("session.shutdown", modelMetrics=totals("claude-sonnet-4.5", 4, 400_000, 0), totalNanoAiu=6e10)
    log.add("session.resume")
    log.user("And now?")
    log.reply("Done.")
    log.add("session.usage_checkpoint", totalNanoAiu=7e10)
    assert cost_of(load(path, lines(log.records))) == pytest.approx(0.4 * 3 + 0.1)


def test_totals_add_nothing_to_calls_that_have_usage(path):
    log = chat()
    log.add("session.usage_checkpoint", totalNanoAiu=5e10)
    log.add("session.shutdown", modelMetrics=totals("some-1", 3, sum(log.prompts), 60))
    assert load(path, lines(log.records)).reader.side_charges == []


def test_usage_comes_from_the_database_where_the_events_lack_it(path, home):
    log = chat(with_usage=False)
    replies = [record for record in log.records if record["type"] == "assistant.message"]
    for minute, reply in enumerate(replies):
        reply["timestamp"] = f"2027-01-02T10:0{minute}:00.500Z"
    path.parent.mkdir(parents=True)
    rows = [
        ("c0p1-1", None, None, 6001, "2027-01-02T10:00:00.496Z"),
        ("c0p1-1", "helper", "sub-agent", 50, "2027-01-02T10:01:00.496Z"),
        ("c0p1-1", None, None, 7500, "2027-01-02T10:02:00.490Z"),
        ("c0p1-1", None, "compaction", 60, "2027-01-02T10:02:00.496Z"),
        ("other", None, None, 70, "2027-01-02T10:02:00.498Z"),
    ]
    with contextlib.closing(sqlite3.connect(home / ".copilot/session-store.db")) as database, database:
        columns = "session_id, agent_id, initiator, input_tokens, created_at"
        others = "id INTEGER PRIMARY KEY, output_tokens DEFAULT 20"
        database.execute(f"CREATE TABLE assistant_usage_events ({others}, {columns})")
        database.executemany(f"INSERT INTO assistant_usage_events ({columns}) VALUES (?, ?, ?, ?, ?)", rows)
    session = load(path, lines(log.records))
    assert (reported(session), prompts(session)[::2]) == ([True, False, True], [6001, 7500])

    (home / ".copilot/session-store.db").write_text("damaged")
    assert reported(load(path)) == [False] * 3


@pytest.mark.parametrize(("model", "turns_kept"), [("gpt-5-mini", 0), ("claude-sonnet-5", 3)])
@pytest.mark.parametrize(
    "goes_on", [{"content": "Go on."}, {"transformedContent": "Go on.", "source": "system"}]
)
def test_an_estimated_call_keeps_thinking_only_if_its_model_does(path, model, turns_kept, goes_on):
    log = Copilot()
    log.user("Count.")
    for _ in range(4):
        log.add("assistant.message", model=model, content="One.", reasoningOpaque="A" * 99, outputTokens=1000)
        log.add("user.message", **goes_on)
    thinking = last(load(path, lines(log.records)))[Category.THINKING]
    assert thinking == pytest.approx(1000 * turns_kept, rel=0.02)


def test_the_clients_count_sizes_the_system_prompt_of_estimated_calls(path):
    log = Copilot()
    log.user("Count.")
    log.add("assistant.message", model="gpt-5-mini", content="One.", outputTokens=2)
    log.add("session.shutdown", systemTokens=7000)
    assert last(load(path, lines(log.records)))[Category.SYSTEM] == pytest.approx(7000, abs=1)
