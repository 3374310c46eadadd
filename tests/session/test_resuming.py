import json

import msgspec
import pytest

from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Category
from ctxtop.core.session.limits import limits_now
from ctxtop.core.session.resuming import CALLS_WITH_BLOCKS, SavedSession, resume_session
from ctxtop.core.session.session import load_session
from tests.agents import test_opencode as opencode
from tests.agents.following import assert_resumes
from tests.builders import Claude, Codex, Pi, prose
from tests.session.logs import every_agent, long_session


@every_agent
def test_a_growing_session_resumes(tmp_path, agent):
    assert assert_resumes(tmp_path / "log.jsonl", long_session(agent(), 40).bytes(), step=3) > 0.9


@every_agent
def test_resuming_keeps_no_text_and_reads_only_the_tail(tmp_path, agent):
    log = long_session(agent(), 200)
    location = Location(log.write(tmp_path / "log.jsonl"))
    _, saved = resume_session(location, None)
    assert b"zebra" not in saved
    log.reply("Done.")
    log.write(location.path)
    session, _ = resume_session(location, saved)
    assert (len(session.ledger.entries), session.ledger.entries[-1].prompt_tokens) == (201, log.prompts[-1])
    assert len(session.reader.calls) < 30
    assert [run.tool.command for run in session.tool_runs(200)] == ["grep zebra 199.log"]
    assert Category.TOOL_RESULTS in {block.category for block in session.ledger.entry(190).entered}
    assert [entry.prompt_tokens for entry in session.ledger.entries] == log.prompts


def test_figures_that_do_not_fit_the_file_cost_a_whole_read(tmp_path):
    location = Location(long_session(Claude(), 30).write(tmp_path / "log.jsonl"))
    _, saved = resume_session(location, None)
    other = long_session(Claude(prefix=9000, id="another"), 35)
    other.write(location.path)
    for stale in (saved, saved[:50], b"\x00"):
        session, _ = resume_session(location, stale)
        assert [entry.prompt_tokens for entry in session.ledger.entries] == other.prompts


def figures(session):
    ledger = session.ledger
    calls = [
        (e.composition, e.shortfall, e.dropped_thinking, e.peak, e.model_peak, e.call.usage)
        for e in ledger.entries
    ]
    results = [
        {b.label: tokens for b, tokens in e.entered.items() if b.category is Category.TOOL_RESULTS}
        for e in ledger.entries[-CALLS_WITH_BLOCKS:]
    ]
    totals = ledger.peak, ledger.unreported, ledger.reconciler.factor, session.composition_now()
    return calls, results, totals, limits_now(session)


def go_on(log, folder, change):
    """Saves the session, changes it and resumes it, which must give a whole read's figures."""
    location = Location(log.write(folder / "log.jsonl"))
    _, saved = resume_session(location, None)
    assert saved
    change(log)
    log.write(location.path)
    session, saved = resume_session(location, saved)
    assert figures(session) == figures(load_session(location))
    return session, saved


def reply(log):
    log.reply("Done.")


def rewind(log):
    log.head, log.prompt = log.records[-5]["uuid"], log.prompts[-2]
    log.user("Another way.")


def clear_a_result(log):
    result = log.records[-3]["message"]["content"][0]["tool_use_id"]
    log.add("system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": [result]})


def change_the_prefix(log):
    log.shape(prose(300), [])


def compact(log):
    log.compact(prose(100), 5000)


def switch_tokenizer(log):
    log.model, log.prompt = "claude-opus-4-8", round(log.prompt * 1.6)


def turn_the_clock_back(log):
    log.clock = log.clock.replace(year=2025)


def lose_tokens(log):
    log.prompt -= 700


def amend_the_last_call(log):
    record = json.loads(json.dumps(log.records[-2]))
    record["message"]["usage"]["input_tokens"] += 500
    log.add("assistant", message={**record["message"], "content": [{"type": "text", "text": "And."}]})


def inherit_a_call(log):
    log.reply("The parent's.", forkedFrom={"sessionId": "parent"})


@pytest.mark.parametrize("change", [rewind, clear_a_result, change_the_prefix, compact, inherit_a_call])
def test_a_change_that_no_call_has_seen_costs_a_whole_read_and_is_not_saved(tmp_path, change):
    session, saved = go_on(long_session(Claude(), 30), tmp_path, change)
    assert (session.ledger.resumed_at, saved) == (0, b"")


@pytest.mark.parametrize(
    "change",
    [
        rewind,
        clear_a_result,
        change_the_prefix,
        compact,
        switch_tokenizer,
        turn_the_clock_back,
        lose_tokens,
        amend_the_last_call,
    ],
)
def test_anything_but_growth_costs_one_whole_read(tmp_path, change):
    log = long_session(Claude(), 30)
    assert not go_on(log, tmp_path, lambda log: (change(log), reply(log)))[0].ledger.resumed_at
    assert go_on(long_session(log, 1), tmp_path, reply)[0].ledger.resumed_at


