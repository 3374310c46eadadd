import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.model.records import Category
from tests.agents import following
from tests.agents.following import catch_up, lines, load, prompts, quick, texts
from tests.agents.reports import limits_of, report_of, reported, setup_of, typed
from tests.builders import png, prose

RESULTS = Category.TOOL_RESULTS


class Gemini:
    """Writes a chat as the current version logs it, and keeps the list that old versions stored."""

    def __init__(self, id="5e551011-aaaa", **header):
        self.header = {"sessionId": id, "projectHash": "0f", "startTime": "2027-01-02T10:00:00Z", **header}
        self.records, self.messages, self.prompts, self.prompt = [self.header], [], [], 9000

    def add(self, kind, content, **fields):
        self.records.append({"id": f"m{len(self.records)}", "type": kind, "content": content, **fields})
        return self.records[-1]

    def user(self, text):
        self.prompt += len(text) // 5
        self.messages.append(self.add("user", [{"text": text}]))
        return self.messages[-1]["id"]

    def reply(self, text="", outputs=(), thoughts=300):
        self.prompts.append(self.prompt)
        tokens = {"input": self.prompt, "output": 10, "cached": 4000, "thoughts": thoughts}
        message = self.add("gemini", text, tokens=None, model="gemini-3-flash")
        calls = [
            {"id": f"{message['id']}-{n}", "name": "read_file", "args": {"file_path": f"{n}.py"}}
            for n in range(len(outputs))
        ]
        answers = [
            {"functionResponse": {"id": call["id"], "name": "read_file", "response": {"output": output}}}
            for call, output in zip(calls, outputs, strict=True)
        ]
        done = [c | {"result": [a], "resultDisplay": "shown"} for c, a in zip(calls, answers, strict=True)]
        self.messages.append(message | {"tokens": tokens, "toolCalls": done})
        self.records += [message | {"tokens": tokens, "toolCalls": calls}, self.messages[-1]]
        if answers:
            self.add("user", answers)
        self.prompt += 10 + sum(len(output) // 5 for output in outputs)
        return message["id"]

    def compress(self, summary):
        old = list(dict.fromkeys(record["id"] for record in self.records if "id" in record))
        self.add("user", [{"text": summary}])
        self.add("gemini", [{"text": "Got it. Thanks for the additional context!"}])
        self.add("user", [{"text": "Find the bug."}])
        self.records.append({"$patch": {"removeIds": old}})
        self.prompt = 9050

    def document(self, **style):
        return json.dumps(self.header | {"messages": self.messages}, **style).encode()


def chat(**header):
    log = Gemini(**header)
    log.user("Find the bug.")
    log.reply(outputs=[prose(900, 1), prose(300, 2)])
    log.reply("Looking.", [prose(500, 3)])
    log.reply("Found it.")
    return log


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chat"


@pytest.mark.parametrize(
    "form", [lambda log: lines(log.records), Gemini.document, lambda log: log.document(indent=2)]
)
def test_each_call_and_result_counts_once(path, form):
    log = chat()
    session = load(path, form(log))
    assert (session.reader.agent, session.reader.id) == ("gemini", "5e551011-aaaa")
    assert (prompts(session), session.caveats()) == (log.prompts, [])
    assert texts(session, 3, RESULTS) == [prose(900, 1), prose(300, 2), prose(500, 3)]
    last = report_of(session)["calls"][-1]
    assert (last["output_tokens"], last["cache_read_tokens"]) == (310, 4000)
    assert last["composition"]["thinking"] == 0
    assert last["composition"]["assistant"] + last["composition"]["tool_calls"] < 80


@pytest.mark.parametrize("summary", ["<state_snapshot>A bug.</state_snapshot>", "There is a bug."])
def test_compression_keeps_earlier_calls_and_kept_messages(path, summary):
    log = chat()
    log.compress(summary)
    log.reply("Going on.")
    session = load(path, lines(log.records))
    assert prompts(session) == log.prompts
    assert [each.before_call for each in session.reader.compactions] == [4]
    assert (texts(session, 4, Category.SUMMARY), texts(session, 4, RESULTS)) == ([summary], [])
    assert "Find the bug." not in [block.label for block in session.ledger.entry(4).left]


def test_rewind_is_no_compaction(path):
    log = chat()
    log.records.append({"$rewindTo": log.messages[2]["id"]})
    log.prompt = log.prompts[1]
    log.reply("Again.")
    session = load(path, lines(log.records))
    assert (prompts(session), session.reader.compactions) == (log.prompts, [])
    assert texts(session, 4, RESULTS) == [prose(900, 1), prose(300, 2)]


def test_rewind_to_a_notice_keeps_what_came_before(path):
    log = chat()
    log.records.append({"$rewindTo": log.add("info", "Cancelled.")["id"]})
    log.reply("Again.")
    assert len(texts(load(path, lines(log.records)), 4, RESULTS)) == 3


def test_masking_replaces_one_result(path):
    log = chat()
    message = log.messages[1]
    answer = {"id": message["toolCalls"][0]["id"], "name": "read_file", "response": {"output": "masked"}}
    call = {"id": answer["id"], "result": [{"functionResponse": answer}]}
    log.records.append({"$patch": {"updates": [{"id": message["id"], "toolCalls": [call]}]}})
    log.prompt -= len(prose(900, 1)) // 5
    log.reply("Fine.")
    session = load(path, lines(log.records))
    assert texts(session, 4, RESULTS) == [prose(300, 2), prose(500, 3), "masked"]


def test_writing_the_list_again_changes_nothing(path):
    log = chat()
    log.records.append({"$set": {"messages": list(log.messages)}})
    log.reply("Resumed.")
    session = load(path, lines(log.records))
    assert prompts(session) == log.prompts
    assert (session.ledger.entry(4).left, len(texts(session, 4, RESULTS))) == ({}, 3)


def test_kinds_of_user_content(path):
    log = Gemini()
    log.user("<session_context>Today.</session_context>")
    log.user("/stats")
    log.add("info", "Updated.")
    log.add("user", [{"inlineData": {"mimeType": "image/png", "data": png(800, 600)}}, {"text": "/tmp/a?"}])
    log.reply("Yes.")
    labels = [block.label for block in load(path, lines(log.records)).ledger.window(1)]
    assert labels[1:] == ["Session context", "image 800×600", "/tmp/a?"]


def test_discovery_subagents_and_limits(ctxtop, home, project):
    chats = home / ".gemini/tmp/shop/chats"
    log, child = chat(), chat(id="c41d", kind="subagent")
    log.messages[1]["toolCalls"][0]["agentId"] = "c41d"
    load(chats / "5e551011-aaaa/c41d.jsonl", lines(child.records))
    load(chats / "session-1-5e551011.json", log.document())
    chats.with_name(".project_root").write_text(str(project))
    reader = load(chats / "session-1-5e551011.jsonl", lines(log.records)).reader
    old = home / ".gemini/tmp" / hashlib.sha256(bytes(project)).hexdigest() / "chats/session-0-01d.json"
    load(old, chat(id="01d").document(indent=2))
    listed = ctxtop("sessions", "--json").json["sessions"]
    assert sorted((s["id"], s["title"], s["model"], s["prompt_tokens"]) for s in listed) == [
        (id, "Find the bug.", "gemini-3-flash", log.prompts[-1]) for id in ("01d", "5e551011-aaaa")
    ]
    assert [each.location.path.name for each in reader.subagents()] == ["c41d.jsonl"]


def test_limits_by_settings_with_comments_in_folders_that_are_trusted(home, project):
    path = home / ".gemini/tmp/shop/chats/session-1.jsonl"
    load(path, lines(chat().records))
    (path.parent.parent / ".project_root").write_text(str(project))
    session = load(path)
    assert (limits_of(session), setup_of(session).compacts_within_turn) == ((1_048_576, 524_288), False)
    (home / ".gemini/settings.json").write_text('// Mine.\n{"model": {"compressionThreshold": 0.25,}}')
    assert setup_of(session).compacts_at(1000) == 250
    (project / ".gemini").mkdir()
    (project / ".gemini/settings.json").write_text('{"model": {"compressionThreshold": 0.1}}')
    assert setup_of(session).compacts_at(1000) == 100
    (home / ".gemini/trustedFolders.json").write_text(json.dumps({str(project.parent): "DO_NOT_TRUST"}))
    assert setup_of(session).compacts_at(1000) == 250


@pytest.mark.parametrize("tokens", [None, {"input": 0}, {"input": -5}])
def test_a_reply_with_no_usage_is_a_call_until_a_later_record_gives_it(path, tokens):
    log = chat()
    log.user("More.")
    reply = log.add("gemini", "Yes.", model="gemini-3-flash", tokens=tokens)
    session = load(path, lines(log.records))
    assert reported(session) == [True, True, True, False]
    path.write_bytes(lines([*log.records, reply | {"tokens": {"input": 12_345}}]))
    assert prompts(catch_up(session)) == [*log.prompts, 12_345]


def test_an_id_that_returns_with_a_new_prompt_is_a_new_call(path):
    log = chat()
    reply = log.messages[-1]
    log.records += [
        {"$rewindTo": reply["id"]},
        reply,
        {"$rewindTo": reply["id"]},
        reply | {"tokens": {"input": 12_345}},
    ]
    assert prompts(load(path, lines(log.records))) == [*log.prompts, 12_345]


def test_a_summary_and_the_copies_after_it_are_no_prompts(path):
    log = chat()
    log.compress("A bug.")
    log.user("Fix it.")
    log.reply("Done.")
    assert typed(load(path, lines(log.records))) == ["Find the bug.", "Fix it."]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"name": "mcp_shop_find_order"}, ("shop", "find_order")),
        ({"name": "mcp_my_shop_find", "displayName": "find (my_shop MCP Server)"}, ("my_shop", "find")),
        ({"name": "shop__find"}, ("shop", "find")),
        ({"name": "find", "displayName": "find (shop MCP Server)"}, ("shop", "find")),
        ({"name": "read_file"}, ("", "read_file")),
    ],
)
def test_mcp_tools_are_named_by_their_server(path, fields, named):
    log = chat()
    log.add("gemini", "", tokens={"input": 20_000}, toolCalls=[{"id": "x", "args": {}, **fields}])
    (tool,) = load(path, lines(log.records)).reader.calls[-1].asks
    assert (tool.server, tool.short_name) == named


