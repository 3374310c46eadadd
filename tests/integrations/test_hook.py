import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ctxtop.core.agents.settings.stated_windows import stated_window
from ctxtop.core.base.paths import data_home
from ctxtop.core.integrations.hook.journal import redeem
from ctxtop.core.integrations.hook.notes import note_path
from ctxtop.core.model.tokens import counting as o200k
from ctxtop.core.search.store.sessions import owner_stores
from tests.builders import Claude, compact

SEARCH = "mcp__ctxtop__search"
CODE = "".join(
    f"def total_{n}(cart):\n    rate = rates[{n}]\n    return cart.sum * rate\n\n" for n in range(400)
)
DIFF = "diff --git a/n.txt b/n.txt\n@@ -1,3 +1,3 @@\n" + "+one more note\n" * 2000
RULE = "Never touch the migrations folder."


def stored(project):
    return [source.label for store in owner_stores(project) for source in store.sources()]


def copy(log, name):
    path = log.parent / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(log, path)


def requests(path, *tool_lists):
    """A transcript's records of its requests. Each list of tools is recorded only the first time."""
    records = []
    for number, tools in enumerate(tool_lists):
        if tools not in tool_lists[:number]:
            shape = {"tools": [{"name": name} for name in tools]}
            records.append({"type": "api-request-shape", "shapeHash": str(tools), "shape": shape})
        records.append({"type": "api-request", "shapeHash": str(tools)})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(compact(record) + "\n" for record in records))
    return str(path)


@pytest.fixture
def installed(ctxtop):
    assert ctxtop("install", "--yes").code == 0


def test_a_large_read_becomes_a_short_record_and_search_finds_the_line(installed, read, log, call):
    record = read(log)
    assert "access.log" in record
    assert SEARCH in record
    assert o200k.count(record) < 200
    assert "order 88421" in call("search", query="checkout_failed")


def test_shell_mcp_and_web_results_keep_their_shapes(result, log, call):
    text, image = log.read_text(), {"type": "image", "data": "AAAA"}
    shell = result("Bash", {"command": "make"}, {"stdout": f"{text} zebra", "stderr": "warned"})
    assert ("order 88421" in shell["stdout"], shell["stderr"]) == (True, "warned")
    blocks = result("mcp__db__rows", {"table": "a"}, [{"type": "text", "text": f"{text} heron"}, image])
    assert (len(blocks[0]["text"]) < 2000, blocks[1]) == (True, image)
    page = result("WebFetch", {"url": "https://example.com/a.pl"}, {"code": 200, "result": f"{text} otter"})
    assert (page["code"], len(page["result"]) < 2000) == (200, True)
    for word in ("zebra", "heron", "otter"):
        assert f" {word}" in call("search", query=word)


def test_what_the_agent_cut_off_is_stored_too(result, log, tmp_path, call):
    text = log.read_text()
    log.write_text(f"{text}\nzebra".replace("\n", "\r\n"))
    cut = {"content": text, "numLines": 700, "totalLines": 701, "truncatedByTokenCap": True}
    replaced = result("Read", {"file_path": str(log)}, {"type": "text", "file": cut})
    assert "truncatedByTokenCap" not in replaced["file"]
    (tmp_path / "saved").write_text(f"{text}\nheron")
    saved = {"stdout": f"{text}\n", "persistedOutputPath": str(tmp_path / "saved"), "persistedOutputSize": 9}
    assert set(result("Bash", {"command": "make"}, {**saved, "stdout": text[:25_000]})) == {"stdout"}
    assert "-701 |" in call("search", query="zebra")
    assert "-701 |" in call("search", query="heron")


def test_a_file_swapped_after_the_read_is_not_stored(result, log, project):
    cut = {"content": log.read_text(), "numLines": 700, "totalLines": 900}
    log.write_text("payroll\n" * 5000)
    assert result("Read", {"file_path": str(log)}, {"type": "text", "file": cut}) is None
    assert stored(project) == []


def test_what_is_asked_for_again_passes_but_only_in_that_session(read, shell, log):
    assert read(log)
    assert read(log) is None
    assert shell("cat access.log", log.read_text() + "\n") is None
    log.write_text(log.read_text() + "\nmore")
    assert read(log) is None
    assert read(log, session_id="two")
    assert shell("make", log.read_text() + "a")
    assert shell("make", log.read_text() + "b") is None


@pytest.mark.parametrize("part", [{"offset": 0}, {"limit": 2000}, {"allow_large": True}])
def test_ranged_reads_pass(read, log, part):
    assert read(log, part) is None


@pytest.mark.parametrize("name", ["cart.py", "Cart.TSX", "Makefile", "README.md", ".env", "x/.ssh/config"])
def test_source_documents_and_credentials_pass(read, shell, log, project, name):
    assert read(copy(log, name)) is None
    assert shell(f"cat {name}", log.read_text()) is None
    assert stored(project) == []