def test_calls_with_no_usage_are_gone_on_from_until_usage_corrects_them(tmp_path):
    def reply_without_usage(log):
        reply(log)
        del log.records[-1]["message"]["usage"]

    log = long_session(Claude(), 30)
    reply_without_usage(log)
    assert go_on(log, tmp_path, reply_without_usage)[0].ledger.resumed_at
    assert not go_on(log, tmp_path, reply)[0].ledger.resumed_at


@every_agent
def test_a_surplus_costs_no_whole_read(tmp_path, agent):
    log = long_session(agent(), 30)
    log.prompt += 3000
    assert go_on(log, tmp_path, reply)[0].ledger.resumed_at


def test_what_the_reconciler_has_learnt_is_kept(tmp_path):
    log = Claude(model="other-1")
    log.tokens = lambda text: round(1.3 * Claude(model="other-1").tokens(text))
    log.user("Look.")
    log.run("cat a", prose(1000), thinking=2000)
    log.reply("Done.")
    log.prompt -= 2000
    session, _ = go_on(long_session(log, 30), tmp_path, reply)
    assert session.ledger.resumed_at and session.ledger.reconciler.factor > 1.1
    assert session.ledger.entries[-1].dropped_thinking >= 2000


def test_what_was_unexplained_can_still_leave_and_the_prefix_still_grow(tmp_path):
    log = long_session(Claude(), 2)
    log.prompt += 700
    long_session(log, 30)
    session, _ = go_on(log, tmp_path, lambda log: (lose_tokens(log), reply(log)))
    assert session.ledger.resumed_at and session.composition_now()[Category.UNEXPLAINED] < 50
    log.prompt += 4000
    session, _ = go_on(log, tmp_path, lambda log: log.reply("Back.", version="2.1.71"))
    assert session.ledger.resumed_at and session.ledger.entries[-1].prefix_tokens > 8900


def test_the_trigger_that_an_old_compaction_showed_is_kept(tmp_path):
    log = long_session(Claude(prefix=90_000, model="claude-opus-4-5"), 5)
    trigger = log.prompt
    log.compact("So far.", 5000)
    for _ in range(4):
        long_session(log, 5).compact("So far.", 5000, trigger="manual")
    session, _ = go_on(long_session(log, 40), tmp_path, reply)
    assert session.ledger.resumed_at and limits_now(session).compacts_at_tokens == trigger


def test_requests_that_are_no_calls_are_kept(tmp_path):
    log = Pi()
    for calls in (1, 30):
        long_session(log, calls).add("usage", kind="cache_warm", usage={"input": 1, "cacheRead": 5000})
    session, _ = go_on(long_session(log, 40), tmp_path, reply)
    assert [charge.after_call for charge in session.reader.side_charges] == [1, 31]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda saved: setattr(saved, "agent", "pi"),
        lambda saved: saved.entries.clear(),
        lambda saved: saved.entries[0].composition.pop(),
        lambda saved: setattr(saved.entries[-1].call, "offset", 1),
        lambda saved: setattr(saved.bookmark, "start", saved.entries[-2].call.offset),
    ],
)
def test_figures_that_are_spoilt_cost_a_whole_read(tmp_path, spoil):
    location = Location(long_session(Claude(), 30).write(tmp_path / "log.jsonl"))
    saved = msgspec.msgpack.decode(resume_session(location, None)[1], type=SavedSession)
    spoil(saved)
    assert not resume_session(location, msgspec.msgpack.encode(saved))[0].ledger.resumed_at


def test_a_file_that_is_rewritten_is_never_saved(tmp_path):
    step = {"step_id": 1, "source": "agent", "message": "Hello.", "metrics": {"prompt_tokens": 900}}
    document = {"schema_version": "ATIF-v1.7", "agent": {"name": "homemade"}, "steps": [step]}
    (tmp_path / "run.json").write_text(json.dumps(document))
    session, saved = resume_session(Location(tmp_path / "run.json"), None)
    assert (len(session.ledger.entries), saved) == (1, b"")


def test_a_resumed_session_is_read_whole_when_it_is_advanced(tmp_path):
    log = long_session(Claude(), 30)
    session, _ = go_on(log, tmp_path, reply)
    reply(log)
    log.write(session.location.path)
    assert session.advance() and sum(session.ledger.window(29).values()) == log.prompts[28]


def test_a_database_is_never_saved(tmp_path):
    with opencode.new_database(tmp_path / "opencode.db") as database:
        opencode.chat().save(database)
    session, saved = resume_session(Location(tmp_path / "opencode.db", "ses_Main"), None)
    assert (len(session.ledger.entries), saved) == (3, b"")


def test_codex_usage_that_follows_the_results_stays_with_its_own_reply(tmp_path):
    def run(log, words=700):
        log.run(f"echo {prose(words)}", prose(50))
        usage = log.records.pop(-2)
        log.records.append(usage)

    log = Codex()
    log.user("Look.")
    for number in range(40):
        run(log, 10 * number)
    session, _ = go_on(log, tmp_path, run)
    assert session.ledger.resumed_at == 40
