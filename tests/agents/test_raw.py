import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.model.records import Category
from tests.agents import following
from tests.agents.api_clients import SECRET, Chat, Messages, Responses, sse
from tests.agents.following import everything, lines, load, prompts, quick, texts
from tests.agents.reports import report_of, setup_of, typed
from tests.builders import prose

RESULTS = Category.TOOL_RESULTS


APIS = [Messages, Responses, Chat]
each_api = pytest.mark.parametrize("api", APIS)


def chat(api, **options):
    client = api(**options).user("Find the bug.")
    client.ask(output=prose(900, 1))
    client.ask(output=prose(500, 2))
    client.ask("Found it.")
    return client


def compact(client, summary):
    client.user("You are performing a CONTEXT CHECKPOINT COMPACTION.").ask(summary)
    client.history = []
    client.user(f"This session is being continued from a previous conversation. {summary}")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log"


@each_api
@pytest.mark.parametrize("streams", [False, True])
def test_each_block_enters_once(path, api, streams):
    client = chat(api, streams=streams)
    session = load(path, lines(client.log))
    report = report_of(session)
    assert (report["agent"], prompts(session), session.caveats()) == ("raw", client.prompts, [])
    assert [call["output_tokens"] for call in report["calls"]] == [12] * 3
    assert texts(session, 3, Category.SYSTEM) == ["Help with code."]
    assert list(map(json.loads, texts(session, 3, Category.TOOL_DEFINITIONS))) == client.tools
    assert texts(session, 3, RESULTS) == [prose(900, 1), prose(500, 2)]
    assert len(texts(session, 3, Category.TOOL_CALLS)) == 2
    assert not any(entry.left for entry in session.ledger.entries)


def test_own_count_ignores_the_providers(path):
    client = chat(Responses)
    before = [call["counted_prompt_tokens"] for call in report_of(load(path, lines(client.log)))["calls"]]
    for record in client.log:
        record["response"]["body"]["usage"]["input_tokens"] *= 3
    after = [call["counted_prompt_tokens"] for call in report_of(load(path, lines(client.log)))["calls"]]
    assert before == after == sorted(set(before))
    assert before == pytest.approx(client.prompts, rel=0.3)


@each_api
def test_errands_subagents_and_failures_are_not_its_calls(path, api):
    title = api(system="Write a title.", tools=()).user("Find the bug.")
    title.ask("A bug")
    main = api(title.log).user("Find the bug.")
    main.ask(output="It is in a.py.", argument="Search everywhere.")
    child = api(main.log, system="You search.").user("Search everywhere.")
    for size in (3000, 4000):
        child.ask(output=prose(size))
    request = main.log[1]["request"]
    main.log += [
        {"request": request, "response": None},
        {"request": request, "response": {"status_code": 529, "body": {"error": {}}}},
        {"request": request | {"url": "/v1/messages/count_tokens"}, "response": main.log[1]["response"]},
    ]
    main.system = "Help with code, in plan mode."
    main.ask("Found it.")
    session = load(path, lines(main.log))
    assert (prompts(session), session.caveats()) == (main.prompts, [])
    others = session.reader.subagents()
    assert [each.title for each in others] == ["Find the bug.", "Search everywhere."]
    assert prompts(load(path, thread=others[1].location.thread)) == child.prompts


@each_api
def test_compaction(path, api):
    client = chat(api)
    compact(client, "A bug.")
    client.ask("Going on.")
    session = load(path, lines(client.log))
    assert [entry.call.purpose for entry in session.ledger.entries] == ["work"] * 3 + ["summary", "work"]
    assert [each.before_call for each in session.reader.compactions] == [5]
    assert (len(texts(session, 5, Category.SUMMARY)), texts(session, 5, RESULTS)) == (1, [])


def test_a_result_that_left_can_come_back_with_a_compaction(path):
    client = chat(Chat)
    kept, system, tools = client.history[3:5], client.system, client.tools
    client.system, client.tools, client.history = "You are a context summarization agent.", [], []
    client.user("Here is the conversation.").ask("A bug.")
    client.system, client.tools, client.history = system, tools, [*client.history[1:], *kept]
    client.ask("Going on.")
    session = load(path, lines(client.log))
    assert (prompts(session), texts(session, 5, RESULTS)) == (client.prompts, [prose(500, 2)])
    assert texts(session, 5, Category.SUMMARY) == ["A bug."]


def test_the_same_text_twice_is_two_blocks(path):
    client = Messages()
    for _ in range(3):
        client.user("Go on.").ask("Yes.")
    assert texts(load(path, lines(client.log)), 3, Category.USER) == ["Go on."] * 3


def test_an_unreadable_item_costs_no_call(path):
    client = Messages().user([{"type": "text", "text": "Look."}, {"type": 5}])
    client.ask(output=prose(300))
    client.ask("Seen.")
    session = load(path, lines(client.log))
    assert (prompts(session), session.caveats()) == (client.prompts, ["1 damaged record skipped"])
    everything(session)


