import pytest

from ctxtop.core.api.session import open_session
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Category
from ctxtop.core.model.tools import Todo, ToolKind
from tests.agents.following import lines, load
from tests.builders import Claude, Codex, prose, short_session
from tests.session.logs import every_agent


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


def test_the_prefix_is_back_after_a_summarising_call_that_went_without_it(tmp_path):
    log = short_session(Codex())
    log.prompt -= 5000
    log.reply(prose(200))
    log.add("compacted", message=prose(200), replacement_history=[log.message("user", "Go on.")])
    session = log.load(tmp_path)
    assert session.ledger.entries[-1].call.purpose == "summary"
    assert session.composition_now()[Category.UNRECORDED_PREFIX] == pytest.approx(5000, rel=0.01)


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
