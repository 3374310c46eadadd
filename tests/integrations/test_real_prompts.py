"""The line above the prompt, its keys and `--auto-compact`, in the real interactive agents.

    REAL_AGENTS=1 pytest tests/integrations/test_real_prompts.py

Each test needs tmux and its agent on PATH. They print the time from a break to the line.
"""

import json
import os
import shutil
import time

import pytest

from ctxtop.core.agents.install.entries import own_command
from ctxtop.core.api.at_prompt import COUNTDOWN_SECONDS
from tests.integrations import terminal as agents
from tests.integrations.loopback import Model
from tests.integrations.terminal import Terminal, at_size

pytestmark = pytest.mark.skipif(not os.environ.get("REAL_AGENTS"), reason="REAL_AGENTS is not set")

RULE = "Never touch the migrations folder"
OFFER = ": Later"
FAILED_TESTS = (
    "echo 'FAILED tests/test_cart.py::test_total - AssertionError'; echo '1 failed in 0.1s'; exit 1"
)


def needs(*programs):
    for program in ("tmux", *programs):
        if not shutil.which(program):
            pytest.skip(f"{program} is not on PATH")


@pytest.fixture
def model():
    with Model() as server:
        server.cached_tokens = 0
        yield server
        server.shutdown()


@pytest.fixture
def report(capfdbinary):
    def show(line):
        with capfdbinary.disabled():
            print(f"\n{line}")

    return show


class Agent:
    """Claude Code or Pi, with what differs between them."""

    def __init__(self, name, model, home, project):
        self.name = name
        self.model = model
        self.home = home
        self.project = project
        self.is_claude = name == "claude"
        self.compact_key, self.later_key = ("1", "2") if self.is_claude else ("M-c", "M-l")
        self.full_tokens = 358_000 if self.is_claude else 245_000
        self.terminal = None
        self.turns = 0

    def start(self, *options, **settings):
        if self.is_claude:
            self.terminal = agents.start_claude(self.model, self.home, self.project, *options, **settings)
        else:
            self.terminal = agents.start_pi(self.home, self.project, *options)
        return self.terminal

    def shell(self, command, **options):
        return "Bash" if self.is_claude else "bash", {"command": command, **options}

    def begin_turn(self, *steps, tokens=None):
        """The first turn starts small, as a session does."""
        opening = [] if self.turns else [at_size(self.model, 30_000, self.shell("echo cart"))]
        self.model.script = [*opening, *(at_size(self.model, tokens or self.full_tokens, s) for s in steps)]
        self.turns += 1
        self.terminal.submit(f"Fix part {self.turns} of the cart. {RULE}.")

    def turn(self, *steps, ending="", tokens=None):
        answer = f"Part {self.turns + 1} is mended. {ending}".strip()
        self.begin_turn(*steps, answer, tokens=tokens)
        self.terminal.wait_for(answer)

    def summarising_requests(self):
        """Claude Code also asks for a title without offering tools."""
        texts = map(json.dumps, self.model.summary_requests)
        return [text for text in texts if "<summary>" in text or "Additional focus" in text]

    def stays_uncompacted(self):
        time.sleep(COUNTDOWN_SECONDS + 3)
        return not self.summarising_requests()

    def briefs_sent(self, ctxtop, act):
        """How often each summarising request that `act` leads to holds the brief."""
        brief = json.dumps(ctxtop("brief", "--json").json["text"])[1:-1]
        assert RULE in brief
        act()
        return [request.count(brief) for request in self.summarising_requests()]


@pytest.fixture(params=["claude", "pi"])
def agent(request, model, home, project):
    needs(request.param)
    if request.param == "pi":
        agents.set_up_pi(model, home)
    running = Agent(request.param, model, home, project)
    yield running
    if running.terminal:
        running.terminal.close()


def test_the_line_comes_at_a_break_and_one_key_compacts_with_the_brief(agent, model, ctxtop, report):
    ctxtop("install", "--yes")
    terminal = agent.start()
    agent.turn(tokens=32_000)
    time.sleep(2)
    assert OFFER not in terminal.screen()

    agent.turn()
    delay = terminal.wait_for(OFFER) - model.answered_at
    report(f"{agent.name}: the line came {delay:.2f} s after the break")
    requests = len(model.requests)
    assert agent.stays_uncompacted()
    assert len(model.requests) == requests

    def press():
        terminal.press(agent.compact_key)
        terminal.wait_for("Compacted with the brief")

    assert set(agent.briefs_sent(ctxtop, press)) == {1}
    assert OFFER not in terminal.screen()


