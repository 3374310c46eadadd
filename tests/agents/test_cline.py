import json

import pytest
from hypothesis import given

from ctxtop.core.model.records import Category
from tests.agents import following
from tests.agents.following import catch_up, everything, load, prompts, quick, texts
from tests.agents.reports import report_of, reported, typed
from tests.builders import prose

RESULTS = Category.TOOL_RESULTS
START = 1_798_000_000_000


class Cline:
    def __init__(self, cwd="/home/dev/shop"):
        self.manifest = {"version": 1, "session_id": "17_a", "cwd": cwd, "messages_path": "elsewhere"}
        self.messages, self.prompts, self.prompt, self.saved = [], [], 3000, None

    def add(self, role, *parts, **fields):
        number = len(self.messages)
        self.messages.append(
            {"id": f"m{number}", "role": role, "content": list(parts), "ts": START + number, **fields}
        )

    def user(self, text):
        self.add("user", {"type": "text", "text": f'<user_input mode="act">{text}</user_input>'})

    def reply(self, text, output=None, name="run_commands", query="cat a.py", thinking="", **metrics):
        parts = [{"type": "thinking", "thinking": thinking}] if thinking else []
        parts.append({"type": "text", "text": text})
        id = f"c{len(self.messages)}"
        if output is not None:
            arguments = {"commands": [query]} if name == "run_commands" else {"files": [{"path": query}]}
            parts.append({"type": "tool_use", "id": id, "name": name, "input": arguments})
        metrics = {"inputTokens": self.prompt, "outputTokens": 10} | metrics
        self.add("assistant", *parts, modelInfo={"id": "some-1", "provider": "acme"}, metrics=metrics)
        self.prompts.append(self.prompt)
        self.prompt += 10 + len(thinking) // 5
        if output is not None:
            content = [{"query": query, "result": output, "success": True}]
            self.add("user", {"type": "tool_result", "tool_use_id": id, "content": content})
            self.prompt += min(len(output), 8000 if name == "run_commands" else 50_000) // 5

    def compact(self, kept):
        summary = {
            "role": "user",
            "content": [{"type": "text", "text": "A bug."}],
            "metadata": {"kind": "compaction_summary"},
        }
        self.saved = {
            "version": 1,
            "source_message_count": len(self.messages),
            "source_last_message_key": f"id:{self.messages[-1]['id']}",
            "messages": [summary, *self.messages[-kept:]],
        }
        self.prompt = 3000 + min(len(json.dumps(self.messages[-kept:])), 4000 * kept) // 5

    def document(self, agent="lead"):
        return {
            "version": 1,
            "agent": agent,
            "sessionId": "17_a",
            "messages": self.messages,
            "system_prompt": "Help.",
        }

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_name("17_a.json").write_text(json.dumps(self.manifest))
        if self.saved:
            path.with_name("17_a.compaction.json").write_text(json.dumps(self.saved))
        path.write_text(json.dumps(self.document(), indent=2))
        return path


def chat(**options):
    log = Cline(**options)
    log.user("Find the bug.")
    log.reply("Reading.", prose(900, 1))
    log.reply("Looking.", prose(500, 2))
    return log


def outputs(session, number):
    return [json.loads(text)[0]["result"] for text in texts(session, number, RESULTS)]


@pytest.fixture
def path(home):
    return home / ".cline/data/sessions/17_a/17_a.messages.json"


def test_calls_and_blocks_as_they_were_sent(path):
    log = chat()
    log.add("user", {"type": "text", "text": "[SYSTEM] Carry on."}, metadata={"userRunSpan": 0})
    log.add("assistant", {"type": "text", "text": "No network."}, metadata={"displayOnly": True})
    log.reply("Found it.")
    session = load(log.save(path))
    assert (report_of(session)["agent"], prompts(session), session.caveats()) == ("cline", log.prompts, [])
    assert (typed(session), outputs(session, 3)) == (["Find the bug."], [prose(900, 1), prose(500, 2)])
    assert (texts(session, 3, Category.SYSTEM), texts(session, 3, Category.INSTRUCTIONS)) == (
        ["Help."],
        ["[SYSTEM] Carry on."],
    )
    assert session.reader.calls[0].asks[0].files_read[0].path == "/home/dev/shop/a.py"


@pytest.mark.parametrize(("name", "limit"), [("run_commands", 8000), ("read_files", 50_000)])
def test_the_middle_of_a_long_result_was_never_sent(path, name, limit):
    log = chat()
    log.reply("Reading.", "a" * limit + "NEEDLE" + "z" * limit, name)
    log.reply("Read.")
    session = load(log.save(path))
    block = [each for each in session.ledger.window(4) if each.category is RESULTS][-1]
    sent = outputs(session, 4)[-1]
    assert (limit - 2 < len(sent) <= limit, sent[0], sent[-1], "NEEDLE" in sent) == (True, "a", "z", False)
    assert ("NEEDLE" in session.reader.stored_text(block), bool(session.reader.cut(block))) == (True, True)


