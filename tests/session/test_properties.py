"""Whatever a transcript holds, the ledger adds up, and reading it in pieces changes nothing."""

import copy

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxtop.core.model.fitting import share_out
from ctxtop.core.model.records import Category, Location
from ctxtop.core.session.session import load_session
from ctxtop.core.views.report import session_report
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
quick = settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])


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


def everything(session):
    calls = [session_report(session, entry.number)["calls"] for entry in session.ledger.entries]
    return session_report(session), calls


@quick
@given(scripts)
def test_every_call_adds_up_to_the_providers_figure(tmp_path, script):
    log = play(script)
    session = log.load(tmp_path)
    assert [entry.prompt_tokens for entry in session.ledger.entries] == log.prompts
    assert_adds_up(session)


@quick
@given(scripts, st.lists(st.floats(0, 1), max_size=12))
def test_pieces_give_the_same_ledger_as_the_whole(tmp_path, script, cuts):
    data = play(script).bytes()
    start = data.index(b"\n") + 1
    path = tmp_path / "growing.jsonl"
    path.write_bytes(data[:start])
    followed = load_session(Location(path))
    with path.open("ab", buffering=0) as file:
        for end in [*sorted(max(start, int(cut * len(data))) for cut in cuts), len(data)]:
            file.write(data[start:end])
            start = end
            while followed.advance():
                pass
    assert everything(followed) == everything(load_session(Location(path)))


def spoil(value, choose, junk):
    """Swap one value, at any depth, for junk."""
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = keys[choose(len(keys))]
    if isinstance(value[key], dict | list) and value[key] and choose(4):
        spoil(value[key], choose, junk)
    else:
        value[key] = copy.deepcopy(junk)


JUNK = st.sampled_from(
    [None, "", "x", -5, 10**30, 1.5, True, [], [None], [[]], {}, {"type": 1}, [{"type": []}]]
)


@settings(quick, max_examples=250)
@given(scripts, st.lists(JUNK, min_size=1, max_size=8), st.randoms(use_true_random=True))
def test_values_of_the_wrong_kind_never_raise(tmp_path, script, junk, rng):
    log = play(script)
    for value in junk:
        spoil(rng.choice(log.records[1:]), rng.randrange, value)
    session = log.load(tmp_path)
    assert_adds_up(session)
    everything(session)
    assert type(session.reader).glance(session.location).agent == session.reader.agent


@given(st.integers(0, 10**7), st.lists(st.integers(0, 10**6), min_size=1))
def test_shares_are_exact_and_proportional(amount, weights):
    shares = share_out(amount, weights)
    assert sum(shares) == amount
    for share, weight in zip(shares, weights, strict=True):
        assert not any(weights) or abs(share - amount * weight / sum(weights)) <= 1
