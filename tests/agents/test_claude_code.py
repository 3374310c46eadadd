import pytest

from ctxtop.core.agents.registry import agent_for
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Category
from ctxtop.core.session.session import Session, load_session
from tests.agents.following import assert_pieces_equal_whole, last, prompts
from tests.builders import Claude, compact, definition, labels, png, prose, short_session


def test_split_response_is_one_call_and_parallel_results_all_count(tmp_path):
    log = Claude()
    log.user("Look.")
    uses = log.reply(
        "Reading.", [("Read", {"file_path": f"/home/dev/shop/{n}.py"}) for n in "abc"], thinking=300
    )
    for seed, use in enumerate(uses):
        log.result(use, prose(500, seed))
        log.add("progress", data={"message": {"usage": {"input_tokens": 9}}})
    log.reply("Done.")
    session = log.load(tmp_path)
    assert prompts(session) == log.prompts
    assert labels(session, 2, Category.TOOL_RESULTS) == ["Read a.py", "Read b.py", "Read c.py"]
    assert last(session)[Category.THINKING] == pytest.approx(300, abs=15)
    assert last(session)[Category.UNRECORDED_PREFIX] == pytest.approx(5000, abs=5)
    assert last(session)[Category.UNEXPLAINED] == 0


def test_a_result_between_the_records_of_one_response(tmp_path):
    log = Claude()
    log.user("Look.")
    for use in log.reply(tools=[("Bash", {"command": "ls"}), ("Bash", {"command": "pwd"})]):
        log.result(use, prose(200))
    log.records[2], log.records[3] = log.records[3], log.records[2]
    log.reply("Done.")
    assert labels(log.load(tmp_path), 2, Category.TOOL_RESULTS) == ["Bash ls", "Bash pwd"]


def test_rewind_keeps_the_abandoned_calls_and_drops_their_blocks(tmp_path):
    log = short_session(Claude())
    fork, size = log.head, log.prompt
    log.user("Try the wrong way.")
    log.run("cat wrong.txt", prose(900))
    log.reply("No luck.")
    log.head, log.prompt = fork, size
    log.user("Try the right way.")
    log.reply("Fixed.")
    session = log.load(tmp_path)
    assert prompts(session) == log.prompts
    assert "Bash cat wrong.txt" in labels(session, 5)
    assert labels(session, 6, Category.USER) == ["Find the failed checkout.", "Try the right way."]
    assert "Bash cat wrong.txt" not in labels(session, 6)
    assert session.ledger.entries[5].shortfall == 0


@pytest.mark.parametrize("form", ["preservedMessages", "preservedSegment"])
def test_compaction_keeps_preserved_messages(tmp_path, form):
    log = short_session(Claude())
    kept = [record["uuid"] for record in log.records[3:5]]
    metadata = {"uuids": kept} if form == "preservedMessages" else {"headUuid": kept[0], "tailUuid": kept[1]}
    log.compact(prose(100), 5000 + 52 + log.tokens(prose(40, 2)), **{form: metadata})
    log.reply("Carrying on.")
    session = log.load(tmp_path)
    (compaction,) = session.reader.compactions
    assert (compaction.before_call, compaction.automatic) == (4, True)
    assert session.reader.text(compaction.summary) == prose(100)
    assert labels(session, 4, Category.TOOL_RESULTS) == ["Bash git status"]
    assert "Bash cat access.log" in [block.label for block in session.ledger.entries[3].left]
    assert last(session)[Category.UNRECORDED_PREFIX] == pytest.approx(5000, abs=5)


def test_cleared_and_replaced_results_leave_the_window(tmp_path):
    log = Claude()
    log.user("Look.")
    first, second = log.run("cat a", prose(900, 1)), log.run("cat b", prose(900, 2))
    log.reply("Read.")
    log.add("system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": [first]})
    swap = {"toolUseId": second, "replacement": "cut"}
    log.records.append({"type": "content-replacement", "replacements": [swap]})
    log.prompt -= log.tokens(prose(900, 1)) + log.tokens(prose(900, 2))
    log.user("Go on.")
    log.reply("Fine.")
    session = log.load(tmp_path)
    assert labels(session, 4, Category.TOOL_RESULTS) == ["Bash cat b shortened"]
    assert (session.ledger.entries[3].shortfall, session.reader.compactions) == (0, [])


