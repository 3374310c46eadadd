import pytest

from ctxtop.core.api.session import NotKept, open_session
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Category, Location, Todo, ToolKind
from ctxtop.core.session import session as sessions
from ctxtop.core.session.resuming import resume_session
from tests.agents.following import assert_resumes, lines, load
from tests.builders import Claude, Codex, Pi, prose, short_session

every_agent = pytest.mark.parametrize("agent", [Claude, Codex, Pi])


def long_session(log, calls):
    log.user("Keep the zebra out of the logs.")
    for number in range(calls):
        log.run(f"grep zebra {number}.log", f"zebra {prose(30, number)}")
    return log


@every_agent
def test_prompts_breaks_and_tool_runs(tmp_path, agent):
    log = short_session(agent())
    log.user("Now fix it.")
    log.run("cd api && pytest -q", "1 failed")
    session = open_session(log.write(tmp_path / "log.jsonl"))
    assert [(each.block.name, each.first_call) for each in session.reader.prompts] == [
        ("Find the failed checkout.", 1),
        ("Now fix it.", 4),
    ]
    calls = [entry.call for entry in session.ledger.entries]
    assert [call.after_prompt for call in calls] == [True, False, False, True]
    assert [call.ends_turn for call in calls] == [False, False, True, False]
    first, _, last = session.tool_runs()
    assert (first.call, first.tool.kind, first.tool.file) == (1, ToolKind.SHELL, "/home/dev/shop/access.log")
    assert (last.tool.program, session.reader.text(*last.results)) == ("pytest", "1 failed")
    assert (session.title, session.folders) == ("Find the failed checkout.", ["/home/dev/shop"])
    assert (session.reader.activity.state, session.reader.activity.since) == (
        "working",
        session.reader.prompts[1].time,
    )


def test_the_window_between_a_compaction_and_the_next_call(tmp_path):
    log = short_session(Claude())
    log.prompt += 3000
    log.run("ls", "a")
    log.compact(prose(400), 5000)
    session = log.load(tmp_path)
    assert session.just_compacted
    assert sum(session.composition_now().values()) == pytest.approx(log.prompt, rel=0.02)
    assert [run.results[0].label for run in session.tool_runs(4)] == ["Bash ls"]


def test_a_fresh_fork_has_its_parents_window_and_no_calls(tmp_path):
    log = short_session(Claude())
    for record in log.records:
        record["forkedFrom"] = {"sessionId": "parent"}
    session = log.load(tmp_path)
    assert (session.ledger.entries, list(session.charges())) == ([], [])
    assert sum(session.composition_now().values()) == log.prompt


def test_a_to_do_list_as_of_each_call(tmp_path):
    log = Codex()
    log.user("Plan.")
    log.run("ls", "a")
    for status in ("in_progress", "completed"):
        (use,) = log.reply(tools=[("update_plan", {"plan": [{"step": "Port", "status": status}]})])
        log.result(use, "Plan updated")
    session = log.load(tmp_path)
    assert [session.todos(n) for n in (1, 2, None)] == [
        (),
        (Todo("Port", "in_progress"),),
        (Todo("Port", "completed"),),
    ]


def test_a_look_alike_is_refused_by_its_record_types(tmp_path):
    with pytest.raises(CtxtopError, match="heartbeat"):
        load(tmp_path / "other.jsonl", lines([{"type": "heartbeat", "sessionId": "1", "parentUuid": None}]))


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
    with pytest.raises(NotKept):
        _ = session.ledger.entry(30).prompt_tokens


def test_figures_that_do_not_fit_the_file_cost_a_whole_read(tmp_path):
    location = Location(long_session(Claude(), 30).write(tmp_path / "log.jsonl"))
    _, saved = resume_session(location, None)
    other = long_session(Claude(prefix=9000, id="another"), 35)
    other.write(location.path)
    for stale in (saved, saved[:50], b"\x00"):
        session, _ = resume_session(location, stale)
        assert [entry.prompt_tokens for entry in session.ledger.entries] == other.prompts


@pytest.mark.parametrize("goes_back", [False, True])
def test_figures_alone_equal_a_whole_read(tmp_path, monkeypatch, goes_back):
    monkeypatch.setattr(sessions, "_CALLS_BETWEEN_FREEING", 10)
    monkeypatch.setattr("ctxtop.core.agents.reading.jsonl._BATCH_BYTES", 5000)
    monkeypatch.setattr("ctxtop.core.agents.claude_code.reader._RECORDS_REMEMBERED", 10)
    log = long_session(Claude(), 30)
    log.compact(prose(100), 5000)
    long_session(log, 30)
    if goes_back:
        log.head, log.prompt = log.records[2]["uuid"], log.prompts[1]
        log.reply("Back.")
    path = log.write(tmp_path / "log.jsonl")
    light, whole = open_session(path, blocks=False).ledger, open_session(path).ledger
    assert [entry.composition for entry in light.entries] == [entry.composition for entry in whole.entries]
    assert bool(light.entry(2).entered) == goes_back


def test_the_prefix_is_back_after_a_summarising_call_that_went_without_it(tmp_path):
    log = short_session(Codex())
    log.prompt -= 5000
    log.reply(prose(200))
    log.add("compacted", message=prose(200), replacement_history=[log.message("user", "Go on.")])
    session = log.load(tmp_path)
    assert session.ledger.entries[-1].call.purpose == "summary"
    assert session.composition_now()[Category.UNRECORDED_PREFIX] == pytest.approx(5000, abs=5)


def test_the_window_now_has_a_changed_prefix_and_kept_messages_at_their_sizes(tmp_path):
    log = Claude(prefix=0)
    log.shape(prose(2000, 1), [])
    log.user("Look.")
    log.run("cat a", prose(2000))
    kept = log.head
    log.reply("Done.")
    log.compact("So far.", 0, preservedMessages={"uuids": [kept]})
    log.shape(prose(500, 2), [])
    session = log.load(tmp_path)
    now, before = session.composition_now(), session.ledger.entry(2).composition
    assert now[Category.TOOL_RESULTS] == before[Category.TOOL_RESULTS]
    assert now[Category.SYSTEM] == pytest.approx(log.tokens(prose(500, 2)), rel=0.15)


def test_the_window_before_any_call(tmp_path):
    log = Claude(prefix=0)
    log.shape(prose(500), [])
    log.user("Look.")
    assert {block.category for block in log.load(tmp_path).window_now()} == {Category.SYSTEM, Category.USER}
