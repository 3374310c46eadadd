import os

import pytest

from ctxtop.core.analysis.live import SessionActivity, State
from ctxtop.core.api.top import LiveTable, top
from ctxtop.core.session.session import Session
from tests.builders import Codex, Pi, short_session


def test_every_agents_live_sessions_most_urgent_first(ctxtop, live, home, project):
    live("working").works_on()
    live("waiting").answers()
    live("full").answers().fills_up()
    os.utime(live("old", minutes_ago=600).answers().path, (1e9, 1e9))
    short_session(Codex(id="codex")).write(home / ".codex/sessions/2026/09/01/rollout-1-codex.jsonl")
    short_session(Pi(id="pi")).write(home / ".pi/agent/sessions/e/1_pi.jsonl")
    rows = ctxtop("top", "--json").json["sessions"]
    assert [(row["id"], row["state"], row["verdict"]) for row in rows[:3]] == [
        ("full", "waiting", "compact_now"),
        ("waiting", "waiting", "carry_on"),
        ("working", "working", "carry_on"),
    ]
    assert {(row["agent"], row["state"]) for row in rows[3:]} == {("codex", "idle"), ("pi", "idle")}
    assert rows[0]["project"] == str(project)
    assert all(sum(row["composition"].values()) == row["prompt_tokens"] > 0 for row in rows)
    assert "5 live sessions" in ctxtop("top").out


def test_with_nothing_live_the_list_is_empty(ctxtop):
    result = ctxtop("top", "--json")
    assert (result.code, result.json["sessions"]) == (0, [])


def test_a_subagent_goes_beneath_its_parent(live):
    live("a").works_on().starts_subagent("Audit the refunds.")
    (parent,) = top().sessions
    assert [(each.title, each.state) for each in parent.subagents] == [("Audit the refunds.", "working")]


def test_a_permission_prompt_is_waiting_though_the_transcript_shows_work(live):
    live("a").works_on().opened("waiting")
    assert top().sessions[0].state is State.WAITING


def test_only_a_session_that_has_changed_is_read_again(live, monkeypatch):
    log, table, advanced = live("a").answers(), LiveTable(), set()
    live("b").answers()
    table.poll()
    advance = Session.advance
    monkeypatch.setattr(Session, "advance", lambda self: advanced.add(self.reader.id) or advance(self))
    log.compact("Short.", 5000)
    log.answers()
    assert {row.id: row.prompt_tokens for row in table.poll().sessions}["a"] == log.prompts[-1]
    assert advanced == {"a"}


def test_a_poll_that_runs_out_of_time_lists_the_rest_as_loading(live):
    logs, table = [live(name).answers() for name in "ab"], LiveTable()
    rows = table.poll(seconds=-1).sessions
    assert [(row.is_loading, row.prompt_tokens) for row in rows] == [(True, log.prompts[-1]) for log in logs]
    assert table.is_behind
    assert not any(row.is_loading for row in table.poll().sessions)


@pytest.mark.parametrize(
    ("is_working", "is_open", "silent_minutes", "state"),
    [
        (True, None, 5, State.WORKING),
        (True, None, 20, State.IDLE),
        (True, True, 90, State.WORKING),
        (False, None, 20, State.WAITING),
        (False, True, 90, State.IDLE),
        (False, False, 2, State.IDLE),
        (True, False, 0, State.WORKING),
    ],
)
def test_state_by_the_clock(is_working, is_open, silent_minutes, state):
    activity = SessionActivity(is_working, since=1000, last_record=1000, is_open=is_open)
    assert activity.state_at(1000 + silent_minutes * 60)[0] is state


def test_a_store_that_cannot_be_read_is_named(ctxtop, live, home):
    live("a").answers()
    (database := home / ".local/share/opencode/opencode.db").parent.mkdir(parents=True)
    database.write_bytes(b"not a database" * 500)
    result = ctxtop("top", "--json")
    assert len(result.json["sessions"]) == 1
    assert str(database) in result.json["unreadable"][0]
    assert str(database) in result.err
