import pytest

from ctxtop.core.analysis.advice.moment import moment_at
from tests.advice.sessions import edit
from tests.builders import Claude


def shell(command, output="ok", failed=False):
    def step(claude):
        (use,) = claude.reply(tools=[("Bash", {"command": command})])
        claude.result(use, output, is_error=failed)

    return step


def todos(*states):
    def step(claude):
        items = [{"content": f"Step {place}", "status": state} for place, state in enumerate(states)]
        (use,) = claude.reply(tools=[("TodoWrite", {"todos": items})])
        claude.result(use, "Updated.")

    return step


def change(claude):
    edit(claude, "cart.py")


def new_turn(claude):
    claude.reply("Done.")
    claude.user("Why?")


PASSED, FAILED = shell("cd api && uv run pytest -q", "3 passed"), shell("pytest", "Exit code 1", failed=True)


@pytest.mark.parametrize(
    ("steps", "moment"),
    [
        ([shell("ls")], "waiting"),
        ([FAILED, change, PASSED], "tests_passed"),
        ([PASSED, change], "waiting"),
        ([PASSED, change, FAILED], "failing"),
        ([FAILED, change], "failing"),
        ([shell("pytest | tail -3", "2 failed, 1 passed")], "failing"),
        ([shell("go build ./...", "x", failed=True), change, shell("go build ./...")], "waiting"),
        ([PASSED, shell("git add -A && git commit -m 'Fix'"), shell("git status")], "committed"),
        ([shell("git commit -m Fix", "Rejected", failed=True)], "waiting"),
        ([todos("completed", "pending")], "todo_done"),
        ([todos("completed", "in_progress")], "waiting"),
        ([PASSED, new_turn], "waiting"),
    ],
)
def test_a_break_is_known_by_how_the_turn_ended(tmp_path, steps, moment):
    claude = Claude()
    claude.user("Go.")
    for step in steps:
        step(claude)
    claude.reply("Done.")
    session = claude.load(tmp_path)
    assert moment_at(session) == moment_at(session, len(claude.prompts)) == moment
    assert moment_at(session, 1) == "working"


def test_the_break_ends_when_the_person_writes(tmp_path):
    claude = Claude()
    claude.user("Go.")
    new_turn(claude)
    session = claude.load(tmp_path)
    assert (moment_at(session, 1), moment_at(session)) == ("waiting", "working")