def test_a_growing_document_keeps_its_calls(path):
    log = chat()
    session = load(path, log.document(indent=2))
    reader, calls = session.reader, list(session.reader.calls)
    log.user("More.")
    log.reply(outputs=[prose(100, 4)])
    finished = log.messages[-1]
    log.messages[-1], log.header["summary"] = finished | {"toolCalls": None}, "A longer header"
    path.write_bytes(log.document(indent=2))
    catch_up(session)
    log.messages[-1] = finished
    log.reply("Done.")
    path.write_bytes(log.document(indent=2))
    assert (catch_up(session).reader, reader.calls[:3]) == (reader, calls)
    assert report_of(session) == report_of(load(path))
    assert texts(session, 5, RESULTS) == texts(load(path), 5, RESULTS)


def test_document_is_followed_through_a_rewrite(path):
    log = chat()
    session = load(path, log.document(indent=2))
    log.reply("More.")
    path.write_bytes(log.document(indent=2)[:700])
    assert prompts(catch_up(session)) == log.prompts[:3]
    path.write_bytes(log.document(indent=2))
    assert prompts(catch_up(session)) == log.prompts


@pytest.mark.parametrize("indent", [None, 2])
def test_damage_in_a_document_costs_one_message(path, indent):
    log = chat()
    data = log.document(indent=indent)
    session = load(path, data[:-40])
    assert (prompts(session), session.caveats()) == (log.prompts[:2], ["1 damaged record skipped"])
    for damage in (b'"Looking', b"[" * 5000):
        session = load(path, data.replace(b'"Looking."', damage))
        assert (prompts(session), session.reader.skipped["damaged"]) == (log.prompts[::2], 1)


