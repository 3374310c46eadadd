import os
import subprocess
import sys

import pytest

from ctxtop.core.model.records import Category
from ctxtop.core.model.tokens import counting as o200k
from tests.builders import Claude, Codex, Pi, prose, short_session


@pytest.fixture
def three_agents(home, project):
    paths = [
        short_session(Claude(cwd=project, id="aaaa1111")).write(home / ".claude/projects/p/aaaa1111.jsonl"),
        short_session(Codex(cwd=project / "src", id="aaaa2222")).write(
            home / ".codex/sessions/2026/09/01/rollout-1-aaaa2222.jsonl"
        ),
        short_session(Pi(cwd="/elsewhere", id="bbbb3333")).write(
            home / ".pi/agent/sessions/e/1_bbbb3333.jsonl"
        ),
    ]
    for age, path in enumerate(paths):
        os.utime(path, (1e9 + age, 1e9 + age))
    return paths


def test_report_json_has_the_promised_keys(ctxtop, tmp_path):
    log = short_session(Claude())
    log.compact("Short.", 5000)
    log.reply("On we go.")
    report = ctxtop("report", log.write(tmp_path / "s.jsonl"), "--json").json
    assert (report["agent"], report["compactions"][0]["before_call"]) == ("claude-code", 4)
    assert [(call["number"], call["prompt_tokens"]) for call in report["calls"]] == list(
        enumerate(log.prompts, 1)
    )
    for call in report["calls"]:
        assert (call["purpose"], call["model"], call["output_tokens"] > 0) == ("work", log.model, True)
        assert list(call["composition"]) == list(Category)
        assert sum(call["composition"].values()) == call["prompt_tokens"]


def test_one_call_lists_its_blocks(ctxtop, three_agents):
    (call,) = ctxtop("report", "aaaa1", "--call", 2, "--json").json["calls"]
    assert sum(block["tokens"] for block in call["blocks"]) == call["prompt_tokens"]
    assert call["entered"][0]["label"] == "Bash cat access.log"
    assert "+ Bash cat access.log" in ctxtop("report", "aaaa1", "--call", 2).out


def test_one_call_counts_each_text_exactly_and_keeps_the_reports_figures(ctxtop, tmp_path):
    log = Codex()
    log.user(prose(300))
    log.reply("Done.")
    path = log.write(tmp_path / "s.jsonl")
    (call,) = ctxtop("report", path, "--call", 1, "--json").json["calls"]
    (typed,) = [block for block in call["blocks"] if block["category"] == "user"]
    assert typed["text_tokens"] == o200k.count(prose(300))
    assert call["composition"] == ctxtop("report", path, "--json").json["calls"][0]["composition"]
    assert f" {typed['text_tokens']:,}  + " in ctxtop("report", path, "--call", 1).out


def test_sessions_are_the_projects_newest_first(ctxtop, three_agents):
    assert [s["id"] for s in ctxtop("sessions", "--json").json["sessions"]] == ["aaaa2222", "aaaa1111"]
    everyone = ctxtop("sessions", "--all", "--json").json["sessions"]
    assert [(s["agent"], s["path"]) for s in everyone] == list(
        zip(("pi", "codex", "claude-code"), map(str, three_agents[::-1]), strict=True)
    )
    assert everyone[0]["prompt_tokens"] == short_session(Pi()).prompts[-1]
    assert "Find the failed checkout." in ctxtop("sessions").out
    assert ctxtop("report", "--json").json["agent"] == "codex"


def test_a_repository_below_the_project_is_another_project(ctxtop, three_agents, project):
    (project / "src/.git").mkdir(parents=True)
    assert [s["id"] for s in ctxtop("sessions", "--json").json["sessions"]] == ["aaaa1111"]


@pytest.mark.parametrize("command", ["sessions", "report"])
def test_no_sessions_says_where_it_looked(ctxtop, home, command):
    result = ctxtop(command)
    assert result.code == 1
    assert str(home / ".claude/projects") in result.err
    assert "ctxtop demo" in result.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["aaaa"], "2 sessions start with aaaa"),
        (["zzzz"], "no command, file or session id"),
        (["gone.jsonl"], "does not exist"),
        (["."], "is not a file"),
        (["aaaa1", "--call", "9"], "no call 9"),
    ],
)
def test_bad_usage_is_one_line_and_exit_2(ctxtop, three_agents, words, message):
    result = ctxtop("report", *words)
    assert (result.code, result.err.count("\n"), result.out) == (2, 1, "")
    assert message in result.err


@pytest.mark.parametrize("data", [b"", b"notes\n", b'{"type": "click"}\n', bytes(range(256)) * 9, b"[1, 2]"])
def test_other_files_are_refused(ctxtop, tmp_path, data):
    (tmp_path / "x.jsonl").write_bytes(data)
    result = ctxtop("report", tmp_path / "x.jsonl")
    assert (result.code, result.err.count("\n")) == (2, 1)


@pytest.mark.parametrize("words", [["--calls"], ["--call", "2"], ["--call", "2", "--json"]])
def test_escapes_stay_text(ctxtop, tmp_path, words):
    log = Claude(model="m\x1b[2J")
    log.user("Go.")
    log.run("echo \x1b]0;x\x07 \x9b \u202e [/bold]", "out " * 500)
    log.reply("Done.")
    out = ctxtop("report", log.write(tmp_path / "s.jsonl"), *words).out
    assert "[/bold]" in out
    assert not set(out) & set("\x1b\x07\x9b\u202e")