def test_it_can_be_put_off_and_the_command_is_for_the_person_alone(agent, model, ctxtop):
    ctxtop("install", "--yes")
    terminal = agent.start()
    agent.turn()
    terminal.wait_for(OFFER)
    terminal.press(agent.later_key)
    terminal.wait_for("Put off until")
    terminal.submit("/ctxtop")
    terminal.wait_for("By category")
    agent.turn()
    time.sleep(3)
    assert OFFER not in terminal.screen()
    assert not any(words in json.dumps(model.requests[-1]) for words in ("By category", "Put off until"))


def test_auto_compact_waits_out_each_forbidden_moment_and_then_says_what_it_did(
    agent, model, project, ctxtop
):
    ctxtop("install", "--yes", "--auto-compact")
    (project / "Makefile").write_text(f"test:\n\t@test -e mended && echo '1 passed' || ({FAILED_TESTS})\n")
    terminal = agent.start()

    agent.turn(ending="Shall I round up or down?")
    terminal.wait_for("9: Later" if agent.is_claude else OFFER)
    assert agent.stays_uncompacted(), "a question"

    agent.turn(agent.shell("make test"))
    assert agent.stays_uncompacted(), "a failure"
    agent.turn()
    terminal.wait_for(OFFER)
    assert agent.stays_uncompacted(), "a failure from an earlier turn"

    job = "until [ -e stop ]; do sleep 0.2; done"
    if agent.is_claude:
        background = agent.shell(job, run_in_background=True)
    else:
        background = agent.shell(f"({job}) >/dev/null 2>&1 &")
    try:
        agent.turn(agent.shell("touch mended"), agent.shell("make test"), background)
        terminal.wait_for(OFFER)
        assert agent.stays_uncompacted(), "a background job"
        terminal.submit("/ctxtop pause")
        terminal.wait_for("until /ctxtop resume")
    finally:
        (project / "stop").touch()
    time.sleep(2)
    agent.turn()
    terminal.wait_for(OFFER)
    assert agent.stays_uncompacted(), "paused"
    terminal.submit("/ctxtop resume")
    terminal.wait_for("good moments again")

    agent.begin_turn(*[400] * 10)  # The agent tries again before it gives up.
    terminal.wait_for("API Error" if agent.is_claude else "Error code: 400")
    assert agent.stays_uncompacted(), "an error from the provider"
    model.script = []

    agent.begin_turn(agent.shell("touch started; sleep 20"))
    terminal.wait_until((project / "started").exists)
    terminal.press("Escape")
    assert agent.stays_uncompacted(), "an interruption"
    terminal.press("C-u")

    agent.turn(*[agent.shell("echo on")] * 3)
    terminal.wait_for("Compacting in")
    terminal.type("And the ta")
    assert agent.stays_uncompacted(), "a half-typed prompt"
    assert "And the ta" in terminal.screen()
    terminal.press("C-u")

    agent.turn()
    terminal.wait_for("Compacting in")  # By now the turn is in the transcript, and so in the brief.
    assert set(agent.briefs_sent(ctxtop, lambda: terminal.wait_for("Compacted unasked"))) == {1}
    assert "/ctxtop pause" in terminal.screen()


def test_a_resumed_session_is_only_offered_a_compaction(agent, ctxtop):
    ctxtop("install", "--yes")
    terminal = agent.start()
    agent.turn()
    terminal.wait_for(OFFER)
    terminal.close()
    ctxtop("install", "--yes", "--auto-compact")
    agent.start("-c").wait_for(OFFER)
    assert agent.stays_uncompacted()


def test_a_compaction_that_fails_is_reported_and_not_tried_again(agent, model, ctxtop):
    ctxtop("install", "--yes", "--auto-compact")
    terminal = agent.start()
    model.summary_status = 400
    agent.turn()
    terminal.wait_for("was not compacted")
    model.summary_requests.clear()
    agent.turn()
    assert agent.stays_uncompacted()


@pytest.mark.parametrize("stand_in", [None, "exec sleep 10"], ids=["missing", "slow"])
def test_the_agent_goes_on_without_ctxtop(agent, model, home, ctxtop, report, stand_in):
    ctxtop("install", "--yes", "--auto-compact")
    program = home / "stand-in"
    if stand_in:
        program.write_text(f"#!/bin/sh\n{stand_in}\n")
        program.chmod(0o755)
    script = home / (
        ".claude/skills/ctxtop/hooks/register.jsx" if agent.is_claude else ".pi/agent/extensions/ctxtop.js"
    )
    script.write_text(
        script.read_text().replace("const HOOK = [", f"const HOOK = [{json.dumps(str(program))}, ")
    )
    terminal = agent.start()
    agent.turn()
    first_break = model.answered_at
    agent.turn()
    report(f"{agent.name}: the next turn had ended {model.answered_at - first_break:.2f} s after the break")
    assert not any(word in terminal.screen().lower() for word in ("stand-in", "error", OFFER.lower()))


