"""What the person does between two calls shows without waiting for the next."""

import pytest

from ctxtop.core.api.advice import brief
from ctxtop.core.api.session import open_session
from ctxtop.core.api.sessions import list_sessions
from ctxtop.core.api.status import status
from ctxtop.core.api.top import State, outlook, top
from tests.builders import Codex, Pi, prose


def shows_context(log, model, tokens, **fields):
    log.user(f"## Context Usage\n\n**Model:** {model}  \n**Tokens:** {tokens}\n", isMeta=True, **fields)
    return log.save()


def test_a_rewind_takes_the_later_work_out_of_the_window(live):
    log = live("a").answers()
    kept, size = log.head, log.prompt
    log.user("Make the reports.")
    log.fills_up()
    assert status(log.path).prompt_tokens > 300_000
    shows_context(log, log.model, "5k / 200k (3%)", parent=kept)
    session = open_session(log.path)
    assert session.just_rewound and not session.just_compacted
    assert outlook(session).forecast.prompt_tokens == pytest.approx(size, abs=100)
    assert not outlook(session).verdict.urgency
    assert "reports" not in brief(session).text
    assert status(log.path).prompt_tokens == top().sessions[0].prompt_tokens == pytest.approx(size, abs=100)
    assert not open_session(log.answers().path).just_rewound


def test_codex_rolling_back_is_a_rewind(tmp_path):
    log = Codex()
    log.user("Look.")
    log.reply("Done.")
    size = log.prompt
    log.add("event_msg", type="task_started")
    log.user("Read the log.")
    log.run("cat app.log", prose(5000))
    log.reply("Done.")
    log.add("event_msg", type="thread_rolled_back", num_turns=1)
    assert outlook(log.load(tmp_path)).forecast.prompt_tokens == pytest.approx(size, abs=100)


def test_the_window_of_another_model_counts_once_it_is_shown(live):
    log = live("a", model="claude-opus-5-6").answers()
    shows_context(log, log.model, "5k / 400k (1%)").answers()
    shows_context(log, "claude-sonnet-4-5", "5k / 200k (3%)")
    session = open_session(log.path)
    assert (session.next_model, outlook(session).window_tokens) == ("claude-sonnet-4-5", 200_000)
    assert outlook(session, 2).window_tokens == 400_000
    assert status(log.path).window_tokens == 200_000


def test_a_name_is_found_before_the_last_reply(live, project):
    log = live("a").answers("Add a changelog")
    log.records.append({"type": "custom-title", "customTitle": "second-name", "sessionId": "a"})
    log.records.append({"type": "ai-title", "aiTitle": "Changelog work", "sessionId": "a"})
    log.run("cat app.log", prose(3000))
    log.answers()
    assert list_sessions(project)[0].title == top().sessions[0].title == "second-name"


def test_pi_lists_a_session_by_its_name(home, project):
    log = Pi(cwd=project)
    log.user("Add a changelog")
    log.add("session_info", name="second-name")
    log.reply("Done.")
    log.write(home / ".pi/agent/sessions/shop/a.jsonl")
    assert list_sessions(project)[0].title == "second-name"


def test_a_closed_session_is_idle_at_once(live):
    live("cleared").answers()
    live("open").answers().opened()
    assert [(row.id, row.state) for row in top().sessions] == [
        ("open", State.WAITING),
        ("cleared", State.IDLE),
    ]


def test_a_declined_call_is_a_known_record(live):
    log = live("a").answers()
    log.records.append({"type": "declined-call", "sessionId": "a", "call": {"id": "toolu_1"}})
    assert open_session(log.save().path).caveats() == []