def test_chained_requests_and_warm_ups(path):
    client = Responses()
    previous = client.ask(generate=False)
    client.history = client.history[:0]
    client.user("Find the bug.")
    for seed in range(3):
        previous = client.ask(output=prose(300, seed), previous_response_id=previous)
        client.history = client.history[-1:]
        client.log[-1]["response"]["body"]["usage"]["input_tokens"] = 400 + 400 * seed
    session = load(path, lines(client.log))
    assert (prompts(session), session.caveats()) == ([400, 800, 1200], [])
    assert texts(session, 3, RESULTS) == [prose(300, 0), prose(300, 1)]
    assert load(path, lines(client.log[2:])).caveats() == ["history missing in 1 place"]


def test_a_deferred_tool_enters_when_it_is_referred_to(path):
    client = Messages(tools=("read", "rare")).user("Look.")
    client.tools[1]["defer_loading"] = True
    client.ask(output=[{"type": "tool_reference", "tool_name": "rare"}])
    client.ask("Loaded.")
    session = load(path, lines(client.log))
    everything(session)
    assert [len(texts(session, number, Category.TOOL_DEFINITIONS)) for number in (1, 2)] == [1, 2]
    assert list(session.reader.deferred_tools) == ["rare"]


def bundled(log):
    blobs, records = {}, copy.deepcopy(log)

    def stored(value):
        blobs[key := f"sha256:{hash(json.dumps(value))}"] = {"kind": "json", "payload": value}
        return {"__claude_tap_blob_ref__": {"version": 1, "kind": "json", "hash": key}}

    for body in (record["request"]["body"] for record in records):
        body.update(tools=stored(body["tools"]), input=list(map(stored, body["input"])))
    return {
        "__claude_tap_compact_trace__": {},
        "records": [{"record": each} for each in records],
        "blobs": blobs,
    }


@pytest.mark.parametrize("wrap", [lambda log: {"session": "s", "packets": log}, list, bundled])
def test_documents_and_credentials(path, wrap):
    client = Responses().user("Look.")
    client.tools.append(
        {"type": "mcp", "server_label": "x", "authorization": SECRET, "headers": {"k": SECRET}}
    )
    client.ask(output=prose(300))
    client.ask("Seen.")
    session = load(path, json.dumps(wrap(client.log), indent=1).encode())
    assert (prompts(session), texts(session, 2, RESULTS)) == (client.prompts, [prose(300)])
    reachable = [session.reader.load(block.address) for block in session.ledger.lifetimes() if block.address]
    assert len(reachable) > 4
    assert SECRET not in repr([everything(session), reachable, session.caveats()])


@each_api
def test_requests_alone_are_estimated_and_say_so(ctxtop, path, api):
    log = chat(api).log
    session = load(path, lines({"path": api.path, "body": each["request"]["body"]} for each in log))
    result = ctxtop("report", path, "--json")
    assert [call["usage_reported"] for call in result.json["calls"]] == [False] * 3
    assert "no provider usage for 3 calls" in result.err
    assert {session.ledger.basis(block, "some-1") for block in session.ledger.lifetimes()} == {"estimated"}


def test_limits_are_those_of_the_client(path, monkeypatch):
    known = load(path, lines(chat(Messages, system="You are Claude Code.").log))
    assert (known.reader.origin("").client, setup_of(known).compacts_at(200_000)) == ("claude-code", 167_000)
    assert setup_of(load(path, lines(chat(Messages).log))).compacts_at(1000) == 1000


@each_api
def test_prompts_and_activity(path, api):
    client = chat(api)
    client.user("Fix it.").ask(output="ok")
    session = load(path, lines(client.log))
    assert (typed(session), session.reader.activity.state) == (["Find the bug.", "Fix it."], "working")
    assert [call.after_prompt for call in session.reader.calls] == [True, False, False, True]