@pytest.mark.parametrize("model", ["claude-opus-4-6", "claude-sonnet-4-5-20250929"])
@pytest.mark.parametrize("stays", [True, False])
def test_usage_decides_whether_thinking_stays(tmp_path, model, stays):
    log = Claude(model=model)
    log.user("Think.")
    log.run("ls", "a.py", thinking=2000)
    log.reply("Thought.")
    log.prompt -= 0 if stays else 2000
    log.user("Next.")
    log.reply("Yes.")
    session = log.load(tmp_path)
    assert last(session)[Category.THINKING] == pytest.approx(2000 * stays, abs=20)
    assert last(session)[Category.UNEXPLAINED] == session.ledger.entries[-1].shortfall == 0


def test_image_is_sized_by_its_pixels(tmp_path):
    log = Claude()
    image = {"type": "image", "source": {"type": "base64", "data": png(1000, 750)}}
    log.add("user", message={"role": "user", "content": [image, {"type": "text", "text": "See?"}]})
    log.prompt += 1000
    log.reply("Yes.")
    session = log.load(tmp_path)
    assert labels(session, 1, Category.IMAGES) == ["image 1000×750"]
    assert last(session)[Category.IMAGES] == pytest.approx(1000, abs=2)


def test_recorded_prefix_and_deferred_tools(tmp_path):
    log = Claude(prefix=0)
    log.user("Fetch it.")
    log.add(
        "attachment",
        attachment={"type": "deferred_tools_delta", "addedNames": ["mcp__web__fetch"]},
        rendered=[{"content": "mcp__web__fetch"}],
    )
    log.shape(prose(800), [definition("Bash", 900)])
    log.records[-1]["shape"]["tools"].append({**definition("Placeholder", 900), "defer_loading": True})
    (use,) = log.reply(tools=[("ToolSearch", {"query": "fetch"})])
    loaded = definition("mcp__web__fetch", 400)
    log.result(use, [{"type": "tool_reference", "tool_name": "mcp__web__fetch"}], log.tokens(compact(loaded)))
    log.add("attachment", attachment={"type": "deferred_tools_record", "entries": [loaded]})
    log.reply("Loaded.")
    session = log.load(tmp_path)
    assert labels(session, 1, Category.TOOL_DEFINITIONS) == ["Bash"]
    bash, fetch = (block for block in session.ledger.window(2) if block.category is Category.TOOL_DEFINITIONS)
    assert session.ledger.window(1)[bash] == pytest.approx(
        log.tokens(compact(definition("Bash", 900))), rel=0.02
    )
    assert (fetch.tool.server, session.reader.text(fetch)) == ("web", compact(loaded))
    assert last(session)[Category.UNRECORDED_PREFIX] == last(session)[Category.UNEXPLAINED] == 0
    assert list(session.reader.deferred_tools) == ["mcp__web__fetch"]


def test_tools_recorded_after_the_first_response_amend_it_live(tmp_path):
    tool = definition("Bash", 900)
    log = Claude(prefix=0)
    log.prompt = log.tokens(prose(300)) + log.tokens(compact(tool))
    log.user("Hello.")
    snapshot = {"type": "prompt_snapshot", "systemPrompt": [prose(300)]}
    log.add("attachment", attachment=snapshot)
    log.reply("Hello.")
    session = log.load(tmp_path)
    assert last(session)[Category.UNRECORDED_PREFIX] > 900
    log.add("attachment", attachment={**snapshot, "tools": [{**tool, "schema": tool}]})
    log.write(session.location.path)
    assert session.advance()
    assert last(session)[Category.UNRECORDED_PREFIX] == 0
    assert last(session)[Category.TOOL_DEFINITIONS] == pytest.approx(log.tokens(compact(tool)), rel=0.02)


def test_failed_calls_are_left_out_and_summed_usage_is_not_the_prompt(tmp_path):
    log = short_session(Claude())
    usage = log.records[-1]["message"]["usage"]
    usage["iterations"] = [{**usage, "type": "message"}, {"type": "advisor_message", "input_tokens": 70_000}]
    usage["input_tokens"] += 70_000
    error = {"id": "x", "model": "<synthetic>", "content": [{"type": "text", "text": "API Error"}]}
    log.add("assistant", message={**error, "usage": {"input_tokens": 0}})
    assert prompts(log.load(tmp_path)) == log.prompts


