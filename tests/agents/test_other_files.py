"""Calls that are copied into another file, and sessions and usage that lie in other places."""

import copy
import json
import os
import subprocess
import sys
import time
from pathlib import PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import pytest

from ctxtop.core.agents.claude_code import settings
from ctxtop.core.agents.claude_code.permissions import project_state
from ctxtop.core.agents.discovery.finding import list_sessions
from ctxtop.core.agents.gemini import agent as gemini
from ctxtop.core.agents.registry import agent_named
from ctxtop.core.agents.settings.setup import Origin
from ctxtop.core.analysis.copies import analyse_without_copies
from ctxtop.core.analysis.many_sessions import Analysis
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location
from ctxtop.core.session.resuming import resume_session
from tests.agents.following import catch_up, lines, load, prompts
from tests.builders import Claude, Codex, Pi, prose, short_session

CHILD = "1f3a9c1e-5b7d-4e2f-8a6b-1c2d3e4f5a6b"


def identities(session):
    return [call.identity for call in session.reader.calls]


def charges(session):
    return [
        (charge.purpose, charge.usage.prompt, charge.after_call) for charge in session.reader.side_charges
    ]


def rollout(home, log, minute=0):
    return log.write(home / f".codex/sessions/2026/09/01/rollout-2026-09-01T09-{minute:02}-00-{log.id}.jsonl")


@pytest.mark.parametrize("builder", [Claude, Codex, Pi])
def test_a_call_has_one_identity_in_every_file(tmp_path, builder):
    log = short_session(builder())
    original = identities(load(tmp_path / "a.jsonl", log.bytes()))
    log.user("And the tax?")
    log.reply("Also wrong.")
    if builder is not Pi:  # Pi's copies keep their times.
        for record in log.records:
            record["timestamp"] = "2026-10-01T00:00:00Z"
    copied = identities(load(tmp_path / "b.jsonl", log.bytes()))
    assert (copied[:3], len(set(copied))) == (original, 4)


def test_two_runs_of_a_script_are_two_calls(tmp_path):
    runs = []
    for hour in range(2):
        log = Pi()
        log.clock = log.clock.replace(hour=hour)
        log.user("Anything new?")
        log.reply("No.")
        runs += identities(load(tmp_path / f"{hour}.jsonl", log.bytes()))
    assert len(set(runs)) == 2


def calls_and_prompts(session):
    typed = [
        (prompt.block.name, prompt.first_call) for prompt in session.reader.prompts if not prompt.inherited
    ]
    return prompts(session), typed, [compaction.before_call for compaction in session.reader.compactions]


def test_a_fork_with_no_mark_is_analysed_without_its_copies(tmp_path):
    log = short_session(Claude())
    original = log.write(tmp_path / "z.jsonl")
    log.user("And the tax?")
    log.reply("Looking.")
    log.compact("A summary.", 5000)
    log.reply("Also wrong.")
    locations = [Location(log.write(tmp_path / "fork.jsonl")), Location(original)]
    analysis = Analysis("test", "", calls_and_prompts, tuple[list[int], list[tuple[str, int]], list[int]])
    for _ in ("from the files", "from the cache"):
        fork, parent = analyse_without_copies(analysis, locations, Job())
        assert fork == (log.prompts[3:], [("And the tax?", 1)], [2])
        assert parent[0] == log.prompts[:3]


def test_a_side_question_is_billed_without_the_conversation_that_it_repeats(tmp_path):
    log = short_session(Claude())
    log.write(tmp_path / f"{log.id}.jsonl")
    log.user("Which port?")
    log.reply("8080.")
    log.records = [record | {"isSidechain": True} for record in log.records]
    side = load(log.write(tmp_path / log.id / "subagents/agent-a1.jsonl"))
    assert (prompts(side), side.title) == (log.prompts[-1:], "Which port?")