def test_a_hung_ctxtop_delays_a_large_result_and_a_compaction_only_by_their_limits(
    agent, model, home, ctxtop, report
):
    ctxtop("install", "--yes", "--only", "hook")
    program = home / "ctxtop-that-hangs"
    program.write_text("#!/bin/sh\ntrap '' TERM\nexec sleep 45\n")
    program.chmod(0o755)
    file = home / (".claude/settings.json" if agent.is_claude else ".pi/agent/extensions/ctxtop.js")
    file.write_text(file.read_text().replace(own_command()[0], str(program)))
    terminal = agent.start()
    started = time.monotonic()
    agent.turn(agent.shell("seq 100000000000 100000001900"), tokens=40_000)
    report(f"{agent.name}: a turn with two tool calls took {model.answered_at - started:.1f} s")
    assert "100000001900" in json.dumps(model.requests[-1])

    started = time.monotonic()
    terminal.submit("/compact")
    terminal.wait_for("Compacted")
    agent.turn(tokens=40_000)
    report(f"{agent.name}: a compaction and the next turn took {model.answered_at - started:.1f} s")


def traces(folder):
    """The agents' own histories, logs and backups are theirs to keep."""
    theirs = {"projects", "sessions", "backups", "log", "logs", "shell-snapshots"}
    found = []
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        is_settings = path.suffix in (".json", ".toml") and theirs.isdisjoint(name.parts)
        if "ctxtop" in str(name) or (is_settings and "ctxtop" in path.read_text()):
            found.append(str(name))
    return found


def test_uninstall_leaves_no_trace(agent, home, ctxtop):
    ctxtop("install", "--yes")
    terminal = agent.start()
    agent.turn()
    terminal.wait_for(OFFER)
    terminal.close()
    time.sleep(2)
    assert ctxtop("uninstall", "--yes").code == 0
    assert traces(home / (".claude" if agent.is_claude else ".pi")) == []
    assert list(home.glob(".claude.json.ctxtop*")) == []
    assert not agent.is_claude or "ctxtop" not in (home / ".claude.json").read_text()


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
def test_claude_code_draws_one_line_at_80_columns_beside_the_persons_status_line(agent, home, ctxtop):
    (home / ".claude").mkdir()
    own_line = {"type": "command", "command": "echo my own line"}
    (home / ".claude/settings.json").write_text(json.dumps({"statusLine": own_line}))
    ctxtop("install", "--yes")
    terminal = agent.start(columns=80)
    agent.turn()
    terminal.wait_for(OFFER)
    terminal.wait_for("my own line")
    (line,) = (line for line in terminal.screen().splitlines() if OFFER in line)
    assert "cheaper." in line and "1: Compact" in line


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
def test_claude_code_is_not_compacted_under_a_dialog(agent, ctxtop):
    ctxtop("install", "--yes", "--auto-compact")
    terminal = agent.start()
    agent.turn()
    terminal.wait_for("Compacting in")
    terminal.submit("/model")
    assert agent.stays_uncompacted()


def test_codex_says_it_once_at_the_end_of_a_turn(model, home, project, ctxtop, report):
    needs("codex")
    agents.set_up_codex(model, home, project)
    ctxtop("install", "--yes")
    terminal = Terminal(["codex", "--no-daemon"], home, project)
    try:
        for second_choice in ("Trust all and continue", "Use existing model"):
            terminal.wait_for(second_choice)
            time.sleep(1)
            terminal.press("Down", "Enter")
        terminal.wait_for("Ask Codex")
        model.script = [at_size(model, 30_000, ("exec_command", {"cmd": "echo cart"}))]
        model.script.append(at_size(model, 238_000, "It is mended."))
        terminal.submit("Fix the cart.")
        delay = terminal.wait_for("ctxtop: ") - model.answered_at
        report(f"codex: the message came {delay:.2f} s after the break")
        model.script = ["So is the tax."]
        terminal.submit("Now the tax.")
        terminal.wait_for("So is the tax.")
        time.sleep(3)
        assert terminal.screen().count("ctxtop: ") == 1
        assert "to compact" not in json.dumps(model.requests[-1]["input"])
    finally:
        terminal.close()
    assert ctxtop("uninstall", "--yes").code == 0
    assert traces(home / ".codex") == []
    assert "trusted_hash" not in (home / ".codex/config.toml").read_text()
