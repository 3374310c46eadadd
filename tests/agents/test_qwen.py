import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.model.records import Category
from tests.agents import following
from tests.agents.following import lines, load, prompts, quick, texts
from tests.agents.reports import listing_of, report_of, reported, setup_of, typed
from tests.builders import prose

RESULTS = Category.TOOL_RESULTS


class Qwen:
    def __init__(self, cwd="/home/dev/shop", **envelope):
        self.envelope = {"sessionId": "9e-1", "cwd": cwd, "version": "0.24.4", **envelope}
        self.records, self.prompts, self.prompt, self.parent = [], [], 17_000, None

    def add(self, kind, *parts, **fields):
        record = {"uuid": f"u{len(self.records)}", "parentUuid": self.parent, "type": kind, **self.envelope}
        self.records.append(record | ({"message": {"parts": list(parts)}} if parts else {}) | fields)
        self.parent = self.records[-1]["uuid"]
        return self.parent

    def event(self, subtype, **payload):
        self.add("system", subtype=subtype, systemPayload=payload)

    def user(self, text):
        self.prompt += len(text) // 5
        self.add("user", {"text": text})

    def reply(self, text, output=None, name="read_file", args=None, **usage):
        usage = {"promptTokenCount": self.prompt, "candidatesTokenCount": 20} | usage
        self.event(
            "ui_telemetry", uiEvent={"event.name": "qwen-code.api_response", "input_token_count": self.prompt}
        )
        call = {"id": f"c{len(self.records)}", "name": name, "args": args or {"file_path": "a.py"}}
        parts = [{"text": text}, *([] if output is None else [{"functionCall": call}])]
        self.add("assistant", *parts, model="some-1", usageMetadata=usage, contextWindowSize=131_072)
        self.prompts.append(self.prompt)
        self.prompt += 20
        if output is not None:
            answer = {"id": call["id"], "name": name, "response": {"output": output}}
            self.add("tool_result", {"functionResponse": answer}, toolCallResult={"resultDisplay": output})
            self.prompt += len(output) // 5

    def compress(self, status=1, reason="manual"):
        usage = {
            "event.name": "qwen-code.api_response",
            "prompt_id": "compress-1",
            "input_token_count": self.prompt + 600,
        }
        self.event("ui_telemetry", uiEvent=usage)
        said = [("user", "A bug."), ("model", "Got it."), ("user", "Recently accessed file: a.py")]
        history = [{"role": role, "parts": [{"text": text}]} for role, text in said]
        info = {"originalTokenCount": self.prompt, "compressionStatus": status, "triggerReason": reason}
        self.event("chat_compression", info=info, compressedHistory=history)
        self.prompt = 17_020 if status == 1 else self.prompt


def chat(**options):
    log = Qwen(**options)
    log.user("Find the bug.")
    log.reply("Reading.", prose(900, 1))
    log.reply("Looking.", prose(500, 2))
    log.reply("Found it.")
    return log


def compressed(status=1):
    log = chat()
    log.compress(status)
    log.user("Fix it.")
    log.reply("Done.")
    return log


@pytest.fixture
def path(home):
    return home / ".qwen/projects/-shop/chats/9e-1.jsonl"


def test_it_is_not_taken_for_claude_code(path):
    log = chat()
    session = load(path, lines(log.records))
    assert (report_of(session)["agent"], prompts(session), session.caveats()) == ("qwen", log.prompts, [])
    assert (texts(session, 3, RESULTS), typed(session)) == ([prose(900, 1), prose(500, 2)], ["Find the bug."])


def test_a_compression_replaces_the_history(path):
    session = load(path, lines(compressed().records))
    report = report_of(session)
    assert [call["purpose"] for call in report["calls"]] == ["work"] * 3 + ["summary", "work"]
    assert [(each["before_call"], each["automatic"]) for each in report["compactions"]] == [(5, False)]
    assert (texts(session, 5, Category.SUMMARY), texts(session, 5, RESULTS)) == (["A bug."], [])
    assert texts(session, 5, Category.INSTRUCTIONS) == ["Recently accessed file: a.py"]
    assert load(path, lines(compressed(status=2).records)).reader.compactions == []


def test_input_that_set_off_a_compression_is_still_sent(path):
    log = chat()
    log.reply("Reading.", prose(400, 3))
    log.compress(reason="token_limit")
    log.prompt += len(prose(400, 3)) // 5
    log.reply("Done.")
    assert texts(load(path, lines(log.records)), 6, RESULTS) == [prose(400, 3)]


