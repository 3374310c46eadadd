import pytest

from ctxtop.core.agents.discovery.finding import list_sessions
from ctxtop.core.model.records import Category
from tests.agents.following import last, prompts
from tests.builders import Pi, compact, labels, prose, short_session


@pytest.mark.parametrize("version", [1, 3])
def test_compaction_keeps_entries_from_the_first_kept(tmp_path, version):
    log = short_session(Pi(version=version))
    first_kept = {"firstKeptEntryIndex": 4} if version == 1 else {"firstKeptEntryId": log.records[4]["id"]}
    log.add("compaction", summary=prose(80), tokensBefore=log.prompt, **first_kept)
    log.prompt += log.tokens(prose(80)) - (log.prompts[1] - 5000)
    log.user("Go on.")
    log.reply("Yes.")
    session = log.load(tmp_path)
    assert prompts(session) == log.prompts
    assert [compaction.before_call for compaction in session.reader.compactions] == [4]
    assert labels(session, 4, Category.TOOL_RESULTS) == ["bash git status"]
    assert last(session)[Category.UNEXPLAINED] == session.ledger.entries[3].shortfall == 0


def test_compaction_that_keeps_nothing(tmp_path):
    log = short_session(Pi())
    log.add("compaction", summary=prose(80))
    log.records[-1]["firstKeptEntryId"] = log.head
    log.prompt = 5000 + log.tokens(prose(80))
    log.reply("Yes.")
    assert {block.category for block in log.load(tmp_path).ledger.window(4)} == {
        "unrecorded_prefix",
        "summary",
    }


def test_system_messages_are_patches(tmp_path):
    log = Pi(prefix=0)
    read, bash = (
        {"name": name, "description": prose(200, name), "parameters": {}} for name in ("read", "bash")
    )
    sections = {"rules": prose(100), "project_context": prose(150)}
    log.add(
        "message", message={"role": "system", "content": "", "sections": sections, "toolsAdded": [read, bash]}
    )
    log.prompt = sum(map(log.tokens, [*sections.values(), compact(read), compact(bash)]))
    log.user("Hello.")
    log.reply("Hello.")
    log.add(
        "message", message={"role": "system", "sections": {"rules": None}, "toolsRemoved": [{"name": "read"}]}
    )
    log.prompt -= log.tokens(prose(100)) + log.tokens(compact(read))
    log.user("Again.")
    log.reply("Hello.")
    session = log.load(tmp_path)
    assert labels(session, 1)[:4] == ["Rules", "Project context", "read", "bash"]
    assert [block.label for block in session.ledger.entries[1].left] == ["Rules", "read"]
    assert labels(session, 2, Category.INSTRUCTIONS) == ["Project context"]


def test_latest_edit_wins_and_a_branch_undoes_it(tmp_path):
    log = short_session(Pi())
    fork, size, target = log.head, log.prompt, log.records[3]["id"]
    log.add("context_edit", targetId=target, replacement=None)
    log.add("context_edit", targetId=target, replacement={"content": [{"type": "text", "text": "cut"}]})
    log.prompt -= log.tokens(prose(2000, 1))
    log.reply("Edited.")
    log.head, log.prompt = fork, size
    log.reply("Branched.")
    session = log.load(tmp_path)
    assert labels(session, 4, Category.TOOL_RESULTS) == ["bash git status", "bash cat access.log shortened"]
    assert sorted(labels(session, 5, Category.TOOL_RESULTS)) == ["bash cat access.log", "bash git status"]
    assert last(session)[Category.UNEXPLAINED] == 0


def test_what_is_sent_and_what_is_not(tmp_path):
    log = Pi()
    log.add("message", message={"role": "bashExecution", "command": "ls", "output": "a.py"})
    log.add(
        "message",
        message={"role": "bashExecution", "command": "env", "output": "x", "excludeFromContext": True},
    )
    log.add("custom_message", customType="reminder", content="Run the tests.")
    log.add("custom", data={"big": prose(500)})
    log.reply("Half a thought")
    log.records[-1]["message"]["stopReason"] = "aborted"
    log.reply("Whole.")
    session = log.load(tmp_path)
    assert prompts(session) == log.prompts[1:]
    assert (labels(session, 1)[1:], session.caveats()) == (["! ls", "reminder"], [])


def test_a_fork_lists_only_its_own_calls(tmp_path):
    log = short_session(Pi())
    log.records[0] |= {"parentSession": "/elsewhere.jsonl", "timestamp": log.now()}
    log.user("And now?")
    log.reply("More.")
    assert prompts(log.load(tmp_path)) == log.prompts[-1:]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_sessions_are_found_where_the_settings_move_them(home, encoding):
    path = short_session(Pi()).write(home / "moved/s.jsonl")
    (home / ".pi/agent").mkdir(parents=True)
    (home / ".pi/agent/settings.json").write_text('{"sessionDir": "~/moved"}', encoding)
    assert [listing.location.path for listing in list_sessions()] == [path]


def test_input_that_a_gateway_made_negative(tmp_path):
    log = short_session(Pi())
    for record, prompt in zip(log.records[2::2], log.prompts, strict=True):
        record["message"]["usage"].update(input=400 - (prompt - 400), cacheRead=prompt - 400)
    assert [entry.prompt_tokens for entry in log.load(tmp_path).ledger.entries] == log.prompts


def test_cache_warming_and_summaries_are_billed_but_are_no_calls(tmp_path):
    log = short_session(Pi())
    log.add("usage", kind="cache_warm", usage={"cacheRead": 7000, "cost": {"total": 0.002}})
    log.add("compaction", summary="So far.", usage={"input": 7000, "output": 300})
    session = log.load(tmp_path)
    assert len(session.ledger.entries) == 3
    assert [(c.purpose, c.usage.prompt, c.recorded_usd, c.after_call) for c in session.charges()][3:] == [
        ("cache_warm", 7000, 0.002, 3),
        ("summary", 7000, None, 3),
    ]