def test_report_loads_no_heavy_library(three_agents):
    code = "import sys, ctxtop.cli.main as cli; cli.main(); print(*sys.modules, file=sys.stderr)"
    run = subprocess.run(
        [sys.executable, "-c", code, "report", three_agents[0], "--json"], capture_output=True, check=True
    )
    assert not {b"textual", b"rich", b"tiktoken", b"genai_prices", b"mcp"} & set(run.stderr.split())


def test_output_is_utf8_in_any_locale(tmp_path):
    log = Claude()
    log.user("größe 支払い")
    log.reply("Yes.")
    command = [sys.executable, "-m", "ctxtop", "report", log.write(tmp_path / "s.jsonl"), "--call", "1"]
    run = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}, check=True
    )
    assert "größe 支払い" in run.stdout.decode()


def test_a_closed_pipe_is_no_error(three_agents):
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run(
        [sys.executable, "-m", "ctxtop", "report", three_agents[0]], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (run.returncode, run.stderr) == (0, b"")


@pytest.fixture
def two_tasks(tmp_path):
    log = Claude()
    log.user("Fix the tests.")
    for flags in ("-x", "-q"):
        log.run(f"cd api && CI=1 timeout 60 pytest {flags}", prose(2000))
    log.reply("Fixed.")
    log.user("Tidy the orders.")
    log.run("sed -n 1,80p orders.py", prose(700))
    (edit,) = log.reply(tools=[("Edit", {"file_path": f"{log.cwd}/orders.py", "new_string": prose(200)})])
    log.result(edit, "Updated.")
    log.run("cat carts.py stock.py", prose(301))
    log.reply("Tidied.")
    return log, log.write(tmp_path / "s.jsonl")


@pytest.mark.parametrize(
    ("by", "causes"),
    [
        ("prompt", {"Fix the tests.": 2, "Tidy the orders.": 3}),
        ("command", {"pytest": 2, "sed": 1, "cat": 1, "Edit": 1}),
        ("file", {"orders.py": 2, "carts.py": 1, "stock.py": 1}),
    ],
)
def test_groups_name_their_causes_and_add_up_at_every_call(ctxtop, two_tasks, by, causes):
    log, path = two_tasks
    for number, prompt_tokens in enumerate(log.prompts, 1):
        groups = ctxtop("report", path, "--by", by, "--call", number, "--json").json["groups"]
        sizes = [group["tokens"] for group in groups]
        assert (sum(sizes), sizes) == (prompt_tokens, sorted(sizes, reverse=True))
    assert {group["label"]: group["tool_calls"] for group in groups if group["kind"] == by} == causes
    assert ctxtop("report", path, "--by", by, "--json").json["groups"] == groups


def test_a_prompt_has_its_growth_and_cost(ctxtop, two_tasks):
    _, path = two_tasks
    found = ctxtop("report", path, "--by", "prompt", "--json").json
    first, second = found["prompts"]
    held = {group["prompt"]: group["tokens"] for group in found["groups"]}
    assert [(each["first_call"], each["calls"]) for each in (first, second)] == [(1, 3), (4, 4)]
    assert (first["added_tokens"], second["added_tokens"]) == (held[1], held[2])
    assert first["cost_usd"] + second["cost_usd"] == pytest.approx(
        ctxtop("advise", path, "--json").json["cost_usd"]
    )


def test_plain_report_leads_with_the_prompts(ctxtop, two_tasks):
    out = ctxtop("report", two_tasks[1]).out
    assert "Fix the tests." in out.splitlines()[2]
    assert "Largest arrival" not in out
    assert "Largest arrival" in ctxtop("report", two_tasks[1], "--calls").out


def test_work_that_outlasts_a_compaction_stays_with_its_prompt(ctxtop, tmp_path):
    log = short_session(Claude())
    log.compact("Short.", 5000)
    log.run("make", prose(900))
    log.reply("Built.")
    groups = ctxtop("report", log.write(tmp_path / "s.jsonl"), "--by", "prompt", "--json").json["groups"]
    assert {group["label"] for group in groups} == {
        "Unrecorded prefix",
        "Find the failed checkout.",
        "Summary",
    }


def test_a_session_with_no_call_shows_what_its_first_will_see(ctxtop, tmp_path):
    log = Claude()
    log.user(prose(500))
    path = log.write(tmp_path / "s.jsonl")
    found = ctxtop("report", path, "--by", "prompt", "--json").json
    assert (found["call"], found["prompt_tokens"] > 400) == (None, True)
    assert f"Before its first call: ~{found['prompt_tokens']}" in ctxtop("report", path).out


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
def test_a_file_name_that_is_not_unicode_is_spelt_out_in_json(ctxtop, home):
    path = short_session(Claude()).write(home / ".claude/projects/p" / os.fsdecode(b"caf\xe9.jsonl"))
    spelt = str(path.with_name("caf\\udce9.jsonl"))
    assert ctxtop("report", path, "--json").json["path"] == spelt
    assert ctxtop("export", path, "--json").json["items"][0]["address"] == spelt
    assert ctxtop("compare", path, path, "--json").json["tasks"][0]["task"] == "caf\\udce9"
    for words in (["top"], ["sessions", "--all"], ["whatif", path]):
        assert ctxtop(*words, "--json").json["sessions"][0]["path"] == spelt