def test_the_agent_waits_after_a_compression_that_was_asked_for(path):
    log = chat()
    log.compress()
    assert load(path, lines(log.records)).reader.activity.state == "waiting"


def test_a_rewind_leaves_the_dead_branch(path):
    log = chat()
    point, size = log.parent, log.prompt
    log.user("Wrong way.")
    log.reply("Reading.", prose(700, 3))
    log.parent, log.prompt = point, size
    log.event("rewind")
    log.user("Right way.")
    log.reply("Good.")
    session = load(path, lines(log.records))
    assert (texts(session, 5, Category.USER), len(texts(session, 5, RESULTS))) == (
        ["Find the bug.", "Right way."],
        2,
    )


@pytest.mark.parametrize(("total", "output"), [(20, 20), (35, 35)])
def test_thoughts_count_once_however_the_provider_reports_them(path, total, output):
    log = chat()
    log.reply("Yes.", thoughtsTokenCount=15, totalTokenCount=log.prompt + total)
    assert load(path, lines(log.records)).reader.calls[-1].usage.output == output


@pytest.mark.parametrize("tokens", [0, -5, None])
def test_a_reply_with_no_input_count_is_a_call(path, tokens):
    log = chat()
    log.user("More.")
    log.reply("Yes.", promptTokenCount=tokens)
    assert reported(load(path, lines(log.records))) == [True, True, True, False]


def test_a_deferred_tool_is_named_by_what_was_called(path):
    log = chat()
    log.reply("Asking.", "order 7", "tool_call", {"name": "mcp__shop__find", "arguments": {"query": "7"}})
    tool = load(path, lines(log.records)).reader.calls[-1].asks[0]
    assert (tool.server, tool.short_name, tool.subject) == ("shop", "find", "7")


def test_a_forks_copied_calls_are_not_its_own(path):
    log = chat(forkedFrom={"sessionId": "old"})
    del log.envelope["forkedFrom"]
    log.user("Go on.")
    log.reply("Yes.")
    assert prompts(load(path, lines(log.records))) == log.prompts[3:]


def test_finding_and_sub_agents(path, ctxtop, project):
    log, inner = chat(cwd=str(project)), Qwen(agentId="look-1")
    inner.user("Look.")
    for size in (9000, 9030):
        inner.add("assistant", {"text": "Looking."}, usageMetadata={"promptTokenCount": size})
        inner.add("assistant", {"functionCall": {"id": "x", "name": "glob", "args": {}}})
        inner.add(
            "tool_result", {"functionResponse": {"id": "x", "name": "glob", "response": {"output": "a"}}}
        )
    session = load(path, lines(log.records))
    file = path.parent.parent / "subagents/9e-1/agent-look-1.jsonl"
    load(file, lines(inner.records))
    file.with_suffix(".meta.json").write_text(
        json.dumps({"description": "Look", "toolUseId": "c2", "model": "some-1"})
    )
    (child,) = session.reader.subagents()
    assert (child.title, prompts(load(file))) == ("Look", [9000, 9030])
    assert (load(file).reader.window_tokens, listing_of(load(file)).parent_id) == (131_072, "9e-1")
    (listed,) = ctxtop("sessions", "--json").json["sessions"]
    assert (listed["id"], listed["agent"], listed["prompt_tokens"]) == ("9e-1", "qwen", log.prompts[-1])


def test_limits(path, home):
    session = load(path, lines(chat().records))
    assert [setup_of(session).compacts_at(size) for size in (32_000, 131_072, 10**6)] == [
        27_200,
        98_072,
        850_000,
    ]
    (home / ".qwen/settings.json").write_text('{"context": {"autoCompactThreshold": 0.5,}} // half')
    assert setup_of(session).compacts_at(10**6) == 500_000


@quick
@given(st.lists(st.integers(0, 10**6), max_size=6))
def test_following_equals_reading_at_the_end(path, cuts):
    following.assert_pieces_equal_whole(path, lines(compressed().records), cuts)


@quick
@given(following.mutations)
def test_junk_never_breaks_the_ledger(path, changes):
    following.assert_survives(path, lines(following.mutated(compressed().records, changes)))


def test_resuming_gives_the_figures_of_a_whole_read(path):
    log = chat()
    point, size = log.parent, log.prompt
    for step in range(40):
        log.reply("Reading.", prose(40, step))
    log.parent, log.prompt = point, size
    log.user("Back to the start.")
    log.reply("Yes.")
    log.compress()
    log.reply("Done.")
    assert following.assert_resumes(path, lines(log.records), step=4) > 0.7