@pytest.mark.parametrize("times", ["kept", "in one burst", "with pauses"])
@pytest.mark.parametrize("first_copied", [0, 1])
def test_a_codex_fork_owns_only_the_calls_that_its_parent_lacks(home, times, first_copied):
    parent = short_session(Codex())
    rollout(home, parent)
    fork = Codex(id=CHILD, meta={"forked_from_id": parent.id})
    fork.clock = fork.clock.replace(hour=1)
    fork.records = [fork.records[0] | {"timestamp": fork.now()}]
    for record in copy.deepcopy(parent.records[first_copied:]):
        if times != "kept":
            record["timestamp"] = fork.now() if times == "with pauses" else fork.records[0]["timestamp"]
        fork.records.append(record)
    fork.prompt = parent.prompt
    fork.total = parent.total
    fork.user("Now the tax.")
    fork.reply("Done.")
    session = load(rollout(home, fork, 30))
    assert (prompts(session), session.title) == (fork.prompts, "Now the tax.")


def test_a_codex_review_is_a_subagent_of_its_thread(home):
    parent = short_session(Codex())
    meta = {"source": {"subagent": "review"}, "parent_thread_id": parent.id}
    path = rollout(home, short_session(Codex(id=CHILD, meta=meta)), 30)
    (found,) = load(rollout(home, parent)).reader.subagents()
    assert (found.title, found.location.path, load(path).reader.parent_id) == ("Review", path, parent.id)


def test_a_listing_has_a_name_from_before_the_last_calls(home):
    log = short_session(Claude())
    log.records.append({"type": "custom-title", "customTitle": "Cart work"})
    log.run("cat big.log", prose(30_000))
    log.reply("Done.")
    log.write(home / f".claude/projects/shop/{log.id}.jsonl")
    assert [listing.title for listing in list_sessions()] == ["Cart work"]


def test_a_codex_thread_has_the_name_that_it_was_last_given(home):
    log = short_session(Codex())
    path = rollout(home, log)
    for name in ("Cart", "Cart work"):
        with (home / ".codex/session_index.jsonl").open("ab") as index:
            index.write(lines([{"id": log.id, "thread_name": name}, {"id": CHILD, "thread_name": "Other"}]))
        assert ([listing.title for listing in list_sessions()], load(path).title) == ([name], name)


def test_claude_codes_own_calls_are_billed_once(tmp_path):
    log = short_session(Claude())
    folder = tmp_path / log.id / "subagents"
    summarising = copy.deepcopy(log)
    summarising.serial += 100
    summarising.user("Summarise.")
    summarising.reply("A summary.")
    summarising.write(folder / "agent-acompact-1.jsonl")
    log.clock = summarising.clock
    log.compact("A summary.", 5000)
    log.reply("Going on.")
    path = log.write(tmp_path / f"{log.id}.jsonl")
    session, saved = resume_session(Location(path), None)
    expected = [("summary", summarising.prompts[-1], 3)]
    assert charges(session) == expected

    halves = [{"sent": {"model": "claude-haiku-4-5"}}, {"came": {"usage": {"input_tokens": 900}}}]
    logged = [{"timestamp": log.now(), "attachment": {"source": "compact", **half}} for half in halves]
    (folder / "model-calls").mkdir()
    (folder / "model-calls/calls.jsonl.record").write_bytes(lines(logged))
    expected.append(("summary", 900, 4))
    resumed, saved = resume_session(Location(path), saved)
    for current in (catch_up(catch_up(session)), resumed, resume_session(Location(path), saved)[0]):
        assert (charges(current), current.reader.side_charges[-1].model) == (expected, "claude-haiku-4-5")