@pytest.mark.parametrize("mark", [{"requestSessionId": "parent"}, {"forkedFrom": {"sessionId": "parent"}}])
def test_a_fork_lists_only_its_own_calls(tmp_path, mark):
    log = short_session(Claude())
    log.records = [{**record, **mark} for record in log.records] * 2
    log.user("And now?")
    log.reply("More.")
    session = log.load(tmp_path)
    assert prompts(session) == log.prompts[-1:]
    assert "Bash cat access.log" in labels(session, 1)


def test_subagents_in_files_have_their_own_windows(tmp_path):
    parent = short_session(Claude()).load(tmp_path)
    helper = Claude(prefix=900)
    helper.user("Search the docs.", isSidechain=True)
    helper.reply("Found.", isSidechain=True)
    folder = parent.location.path.with_suffix("") / "subagents"
    helper.write(folder / "agent-a1.jsonl").with_suffix(".meta.json").write_text('{"toolUseId": "toolu_3"}')
    helper.write(folder / "agent-acompact-1.jsonl")
    helper.write(tmp_path / "agent-old.jsonl")
    nested, flat = parent.reader.subagents()
    assert (nested.title, flat.location.path.name) == ("Search the docs.", "agent-old.jsonl")
    assert prompts(load_session(nested.location)) == helper.prompts


def test_inline_subagent(tmp_path):
    log = short_session(Claude())
    head, size, log.prompt = log.head, log.prompt, 900
    log.user("Search the docs.", isSidechain=True, parent=None)
    log.reply("Found.", isSidechain=True)
    log.head, log.prompt = head, size
    log.user("Thanks.")
    log.reply("Welcome.")
    session = log.load(tmp_path)
    assert prompts(session) == log.prompts[:3] + log.prompts[4:]
    (helper,) = session.reader.subagents()
    assert prompts(load_session(helper.location)) == log.prompts[3:4]


def test_forked_subagent_inherits_its_parents_window(tmp_path):
    log = short_session(Claude())
    fork = Claude(prefix=log.prompt, id="fork")
    fork.serial = 100
    fork.records.append({"type": "fork-context-ref", "parentSessionId": log.id, "parentLastUuid": log.head})
    log.user("Later.")
    log.run("cat later.txt", prose(500))
    log.write(tmp_path / f"{log.id}.jsonl")
    fork.user("Review it.", isSidechain=True)
    fork.reply("Good.", isSidechain=True)
    session = load_session(Location(fork.write(tmp_path / log.id / "subagents/agent-f.jsonl")))
    assert prompts(session) == fork.prompts
    assert labels(session, 1, Category.TOOL_RESULTS) == ["Bash cat access.log", "Bash git status"]


@pytest.mark.parametrize("parent", ["gone", "x" * 5000, "a\0b"], ids=["gone", "long", "nul"])
def test_a_fork_whose_parent_cannot_be_found_still_loads(tmp_path, parent):
    log = short_session(Claude())
    log.records.insert(0, {"type": "fork-context-ref", "parentSessionId": parent, "parentLastUuid": "u"})
    session = log.load(tmp_path)
    assert (prompts(session), session.caveats()) == (log.prompts, ["history missing in 1 place"])


def test_missing_parent_falls_back_to_file_order(tmp_path):
    log = short_session(Claude())
    log.records[3]["parentUuid"] = "gone"
    session = log.load(tmp_path)
    assert len(labels(session, 3, Category.TOOL_RESULTS)) == 2
    assert session.caveats() == ["history missing in 1 place"]


def test_old_attachments_count_only_if_sent(tmp_path):
    log = Claude()
    log.user("Hello.")
    log.add("attachment", attachment={"type": "skill_listing", "content": prose(200)})
    log.add(
        "attachment", attachment={"type": "hook_success", "hookEvent": "PreToolUse", "content": prose(200)}
    )
    log.reply("Hello.")
    assert labels(log.load(tmp_path), 1, Category.INSTRUCTIONS) == ["Skill list"]