@pytest.mark.parametrize("paused", [False, True])
def test_the_providers_own_compaction(path, paused):
    client = chat(Messages)
    client.user("Fix it.").ask("Fixing.")
    summary = {"type": "compaction", "content": "A bug was found."}
    body, said = client.log[-1]["response"]["body"], client.history[-1]["content"]
    body["content"] = said[:] = [summary] if paused else [summary, *said]
    rounds = [{"type": "compaction", "input_tokens": client.prompts[-1], "output_tokens": 9}]
    after = {} if paused else {"input_tokens": 300, "output_tokens": 12}
    body["usage"] = after | {"iterations": rounds if paused else [*rounds, after | {"type": "message"}]}
    client.user("Go on.").ask("Done.")
    client.log[-1]["response"]["body"]["usage"] = {"input_tokens": 330}
    session = load(path, lines(client.log))
    report = report_of(session)
    assert prompts(session)[3:] == [client.prompts[3] if paused else 300, 330]
    assert [(each["before_call"], each["automatic"]) for each in report["compactions"]] == [
        (5 if paused else 4, True)
    ]
    assert (texts(session, 5, Category.SUMMARY), texts(session, 5, RESULTS)) == (["A bug was found."], [])
    assert texts(session, 5, Category.USER) == ["Go on."]
    assert session.reader.compactions[0].tokens_before == client.prompts[2 if paused else 3]
    assert client.prompts[3] in [charge.usage.prompt for charge in session.reader.calls[3].charges]


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(("excluded", "kept"), [([], [2]), (["read"], [1, 2])])
def test_results_that_the_provider_cleared(path, streams, excluded, kept):
    client = chat(Messages, streams=streams)
    rule = {"type": "clear_tool_uses_20250919", "exclude_tools": excluded}
    client.user("More.").ask("Yes.", context_management={"edits": [rule]})
    applied = {"context_management": {"applied_edits": [{"type": rule["type"], "cleared_tool_uses": 1}]}}
    if streams:
        client.log[-1]["response"]["body_raw"] += sse({"type": "message_delta"} | applied)
    else:
        client.log[-1]["response"]["body"] |= applied
    sizes = {1: 900, 2: 500}
    session = load(path, lines(client.log))
    assert list(filter(None, texts(session, 4, RESULTS))) == [prose(sizes[each], each) for each in kept]
    assert session.reader.compactions == []


def test_sealed_thinking_is_no_larger_than_a_reply(path):
    client = Messages()
    client.user("One.").ask("Yes.")
    client.history[-1]["content"].insert(0, {"type": "thinking", "thinking": "", "signature": "c2VhbA"})
    client.user("Two.").ask("Yes.")
    client.log[-1]["response"]["body"]["usage"]["input_tokens"] += 40_000
    first, second = load(path, lines(client.log)).ledger.entries
    assert second.composition[Category.THINKING] <= first.call.usage.output


def test_thinking_that_the_provider_cleared(path):
    client = Messages()
    for turn in range(3):
        client.user(f"Turn {turn}.").ask("Yes.")
        client.history[-1]["content"].insert(0, {"type": "thinking", "thinking": prose(300, turn)})
    client.user("More.").ask("Yes.")
    edit = {"type": "clear_thinking_20251015", "cleared_thinking_turns": 2}
    client.log[-1]["response"]["body"]["context_management"] = {"applied_edits": [edit]}
    blocks = load(path, lines(client.log)).reader.calls[-1].saw.window()
    assert [block.name for block in blocks if block.category is Category.THINKING] == [prose(300, 2)[:160]]


@pytest.mark.parametrize(
    ("usage", "prompt"),
    [({"input_tokens": -6600, "cache_read_input_tokens": 7000}, 7400), ({"input_tokens": 0}, None)],
)
def test_usage_from_a_gateway(path, usage, prompt):
    client = chat(Messages)
    client.log[-1]["response"]["body"]["usage"] = usage
    call = load(path, lines(client.log)).reader.calls[2]
    assert (call.usage.prompt, call.usage.reported) == (prompt or call.own_count, bool(prompt))


def test_text_that_the_provider_adds_for_tools(path):
    claude, gpt = Messages().user("Hi."), Responses().user("Hi.")
    claude.ask("Hello.", model="claude-sonnet-4-6")
    without = load(
        path,
        lines([claude.log[0] | {"response": {"body": {"content": [{"type": "text", "text": "Hello."}]}}}]),
    )
    assert load(path, lines(claude.log)).reader.calls[0].own_count - without.reader.calls[0].own_count == 347
    gpt.tools.append({"type": "web_search"})
    gpt.ask("Hello.", model="gpt-5.5")
    gpt.log[0]["response"]["body"]["usage"]["input_tokens"] += 5000
    composition = following.last(load(path, lines(gpt.log)))
    assert (composition[Category.UNEXPLAINED], composition[Category.UNRECORDED_PREFIX] > 4900) == (0, True)


def played(api, streams, actions):
    main = client = chat(api, streams=streams)
    for action, size in actions:
        match action:
            case "user":
                client.user(prose(size % 5 + 1)).ask(prose(size))
            case "run":
                client.ask(output=prose(size))
            case "compact":
                compact(client, prose(size))
            case "rewind":
                del client.history[size % 5 + 1 :]
            case "switch":
                client = api(main.log, f"Errand {size % 2}.").user(prose(size)) if client is main else main
    return main.log


actions = st.sampled_from(["user", "run", "run", "compact", "rewind", "switch"])
logs = st.builds(
    played,
    st.sampled_from(APIS),
    st.booleans(),
    st.lists(st.tuples(actions, st.integers(1, 300)), max_size=8),
)


@quick
@given(logs, st.lists(st.integers(0, 10**6), max_size=8))
def test_pieces_equal_whole(path, log, cuts):
    following.assert_pieces_equal_whole(path, lines(log), cuts)


@quick
@given(logs, following.mutations)
def test_junk_never_breaks_the_ledger(path, log, changes):
    following.assert_survives(path, lines(following.mutated(log, changes)))
    following.assert_survives(path, json.dumps({"packets": following.mutated(log, changes)}).encode())
