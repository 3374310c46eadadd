"""What Claude Code's records say besides the window: prompts, activity, tools' outcomes and the bill."""

from pathlib import Path

import pytest

from ctxtop.core.model.tools import Outcome, OutputCut, Todo
from tests.agents.following import prompts
from tests.builders import Claude, prose, short_session


def test_only_what_the_person_typed_for_the_model_is_a_prompt(tmp_path):
    log = short_session(Claude())
    for text in ("<command-name>/model</command-name>", "<local-command-stdout>Set</local-command-stdout>"):
        log.user(text)
    log.user("<task-notification>Done</task-notification>")
    log.user("Be careful.", isMeta=True)
    log.user(
        "<command-message>fix</command-message><command-name>/fix</command-name><command-args>cart</command-args>"
    )
    log.run("make", "ok")
    log.add(
        "attachment", attachment={"type": "queued_command", "commandMode": "prompt", "prompt": "And docs."}
    )
    assert log.load(tmp_path).reader.activity.state == "working"
    log.user("[Request interrupted by user]")
    reader = log.load(tmp_path).reader
    assert [each.block.name for each in reader.prompts[1:]] == ["/fix cart", "And docs."]
    assert (reader.activity.state, reader.last_input) == ("waiting", log.records[-2]["timestamp"])


def test_a_prompt_typed_during_work_makes_no_break(tmp_path):
    log = short_session(Claude())
    log.user("Build it.")
    log.run("make", "ok")
    log.add("attachment", attachment={"type": "queued_command", "commandMode": "prompt", "prompt": "Docs."})
    log.reply("Done.")
    assert [call.after_prompt for call in log.load(tmp_path).reader.calls[-2:]] == [True, False]


def test_a_question_waits_for_the_person(tmp_path):
    log = short_session(Claude())
    log.user("Choose.")
    (use,) = log.reply(tools=[("AskUserQuestion", {"questions": []})])
    assert log.load(tmp_path).reader.activity.state == "waiting"
    log.result(use, "The first.")
    assert log.load(tmp_path).reader.activity.state == "working"


def test_the_task_tools_keep_a_to_do_list(tmp_path):
    log = Claude()
    log.user("Plan.")
    for number, subject in ((7, "Port"), (8, "Test")):
        log.result(
            *log.reply(tools=[("TaskCreate", {"subject": subject})]), f"Task #{number} created successfully"
        )
    log.result(*log.reply(tools=[("TaskUpdate", {"taskId": "7", "status": "completed"})]), "Updated")
    assert log.load(tmp_path).todos() == (Todo("Port", "completed"), Todo("Test", "pending"))


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Exit code 1\nPermission denied", Outcome.FAILED),
        ("Permission to use Bash has been denied.", Outcome.REFUSED),
        ("PreToolUse:Bash hook error: [check]: no", Outcome.HOOK),
    ],
)
def test_a_refusal_is_told_from_a_failure(tmp_path, text, outcome):
    log = Claude()
    log.user("Go.")
    log.result(*log.reply(tools=[("Bash", {"command": "make"})]), text, is_error=True)
    session = log.load(tmp_path)
    assert session.reader.outcome(session.tool_runs()[0].results[0]) is outcome


def test_cut_marks(tmp_path):
    log = Claude()
    log.user("Go.")
    log.run("a", "<persisted-output>\nOutput too large (50KB). Full output saved to: /gone/b1.txt\n\nPreview")
    log.run("b", "start\n... [90 lines truncated] ...\nend")
    log.records[-1]["toolUseResult"] = {"stdout": f"start\n{prose(90)}\nend", "stderr": ""}
    log.run("c", "if truncated: return")
    session = log.load(tmp_path)
    results = [run.results[0] for run in session.tool_runs()]
    assert list(map(session.reader.cut, results)) == [OutputCut(Path("/gone/b1.txt")), OutputCut(), None]
    assert prose(90) in session.reader.stored_text(results[1])


def test_the_bill_is_kept_apart_from_the_prompt(tmp_path):
    log = short_session(Claude())
    usage = log.records[-1]["message"]["usage"]
    advisor = {
        "type": "advisor_message",
        "model": "claude-opus-5",
        "input_tokens": 9000,
        "output_tokens": 700,
    }
    usage["iterations"] = [{**usage, "type": "message"}, advisor, {**usage, "type": "message"}]
    usage.update(speed="fast", inference_geo="us", server_tool_use={"web_search_requests": 2})
    session = log.load(tmp_path)
    charges = session.ledger.entries[-1].call.charges
    assert prompts(session) == log.prompts
    assert [(each.model, each.fast, each.region, each.web_searches) for each in charges] == [
        (log.model, True, "us", 0),
        ("claude-opus-5", False, "us", 0),
        (log.model, True, "us", 2),
    ]


def test_a_local_command_that_sets_the_agent_to_work_is_a_prompt_and_an_event_is_not(tmp_path):
    log = Claude()
    log.user("<command-name>/model</command-name><command-args>opus</command-args>")
    log.user("Look.")
    log.reply("Done.")
    log.user("<command-name>/goal</command-name><command-args>green tests</command-args>")
    log.user("<local-command-stdout>Goal set</local-command-stdout>")
    log.reply("Green.")
    log.user("<build-event>Failed</build-event>")
    log.reply("Seen.")
    reader = log.load(tmp_path).reader
    assert [(each.block.name, each.first_call) for each in reader.prompts] == [
        ("Look.", 1),
        ("/goal green tests", 2),
    ]