def test_a_subagent_whose_file_is_gone_is_billed_from_its_parents_progress(tmp_path):
    log = short_session(Claude())
    for agent, reply, tokens in (("a1", "m1", 700), ("a1", "m1", 700), ("a1", "m2", 800), ("a2", "m3", 900)):
        message = {"id": reply, "model": log.model, "usage": {"input_tokens": tokens}}
        log.add("progress", data={"agentId": agent, "message": {"timestamp": log.now(), "message": message}})
    log.add("progress", data={"agentId": "a1", "message": "Starting"})
    short_session(Claude()).write(tmp_path / log.id / "subagents/agent-a2.jsonl")
    session = log.load(tmp_path)
    assert (charges(session), session.caveats()) == ([("subagent", 700, 3), ("subagent", 800, 3)], [])


def test_pis_subagents_are_found_at_any_depth_and_billed_from_their_own_files(home):
    base = home / ".pi/agent/sessions/--home-dev-shop--/2026-09-01_parent"
    parent = Pi(id="parent")
    parent.user("Ask a helper.")
    (use,) = parent.reply(tools=[("subagent", {})])
    parent.result(use, "Done.")
    parent.records[-1]["message"]["usage"] = {"input": 9000}
    path = parent.write(base.with_suffix(".jsonl"))
    assert charges(load(path)) == [("tool", 9000, 1)]

    short_session(Pi(id="child")).write(base / "r1/run-0/session.jsonl")
    short_session(Pi(id="grandchild")).write(base / "r1/run-0/session/r2/run-0/session.jsonl")
    short_session(Pi(id="stream")).write(base / "subagent-artifacts/r1_worker.jsonl")
    (base / "r1/events.jsonl").write_bytes(lines([{"type": "started"}]))
    session = load(path)
    assert (charges(session), len(session.reader.subagents())) == ([], 2)
    assert [listing.id for listing in list_sessions()] == ["parent"]
    parents = {listing.id: listing.parent_id for listing in list_sessions(subagents=True)}
    assert parents == {"parent": "", "child": "parent", "grandchild": "child"}
    assert [file.session for file in session.agent.side_files()] == ["parent", "parent"]


def qwen_records(cwd, *events):
    envelope = {"sessionId": "q1", "cwd": str(cwd), "timestamp": "2026-09-01T09:00:00Z"}
    usage = {"promptTokenCount": 50}
    records = [
        {"type": "user", "message": {"role": "user", "parts": [{"text": prose(9)}]}},
        {"type": "assistant", "message": {"parts": [{"text": "Yes."}]}, "usageMetadata": usage},
    ]
    for prompt_id, tokens in events:
        event = {"event.name": "qwen-code.api_response", "prompt_id": prompt_id, "input_token_count": tokens}
        records.append({"type": "system", "subtype": "ui_telemetry", "systemPayload": {"uiEvent": event}})
    return [envelope | {"uuid": f"u{number}"} | record for number, record in enumerate(records)]


@pytest.mark.parametrize("chats", ["chats", "chats/archive"])
@pytest.mark.parametrize("is_apart", [False, True])
def test_qwen_bills_the_subagents_that_have_no_file(home, chats, is_apart):
    project = home / ".qwen/projects/shop"
    records = qwen_records(home, ("q1########0", 50), ("q1#scout-a1#0", 700), ("q1#my:tester-b2#0", 800))
    (project / chats).mkdir(parents=True)
    if is_apart:
        (project / chats / "q1.telemetry.json").write_bytes(lines(records[2:]))
        del records[2:]
    (project / "subagents/q1").mkdir(parents=True)
    (project / "subagents/q1/agent-my_tester-call_1.jsonl").write_bytes(lines(qwen_records(home)))
    session = load(project / chats / "q1.jsonl", lines(records))
    assert (charges(session), len(session.reader.subagents())) == ([("subagent", 700, 1)], 1)
    assert [listing.id for listing in list_sessions()] == ["q1"]