def test_overtaken_reads_are_blanked_in_batches(path):
    log = chat()
    for _ in range(4):
        log.reply("Reading.", "word " * 5000, "read_files", "/shop/big.py")
    log.prompt -= 14_900
    log.reply("Read.")
    session = load(log.save(path))
    everything(session)
    assert [len(text) for text in outputs(session, 6)[2:]] == [25_000] * 3
    assert sorted(text.startswith("[outdated") for text in outputs(session, 7)[2:]) == [
        False,
        True,
        True,
        True,
    ]


def test_the_side_file_gives_the_window_after_a_compaction(path):
    log = chat()
    session = load(log.save(path))
    reader = session.reader
    log.compact(kept=2)
    log.save(path)
    assert catch_up(session).just_compacted
    log.reply("Done.")
    log.save(path)
    assert (everything(catch_up(session)), session.reader) == (everything(load(path)), reader)
    assert (prompts(session), [each.before_call for each in reader.compactions]) == (log.prompts, [3])
    assert (texts(session, 3, Category.SUMMARY), outputs(session, 3)) == (["A bug."], [prose(500, 2)])


def test_an_earlier_compaction_is_worked_out_from_the_fall(path):
    log = chat()
    for number in range(30):
        log.reply("Reading.", f"{number:04} " * 1400)
    log.compact(kept=18)
    log.reply("Going on.", "short")
    log.compact(kept=2)
    log.reply("Done.")
    session = load(log.save(path))
    assert [each.before_call for each in session.reader.compactions] == [33, 34]
    assert [int(text[:4]) for text in outputs(session, 33)] == list(range(21, 30))


def test_without_a_model_an_earlier_compaction_kept_the_prompt_and_what_fits(path):
    log = chat()
    for number in range(20):
        log.reply("Reading.", f"{number:04} {prose(900, 1)}")
    log.prompt = 3000 + (log.prompts[-1] - log.prompts[-2]) * 3 + 50
    log.reply("Going on.", "short")
    log.compact(kept=2)
    notice = {"type": "text", "text": "<SYSTEM_NOTICE>Files read.</SYSTEM_NOTICE>"}
    log.saved["messages"][0] = {
        "role": "user",
        "content": [*log.messages[0]["content"], notice],
        "metadata": {"kind": "compaction"},
    }
    log.reply("Done.")
    session = load(log.save(path))
    assert [int(text[:4]) for text in outputs(session, 23)] == [17, 18, 19]
    assert texts(session, 23, Category.USER) == texts(session, 24, Category.USER) == ["Find the bug."]
    assert texts(session, 24, Category.SUMMARY) == [notice["text"]]


def test_reasoning_that_the_output_count_leaves_out_is_still_in_the_window(path):
    log = chat()
    log.reply("Hm.", "ok", thinking=prose(2000))
    log.reply("Done.")
    assert following.last(load(log.save(path)))[Category.THINKING] == pytest.approx(
        len(prose(2000)) // 5, rel=0.05
    )


@pytest.mark.parametrize("tokens", [0, -5, None])
def test_a_reply_with_no_input_count_is_a_call(path, tokens):
    log = chat()
    log.reply("Yes.", inputTokens=tokens)
    assert reported(load(log.save(path))) == [True, True, False]


def test_a_forks_copied_calls_are_not_its_own(path):
    log = chat()
    log.manifest["metadata"] = {"fork": {"forkedAt": "2026-12-23T04:26:40.005Z"}}
    log.user("Go on.")
    log.reply("Yes.", cost=0.25)
    session = load(log.save(path))
    assert (prompts(session), [charge.recorded_usd for charge in session.charges()]) == (
        log.prompts[2:],
        [0.25],
    )


def test_finding_and_sub_agents(path, ctxtop, project):
    log, inner = chat(cwd=str(project)), Cline()
    log.add("assistant", {"type": "tool_use", "id": "s1", "name": "spawn_agent", "input": {"task": "Look."}})
    inner.user("Look.")
    inner.reply("Seen.")
    log.save(path).with_name("agent_1.messages.json").write_text(json.dumps(inner.document("subagent")))
    (child,) = load(path).reader.subagents()
    assert (child.title, prompts(load(child.location.path))) == ("Look.", inner.prompts)
    (listed,) = ctxtop("sessions", "--json").json["sessions"]
    assert (listed["id"], listed["agent"], listed["estimated"]) == ("17_a", "cline", True)
    assert listed["prompt_tokens"] == prompts(load(path))[-1] > log.prompts[-1]
    manifest = path.with_name("17_a.json")
    assert prompts(load(manifest)) == prompts(load(path))
    path.unlink()
    assert "17_a.messages.json, which is missing" in ctxtop("report", manifest).err


@quick
@given(following.mutations, following.mutations)
def test_junk_never_breaks_the_ledger(path, changes, more):
    log = chat()
    log.compact(kept=2)
    log.reply("Done.")
    log.saved = following.mutated(log.saved, more)
    following.assert_survives(log.save(path), json.dumps(following.mutated(log.document(), changes)).encode())
