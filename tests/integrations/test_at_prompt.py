"""What the hook has an agent draw and do at its prompt. `test_real_prompts.py` drives real ones."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxtop.core.api import at_prompt
from ctxtop.core.integrations.hook.breaks import asks_the_person
from tests.builders import Claude, Codex, Pi, prose

RULE = "Never touch the migrations folder"
FAILED = "FAILED tests/test_cart.py::test_total - AssertionError\n1 failed in 0.1s"
GOOD_MOMENT = {"auto_compact": True, "has_answered": True, "answer": "It is mended.", "has_jobs": False}


def grown(builder, tokens, calls=120):
    builder.user(f"Fix the total of the cart. {RULE}.")
    step = (tokens - builder.prompt) // calls
    for number in range(calls):
        builder.run(f"cat part{number}.py", prose(20, number))
        builder.prompt += step
    builder.reply("It is mended.")
    return builder


def recent(builder):
    builder.clock = datetime.now(UTC) - timedelta(seconds=400)
    return builder


@pytest.fixture
def session(project):
    return grown(recent(Claude(cwd=project, model="claude-opus-4-8")), 600_000)


@pytest.fixture
def send(hook, session, tmp_path):
    """Plays the mod, and returns the reply."""

    def run(event="turn_ended", builder=session, **fields):
        path = builder.write(tmp_path / "session.jsonl")
        return json.loads(hook(kind="at_prompt", event=event, transcript_path=str(path), **fields))

    return run


def test_the_line_has_the_worth_in_every_form_and_two_keys(send):
    reply = send()
    assert reply["line"][0].startswith("Good moment to compact")
    assert all("cheaper" in form for form in reply["line"])
    assert len(reply["line"][-1]) <= 45
    assert [(key["key"], key["command"]) for key in reply["keys"]] == [("1", "compact"), ("2", "later")]
    assert (reply["compact_with"], reply["message"]) == (None, "")


def test_nothing_is_drawn_in_a_small_session_or_before_the_first_call(send, hook, project):
    small = grown(recent(Claude(cwd=project)), 30_000)
    assert send(builder=small, **GOOD_MOMENT)["line"] == []
    assert json.loads(hook(kind="at_prompt", transcript_path=str(project / "none.jsonl")))["line"] == []


@pytest.mark.parametrize("answer", ["Round up or down?", "The ways:\n1. Round up\n2. Round down"])
def test_a_digit_that_answers_the_model_is_no_key(send, answer):
    assert [key["key"] for key in send(answer=answer)["keys"]] == ["8", "9"]


def test_the_key_compacts_with_the_brief_and_the_hook_adds_no_second_one(send, hook, ctxtop, tmp_path):
    instructions = send("command", command="compact")["compact_with"]
    transcript = str(tmp_path / "session.jsonl")
    assert RULE in instructions
    assert instructions == ctxtop("brief", transcript, "--json").json["text"]
    assert (
        hook(hook_event_name="PreCompact", transcript_path=transcript, custom_instructions=instructions) == ""
    )
    assert send("command", command="compact", is_working=True)["compact_with"] is None


def test_later_lasts_until_the_window_has_grown_and_is_for_one_session(send, session):
    assert send("command", command="later")["line"] == []
    assert send(session_id="two")["line"]
    assert send(builder=grown(session, 620_000, calls=10), **GOOD_MOMENT)["line"] == []
    assert send(builder=grown(session, 780_000))["line"]


def test_later_ends_with_a_compaction(send, session):
    send("command", command="later")
    session.compact("Did some work.", 10_000)
    assert send(builder=grown(session, 550_000))["line"]


def test_auto_compact_counts_down_and_says_what_it_does(send):
    first = send(**GOOD_MOMENT)
    assert (first["line"][0].startswith("Compacting in 5 s"), first["compact_with"]) == (True, None)
    second = send(first["next_event"], **GOOD_MOMENT)
    assert RULE in second["compact_with"]
    assert "cheaper" in second["message"]
    assert "/ctxtop pause" in second["message_after"]


def holds_back(send, **fields):
    replies = [send(event, **GOOD_MOMENT | fields) for event in ("turn_ended", "countdown_ended")]
    return all(
        reply["compact_with"] is None and reply["next_event"] != "countdown_ended" for reply in replies
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"auto_compact": False},
        {"is_working": True},
        {"has_answered": False},
        {"answer": "Shall I round up?"},
        {"has_dialog": True},
        {"is_typing": True},
        {"has_jobs": True},
        {"has_jobs": None},
        {"usage": {"promptCache": {"expiresAt": 1000}}},
    ],
    ids=str,
)
def test_a_forbidden_moment_is_left_alone(send, fields):
    assert holds_back(send, **fields)


def test_a_failure_holds_it_back_until_it_is_mended(send, session):
    session.user("Run the tests.")
    (use,) = session.reply(tools=[("Bash", {"command": "pytest"})])
    session.result(use, FAILED, is_error=True)
    session.reply("One fails.")
    assert send(**GOOD_MOMENT)["line"] == []
    session.user("Explain it.")
    session.reply("It rounds twice.")
    assert holds_back(send)
    assert "still failing" in send("command", **GOOD_MOMENT)["message"]
    session.user("Mend it.")
    session.run("pytest", "12 passed in 0.1s")
    session.reply("It is mended.")
    assert not holds_back(send)


def test_a_pause_lasts_until_it_is_ended_and_leaves_the_offer(send):
    send("command", command="pause", **GOOD_MOMENT)
    assert holds_back(send)
    assert send(**GOOD_MOMENT)["line"]
    assert not holds_back(send, session_id="two")
    send("command", command="resume", **GOOD_MOMENT)
    assert not holds_back(send)


def test_a_failed_compaction_is_reported_and_put_off(send):
    assert "overloaded" in send("compaction_failed", error="overloaded")["message"]
    assert holds_back(send)


flags = dict.fromkeys(("is_working", "has_answered", "has_dialog", "is_typing", "has_jobs"), st.booleans())
events = st.sampled_from(["turn_ended", "refresh", "countdown_ended", "compaction_failed", "command"])
commands = st.sampled_from(["", "pause", "resume", "file", "nonsense"])


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(events, commands, st.fixed_dictionaries(flags), st.uuids())
def test_without_the_setting_nothing_but_the_key_compacts(send, event, command, state, session_id):
    assert send(event, command=command, session_id=str(session_id), **state)["compact_with"] is None


@pytest.mark.parametrize(
    ("answer", "asks"),
    [
        ("Which one?\n\n- Up\n- Down", True),
        ("**Go on?**", True),
        ("続けますか？", True),
        ("Let me know which you prefer.", True),
        ("Once you confirm, I will commit.", True),
        ("Say go and I will plan it.", True),
        ("It now reads `cart?.total`, from https://example.com/a?b=1.", False),
        ("```js\nconst total = cart ? 1 : 0\n```\nThat is all.", False),
    ],
)
def test_a_question_is_told_from_code(answer, asks):
    assert asks_the_person(answer) == asks


def test_the_line_is_asked_for_again_when_the_cache_lapses(send):
    reply = send(usage={"promptCache": {"expiresAt": (time.time() + 3000) * 1000}})
    assert (reply["next_event"], reply["next_seconds"]) == ("refresh", pytest.approx(3000, abs=100))


def test_the_command_shows_the_window_by_cause_within_the_width(send, session):
    session.user("Read it.")
    (use,) = session.reply(tools=[("Read", {"file_path": f"{session.cwd}/{'deep/' * 20}\x1b[2Jcart.py"})])
    session.result(use, prose(8000))
    session.reply("Read.")
    table = send("command", columns=60)["message"].splitlines()
    assert table[0].startswith(f"{session.prompts[-1]:,} tokens")
    assert [line for line in table if line.startswith("By")] == ["By category", "By command", "By file"]
    assert any("cart.py" in line for line in table)
    assert all(len(line) <= 60 and "\x1b" not in line for line in table)
    send("command", command="later")
    assert "cheaper" in send("command")["message"]
    assert "Fix the total" in send("command", command="prompt")["message"]
    assert "pause and resume" in send("command", command="what")["message"]


def test_the_command_shows_what_a_compaction_left(send, session):
    session.compact("Did some work.", 10_000)
    for command in ("", "prompt"):
        size = send("command", command=command)["message"].split()[0]
        assert size.startswith("~")
        assert int(size[1:].replace(",", "")) < 50_000


def test_the_plans_limits_are_passed_on(send, monkeypatch):
    kept = []
    monkeypatch.setattr(at_prompt, "keep_reading", lambda *reading: kept.append(reading))
    limits = [
        {"kind": "five_hour", "percentUsed": 61.5, "resetsAt": "1970-01-02T00:00:00.000Z"},
        {"kind": "seven_day", "percentUsed": 38},
        {"kind": "spend_limit", "percentUsed": 5},
    ]
    send(usage={"rateLimits": limits})
    assert kept == [("claude-code", 300, 61.5, 86_400), ("claude-code", 10_080, 38, None)]


def test_pi_has_its_own_keys_and_waits_for_what_its_shell_left_running(send, project):
    builder = grown(recent(Pi(cwd=project)), 175_000)
    pi = {"agent": "pi", "builder": builder, "pid": os.getpid(), "session_id": f"pi-{os.getpid()}"}
    assert [key["key"] for key in send(**pi)["keys"]] == ["alt+c", "alt+l"]
    waiting = [sys.executable, "-c", "import sys; print(flush=True); sys.stdin.read()"]
    marked = {"PI_SESSION_ID": pi["session_id"]}
    with subprocess.Popen(waiting, env=marked, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        assert holds_back(send, **pi)
    assert not holds_back(send, **pi)


def test_codex_is_told_once_though_its_turn_is_not_yet_recorded_as_ended(hook, project, tmp_path):
    path = grown(recent(Codex(cwd=project)), 238_000).write(tmp_path / "rollout.jsonl")
    stop = {"agent": "codex", "hook_event_name": "Stop", "transcript_path": str(path)}
    ((key, message),) = json.loads(hook(**stop)).items()
    assert (key, message.endswith("cheaper. Type /compact.")) == ("systemMessage", True)
    assert hook(**stop) == ""
