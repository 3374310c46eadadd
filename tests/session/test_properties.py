"""Whatever a transcript holds, the ledger adds up, and reading it in pieces changes nothing."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ctxtop.core.agents.registry import agent_for
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Category
from tests.agents.following import (
    assert_pieces_equal_whole,
    assert_resumes,
    assert_survives,
    lines,
    mutated,
    mutations,
    quick,
)
from tests.builders import Claude, Codex, Pi, definition, prose

ACTIONS = [
    "user",
    "run",
    "run",
    "parallel",
    "think",
    "rewind",
    "compact",
    "clear",
    "hidden",
    "vanish",
    "switch",
    "tools",
]
scripts = st.tuples(
    st.sampled_from([Claude, Codex, Pi]),
    st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(1, 600)), max_size=25),
)


def play(script):
    agent, actions = script
    log = agent()
    log.user("Start.")
    log.reply("Started.")
    marks, results = [], []
    for action, size in actions:
        marks.append((getattr(log, "head", None), log.prompt))
        match action:
            case "user":
                log.user(prose(size) + " 支払い")
                log.reply(prose(size // 9 + 1))
            case "run" | "think":
                results.append(log.run(f"cat {size}", prose(size), thinking=size * (action == "think")))
            case "parallel":
                for use in log.reply(tools=[("Read", {"path": str(n)}) for n in range(size % 4 + 1)]):
                    log.result(use, prose(size, str(use)))
            case "rewind":
                log.head, log.prompt = marks[size % len(marks)]
                if agent is Codex:
                    log.add("event_msg", type="thread_rolled_back", num_turns=size % 3)
            case "compact" if agent is Claude:
                log.compact(prose(size), 5000, preservedMessages={"uuids": [log.head]})
            case "compact":
                fields = {"summary": prose(size), "firstKeptEntryId": marks[size % len(marks)][0]}
                log.add("compaction", **fields) if agent is Pi else log.add("compacted", message=prose(size))
                log.prompt = 5000 + size
            case "clear" if agent is Claude:
                log.add(
                    "system",
                    subtype="microcompact_boundary",
                    microcompactMetadata={"compactedToolIds": results},
                )
            case "clear" if agent is Pi and results:
                log.add("context_edit", targetId=results[size % len(results)], replacement=None)
            case "hidden":
                log.prompt += size * 10
            case "vanish":
                log.prompt = max(2, log.prompt - size * 20)
            case "switch":
                log.model = ["claude-opus-4-8", "gpt-5.5", "other-1"][size % 3]
                if agent is Codex:
                    log.add("turn_context", model=log.model)
            case "tools" if agent is Claude:
                log.shape(prose(50), [definition(f"tool{n}") for n in range(size % 4)])
    log.reply("Finished.")
    return log


def assert_adds_up(session):
    for entry in session.ledger.entries:
        window = session.ledger.window(entry.number)
        assert sum(window.values()) == entry.prompt_tokens
        assert min(window.values()) > 0
        for category in Category:
            assert entry.composition[category] == sum(t for b, t in window.items() if b.category is category)


@quick
@given(scripts)
def test_every_call_adds_up_to_the_providers_figure(tmp_path, script):
    log = play(script)
    session = log.load(tmp_path)
    assert [entry.prompt_tokens for entry in session.ledger.entries] == log.prompts
    assert_adds_up(session)


@quick
@given(scripts, st.lists(st.integers(0, 10**6), max_size=12))
def test_pieces_give_the_same_ledger_as_the_whole(tmp_path, script, cuts):
    assert_pieces_equal_whole(tmp_path / "growing.jsonl", play(script).bytes(), cuts)


@settings(quick, max_examples=40)
@given(scripts, st.integers(1, 4))
def test_resuming_gives_the_same_figures_as_a_whole_read(tmp_path, script, step):
    agent, actions = script
    start = [("run", 5)] * 26
    log = play((agent, start + [each for each in actions[:8] if each[0] != "switch"]))
    assert_resumes(tmp_path / "growing.jsonl", log.bytes(), step, first=len(play((agent, start)).records) - 5)


@quick
@given(scripts)
def test_spans_and_windows_agree(tmp_path, script):
    ledger = play(script).load(tmp_path).ledger
    windows = {entry.number: {} for entry in ledger.entries}
    for span in ledger.spans():
        assert span.arrives == (span.calls[0] == 1 or span.block not in ledger.window(span.calls[0] - 1))
        assert span.leaves == (
            span.calls.stop in windows and span.block not in ledger.window(span.calls.stop)
        )
        for number in span.calls:
            windows[number][span.block] = span.tokens
    assert windows == {number: ledger.window(number) for number in windows}


@settings(quick, max_examples=200)
@given(scripts, mutations)
def test_values_of_the_wrong_kind_never_raise(tmp_path, script, changes):
    log = play(script)
    path = tmp_path / "spoilt.jsonl"
    assert_survives(path, lines([log.records[0], *mutated(log.records[1:], changes)]))
    assert agent_for(path).peek(Location(path)).location.path == path