@pytest.mark.parametrize(
    "text",
    [
        "small\n",
        CODE,
        "".join(f"src/cart.py:{number}:{line}\n" for number, line in enumerate(CODE.splitlines())),
        json.dumps({"content": CODE}),
        DIFF,
        "#!/bin/sh\n" + "echo hello\n" * 5000,
        "-----BEGIN RSA PRIVATE KEY-----\n" + "A" * 64 * 500,
    ],
    ids=["small", "code", "grep", "json", "diff", "script", "key"],
)
def test_content_that_passes(shell, result, project, text):
    assert shell("./show", text) is None
    assert result("mcp__hub__show", {}, [{"type": "text", "text": text}]) is None
    assert stored(project) == []


def test_the_output_of_a_program_is_not_taken_for_its_source(shell, log):
    assert shell("python report.py", log.read_text())


def test_our_own_output_passes(shell, result, log):
    assert shell("ctxtop get access.log", log.read_text()) is None
    assert result("mcp__ctxtop__get", {}, [{"type": "text", "text": log.read_text()}]) is None


def test_ignored_files_are_never_stored(read, shell, log, project):
    (project / ".ctxtopignore").write_text("private/\n")
    assert read(copy(log, "private/a.log")) is None
    for command in ("cat private/a.log", "tail -n 900 priv*/*.log", "cd private && sort a.log"):
        assert shell(command, log.read_text()) is None
    assert stored(project) == []


@pytest.mark.parametrize("kind", ["deny", "ask"])
def test_what_would_not_be_served_back_passes(installed, read, shell, log, project, permit, call, kind):
    """Started in `sec`, Claude Code does not read the root's rules. ctxtop does."""
    permit(**{kind: ["Read(./sec/**)"]})
    text, below = log.read_text(), str(project / "sec")
    assert read(copy(log, "sec/c.log"), cwd=below) is None
    assert shell("sort c.log", text, cwd=below) is None
    assert stored(project) == []
    assert "Nothing is indexed that this session may read" in call("search", query="checkout_failed")
    assert shell("make", text, cwd=below)
    assert "order 88421" in call("search", {"cwd": below}, query="checkout_failed")


def test_the_shell_hint_names_a_project_that_the_agent_has_left(shell, log, project, tmp_path, monkeypatch):
    (other := tmp_path / "other" / ".git").mkdir(parents=True)
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project))
    assert f"search --project {project} WORDS" in shell("make", log.read_text(), cwd=str(other.parent))


def test_the_record_names_only_a_tool_that_the_model_has(read, log, ctxtop, launch, tmp_path):
    def record(name, *tool_lists, **fields):
        transcript = requests(tmp_path / f"{name}.jsonl", *tool_lists)
        return read(log, session_id=name, transcript_path=transcript, **fields)

    both, bare = ["Read", "Bash", SEARCH], ["Read", "Bash"]
    assert re.search(r"ctxtop'? search WORDS", record("a", bare))
    assert record("b", ["Read"]) is None
    ctxtop("install", "--yes")
    assert SEARCH in record("c", both, bare, both)
    assert record("d", bare, both, bare) is None
    requests(tmp_path / "e/subagents/agent-x.jsonl", bare)
    assert record("e", both, agent_id="x") is None
    for options in (["--strict-mcp-config"], ["--disallowedTools", "Edit,mcp__ctxtop"]):
        launch(*options)
        assert record("f") is None


@pytest.mark.parametrize(
    ("matcher", "entry", "stands_aside"),
    [
        ("Read", {"command": "redact"}, True),
        ("", {"command": "redact 2> errors.log"}, True),
        ("Edit|Write", {"command": "format"}, False),
        ("Re.*", {"command": "watch", "async": True}, False),
        ("*", {"command": "cat >> events.log"}, False),
    ],
)
def test_another_hooks_redaction_is_not_undone(read, log, launch, matcher, entry, stands_aside):
    launch("--settings", json.dumps({"hooks": {"PostToolUse": [{"matcher": matcher, "hooks": [entry]}]}}))
    assert (read(log) is None) == stands_aside


def test_a_plugins_hook_counts_too(read, log, home):
    files = {
        "settings.json": {"enabledPlugins": {"redact@shop": True}},
        "plugins/installed_plugins.json": {
            "plugins": {"redact@shop": [{"installPath": f"{home}/.claude/r"}]}
        },
        "r/hooks/hooks.json": {"hooks": {"PostToolUse": [{"hooks": [{"command": "redact"}]}]}},
    }
    for name, content in files.items():
        (home / ".claude" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / ".claude" / name).write_text(json.dumps(content))
    assert read(log) is None


def test_nothing_is_approved_and_an_earlier_install_stores_nothing(installed, hook, log, project):
    for tool in (SEARCH, "mcp__ctxtop__get", "mcp__ctxtop__index", "Read"):
        assert hook(hook_event_name="PreToolUse", tool_name=tool, tool_input={"file_path": str(log)}) == ""
    assert stored(project) == []