@pytest.mark.parametrize(
    ("config", "named", "folder"),
    [
        (".qwen", "~/runs", "runs"),
        (".qwen", "out", "shop/out"),
        ("shop/.qwen", ".qwen/own", "shop/.qwen/own"),
    ],
)
def test_qwen_sessions_that_a_setting_moves(home, config, named, folder):
    (home / config).mkdir(parents=True)
    (home / config / "settings.json").write_text(json.dumps({"advanced": {"runtimeOutputDir": named}}))
    load(home / folder / "projects/shop/chats/q1.jsonl", lines(qwen_records(home / "shop")))
    assert [listing.id for listing in list_sessions(home / "shop")] == ["q1"]


def test_gemini_under_the_macos_sandbox(home):
    records = [{"sessionId": "g1", "projectHash": "x"}, {"id": "m1", "type": "user", "content": "Hello."}]
    session = load(home / ".cache/.gemini/tmp/shop/chats/session-1.jsonl", lines(records))
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text(json.dumps({"model": {"compressionThreshold": 0.25}}))
    assert [listing.id for listing in list_sessions()] == ["g1"]
    assert session.agent.setup(session.reader.origin("")).compacts_at(1000) == 250


@pytest.mark.parametrize(
    ("agent", "project", "folder"),
    [
        ("pi", PureWindowsPath("C:/Users/me/shop"), "--C--Users-me-shop--"),
        ("pi", PureWindowsPath("//nas/code/shop"), "---nas-code-shop--"),
        ("pi", PurePosixPath("/home/me/a:b"), "--home-me-a-b--"),
        ("claude-code", PureWindowsPath("C:/Users/me/my shop"), "C--Users-me-my-shop"),
    ],
)
def test_the_folder_that_a_project_is_filed_under(tmp_path, agent, project, folder):
    location = Location(tmp_path / folder / "session.jsonl")
    assert agent_named(agent).is_filed_under(location, project)
    assert not agent_named(agent).is_filed_under(location, project.parent)


@pytest.mark.parametrize("key", ["C:/Users/me/shop", "C:\\Users\\me\\shop"])
def test_claude_codes_state_of_a_project_on_windows(key):
    state = {"projects": {key: {"disabledMcpServers": ["ctxtop"]}}}
    assert project_state(state, PureWindowsPath("C:/Users/me/shop")) == state["projects"][key]


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_a_killed_session_is_not_open(home, monkeypatch, platform):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        ended.wait()
    now = time.time() * 1000
    processes = {
        "alive": (os.getpid(), now),
        "killed": (ended.pid, now),
        "number reused": (os.getpid(), 1e12),
    }
    (home / ".claude/sessions").mkdir(parents=True)
    for name, (pid, started) in processes.items():
        record = {"pid": pid, "sessionId": name, "startedAt": started, "procStart": "133"}
        (home / f".claude/sessions/{name}.json").write_text(json.dumps(record))
    monkeypatch.setattr(settings, "sys", SimpleNamespace(platform=platform))
    assert [session.id for session in settings.open_sessions()] == ["alive"]


@pytest.mark.parametrize(
    ("recorded", "folder"), [(r"\\?\C:\shop", r"C:\shop"), (r"\\?\UNC\nas\shop", r"\\nas\shop")]
)
def test_a_long_windows_path_is_the_same_folder(tmp_path, recorded, folder):
    assert short_session(Codex(cwd=recorded)).load(tmp_path).folders == [folder]


def test_gemini_on_macos_keeps_a_folders_trust_in_lower_case(home, monkeypatch):
    monkeypatch.setattr(gemini, "sys", SimpleNamespace(platform="darwin"))
    project = home / "Shop"
    (project / ".gemini").mkdir(parents=True)
    (project / ".gemini/settings.json").write_text(json.dumps({"model": {"compressionThreshold": 0.25}}))
    (home / "trustedFolders.json").write_text(json.dumps({str(project).lower(): "DO_NOT_TRUST"}))
    setup = gemini.GeminiSetup(Origin(Location(home / "chat.jsonl"), str(project), ""), home)
    assert setup.compacts_at(1000) == 500
