import pytest

from ctxtop.core.analysis.advice.situation import moment_at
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
CART_FAILED = shell("pytest -q", "FAILED tests/test_cart.py::test_total\n1 failed", failed=True)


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
        ([shell("mvn test | tail -3", "[INFO] BUILD FAILURE")], "failing"),
        ([shell("bun test 2>&1 | tail", " 30 pass\n 2 fail")], "failing"),
        ([shell("bundle exec rspec | tail", "12 examples, 2 failures")], "failing"),
        ([shell("npm test | tail", "# pass 3\n# fail 1")], "failing"),
        ([shell("make test; echo done", "make: *** [test] Error 2\ndone")], "failing"),
        ([shell("mise run lint | tail", "\x1b[31m2 issues:\x1b[0m")], "failing"),
        ([shell("pytest 2>&1 | tail", "bash: pytest: command not found")], "waiting"),
        ([shell("pytest > log; ls", "log")], "waiting"),
        ([shell("pytest &", "")], "waiting"),
        ([shell("pytest | grep FAILED", "Exit code 1", failed=True)], "waiting"),
        ([shell("pytest", "Command running in background with ID: b1.")], "waiting"),
        ([shell("pytest --version", "pytest 8.1")], "waiting"),
        ([FAILED, shell("pytest --collect-only", "3 tests collected")], "failing"),
        ([shell("bun test | tail", " 30 pass\n 0 fail")], "tests_passed"),
        ([shell("go test ./... | tail", "ok  \tshop/cart\t0.1s")], "tests_passed"),
        ([shell("set -o pipefail; ./run-tests | tail", "")], "tests_passed"),
        ([shell("./run-tests && echo done", "done")], "tests_passed"),
        ([CART_FAILED, shell("pytest tests/test_tax.py", "3 passed")], "waiting"),
        ([CART_FAILED, shell(f"pytest -k '{'a.b' * 3000} x'", "3 passed")], "tests_passed"),
        ([CART_FAILED, change, shell("pytest tests/test_cart.py", "3 passed")], "tests_passed"),
        ([shell("git commit -am x | tail", "nothing to commit, working tree clean")], "waiting"),
        ([shell("git commit -am x || true", "pre-commit script failed")], "waiting"),
        ([shell("git commit --dry-run", "Changes to be committed:")], "waiting"),
        ([shell("git push --dry-run", "   1a2b3c4..5d6e7f8  main -> main")], "waiting"),
        ([shell("git commit -am x | tail", "[main 1a2b3c4] x\n 1 file changed")], "committed"),
        ([shell("git push 2>&1 | tail", "   1a2b3c4..5d6e7f8  main -> main")], "committed"),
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