def test_context_command_gives_the_window(tmp_path):
    log = Claude()
    log.user(
        "<local-command-stdout>\x1b[1mContext Usage\x1b[22m\n 66k/400k tokens (17%)</local-command-stdout>"
    )
    log.reply("Hello.")
    assert log.load(tmp_path).ledger.entries[0].call.window_tokens == 400_000


def test_nothing_is_read_until_asked(tmp_path):
    session = Session(Location(short_session(Claude()).write(tmp_path / "a.txt")))
    assert (session.reader.agent, session.ledger.entries) == ("claude-code", [])


def messages_of(log):
    return [record["message"] for record in log.records if record["type"] == "assistant"]


@pytest.mark.parametrize("usage", [None, {"input_tokens": 0, "output_tokens": 0}])
@pytest.mark.parametrize("shared_id", [False, True])
@pytest.mark.parametrize("text", ["Looking.", ""])
def test_a_reply_with_no_usage_is_a_call(tmp_path, usage, shared_id, text):
    log = Claude()
    log.user("Look.")
    for _ in range(3):
        log.run("ls", prose(200), text=text)
    for message in messages_of(log):
        message.update(usage=usage, id="relay" if shared_id else message["id"])
    session = log.load(tmp_path)
    assert [entry.call.usage.reported for entry in session.ledger.entries] == [False] * 3
    assert prompts(session) == sorted(set(prompts(session)))


def test_an_id_that_returns_is_a_new_call_and_a_later_record_amends_an_estimate(tmp_path):
    log = Claude()
    log.user("Look.")
    for _ in range(3):
        log.run("ls", prose(200), text="Looking.")
    for place, message in enumerate(messages_of(log)):
        message["id"] = "relay"
        if place % 2 == 0:
            message["usage"] = {"input_tokens": 77, "output_tokens": 0}
    assert prompts(log.load(tmp_path)) == log.prompts
    data = log.bytes()
    assert_pieces_equal_whole(tmp_path / "growing.jsonl", data, range(0, len(data), 150))


def test_a_result_written_before_its_call_is_no_gap(tmp_path):
    log = short_session(Claude())
    log.records[1], log.records[2] = log.records[2], log.records[1]
    session = log.load(tmp_path)
    assert (session.reader.gaps, labels(session, 2, Category.TOOL_RESULTS)) == (0, ["Bash cat access.log"])


def test_a_record_may_follow_a_preserved_message(tmp_path):
    log = short_session(Claude())
    kept = log.head
    log.compact("So far.", 5000, trigger="manual", preservedMessages={"uuids": [kept]})
    log.head = kept
    log.user("Go on.")
    log.reply("On.")
    assert labels(log.load(tmp_path), 4)[1:] == [
        "Summary of the earlier conversation",
        "It timed out.",
        "Go on.",
    ]


def test_the_grid_of_the_context_command_is_not_sent(tmp_path):
    log = short_session(Claude())
    grid = f"<local-command-stdout>Context usage {'⛁ ' * 400} 21k/400k tokens</local-command-stdout>"
    log.add("system", subtype="local_command", content=grid, isDisplayOnly=True)
    log.user("Again.")
    log.reply("Fine.")
    entry = log.load(tmp_path).ledger.entries[-1]
    assert (entry.shortfall, entry.call.window_tokens) == (0, 400_000)


@pytest.mark.parametrize(("version", "category"), [("2.1.70", "instructions"), ("2.1.200", "unexplained")])
def test_older_versions_attach_files_without_recording_them(tmp_path, version, category):
    log = short_session(Claude())
    log.compact(prose(300), 5000 + 9000)
    log.reply("On.")
    log.user("Read @docs/plan.md")
    log.prompt += 4000
    log.reply("Read.")
    for record in log.records:
        record["version"] = version
    assert last(log.load(tmp_path))[category] == pytest.approx(13_000, abs=80)


@pytest.mark.parametrize("is_sidechain", [False, True])
def test_the_records_and_not_the_files_name_make_a_subagent(tmp_path, is_sidechain):
    claude = Claude()
    claude.user("Go.")
    claude.reply("Done.")
    for record in claude.records:
        record["isSidechain"] = is_sidechain
    location = Location(claude.write(tmp_path / "agent-notes.jsonl"))
    assert agent_for(location.path).peek(location).is_subagent == is_sidechain