def played(actions):
    log = chat()
    for action, size in actions:
        ids = [record["id"] for record in log.records if "id" in record]
        match action:
            case "user":
                log.user(prose(size))
            case "reply":
                log.reply(prose(size // 20), [prose(size, n) for n in range(size % 3)])
            case "compress":
                log.compress(prose(size))
            case "rewind":
                log.records.append({"$rewindTo": ids[size % len(ids)]})
            case "remove":
                log.records.append({"$patch": {"removeIds": [ids[size % len(ids)]], "orderIds": ids[::-2]}})
            case "set":
                log.records.append({"$set": {"messages": log.messages[size % 3 :]}})
    log.reply("Done.")
    return log


actions = st.sampled_from(["user", "reply", "reply", "compress", "rewind", "remove", "set"])
scripts = st.lists(st.tuples(actions, st.integers(1, 300)), max_size=10)


@quick
@given(scripts, st.lists(st.integers(0, 10**6), max_size=8))
def test_pieces_equal_whole(path, script, cuts):
    log = played(script)
    following.assert_pieces_equal_whole(path, lines(log.records), cuts)
    assert prompts(load(path)) == log.prompts


@quick
@given(scripts, following.mutations, st.integers(0, 10**6))
def test_junk_never_breaks_the_ledger(path, script, changes, cut):
    log = played(script)
    following.assert_survives(path, lines(following.mutated(log.records, changes)))
    data = json.dumps(following.mutated(log.header | {"messages": log.messages}, changes), indent=1).encode()
    following.assert_survives(path, data)
    following.assert_survives(path, data[: cut % len(data)] + data[cut % len(data) + 9 :])


def test_resuming_gives_the_figures_of_a_whole_read(path):
    log = chat()
    first = log.user("Early.")
    for step in range(40):
        log.reply("Reading.", [prose(40, step)])
    log.records.append({"$patch": {"removeIds": [first]}})
    log.reply("Yes.")
    log.compress("A bug.")
    log.reply("Done.")
    assert following.assert_resumes(path, lines(log.records), step=3) > 0.7
