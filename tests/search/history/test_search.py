import json
import os

import pytest

from ctxtop.core.model.listing import Location
from ctxtop.core.search.history.search import search_history
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts.search import search_transcript
from ctxtop.core.session.ledger import Ledger
from ctxtop.core.session.session import load_session
from ctxtop.core.views.history import history_record
from tests.builders import Claude, Codex, Pi, prose

IDS = [f"{digit * 8}-0000-4000-8000-000000000000" for digit in "123"]


def put(log, path, age=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    log.write(path)
    os.utime(path, (1.7e9 - age, 1.7e9 - age))
    return path


@pytest.fixture
def folder(home):
    return home / ".claude/projects/shop"


def find(text, project=None, limit=3):
    return search_history(Query(text), project, limit)


def said(text, project=None):
    return [(hit.role, hit.fate) for hit in find(text, project).hits]


@pytest.fixture
def planted(project, folder):
    log = Claude(cwd=project, id=IDS[0])
    log.user("Open the promptword.")
    log.run("cat early.log", "droppedword")
    log.reply("Read.")
    log.compact("We read it.", 5000)
    log.run("grep inputword", f"startword\n{prose(2000)}\nmiddleword\n{prose(2000, 1)}")
    saved = folder / IDS[0] / "tool-results/big.txt"
    log.run(
        "make",
        f"<persisted-output>\nOutput too large (90KB). Full output saved to: {saved}\n\nPreview: building",
    )
    log.reply("It says replyword.", thinking=20)
    log.records[-2]["message"]["content"][0]["thinking"] = "Perhaps thoughtword."
    log.user("And lastword?")
    saved.parent.mkdir(parents=True)
    saved.write_text("building\ncutword\n")
    return put(log, folder / f"{IDS[0]}.jsonl")


@pytest.mark.parametrize(
    ("word", "role", "fate"),
    [
        ("promptword", "user", "dropped"),
        ("droppedword", "tool_result", "dropped"),
        ("inputword", "tool_call", "seen"),
        ("startword", "tool_result", "seen"),
        ("MIDDLEWORD", "tool_result", "seen"),
        ("cutword", "tool_result", "cut"),
        ("replyword", "assistant", "seen"),
        ("thoughtword", "thinking", "seen"),
        ("lastword", "user", "unsent"),
    ],
)
def test_each_place_is_searched_and_says_what_became_of_it(ctxtop, project, planted, word, role, fate):
    assert said(word) == said(word, project) == [(role, fate)]
    (found,) = find(word).hits
    assert (found.session, found.time is not None) == (IDS[0], True)
    assert word.lower() in ctxtop("get", found.address).out


def test_a_result_cannot_lead_the_search_to_another_file(project, folder, planted):
    (project / "private.txt").write_text("cutword hunter2\n")
    log = Claude(cwd=project, id=IDS[0])
    log.user("Fetch it.")
    log.run("curl", f"<persisted-output>\nFull output saved to: {project / 'private.txt'}\n")
    put(log, planted)
    assert said("cutword") == []


@pytest.mark.parametrize("place", [f"{IDS[0]}/subagents/agent-a1.jsonl", "agent-a1.jsonl"])
def test_a_subagents_hit_says_whether_its_session_had_the_words(project, folder, planted, place):
    helper = Claude(cwd=project, id=IDS[0])
    helper.user("Look around.")
    helper.run("ls", "helperword\n\n\nstartword")
    helper.reply("Done.")
    for record in helper.records:
        record["isSidechain"] = True
    put(helper, folder / place, age=-5)
    for scope in (None, project):
        (found,) = find("helperword", scope).hits
        assert (found.fate, found.session) == ("subagent", IDS[0])
    assert said("startword") == [("tool_result", "seen")] * 2


def test_every_agent_newest_first_and_one_hit_of_each_before_a_second(project, home, folder, tmp_path):
    paths = [
        folder / f"{IDS[0]}.jsonl",
        home / f".codex/sessions/2026/01/01/rollout-2026-01-01T10-00-00-{IDS[1]}.jsonl",
        home / f".pi/agent/sessions/--elsewhere--/2026-01-01_{IDS[2]}.jsonl",
    ]
    for age, (builder, path) in enumerate(zip((Claude, Codex, Pi), paths, strict=True)):
        log = builder(cwd=tmp_path if builder is Pi else project, id=IDS[age])
        log.user(f"Start ngrok, take {age}.")
        log.reply(f"ngrok is up, take {age}.")
        put(log, path, age)
    history = find("ngrok", limit=4)
    assert [hit.agent for hit in history.hits] == ["claude-code", "codex", "pi", "claude-code"]
    assert history.more and "take 1" in history_record(history)
    assert {hit.agent for hit in find("ngrok", project, 9).hits} == {"claude-code", "codex"}


def test_a_question_may_lack_a_word_but_a_pair_may_not(planted):
    (found,) = find("where is the startword middleword absentword?").hits
    assert found.missing == ("absentword",)
    assert said("startword absentword") == said("sessionId") == []


def test_words_that_stand_together_come_before_a_newer_session(project, folder):
    for age, text in enumerate((f"ngrok\n\n{prose(900)}\n\ntunnel", "Open an ngrok tunnel.")):
        log = Claude(cwd=project, id=IDS[age])
        log.user(text)
        put(log, folder / f"{IDS[age]}.jsonl", age)
    assert [hit.session for hit in find("ngrok tunnel", limit=1).hits] == [IDS[1]]


def test_a_transcript_that_cannot_be_read_is_named(folder, planted):
    (folder / f"{IDS[1]}.jsonl").write_bytes(b"ngrok \x00\x01")
    assert IDS[1] in history_record(find("ngrok"))


def test_the_very_word_comes_before_other_endings_in_newer_sessions(project, folder):
    for age in range(15):
        log = Claude(cwd=project, id=f"{age:08}-0000-4000-8000-000000000000")
        log.user("Line terminators." if age == 14 else f"It terminated, take {age}.")
        put(log, folder / f"{log.id}.jsonl", age)
    assert find("terminators", limit=1).hits[0].text == "Line terminators."


def test_thinking_that_is_never_sent_back_is_searched(home):
    chat = home / ".gemini/tmp/abc/chats/session-2026-01-01T10-00-11111111.json"
    chat.parent.mkdir(parents=True)
    when = {"timestamp": "2026-01-01T10:00:00Z"}
    reply = {"id": "2", "type": "gemini", "content": "Done.", "tokens": {"input": 900, "output": 3}, **when}
    reply["thoughts"] = [{"subject": "Tools", "description": "Perhaps imagemagick.", **when}]
    messages = [{"id": "1", "type": "user", "content": "Resize it.", **when}, reply]
    chat.write_text(json.dumps({"sessionId": IDS[0], "projectHash": "abc", "messages": messages}))
    assert said("imagemagick") == [("thinking", "seen")]


def test_what_a_fork_inherited_was_seen(planted):
    session = load_session(Location(planted))
    for call in session.reader.calls:
        call.inherited = True
    session.reader.compactions.clear()
    session.ledger = Ledger()
    session.ledger.catch_up(session.reader.calls)
    for word in ("droppedword", "replyword"):
        assert [hit.fate for hit in search_transcript(session, word, 3)] == ["seen"]


@pytest.mark.parametrize("limit", range(1, 12))
def test_a_lower_limit_gives_the_first_of_the_same_hits(project, folder, limit):
    for age, turns in enumerate((1, 6, 3)):
        log = Claude(cwd=project, id=IDS[age])
        for turn in range(turns):
            log.user(f"Start ngrok, take {age}.{turn}.")
            log.reply("Done.")
        put(log, folder / f"{IDS[age]}.jsonl", age)
    every, some = find("ngrok", limit=50), find("ngrok", limit=limit)
    assert [hit.address for hit in some.hits] == [hit.address for hit in every.hits][:limit]
    assert (len(every.hits), some.more) == (10, limit < 10)