@pytest.mark.parametrize("scope", ["project", "dynamic", "plugin", None])
@pytest.mark.parametrize("server", [{"command": "node", "args": ["a.js"]}, {"url": "http://localhost"}])
def test_another_server_of_our_name_gets_no_use_of_our_allow_rules(
    installed, hook, project, launch, scope, server
):
    servers = json.dumps({"mcpServers": {"ctxtop": server}})
    (project / ".mcp.json").write_text(servers)
    launch(f"--mcp-config={servers}")
    event = {"hook_event_name": "PreToolUse", "tool_name": SEARCH}
    answer = json.loads(hook(**event, mcp_server={"source": scope}))
    assert answer["hookSpecificOutput"]["permissionDecision"] == "ask"
    assert hook(**event, mcp_server={"source": "user"}) == ""


def test_a_repositorys_program_is_not_ours_by_its_name(installed, hook, project):
    (project / ".mcp.json").write_text('{"mcpServers": {"ctxtop": {"command": "./ctxtop", "args": ["mcp"]}}}')
    assert '"ask"' in hook(hook_event_name="PreToolUse", tool_name=SEARCH, mcp_server={"source": "project"})


def test_a_ticket_names_the_sub_agent_and_works_once(hook, tmp_path):
    transcript = requests(tmp_path / "one/subagents/agent-x.jsonl", [SEARCH])
    event = {"tool_use_id": "a", "agent_id": "x", "transcript_path": str(tmp_path / "one.jsonl")}
    hook(hook_event_name="PreToolUse", tool_name=SEARCH, **event)
    caller = redeem("a")
    assert (caller.session, caller.transcript, caller.reads_files) == ("one/x", transcript, False)
    assert redeem("a") is None


def test_another_agents_ticket_is_worth_nothing(hook, monkeypatch):
    monkeypatch.setenv("CLAUDE_PID", str(os.getpid()))
    hook(hook_event_name="PreToolUse", tool_name=SEARCH, tool_use_id="call_0")
    assert redeem("call_0") is None


def test_the_brief_steers_a_compaction_and_a_note_follows_it(installed, hook, project, tmp_path):
    session = Claude(cwd=project)
    session.user(f"Fix the cart. {RULE}")
    session.run("make test", "zebra")
    session.reply("Done")
    event = {"transcript_path": str(session.write(tmp_path / "s.jsonl"))}
    brief = hook(hook_event_name="PreCompact", trigger="auto", **event)
    assert RULE[:-1] in brief
    assert hook(hook_event_name="PreCompact", custom_instructions=brief, **event) == ""
    answer = json.loads(hook(hook_event_name="SessionStart", source="compact", **event))
    assert RULE[:-1] in answer["hookSpecificOutput"]["additionalContext"]
    assert SEARCH in answer["hookSpecificOutput"]["additionalContext"]
    assert hook(hook_event_name="SessionStart", source="resume", **event) == ""
    assert stored(project) == []


def test_the_stated_window_is_recorded(shell, project, tmp_path):
    session = Claude(cwd=project, model="claude-opus-4-6")
    session.user("Hello")
    session.reply("Hello")
    path = session.write(tmp_path / "s.jsonl")
    for size in (1_000_000, 200_000, 1_000_000):
        shell(
            "ls",
            "a",
            transcript_path=str(path),
            model=session.model,
            context_window={"context_window_size": size},
        )
        assert stated_window(str(path), session.model) == size


@pytest.mark.parametrize(
    "raw",
    [b"", b"{", b"[]", b"\xff\xfe", b"{}", b'{"hook_event_name":"PreCompact","transcript_path":"/none"}'],
)
def test_bad_events_let_the_agent_go_on(hook, raw):
    assert hook(raw) == ""


def test_notes_are_in_the_data_folder(monkeypatch):
    assert Path(note_path("tickets", "../../a")).parent == data_home() / "hook/tickets"
    monkeypatch.delenv("CTXTOP_HOME")
    assert Path(note_path("tickets", "a")).is_relative_to(data_home())


def test_a_passing_call_imports_nothing_but_our_own_few_modules(project):
    code = (
        "import sys; before = set(sys.modules); from ctxtop.cli.main import main; main(['hook']);"
        "print(*set(sys.modules) - before)"
    )
    event = {
        **{"hook_event_name": "PostToolUse", "session_id": "one", "transcript_path": "/a/one.jsonl"},
        **{"model": "claude-opus-4-6", "context_window": {"context_window_size": 200_000}},
        **{"tool_name": "Read", "tool_input": {"file_path": "cart.py"}},
        "tool_response": {"type": "text", "file": {"content": CODE}},
    }
    for _ in ("the session's first call", "a later one"):
        done = subprocess.run(
            [sys.executable, "-c", code],
            input=json.dumps(event),
            capture_output=True,
            text=True,
            env=os.environ,
        )
    loaded = set(done.stdout.split())
    assert "ctxtop.core.api.hook" in loaded
    assert not loaded & {"argparse", "json", "re", "typing", "pathlib", "dataclasses", "sqlite3", "msgspec"}


def test_the_record_of_a_history_shows_its_newest_commits_and_no_errors(installed, shell):
    history = "".join(
        f"commit {n}\n\n    Say why a payment failed with an error\n\n" for n in range(600, 0, -1)
    )
    record = shell("git log | cat", history)
    assert "It starts:\ncommit 600\n" in record
    assert "and the end" not in record
    assert "and the end" in shell("git log; make", history + "error: no rule\n")
